//! Latency histograms by activity and kind of request.

use std::collections::BTreeMap;

use hdrhistogram::Histogram;

use crate::{Chains, Latencies, Latency, Op, Time, grow_to};

/// Percentiles are within 0.1%. The count, mean and maximum are exact.
const SIGNIFICANT_DIGITS: u8 = 3;

struct Distribution {
    histogram: Histogram<u64>,
    /// Not yet in the histogram. Hits that take no time are the commonest requests, and a count is cheaper.
    zeros: u64,
    sum_ns: u128,
    max_ns: u64,
}

impl Default for Distribution {
    fn default() -> Self {
        Self {
            histogram: Histogram::new(SIGNIFICANT_DIGITS).expect("a valid precision"),
            zeros: 0,
            sum_ns: 0,
            max_ns: 0,
        }
    }
}

impl Distribution {
    fn add(&mut self, other: &Self) {
        self.histogram.add(&other.histogram).expect("the histogram grows as needed");
        self.histogram.saturating_record_n(0, other.zeros);
        self.sum_ns += other.sum_ns;
        self.max_ns = self.max_ns.max(other.max_ns);
    }

    fn summary(&self) -> Latency {
        let count = self.histogram.len();
        let seconds = |ns: f64| (count > 0).then_some(ns / 1e9);
        let at = |quantile| seconds(self.histogram.value_at_quantile(quantile).min(self.max_ns) as f64);
        Latency {
            count,
            mean_s: seconds(self.sum_ns as f64 / count as f64),
            p50_s: at(0.5),
            p90_s: at(0.9),
            p99_s: at(0.99),
            p999_s: at(0.999),
            max_s: seconds(self.max_ns as f64),
        }
    }
}

const READ: usize = 0;
const WRITE: usize = 1;
const OTHER: usize = 2;
const KINDS: usize = 3;

/// Each latency goes into one cell; the totals are pooled at the end.
#[derive(Default)]
pub(super) struct LatencyTable(Vec<Option<Distribution>>);

impl LatencyTable {
    #[inline]
    pub fn record(&mut self, activity: usize, op: Op, latency: Time) {
        let kind = if op.is_read() {
            READ
        } else if op.is_write() {
            WRITE
        } else {
            OTHER
        };
        let cell = grow_to(&mut self.0, activity * KINDS + kind).get_or_insert_with(Distribution::default);
        if latency == Time::ZERO {
            cell.zeros += 1;
            return;
        }
        if cell.histogram.record(latency.ns()).is_err() {
            cell.histogram.saturating_record(latency.ns());
        }
        cell.sum_ns += u128::from(latency.ns());
        cell.max_ns = cell.max_ns.max(latency.ns());
    }

    pub fn summary(&self, chains: &Chains) -> Latencies {
        let (mut all, mut by_kind) = (Distribution::default(), <[Distribution; KINDS]>::default());
        let mut by_activity = BTreeMap::<&str, Distribution>::new();
        for (index, cell) in self.0.iter().enumerate().filter_map(|(index, cell)| Some((index, cell.as_ref()?))) {
            all.add(cell);
            by_kind[index % KINDS].add(cell);
            by_activity.entry(chains.cause_name(index / KINDS)).or_default().add(cell);
        }
        Latencies {
            all: all.summary(),
            read: by_kind[READ].summary(),
            write: by_kind[WRITE].summary(),
            by_activity: by_activity.iter().map(|(&name, pooled)| (name.to_owned(), pooled.summary())).collect(),
        }
    }
}
