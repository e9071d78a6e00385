//! A trace's sizes, rates, runs and reuse.

use rustc_hash::FxHashMap;
use serde::Serialize;
use stacksim_core::{Interface, Time};

use super::{DEFAULT_PAGE_BYTES, Reuse, runs::Runs};
use crate::{TraceInfo, record::Record, trace::Survey};

/// Few enough to stay in the processor's cache. The footprint's standard error is then at most 1%.
const MAX_PAGES: usize = 1 << 15;
/// Beyond this many distinct sizes, new ones are rounded to three digits.
const MAX_SIZES: usize = 1 << 16;

/// What `trace info` says.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct TraceProfile {
    /// The counts.
    #[serde(flatten)]
    pub info: TraceInfo,
    /// Of reads, gets and scans, if there are any.
    pub read_sizes: Option<Sizes>,
    /// Of writes and puts, if there are any.
    pub write_sizes: Option<Sizes>,
    /// The most reads and writes in one second.
    pub peak_requests_per_s: Option<u64>,
    /// The most bytes in one second.
    pub peak_bytes_per_s: Option<u64>,
    /// The distinct pages of 4 KiB that are read or written.
    pub footprint_bytes: Option<u64>,
    /// The distinct keys that are read or written.
    pub distinct_keys: Option<u64>,
    /// The share of pages or keys that the figures on footprint and reuse rest on.
    pub sample: f64,
    /// The share of reads and writes that begin where a recent one of their kind ended.
    pub sequential_share: Option<f64>,
    /// The mean length of such a run, a lone request being one too.
    pub mean_run_bytes: Option<f64>,
    /// The share of accesses to a page or key that has been used before.
    pub reuse_share: Option<f64>,
    /// About the smallest LRU cache that catches half of those.
    pub median_reuse_bytes: Option<u64>,
    /// Each volume, in order of appearance.
    pub by_volume: Vec<VolumeProfile>,
    /// What may mislead.
    pub warnings: Vec<String>,
}

/// The sizes of requests.
#[derive(Debug, Clone, Copy, Serialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it all")]
pub struct Sizes {
    pub mean_bytes: f64,
    pub p50_bytes: u64,
    pub p99_bytes: u64,
    pub max_bytes: u64,
}

/// One address space.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names are those of the whole trace's counts")]
pub struct VolumeProfile {
    pub name: String,
    pub reads: u64,
    pub writes: u64,
    pub read_bytes: u64,
    pub write_bytes: u64,
    /// The highest address.
    pub reach_bytes: u64,
}

#[derive(Default)]
struct SizeCounts {
    counts: FxHashMap<u64, u64>,
    /// The last size, and how often it has come since it was counted.
    run: (u64, u64),
}

impl SizeCounts {
    #[inline]
    fn add(&mut self, bytes: u64) {
        if bytes != self.run.0 {
            self.end_run();
        }
        self.run = (bytes, self.run.1 + 1);
    }

    fn end_run(&mut self) {
        let (mut bytes, count) = std::mem::take(&mut self.run);
        if self.counts.len() >= MAX_SIZES && !self.counts.contains_key(&bytes) {
            bytes -= bytes % 10u64.pow(bytes.max(1).ilog10().saturating_sub(2));
        }
        *self.counts.entry(bytes).or_default() += count;
    }

    fn summary(mut self, total_bytes: u64) -> Option<Sizes> {
        self.end_run();
        let mut sizes: Vec<_> = self.counts.into_iter().filter(|size| size.1 > 0).collect();
        sizes.sort_unstable();
        let count: u64 = sizes.iter().map(|size| size.1).sum();
        let at = |share: f64| {
            let mut below = 0;
            sizes
                .iter()
                .find(|size| {
                    below += size.1;
                    below as f64 >= share * count as f64
                })
                .map(|size| size.0)
        };
        Some(Sizes {
            mean_bytes: total_bytes as f64 / count as f64,
            p50_bytes: at(0.5)?,
            p99_bytes: at(0.99)?,
            max_bytes: at(1.0)?,
        })
    }
}

