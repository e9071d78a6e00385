//! The block allocator. Only the flex groups that have been used take memory for their free space.

use std::{
    collections::{BTreeSet, VecDeque},
    ops::Range,
};

use rangemap::RangeSet;
use rustc_hash::{FxHashMap, FxHashSet};
use stacksim_core::Share;

use super::{
    by_flex::ByFlex,
    effects::Effects,
    geometry::{FLEX_BLOCKS, FLEX_GROUPS, GROUP_BLOCKS, Geometry},
};
use crate::{
    filesystem::space::MAX_SCANNED,
    shared::{Unit, length, overlap},
};

pub(super) struct Blocks {
    geometry: Geometry,
    filled_per_group: u64,
    free: FxHashMap<u64, RangeSet<u64>>,
    pub free_by_flex: ByFlex<u32>,
    pub free_count: u64,
    pub least_free_count: u64,
    /// The groups whose bitmaps exist on the disk, besides those that mke2fs wrote.
    used_groups: FxHashSet<u64>,
    /// Freed blocks, which cannot be used again until their transaction has committed.
    pending: VecDeque<(u64, Range<u64>)>,
    pub running_transaction: u64,
}

impl Blocks {
    pub fn new(geometry: &Geometry, fill: Share) -> Self {
        let mut blocks = Self {
            geometry: geometry.clone(),
            filled_per_group: fill.of(GROUP_BLOCKS),
            free: FxHashMap::default(),
            free_by_flex: ByFlex::new(0, 0),
            free_count: 0,
            least_free_count: 0,
            used_groups: FxHashSet::default(),
            pending: VecDeque::new(),
            running_transaction: 0,
        };
        let (count, journal) =
            (geometry.flex_count(), geometry.journal.iter().map(|extent| extent.start / FLEX_BLOCKS));
        let unusual = BTreeSet::from_iter(journal.chain([0, count - 1]));
        let free_count = |flex| blocks.initially_free(flex).iter().map(length).sum::<u64>() as u32;
        let mut by_flex = ByFlex::new(count, (0..count).find(|flex| !unusual.contains(flex)).map_or(0, free_count));
        unusual.into_iter().for_each(|flex| by_flex[flex] = free_count(flex));
        blocks.free_count = (0..count).map(|flex| u64::from(by_flex[flex])).sum();
        blocks.free_by_flex = by_flex;
        blocks.least_free_count = blocks.free_count;
        blocks
    }

    fn initially_free(&self, flex: u64) -> RangeSet<u64> {
        let area = self.geometry.data_area(flex);
        let unfilled =
            |group: u64| overlap(&area, &(group * GROUP_BLOCKS + self.filled_per_group..(group + 1) * GROUP_BLOCKS));
        let mut free: RangeSet<_> = match self.filled_per_group {
            0 => [area.clone()].into(),
            _ => (flex * FLEX_GROUPS..(flex + 1) * FLEX_GROUPS)
                .map(unfilled)
                .filter(|blocks| !blocks.is_empty())
                .collect(),
        };
        if !self.geometry.has_separate_journal {
            self.geometry
                .journal
                .iter()
                .filter(|extent| area.contains(&extent.start))
                .for_each(|extent| free.remove(extent.clone()));
        }
        free
    }

    fn free_in(&mut self, flex: u64) -> &mut RangeSet<u64> {
        if !self.free.contains_key(&flex) {
            self.free.insert(flex, self.initially_free(flex));
        }
        self.free.entry(flex).or_default()
    }

