//! Clients that only look at files.

use rand::RngExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Arrival, Chain, Chains, Control, Demand, Interface, Miniature, Object, ObjectId, Objects, Op, Pace, Request, Time,
    Workload,
    config::{ConfigError, Keys, require_within, to_keys},
    long_run::{Nature, Ongoing, Setting, Sizes},
    random::{self, Stream},
};
use stacksim_traces::Timing;

use super::{
    Generator,
    arrivals::{self, Arrivals, Clock, Load},
};
use crate::source::Source;

/// No file system keeps more than this for an empty file.
const MOST_METADATA_BYTES: u64 = 4096;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Lookups {
    /// How many lookups there are, each of a random file. A long run measures at least this many.
    requests: u64,
    /// The files, which exist before the run. The default is the Giraffa article's.
    files: u32,
    /// The name of their directory. Left out, they lie in the root.
    directory: Option<String>,
    /// Whether a lookup opens its file and closes it, which makes two requests. Otherwise it asks for its status.
    open: bool,
    /// Whether all caches are dropped before each, under the activity `drop-caches`.
    cold: bool,
    /// Lookups a second. Left out, the loop is closed at `depth`.
    rate: Option<f64>,
    /// The gaps between arrivals at a `rate`.
    arrivals: Arrivals,
}

impl Default for Lookups {
    fn default() -> Self {
        let arrivals = Arrivals::default();
        Self { requests: 100_000, files: 10_000, directory: None, open: false, cold: false, rate: None, arrivals }
    }
}

impl Lookups {
    fn client(&self, lookups: u64, seed: u64) -> Client<'_> {
        Client {
            keys: self,
            files: Vec::new(),
            left: lookups,
            ops: Vec::new().into_iter(),
            current: (ObjectId::ROOT, Time::ZERO),
            clock: Clock::new(
                &Load { arrivals: self.arrivals, rate_per_s: self.rate, ..Load::default() },
                Default::default(),
                seed,
            ),
            random: random::stream(seed, "workload/lookups"),
        }
    }

    fn ops(&self) -> Vec<Op> {
        let drop = self.cold.then_some(Op::Control(Control::DropCaches));
        drop.into_iter().chain([Op::Stat]).chain(self.open.then_some(Op::Close)).collect()
    }
}

impl Generator for Lookups {
    fn resolve(&mut self) -> Result<(), ConfigError> {
        require_within("files", self.files, 1..=20_000_000)?;
        arrivals::check_rate(self.rate, self.requests)
    }
}

impl Source for Lookups {
    fn demand(&self) -> Demand {
        Demand::new(Interface::File)
    }

    fn timing(&self) -> Timing {
        arrivals::timing(self.rate)
    }

    fn requests(&self) -> Option<u64> {
        self.requests.checked_mul(self.ops().len() as u64)
    }

    fn start(&self, seed: u64) -> Box<dyn Workload + '_> {
        Box::new(self.client(self.requests, seed))
    }

    fn ongoing(&self) -> Option<&dyn Ongoing> {
        Some(self)
    }

    fn keys(&self) -> Keys {
        to_keys(self)
    }
}

/// The files hold no data, so they stay as they are in a miniature, and caches keep room for their names.
impl Ongoing for Lookups {
    fn nature(&self, _: &Sizes, _: Time) -> Nature {
        Nature::steady(Pace::Timed, Source::requests(self).unwrap_or(u64::MAX))
    }

    fn shrink(&self, miniature: &mut Miniature, _: &Sizes) -> Option<Demand> {
        (miniature.kept_bytes, miniature.life_divisor) = (u64::from(self.files) * MOST_METADATA_BYTES, 1.0);
        Some(self.demand())
    }

    fn start(&self, seed: u64, _: &Setting) -> Box<dyn Workload + '_> {
        Box::new(self.client(u64::MAX, seed))
    }
}

struct Client<'a> {
    keys: &'a Lookups,
    files: Vec<ObjectId>,
    left: u64,
    /// What is left of the present lookup, and its file and time.
    ops: std::vec::IntoIter<Op>,
    current: (ObjectId, Time),
    clock: Clock,
    random: Stream,
}

impl Workload for Client<'_> {
    fn next_arrival(&mut self, objects: &mut Objects, chains: &mut Chains) -> Result<Option<Arrival>, String> {
        if self.files.is_empty() {
            let directory = self.keys.directory.as_deref().map(|name| Object::directory(ObjectId::ROOT, name));
            let directory = directory.map_or(ObjectId::ROOT, |directory| objects.add(directory.pre_existing(0)));
            let file = |number: u32| objects.add(Object::file(directory, format!("{number:08}")).pre_existing(0));
            self.files = (0..self.keys.files).map(file).collect();
        }
        if self.ops.len() == 0 && self.left > 0 {
            let file = self.files[self.random.random_range(0..self.keys.files) as usize];
            (self.left, self.ops, self.current) =
                (self.left - 1, self.keys.ops().into_iter(), (file, self.clock.next_call(1)));
        }
        Ok(self.ops.next().map(|op| {
            let request = match op {
                Op::Control(_) => Request::new(op, 0, 0, chains.activity("drop-caches")),
                _ => Request::new(op, 0, 0, Chain::USER).on(self.current.0),
            };
            Arrival { request, time: self.current.1 }
        }))
    }
}
