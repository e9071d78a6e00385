//! Block requests of one size.

use rand::RngExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Arrival, Bytes, Chain, Chains, Demand, Interface, Miniature, Objects, Op, Pace, Request, Share, Time, Workload,
    config::{ConfigError, Keys, require, require_within, to_keys},
    long_run::{Nature, Ongoing, Setting, Sizes},
    random::{self, Stream},
};
use stacksim_traces::{Capacity, MAX_ADDRESS, MAX_BLOCK_REQUEST, Timing};

use super::{
    Generator,
    arrivals::{self, Arrivals, Clock},
    pattern::{DEFAULT_ZIPF_EXPONENT, MIN_SHRUNK_ITEMS, Picker, Shrunk, check_zipf_exponent, idle_exponent_warning},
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
    /// The size of each, to which its address is aligned.
    size: Bytes,
    /// The addresses, from 0, that they go to. Left out it is the stack's capacity, or 1 GiB if that has no limit.
    span: Option<Bytes>,
    /// The share that are reads.
    read_share: Share,
    /// How addresses are chosen.
    pattern: Pattern,
    /// The `sequential` streams, which take turns. Each has its own part of the span.
    streams: u32,
    /// The distance between a stream's requests. Each pass over its part then begins one request further. Left out, it
    /// is `size`.
    stride: Option<Bytes>,
    /// The skew of the `zipf` pattern. The default is YCSB's.
    zipf_exponent: f64,
    /// Requests a second. Left out, the loop is closed at `depth`.
    rate: Option<f64>,
    /// The gaps between arrivals at a `rate`.
    arrivals: Arrivals,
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
}

impl Default for Synthetic {
    fn default() -> Self {
        Self {
            requests: 100_000,
            size: Bytes::kib(4),
            span: None,
            read_share: Share::new(0.5),
            pattern: Pattern::Uniform,
            streams: 1,
            stride: None,
            zipf_exponent: DEFAULT_ZIPF_EXPONENT,
            rate: None,
            arrivals: Arrivals::default(),
            spanned_share: None,
        }
    }
}

impl Generator for Synthetic {
    fn resolve(&mut self) -> Result<(), ConfigError> {
        require_within("size", self.size, Bytes(1)..=MAX_BLOCK_REQUEST)?;
        require_within("streams", self.streams, 1..=65_536)?;
        let is_sequential = matches!(self.pattern, Pattern::Sequential);
        require(is_sequential || self.streams == 1, "streams", "needs `pattern = \"sequential\"`")?;
        require(is_sequential || self.stride.is_none(), "stride", "needs `pattern = \"sequential\"`")?;
        require_within("stride", self.stride.unwrap_or(self.size), self.size..=MAX_BLOCK_REQUEST)?;
        let is_whole = self.stride.is_none_or(|stride| stride.0.is_multiple_of(self.size.0));
        require(is_whole, "stride", format!("must be a multiple of `size` ({})", self.size))?;
        check_zipf_exponent(self.zipf_exponent)?;
        arrivals::check_rate(self.rate, self.requests)
    }
}

impl Source for Synthetic {
    fn demand(&self) -> Demand {
        Demand::new(Interface::Block)
    }

    fn timing(&self) -> Timing {
        arrivals::timing(self.rate)
    }

    fn requests(&self) -> Option<u64> {
        Some(self.requests)
    }

    fn fit(&mut self, capacity: Option<Capacity<'_>>) -> Result<(), ConfigError> {
        let span = *self.span.get_or_insert(capacity.map_or(Bytes::gib(1), |capacity| Bytes(capacity.bytes)));
        require_within(
            "span",
            span,
            Bytes(self.stride.unwrap_or(self.size).0 * u64::from(self.streams))..=MAX_ADDRESS,
        )?;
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
        Box::new(Requests::new(self.clone(), None, seed))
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
    fn places(&self) -> u64 {
        (self.span.unwrap_or(self.size).0 / self.size.0).max(1)
    }
}

impl Ongoing for Synthetic {
    fn nature(&self, _: &Sizes, _: Time) -> Nature {
        Nature::steady(Pace::Timed, self.requests)
    }

