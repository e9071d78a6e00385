//! Checks a scenario's `[workload]` table.

mod long_run;
mod mix;

use std::path::{Path, PathBuf};

use long_run::Endless;
use mix::Mix;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use stacksim_core::{
    Chains, Demand, Interface, Objects, Pace, Shape, Share, Time, WarmUp, Workload,
    config::{ConfigError, KeyHelp, Keys, describe_keys, parse_keys, require, require_within, to_keys, unknown_name},
    long_run::{Ongoing, Rhythm},
};
use stacksim_traces::{
    Capacity, Timing, Trace, TraceCache, TraceError, TraceInfo, WorkloadError, WriteError, read_ycsb,
};

use crate::{
    generators,
    shaping::{Sampled, SpedUp},
    source::Source,
};

/// The keys that every workload takes.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct CommonKeys {
    /// Several workloads to run on the one stack, each a table like this one with a `name`. Without arrival times, they
    /// take turns in one closed loop, as often as each one's `weight` says.
    #[serde(skip_serializing)]
    #[schemars(extend("x-unit" = "list of tables"))]
    mix: Option<Vec<Keys>>,
    /// A generator's name, in place of `trace`.
    generator: Option<String>,
    /// `timed`: requests arrive on schedule. `paced`: the gaps are kept, but the rest slides later while `depth` are
    /// outstanding. `think`: each completion is followed by its pause. `closed`: `depth` are always outstanding.
    /// Left out, it follows from the times that the workload has.
    replay: Option<Replay>,
    /// The requests outstanding, in any replay but a timed one. Left out it is 1, or a generator's threads or streams.
    depth: Option<u32>,
    /// `auto` gives the figures of a system that has long been running this workload. A number of requests or a
    /// duration starts it new, and leaves that much out of every figure.
    warmup: WarmUpKey,
    /// Divides the gaps between requests. Left out it is 1.
    speed: Option<f64>,
    /// Keeps this share of the data, and scales caches and devices to match. Left out, a long run chooses it, and
    /// otherwise it is 1.
    sample: Option<Share>,
}

const COMMON_KEYS: [&str; 7] = ["mix", "generator", "replay", "depth", "warmup", "speed", "sample"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Replay {
    Timed,
    Paced,
    Think,
    Closed,
}

/// Nothing for `auto`.
#[derive(Clone, Copy, Default, JsonSchema)]
#[schemars(with = "Value", extend("x-unit" = "auto, count or duration"))]
struct WarmUpKey(Option<WarmUp>);

const AUTO: &str = "auto";

impl<'de> Deserialize<'de> for WarmUpKey {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        match value.as_f64().filter(|count| *count >= 0.0 && count.fract() == 0.0) {
            Some(count) => Ok(Self(Some(WarmUp::Requests(count as u64)))),
            None if value.as_str().is_some_and(|text| text.eq_ignore_ascii_case(AUTO)) => Ok(Self(None)),
            None => Time::deserialize(value).map(|end| Self(Some(WarmUp::Until(end)))).map_err(|error| {
                serde::de::Error::custom(format!("{error}. It can also be \"{AUTO}\", or a number of requests"))
            }),
        }
    }
}

impl Serialize for WarmUpKey {
    /// A duration keeps its unit, or it could not be told from a count.
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            None => serializer.serialize_str(AUTO),
            Some(WarmUp::Requests(count)) => serializer.serialize_u64(count),
            Some(WarmUp::Until(end)) => serializer.collect_str(&format_args!("{} s", end.s())),
        }
    }
}

/// The keys of each kind of workload: those of `any`, those of a `trace`, and each generator's.
pub fn describe_workloads() -> Vec<(&'static str, Vec<KeyHelp>)> {
    let generators = generators::all().into_iter().map(|generator| (generator.name, (generator.describe)()));
    [("any", describe_keys::<CommonKeys>()), ("trace", Trace::describe_keys())].into_iter().chain(generators).collect()
}

/// `table`, laid over the keys of the YCSB file that it names.
fn with_ycsb_keys(table: &Keys, folder: &Path, warnings: &mut Vec<String>) -> Result<Keys, TraceError> {
    let is_kv = table.get("generator").and_then(Value::as_str).is_some_and(|name| name.eq_ignore_ascii_case("kv"));
    let Some(file) = table.get("ycsb").and_then(Value::as_str).filter(|_| is_kv) else { return Ok(table.clone()) };
    let mut keys = read_ycsb(&folder.join(file), warnings)?;
    if keys.contains_key("rate") || table.contains_key("rate") {
        keys.shift_remove("depth");
    }
    keys.extend(table.clone());
    Ok(keys)
}

