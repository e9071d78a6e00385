//! What a long run needs of the ledger: readings as it goes, and counts at full size in the end.

use super::{LatencyTable, Ledger, Tally, WorkloadBook};
use crate::{Scale, Time};

/// Moving this many bytes takes the simulator about as long as handling one request does.
const BYTES_PER_WORK: u64 = 16 << 10;

/// Totals since counting began, or the difference between two such.
#[derive(Debug, Clone, Default)]
pub(crate) struct Totals {
    pub elapsed_s: f64,
    pub requests: f64,
    pub write_bytes: f64,
    pub latency_sum_s: f64,
    /// By layer.
    pub media_read_bytes: Vec<f64>,
    pub media_write_bytes: Vec<f64>,
    pub incoming_write_bytes: Vec<f64>,
}

impl Totals {
    pub fn add(&mut self, other: &Self) {
        self.add_times(other, 1.0);
    }

    pub fn since(&self, earlier: &Self) -> Self {
        let mut difference = self.clone();
        difference.add_times(earlier, -1.0);
        difference
    }

    fn add_times(&mut self, other: &Self, sign: f64) {
        self.elapsed_s += sign * other.elapsed_s;
        self.requests += sign * other.requests;
        self.write_bytes += sign * other.write_bytes;
        self.latency_sum_s += sign * other.latency_sum_s;
        for (own, other) in [
            (&mut self.media_read_bytes, &other.media_read_bytes),
            (&mut self.media_write_bytes, &other.media_write_bytes),
            (&mut self.incoming_write_bytes, &other.incoming_write_bytes),
        ] {
            own.resize(own.len().max(other.len()), 0.0);
            own.iter_mut().zip(other).for_each(|(own, other)| *own += sign * other);
        }
    }
}

impl Ledger {
    /// Counts the warm-up too, so that its end can be decided. No work is then marked as the warm-up's.
    pub fn watch(&mut self, is_uneventful: bool) {
        (self.is_counting, self.is_long_run, self.is_uneventful) = (true, true, is_uneventful);
    }

    /// Forgets what the warm-up has counted.
    pub fn clear(&mut self) {
        for book in &mut self.layers {
            *book = super::LayerBook { below: book.below, ..Default::default() };
        }
        for book in &mut self.instances {
            *book = super::InstanceBook { layer: book.layer, lanes: book.lanes, ..Default::default() };
        }
        self.hours.iter_mut().for_each(|hours| hours.clear());
        (self.workload, self.attribution) = (WorkloadBook::default(), super::Attribution::new(self.layers.len()));
    }

    /// What is left undone at the end makes up for what the warm-up left, so it is not counted. Latencies still are.
    pub fn stop_counting(&mut self) {
        self.is_counting = false;
    }

    pub fn totals(&self, now: Time) -> Totals {
        let media = || self.layers.iter().map(|book| Tally::sum(&book.media).traffic());
        Totals {
            elapsed_s: now.min(self.workload_end).s(),
            requests: self.workload.requests as f64,
            write_bytes: self.workload.traffic.traffic().write_bytes as f64,
            latency_sum_s: self.workload.latency_sum_ns as f64 / 1e9,
            media_read_bytes: media().map(|traffic| traffic.read_bytes as f64).collect(),
            media_write_bytes: media().map(|traffic| traffic.write_bytes as f64).collect(),
            incoming_write_bytes: self
                .layers
                .iter()
                .map(|book| Tally::sum(&book.incoming).traffic().write_bytes as f64)
                .collect(),
        }
    }

    /// A measure of the simulator's own effort that, unlike its running time, is the same on every machine.
    pub fn work(&self) -> u64 {
        let received = self.layers.iter().flat_map(|book| &book.incoming);
        let on_media = self.layers.iter().flat_map(|book| &book.media).map(Tally::requests);
        let cost = |tally: &Tally| {
            let traffic = tally.traffic();
            tally.requests() + traffic.read_bytes / BYTES_PER_WORK + traffic.write_bytes / BYTES_PER_WORK
        };
        received.map(cost).chain(on_media).sum()
    }

    /// The table that the workload's latencies go into.
    pub fn workload_latencies(&mut self) -> &mut LatencyTable {
        &mut self.workload.latency
    }

    pub(super) fn scale_up(&mut self, scale: &Scale) {
        let tallies = self.layers.iter_mut().flat_map(|book| book.incoming.iter_mut().chain(&mut book.media));
        tallies.chain([&mut self.workload.traffic]).for_each(|tally| tally.multiply(scale.counts()));
        let tallies = self.instances.iter_mut().flat_map(|book| [&mut book.incoming, &mut book.outgoing]);
        tallies.for_each(|tally| tally.multiply(scale.time));
        let counts = self.workload.failed.values_mut().chain([&mut self.workload.requests]);
        // A failure stays visible however many passes of a trace it is shared among.
        counts.for_each(|count| *count = Scale::times(*count, scale.counts()).max(u64::from(*count > 0)));
    }
}
