//! Several workloads on one stack, merged by time, or in a closed loop by their weights.

use std::path::{Path, PathBuf};

use serde_json::Value;
use stacksim_core::{
    Arrival, Bytes, Chain, Chains, Demand, Flags, Interface, Miniature, Objects, Op, Pace, Time, Workload,
    config::{ConfigError, Keys, require},
    long_run::{Nature, Ongoing, Rhythm, Setting, Sizes},
};
use stacksim_traces::{Capacity, MAX_ADDRESS, Timing, TraceCache, WorkloadError};

use super::{WorkloadPlan, long_run::Endless};
use crate::source::Source;

/// The keys that only the whole mix has.
const WHOLE_KEYS: [&str; 5] = ["replay", "depth", "warmup", "sample", "mix"];
/// Each part's addresses begin at a multiple of this.
const ALIGNMENT_BYTES: u64 = 1 << 20;
const SHRUNK_ALIGNMENT_BYTES: u64 = 64 << 10;

struct Part {
    name: String,
    plan: WorkloadPlan,
    start_bytes: u64,
    /// Nothing for a part with arrival times.
    weight: Option<f64>,
}

pub(super) struct Mix {
    parts: Vec<Part>,
    reach_bytes: u64,
    is_long_run: bool,
}

impl Mix {
    pub fn new(tables: &[Keys], is_long_run: bool, folder: &Path, traces: &TraceCache) -> Result<Self, WorkloadError> {
        require((1..=256).contains(&tables.len()), "mix", "must have from 1 to 256 workloads")?;
        let mut mix = Self { parts: Vec::new(), reach_bytes: 0, is_long_run };
        for (index, table) in tables.iter().enumerate() {
            mix.add(table.clone(), folder, traces).map_err(|error| match error {
                WorkloadError::Config(error) => error.within(&["mix", &index.to_string()]).into(),
                other => other,
            })?;
        }
        Ok(mix)
    }

    fn add(&mut self, mut table: Keys, folder: &Path, traces: &TraceCache) -> Result<(), WorkloadError> {
        WHOLE_KEYS.iter().try_for_each(|key| {
            require(!table.contains_key(*key), key, "belongs to the whole [workload], not to one part of its mix")
        })?;
        let wraps = table.get("fit").and_then(Value::as_str).is_some_and(|fit| fit.eq_ignore_ascii_case("wrap"));
        require(!wraps, "fit", "a part of a mix cannot wrap. Save it wrapped with `trace generate`, and mix that")?;
        let name = table.shift_remove("name").map_or(format!("part-{}", self.parts.len() + 1), |name| {
            name.as_str().map_or(name.to_string(), String::from)
        });
        let weight =
            table.shift_remove("weight").map(|weight| weight.as_f64().filter(|weight| (1e-9..1e9).contains(weight)));
        let weight = weight
            .map(|weight| weight.ok_or_else(|| ConfigError::new("weight", "must be a number above zero")))
            .transpose()?;
        table.extend((!self.is_long_run).then(|| ("warmup".to_owned(), 0.into())));
        let mut plan = WorkloadPlan::sharing(&table, &|_| folder.into(), traces)?;
        plan.fit(Default::default(), "")?;
        let (key, own) = (if table.contains_key("trace") { "trace" } else { "generator" }, plan.demand());
        let is_timed = plan.pace() == Pace::Timed;
        require(!is_timed || weight.is_none(), "weight", "is for a closed loop, and this part has arrival times")?;
        let is_alike = self.parts.iter().all(|part| part.weight.is_none() == is_timed)
            && plan.source.timing() != Timing::ThinkTimes;
        require(
            is_alike,
            key,
            "either every part of a mix has arrival times (a `time` column or a `rate`), or none has any times",
        )?;
        for earlier in self.parts.iter().map(|part| part.plan.demand()) {
            require(
                earlier.interface == own.interface,
                key,
                format!("gives {}, but the mix's first part gives {}", own.interface, earlier.interface),
            )?;
            let agree = self.is_long_run || earlier.preload.zip(own.preload).is_none_or(|(a, b)| a == b);
            let names = |demand: &Demand| Vec::from_iter(demand.families.iter().map(|family| family.name.clone()));
            require(
                names(&earlier) == names(&own),
                "families",
                "the parts share one store, so they must have the same",
            )?;
            require(agree, "preload", "the parts share one store, so those that preload it must have the same rows")?;
        }
        let start_bytes =
            if own.interface == Interface::Block { self.reach_bytes.next_multiple_of(ALIGNMENT_BYTES) } else { 0 };
        self.reach_bytes = start_bytes + plan.reach_bytes();
        require(self.reach_bytes <= MAX_ADDRESS.0, key, "the parts together have too many addresses")?;
        self.parts.push(Part { name, plan, start_bytes, weight: (!is_timed).then(|| weight.unwrap_or(1.0)) });
        Ok(())
    }
}