    /// Sets aside up to `wanted` neighbouring blocks: at `goal` if `must_continue` and that is free, else the first
    /// extent from there on that is long enough, else the longest seen.
    pub fn reserve(&mut self, goal: u64, wanted: u64, must_continue: bool) -> Option<Range<u64>> {
        if self.free_count == 0 {
            // Linux commits and tries again before it gives up.
            self.end_transaction(u64::MAX, |_| {});
        }
        let (goal, flex_count) = (goal.min(self.geometry.blocks - 1), self.geometry.flex_count());
        let mut turns = (goal / FLEX_BLOCKS..flex_count).chain(0..goal / FLEX_BLOCKS);
        let flex = turns.find(|&flex| self.free_by_flex[flex] > 0)?;
        let (free, mut best) = (self.free_in(flex), 0..0);
        let halves = [goal..u64::MAX, 0..goal.max(1)];
        let extents = halves.iter().flat_map(|half| free.overlapping(half).map(move |extent| overlap(extent, half)));
        for extent in extents.take(MAX_SCANNED) {
            let is_good = length(&extent) >= wanted || must_continue && extent.start == goal;
            if is_good || length(&extent) > length(&best) {
                best = extent;
            }
            if is_good {
                break;
            }
        }
        let taken = best.start..best.end.min(best.start + wanted);
        free.remove(taken.clone());
        self.free_by_flex[flex] -= length(&taken) as u32;
        self.free_count -= length(&taken);
        self.least_free_count = self.least_free_count.min(self.free_count);
        Some(taken)
    }

    /// Gives back blocks that no bitmap shows as used.
    pub fn unreserve(&mut self, blocks: Range<u64>) {
        for flex in Unit::new(FLEX_BLOCKS).touched(blocks.start, length(&blocks)) {
            let part = overlap(&blocks, &(flex * FLEX_BLOCKS..(flex + 1) * FLEX_BLOCKS));
            self.free_by_flex[flex] += length(&part) as u32;
            self.free_count += length(&part);
            self.free_in(flex).insert(part);
        }
    }

    /// Records a change in the use of blocks in their groups' bitmaps and descriptors.
    pub fn mark(&mut self, effects: &mut Effects, blocks: &Range<u64>) {
        for group in Unit::new(GROUP_BLOCKS).touched(blocks.start, length(blocks)) {
            let is_on_disk =
                !self.used_groups.insert(group) || self.filled_per_group > 0 || group.is_multiple_of(FLEX_GROUPS);
            let bitmap = self.geometry.block_bitmap(group);
            if is_on_disk {
                effects.modify(bitmap)
            } else {
                effects.initialise(bitmap)
            }
            effects.dirtied.push(self.geometry.descriptor(group));
        }
    }

    /// A new metadata block.
    pub fn allocate_one(&mut self, effects: &mut Effects, goal: u64) -> Option<u64> {
        let blocks = self.reserve(goal, 1, false)?;
        self.mark(effects, &blocks);
        effects.initialise(blocks.start);
        Some(blocks.start)
    }

    pub fn free(&mut self, effects: &mut Effects, blocks: Range<u64>, is_journaled: bool) {
        self.mark(effects, &blocks);
        if is_journaled {
            effects.revoked.extend(blocks.clone());
        }
        self.pending.push_back((self.running_transaction, blocks));
    }

    pub fn end_transaction(&mut self, id: u64, mut on_freed: impl FnMut(&Range<u64>)) {
        while self.pending.front().is_some_and(|freed| freed.0 <= id)
            && let Some((_, blocks)) = self.pending.pop_front()
        {
            on_freed(&blocks);
            self.unreserve(blocks);
        }
    }

    /// Every block of a flex group that has been used is free, about to be, or in `used`, and only one of those.
    pub fn audit(&self, used: impl Iterator<Item = Range<u64>>) -> Result<(), String> {
        let mut unaccounted: RangeSet<u64> = self.free.keys().flat_map(|&flex| self.initially_free(flex)).collect();
        let free = self
            .free
            .values()
            .flat_map(|free| free.iter().cloned())
            .chain(self.pending.iter().map(|freed| freed.1.clone()));
        for blocks in free.chain(used).filter(|blocks| !blocks.is_empty()) {
            if unaccounted.gaps(&blocks).next().is_some() {
                return Err(format!("blocks {blocks:?} are allocated twice"));
            }
            unaccounted.remove(blocks);
        }
        if unaccounted.is_empty() { Ok(()) } else { Err("blocks are lost".into()) }
    }
}