/// A checked workload. A trace has been read through once, so every line of it is known to be good.
pub struct WorkloadPlan {
    common: CommonKeys,
    source: Box<dyn Source>,
    pace: Pace,
    /// Whether the sample is still to be taken from the source's requests.
    is_filtered: bool,
    shape: Shape,
    warnings: Vec<String>,
}

impl WorkloadPlan {
    /// Plans the `[workload]` table. `folder_of` gives the folder that the paths under a key are relative to.
    pub fn new(table: &Keys, folder_of: &dyn Fn(&str) -> PathBuf) -> Result<Self, WorkloadError> {
        Self::sharing(table, folder_of, &TraceCache::default())
    }

    /// As [`WorkloadPlan::new`], but a trace that is in `traces` is not read again.
    pub fn sharing(
        table: &Keys,
        folder_of: &dyn Fn(&str) -> PathBuf,
        traces: &TraceCache,
    ) -> Result<Self, WorkloadError> {
        let mut warnings = Vec::new();
        let table = &with_ycsb_keys(table, &folder_of("ycsb"), &mut warnings)?;
        let common_table = table.clone().into_iter().filter(|(key, _)| COMMON_KEYS.contains(&key.as_str()));
        let mut common: CommonKeys = parse_keys(&common_table.collect(), &[])?;
        let mut source: Box<dyn Source> = match (&common.mix, &common.generator) {
            (Some(parts), generator) => {
                let stray = table
                    .keys()
                    .find(|key| !COMMON_KEYS.contains(&key.as_str()))
                    .map(String::as_str)
                    .or(generator.as_ref().map(|_| "generator"));
                require(stray.is_none(), stray.unwrap_or_default(), "belongs in one part of the `mix`")?;
                Box::new(Mix::new(parts, common.warmup.0.is_none(), &folder_of("mix"), traces)?)
            }
            (None, Some(name)) => {
                require(!table.contains_key("trace"), "trace", "a workload has a `trace` or a `generator`, not both")?;
                let unknown =
                    || unknown_name("generator", name, generators::all().into_iter().map(|generator| generator.name));
                let generator =
                    generators::all().into_iter().rfind(|generator| generator.name.eq_ignore_ascii_case(name));
                let plan = generator.ok_or_else(|| ConfigError::new("generator", unknown()))?.plan;
                plan(table, &COMMON_KEYS, folder_of)?
            }
            (None, None) => Box::new(Trace::new(table, &COMMON_KEYS, &folder_of("trace"), traces)?),
        };
        let pace = common.resolve_pace(source.as_ref(), &mut warnings)?;
        let is_counted = !matches!(common.warmup.0, Some(WarmUp::Until(_))) || source.preparing_requests() == 0;
        require(is_counted, "warmup", "must be a number of requests, since this workload builds its tree first")?;
        let own_requests = source.requests().map(|requests| requests - source.preparing_requests());
        if let (Some(WarmUp::Requests(warm_up)), Some(requests)) = (common.warmup.0, own_requests) {
            let message = format!("{warm_up} requests leave none of the workload's {requests} to measure");
            require(warm_up < requests, "warmup", message)?;
        }
        if common.warmup.0.is_none() {
            source.prepare_for_long_run()?;
        }
        let share = common.resolve_shaping(source.as_ref(), &mut warnings)?;
        let is_filtered = share < 1.0 && !source.take_sample(share);
        Ok(Self { common, source, pace, is_filtered, shape: Shape::default(), warnings })
    }

    /// What the workload asks of a stack.
    pub fn demand(&self) -> Demand {
        let mut demand = self.source.demand();
        demand.sample = self.common.sample.filter(|_| self.endless().is_none()).unwrap_or(demand.sample);
        demand
    }

