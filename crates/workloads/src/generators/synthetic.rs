//! Block requests by a pattern.

use rand::RngExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Arrival, Bytes, Chain, Chains, Demand, Interface, Miniature, Objects, Op, Pace, Request, Share, SizeMix, Time,
    Workload,
    config::{ConfigError, Keys, require, require_within, to_keys},
    long_run::{Nature, Ongoing, Rhythm, Setting, Sizes, Tempo},
    random::{self, Stream},
};
use stacksim_traces::{Capacity, MAX_ADDRESS, MAX_BLOCK_REQUEST, Timing};

use super::{
    Generator,
    arrivals::{self, Arrivals, Bursts, Clock, Load},
    pattern::{
        DEFAULT_ZIPF_EXPONENT, MIN_SHRUNK_ITEMS, Picker, Shrunk, check_popularity_life, check_zipf_exponent,
        idle_exponent_warning,
    },
    popularity::merged_gap,
};
use crate::source::Source;

/// A miniature keeps the real periods of write-back if its data is written again no sooner than after this many.
const PERIODS_BETWEEN_OVERWRITES: f64 = 30.0;

/// A miniature's capacity may have been rounded by this share.
const CAPACITY_ROUNDING: f64 = 0.05;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Synthetic {
    /// The fewest requests that a long run measures. With a `warmup` of your own it is all of them, that included.
    requests: u64,
    /// The size of each, to which its address is aligned, or sizes with weights, as in `[["4 KiB", 9], ["1 MiB", 1]]`.
    size: SizeMix,
    /// The same for writes, if theirs differs.
    write_size: Option<SizeMix>,
    /// The addresses, from 0, that they go to. Left out it is the stack's capacity, or 1 GiB if that has no limit.
    span: Option<Bytes>,
    /// The share that are reads.
    read_share: Share,
    /// A flush follows each time that this many writes have been issued, and counts as a request. Left out, none does.
    flush_every: Option<u64>,
    /// How addresses are chosen.
    pattern: Pattern,
    /// The `sequential` streams, which take turns. Each has its own part of the span.
    streams: u32,
    /// The distance between a stream's requests. Each pass over its part then begins one request further. Left out, it
    /// is `size`.
    stride: Option<Bytes>,
    /// The skew of the `zipf` pattern. The default is YCSB's.
    zipf_exponent: f64,
    /// For `hot-cold`, the share of the addresses that is hot. The default is YCSB's for `hotspot`.
    hot_share: Share,
    /// The share of the requests that go to those.
    hot_request_share: Share,
    /// Requests a second. Left out, the loop is closed at `depth`.
    rate: Option<f64>,
    /// The gaps between arrivals at a `rate`.
    arrivals: Arrivals,
    /// The load in each of 24 hours from midnight, when the run begins, as weights. `rate` stays the day's mean.
    #[schemars(extend("x-unit" = "list of numbers"))]
    daily: Option<Vec<f64>>,
    /// A table such as `{ factor = 5, length = "2 s", every = "1 min" }`: once in each such period, the rate is that many
    /// times what it is between bursts. `rate` stays the mean.
    #[schemars(extend("x-unit" = "table"))]
    bursts: Option<Bursts>,
    /// How long popular data stays popular before other data takes its place. Left out, it does for ever.
    popularity_life: Option<Time>,
    /// The share of the stack's capacity that the span is, if that has a limit.
    #[serde(skip)]
    spanned_share: Option<f64>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Pattern {
    Uniform,
    Zipf,
    Sequential,
    HotCold,
}

impl Default for Synthetic {
    fn default() -> Self {
        Self {
            requests: 100_000,
            size: SizeMix::fixed(Bytes::kib(4)),
            write_size: None,
            span: None,
            read_share: Share::new(0.5),
            flush_every: None,
            pattern: Pattern::Uniform,
            streams: 1,
            stride: None,
            zipf_exponent: DEFAULT_ZIPF_EXPONENT,
            hot_share: Share::new(0.2),
            hot_request_share: Share::new(0.8),
            rate: None,
            arrivals: Arrivals::default(),
            daily: None,
            bursts: None,
            popularity_life: None,
            spanned_share: None,
        }
    }
}

impl Generator for Synthetic {
    fn resolve(&mut self) -> Result<(), ConfigError> {
        for (key, sizes) in [("size", &self.size), ("write_size", self.size_of(Op::Write))] {
            sizes
                .extremes()
                .into_iter()
                .try_for_each(|size| require_within(key, size, Bytes(1)..=MAX_BLOCK_REQUEST))?;
        }
        require(self.flush_every != Some(0), "flush_every", "must be at least 1")?;
        require_within("streams", self.streams, 1..=65_536)?;
        let is_sequential = matches!(self.pattern, Pattern::Sequential);
        require(is_sequential || self.streams == 1, "streams", "needs `pattern = \"sequential\"`")?;
        require(is_sequential || self.stride.is_none(), "stride", "needs `pattern = \"sequential\"`")?;
        let is_plain = self.streams == 1 && self.stride.is_none();
        require(
            is_plain || self.size.is_fixed() && self.write_size.is_none(),
            "size",
            "must be a single size with `streams` or a `stride`",
        )?;
        let unit = self.unit();
        require_within("stride", self.stride.unwrap_or(unit), unit..=MAX_BLOCK_REQUEST)?;
        let is_whole = self.stride.is_none_or(|stride| stride.0.is_multiple_of(unit.0));
        require(is_whole, "stride", format!("must be a multiple of `size` ({unit})"))?;
        require_within("hot_share", self.hot_share.get(), 1e-9..=1.0)?;
        check_zipf_exponent(self.zipf_exponent)?;
        let is_skewed = matches!(self.pattern, Pattern::Zipf | Pattern::HotCold);
        check_popularity_life(self.popularity_life, is_skewed, self.rate.is_some())?;
        self.offered().check(self.requests)
    }
}

impl Source for Synthetic {
    fn demand(&self) -> Demand {
        Demand::new(Interface::Block)
    }

    fn timing(&self) -> Timing {
        arrivals::timing(self.rate)
    }

    fn rhythm(&self) -> Rhythm {
        self.offered().rhythm(1)
    }

    fn requests(&self) -> Option<u64> {
        Some(self.requests)
    }

    fn fit(&mut self, capacity: Option<Capacity<'_>>) -> Result<(), ConfigError> {
        let span = *self.span.get_or_insert(capacity.map_or(Bytes::gib(1), |capacity| Bytes(capacity.bytes)));
        require_within("span", span, Bytes(self.turn_bytes())..=MAX_ADDRESS)?;
        let Some(Capacity { bytes, layer }) = capacity else { return Ok(()) };
        self.spanned_share = Some(span.0 as f64 / bytes as f64);
        require(
            span.0 <= bytes,
            "span",
            format!("{span} ({} bytes) exceeds the capacity of {layer}, {} ({bytes} bytes)", span.0, Bytes(bytes)),
        )
    }

    fn clients(&self) -> u32 {
        self.streams
    }

    fn reach_bytes(&self) -> u64 {
        self.span.map_or(0, |span| span.0)
    }

    fn start(&self, seed: u64) -> Box<dyn Workload + '_> {
        Box::new(Requests::new(self.clone(), None, Tempo::default(), seed))
    }

    fn ongoing(&self) -> Option<&dyn Ongoing> {
        Some(self)
    }

    fn warnings(&self) -> Vec<String> {
        let exponent = idle_exponent_warning(self.zipf_exponent, matches!(self.pattern, Pattern::Zipf));
        exponent.into_iter().chain(arrivals::idle_arrivals_warning(self.arrivals, self.rate)).collect()
    }

    fn keys(&self) -> Keys {
        to_keys(self)
    }
}

