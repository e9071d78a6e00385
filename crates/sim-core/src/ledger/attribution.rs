//! Sums where the workload's requests spent their time, by how long they took.

use super::histogram::bucket_of;
use crate::Time;

/// Latencies in one bucket differ by at most one part in two to this power.
const BUCKET_BITS: u32 = 5;
const BUCKETS: usize = (u64::BITS as usize) << BUCKET_BITS;

/// A row for each latency bucket: the number of requests, their nanoseconds at the source, then those in each layer.
pub(super) struct Attribution {
    sums: Vec<f64>,
    columns: usize,
}

/// Mean seconds that a set of requests spent at the source and in each layer.
pub(super) struct MeanTimes {
    pub unissued_s: f64,
    pub by_layer_s: Vec<f64>,
}

/// Converting a signed number takes one instruction, and an unsigned one many.
#[inline(always)]
fn as_float(ns: u64) -> f64 {
    ns.min(i64::MAX as u64).cast_signed() as f64
}

impl Attribution {
    pub fn new(layers: usize) -> Self {
        Self { sums: vec![0.0; BUCKETS * (layers + 2)], columns: layers + 2 }
    }

    /// `top_ns` is the top layer's own time; `below_ns` has an entry for each layer, or none.
    #[inline]
    pub fn record(&mut self, latency: Time, unissued_ns: u64, top_ns: u64, below_ns: &[u64]) {
        let bucket = bucket_of(latency.ns(), BUCKET_BITS);
        let row = &mut self.sums[bucket * self.columns..][..self.columns];
        row[0] += 1.0;
        if latency == Time::ZERO {
            return;
        }
        row[1] += as_float(unissued_ns);
        row[2] += as_float(top_ns);
        for (sum, &spent_ns) in row[2..].iter_mut().zip(below_ns) {
            *sum += as_float(spent_ns);
        }
    }

    /// The mean times of the slowest `share` of the requests.
    pub fn slowest(&self, share: f64) -> MeanTimes {
        let rows = || self.sums.chunks(self.columns).rev().filter(|row| row[0] > 0.0);
        let wanted = (rows().map(|row| row[0]).sum::<f64>() * share).ceil();
        let (mut means_s, mut missing) = (vec![0.0; self.columns - 1], wanted);
        for row in rows() {
            let taken = row[0].min(missing);
            missing -= taken;
            for (mean_s, sum_ns) in means_s.iter_mut().zip(&row[1..]) {
                *mean_s += sum_ns * (taken / row[0]) / wanted / 1e9;
            }
        }
        MeanTimes { unissued_s: means_s.remove(0), by_layer_s: means_s }
    }
}
