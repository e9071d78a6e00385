//! Where each page lies before the run. It is computed, so a drive of any size starts at once.
//!
//! Pages are dealt out to the planes in turn. Within a plane they fill the blocks from the oldest on.

use std::ops::Range;

use stacksim_core::random::Permutation;

use super::{
    Precondition,
    geometry::{Geometry, Location},
};

pub(super) struct InitialLayout {
    geometry: Geometry,
    /// The blocks of each plane that hold data.
    pub blocks: u32,
    steady: Option<SteadyState>,
}

struct SteadyState {
    shuffle: Permutation,
    /// For each block, and for the end, how many valid pages its plane has before it.
    pages_before: Vec<u64>,
}

impl SteadyState {
    /// Under uniform random writes a block loses valid pages at a constant rate, so they fall off exponentially with
    /// its age. The rate is the one at which the blocks hold exactly the plane's share.
    fn new(geometry: &Geometry, blocks: u64, shuffle_key: u64) -> Self {
        let share = geometry.even_share_pages();
        let in_newest =
            |count: u64, rate: f64| geometry.pages_per_block as f64 * -(-rate * count as f64).exp_m1() / rate;
        let (mut low, mut high) = (0.0, 1.0);
        for _ in 0..100 {
            let rate = (low + high) / 2.0;
            *(if in_newest(blocks, rate) >= share as f64 { &mut low } else { &mut high }) = rate;
        }
        Self {
            shuffle: Permutation::new(geometry.logical_pages, shuffle_key),
            pages_before: (0..=blocks)
                .map(|block| share.saturating_sub(in_newest(blocks - block, low) as u64))
                .collect(),
        }
    }
}

impl InitialLayout {
    pub fn new(geometry: Geometry, precondition: Precondition, shuffle_key: u64) -> Self {
        let blocks = match precondition {
            Precondition::None => 0,
            Precondition::Full => geometry.even_share_pages().div_ceil(geometry.pages_per_block),
            Precondition::Steady => geometry.blocks_per_plane - geometry.kept_free_blocks,
        };
        let steady = (precondition == Precondition::Steady).then(|| SteadyState::new(&geometry, blocks, shuffle_key));
        Self { geometry, blocks: blocks as u32, steady }
    }

    #[inline]
    pub fn locate(&self, page: u64) -> Location {
        let dealt = self.steady.as_ref().map_or(page, |steady| steady.shuffle.forward(page));
        let (plane, rank) = ((dealt % self.geometry.planes) as usize, dealt / self.geometry.planes);
        let block = match &self.steady {
            Some(steady) => steady.pages_before.partition_point(|&before| before <= rank) as u32 - 1,
            None => (rank / self.geometry.pages_per_block) as u32,
        };
        Location { plane, block, page: (rank - self.pages_before(block)) as u32 }
    }

    /// The logical page that lay at `at`, if a valid one did.
    #[inline]
    pub fn page_at(&self, at: Location) -> Option<u64> {
        let dealt = (self.pages_before(at.block) + u64::from(at.page)) * self.geometry.planes + at.plane as u64;
        (at.page < self.valid_pages(at.plane, at.block))
            .then(|| self.steady.as_ref().map_or(dealt, |steady| steady.shuffle.backward(dealt)))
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

    /// Calls `visit` with a plane, a block, and how many of `pages` lay there. A block may come more than once.
    pub fn for_each_block(&self, pages: Range<u64>, mut visit: impl FnMut(usize, u32, u32)) {
        if self.steady.is_some() || pages.end - pages.start <= self.geometry.planes {
            return pages.map(|page| self.locate(page)).for_each(|at| visit(at.plane, at.block, 1));
        }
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

    /// How many of the first `pages` go to `plane`.
    #[inline]
    fn dealt_to(&self, plane: usize, pages: u64) -> u64 {
        pages.saturating_sub(plane as u64).div_ceil(self.geometry.planes)
    }

    #[inline]
    fn pages_before(&self, block: u32) -> u64 {
        match &self.steady {
            Some(steady) => steady.pages_before[block as usize],
            None => u64::from(block) * self.geometry.pages_per_block,
        }
    }
}