impl Synthetic {
    fn offered(&self) -> Load<'_> {
        Load { arrivals: self.arrivals, rate_per_s: self.rate, daily: self.daily.as_deref(), bursts: self.bursts }
    }

    /// Addresses are chosen in steps of the smallest size.
    fn unit(&self) -> Bytes {
        self.size.extremes()[0].min(self.size_of(Op::Write).extremes()[0])
    }

    #[inline]
    fn size_of(&self, op: Op) -> &SizeMix {
        self.write_size.as_ref().filter(|_| op == Op::Write).unwrap_or(&self.size)
    }

    fn places(&self) -> u64 {
        (self.span.unwrap_or_default().0 / self.unit().0).max(1)
    }

    /// The most that one request of each stream covers.
    fn turn_bytes(&self) -> u64 {
        self.stride.unwrap_or(self.size.extremes()[1].max(self.size_of(Op::Write).extremes()[1])).0
            * u64::from(self.streams)
    }
}

impl Ongoing for Synthetic {
    fn nature(&self, _: &Sizes, _: Time) -> Nature {
        Nature::steady(Pace::Timed, self.requests)
    }

    fn shrink(&self, miniature: &mut Miniature, stack: &Sizes) -> Option<Demand> {
        let span = miniature.size(self.span?);
        (miniature.data_bytes, miniature.stays_in_place) = (Some(span.0), true);
        let (places, size_bytes) = (span.0 / self.size.mean_bytes(), self.size.mean_bytes());
        let hot_share = if let Pattern::HotCold = self.pattern { self.hot_share.get() } else { 1.0 };
        let gap = match self.pattern {
            Pattern::Zipf => merged_gap(stack, miniature.divisor, places, size_bytes),
            _ => places as f64 * hot_share,
        };
        let overwritten_after_s = self.rate.map_or(0.0, |rate| gap / rate / (1.0 - self.read_share.get()));
        let mut dirty_times = stack.caches.iter().filter_map(|cache| cache.dirty_time);
        if dirty_times.all(|time| overwritten_after_s >= PERIODS_BETWEEN_OVERWRITES * time.s()) {
            miniature.life_divisor = 1.0;
        }
        let is_large_enough = hot_share.sqrt() * (span.0 / self.turn_bytes()) as f64 >= MIN_SHRUNK_ITEMS as f64;
        (miniature.divisor == 1.0 || is_large_enough).then(|| self.demand())
    }