impl Source for Mix {
    fn demand(&self) -> Demand {
        self.parts.iter().map(|part| part.plan.demand()).fold(self.parts[0].plan.demand(), joined)
    }

    fn timing(&self) -> Timing {
        if self.parts[0].weight.is_some() { Timing::None } else { Timing::Arrivals }
    }

    fn clients(&self) -> u32 {
        self.parts.iter().filter(|part| part.weight.is_some()).count().max(1) as u32
    }

    fn rhythm(&self) -> Rhythm {
        self.parts.iter().map(|part| part.plan.rhythm()).fold(Rhythm::default(), Rhythm::joined)
    }

    fn requests(&self) -> Option<u64> {
        self.parts.iter().try_fold(0, |sum: u64, part| sum.checked_add(part.plan.requests()?))
    }

    fn fit(&mut self, capacity: Option<Capacity<'_>>) -> Result<(), ConfigError> {
        let Some(Capacity { bytes, layer }) = capacity.filter(|_| self.demand().interface == Interface::Block) else {
            return Ok(());
        };
        let message = format!(
            "its parts, laid end to end, reach {}, beyond the capacity of {layer}, {}",
            Bytes(self.reach_bytes),
            Bytes(bytes)
        );
        require(self.reach_bytes <= bytes, "mix", message)
    }

    fn start(&self, seed: u64) -> Box<dyn Workload + '_> {
        let streams = self.parts.iter().enumerate().map(|(index, part)| Stream {
            name: &part.name,
            start_bytes: part.start_bytes,
            requests: part.plan.start(seed_of_part(seed, index)),
            next: None,
            chain: None,
            weight: part.weight,
            taken: 0.0,
        });
        Box::new(Merged { streams: streams.collect(), inside_call: None })
    }

    fn ongoing(&self) -> Option<&dyn Ongoing> {
        self.parts.iter().all(|part| part.plan.endless().is_some()).then_some(self)
    }

    fn keys(&self) -> Keys {
        let table = |part: &Part| {
            let own = part.plan.resolved_table().into_iter().filter(|(key, _)| !WHOLE_KEYS.contains(&key.as_str()));
            Value::Object(
                [("name".into(), part.name.clone().into())]
                    .into_iter()
                    .chain(part.weight.map(|weight| ("weight".into(), weight.into())))
                    .chain(own)
                    .collect(),
            )
        };
        Keys::from_iter([("mix".into(), self.parts.iter().map(table).collect())])
    }

    fn warnings(&self) -> Vec<String> {
        self.parts
            .iter()
            .flat_map(|part| part.plan.warnings().into_iter().map(|warning| format!("{}: {warning}", part.name)))
            .collect()
    }

    fn reach_bytes(&self) -> u64 {
        self.reach_bytes
    }

    fn files(&self) -> Vec<PathBuf> {
        self.parts.iter().flat_map(|part| part.plan.source.files()).collect()
    }

    fn digest(&self) -> u128 {
        self.parts.iter().fold(0, |digest, part| digest.rotate_left(1) ^ part.plan.digest())
    }
}

/// The store holds the rows of the part that has the most.
fn joined(mut all: Demand, own: Demand) -> Demand {
    all.nodes = all.nodes.max(own.nodes);
    if own.preload.map(|preload| preload.rows) > all.preload.map(|preload| preload.rows) {
        (all.preload, all.families) = (own.preload, own.families);
    }
    all
}

fn seed_of_part(seed: u64, index: usize) -> u64 {
    seed.wrapping_add((index as u64) << 32)
}

impl Part {
    fn start_bytes_in(&self, miniature: &Miniature) -> u64 {
        (self.start_bytes as f64 / miniature.divisor) as u64 / SHRUNK_ALIGNMENT_BYTES * SHRUNK_ALIGNMENT_BYTES
    }
}

