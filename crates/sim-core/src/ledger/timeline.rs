//! Samples the ledger at even intervals, which double whenever there are too many.

use super::{Tails, gauges::Levels};
use crate::{Time, Timeline, Traffic};

const MAX_SAMPLES: usize = 1024;
/// Settling has rows of its own, or a long one would leave the workload only a few.
const MAX_SETTLING_SAMPLES: usize = 256;
const FIRST_INTERVAL: Time = Time::from_us(125);

/// The run's totals at one instant.
#[derive(Clone, Default)]
pub(super) struct Sample {
    /// From the start of measuring.
    pub end: Time,
    pub requests: u64,
    pub latency_sum_ns: u128,
    /// These two are since the sample before.
    pub max_latency: Time,
    pub tails: Tails,
    /// The workload's, then each layer's in and out.
    pub traffic: Vec<Traffic>,
    pub gauges: Levels,
}

pub(super) struct Recorder {
    start: Time,
    interval: Time,
    next_sample: Time,
    samples: Vec<Sample>,
    /// How many are the workload's, once it has ended.
    workload_samples: Option<usize>,
}

impl Default for Recorder {
    fn default() -> Self {
        Self {
            start: Time::ZERO,
            interval: FIRST_INTERVAL,
            next_sample: Time::MAX,
            samples: Vec::new(),
            workload_samples: None,
        }
    }
}

impl Recorder {
    pub fn start(&mut self, now: Time) {
        self.start = now;
        self.next_sample = now + self.interval;
    }

    #[inline]
    pub fn next_sample(&self) -> Time {
        self.next_sample
    }

    pub fn end_workload(&mut self) {
        self.workload_samples = Some(self.samples.len() + 1);
    }

    pub fn stop(&mut self) {
        self.next_sample = Time::MAX;
    }

    pub fn record_until(&mut self, time: Time, mut sample: Sample) {
        let (kept, limit) =
            self.workload_samples.map_or((0, MAX_SAMPLES), |count| (count, count + MAX_SETTLING_SAMPLES));
        while self.next_sample <= time {
            let (max_latency, tails) = (std::mem::take(&mut sample.max_latency), std::mem::take(&mut sample.tails));
            self.samples.push(Sample { end: self.next_sample - self.start, max_latency, tails, ..sample.clone() });
            if self.samples.len() == limit {
                let merge = |pair: &[Sample]| {
                    let mut both = pair[1].clone();
                    both.max_latency = both.max_latency.max(pair[0].max_latency);
                    both.tails.add(&pair[0].tails);
                    both
                };
                let merged: Vec<_> = self.samples[kept..].chunks(2).map(merge).collect();
                self.samples.splice(kept.., merged);
                self.interval = self.interval * 2;
            }
            self.next_sample += self.interval;
        }
    }

    /// Turns the totals into rows of differences. `last` is the sample at `end`; `layers` names those that are present.
    pub fn finish(&mut self, end: Time, last: Sample, layers: &[Option<&str>]) -> Timeline {
        let name = |layer: usize, figure: &str| layers[layer].map(|name| format!("layers.{name}.{figure}"));
        let boundaries = (0..layers.len()).flat_map(|layer| [name(layer, "in"), name(layer, "out")]);
        let boundaries: Vec<_> = std::iter::once(Some("workload".to_owned())).chain(boundaries).collect();
        let mut columns = Vec::from(
            ["time_s", "interval_s", "workload.requests", "workload.latency.mean_s", "workload.latency.max_s"]
                .map(String::from),
        );
        columns.extend(
            boundaries.iter().flatten().flat_map(|at| [format!("{at}.read_bytes"), format!("{at}.write_bytes")]),
        );
        columns.extend(last.gauges.keys().filter_map(|&(layer, gauge)| name(layer, gauge)));
        columns.extend(["read", "write"].map(|kind| format!("workload.latency.{kind}.p99_s")));

        let before_start = Sample { traffic: vec![Traffic::default(); boundaries.len()], ..Sample::default() };
        self.samples.push(Sample { end: end - self.start, ..last });
        let befores = std::iter::once(&before_start).chain(&self.samples);
        let rows = befores.zip(&self.samples).map(|(before, after)| {
            let (from, requests) = (before.end, (after.requests - before.requests) as f64);
            let mut row = vec![
                Some(from.s()),
                Some((after.end - from).s()),
                Some(requests),
                (requests > 0.0).then(|| (after.latency_sum_ns - before.latency_sum_ns) as f64 / requests / 1e9),
                (requests > 0.0).then(|| after.max_latency.s()),
            ];
            for ((before, after), _) in
                before.traffic.iter().zip(&after.traffic).zip(&boundaries).filter(|(_, at)| at.is_some())
            {
                row.extend(
                    [after.read_bytes - before.read_bytes, after.write_bytes - before.write_bytes]
                        .map(|bytes| Some(bytes as f64)),
                );
            }
            row.extend(after.gauges.values().map(|(sum, count)| Some(sum / count)));
            row.extend(after.tails.p99_s(after.max_latency));
            row
        });
        Timeline { columns, rows: rows.collect() }
    }
}

impl Timeline {
    /// Stretches the times and counts of a miniature with `divisor` times less data on one in `machines` of the machines.
    pub(crate) fn scale_up(&mut self, divisor: f64, machines: f64) {
        let factor = |column: &String| match column.as_str() {
            "time_s" | "interval_s" => divisor,
            _ if column == "workload.requests" || column.ends_with("_bytes") => divisor * machines,
            _ => 1.0,
        };
        let factors: Vec<_> = self.columns.iter().map(factor).collect();
        for (cell, factor) in self.rows.iter_mut().flat_map(|row| row.iter_mut().zip(&factors)) {
            *cell = cell.map(|value| value * factor);
        }
    }
}
