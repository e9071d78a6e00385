//! Tells streams from scattered writes, and remembers the bands that streams left half written.

use std::collections::VecDeque;

use stacksim_core::{Chain, Request, Time};

use super::{Smr, bands::Bands, owners::Owners};
use crate::device::hdd::Route;

/// Contiguous writes.
struct Run {
    end: u64,
    chain: Chain,
    /// What it has brought towards the threshold, and since when.
    counted_bytes: u64,
    counted_since: Time,
    /// The offset from which it has bypassed the cache, and until when it may.
    bypass: Option<(u64, Time)>,
}

/// A band in which a stream stopped. Writing it overlapped the tracks beyond, so it needs cleaning.
struct Unfinished {
    band: u64,
    chain: Chain,
    bytes: u64,
}

pub(super) struct Streams {
    /// Both are least recently used first. They are apart so that scattered writes cannot push out a stream.
    candidates: VecDeque<Run>,
    streams: VecDeque<Run>,
    unfinished: VecDeque<Unfinished>,
    max_candidates: usize,
    max_streams: usize,
    threshold_bytes: u64,
    window: Time,
}

impl Streams {
    pub fn new(config: &Smr) -> Self {
        Self {
            candidates: VecDeque::new(),
            streams: VecDeque::new(),
            unfinished: VecDeque::new(),
            max_candidates: config.buffer_segments as usize,
            max_streams: config.streams as usize,
            threshold_bytes: config.stream_threshold.0,
            window: config.stream_window,
        }
    }

    pub fn route(&mut self, bands: &Bands, now: Time, write: &Request) -> Route {
        let take = |runs: &mut VecDeque<Run>| runs.remove(runs.iter().rposition(|run| run.end == write.offset)?);
        let fresh = Run { end: 0, chain: write.chain, counted_bytes: 0, counted_since: now, bypass: None };
        let mut run = take(&mut self.streams).or_else(|| take(&mut self.candidates)).unwrap_or(fresh);
        if now - run.counted_since > self.window {
            (run.counted_bytes, run.counted_since) = (0, now);
        }
        (run.end, run.chain, run.counted_bytes) = (write.end(), write.chain, run.counted_bytes + write.length);
        if run.counted_bytes >= self.threshold_bytes {
            run.bypass = Some((run.bypass.map_or(write.offset, |bypass| bypass.0), now + self.window));
            (run.counted_bytes, run.counted_since) = (0, now);
        }
        // A stream that lapses leaves no unfinished band: this write goes to the cache, and dirties that band.
        run.bypass = run.bypass.filter(|&(_, until)| now <= until);
        if run.bypass.is_none() {
            if self.candidates.len() == self.max_candidates {
                self.candidates.pop_front();
            }
            self.candidates.push_back(run);
            return Route::Log;
        }
        if self.streams.len() == self.max_streams {
            self.end_oldest(bands);
        }
        self.streams.push_back(run);
        Route::InPlace
    }

    pub fn end_all(&mut self, bands: &Bands) {
        while !self.streams.is_empty() {
            self.end_oldest(bands);
        }
    }

    fn end_oldest(&mut self, bands: &Bands) {
        let Some(Run { end, chain, bypass: Some((start, _)), .. }) = self.streams.pop_front() else { return };
        let band = bands.around(end - 1);
        if end < band.end {
            self.unfinished.push_back(Unfinished { band: band.start, chain, bytes: end - start.max(band.start) });
        }
    }

    /// Whether streams must wait until an unfinished band is cleaned.
    pub fn has_too_many_unfinished(&self) -> bool {
        self.unfinished.len() > self.max_streams
    }

    pub fn oldest_unfinished(&self) -> Option<u64> {
        self.unfinished.front().map(|oldest| oldest.band)
    }

    pub fn unfinished_bands(&self) -> usize {
        self.unfinished.len()
    }

    /// Adds to the `owners` of a cleaning of `band` the streams that stopped in it.
    pub fn claim(&mut self, band: u64, owners: &mut Owners) {
        self.unfinished.iter().filter(|left| left.band == band).for_each(|left| owners.add(left.chain, left.bytes));
        self.unfinished.retain(|left| left.band != band);
    }
}