impl Mix {
    fn endless_parts(&self) -> impl Iterator<Item = (&Part, Endless<'_>)> {
        self.parts.iter().filter_map(|part| Some((part, part.plan.endless()?)))
    }
}

/// Every part goes on at its own rate, whichever would have ended first.
impl Ongoing for Mix {
    fn nature(&self, stack: &Sizes, service_life: Time) -> Nature {
        let none = Nature { is_divisible: true, ..Nature::steady(Pace::Timed, 0) };
        self.endless_parts().map(|(_, part)| part.nature(stack, service_life)).fold(none, |all, own| Nature {
            least_requests: all.least_requests.saturating_add(own.least_requests),
            least_time: all.least_time.max(own.least_time),
            grows: all.grows || own.grows,
            is_guessed: all.is_guessed || own.is_guessed,
            is_divisible: all.is_divisible && own.is_divisible,
            ..all
        })
    }

    fn shrink(&self, miniature: &mut Miniature, stack: &Sizes) -> Option<Demand> {
        let (blank, mut demands) = (*miniature, Vec::new());
        miniature.life_divisor = 1.0;
        for (part, endless) in self.endless_parts() {
            let mut own = blank;
            demands.push(endless.shrink(&mut own, stack)?);
            miniature.life_divisor = miniature.life_divisor.max(own.life_divisor);
            miniature.kept_bytes = miniature.kept_bytes.saturating_add(own.kept_bytes);
            miniature.file_bytes = miniature.file_bytes.max(own.file_bytes);
            miniature.data_bytes = own.data_bytes.map(|bytes| part.start_bytes_in(&blank) + bytes);
            miniature.stays_in_place = own.stays_in_place;
        }
        demands.into_iter().reduce(joined)
    }

    fn start(&self, seed: u64, setting: &Setting) -> Box<dyn Workload + '_> {
        let streams = self.endless_parts().enumerate().map(|(index, (part, endless))| {
            let (mut own, start_bytes) = (setting.clone(), part.start_bytes_in(&setting.miniature));
            own.capacity_bytes = setting.capacity_bytes.map(|bytes| bytes.saturating_sub(start_bytes));
            let requests = endless.requests(seed_of_part(seed, index), &own);
            Stream { name: &part.name, start_bytes, requests, next: None, chain: None, weight: part.weight, taken: 0.0 }
        });
        Box::new(Merged { streams: streams.collect(), inside_call: None })
    }
}

struct Stream<'a> {
    name: &'a str,
    start_bytes: u64,
    requests: Box<dyn Workload + 'a>,
    /// `Some(None)` once it has ended.
    next: Option<Option<Arrival>>,
    chain: Option<Chain>,
    weight: Option<f64>,
    /// In a closed loop, its requests so far over its weight.
    taken: f64,
}

struct Merged<'a> {
    streams: Vec<Stream<'a>>,
    /// The stream whose client call is not yet whole.
    inside_call: Option<usize>,
}

impl Workload for Merged<'_> {
    fn next_arrival(&mut self, objects: &mut Objects, chains: &mut Chains) -> Result<Option<Arrival>, String> {
        for stream in self.streams.iter_mut().filter(|stream| stream.next.is_none()) {
            stream.next = Some(stream.requests.next_arrival(objects, chains)?);
        }
        let waiting = self.streams.iter().enumerate().filter_map(|(index, stream)| Some((index, stream.next??)));
        let turn = |&(index, arrival): &(usize, Arrival)| {
            (self.inside_call != Some(index), self.streams[index].taken.to_bits(), arrival.time)
        };
        let Some((index, mut arrival)) = waiting.min_by_key(turn) else {
            return Ok(None);
        };
        let (stream, request) = (&mut self.streams[index], &mut arrival.request);
        (stream.next, stream.taken) = (None, stream.taken + stream.weight.map_or(0.0, f64::recip));
        self.inside_call = request.flags.contains(Flags::BATCH_CONTINUES).then_some(index);
        if !matches!(request.op, Op::Flush | Op::Control(_)) {
            request.offset += stream.start_bytes;
        }
        if request.chain == Chain::USER {
            request.chain = *stream.chain.get_or_insert_with(|| chains.activity(stream.name));
        }
        Ok(Some(arrival))
    }
}
