//! Collects the block with the most space freed times age for the pages read and written, as Sprite LFS does.

use std::collections::BTreeSet;

use stacksim_core::config::{ConfigError, Policy};

use super::{Candidate, VictimChoice};

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub(super) struct CostBenefitKeys {}

impl Policy<dyn VictimChoice> for CostBenefitKeys {
    fn build(self, pages_per_block: u32) -> Result<Box<dyn VictimChoice>, ConfigError> {
        Ok(Box::new(CostBenefit { candidates: BTreeSet::new(), pages_per_block }))
    }
}

struct CostBenefit {
    candidates: BTreeSet<Candidate>,
    pages_per_block: u32,
}

impl CostBenefit {
    fn score(&self, candidate: &Candidate, blocks_filled: u64) -> f64 {
        let (freed, moved) =
            (self.pages_per_block - candidate.valid_pages, self.pages_per_block + candidate.valid_pages);
        f64::from(freed) * (blocks_filled - candidate.filled_at) as f64 / f64::from(moved)
    }
}

impl VictimChoice for CostBenefit {
    fn insert(&mut self, candidate: Candidate) {
        self.candidates.insert(candidate);
    }

    fn remove(&mut self, candidate: Candidate) {
        self.candidates.remove(&candidate);
    }

    fn choose(&mut self, blocks_filled: u64) -> Option<u32> {
        // Of the blocks with equally many valid pages, only the oldest can win.
        let fuller = |than: &&Candidate| Candidate { valid_pages: than.valid_pages + 1, ..Candidate::default() };
        let oldest =
            std::iter::successors(self.candidates.first(), |last| self.candidates.range(fuller(last)..).next());
        let best = oldest.max_by(|a, b| self.score(a, blocks_filled).total_cmp(&self.score(b, blocks_filled)));
        best.map(|candidate| candidate.block)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_block_beats_a_young_one_that_is_emptier() {
        let mut policy = CostBenefitKeys {}.build(100).unwrap();
        // At 100 blocks filled they score 50 * 10 / 150 = 3.3, 20 * 100 / 180 = 11.1 and 20 * 50 / 180 = 5.6.
        for (block, (valid_pages, filled_at)) in (0..).zip([(50, 90), (80, 0), (80, 50)]) {
            policy.insert(Candidate { valid_pages, filled_at, block });
        }
        assert_eq!(policy.choose(100), Some(1));
        assert_eq!(policy.choose(1000), Some(0));
    }
}