    fn start(&self, seed: u64, setting: &Setting) -> Box<dyn Workload + '_> {
        let (miniature, capacity_bytes) = (setting.miniature, setting.capacity_bytes.unwrap_or(u64::MAX));
        let shrunk_bytes = miniature.size(self.span.unwrap_or(self.unit())).0;
        // Amplification is sensitive to the share of a drive that is written, so that follows its rounding.
        let spanned_bytes = self
            .spanned_share
            .map(|share| share * capacity_bytes as f64)
            .filter(|bytes| miniature.divisor > 1.0 && (bytes / shrunk_bytes as f64 - 1.0).abs() < CAPACITY_ROUNDING);
        let span = Bytes(spanned_bytes.map_or(shrunk_bytes, |bytes| bytes as u64).min(capacity_bytes));
        let popularity_life = self.popularity_life.map(|life| miniature.period(life));
        let config = Self { span: Some(span), requests: u64::MAX, popularity_life, ..self.clone() };
        // Where write-back has been hurried, every popular page must be too.
        let is_hurried =
            miniature.life_divisor > 1.0 && setting.stack.caches.iter().any(|cache| cache.dirty_time.is_some());
        let merged_gap =
            if is_hurried { 0.0 } else { merged_gap(&setting.stack, 1.0, config.places(), self.size.mean_bytes()) };
        Box::new(Requests::new(config, Some(Shrunk { full_count: self.places(), merged_gap }), setting.tempo, seed))
    }
}

struct Requests {
    config: Synthetic,
    left: u64,
    unflushed_writes: u64,
    unit_bytes: u64,
    clock: Clock,
    picker: Picker,
    addresses: Stream,
    ops: Stream,
}

impl Requests {
    fn new(config: Synthetic, shrunk: Option<Shrunk>, tempo: Tempo, seed: u64) -> Self {
        let (count, mut addresses) = (config.places(), random::stream(seed, "workload/addresses"));
        let picker = match config.pattern {
            Pattern::Uniform => Picker::Uniform { count },
            Pattern::Sequential if config.streams == 1 && config.stride.is_none() => {
                Picker::Sequential { count, next: 0 }
            }
            Pattern::Sequential => {
                let (streams, stride) =
                    (config.streams.into(), config.stride.map_or(1, |stride| stride.0 / config.unit().0));
                Picker::Streams { streams, stride, steps: (count / streams / stride).max(1), picked: 0 }
            }
            Pattern::Zipf => Picker::zipf(count, config.zipf_exponent, shrunk, config.popularity_life, &mut addresses),
            Pattern::HotCold => {
                let shares = [config.hot_share, config.hot_request_share];
                Picker::skewed(count, false, shares, config.popularity_life, &mut addresses)
            }
        };
        let (clock, ops) = (Clock::new(&config.offered(), tempo, seed), random::stream(seed, "workload/ops"));
        Self {
            left: config.requests,
            unflushed_writes: 0,
            unit_bytes: config.unit().0,
            config,
            clock,
            picker,
            addresses,
            ops,
        }
    }

    /// A stream goes on from the end of a request that is larger than the smallest. Any other is aligned to its size.
    fn place_larger(&mut self, offset: u64, size: u64) -> u64 {
        let last = self.config.span.unwrap_or_default().0.saturating_sub(size);
        let Picker::Sequential { count, next } = &mut self.picker else { return offset.min(last) / size * size };
        let offset = if offset > last { 0 } else { offset };
        *next = (offset + size).div_ceil(self.unit_bytes) % *count;
        offset
    }
}

impl Workload for Requests {
    fn next_arrival(&mut self, _: &mut Objects, _: &mut Chains) -> Result<Option<Arrival>, String> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        if self.config.flush_every == Some(self.unflushed_writes) {
            self.unflushed_writes = 0;
            return Ok(Some(Arrival {
                request: Request::new(Op::Flush, 0, 0, Chain::USER),
                time: self.clock.next_call(1),
            }));
        }
        let op = if self.ops.random_bool(self.config.read_share.get()) { Op::Read } else { Op::Write };
        self.unflushed_writes += u64::from(op == Op::Write);
        let (size, time) = (self.config.size_of(op).draw(&mut self.ops), self.clock.next_call(1));
        let mut offset = self.picker.pick(&mut self.addresses, time) * self.unit_bytes;
        if size > self.unit_bytes {
            offset = self.place_larger(offset, size);
        }
        Ok(Some(Arrival { request: Request::new(op, offset, size, Chain::USER), time }))
    }
}