pub(crate) struct Profiler {
    is_keyed: bool,
    reuse: Reuse,
    sizes: [SizeCounts; 2],
    volumes: Vec<VolumeProfile>,
    runs: Runs,
    sequential: u64,
    second_ends_at: Time,
    /// Requests and bytes.
    in_second: [u64; 2],
    peak: [u64; 2],
}

impl Profiler {
    pub fn new(interface: Interface) -> Self {
        Self {
            is_keyed: interface == Interface::KeyValue,
            reuse: Reuse::new(DEFAULT_PAGE_BYTES, MAX_PAGES, 1.0, &[]),
            sizes: Default::default(),
            volumes: Vec::new(),
            runs: Runs::default(),
            sequential: 0,
            second_ends_at: Time::ZERO,
            in_second: [0; 2],
            peak: [0; 2],
        }
    }

    /// `object` tells its volume, file or key from all others.
    #[inline]
    pub fn add(&mut self, record: &Record, object: u64) {
        let (is_write, end) = (record.op.is_write(), record.offset + record.length);
        if !is_write && !record.op.is_read() {
            return;
        }
        self.reuse.add(object, record.offset, if self.is_keyed { 1 } else { record.length }, is_write);
        self.sizes[usize::from(is_write)].add(record.length);
        if self.volumes.len() <= record.volume as usize {
            self.volumes.resize(record.volume as usize + 1, VolumeProfile::default());
        }
        let volume = &mut self.volumes[record.volume as usize];
        let (count, bytes) = if is_write {
            (&mut volume.writes, &mut volume.write_bytes)
        } else {
            (&mut volume.reads, &mut volume.read_bytes)
        };
        (*count, *bytes, volume.reach_bytes) =
            (*count + 1, bytes.saturating_add(record.length), volume.reach_bytes.max(end));

        self.sequential += u64::from(self.runs.continues(record, object));
        if record.time >= self.second_ends_at {
            (self.second_ends_at, self.in_second) = (record.time + Time::from_s(1), [0; 2]);
        }
        self.in_second = [self.in_second[0] + 1, self.in_second[1].saturating_add(record.length)];
        self.peak = [0, 1].map(|index| self.peak[index].max(self.in_second[index]));
    }

    pub fn finish(self, survey: Survey) -> TraceProfile {
        let (info, curve, [reads, writes]) = (survey.info, self.reuse.curve(true), self.sizes);
        let (transfers, has_pages, has_times) =
            (info.reads + info.writes, !self.is_keyed && curve.accesses > 0, info.duration_s.is_some());
        let reuse_share = 1.0 - curve.points.last().map_or(1.0, |largest| largest.miss_ratio);
        let catches_half = curve.points.iter().find(|point| 1.0 - point.miss_ratio >= reuse_share / 2.0);
        let named = self
            .volumes
            .into_iter()
            .zip(survey.names.volumes.names())
            .map(|(volume, name)| VolumeProfile { name: name.clone(), ..volume });
        TraceProfile {
            read_sizes: reads.summary(info.read_bytes),
            write_sizes: writes.summary(info.write_bytes),
            peak_requests_per_s: has_times.then_some(self.peak[0]),
            peak_bytes_per_s: has_times.then_some(self.peak[1]),
            footprint_bytes: (!self.is_keyed).then_some(curve.footprint_bytes),
            distinct_keys: self.is_keyed.then_some(curve.footprint_bytes / DEFAULT_PAGE_BYTES),
            sample: curve.sample,
            sequential_share: has_pages.then(|| self.sequential as f64 / transfers as f64),
            mean_run_bytes: has_pages.then(|| {
                (info.read_bytes as f64 + info.write_bytes as f64) / (transfers - self.sequential).max(1) as f64
            }),
            reuse_share: (curve.accesses > 0).then_some(reuse_share),
            median_reuse_bytes: catches_half
                .filter(|_| has_pages && reuse_share > 0.0)
                .map(|point| point.size_bytes.min(curve.footprint_bytes)),
            by_volume: named.filter(|volume| volume.reads + volume.writes > 0).collect(),
            warnings: survey.reading.warnings,
            info,
        }
    }
}
