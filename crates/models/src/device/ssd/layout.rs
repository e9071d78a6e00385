//! Where each page lies before the run. It is computed, so a drive of any size starts at once.
//!
//! Pages are dealt out to the planes in turn. Within a plane they fill the blocks from the oldest on.

use std::ops::Range;

use stacksim_core::random::Permutation;

use super::{
    Precondition,
    geometry::{Geometry, Location},
    steady::SteadyState,
};
use crate::shared::length;

pub(super) struct InitialLayout {
    geometry: Geometry,
    /// The blocks of each plane that hold data.
    pub blocks: u32,
    /// With the shuffle of the logical pages that random writing has left.
    steady: Option<(SteadyState, Permutation)>,
}

impl InitialLayout {
    pub fn new(geometry: Geometry, precondition: Precondition, shuffle_key: u64) -> Self {
        let blocks = match precondition {
            Precondition::None => 0,
            Precondition::Full => geometry.even_share_pages().div_ceil(geometry.pages_per_block),
            Precondition::Steady => geometry.blocks_per_plane - geometry.kept_free_blocks,
        };
        let steady = (precondition == Precondition::Steady).then(|| {
            (SteadyState::new(&geometry, blocks as u32), Permutation::new(geometry.logical_pages, shuffle_key))
        });
        Self { geometry, blocks: blocks as u32, steady }
    }

    #[inline]
    pub fn locate(&self, page: u64) -> Location {
        let dealt = self.steady.as_ref().map_or(page, |(_, shuffle)| shuffle.forward(page));
        let (plane, rank) = ((dealt % self.geometry.planes) as usize, dealt / self.geometry.planes);
        let block = match &self.steady {
            Some((steady, _)) => steady.block_of(rank),
            None => (rank / self.geometry.pages_per_block) as u32,
        };
        Location { plane, block, page: (rank - self.pages_before(block)) as u32 }
    }

    /// The logical page that lay at `at`, if a valid one did.
    #[inline]
    pub fn page_at(&self, at: Location) -> Option<u64> {
        let dealt = (self.pages_before(at.block) + u64::from(at.page)) * self.geometry.planes + at.plane as u64;
        (at.page < self.valid_pages(at.plane, at.block))
            .then(|| self.steady.as_ref().map_or(dealt, |(_, shuffle)| shuffle.backward(dealt)))
    }

    #[inline]
    pub fn valid_pages(&self, plane: usize, block: u32) -> u32 {
        if block >= self.blocks {
            return 0;
        }
        self.pages_before(block + 1).min(self.plane_pages(plane)).saturating_sub(self.pages_before(block)) as u32
    }

    /// The valid pages that a plane starts with.
    pub fn plane_pages(&self, plane: usize) -> u64 {
        if self.blocks == 0 { 0 } else { self.dealt_to(plane, self.geometry.logical_pages) }
    }

    /// About how many blocks a range of this many pages lay in.
    pub fn blocks_under(&self, pages: u64) -> u64 {
        let scattered_over = if self.steady.is_some() { pages } else { pages / self.geometry.pages_per_block };
        scattered_over.min(self.total_blocks())
    }

    /// Calls `visit` with a plane, a block, and how many pages of `ranges`, which ascend, lay there. A block may come
    /// more than once.
    pub fn for_each_block(&self, ranges: &[Range<u64>], mut visit: impl FnMut(usize, u32, u32)) {
        let pages: u64 = ranges.iter().map(length).sum();
        if self.steady.is_some() && pages >= self.total_blocks() {
            return self.for_each_block_by_tally(ranges, pages, visit);
        }
        for range in ranges.iter().cloned() {
            if self.steady.is_some() || length(&range) <= self.geometry.planes {
                range.map(|page| self.locate(page)).for_each(|at| visit(at.plane, at.block, 1));
            } else {
                self.for_each_block_in_order(range, &mut visit);
            }
        }
    }

    /// Shuffled pages can only be found one by one, so this looks for those in `ranges` or the rest, whichever are fewer.
    fn for_each_block_by_tally(&self, ranges: &[Range<u64>], pages: u64, mut visit: impl FnMut(usize, u32, u32)) {
        let mut tally = vec![vec![0; self.blocks as usize]; self.geometry.planes as usize];
        let count = |range: Range<u64>| {
            range.map(|page| self.locate(page)).for_each(|at| tally[at.plane][at.block as usize] += 1);
        };
        let counts_the_rest = pages > self.geometry.logical_pages / 2;
        if counts_the_rest {
            let starts = [0].into_iter().chain(ranges.iter().map(|range| range.end));
            let ends = ranges.iter().map(|range| range.start).chain([self.geometry.logical_pages]);
            starts.zip(ends).map(|(start, end)| start..end).for_each(count);
        } else {
            ranges.iter().cloned().for_each(count);
        }
        for (plane, counts) in tally.into_iter().enumerate() {
            for (block, counted) in (0..).zip(counts) {
                visit(plane, block, if counts_the_rest { self.valid_pages(plane, block) - counted } else { counted });
            }
        }
    }

    fn for_each_block_in_order(&self, pages: Range<u64>, visit: &mut impl FnMut(usize, u32, u32)) {
        for plane in 0..self.geometry.planes as usize {
            let (mut rank, end) = (self.dealt_to(plane, pages.start), self.dealt_to(plane, pages.end));
            while rank < end {
                let block = (rank / self.geometry.pages_per_block) as u32;
                let next = self.pages_before(block + 1).min(end);
                visit(plane, block, (next - rank) as u32);
                rank = next;
            }
        }
    }

    fn total_blocks(&self) -> u64 {
        u64::from(self.blocks) * self.geometry.planes
    }

    /// How many of the first `pages` go to `plane`.
    #[inline]
    fn dealt_to(&self, plane: usize, pages: u64) -> u64 {
        pages.saturating_sub(plane as u64).div_ceil(self.geometry.planes)
    }

    #[inline]
    fn pages_before(&self, block: u32) -> u64 {
        match &self.steady {
            Some((steady, _)) => steady.pages_before(block),
            None => u64::from(block) * self.geometry.pages_per_block,
        }
    }
}
