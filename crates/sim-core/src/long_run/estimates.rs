//! Each figure of a trial, and how far chance may have put it off.

use std::collections::BTreeMap;

use statrs::distribution::{ContinuousCDF, StudentsT};

use super::{arrival::noise, batches::Batches};
use crate::{ledger::Totals, simulation::Steps};

/// With this many cycles, their own spread is used where it is this many times smaller than that of the batches. A batch
/// that is shorter than a cycle has a whole compaction or none of it, though their number is known.
const MIN_CYCLES: usize = 4;
const LUMPINESS: f64 = 2.0;

pub(super) const QUANTILES: [(&str, f64); 4] = [("p50", 0.5), ("p90", 0.9), ("p99", 0.99), ("p999", 0.999)];

pub(super) const AMPLIFICATION: &str = "write_amplification";
pub(super) const MEAN_LATENCY: &str = "workload.latency.all.mean_s";
pub(super) const TAIL_LATENCY: &str = "workload.latency.all.p99_s";

/// The path under which the bytes a second on a layer's media are kept. It is in no result, but lifetimes follow it.
pub(super) fn wear_path(layer: usize) -> String {
    format!("wear.{layer}")
}

/// As [`wear_path`], for the bytes a second that a layer is asked to write.
pub(super) fn intake_path(layer: usize) -> String {
    format!("intake.{layer}")
}

/// A figure, and its 95% interval.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

impl Estimate {
    fn exact(value: f64) -> Self {
        Self { value, low: value, high: value }
    }

    /// Half the interval's width.
    pub fn margin(self) -> f64 {
        (self.high - self.low) / 2.0
    }

    /// With a further error. The low end falls by the factor that the high end would rise by, and so stays above zero.
    pub fn widened(self, error: f64) -> Self {
        let low = if self.low > 0.0 { self.low * self.value / (self.value + error) } else { 0.0 };
        Self { low, high: self.high + error, ..self }
    }
}

/// By their dotted paths in a result.
pub(super) type Estimates = BTreeMap<String, Estimate>;

/// A part of a ratio: what it adds above the line, and below.
type Part = (f64, f64);

/// With `has_trend`, a slow change is no part of the error.
pub(super) fn estimate(batches: &Batches, steps: &Steps<'_>, has_trend: bool) -> Estimates {
    let (whole, mut estimates) = (batches.whole(), Estimates::new());
    let cycles = Vec::from_iter(batches.cycle_ends.windows(2).map(|ends| ends[1].since(&ends[0])));
    let mut add_ratio = |path: String, part_of: &dyn Fn(&Totals) -> Part| {
        let Some(value) = Some(part_of(&whole.totals)).filter(|all| all.1 > 0.0).map(|all| all.0 / all.1) else {
            return;
        };
        let by_batch =
            margin(batches.full().iter().map(|batch| part_of(&batch.totals)), value, has_trend).unwrap_or(value);
        let by_cycle = margin(cycles.iter().map(part_of), value, false).filter(|_| cycles.len() >= MIN_CYCLES);
        let error = by_cycle.filter(|margin| LUMPINESS * margin < by_batch).unwrap_or(by_batch);
        estimates.insert(path, Estimate::exact(value).widened(error));
    };
    add_ratio(AMPLIFICATION.into(), &|totals| (totals.media_write_bytes.iter().sum(), totals.write_bytes));
    for layer in 0..whole.totals.media_write_bytes.len() {
        add_ratio(intake_path(layer), &|totals| {
            (totals.incoming_write_bytes.get(layer).copied().unwrap_or(0.0), totals.elapsed_s)
        });
        add_ratio(wear_path(layer), &|totals| {
            (totals.media_write_bytes.get(layer).copied().unwrap_or(0.0), totals.elapsed_s)
        });
    }

    let each = Vec::from_iter(batches.full().iter().map(|batch| steps.distributions(&batch.latencies)));
    for (kind, all) in steps.distributions(&whole.latencies).into_iter().filter(|(_, all)| all.count() > 0) {
        let parts = || each.iter().map(|distributions| distributions.get(&kind));
        let (count, mean_s) = (all.count() as f64, all.sum_s() / all.count() as f64);
        let sums = parts().map(|own| own.map_or((0.0, 0.0), |own| (own.sum_s(), own.count() as f64)));
        let mean = Estimate::exact(mean_s).widened(margin(sums, mean_s, has_trend).unwrap_or(mean_s));
        estimates.insert(format!("workload.latency.{kind}.mean_s"), mean);
        // What is uncertain about a percentile is the share of requests that exceed it.
        for (name, quantile) in QUANTILES {
            let limit_ns = all.quantile_ns(quantile);
            let beyond =
                parts().map(|own| own.map_or((0.0, 0.0), |own| (own.count_above(limit_ns) as f64, own.count() as f64)));
            let error = margin(beyond, all.count_above(limit_ns) as f64 / count, has_trend).unwrap_or(1.0);
            let [low, value, high] =
                [-error, 0.0, error].map(|change| all.quantile_ns((quantile + change).clamp(0.0, 1.0)) as f64 / 1e9);
            estimates.insert(format!("workload.latency.{kind}.{name}_s"), Estimate { value, low, high });
        }
    }
    estimates
}

/// Half the width of Student's interval for a `ratio` of sums. It goes by each part's pull on that, since a part can
/// have bytes on the media though it has no writes.
fn margin(parts: impl Iterator<Item = Part> + Clone, ratio: f64, has_trend: bool) -> Option<f64> {
    let count = parts.clone().count() as f64;
    let mean_weight = parts.clone().map(|part| part.1).sum::<f64>() / count;
    let pulls = Vec::from_iter(parts.map(|(sum, weight)| (sum - ratio * weight) / mean_weight));
    let quantile = StudentsT::new(0.0, 1.0, count - 1.0).ok()?.inverse_cdf(0.975);
    let spread = (pulls.iter().map(|pull| pull * pull).sum::<f64>() / (count - 1.0)).sqrt();
    Some(quantile * if has_trend { noise(&pulls) } else { spread } / count.sqrt()).filter(|margin| margin.is_finite())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_margin_is_students() {
        // The deviation is 1, and t is 4.303 for two degrees of freedom.
        let parts = [(8.0, 2.0), (10.0, 2.0), (12.0, 2.0)];
        assert!((margin(parts.into_iter(), 5.0, false).unwrap() - 4.303 / 3f64.sqrt()).abs() < 1e-3);
        assert_eq!(margin(parts.into_iter().take(1), 4.0, false), None);
    }

    #[test]
    fn an_interval_stays_above_zero() {
        assert_eq!(Estimate::exact(2.0).widened(6.0), Estimate { value: 2.0, low: 0.5, high: 8.0 });
    }
}
