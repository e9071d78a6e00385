//! Zipf's law in a miniature.
//!
//! The same law over fewer items would be a different one. So ranks are drawn from the full law, and neighbours are
//! merged: the most popular share of the data then gets the same share of the requests at every scale.

use stacksim_core::long_run::Sizes;

/// The ranks that are not merged may take about this much of the smallest cache, and of all the data.
const CACHE_PER_HOT_ITEM: f64 = 4.0;
const ITEMS_PER_HOT_ITEM: f64 = 128.0;

/// The requests that may pass, on average, before a merged item comes again. `caches` are `cache_divisor` times those
/// of the miniature, which has `items` of `item_bytes` each.
pub(super) fn merged_gap(stack: &Sizes, cache_divisor: f64, items: u64, item_bytes: u64) -> f64 {
    let entries = stack.caches.iter().filter_map(|cache| {
        let bytes = Some(if cache.bytes > 0 { cache.bytes } else { stack.side_bytes }).filter(|&bytes| bytes > 0)?;
        Some(bytes as f64 / cache_divisor / cache.entry_bytes.max(item_bytes) as f64 / CACHE_PER_HOT_ITEM)
    });
    entries.fold(items as f64 / ITEMS_PER_HOT_ITEM, f64::min)
}

/// Takes the ranks of a law to the fewer items of its miniature. The hottest keep an item each, since merging them
/// would send a large share of all requests to one page or die. The next are merged only until they are as hot as those.
#[derive(Debug, Clone, Copy)]
pub(super) struct Merging {
    exponent: f64,
    /// Where merging begins, and where it has become even.
    first_merged: f64,
    first_even: f64,
    first_even_item: f64,
    items_per_rank: f64,
}

impl Merging {
    /// No merged item comes more often than once in `gap` requests, unless even merging leaves it hotter.
    pub fn new(ranks: u64, items: u64, exponent: f64, gap: f64) -> Self {
        let (ranks, items) = (ranks as f64, items as f64);
        let even =
            Self { exponent, first_merged: 0.0, first_even: 0.0, first_even_item: 0.0, items_per_rank: items / ranks };
        let first_merged = (gap / even.weight_between(0.0, ranks)).powf(exponent.recip());
        let first_even = first_merged * (ranks / items).powf(exponent.recip());
        if !(first_merged >= 1.0 && first_even < ranks) {
            return even;
        }
        let merging = Self { first_merged, first_even, ..even };
        let first_even_item = merging.warm_item(first_even);
        Self { first_even_item, items_per_rank: (items - first_even_item) / (ranks - first_even), ..merging }
    }

    /// Ranks count from 0.
    #[inline]
    pub fn item_of(&self, rank: u64) -> u64 {
        match rank as f64 {
            even if even >= self.first_even => {
                (self.first_even_item + (even - self.first_even) * self.items_per_rank) as u64
            }
            warm if warm >= self.first_merged => self.warm_item(warm) as u64,
            _ => rank,
        }
    }

    fn warm_item(&self, rank: f64) -> f64 {
        self.first_merged + self.weight_between(self.first_merged, rank) * (self.first_merged + 0.5).powf(self.exponent)
    }

    /// About the sum of the ranks' weights, of which the first is 1.
    fn weight_between(&self, from: f64, to: f64) -> f64 {
        let (from, to, power) = (from + 0.5, to + 0.5, 1.0 - self.exponent);
        if power.abs() < 1e-6 { (to / from).ln() } else { (to.powf(power) - from.powf(power)) / power }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_share_of_the_data_keeps_its_ranks_and_no_merged_item_is_too_hot() {
        let (ranks, items, gap) = (2_000_000, 40_000, 300.0);
        let merging = Merging::new(ranks, items, 0.99, gap);
        let (mut weights, mut merged) = (vec![0.0; items as usize], vec![0; items as usize]);
        for rank in 0..ranks {
            weights[merging.item_of(rank) as usize] += ((rank + 1) as f64).powf(-0.99);
            merged[merging.item_of(rank) as usize] += 1;
        }
        let all: f64 = weights.iter().sum();
        assert!(merged.iter().all(|&count| count > 0));
        assert!(weights.iter().zip(merged).all(|(weight, count)| count == 1 || weight / all < 2.0 / gap));
        assert!(merging.item_of(ranks / 4).abs_diff(items / 4) < 100);
    }
}
