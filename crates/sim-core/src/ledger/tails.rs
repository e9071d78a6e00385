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
pub(super) struct Tails([Vec<u64>; 2]);

impl Tails {
    #[inline]
    pub fn record(&mut self, kind: Kind, latency: Time) {
        if let Some(counts) = self.0.get_mut(kind as usize) {
            *grow_to(counts, bucket_of(latency.ns(), BUCKET_BITS)) += 1;
        }
    }

    pub fn add(&mut self, other: &Self) {
        for (own, other) in self.0.iter_mut().zip(&other.0) {
            own.resize(own.len().max(other.len()), 0);
            own.iter_mut().zip(other).for_each(|(own, other)| *own += other);
        }
    }

    /// That of the reads and that of the writes. `most` is the longest latency of all.
    pub fn p99_s(&self, most: Time) -> [Option<f64>; 2] {
        self.0.each_ref().map(|counts| {
            let (slowest, mut seen) = (counts.iter().sum::<u64>() / 100, 0);
            let bucket = counts.iter().rposition(|count| {
                seen += count;
                seen > slowest
            });
            bucket.map(|bucket| Time::from_ns(highest_in(bucket, BUCKET_BITS)).min(most).s())
        })
    }
}
