//! Large objects on flash: a circular log of regions, each of which is filled in memory and written whole.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::memory::Object;

/// CacheLib rounds each entry, with its header, up to a sector.
const ENTRY_HEADER_BYTES: u64 = 24;
const ALIGNMENT_BYTES: u64 = 512;

fn entry_bytes(object: &Object) -> u64 {
    (ENTRY_HEADER_BYTES + object.bytes).next_multiple_of(ALIGNMENT_BYTES)
}

pub(super) struct Log {
    start_bytes: u64,
    region_bytes: u64,
    pub regions: u64,
    /// Each with its position, which counts on through every lap.
    index: FxHashMap<u64, (Object, u64)>,
    /// By region, the keys that went into it.
    keys: FxHashMap<u64, Vec<u64>>,
    head_bytes: u64,
}

impl Log {
    pub fn new(start_bytes: u64, region_bytes: u64, regions: u64) -> Self {
        Self {
            start_bytes,
            region_bytes,
            regions,
            index: FxHashMap::default(),
            keys: FxHashMap::default(),
            head_bytes: 0,
        }
    }

    pub fn laps(&self) -> f64 {
        self.head_bytes as f64 / (self.regions * self.region_bytes) as f64
    }

    pub fn can_hold(&self, object: &Object) -> bool {
        self.regions > 1 && entry_bytes(object) < self.region_bytes
    }

    fn addresses(&self, position: u64, bytes: u64) -> Range<u64> {
        let start = self.start_bytes + position % (self.regions * self.region_bytes);
        start..start + bytes
    }

    /// With its addresses, unless its region is still in memory.
    pub fn find(&self, key: u64) -> Option<(Object, Option<Range<u64>>)> {
        let &(object, position) = self.index.get(&key)?;
        let is_written = position / self.region_bytes < self.head_bytes / self.region_bytes;
        Some((object, is_written.then(|| self.addresses(position, entry_bytes(&object)))))
    }

    pub fn remove(&mut self, key: u64) {
        self.index.remove(&key);
    }

    /// Returns the addresses of the region that this closes, if it does.
    pub fn insert(&mut self, object: Object) -> Option<Range<u64>> {
        let open = self.head_bytes / self.region_bytes;
        let closes = self.head_bytes + entry_bytes(&object) >= (open + 1) * self.region_bytes;
        if closes {
            self.head_bytes = (open + 1) * self.region_bytes;
            let reused = (open + 1).wrapping_sub(self.regions);
            for key in self.keys.remove(&reused).unwrap_or_default() {
                if self.index.get(&key).is_some_and(|entry| entry.1 / self.region_bytes == reused) {
                    self.index.remove(&key);
                }
            }
        }
        self.index.insert(object.key, (object, self.head_bytes));
        self.keys.entry(self.head_bytes / self.region_bytes).or_default().push(object.key);
        self.head_bytes += entry_bytes(&object);
        closes.then(|| self.addresses(open * self.region_bytes, self.region_bytes))
    }
}
