//! Latency histograms by activity and kind of request.

use std::collections::BTreeMap;

use super::{Kind, histogram::Distribution};
use crate::{Chains, Latencies, Time, grow_to};

const KINDS: usize = 3;

/// Each latency goes into one cell; the totals are pooled at the end.
#[derive(Default)]
pub(crate) struct LatencyTable(Vec<Option<Box<Distribution>>>);

/// The cell of a table that a request's latency goes into.
#[inline(always)]
pub(super) fn cell_of(activity: usize, kind: Kind) -> u32 {
    (activity * KINDS + kind as usize) as u32
}

impl LatencyTable {
    #[inline(always)]
    pub fn record(&mut self, cell: u32, latency: Time) {
        match self.0.get_mut(cell as usize) {
            Some(Some(distribution)) => distribution.record(latency.ns()),
            _ => self.record_first(cell, latency),
        }
    }

    #[cold]
    fn record_first(&mut self, cell: u32, latency: Time) {
        grow_to(&mut self.0, cell as usize).insert(Box::default()).record(latency.ns());
    }

    pub fn add(&mut self, other: &Self) {
        for (index, cell) in other.cells() {
            grow_to(&mut self.0, index).get_or_insert_default().add(cell);
        }
    }

    fn cells(&self) -> impl Iterator<Item = (usize, &Distribution)> {
        self.0.iter().enumerate().filter_map(|(index, cell)| Some((index, cell.as_deref()?)))
    }

    /// Each request counts `weight` times.
    pub fn summary(&self, chains: &Chains, weight: f64) -> Latencies {
        let (mut all, mut by_kind) = (Distribution::default(), <[Distribution; KINDS]>::default());
        let mut by_activity = BTreeMap::<&str, Distribution>::new();
        for (index, cell) in self.cells() {
            all.add(cell);
            by_kind[index % KINDS].add(cell);
            by_activity.entry(chains.cause_name(index / KINDS)).or_default().add(cell);
        }
        Latencies {
            all: all.summary(weight),
            read: by_kind[Kind::Read as usize].summary(weight),
            write: by_kind[Kind::Write as usize].summary(weight),
            by_activity: by_activity.iter().map(|(&name, pooled)| (name.to_owned(), pooled.summary(weight))).collect(),
        }
    }
}
