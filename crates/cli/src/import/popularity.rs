//! What Zipf's law makes of overwrites and of a cache, so that its exponent can be found from those.

use stacksim_core::units::three_digits;

use super::{Basis, Draft, WORKLOAD};
use crate::solve::Search;

const EXPONENTS: [f64; 2] = [0.05, 2.0];
/// Below this, a small error in the number of keys would explain the skew as well.
const LEAST_SKEW: f64 = 0.35;
/// Each group of ranks ends this many times further on than it begins.
const GROUP_RATIO: f64 = 1.05;
const MAX_VERSIONS: u32 = 100;

/// Groups of keys, from the most popular: how many there are, and the share of the requests for each.
pub(super) struct Popularity(Vec<(f64, f64)>);

impl Popularity {
    pub fn zipf(keys: f64, exponent: f64) -> Self {
        let end = keys.clamp(1.0, 1e18) + 1.0;
        let edges = Vec::from_iter(std::iter::successors(Some(1.0_f64), |&rank| {
            (rank < end).then(|| (rank * GROUP_RATIO).ceil().min(end))
        }));
        let groups =
            edges.windows(2).map(|edge| (edge[1] - edge[0], f64::midpoint(edge[0], edge[1] - 1.0).powf(-exponent)));
        let total: f64 = groups.clone().map(|(count, weight)| count * weight).sum();
        Self(groups.map(|(count, weight)| (count, weight / total)).collect())
    }

    /// How many of so many `writes` are left, where each key keeps its newest `versions`.
    pub fn surviving(&self, writes: f64, versions: u32) -> f64 {
        let of_key = |mean: f64| {
            let (mut at_least, mut exactly, mut kept) = (-(-mean).exp_m1(), (-mean).exp(), 0.0);
            for count in 1..=versions.min(MAX_VERSIONS) {
                kept += at_least.max(0.0);
                exactly *= mean / f64::from(count);
                at_least -= exactly;
            }
            kept
        };
        self.0.iter().map(|(count, share)| count * of_key(writes * share)).sum()
    }

    /// The miss ratio of an LRU cache, by Che's approximation. Each of the most popular keys is in a block of its own,
    /// and the rest are spread evenly.
    pub fn miss_ratio(&self, blocks: f64, cached_blocks: f64) -> f64 {
        let mut left = blocks;
        let top = Vec::from_iter(self.0.iter().map(|&(count, share)| {
            let taken = count.min(left);
            left -= taken;
            (taken, share)
        }));
        let spread = (1.0 - top.iter().map(|(count, share)| count * share).sum::<f64>()).max(0.0) / blocks;
        let by_block = Self(top.into_iter().map(|(count, share)| (count, share + spread)).collect());
        let stay = Search::of_formula([1.0, 1e15], |reads| by_block.surviving(reads, 1) / cached_blocks);
        by_block.0.iter().map(|(count, share)| count * share * (-stay * share).exp()).sum()
    }
}

/// `ratio_at` gives a figure that rises with the exponent, as a multiple of the observed one.
pub(super) fn fit_exponent(ratio_at: impl Fn(f64) -> f64) -> f64 {
    Search::of_formula(EXPONENTS, ratio_at)
}

pub(super) fn infer_pattern(exponent: f64, basis: Basis<'_>, draft: &mut Draft) {
    draft.infer(WORKLOAD, "pattern", if exponent < LEAST_SKEW { "uniform" } else { "zipf" }, basis);
    if exponent >= LEAST_SKEW {
        draft.infer(WORKLOAD, "zipf_exponent", three_digits(exponent).parse().unwrap_or(exponent), basis);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_skew_it_gives_the_textbook_figures() {
        let even = Popularity::zipf(1e6, 0.0);
        assert!((even.surviving(1e6, 1) / 632_121.0 - 1.0).abs() < 1e-3);
        assert!((even.surviving(1e6, 2) / 896_362.0 - 1.0).abs() < 1e-3);
        assert!((even.miss_ratio(1e4, 2500.0) - 0.75).abs() < 1e-3);
    }

    #[test]
    fn it_agrees_with_a_sum_over_every_key() {
        let weights = Vec::from_iter((1..=5000).map(|rank| f64::from(rank).powf(-0.9)));
        let total: f64 = weights.iter().sum();
        let plain: f64 = weights.iter().map(|weight| 1.0 - (-3000.0 * weight / total).exp()).sum();
        assert!(
            (fit_exponent(|exponent| plain / Popularity::zipf(5000.0, exponent).surviving(3000.0, 1)) - 0.9).abs()
                < 0.005
        );
    }
}