    fn shrink(&self, miniature: &mut Miniature, stack: &Sizes) -> Option<Demand> {
        let span = miniature.size(self.span?);
        (miniature.data_bytes, miniature.stays_in_place) = (Some(span.0), true);
        let places = span.0 / self.size.0;
        let gap = match self.pattern {
            Pattern::Zipf => merged_gap(stack, miniature.divisor, places, self.size.0),
            _ => places as f64,
        };
        let overwritten_after_s = self.rate.map_or(0.0, |rate| gap / rate / (1.0 - self.read_share.get()));
        let mut dirty_times = stack.caches.iter().filter_map(|cache| cache.dirty_time);
        if dirty_times.all(|time| overwritten_after_s >= PERIODS_BETWEEN_OVERWRITES * time.s()) {
            miniature.life_divisor = 1.0;
        }
        let turn_bytes = self.stride.unwrap_or(self.size).0 * u64::from(self.streams);
        (miniature.divisor == 1.0 || span.0 / turn_bytes >= MIN_SHRUNK_ITEMS).then(|| self.demand())
    }

    fn start(&self, seed: u64, setting: &Setting) -> Box<dyn Workload + '_> {
        let (miniature, capacity_bytes) = (setting.miniature, setting.capacity_bytes.unwrap_or(u64::MAX));
        let shrunk_bytes = miniature.size(self.span.unwrap_or(self.size)).0;
        // Amplification is sensitive to the share of a drive that is written, so that follows its rounding.
        let spanned_bytes = self
            .spanned_share
            .map(|share| share * capacity_bytes as f64)
            .filter(|bytes| miniature.divisor > 1.0 && (bytes / shrunk_bytes as f64 - 1.0).abs() < CAPACITY_ROUNDING);
        let span = Bytes(spanned_bytes.map_or(shrunk_bytes, |bytes| bytes as u64).min(capacity_bytes));
        let config = Self { span: Some(span), requests: u64::MAX, ..self.clone() };
        // Where write-back has been hurried, every popular page must be too.
        let is_hurried =
            miniature.life_divisor > 1.0 && setting.stack.caches.iter().any(|cache| cache.dirty_time.is_some());
        let merged_gap = if is_hurried { 0.0 } else { merged_gap(&setting.stack, 1.0, config.places(), self.size.0) };
        Box::new(Requests::new(config, Some(Shrunk { full_count: self.places(), merged_gap }), seed))
    }
}

struct Requests {
    config: Synthetic,
    left: u64,
    clock: Clock,
    picker: Picker,
    addresses: Stream,
    ops: Stream,
}

impl Requests {
    fn new(config: Synthetic, shrunk: Option<Shrunk>, seed: u64) -> Self {
        let (count, mut addresses) = (config.places(), random::stream(seed, "workload/addresses"));
        let picker = match config.pattern {
            Pattern::Uniform => Picker::Uniform { count },
            Pattern::Sequential if config.streams == 1 && config.stride.is_none() => {
                Picker::Sequential { count, next: 0 }
            }
            Pattern::Sequential => {
                let (streams, stride) =
                    (config.streams.into(), config.stride.map_or(1, |stride| stride.0 / config.size.0));
                Picker::Streams { streams, stride, steps: (count / streams / stride).max(1), picked: 0 }
            }
            Pattern::Zipf => Picker::zipf(count, config.zipf_exponent, shrunk, &mut addresses),
        };
        let (clock, ops) = (Clock::new(config.arrivals, config.rate, seed), random::stream(seed, "workload/ops"));
        Self { left: config.requests, config, clock, picker, addresses, ops }
    }
}

impl Workload for Requests {
    fn next_arrival(&mut self, _: &mut Objects, _: &mut Chains) -> Result<Option<Arrival>, String> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        let op = if self.ops.random_bool(self.config.read_share.get()) { Op::Read } else { Op::Write };
        let (index, size) = (self.picker.pick(&mut self.addresses), self.config.size.0);
        Ok(Some(Arrival { request: Request::new(op, index * size, size, Chain::USER), time: self.clock.next_call(1) }))
    }
}
