//! Cuts what is measured into batches, whose spread gives each figure's margin of error.

use std::collections::BTreeMap;

use statrs::distribution::{ContinuousCDF, StudentsT};

use super::arrival::noise;
use crate::{
    Latencies, Latency,
    ledger::{LatencyTable, Totals},
    simulation::Steps,
};

/// At this many batches, neighbours are joined.
const MAX_BATCHES: usize = 32;
pub(super) const MIN_BATCHES: usize = MAX_BATCHES / 2;

/// Figures by their dotted paths in a result.
pub(super) type Figures = BTreeMap<String, f64>;

pub(super) const AMPLIFICATION: &str = "write_amplification";

/// The path under which the bytes a second on a layer's media are kept. It is in no result, but lifetimes follow it.
pub(super) fn wear_path(layer: usize) -> String {
    format!("wear.{layer}")
}

#[derive(Default)]
pub(super) struct Batch {
    pub totals: Totals,
    pub latencies: LatencyTable,
}

impl Batch {
    fn add(&mut self, other: &Self) {
        self.totals.add(&other.totals, 1.0);
        self.latencies.add(&other.latencies);
    }
}

/// A generator's batches follow one another. A trace's are the parts of a pass, each summed over all passes: the passes
/// are alike, and would hide how little a short trace knows.
pub(super) struct Batches {
    pub all: Vec<Batch>,
    pass_requests: Option<u64>,
    batch_requests: u64,
    /// The batch being filled, and the requests that it still takes.
    pub current: usize,
    pub left_requests: u64,
}

impl Batches {
    pub fn new(pass_requests: Option<u64>) -> Self {
        let mut batches = Self { all: vec![Batch::default()], pass_requests, batch_requests: 4, current: 0, left_requests: 0 };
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
        self.current = self.pass_requests.map_or(self.current + 1, |pass| (self.current + 1) % Self::parts(pass) as usize);
        if self.current == MAX_BATCHES {
            self.all = self.all.chunks(2).map(joined).collect();
            (self.current, self.batch_requests) = (self.all.len(), 2 * self.batch_requests);
        }
        self.all.resize_with(self.all.len().max(self.current + 1), Batch::default);
        self.left_requests = self.requests_in(self.current);
    }

    pub fn is_between_passes(&self) -> bool {
        self.pass_requests.is_none() || self.current == 0 && self.left_requests == self.requests_in(0)
    }

    pub fn whole(&self) -> Batch {
        joined(&self.all)
    }

    /// All but one that is still being filled.
    pub fn full(&self) -> &[Batch] {
        if self.pass_requests.is_some() { &self.all } else { &self.all[..self.current] }
    }

    /// Each figure, and half the width of its 95% interval. With `has_trend`, a slow change is no part of the error.
    pub fn estimate(&self, steps: &Steps<'_>, has_trend: bool) -> (Figures, Figures) {
        let figures_of = |batch: &Batch| figures(&batch.totals, &steps.summary_of(&batch.latencies));
        let (whole, each) = (figures_of(&self.whole()), Vec::from_iter(self.full().iter().map(figures_of)));
        let margin = |(path, &(value, _)): (&String, &(f64, f64))| {
            let own = || each.iter().map(|figures| figures.get(path).copied().unwrap_or_default());
            let mean_weight = own().map(|figure| figure.1).sum::<f64>() / each.len() as f64;
            // Each batch's pull on a ratio of sums. A batch can have bytes on the media though it has no writes.
            let pulls: Vec<_> = own().map(|(sum, weight)| (sum - value / whole[path].1 * weight) / mean_weight).collect();
            (path.clone(), margin_of(&pulls, has_trend).unwrap_or(value / whole[path].1))
        };
        let known = || whole.iter().filter(|(_, figure)| figure.1 > 0.0);
        (known().map(|(path, figure)| (path.clone(), figure.0 / figure.1)).collect(), known().map(margin).collect())
    }
}

fn joined(batches: &[Batch]) -> Batch {
    let mut sum = Batch::default();
    batches.iter().for_each(|batch| sum.add(batch));
    sum
}

/// Each figure as a sum and the weight to divide it by.
fn figures(totals: &Totals, latencies: &Latencies) -> BTreeMap<String, (f64, f64)> {
    let mut figures = BTreeMap::new();
    figures.insert(AMPLIFICATION.to_owned(), (totals.media_write_bytes.iter().sum(), totals.write_bytes));
    for (layer, &bytes) in totals.media_write_bytes.iter().enumerate() {
        figures.insert(wear_path(layer), (bytes, totals.elapsed_s));
    }
    let kinds = [("all", &latencies.all), ("read", &latencies.read), ("write", &latencies.write)];
    let activities = latencies.by_activity.iter().map(|(name, latency)| (format!("by_activity.{name}"), latency));
    for (kind, latency) in kinds.map(|(name, latency)| (name.to_owned(), latency)).into_iter().chain(activities) {
        let &Latency { count, mean_s, p50_s, p90_s, p99_s, p999_s, .. } = latency;
        for (name, seconds) in [("mean", mean_s), ("p50", p50_s), ("p90", p90_s), ("p99", p99_s), ("p999", p999_s)] {
            let weight = count as f64;
            figures.insert(format!("workload.latency.{kind}.{name}_s"), (seconds.unwrap_or(0.0) * weight, weight));
        }
    }
    figures
}

/// Half the width of Student's interval, from each batch's deviation from the whole.
fn margin_of(deviations: &[f64], has_trend: bool) -> Option<f64> {
    let count = deviations.len() as f64;
    let quantile = StudentsT::new(0.0, 1.0, count - 1.0).ok()?.inverse_cdf(0.975);
    let spread = (deviations.iter().map(|deviation| deviation * deviation).sum::<f64>() / (count - 1.0)).sqrt();
    Some(quantile * if has_trend { noise(deviations) } else { spread } / count.sqrt()).filter(|margin| margin.is_finite())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_margin_is_students() {
        // The deviation is 1, and t is 4.303 for two degrees of freedom.
        assert!((margin_of(&[-1.0, 0.0, 1.0], false).unwrap() - 4.303 / 3f64.sqrt()).abs() < 1e-3);
        assert_eq!(margin_of(&[0.0], false), None);
    }

    #[test]
    fn the_parts_of_a_pass_add_up_to_it() {
        for pass in [1, 5, 16, 1001] {
            let (mut batches, mut requests) = (Batches::new(Some(pass)), 0);
            while requests == 0 || !batches.is_between_passes() {
                requests += batches.left_requests;
                batches.advance();
            }
            assert_eq!(requests, pass);
        }
    }
}
