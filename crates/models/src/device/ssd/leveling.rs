//! Finds the little-worn blocks that cold data keeps out of use.

use std::collections::BTreeSet;

use super::Candidate;

/// A plane's full blocks, by wear and then by the age of their data.
pub(super) struct WearLeveler {
    /// Erases, when it was filled, and its number.
    blocks: BTreeSet<(u32, u64, u32)>,
    spread: u32,
    blocks_per_plane: u64,
}

impl WearLeveler {
    /// With a `spread` of 0 it never finds a block.
    pub fn new(spread: u32, blocks_per_plane: u64) -> Self {
        Self { blocks: BTreeSet::new(), spread, blocks_per_plane }
    }

    pub fn insert(&mut self, candidate: Candidate, erases: u32) {
        if self.spread > 0 {
            self.blocks.insert((erases, candidate.filled_at, candidate.block));
        }
    }

    pub fn remove(&mut self, candidate: Candidate, erases: u32) {
        self.blocks.remove(&(erases, candidate.filled_at, candidate.block));
    }

    /// The least worn block whose data is cold, if it is too far behind the free block that would take that data.
    ///
    /// Data is cold once it has outlasted the filling of a whole plane. A block with younger data is in use already.
    pub fn lagging_block(&self, destination_erases: u32, blocks_filled: u64) -> Option<u32> {
        let oldest_at_each_wear =
            std::iter::successors(self.blocks.first(), |(erases, ..)| self.blocks.range((erases + 1, 0, 0)..).next());
        oldest_at_each_wear
            .take_while(|(erases, ..)| destination_erases.saturating_sub(*erases) > self.spread)
            .find(|(_, filled_at, _)| blocks_filled - filled_at >= self.blocks_per_plane)
            .map(|&(.., block)| block)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_lags_only_if_its_data_is_old_and_the_destination_is_worn() {
        let mut leveler = WearLeveler::new(10, 100);
        leveler.insert(Candidate { valid_pages: 1, filled_at: 950, block: 0 }, 1);
        leveler.insert(Candidate { valid_pages: 1, filled_at: 0, block: 1 }, 5);
        assert_eq!(leveler.lagging_block(15, 1000), None);
        assert_eq!(leveler.lagging_block(16, 1000), Some(1));
        assert_eq!(leveler.lagging_block(16, 1050), Some(0));
    }
}
