//! Latency histograms by activity and kind of request.

use std::collections::BTreeMap;

use super::{Kind, histogram::Distribution};
use crate::{Chains, Latencies, Latency, Time, grow_to};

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

    pub fn pooled<'c>(&self, chains: &'c Chains) -> Pooled<'c> {
        let mut pooled = Pooled::default();
        for (index, cell) in self.cells() {
            pooled.all.add(cell);
            pooled.by_kind[index % KINDS].add(cell);
            pooled.by_activity.entry(chains.cause_name(index / KINDS)).or_default().add(cell);
        }
        pooled
    }

    /// Each request counts `weight` times.
    pub fn summary(&self, chains: &Chains, weight: f64) -> Latencies {
        self.summarised(chains, |pooled| pooled.summary(weight))
    }

    pub fn with_histograms(&self, chains: &Chains, weight: f64) -> Latencies {
        self.summarised(chains, |pooled| Latency { histogram: Some(pooled.buckets(weight)), ..pooled.summary(weight) })
    }

    fn summarised(&self, chains: &Chains, summary: impl Fn(&Distribution) -> Latency) -> Latencies {
        let Pooled { all, by_kind, by_activity } = self.pooled(chains);
        Latencies {
            all: summary(&all),
            read: summary(&by_kind[Kind::Read as usize]),
            write: summary(&by_kind[Kind::Write as usize]),
            by_activity: by_activity.iter().map(|(&name, pooled)| (name.to_owned(), summary(pooled))).collect(),
        }
    }
}

#[derive(Default)]
pub(crate) struct Pooled<'c> {
    all: Distribution,
    by_kind: [Distribution; KINDS],
    by_activity: BTreeMap<&'c str, Distribution>,
}

impl Pooled<'_> {
    /// Under their paths in a result's `latency`.
    pub fn by_path(self) -> BTreeMap<String, Distribution> {
        let [read, write, _] = self.by_kind;
        let activities = self.by_activity.into_iter().map(|(name, pooled)| (format!("by_activity.{name}"), pooled));
        let kinds =
            [("all", self.all), ("read", read), ("write", write)].map(|(name, pooled)| (name.to_owned(), pooled));
        kinds.into_iter().chain(activities).collect()
    }
}
