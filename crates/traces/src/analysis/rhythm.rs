//! How a trace's rate varies: its bursts, and its daily curve.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use stacksim_core::Time;

/// Seconds with this many times the mean rate of their hour are bursts, unless chance explains them.
const BURST_FACTOR: f64 = 2.0;
const CHANCE_DEVIATIONS: f64 = 4.0;
const HOUR_S: u64 = 3600;

/// The requests in each second that has any, counted from the first.
#[derive(Default)]
pub(super) struct Seconds {
    start: Option<Time>,
    counts: BTreeMap<u64, u64>,
}

impl Seconds {
    pub fn add(&mut self, time: Time) {
        let since_ns = time.ns().saturating_sub(self.start.get_or_insert(time).ns());
        *self.counts.entry(since_ns / 1_000_000_000).or_default() += 1;
    }

    fn span_s(&self) -> u64 {
        self.counts.last_key_value().map_or(1, |last| last.0 + 1)
    }

    /// The requests in each hour of the day, over the whole days that there are.
    pub fn daily(&self) -> Option<Vec<f64>> {
        let (days, mut hours) = ((self.span_s() + HOUR_S / 4) / (24 * HOUR_S), vec![0.0; 24]);
        for (second, &count) in self.counts.range(..days * 24 * HOUR_S) {
            hours[(second / HOUR_S % 24) as usize] += count as f64 / days as f64;
        }
        (days > 0).then(|| hours.into_iter().map(f64::round).collect())
    }

    /// As a generator's `bursts`.
    pub fn bursts(&self) -> Option<Value> {
        let (total, span_s) = (self.counts.values().sum::<u64>() as f64, self.span_s() as f64);
        let daily = self.daily();
        let (mut busy_s, mut busy_requests, mut bursts, mut last) = (0.0, 0.0, 0.0, None);
        for (&second, &count) in &self.counts {
            let mean =
                daily.as_ref().map_or(total / span_s, |hours| hours[(second / HOUR_S % 24) as usize] / HOUR_S as f64);
            if count as f64 > (BURST_FACTOR * mean).max(mean + CHANCE_DEVIATIONS * mean.max(1.0).sqrt()) {
                bursts += f64::from(last.replace(second).is_none_or(|last| last + 1 < second));
                (busy_s, busy_requests) = (busy_s + 1.0, busy_requests + count as f64);
            }
        }
        let factor = busy_requests / busy_s / ((total - busy_requests).max(1.0) / (span_s - busy_s));
        let seconds = |all_s: f64| format!("{:.2} s", all_s / bursts);
        (busy_requests > 0.05 * total).then(
            || json!({ "factor": factor.clamp(1.0, 1e6).round(), "length": seconds(busy_s), "every": seconds(span_s) }),
        )
    }
}
