//! The workload's latencies by the hour of the day in which requests arrive.

use super::{LatencyTable, Ledger};
use crate::{Chains, Latencies, Time, WorstHour};

pub(super) struct Hours {
    hour: Time,
    tables: [LatencyTable; 24],
}

impl Hours {
    #[inline(never)]
    pub fn record(&mut self, arrival: Time, cell: u32, latency: Time) {
        self.tables[(arrival.ns() / self.hour.ns() % 24) as usize].record(cell, latency);
    }

    pub fn clear(&mut self) {
        self.tables = Default::default();
    }

    /// The hour with the highest p99. Each request counts `weight` times.
    pub fn worst(&self, chains: &Chains, weight: f64) -> Option<WorstHour> {
        let summaries = (0..).zip(&self.tables).map(|(hour, table)| (hour, table.summary(chains, weight)));
        let rank = |latencies: &Latencies| (latencies.all.p99_s, latencies.all.count);
        let (hour, latencies) =
            summaries.reduce(|worst, own| if rank(&own.1) > rank(&worst.1) { own } else { worst })?;
        Some(WorstHour { hour, all: latencies.all, read: latencies.read, write: latencies.write })
    }
}

impl Ledger {
    pub fn count_by_hour(&mut self, day: Time) {
        self.hours =
            Some(Box::new(Hours { hour: day.divided(24.0).max(Time::from_ns(1)), tables: Default::default() }));
    }
}
