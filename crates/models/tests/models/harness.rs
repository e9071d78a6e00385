use std::sync::LazyLock;

use rand::RngExt;
use serde_json::Value;
use stacksim_core::{random::stream, *};

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;

/// Making it takes longer than most runs.
static REGISTRY: LazyLock<config::Registry> = LazyLock::new(stacksim_models::registry);

pub fn request(op: Op, offset: u64, length: u64) -> Arrival {
    Arrival { request: Request::new(op, offset, length, Chain::USER), time: Time::ZERO }
}

pub fn at_ms(ms: u64, arrival: Arrival) -> Arrival {
    Arrival { time: Time::from_ms(ms), ..arrival }
}

pub fn uniform(op: Op, count: u64, length: u64, span: u64) -> Vec<Arrival> {
    let mut random = stream(1, "test");
    (0..count).map(|_| request(op, random.random_range(0..span / length) * length, length)).collect()
}

pub fn sequential(op: Op, count: u64, length: u64, start: u64) -> Vec<Arrival> {
    (0..count).map(|index| request(op, start + index * length, length)).collect()
}

/// A run of the layers in `tables`, in their order there, but for those that a `flash` or `journal` key names.
pub struct Run {
    pub tables: Value,
    pub demand: Demand,
    pub pace: Pace,
    pub warm_up: u64,
}

impl Run {
    pub fn closed(depth: u32, tables: Value) -> Self {
        Self { tables, demand: Demand::new(Interface::Block), pace: Pace::Closed { depth }, warm_up: 0 }
    }

    pub fn timed(tables: Value) -> Self {
        Self { pace: Pace::Timed, ..Self::closed(1, tables) }
    }

    pub fn after(self, warm_up: u64) -> Self {
        Self { warm_up, ..self }
    }

    pub fn taking(self, interface: Interface) -> Self {
        Self { demand: Demand::new(interface), ..self }
    }

    pub fn of(&self, arrivals: Vec<Arrival>) -> Outcome {
        self.rehearsing(arrivals.clone(), &mut arrivals.into_iter()).unwrap()
    }

    pub fn try_of(&self, workload: &mut dyn Workload) -> Result<Outcome, String> {
        self.rehearsing(Vec::new(), workload)
    }

    fn rehearsing(&self, copy: Vec<Arrival>, workload: &mut dyn Workload) -> Result<Outcome, String> {
        let go_on = &mut |_| std::ops::ControlFlow::Continue(());
        let tables = self.tables.as_object().unwrap();
        let is_beside = |name: &&String| {
            tables
                .values()
                .any(|table| table["flash"] == **name || table["journal"][0] == **name || table["spare"] == **name)
        };
        let stack: Vec<_> = tables.keys().filter(|name| !is_beside(name)).cloned().collect();
        let plan = StackPlan::new(&REGISTRY, &stack, tables, &self.demand).map_err(|error| error.to_string())?;
        let simulation = Simulation::new(&plan, 1).map_err(|error| error.to_string())?.audited();
        simulation
            .rehearsed(|| Box::new(copy.into_iter()), self.pace, go_on)
            .and_then(|simulation| simulation.run(workload, self.pace, WarmUp::Requests(self.warm_up), go_on))
            .map_err(|error| error.to_string())
    }
}

pub fn stat(outcome: &Outcome, layer: &str, name: &str) -> f64 {
    outcome.layers[layer].stats[name].value().unwrap()
}

pub fn written(outcome: &Outcome, layer: &str, cause: &str) -> u64 {
    outcome.layers[layer].outgoing.write_bytes_by_cause.get(cause).copied().unwrap_or(0)
}

pub fn warns(outcome: &Outcome, words: &str) -> bool {
    outcome.warnings.iter().any(|warning| warning.contains(words))
}

/// Gives each request the activity beside it.
pub struct Labelled(pub std::vec::IntoIter<(&'static str, Arrival)>);

impl Workload for Labelled {
    fn next_arrival(&mut self, _: &mut Objects, chains: &mut Chains) -> Result<Option<Arrival>, String> {
        Ok(self.0.next().map(|(activity, mut arrival)| {
            arrival.request.chain = chains.activity(activity);
            arrival
        }))
    }
}

pub fn mean_ms(outcome: &Outcome) -> f64 {
    outcome.workload.latency.all.mean_s.unwrap() * 1e3
}

pub fn max_ms(outcome: &Outcome) -> f64 {
    Time::from_s_f64(outcome.workload.latency.all.max_s.unwrap()).ns() as f64 / 1e6
}

/// `base` with `changes` laid over it.
pub fn with(mut base: Value, changes: Value) -> Value {
    base.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    base
}

#[track_caller]
pub fn assert_near(actual: f64, expected: f64, share: f64) {
    assert!((actual - expected).abs() <= share * expected.abs(), "{actual} is not within {share} of {expected}");
}

/// What `cache` takes of a core for one read or write: 1 us, and a copy at 4 GB/s.
pub fn cache_cpu_ms(bytes: u64) -> f64 {
    (1000 + (bytes + 2) / 4) as f64 / 1e6
}
