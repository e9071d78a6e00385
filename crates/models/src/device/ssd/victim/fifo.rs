//! Collects the block that was filled longest ago.

use std::collections::BTreeMap;

use stacksim_core::config::{ConfigError, Policy};

use super::{Candidate, VictimChoice};

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub(super) struct FifoKeys {}

impl Policy<dyn VictimChoice> for FifoKeys {
    fn build(self, _: u32) -> Result<Box<dyn VictimChoice>, ConfigError> {
        Ok(Box::new(Fifo { block_by_age: BTreeMap::new() }))
    }
}

struct Fifo {
    block_by_age: BTreeMap<u64, u32>,
}

impl VictimChoice for Fifo {
    fn insert(&mut self, candidate: Candidate) {
        self.block_by_age.insert(candidate.filled_at, candidate.block);
    }

    fn remove(&mut self, candidate: Candidate) {
        self.block_by_age.remove(&candidate.filled_at);
    }

    fn update(&mut self, _: Candidate, _: Candidate) {}

    fn choose(&mut self, _: u64) -> Option<u32> {
        self.block_by_age.values().next().copied()
    }
}
