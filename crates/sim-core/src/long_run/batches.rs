//! Cuts what is measured into batches, whose spread gives each figure's error.

use crate::ledger::{LatencyTable, Totals};

/// At this many batches, neighbours are joined.
const MAX_BATCHES: usize = 32;
pub(super) const MIN_BATCHES: usize = MAX_BATCHES / 2;

#[derive(Default)]
pub(super) struct Batch {
    pub totals: Totals,
    pub latencies: LatencyTable,
}

impl Batch {
    fn add(&mut self, other: &Self) {
        self.totals.add(&other.totals);
        self.latencies.add(&other.latencies);
    }
}

/// A generator's batches follow one another. A trace's are the parts of a pass, each summed over all passes: the passes
/// are alike, and would hide how little a short trace knows.
pub(super) struct Batches {
    pub all: Vec<Batch>,
    pass_requests: Option<u64>,
    cycle_requests: u64,
    batch_requests: u64,
    /// The batch being filled, and the requests that it still takes.
    pub current: usize,
    pub left_requests: u64,
    /// The totals so far, at the start and at the end of each whole cycle.
    pub cycle_ends: Vec<Totals>,
}

impl Batches {
    /// A generator's batches are whole cycles of its rate, each of `cycle_requests`.
    pub fn new(pass_requests: Option<u64>, cycle_requests: u64) -> Self {
        let mut batches = Self {
            all: vec![Batch::default()],
            pass_requests,
            cycle_requests,
            batch_requests: 4u64.next_multiple_of(cycle_requests),
            current: 0,
            left_requests: 0,
            cycle_ends: Vec::new(),
        };
        batches.left_requests = batches.requests_in(0);
        batches
    }

    fn parts(pass_requests: u64) -> u64 {
        pass_requests.min(MIN_BATCHES as u64)
    }

    fn requests_in(&self, index: usize) -> u64 {
        let Some(pass) = self.pass_requests else { return self.batch_requests };
        let start = |part: u64| (u128::from(pass) * u128::from(part) / u128::from(Self::parts(pass))) as u64;
        start(index as u64 + 1) - start(index as u64)
    }

    /// Goes on to the next batch.
    pub fn advance(&mut self) {
        self.current =
            self.pass_requests.map_or(self.current + 1, |pass| (self.current + 1) % Self::parts(pass) as usize);
        if self.current == MAX_BATCHES {
            self.all = self.all.chunks(2).map(joined).collect();
            (self.current, self.batch_requests) = (self.all.len(), 2 * self.batch_requests);
        }
        self.all.resize_with(self.all.len().max(self.current + 1), Batch::default);
        self.left_requests = self.requests_in(self.current);
    }

    pub fn is_between_passes(&self) -> bool {
        match self.pass_requests {
            Some(_) => self.current == 0 && self.left_requests == self.requests_in(0),
            None => self.left_requests.is_multiple_of(self.cycle_requests),
        }
    }

    /// The requests until the batch or the cycle ends.
    pub fn next_stop_requests(&self) -> u64 {
        if self.cycle_requests == 1 { self.left_requests } else { (self.left_requests - 1) % self.cycle_requests + 1 }
    }

    pub fn whole(&self) -> Batch {
        joined(&self.all)
    }

    /// All but one that is still being filled.
    pub fn full(&self) -> &[Batch] {
        if self.pass_requests.is_some() { &self.all } else { &self.all[..self.current] }
    }
}

fn joined(batches: &[Batch]) -> Batch {
    let mut sum = Batch::default();
    batches.iter().for_each(|batch| sum.add(batch));
    sum
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_of_a_pass_add_up_to_it() {
        for pass in [1, 5, 16, 1001] {
            let (mut batches, mut requests) = (Batches::new(Some(pass), 1), 0);
            while requests == 0 || !batches.is_between_passes() {
                requests += batches.left_requests;
                batches.advance();
            }
            assert_eq!(requests, pass);
        }
    }
}