    /// The workload without end, if it is to be measured in the long run.
    pub fn ongoing(&self) -> Option<impl Ongoing + '_> {
        self.endless()
    }

    fn endless(&self) -> Option<Endless<'_>> {
        self.source.ongoing().filter(|_| self.common.warmup.0.is_none()).map(|source| Endless { plan: self, source })
    }

    /// The share of the data that the scenario wants simulated, if it says.
    pub fn sample(&self) -> Option<Share> {
        self.common.sample
    }

    /// Adapts the workload to a stack that can address `capacity_bytes`, a limit set by `layer`, or refuses that stack.
    pub fn fit(&mut self, shape: Shape, layer: &str) -> Result<(), ConfigError> {
        self.shape = shape;
        let unscaled = |bytes: u64| {
            if self.is_filtered { (bytes as f64 / self.demand().sample.get()).ceil() as u64 } else { bytes }
        };
        self.source.fit(shape.capacity_bytes.map(|bytes| Capacity { bytes: unscaled(bytes), layer }))
    }

    /// The requests, from the first.
    pub fn start(&self, seed: u64) -> Box<dyn Workload + '_> {
        self.sped_up(if self.is_filtered { Box::new(self.sampled(seed)) } else { self.source.start(seed) })
    }

    fn sped_up<'a>(&self, inner: Box<dyn Workload + 'a>) -> Box<dyn Workload + 'a> {
        match self.common.speed.filter(|&speed| speed != 1.0) {
            Some(speed) => Box::new(SpedUp { inner, speed }),
            None => inner,
        }
    }

    fn sampled(&self, seed: u64) -> Sampled<'_> {
        let demand = self.demand();
        Sampled::new(self.source.start(seed), demand.interface, demand.sample.get(), seed, self.shape)
    }

    fn reach_bytes(&self) -> u64 {
        self.source.reach_bytes()
    }

    /// The distinct bytes that all of it reads and writes, unless it has keys or does not know its addresses yet.
    pub fn footprint_bytes(&self, seed: u64, traces: &TraceCache) -> Result<Option<u64>, TraceError> {
        let interface = self.demand().interface;
        if interface == Interface::KeyValue || interface == Interface::Block && self.reach_bytes() == 0 {
            return Ok(None);
        }
        let key = format!("{seed} {} {:?}", self.digest(), self.resolved_table());
        let bytes = traces.footprint_bytes(key, self.source.start(seed))?;
        // A generator that makes its own sample shows only that.
        Ok(Some((bytes as f64 / if self.is_filtered { 1.0 } else { self.demand().sample.get() }) as u64))
    }

    /// Saves its requests as a native trace, and returns how many there are.
    pub fn save(&self, seed: u64, out: &Path) -> Result<u64, WriteError> {
        let kind = (self.demand().interface, self.source.timing());
        stacksim_traces::save(self.start(seed), kind, self.warnings(), &self.source.files(), out)
    }

    /// What a saved trace cannot hold, and how to make up for it.
    pub fn unsaved_warnings(&self, seed: u64) -> Vec<String> {
        let (timing, mut keys) = (self.source.timing(), Vec::new());
        let (name, depth, is_usual) = match self.pace {
            Pace::Paced { depth } => ("paced", depth, false),
            Pace::Think { depth } => ("think", depth, true),
            Pace::Closed { depth } => ("closed", depth, timing == Timing::None),
            _ => ("timed", 1, true),
        };
        keys.extend((!is_usual).then(|| format!("`replay = \"{name}\"`")));
        keys.extend((depth > 1).then(|| format!("`depth = {depth}`")));
        keys.extend(match self.warm_up(seed) {
            WarmUp::Requests(0) => None,
            warm_up => Some(format!("`warmup = {}`", serde_json::json!(WarmUpKey(Some(warm_up))))),
        });
        let advice = format!("A trace holds only requests. Replay this one with {}.", keys.join(" and "));
        let preload =
            self.demand().preload.map(|_| "A trace cannot hold preloaded rows, so its store starts empty.".into());
        let families = (self.demand().families.len() > 1).then(|| {
            "A trace numbers column families, and holds a request for all of a row's families as one for a single value."
                .into()
        });
        (!keys.is_empty()).then_some(advice).into_iter().chain(preload).chain(families).collect()
    }

    /// When to issue them.
    pub fn pace(&self) -> Pace {
        self.pace
    }

    /// How its rate varies.
    pub fn rhythm(&self) -> Rhythm {
        let has_times = matches!(self.pace, Pace::Timed | Pace::Paced { .. });
        if has_times { self.source.rhythm().sped_up(self.common.speed.unwrap_or(1.0)) } else { Rhythm::default() }
    }

    /// Which to leave out of the figures.
    pub fn warm_up(&self, seed: u64) -> WarmUp {
        let warm_up = self.common.warmup.0.unwrap_or(WarmUp::Requests(0));
        let WarmUp::Requests(count) = warm_up else { return warm_up };
        let count = count.saturating_add(self.source.preparing_requests());
        if !self.is_filtered {
            return WarmUp::Requests(count);
        }
        // The count is of the whole workload's requests, so that a sample measures the same part of it.
        let (mut sampled, mut objects, mut chains) = (self.sampled(seed), Objects::default(), Chains::default());
        let kept = std::iter::from_fn(|| {
            sampled.next_arrival(&mut objects, &mut chains).ok().flatten().filter(|_| sampled.seen <= count)
        });
        WarmUp::Requests(kept.count() as u64)
    }

    /// How many there are, if that is known.
    pub fn requests(&self) -> Option<u64> {
        self.source.requests().filter(|_| !self.is_filtered)
    }

    /// What was read, if the workload is a trace.
    pub fn trace_info(&self) -> Option<&TraceInfo> {
        self.source.trace().map(Trace::info)
    }

    /// A hash of the requests that it has read from files.
    pub fn digest(&self) -> u128 {
        self.source.digest()
    }

    /// What may mislead about it.
    pub fn warnings(&self) -> Vec<String> {
        self.warnings.iter().cloned().chain(self.source.warnings()).collect()
    }

    /// The table with every default filled in.
    pub fn resolved_table(&self) -> Keys {
        to_keys(&self.common).into_iter().chain(self.source.keys()).collect()
    }
}

