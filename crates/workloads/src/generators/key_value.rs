//! Gets, puts, deletes and scans of rows of one size.

use rand::{Rng, RngExt};
use rand_distr::Zipf;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Argument, Arrival, Bytes, Chain, Chains, Demand, Flags, Interface, Miniature, Objects, Op, Pace, Preload, Request,
    Share, Time, Workload,
    config::{ConfigError, Keys, require, require_within, to_keys},
    long_run::{Nature, Ongoing, Setting, Sizes},
    random::{self, Permutation, Stream},
    spread_key,
};
use stacksim_traces::{Timing, TraceError};

use super::{
    Generator,
    arrivals::{self, Arrivals, Clock},
    pattern::{DEFAULT_ZIPF_EXPONENT, MIN_SHRUNK_ITEMS, Picker, Shrunk, check_zipf_exponent, idle_exponent_warning},
    popularity::merged_gap,
};
use crate::source::Source;

/// Leaves room between neighbouring keys for those that `latest` inserts.
const MAX_KEYS: u64 = 1 << 44;

const MIN_GROWING_KEYS: u64 = 16;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct KeyValue {
    /// A YCSB workload file to take these keys from. Keys given beside it override it.
    ycsb: Option<String>,
    /// The fewest single requests that a long run measures. With a `warmup` of your own it is all of them, that included.
    requests: u64,
    /// How many distinct keys there are. Left out it is `requests`.
    keys: Option<u64>,
    /// The length of a key. The default is about that of YCSB's.
    key_size: Bytes,
    /// The length of a value. The default is YCSB's record.
    value_size: Bytes,
    /// The share of requests that are gets.
    read_share: Share,
    /// The share that are scans.
    scan_share: Share,
    /// The share that are deletes. The rest are puts.
    delete_share: Share,
    /// The share that are puts of new keys; the other puts then overwrite. Left out, `pattern` decides for all puts.
    insert_share: Option<Share>,
    /// The length of an overwrite's value, for one that changes one field of a row. Left out it is `value_size`.
    update_size: Option<Bytes>,
    /// The rows that a scan reads.
    scan_rows: u32,
    /// With `uniform`, a scan reads any number from 1 to `scan_rows`.
    scan_lengths: ScanLengths,
    /// How keys are chosen. `unique` puts each key once, in random order, and reads those put so far. `latest` puts
    /// new keys too, and reads the newest most. `hot-cold` has two degrees of popularity, and `exponential` all between.
    pattern: Pattern,
    /// The skew of `zipf` and `latest`. The default is YCSB's.
    zipf_exponent: f64,
    /// For `hot-cold` and `exponential`, the share of the keys that is hot. The default is YCSB's for `hotspot`.
    hot_share: Share,
    /// The share of the requests that go to those.
    hot_request_share: Share,
    /// The puts in one client call.
    batch: u32,
    /// Whether the store holds every key before the run. In the long run it does, unless `pattern` is `unique`.
    preload: bool,
    /// Single requests a second. Left out, the loop is closed at `depth` calls.
    rate: Option<f64>,
    /// The gaps between calls at a `rate`.
    arrivals: Arrivals,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Pattern {
    Unique,
    Sequential,
    Uniform,
    Zipf,
    Latest,
    HotCold,
    Exponential,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum ScanLengths {
    Fixed,
    Uniform,
}

impl Default for KeyValue {
    fn default() -> Self {
        Self {
            requests: 100_000,
            keys: None,
            key_size: Bytes(24),
            value_size: Bytes(1000),
            read_share: Share::default(),
            scan_share: Share::default(),
            delete_share: Share::default(),
            ycsb: None,
            insert_share: None,
            update_size: None,
            scan_rows: 100,
            scan_lengths: ScanLengths::Fixed,
            pattern: Pattern::Uniform,
            zipf_exponent: DEFAULT_ZIPF_EXPONENT,
            hot_share: Share::new(0.2),
            hot_request_share: Share::new(0.8),
            batch: 1,
            preload: false,
            rate: None,
            arrivals: Arrivals::default(),
        }
    }
}

impl KeyValue {
    fn key_count(&self) -> u64 {
        self.keys.unwrap_or(self.requests)
    }

    fn put_share(&self) -> f64 {
        1.0 - self.read_share.get() - self.scan_share.get() - self.delete_share.get()
    }
}

impl Generator for KeyValue {
    fn resolve(&mut self) -> Result<(), ConfigError> {
        arrivals::check_rate(self.rate, self.requests)?;
        let keys = *self.keys.get_or_insert(self.requests);
        require_within("keys", keys, 1..=MAX_KEYS)?;
        require_within("key_size", self.key_size, Bytes(1)..=Bytes::mib(1))?;
        require_within("value_size", self.value_size, Bytes(0)..=Bytes::gib(1))?;
        require_within("batch", self.batch, 1..=65_536)?;
        require_within("scan_rows", self.scan_rows, 1..=1_000_000)?;
        require(self.put_share() > -1e-9, "read_share", "with `scan_share` and `delete_share`, it exceeds 1")?;
        require(
            self.insert_share.map_or(0.0, Share::get) < self.put_share() + 1e-9,
            "insert_share",
            "with the other shares, it exceeds 1",
        )?;
        require_within("update_size", self.update_size.unwrap_or_default(), Bytes(0)..=Bytes::gib(1))?;
        let puts = (self.requests as f64 * self.put_share()) as u64;
        let message = format!("`unique` puts each key once, but there are {puts} puts and {keys} keys");
        require(self.pattern != Pattern::Unique || puts <= keys, "keys", message)?;
        require_within("hot_share", self.hot_share.get(), 1e-9..=1.0)?;
        check_zipf_exponent(self.zipf_exponent)
    }
}

impl Source for KeyValue {
    fn demand(&self) -> Demand {
        let mut demand = Demand::new(Interface::KeyValue);
        demand.preload = self.preload.then(|| Preload {
            rows: self.key_count(),
            key_bytes: self.key_size.0,
            value_bytes: self.value_size.0,
        });
        demand
    }

    fn timing(&self) -> Timing {
        arrivals::timing(self.rate)
    }

    fn requests(&self) -> Option<u64> {
        Some(self.requests)
    }

    fn start(&self, seed: u64) -> Box<dyn Workload + '_> {
        Box::new(Requests::new(self.clone(), None, seed))
    }

    fn prepare_for_long_run(&mut self) -> Result<(), TraceError> {
        self.preload |= self.pattern != Pattern::Unique;
        Ok(())
    }

    fn ongoing(&self) -> Option<&dyn Ongoing> {
        Some(self)
    }

    fn keys(&self) -> Keys {
        to_keys(self)
    }

    fn warnings(&self) -> Vec<String> {
        let exponent =
            idle_exponent_warning(self.zipf_exponent, matches!(self.pattern, Pattern::Zipf | Pattern::Latest));
        [exponent, arrivals::idle_arrivals_warning(self.arrivals, self.rate)].into_iter().flatten().collect()
    }
}

impl KeyValue {
    /// Whether some puts are of keys that are always new.
    fn inserts(&self) -> bool {
        let by_pattern = matches!(self.pattern, Pattern::Unique | Pattern::Latest) && self.put_share() > 1e-9;
        self.insert_share.map_or(by_pattern, |share| share.get() > 0.0)
    }

    fn shrunk(&self, miniature: &Miniature) -> Self {
        let keys = (self.key_count() as f64 * miniature.machine_share / miniature.divisor).ceil() as u64;
        let rate = self.rate.map(|rate| rate * miniature.machine_share);
        Self { keys: Some(keys), rate, requests: u64::MAX, ..self.clone() }
    }
}

impl Ongoing for KeyValue {
    fn nature(&self, _: &Sizes, _: Time) -> Nature {
        Nature { grows: self.inserts(), is_divisible: true, ..Nature::steady(Pace::Timed, self.requests) }
    }

    fn shrink(&self, miniature: &mut Miniature, _: &Sizes) -> Option<Demand> {
        let shrunk = self.shrunk(miniature);
        // A store that grows soon has keys enough, but new ones go beside the first, which must lie all over the range.
        let least_keys = if self.inserts() { MIN_GROWING_KEYS } else { MIN_SHRUNK_ITEMS };
        (shrunk.key_count() >= least_keys.min(self.key_count())).then(|| shrunk.demand())
    }

    fn start(&self, seed: u64, setting: &Setting) -> Box<dyn Workload + '_> {
        let config = self.shrunk(&setting.miniature);
        let merged_gap = merged_gap(&setting.stack, 1.0, config.key_count(), self.key_size.0 + self.value_size.0);
        Box::new(Requests::new(config, Some(Shrunk { full_count: self.key_count(), merged_gap }), seed))
    }
}

