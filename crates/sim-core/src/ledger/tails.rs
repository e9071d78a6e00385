//! The latencies of one interval of the timeline, coarse enough to keep for each.

use super::{
    Kind,
    histogram::{bucket_of, highest_in},
};
use crate::{Time, grow_to};

/// A percentile is at most one part in two to this power too high.
const BUCKET_BITS: u32 = 5;

/// For reads and for writes, the requests in each bucket.
#[derive(Clone, Default)]
pub(super) struct Tails([Counts; 2]);

/// By bucket, from the lowest that has been used.
#[derive(Clone, Default)]
struct Counts {
    first: usize,
    counts: Vec<u64>,
}

impl Counts {
    #[inline(always)]
    fn add(&mut self, bucket: usize, count: u64) {
        match self.counts.get_mut(bucket.wrapping_sub(self.first)) {
            Some(sum) => *sum += count,
            None => self.add_outside(bucket, count),
        }
    }

    #[cold]
    fn add_outside(&mut self, bucket: usize, count: u64) {
        if self.counts.is_empty() {
            self.first = bucket;
        }
        self.counts.splice(..0, std::iter::repeat_n(0, self.first.saturating_sub(bucket)));
        self.first = self.first.min(bucket);
        *grow_to(&mut self.counts, bucket - self.first) += count;
    }
}

impl Tails {
    #[inline(always)]
    pub fn record(&mut self, kind: Kind, latency: Time) {
        if let Some(counts) = self.0.get_mut(kind as usize) {
            counts.add(bucket_of(latency.ns(), BUCKET_BITS), 1);
        }
    }

    pub fn add(&mut self, other: &Self) {
        for (own, other) in self.0.iter_mut().zip(&other.0) {
            (other.first..)
                .zip(&other.counts)
                .filter(|bucket| *bucket.1 > 0)
                .for_each(|(bucket, &count)| own.add(bucket, count));
        }
    }

    /// That of the reads and that of the writes. `most` is the longest latency of all.
    pub fn p99_s(&self, most: Time) -> [Option<f64>; 2] {
        self.0.each_ref().map(|Counts { first, counts }| {
            let (slowest, mut seen) = (counts.iter().sum::<u64>() / 100, 0);
            let bucket = counts.iter().rposition(|count| {
                seen += count;
                seen > slowest
            });
            bucket.map(|bucket| Time::from_ns(highest_in(first + bucket, BUCKET_BITS)).min(most).s())
        })
    }
}
