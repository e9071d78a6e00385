//! The choice of which block to collect.

mod cost_benefit;
mod fifo;
mod greedy;

use stacksim_core::config::{PolicyFamily, Registry};

/// A full block that could be collected. Candidates order by valid pages, then by age.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Candidate {
    /// The pages that would have to be moved.
    pub valid_pages: u32,
    /// How many blocks its plane had filled before it.
    pub filled_at: u64,
    /// Its number in the plane.
    pub block: u32,
}

/// Ranks the full blocks of one plane. Of those that the run has not touched, it hears of the oldest only.
pub trait VictimChoice {
    /// A block has become a candidate.
    fn insert(&mut self, candidate: Candidate);

    /// A block is a candidate no more.
    fn remove(&mut self, candidate: Candidate);

    /// A candidate has lost or regained pages.
    fn update(&mut self, old: Candidate, new: Candidate) {
        self.remove(old);
        self.insert(new);
    }

    /// Whether it comes to every block in the end, however full. A long run must then see a whole round of them.
    fn moves_cold_data(&self) -> bool {
        true
    }

    /// The block to collect, now that the plane has filled `blocks_filled`.
    fn choose(&mut self, blocks_filled: u64) -> Option<u32>;
}

impl PolicyFamily for dyn VictimChoice {
    const NAME: &'static str = "garbage collection policy";
    /// The pages in a block.
    type Setup = u32;
}

pub(super) fn register(registry: &mut Registry) {
    registry.add_policy::<dyn VictimChoice, greedy::GreedyKeys>("greedy");
    registry.add_policy::<dyn VictimChoice, fifo::FifoKeys>("fifo");
    registry.add_policy::<dyn VictimChoice, cost_benefit::CostBenefitKeys>("cost-benefit");
}
