//! Finds how far a scenario's load can grow while its study's requirements hold.

use serde::Serialize;
use serde_json::Value;
use stacksim_core::{
    Outcome,
    config::{ConfigError, Registry, parse_keys, require},
};
use stacksim_traces::TraceCache;

use crate::{
    Error, Scenario,
    report::{labels::metric_name, text},
    run::{Fault, Plan},
    sweep::{analysis::Flaw, fields::Fields, quantity::Unit, study::Study},
};

/// The search ends once a load that holds and one that does not are this near.
const PRECISION: f64 = 1.03;
/// Where a few machines stand for a cluster the figures are no more exact than this, and a run can take a minute.
const SLICE_PRECISION: f64 = 1.1;
const FACTORS: [f64; 2] = [1.0 / 64.0, 4096.0];

#[derive(Serialize)]
pub(crate) struct Headroom {
    /// The most that the load was seen to be multiplied by. It is 0 if no load will do.
    pub factor: f64,
    /// What happens just beyond it, unless nothing does at any load that is tried.
    pub limit: Option<String>,
    /// What is busiest at that load, and how busy.
    pub busiest: Option<String>,
    pub utilisation: Option<f64>,
    /// Each required figure under today's load.
    pub today: serde_json::Map<String, Value>,
    pub runs: u32,
    pub warnings: Vec<String>,
}

/// One run.
#[derive(Default)]
struct Trial {
    factor: f64,
    /// The divisor of its miniature, if a few machines stood for a cluster.
    slice_divisor: Option<f64>,
    miss: Option<String>,
    /// The highest of the required latencies, as a multiple of its limit.
    strain: Option<f64>,
    busiest: Option<(String, f64)>,
    fields: Fields,
    warnings: Vec<String>,
}

pub(crate) struct Question<'a> {
    registry: &'a Registry,
    scenario: Scenario,
    traces: &'a TraceCache,
    pub study: Study,
    /// The setting that carries the load, and its value today.
    load: (&'static str, f64),
    resolved: Value,
}

impl<'a> Question<'a> {
    pub fn new(registry: &'a Registry, scenario: Scenario, traces: &'a TraceCache) -> Result<Self, Error> {
        let resolved = Plan::new(registry, &scenario, traces).map_err(|fault| fault.into_error(&scenario))?.resolved();
        let (workload, layers) = (
            &resolved["workload"],
            resolved["layers"].as_object().into_iter().flat_map(|layers| layers.keys().cloned()),
        );
        let read = || {
            let message = "has no rate that could grow. Give it a `rate`, or a trace with arrival times";
            require(workload["replay"] == "timed" || workload["replay"] == "paced", "workload", message)?;
            let whole: Study = parse_keys(&scenario.table("study")?, &[]).map_err(|error| error.within(&["study"]))?;
            let study = Study { require: whole.require, ..Study::default() };
            study
                .check(&[])
                .and_then(|()| study.check_fields(&Vec::from_iter(layers)))
                .map_err(|error| error.within(&["study"]))?;
            Ok::<_, ConfigError>(study)
        };
        let study = read().map_err(|error| scenario.refuse(&error))?;
        let by_speed = ("workload.speed", workload["speed"].as_f64().unwrap_or(1.0));
        let load = workload["rate"].as_f64().map_or(by_speed, |rate| ("workload.rate", rate));
        Ok(Self { registry, scenario, traces, study, load, resolved })
    }

    /// The same cluster once it has recovered from the loss of a machine, or why there is none. Nothing if it is no cluster.
    pub fn with_machine_down(&self) -> Option<Result<Self, String>> {
        let layers = self.resolved["layers"].as_object()?;
        let nodes = layers.values().find_map(|keys| keys["nodes"].as_u64()).filter(|&nodes| nodes > 1)?;
        let mut scenario = self.scenario.clone();
        for (name, keys) in layers {
            for key in ["nodes", "servers"].into_iter().filter(|&key| keys[key] == nodes) {
                scenario.vary(&format!("layers.{name}.{key}"), (nodes - 1).into()).ok()?;
            }
            // The others take on its regions.
            keys["regions"].as_u64().map(|regions| scenario.vary(&format!("layers.{name}.regions"), regions.into()));
        }
        let planned = Plan::new(self.registry, &scenario, self.traces).map(drop).map_err(|fault| fault.summary());
        Some(planned.and_then(|()| Self::new(self.registry, scenario, self.traces).map_err(|error| error.to_string())))
    }

