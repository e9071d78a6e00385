//! Where a file's blocks lie on its device.

use std::ops::Range;

use rangemap::RangeMap;

use crate::shared::{length, overlap};

/// For each range of a file's blocks, what to add to get the device's, wrapping around.
#[derive(Clone, Default)]
pub(super) struct Extents {
    /// Most files have one extent, which spares them a tree. Unless this is empty, `many` is.
    only: (Range<u64>, u64),
    many: RangeMap<u64, u64>,
}

impl Extents {
    fn within(&self, blocks: Range<u64>) -> impl Iterator<Item = (Range<u64>, u64)> {
        let only = Some((overlap(&self.only.0, &blocks), self.only.1)).filter(|(part, _)| !part.is_empty());
        let many = (!blocks.is_empty() && !self.many.is_empty()).then(|| self.many.overlapping(blocks.clone()));
        only.into_iter()
            .chain(many.into_iter().flatten().map(move |(extent, &shift)| (overlap(extent, &blocks), shift)))
    }

    /// The device's blocks for those of `blocks` that are allocated.
    pub fn locate(&self, blocks: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        self.within(blocks).map(|(part, shift)| part.start.wrapping_add(shift)..part.end.wrapping_add(shift))
    }

    /// Those of `blocks` that are allocated, as the file numbers them.
    pub fn allocated(&self, blocks: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        self.within(blocks).map(|(part, _)| part)
    }

    pub fn first_gap(&self, blocks: &Range<u64>) -> Option<Range<u64>> {
        let mut start = blocks.start;
        let next = self.allocated(blocks.clone()).find(|part| {
            let is_after_gap = part.start > start;
            start = if is_after_gap { start } else { part.end };
            is_after_gap
        });
        Some(start..next.map_or(blocks.end, |part| part.start)).filter(|gap| !gap.is_empty())
    }

    /// The device's block that would continue the extent before `block`.
    pub fn continuation(&self, block: u64) -> Option<u64> {
        self.locate(block.saturating_sub(1)..block).next().map(|before| before.end)
    }

    /// The block after the last that is allocated.
    pub fn end(&self) -> u64 {
        self.many.last_range_value().map_or(self.only.0.end, |(extent, _)| extent.end)
    }

    pub fn count(&self) -> u64 {
        self.many.len() as u64 + u64::from(!self.only.0.is_empty())
    }

    pub fn insert(&mut self, first: u64, on_device: &Range<u64>) {
        let (blocks, shift) = (first..first + length(on_device), on_device.start.wrapping_sub(first));
        if self.count() == 0 {
            self.only = (blocks, shift);
        } else if self.many.is_empty() && (self.only.0.end, self.only.1) == (first, shift) {
            self.only.0.end = blocks.end;
        } else {
            self.many.extend(Some(std::mem::take(&mut self.only)).filter(|(extent, _)| !extent.is_empty()));
            self.many.insert(blocks, shift);
        }
    }

    /// Puts the file's blocks from `first` on in `pieces` of the device, in place of where they were.
    pub fn insert_all(&mut self, mut first: u64, pieces: &[Range<u64>]) {
        for piece in pieces {
            self.insert(first, piece);
            first += length(piece);
        }
    }

    pub fn truncate(&mut self, first: u64) {
        self.only.0 = if first > self.only.0.start { overlap(&self.only.0, &(0..first)) } else { 0..0 };
        self.many.remove(first..u64::MAX);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn a_lone_extent_acts_as_it_would_in_the_tree(steps in prop::collection::vec((0..6u64, 0..4u64, 0..2u64), 1..8)) {
            let (mut extents, mut tree) = (Extents::default(), RangeMap::new());
            for (first, count, shift) in steps {
                if count == 0 {
                    extents.truncate(first);
                    tree.remove(first..u64::MAX);
                } else {
                    extents.insert(first, &(first + shift..first + shift + count));
                    tree.insert(first..first + count, shift);
                }
                prop_assert!(extents.within(0..u64::MAX).eq(tree.clone()));
                prop_assert_eq!(extents.count(), tree.len() as u64);
                prop_assert_eq!(extents.end(), tree.last_range_value().map_or(0, |(extent, _)| extent.end));
                for blocks in (0..9).map(|start| start..start + 3) {
                    prop_assert_eq!(extents.first_gap(&blocks), tree.gaps(&blocks).next());
                }
            }
        }
    }
}
