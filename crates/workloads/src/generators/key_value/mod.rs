//! Gets, puts, deletes and scans of rows.

mod families;
mod requests;

use families::FamilyKeys;
use requests::Requests;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Bytes, Demand, Interface, Miniature, Pace, Preload, Share, SizeMix, Time, Workload,
    config::{ConfigError, Keys, require, require_within, to_keys},
    long_run::{Nature, Ongoing, Rhythm, Setting, Sizes},
};
use stacksim_traces::{Timing, TraceError};

use super::{
    Generator,
    arrivals::{self, Arrivals, Bursts, Load},
    pattern::{
        DEFAULT_ZIPF_EXPONENT, MIN_SHRUNK_ITEMS, check_popularity_life, check_zipf_exponent, idle_exponent_warning,
    },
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
    /// The length of a value, or lengths with weights, as in `[[100, 50], ["8 KB", 8]]`. The default is YCSB's record.
    value_size: SizeMix,
    /// Column families, each a table with a `name` and any of `value_size` (of one column), `columns`, `keys` and `share`.
    /// With shares, each request goes to one family. Without, it takes in every family of its row.
    #[schemars(extend("x-unit" = "list of tables"))]
    families: Vec<Keys>,
    /// The share of requests that are gets.
    read_share: Share,
    /// The share of the gets that ask for a key that was never put.
    absent_share: Share,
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
    /// The puts and deletes in one client call.
    batch: u32,
    /// Whether the store holds every key before the run. In the long run it does, unless `pattern` is `unique`.
    preload: bool,
    /// Single requests a second. Left out, the loop is closed at `depth` calls.
    rate: Option<f64>,
    /// The gaps between calls at a `rate`.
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
    /// `families`, or the one that a workload has without them.
    #[serde(skip)]
    parsed_families: Vec<FamilyKeys>,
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
            value_size: SizeMix::fixed(Bytes(1000)),
            families: Vec::new(),
            absent_share: Share::default(),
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
            daily: None,
            bursts: None,
            popularity_life: None,
            parsed_families: Vec::new(),
        }
    }
}

impl KeyValue {
    fn offered(&self) -> Load<'_> {
        Load { arrivals: self.arrivals, rate_per_s: self.rate, daily: self.daily.as_deref(), bursts: self.bursts }
    }

    /// That of the family that has the most.
    fn key_count(&self) -> u64 {
        self.parsed_families.iter().map(FamilyKeys::key_count).max().unwrap_or(0)
    }

    fn put_share(&self) -> f64 {
        1.0 - self.read_share.get() - self.scan_share.get() - self.delete_share.get()
    }
}

impl Generator for KeyValue {
    fn resolve(&mut self) -> Result<(), ConfigError> {
        self.offered().check(self.requests)?;
        let keys = *self.keys.get_or_insert(self.requests);
        require_within("keys", keys, 1..=MAX_KEYS)?;
        require_within("key_size", self.key_size, Bytes(1)..=Bytes::mib(1))?;
        self.parsed_families = families::parse(&self.families, keys, &self.value_size)?;
        require_within("batch", self.batch, 1..=65_536)?;
        require_within("scan_rows", self.scan_rows, 1..=1_000_000)?;
        require(self.put_share() > -1e-9, "read_share", "with `scan_share` and `delete_share`, it exceeds 1")?;
        require(
            self.insert_share.map_or(0.0, Share::get) < self.put_share() + 1e-9,
            "insert_share",
            "with the other shares, it exceeds 1",
        )?;
        require_within("update_size", self.update_size.unwrap_or_default(), Bytes(0)..=Bytes::gib(1))?;
        for family in self.parsed_families.iter().filter(|_| self.pattern == Pattern::Unique) {
            let (puts, keys) =
                ((self.requests as f64 * self.put_share() * family.request_share()) as u64, family.key_count());
            require(
                puts <= keys,
                "keys",
                format!("`unique` puts each key once, but there are {puts} puts and {keys} keys"),
            )?;
        }
        let is_skewed = matches!(self.pattern, Pattern::Zipf | Pattern::HotCold | Pattern::Exponential);
        check_popularity_life(self.popularity_life, is_skewed, self.rate.is_some())?;
        require_within("hot_share", self.hot_share.get(), 1e-9..=1.0)?;
        check_zipf_exponent(self.zipf_exponent)
    }
}

impl Source for KeyValue {
    fn demand(&self) -> Demand {
        let mut demand = Demand::new(Interface::KeyValue);
        let (rows, key_bytes) = (self.key_count(), self.key_size.0);
        demand.preload = self.preload.then(|| Preload { rows, key_bytes, value_bytes: self.value_size.mean_bytes() });
        let is_overwritten = self.put_share() > 1e-9 && !self.inserts();
        demand.families =
            self.parsed_families.iter().map(|family| family.described(key_bytes, is_overwritten)).collect();
        demand
    }

    fn timing(&self) -> Timing {
        arrivals::timing(self.rate)
    }

    fn rhythm(&self) -> Rhythm {
        self.offered().rhythm(self.batch)
    }

    fn requests(&self) -> Option<u64> {
        Some(self.requests)
    }

    fn start(&self, seed: u64) -> Box<dyn Workload + '_> {
        Box::new(Requests::new(self.clone(), self, &Setting::default(), seed))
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
        let are_all_new = self.pattern == Pattern::Unique && !self.preload;
        Self {
            parsed_families: self.parsed_families.iter().map(|family| family.shrunk(miniature, are_all_new)).collect(),
            rate: self.rate.map(|rate| rate * miniature.machine_share),
            popularity_life: self.popularity_life.map(|life| miniature.period(life)),
            requests: u64::MAX,
            ..self.clone()
        }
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
        Box::new(Requests::new(self.shrunk(&setting.miniature), self, setting, seed))
    }
}
