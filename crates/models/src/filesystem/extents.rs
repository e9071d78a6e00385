//! Where a file's blocks lie on its device.

use std::ops::Range;

use rangemap::RangeMap;

use crate::shared::{length, overlap};

/// For each range of a file's blocks, what to add to get the device's, wrapping around.
#[derive(Clone, Default)]
pub(super) struct Extents(RangeMap<u64, u64>);

impl Extents {
    /// The device's blocks for those of `blocks` that are allocated.
    pub fn locate(&self, blocks: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let extents = (!blocks.is_empty()).then(|| self.0.overlapping(blocks.clone())).into_iter().flatten();
        extents.map(move |(extent, &shift)| {
            let part = overlap(extent, &blocks);
            part.start.wrapping_add(shift)..part.end.wrapping_add(shift)
        })
    }

    /// Those of `blocks` that are allocated, as the file numbers them.
    pub fn allocated(&self, blocks: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let extents = (!blocks.is_empty()).then(|| self.0.overlapping(blocks.clone())).into_iter().flatten();
        extents.map(move |(extent, _)| overlap(extent, &blocks))
    }

    pub fn first_gap(&self, blocks: &Range<u64>) -> Option<Range<u64>> {
        (!blocks.is_empty()).then(|| self.0.gaps(blocks).next()).flatten()
    }

    /// The device's block that would continue the extent before `block`.
    pub fn continuation(&self, block: u64) -> Option<u64> {
        self.locate(block.saturating_sub(1)..block).next().map(|before| before.end)
    }

    /// The block after the last that is allocated.
    pub fn end(&self) -> u64 {
        self.0.last_range_value().map_or(0, |(extent, _)| extent.end)
    }

    pub fn count(&self) -> u64 {
        self.0.len() as u64
    }

    pub fn insert(&mut self, first: u64, on_device: &Range<u64>) {
        self.0.insert(first..first + length(on_device), on_device.start.wrapping_sub(first));
    }

    /// Puts the file's blocks from `first` on in `pieces` of the device, in place of where they were.
    pub fn insert_all(&mut self, mut first: u64, pieces: &[Range<u64>]) {
        for piece in pieces {
            self.insert(first, piece);
            first += length(piece);
        }
    }

    pub fn truncate(&mut self, first: u64) {
        self.0.remove(first..u64::MAX);
    }
}
