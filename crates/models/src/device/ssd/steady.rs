//! How valid pages are spread over a plane's blocks after long uniform random writing.

use super::geometry::Geometry;

/// A block loses valid pages at a constant rate, so they fall off exponentially with its age. Block 0 is the oldest.
pub(super) struct SteadyState {
    blocks: u32,
    pages_per_block: f64,
    plane_pages: u64,
    decay_per_block: f64,
}

impl SteadyState {
    /// Finds the rate at which `blocks` hold exactly a plane's share.
    pub fn new(geometry: &Geometry, blocks: u32) -> Self {
        let (pages_per_block, plane_pages) = (geometry.pages_per_block as f64, geometry.even_share_pages());
        let with_decay = |decay_per_block| Self { blocks, pages_per_block, plane_pages, decay_per_block };
        let (mut low, mut high) = (0.0, 1.0);
        for _ in 0..100 {
            let decay = (low + high) / 2.0;
            *(if with_decay(decay).pages_in_newest(blocks) >= plane_pages { &mut low } else { &mut high }) = decay;
        }
        with_decay(low)
    }

    /// The valid pages in the blocks older than `block`.
    #[inline]
    pub fn pages_before(&self, block: u32) -> u64 {
        self.plane_pages.saturating_sub(self.pages_in_newest(self.blocks.saturating_sub(block)))
    }

    /// The block of the valid page that has `rank` others before it.
    #[inline]
    pub fn block_of(&self, rank: u64) -> u32 {
        let newer_blocks = (self.plane_pages - rank) as f64 / self.pages_per_block;
        let age = -(-newer_blocks * self.decay_per_block).ln_1p() / self.decay_per_block;
        let mut block = (self.blocks - 1).saturating_sub(age as u32);
        // Rounding may leave the inverse a block off.
        while self.pages_before(block) > rank {
            block -= 1;
        }
        while self.pages_before(block + 1) <= rank {
            block += 1;
        }
        block
    }

    #[inline]
    fn pages_in_newest(&self, blocks: u32) -> u64 {
        (self.pages_per_block * -(-self.decay_per_block * f64::from(blocks)).exp_m1() / self.decay_per_block) as u64
    }
}
