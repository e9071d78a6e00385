//! Greedy-Dual-Size-Frequency (Cherkasova, 1998): evicts what has the fewest uses for its size, with ageing.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use stacksim_core::config::{ConfigError, Policy};

use super::{Eviction, KeyEviction, TierSetup};

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub(super) struct GdsfKeys {}

impl Policy<dyn Eviction> for GdsfKeys {
    fn build(self, TierSetup { capacity_pages, .. }: TierSetup) -> Result<Box<dyn Eviction>, ConfigError> {
        Ok(Gdsf::default().into_eviction(capacity_pages))
    }
}

/// The bits of a worth, which order as it does, and the turn of the last use.
type Rank = (u64, u64);

#[derive(Default)]
struct Gdsf {
    by_rank: BTreeMap<Rank, u64>,
    /// Each with its uses.
    ranks: FxHashMap<u64, (Rank, u32)>,
    /// The worth of the last victim, on which every new worth builds.
    floor: f64,
    turn: u64,
}

impl Gdsf {
    fn rank(&mut self, key: u64, size: u64, uses: u32) {
        self.turn += 1;
        let rank = ((self.floor + f64::from(uses) * 1e6 / size as f64).to_bits(), self.turn);
        self.by_rank.insert(rank, key);
        self.ranks.insert(key, (rank, uses));
    }
}

impl KeyEviction for Gdsf {
    const WEIGHS_NEWCOMERS: bool = true;

    fn hit(&mut self, key: u64, size: u64) {
        let (rank, uses) = self.ranks[&key];
        self.by_rank.remove(&rank);
        self.rank(key, size, uses.saturating_add(1));
    }

    fn insert(&mut self, key: u64, size: u64) {
        self.rank(key, size, 1);
    }

    fn evict(&mut self) -> u64 {
        let ((worth, _), key) = self.by_rank.pop_first().expect("a full cache has items");
        self.floor = f64::from_bits(worth);
        self.ranks.remove(&key);
        key
    }

    fn remove(&mut self, key: u64) {
        self.ranks.remove(&key).map(|(rank, _)| self.by_rank.remove(&rank));
    }
}