    fn attempt(&self, factor: f64, proven_divisor: Option<f64>) -> Result<Trial, Error> {
        let mut scenario = self.scenario.clone();
        scenario.vary(self.load.0, (self.load.1 * factor).into()).map_err(Error::Failed)?;
        let run = |mut plan: Plan<'_>| {
            plan.proven_divisor = proven_divisor;
            plan.run(&mut |_| std::ops::ControlFlow::Continue(()))
        };
        let result = match Plan::new(self.registry, &scenario, self.traces).and_then(run) {
            Err(Fault::Full(layer, _)) if factor > 1.0 => {
                return Ok(Trial { factor, miss: Some(format!("{layer} runs out of room")), ..Trial::default() });
            }
            result => result.map_err(|fault| fault.into_error(&scenario))?,
        };
        let slice = result.outcome.long_run.as_ref().filter(|own| own.machine_share < 1.0 && own.reached);
        let (fields, flaw) = (Fields::of(&result), Flaw::of(&result.outcome, &self.study));
        let figures = Vec::from_iter(
            self.study.requirements().map(|(_, own)| (fields.number(own.left), own.limit().unwrap_or(f64::NAN), own)),
        );
        let missed =
            figures.iter().find(|(own, limit, condition)| !own.is_some_and(|own| condition.holds_for(own, *limit)));
        let ceilings = figures.iter().filter(|own| own.2.is_ceiling() && own.2.left.ends_with("_s"));
        Ok(Trial {
            factor,
            slice_divisor: slice.map(|long_run| long_run.scale.recip().round()),
            strain: ceilings
                .filter_map(|(own, limit, _)| Some((*own)? / limit))
                .reduce(f64::max)
                .filter(|_| flaw.is_none()),
            miss: match flaw {
                Some(Flaw::Saturated(layer)) => Some(format!("{layer} cannot keep up")),
                Some(Flaw::Fills(layer, seconds)) => Some(format!("{layer} is full after {}", text::duration(seconds))),
                Some(Flaw::Inconclusive) => {
                    Some("the run reaches no steady state, so the stack may be overloaded".into())
                }
                Some(Flaw::FailsRequests) => Some("some requests fail".into()),
                None => missed.map(|(own, _, condition)| {
                    let own = text::figure(Unit::of_field(condition.left), *own);
                    format!("the {} is {own}", metric_name(condition.left))
                }),
            },
            busiest: busiest(&result.outcome),
            warnings: result.outcome.warnings,
            fields,
        })
    }

    /// `on_trial` hears of each multiple of the load that was tried, and why it missed if it did.
    pub fn answer(&self, on_trial: &(dyn Fn(f64, Option<&str>) + Sync)) -> Result<Headroom, Error> {
        let attempt =
            |factor, divisor| self.attempt(factor, divisor).inspect(|trial| on_trial(factor, trial.miss.as_deref()));
        // Today's figures are shown, so they are those of `run`. The other runs only decide which way to go.
        let today = attempt(1.0, None)?;
        let proven_divisor = today.slice_divisor;
        let required = self.study.requirements().map(|(_, own)| (own.left.to_owned(), today.fields.get(own.left)));
        let (figures, warnings, mut runs) = (required.collect(), today.warnings.clone(), 1);
        let (mut holds, mut misses) = if today.miss.is_none() { (Some(today), None) } else { (None, Some(today)) };
        while let Some(factor) = next_factor(holds.as_ref(), misses.as_ref(), runs) {
            let trial = attempt(factor, proven_divisor)?;
            let end = if trial.miss.is_none() { &mut holds } else { &mut misses };
            *end = Some(trial);
            runs += 1;
        }
        let factor = holds.as_ref().map_or(0.0, |trial| trial.factor);
        let (busiest, utilisation) = holds.and_then(|trial| trial.busiest).unzip();
        Ok(Headroom {
            factor,
            limit: misses.and_then(|trial| trial.miss),
            busiest,
            utilisation,
            today: figures,
            runs,
            warnings,
        })
    }
}

fn busiest(outcome: &Outcome) -> Option<(String, f64)> {
    let layers = outcome.layers.iter().filter_map(|(name, layer)| Some((name.clone(), layer.utilisation?)));
    let shared = outcome
        .machines
        .iter()
        .flat_map(|own| [("machines.cores", own.core_utilisation), ("machines.links", own.link_utilisation)]);
    let shared = shared.filter_map(|(name, share)| Some((metric_name(name).replace("machines", "the"), share?)));
    layers.chain(shared).max_by(|a, b| a.1.total_cmp(&b.1)).filter(|busiest| busiest.1 > 0.0)
}

/// It grows to where the busiest thing would be nearly full, and then closes in. Latency is smooth in the load, so every
/// other try goes where a line between the two ends meets the limit.
fn next_factor(holds: Option<&Trial>, misses: Option<&Trial>, runs: u32) -> Option<f64> {
    match (holds, misses) {
        (Some(low), Some(high)) => {
            let span = (high.factor / low.factor).ln();
            let by_line = low.strain.zip(high.strain).map(|(low, high)| low.ln() / (low.ln() - high.ln()));
            let share = by_line.filter(|share| (0.0..=1.0).contains(share) && !runs.is_multiple_of(3)).unwrap_or(0.5);
            let precision = if low.slice_divisor.is_some() { SLICE_PRECISION } else { PRECISION };
            let least = (0.9 * precision.ln() / span).min(0.5);
            (span > precision.ln()).then(|| low.factor * (span * share.clamp(least, 1.0 - least)).exp())
        }
        (Some(low), None) => {
            let growth = low.busiest.as_ref().map_or(4.0, |busiest| 0.8 / busiest.1).clamp(1.25, 16.0);
            (low.factor < FACTORS[1]).then(|| (low.factor * growth).min(FACTORS[1]))
        }
        (None, high) => high.map(|high| high.factor / 2.0).filter(|&factor| factor >= FACTORS[0]),
    }
}
