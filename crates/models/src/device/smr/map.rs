//! The map from the host's offsets to the data in the persistent cache. A band is named by its first offset.

use std::{collections::BTreeMap, ops::Range};

use smallvec::SmallVec;
use stacksim_core::Chain;

use super::{
    bands::Bands,
    log::{Log, RecordId},
    owners::Owners,
};
use crate::shared::length;

/// Carrying an extent forward is worth it after this many overwrites in its band. An estimate.
const OVERWRITES_PER_CARRY: u64 = 64;

/// One entry of the map. It lies within one band.
#[derive(Clone)]
pub(super) struct Extent {
    pub bytes: Range<u64>,
    pub position: u64,
    record: RecordId,
}

#[derive(Default)]
struct DirtyBand {
    /// In order of offset, and never empty.
    extents: SmallVec<[Extent; 1]>,
    /// The writes cached since its last cleaning began.
    owners: Owners,
    /// The extents that writes have replaced, less what carrying has used up.
    overwrites: u64,
}

pub(super) struct Map {
    /// Boxed, because the tree shifts its values at every insertion.
    bands: BTreeMap<u64, Box<DirtyBand>>,
    entries: u64,
    max_entries: u64,
}

impl Map {
    pub fn new(max_entries: u64) -> Self {
        Self { bands: BTreeMap::new(), entries: 0, max_entries }
    }

    pub fn used_share(&self) -> f64 {
        self.entries as f64 / self.max_entries as f64
    }

    pub fn dirty_bands(&self) -> usize {
        self.bands.len()
    }

    /// The extent that holds `offset`, or else the next one.
    pub fn at_or_after(&self, offset: u64) -> Option<&Extent> {
        let own =
            self.bands.range(..=offset).next_back().and_then(|(_, band)| {
                band.extents.get(band.extents.partition_point(|extent| extent.bytes.end <= offset))
            });
        own.or_else(|| self.bands.range(offset + 1..).next().map(|(_, band)| &band.extents[0]))
    }

    /// Whether `new_entries` fit, and the one more that it takes if `bytes` cut an extent in two.
    pub fn has_room_for(&self, bytes: &Range<u64>, new_entries: u64) -> bool {
        let is_cut = |extent: &Extent| extent.bytes.start < bytes.start && bytes.end < extent.bytes.end;
        match (self.max_entries - self.entries).checked_sub(new_entries) {
            Some(0) => !self.at_or_after(bytes.start).is_some_and(is_cut),
            spare => spare.is_some(),
        }
    }

    /// Logs `bytes`, which lie in `band`, in place of any older copy.
    pub fn insert(&mut self, log: &mut Log, band: u64, bytes: Range<u64>, parts: impl Iterator<Item = (Chain, u64)>) {
        let (record, position) = log.append(band, length(&bytes));
        let dirty = self.bands.entry(band).or_default();
        let old_extents = dirty.extents.len() as u64;
        self.entries -= old_extents;
        let index = dirty.cut_out(log, &bytes);
        dirty.overwrites += old_extents.saturating_sub(dirty.extents.len() as u64);
        dirty.extents.insert(index, Extent { bytes, position, record });
        self.entries += dirty.extents.len() as u64;
        parts.for_each(|(chain, bytes)| dirty.owners.add(chain, bytes));
    }

    /// An extent of `record`, and a chain to charge, if its band has been overwritten many times over.
    pub fn straggler(&self, band: u64, record: RecordId) -> Option<(Extent, Chain)> {
        let dirty = self.bands.get(&band)?;
        let is_hot = dirty.overwrites >= dirty.extents.len() as u64 + OVERWRITES_PER_CARRY;
        let chain = dirty.owners.parts().last().filter(|_| is_hot)?.0;
        Some((dirty.extents.iter().find(|extent| extent.record == record)?.clone(), chain))
    }

    /// Logs a [straggler](Map::straggler) again.
    pub fn carry(&mut self, log: &mut Log, band: u64, bytes: Range<u64>) {
        self.insert(log, band, bytes, std::iter::empty());
        self.bands.entry(band).or_default().overwrites -= OVERWRITES_PER_CARRY;
    }

    /// Forgets any cached copy of `bytes`, which lie in `band`.
    pub fn remove(&mut self, log: &mut Log, band: u64, bytes: &Range<u64>) {
        self.shrink(band, |dirty| _ = dirty.cut_out(log, bytes));
    }

