//! Block requests of one size.

use rand::RngExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Arrival, Bytes, Chain, Chains, Demand, Interface, Objects, Op, Request, Share, Workload,
    config::{ConfigError, Keys, require, require_within, to_keys},
    random::{self, Stream},
};

use super::{
    Generator,
    arrivals::{self, Arrivals, Clock},
    pattern::{DEFAULT_ZIPF_EXPONENT, Picker, check_zipf_exponent, idle_exponent_warning},
};
use crate::{
    record::{MAX_ADDRESS, MAX_BLOCK_REQUEST},
    source::{Capacity, Source, Timing},
};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Synthetic {
    /// How many requests there are, warm-up included.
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
        let count = (self.span.unwrap_or(self.size).0 / self.size.0).max(1);
        let mut addresses = random::stream(seed, "workload/addresses");
        let picker = match self.pattern {
            Pattern::Uniform => Picker::Uniform { count },
            Pattern::Sequential if self.streams == 1 && self.stride.is_none() => Picker::Sequential { count, next: 0 },
            Pattern::Sequential => {
                let (streams, stride) = (self.streams.into(), self.stride.map_or(1, |stride| stride.0 / self.size.0));
                Picker::Streams { streams, stride, steps: (count / streams / stride).max(1), picked: 0 }
            }
            Pattern::Zipf => Picker::zipf(count, self.zipf_exponent, &mut addresses),
        };
        let (clock, ops) = (Clock::new(self.arrivals, self.rate, seed), random::stream(seed, "workload/ops"));
        Box::new(Requests { config: self, left: self.requests, clock, picker, addresses, ops })
    }

    fn warnings(&self) -> Vec<String> {
        let exponent = idle_exponent_warning(self.zipf_exponent, matches!(self.pattern, Pattern::Zipf));
        exponent.into_iter().chain(arrivals::idle_arrivals_warning(self.arrivals, self.rate)).collect()
    }

    fn keys(&self) -> Keys {
        to_keys(self)
    }
}

struct Requests<'a> {
    config: &'a Synthetic,
    left: u64,
    clock: Clock,
    picker: Picker,
    addresses: Stream,
    ops: Stream,
}

impl Workload for Requests<'_> {
    fn next_arrival(&mut self, _: &mut Objects, _: &mut Chains) -> Result<Option<Arrival>, String> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        let op = if self.ops.random_bool(self.config.read_share.get()) { Op::Read } else { Op::Write };
        let (index, size) = (self.picker.pick(&mut self.addresses), self.config.size.0);
        Ok(Some(Arrival { request: Request::new(op, index * size, size, Chain::USER), time: self.clock.next_call(1) }))
    }
}
