//! Collects the block with the fewest valid pages.

use std::collections::BTreeSet;

use stacksim_core::config::{ConfigError, Policy};

use super::{Candidate, VictimChoice};

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub(super) struct GreedyKeys {}

impl Policy<dyn VictimChoice> for GreedyKeys {
    fn build(self, _: u32) -> Result<Box<dyn VictimChoice>, ConfigError> {
        Ok(Box::new(Greedy(BTreeSet::new())))
    }
}

struct Greedy(BTreeSet<Candidate>);

impl VictimChoice for Greedy {
    fn insert(&mut self, candidate: Candidate) {
        self.0.insert(candidate);
    }

    fn remove(&mut self, candidate: Candidate) {
        self.0.remove(&candidate);
    }

    fn choose(&mut self, _: u64) -> Option<u32> {
        self.0.first().map(|candidate| candidate.block)
    }
}