enum Chooser {
    Any(Picker),
    Inserting { order: Permutation, inserted: u64 },
}

struct Requests {
    config: KeyValue,
    /// The real keys that each stands for.
    merged_keys: f64,
    left: u64,
    clock: Clock,
    chooser: Chooser,
    keys: Stream,
    ops: Stream,
    call: (Op, Time),
    left_in_call: u64,
    new_keys: u64,
}

impl Requests {
    fn new(config: KeyValue, shrunk: Option<Shrunk>, seed: u64) -> Self {
        let (count, mut keys) = (config.key_count(), random::stream(seed, "workload/keys"));
        let chooser = match config.pattern {
            Pattern::Uniform => Chooser::Any(Picker::Uniform { count }),
            Pattern::Sequential => Chooser::Any(Picker::Sequential { count, next: 0 }),
            Pattern::Zipf => Chooser::Any(Picker::zipf(count, config.zipf_exponent, shrunk, &mut keys)),
            Pattern::HotCold | Pattern::Exponential => Chooser::Any(Picker::Skewed {
                count,
                is_gradual: config.pattern == Pattern::Exponential,
                hot_share: config.hot_share.get(),
                hot_request_share: config.hot_request_share.get(),
                scatter: Permutation::new(count, keys.next_u64()),
            }),
            Pattern::Unique | Pattern::Latest => Chooser::Inserting {
                order: Permutation::new(count, keys.next_u64()),
                inserted: if config.preload && config.pattern == Pattern::Latest { count } else { 0 },
            },
        };
        Self {
            merged_keys: shrunk.map_or(1.0, |shrunk| shrunk.full_count as f64 / count as f64),
            left: config.requests,
            clock: Clock::new(config.arrivals, config.rate, seed),
            config,
            chooser,
            keys,
            ops: random::stream(seed, "workload/ops"),
            call: (Op::Put, Time::ZERO),
            left_in_call: 0,
            new_keys: 0,
        }
    }

