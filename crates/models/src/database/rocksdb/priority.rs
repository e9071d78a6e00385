//! The choice of which file of a level is compacted first.

use stacksim_core::config::{PolicyFamily, Registry};

use crate::database::lsm::chance;

/// A table file that could go down a level.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct TableFile {
    /// Its level.
    pub level: usize,
    /// Its size.
    pub bytes: u64,
    /// The same, with that of the values that its tombstones are likely to remove.
    pub compensated_bytes: u64,
    /// The bytes that it overlaps in the next level, for each 1,024 of those.
    pub overlap_ratio: u64,
    /// The number of the first flush that its data may come from.
    pub oldest_flush: u64,
    /// That of the last.
    pub newest_flush: u64,
    /// Its first and last key, which order as the real keys do.
    pub keys: [u64; 2],
}

/// Orders the files of the level that needs compacting most.
pub trait CompactionPriority {
    /// The file with the lowest rank goes first, if nothing else is using it or the files below it.
    fn rank(&self, file: &TableFile) -> f64;
}

impl PolicyFamily for dyn CompactionPriority {
    const NAME: &'static str = "compaction priority";
    type Setup = ();
}

impl<F: Fn(&TableFile) -> f64> CompactionPriority for F {
    fn rank(&self, file: &TableFile) -> f64 {
        self(file)
    }
}

/// Within one flush, the order of the sequence numbers has nothing to do with that of the keys.
fn sequence(file: &TableFile, flush: u64) -> f64 {
    flush as f64 + chance(file.keys[0], flush)
}

pub(in crate::database) fn register(registry: &mut Registry) {
    let mut add = |name, rank: fn(&TableFile) -> f64| {
        registry.add_policy_with::<dyn CompactionPriority>(name, move |()| Ok(Box::new(rank)))
    };
    add("min-overlapping-ratio", |file| file.overlap_ratio as f64);
    add("by-compensated-size", |file| -(file.compensated_bytes as f64));
    add("oldest-largest-seq-first", |file| sequence(file, file.newest_flush));
    add("oldest-smallest-seq-first", |file| sequence(file, file.oldest_flush));
}
