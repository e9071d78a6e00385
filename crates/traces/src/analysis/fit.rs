//! Learns a small profile of a block trace, which holds none of its addresses.
//!
//! The profile is a set of pools. Each has requests of one size, and goes round its data at a steady pace, so that
//! its data comes back after a fixed amount of other data. Their sizes give the trace's own miss-ratio curve.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use stacksim_core::units::three_digits;

use super::{DEFAULT_PAGE_BYTES, Reuse, rhythm::Seconds, runs::Runs};
use crate::{TraceInfo, record::Record};

const MAX_PAGES: usize = 1 << 20;
/// Sizes double from a page up to 2 MiB and more.
const SIZE_CLASSES: usize = 10;
/// Data that came back later than this share of the trace is taken to have done so then.
const LATEST_RETURN: f64 = 0.9;
const MAX_RUN_REQUESTS: f64 = 1024.0;

/// What `stacksim trace fit` writes, and the generator `fitted` plays.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct FittedProfile {
    /// The version of this layout.
    pub format: u32,
    /// The trace's reads and writes.
    pub requests: u64,
    /// The addresses that they were spread over.
    pub span_bytes: u64,
    /// How fast its new data runs out, as in [`NewData`](crate::NewData).
    #[serde(default)]
    pub new_data_decay: f64,
    /// Requests a second, if the trace has arrival times.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate: Option<f64>,
    /// The writes for each flush, if there were any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flush_every: Option<u64>,
    /// As a generator's `daily`, counted from the trace's start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub daily: Option<Vec<f64>>,
    /// As a generator's `bursts`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bursts: Option<Value>,
    /// Its requests, by size and by how soon their data comes back.
    pub pools: Vec<Pool>,
}

impl FittedProfile {
    /// The newest layout.
    pub const FORMAT: u32 = 1;
}

/// Requests of about one size, whose data comes back about equally soon.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Pool {
    /// Its share of all requests.
    pub share: f64,
    /// The share of those that are reads.
    pub read_share: f64,
    /// The size of a read, and of a write.
    pub request_bytes: [u64; 2],
    /// The bytes of the pages that a request touches, which are more if it is not aligned.
    pub touched_bytes: u64,
    /// The requests that follow one another.
    pub run: u64,
    /// The data that it goes round. Left out, its data was new in the trace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data_bytes: Option<u64>,
}

/// Pairs are of reads and of writes.
#[derive(Clone, Default)]
struct SizeClass {
    requests: [f64; 2],
    bytes: [f64; 2],
    pages: f64,
    sequential: f64,
    /// The pages that first hit at each cache size, and then those that were new.
    first_hits: Vec<[f64; 2]>,
}

pub(crate) struct Fitter {
    reuse: Reuse,
    runs: Runs,
    classes: Vec<SizeClass>,
    seconds: Seconds,
    /// By volume.
    reach_bytes: Vec<u64>,
}

impl Default for Fitter {
    fn default() -> Self {
        let reuse = Reuse::new(DEFAULT_PAGE_BYTES, MAX_PAGES, 1.0, &[]);
        let class = SizeClass { first_hits: vec![[0.0; 2]; reuse.sizes().len() + 1], ..SizeClass::default() };
        let (runs, seconds) = Default::default();
        Self { reuse, runs, classes: vec![class; SIZE_CLASSES], seconds, reach_bytes: Vec::new() }
    }
}

fn rounded(number: f64) -> f64 {
    three_digits(number).parse().unwrap_or(number)
}

impl Fitter {
    pub fn add(&mut self, record: &Record, object: u64) {
        let (is_write, end) = (record.op.is_write(), record.offset + record.length);
        if !is_write && !record.op.is_read() || record.length == 0 {
            return;
        }
        let class = record.length.div_ceil(DEFAULT_PAGE_BYTES).next_power_of_two().ilog2() as usize;
        let (class, op) = (&mut self.classes[class.min(SIZE_CLASSES - 1)], usize::from(is_write));
        class.requests[op] += 1.0;
        class.bytes[op] += record.length as f64;
        class.pages += (end.div_ceil(DEFAULT_PAGE_BYTES) - record.offset / DEFAULT_PAGE_BYTES) as f64;
        class.sequential += f64::from(self.runs.continues(record, object));
        let note = |size: usize, pages: u64| class.first_hits[size][op] += pages as f64;
        self.reuse.add_noting(object, record.offset, record.length, is_write, note);
        self.seconds.add(record.time);
        self.reach_bytes.resize(self.reach_bytes.len().max(record.volume as usize + 1), 0);
        self.reach_bytes[record.volume as usize] = self.reach_bytes[record.volume as usize].max(end);
    }

