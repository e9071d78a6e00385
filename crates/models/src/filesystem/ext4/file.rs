//! A regular file's extents, and the tree that lists them.

use std::ops::Range;

use rangemap::RangeSet;
use stacksim_core::Op;

use super::{blocks::Blocks, effects::Effects, geometry::GROUP_BLOCKS};
use crate::{filesystem::extents::Extents, shared::length};

const EXTENTS_IN_INODE: u64 = 4;
const EXTENTS_PER_BLOCK: u64 = 340;
/// An open file of more than 64 KiB reserves room to grow, up to 8 MiB at a time.
const RESERVING_SIZES: Range<u64> = 17..2048;

#[derive(Default)]
pub(super) struct File {
    extents: Extents,
    allocated_blocks: u64,
    /// Those of its blocks that have been set aside, and hold no data yet.
    pub unwritten: RangeSet<u64>,
    /// The leaves of the extent tree.
    tree_blocks: Vec<u64>,
    /// The device's blocks that are set aside for its next appends.
    reserved: Range<u64>,
    is_closed: bool,
}

impl File {
    /// Those of `blocks` that it lacks.
    pub fn gaps(&self, blocks: &Range<u64>) -> Vec<Range<u64>> {
        let next = |gap: &Range<u64>| self.extents.first_gap(&(gap.end..blocks.end));
        std::iter::successors(self.extents.first_gap(blocks), next).collect()
    }

    pub fn end_block(&self) -> u64 {
        self.extents.end()
    }

    /// Gives it those of `wanted` that it lacks, near its others or else from `goal` on. Returns nothing if the disk is full.
    pub fn allocate(
        &mut self,
        effects: &mut Effects,
        wanted: &Range<u64>,
        goal: u64,
        blocks: &mut Blocks,
    ) -> Option<()> {
        let mut has_grown = false;
        while let Some(gap) = self.extents.first_gap(wanted) {
            if self.reserved.is_empty() {
                let is_growing = !self.is_closed && gap.end >= self.end_block().max(RESERVING_SIZES.start);
                let extra = if is_growing { gap.end.min(RESERVING_SIZES.end) } else { 0 };
                let after =
                    self.extents.continuation(gap.start).or_else(|| self.extents.continuation(self.end_block()));
                self.reserved = blocks.reserve(after.unwrap_or(goal), length(&gap) + extra, after.is_some())?;
            }
            let taken = self.reserved.start..self.reserved.end.min(self.reserved.start + length(&gap));
            self.reserved.start = taken.end;
            self.allocated_blocks += length(&taken);
            self.extents.insert(gap.start, &taken);
            blocks.mark(effects, &taken);
            has_grown = true;
        }
        effects.has_allocated_data |= has_grown;
        // An extent is at most a group long.
        let extents = self.extents.count().max(self.allocated_blocks.div_ceil(GROUP_BLOCKS));
        while extents > EXTENTS_IN_INODE.max(EXTENTS_PER_BLOCK * self.tree_blocks.len() as u64) {
            self.tree_blocks.push(blocks.allocate_one(effects, goal)?);
        }
        self.tree_block(wanted.start).filter(|_| has_grown).inspect(|&block| effects.modify(block));
        Some(())
    }

    fn tree_block(&self, block: u64) -> Option<u64> {
        let share = block as f64 / self.end_block().max(block + 1) as f64;
        self.tree_blocks.get((share * self.tree_blocks.len() as f64) as usize).copied()
    }

    pub fn transfer(&self, effects: &mut Effects, op: Op, blocks: Range<u64>) {
        self.tree_block(blocks.start).inspect(|&block| effects.read(block));
        effects.data.extend(self.extents.locate(blocks).map(|blocks| (op, blocks)));
    }

    /// Data that is written back after the close gets no room to grow.
    pub fn close(&mut self, blocks: &mut Blocks) {
        self.is_closed = true;
        self.give_up_reservation(blocks);
    }

    pub fn give_up_reservation(&mut self, blocks: &mut Blocks) {
        blocks.unreserve(std::mem::take(&mut self.reserved));
    }

    /// Frees its blocks from `first` on.
    pub fn truncate(&mut self, effects: &mut Effects, first: u64, blocks: &mut Blocks, journals_data: bool) {
        self.give_up_reservation(blocks);
        for extent in self.extents.locate(first..u64::MAX) {
            self.allocated_blocks -= length(&extent);
            blocks.free(effects, extent, journals_data);
        }
        self.extents.truncate(first);
        self.unwritten.remove(first..u64::MAX);
    }

    pub fn empty(&mut self, effects: &mut Effects, blocks: &mut Blocks, journals_data: bool) {
        for &block in &self.tree_blocks {
            effects.read(block);
            blocks.free(effects, block..block + 1, true);
        }
        self.truncate(effects, 0, blocks, journals_data);
        *self = Self::default();
    }

    pub fn held_blocks(&self) -> impl Iterator<Item = Range<u64>> {
        let tree = self.tree_blocks.iter().map(|&block| block..block + 1);
        self.extents.locate(0..u64::MAX).chain(tree).chain([self.reserved.clone()])
    }
}