impl CommonKeys {
    /// Returns the share of the requests that is kept. A long run keeps them all, on a miniature of that share.
    fn resolve_shaping(&mut self, source: &dyn Source, warnings: &mut Vec<String>) -> Result<f64, ConfigError> {
        let (speed, share) = (*self.speed.get_or_insert(1.0), self.sample.map_or(1.0, Share::get));
        require_within("speed", speed, 1e-6..=1e9)?;
        require(source.timing() != Timing::None || speed == 1.0, "speed", "needs a workload with times")?;
        require_within("sample", share, 1e-6..=1.0)?;
        if self.warmup.0.is_none() && source.ongoing().is_some() {
            return Ok(1.0);
        }
        self.sample = Some(Share::new(share));
        let takes_keys = source.demand().interface == Interface::KeyValue;
        require(
            share == 1.0 || !takes_keys,
            "sample",
            "applies to keys and values only in the long run: leave out `warmup`",
        )?;
        warnings.extend((share < 1.0).then(|| {
            format!(
                "Only {share} of the data was simulated, on caches and devices scaled to match, and counts and bytes \
                 are those of that sample. Hit rates and wear carry over; latency does not, as the devices have less \
                 to do. Other seeds take other samples, and so show the error."
            )
        }));
        Ok(share)
    }

    fn resolve_pace(&mut self, source: &dyn Source, warnings: &mut Vec<String>) -> Result<Pace, ConfigError> {
        let timing = source.timing();
        let replay = *self.replay.get_or_insert(match timing {
            Timing::Arrivals => Replay::Timed,
            Timing::ThinkTimes => Replay::Think,
            Timing::None => Replay::Closed,
        });
        if replay == Replay::Timed && self.depth.is_some() {
            warnings.push(
                "`depth` changes nothing in a timed replay. Set `replay` to \"paced\" or \"closed\" to use it.".into(),
            );
        }
        let depth = *self.depth.get_or_insert(source.clients());
        require_within("depth", depth, 1..=65_536)?;
        let (pace, needed) = match replay {
            Replay::Timed => (Pace::Timed, Timing::Arrivals),
            Replay::Paced => (Pace::Paced { depth }, Timing::Arrivals),
            Replay::Think => (Pace::Think { depth }, Timing::ThinkTimes),
            Replay::Closed => (Pace::Closed { depth }, timing),
        };
        let lacking =
            if needed == Timing::Arrivals { "arrival times: a `time` column or a `rate`" } else { "a `think` column" };
        require(timing == needed, "replay", format!("needs a workload with {lacking}"))?;
        Ok(pace)
    }
}