    /// Forgets what `band` had in the records before `end`.
    pub fn retire(&mut self, log: &mut Log, band: u64, end: RecordId) {
        self.shrink(band, |dirty| {
            dirty.extents.iter().filter(|extent| extent.record < end).for_each(|extent| log.drop_extent(extent.record));
            dirty.extents.retain(|extent| extent.record >= end);
        });
    }

    fn shrink(&mut self, band: u64, change: impl FnOnce(&mut DirtyBand)) {
        let Some(dirty) = self.bands.get_mut(&band) else { return };
        self.entries -= dirty.extents.len() as u64;
        change(dirty);
        self.entries += dirty.extents.len() as u64;
        if dirty.extents.is_empty() {
            self.bands.remove(&band);
        }
    }

    /// The extents of `band`, and the owners that the cleaning which now begins is charged to.
    pub fn claim(&mut self, band: u64) -> (&[Extent], Owners) {
        self.bands
            .get_mut(&band)
            .map_or_else(Default::default, |dirty| (&dirty.extents[..], std::mem::take(&mut dirty.owners)))
    }

    pub fn audit(&self, log: &Log, bands: &Bands) -> Result<(), String> {
        for (&band, dirty) in &self.bands {
            let (offsets, extents) = (bands.around(band), &dirty.extents);
            let edges = extents.iter().flat_map(|extent| [extent.bytes.start, extent.bytes.end]);
            let is_in_order = [band].into_iter().chain(edges).chain([offsets.end]).is_sorted();
            if offsets.start != band || extents.is_empty() || !is_in_order {
                return Err(format!("the map of the band at {band} is empty, overlaps or leaves its band"));
            }
        }
        let extents = || self.bands.iter().flat_map(|(&band, dirty)| dirty.extents.iter().map(move |one| (band, one)));
        let count = extents().count() as u64;
        if count != self.entries || count > self.max_entries {
            return Err(format!("the map holds {count} entries, and counts {}", self.entries));
        }
        log.audit(extents().map(|(band, one)| (band, one.record, one.position..one.position + length(&one.bytes))))
    }
}

impl DirtyBand {
    /// Leaves a gap for `bytes`, and returns the index of the first extent after it.
    fn cut_out(&mut self, log: &mut Log, bytes: &Range<u64>) -> usize {
        let first = self.extents.partition_point(|extent| extent.bytes.end <= bytes.start);
        let end = self.extents.partition_point(|extent| extent.bytes.start < bytes.end);
        if first == end {
            return first;
        }
        let (mut before, mut after) = (self.extents[first].clone(), self.extents[end - 1].clone());
        before.bytes.end = bytes.start;
        after.position += bytes.end - after.bytes.start;
        after.bytes.start = bytes.end;
        let gap = first + usize::from(!before.bytes.is_empty());
        let kept = [before, after].into_iter().filter(|extent| !extent.bytes.is_empty());
        // Counted before the old ones go, or the log would free their records.
        kept.clone().for_each(|extent| log.add_extent(extent.record));
        self.extents.drain(first..end).for_each(|extent| log.drop_extent(extent.record));
        self.extents.insert_many(first, kept);
        gap
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::{super::Smr, *};

    #[test]
    fn the_map_agrees_with_a_table_of_every_byte() {
        let mut random = stacksim_core::random::stream(1, "map");
        let (mut log, mut map, mut table) = (Log::new(&Smr::default()), Map::new(1000), [None; 300]);
        for _ in 0..3000 {
            let start = random.random_range(0..300u64);
            let band = start / 100 * 100;
            let bytes = start..(start + random.random_range(1..30)).min(band + 100);
            if random.random_bool(0.7) {
                map.insert(&mut log, band, bytes.clone(), std::iter::empty());
                bytes.zip(log.close_entry(true)).for_each(|(offset, address)| table[offset as usize] = Some(address));
            } else {
                map.remove(&mut log, band, &bytes);
                bytes.for_each(|offset| table[offset as usize] = None);
            }
            for (offset, &expected) in (0..).zip(&table) {
                let holder = map.at_or_after(offset).filter(|extent| extent.bytes.contains(&offset));
                assert_eq!(holder.map(|extent| extent.position + offset - extent.bytes.start), expected);
            }
        }
    }
}
