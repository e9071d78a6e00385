//! One distribution of latencies.

use hdrhistogram::Histogram;
use prefetch_index::prefetch_index;

use crate::{Latency, Scale, grow_to};

/// Percentiles are within 0.1%. The count, mean and maximum are exact.
const SIGNIFICANT_DIGITS: u8 = 3;
/// With those digits, the histogram has two to this power of buckets for each doubling.
const BUCKET_BITS: u32 = 10;
const SAVED_BUCKET_BITS: u32 = 5;
const GROUP_BUCKETS: usize = 64;
const EXACT_FLOATS: u64 = 1 << f64::MANTISSA_DIGITS;
const EXPONENT_BIAS: u64 = 1023;

/// The bucket of a value, where each doubling has two to the power `bits` of them.
#[inline(always)]
pub(super) fn bucket_of(value: u64, bits: u32) -> usize {
    // A float's exponent is its logarithm, and common processors convert far faster than they find the highest bit.
    if value.wrapping_sub(1 << bits) < EXACT_FLOATS - (1 << bits) {
        let exponent_and_digits = (value.cast_signed() as f64).to_bits() >> (f64::MANTISSA_DIGITS - 1 - bits);
        (exponent_and_digits - ((EXPONENT_BIAS + u64::from(bits) - 1) << bits)) as usize
    } else if value < EXACT_FLOATS {
        value as usize
    } else {
        bucket_of_huge(value, bits)
    }
}

#[cold]
fn bucket_of_huge(value: u64, bits: u32) -> usize {
    let shift = value.ilog2() - bits;
    ((shift as usize) << bits) + (value >> shift) as usize
}

fn lowest_in(bucket: usize, bits: u32) -> u64 {
    let shift = (bucket >> bits).saturating_sub(1);
    ((bucket - (shift << bits)) as u64) << shift
}

pub(super) fn highest_in(bucket: usize, bits: u32) -> u64 {
    lowest_in(bucket, bits) | ((1 << (bucket >> bits).saturating_sub(1)) - 1)
}

pub(crate) struct Distribution {
    /// By bucket, what is not in the histogram yet. Short counters stay in the processor's cache.
    recent: Vec<u16>,
    /// The last latency's bucket, which is counted with the next: its counter has been fetched by then.
    uncounted: Option<usize>,
    histogram: Histogram<u64>,
    sum_ns: u128,
    max_ns: u64,
}

impl Default for Distribution {
    fn default() -> Self {
        let histogram = Histogram::new(SIGNIFICANT_DIGITS).expect("a valid precision");
        Self { recent: Vec::new(), uncounted: None, histogram, sum_ns: 0, max_ns: 0 }
    }
}

impl Distribution {
    #[inline(always)]
    pub fn record(&mut self, latency_ns: u64) {
        let bucket = bucket_of(latency_ns, BUCKET_BITS);
        prefetch_index(&self.recent, bucket);
        if let Some(bucket) = self.uncounted.replace(bucket) {
            let count = grow_to(&mut self.recent, bucket);
            *count = count.wrapping_add(1);
            if *count == 0 {
                self.keep(bucket, 1 << u16::BITS);
            }
        }
        self.sum_ns += u128::from(latency_ns);
        self.max_ns = self.max_ns.max(latency_ns);
    }

    #[cold]
    fn keep(&mut self, bucket: usize, count: u64) {
        let value = lowest_in(bucket, BUCKET_BITS);
        if self.histogram.record_n(value, count).is_err() {
            self.histogram.saturating_record_n(value, count);
        }
    }

    pub fn add(&mut self, other: &Self) {
        if !other.histogram.is_empty() {
            self.histogram.add(&other.histogram).expect("the histogram grows as needed");
        }
        // After a short run most are empty, and a whole group of them is passed with one comparison.
        let groups = (0..).step_by(GROUP_BUCKETS).zip(other.recent.chunks(GROUP_BUCKETS));
        for (first, group) in groups.filter(|(_, group)| **group != [0; GROUP_BUCKETS]) {
            for (bucket, &count) in (first..).zip(group).filter(|(_, count)| **count > 0) {
                self.keep(bucket, count.into());
            }
        }
        other.uncounted.into_iter().for_each(|bucket| self.keep(bucket, 1));
        self.sum_ns += other.sum_ns;
        self.max_ns = self.max_ns.max(other.max_ns);
    }

    /// These four are of all that has been [added](Distribution::add).
    pub fn count(&self) -> u64 {
        self.histogram.len()
    }

    pub fn sum_s(&self) -> f64 {
        self.sum_ns as f64 / 1e9
    }

    pub fn quantile_ns(&self, quantile: f64) -> u64 {
        self.histogram.value_at_quantile(quantile).min(self.max_ns)
    }

    pub fn count_above(&self, latency_ns: u64) -> u64 {
        self.count() - if self.histogram.is_empty() { 0 } else { self.histogram.count_between(0, latency_ns) }
    }

    /// Of all that has been [added](Distribution::add), each of which counts `weight` times.
    pub fn summary(&self, weight: f64) -> Latency {
        let count = self.histogram.len();
        let seconds = |ns: f64| (count > 0).then_some(ns / 1e9);
        let at = |quantile| seconds(self.quantile_ns(quantile) as f64);
        Latency {
            count: Scale::times(count, weight),
            mean_s: seconds(self.sum_ns as f64 / count as f64),
            p50_s: at(0.5),
            p90_s: at(0.9),
            p99_s: at(0.99),
            p999_s: at(0.999),
            max_s: seconds(self.max_ns as f64),
            histogram: None,
        }
    }

    pub fn buckets(&self, weight: f64) -> crate::Histogram {
        let mut counts = std::collections::BTreeMap::<usize, u64>::new();
        for step in self.histogram.iter_recorded() {
            *counts.entry(bucket_of(step.value_iterated_to(), SAVED_BUCKET_BITS)).or_default() += step.count_at_value();
        }
        crate::Histogram {
            upper_s: counts
                .keys()
                .map(|&bucket| highest_in(bucket, SAVED_BUCKET_BITS).min(self.max_ns) as f64 / 1e9)
                .collect(),
            counts: counts.into_values().map(|count| Scale::times(count, weight)).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_short_counters_lose_nothing_against_the_histogram_alone() {
        let (mut fast, mut plain) = (Distribution::default(), Distribution::default().histogram);
        for index in 0..200_000 {
            let latency_ns = if index % 2 == 0 { 5000 } else { crate::random::mix(index) >> (2 + index % 62) };
            fast.record(latency_ns);
            plain.record(latency_ns).unwrap();
        }
        let mut pooled = Distribution::default();
        pooled.add(&fast);
        assert!(pooled.histogram == plain);
    }
}