    pub fn finish(mut self, info: &TraceInfo, new_data_decay: f64) -> FittedProfile {
        self.classes.retain(|class| class.pages > 0.0);
        self.classes.iter_mut().for_each(SizeClass::make_up_for_sampling);
        let requests: f64 = self.classes.iter().flat_map(|class| class.requests).sum();
        let has_times = info.duration_s.is_some_and(|seconds| seconds > 0.0);
        FittedProfile {
            format: FittedProfile::FORMAT,
            requests: requests as u64,
            span_bytes: self.reach_bytes.iter().fold(0, |sum, &bytes| bytes.saturating_add(sum)),
            new_data_decay: rounded(new_data_decay),
            rate: info.duration_s.filter(|_| has_times).map(|seconds| rounded(requests / seconds)),
            flush_every: info.writes.checked_div(info.flushes).map(|writes| writes.max(1)),
            daily: self.seconds.daily().filter(|_| has_times),
            bursts: self.seconds.bursts().filter(|_| has_times),
            pools: self.pools(requests),
        }
    }

    /// Time counts in pages. Within a time t, the pools before one touch all their data, and the others t times their share.
    fn pools(&mut self, requests: f64) -> Vec<Pool> {
        let (sizes, all_pages) = (self.reuse.sizes(), self.classes.iter().map(|class| class.pages).sum::<f64>());
        let (mut pools, mut faster_pages, mut faster_share) = (Vec::new(), 0.0, 0.0_f64);
        for (index, &size) in sizes.iter().enumerate() {
            let distance_pages =
                f64::midpoint(size as f64, index.checked_sub(1).map_or(0.0, |last| sizes[last] as f64));
            let lap = ((distance_pages - faster_pages) / (1.0 - faster_share).max(1e-9))
                .clamp(0.0, LATEST_RETURN * all_pages);
            for class in self.classes.iter_mut().filter(|class| class.first_hits[index] != [0.0; 2]) {
                // A pool's first lap is among the pages that were new.
                let (hits, new) = (class.first_hits[index], &mut class.first_hits[sizes.len()]);
                let new_pages = new[0] + new[1];
                let data_pages = ((hits[0] + hits[1]) * lap / (all_pages - lap)).min(new_pages);
                let first_lap = new.map(|pages| pages * data_pages / new_pages.max(1e-9));
                *new = [new[0] - first_lap[0], new[1] - first_lap[1]];
                let pages = [hits[0] + first_lap[0], hits[1] + first_lap[1]];
                (faster_pages, faster_share) =
                    (faster_pages + data_pages, faster_share + (pages[0] + pages[1]) / all_pages);
                pools.push(class.pool(pages, Some(data_pages), requests));
            }
        }
        let growing = self.classes.iter().filter(|class| class.first_hits[sizes.len()].iter().sum::<f64>() >= 1.0);
        pools.extend(growing.map(|class| class.pool(class.first_hits[sizes.len()], None, requests)));
        pools
    }
}

impl SizeClass {
    /// The pages that were followed must stand for as many reads and writes as there were.
    fn make_up_for_sampling(&mut self) {
        let pages_per_request = self.pages / (self.requests[0] + self.requests[1]);
        for op in 0..2 {
            let (seen, all) =
                (self.first_hits.iter().map(|pages| pages[op]).sum::<f64>(), self.requests[op] * pages_per_request);
            match self.first_hits.last_mut() {
                Some(new) if seen == 0.0 => new[op] = all,
                _ => self.first_hits.iter_mut().for_each(|pages| pages[op] *= all / seen),
            }
        }
    }

    fn pool(&self, pages: [f64; 2], data_pages: Option<f64>, all_requests: f64) -> Pool {
        let (requests, own_pages) = (self.requests[0] + self.requests[1], pages[0] + pages[1]);
        let sectors = |op: usize| (self.bytes[op] / self.requests[op].max(1.0) / 512.0).round().max(1.0);
        Pool {
            share: rounded(own_pages / self.pages * requests / all_requests),
            read_share: (pages[0] / own_pages * 1e3).round() / 1e3,
            request_bytes: [0, 1].map(|op| sectors(op) as u64 * 512),
            touched_bytes: (self.pages / requests).round() as u64 * DEFAULT_PAGE_BYTES,
            run: (requests / (requests - self.sequential)).min(MAX_RUN_REQUESTS).round() as u64,
            data_bytes: data_pages.map(|pages| pages.round() as u64 * DEFAULT_PAGE_BYTES),
        }
    }
}