    /// The shares count single requests, so a call of puts is drawn `batch` times less often.
    fn begin_call(&mut self) {
        let config = &self.config;
        let singles = [(Op::Get, config.read_share), (Op::Scan, config.scan_share), (Op::Delete, config.delete_share)];
        let put_weight = config.put_share().max(0.0) / f64::from(config.batch);
        let mut draw = self.ops.random::<f64>() * (1.0 - config.put_share() + put_weight);
        let single = singles.into_iter().find(|(_, share)| {
            draw -= share.get();
            draw < 0.0
        });
        self.left_in_call = if single.is_some() { 1 } else { self.left.min(config.batch.into()) };
        self.call = (single.map_or(Op::Put, |(op, _)| op), self.clock.next_call(self.left_in_call));
    }

    fn is_insert(&mut self) -> bool {
        match self.config.insert_share {
            Some(share) => self.ops.random::<f64>() * self.config.put_share() < share.get(),
            None => matches!(self.chooser, Chooser::Inserting { .. }),
        }
    }

    fn key(&mut self, is_insert: bool) -> u64 {
        let (config, count) = (&self.config, self.config.key_count());
        let (order, inserted) = match &mut self.chooser {
            Chooser::Any(_) if is_insert => {
                self.new_keys += 1;
                return spread_key(self.keys.random_range(0..count), count)
                    + 1
                    + self.new_keys % (spread_key(1, count) - 1);
            }
            Chooser::Any(picker) => return spread_key(picker.pick(&mut self.keys), count),
            Chooser::Inserting { order, inserted } => (order, inserted),
        };
        let held = if config.preload { count.max(*inserted) } else { (*inserted).max(1) };
        let turn = match (is_insert, config.pattern) {
            (true, _) => std::mem::replace(inserted, *inserted + 1),
            (_, Pattern::Latest) => {
                let ranks = Zipf::new(held as f64 * self.merged_keys, config.zipf_exponent)
                    .expect("the exponent has been checked");
                held.saturating_sub((self.keys.sample(ranks) / self.merged_keys).ceil() as u64)
            }
            _ => self.keys.random_range(0..held),
        };
        // Once every key has had its turn, new ones go just after them.
        spread_key(order.forward(turn % count), count) + turn / count
    }
}

impl Workload for Requests {
    fn next_arrival(&mut self, _: &mut Objects, _: &mut Chains) -> Result<Option<Arrival>, String> {
        if self.left == 0 {
            return Ok(None);
        }
        if self.left_in_call == 0 {
            self.begin_call();
        }
        (self.left, self.left_in_call) = (self.left - 1, self.left_in_call - 1);
        let ((op, time), row_bytes) = (self.call, self.config.key_size.0 + self.config.value_size.0);
        let (is_insert, rows) = (op == Op::Put && self.is_insert(), u64::from(self.config.scan_rows));
        let length = match op {
            Op::Scan if self.config.scan_lengths == ScanLengths::Uniform => row_bytes * self.ops.random_range(1..=rows),
            Op::Scan => row_bytes * rows,
            Op::Put if !is_insert => self.config.update_size.map_or(row_bytes, |size| self.config.key_size.0 + size.0),
            Op::Delete => 0,
            _ => row_bytes,
        };
        let mut request = Request::new(op, 0, length, Chain::USER);
        (request.target, request.argument) = (self.key(is_insert), Argument::KeyBytes(self.config.key_size.0 as u32));
        if op == Op::Put {
            request.offset = row_bytes.saturating_sub(length);
        }
        request.flags = if self.left_in_call > 0 { Flags::BATCH_CONTINUES } else { Flags::NONE };
        Ok(Some(Arrival { request, time }))
    }
}
