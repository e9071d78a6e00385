//! Finds how far a scenario's load can grow while its study's requirements hold.

use rayon::prelude::*;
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
const SLICE_PRECISION: f64 = 1.2;
/// Two loads that are meant to end the search are this share of the precision apart.
const FINAL_SPAN_SHARE: f64 = 0.9;
const FACTORS: [f64; 2] = [1.0 / 64.0, 4096.0];

/// Hears of each multiple of the load that was tried, and why it missed if it did.
pub(crate) type OnTrial<'a> = &'a (dyn Fn(f64, Option<&str>) + Sync);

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
#[derive(Clone, Default)]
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

    fn nodes(&self) -> Option<u64> {
        self.resolved["layers"].as_object()?.values().find_map(|keys| keys["nodes"].as_u64()).filter(|&nodes| nodes > 1)
    }

    /// The same cluster once it has recovered from the loss of a machine, or why there is none. Nothing if it is no cluster.
    pub fn with_machine_down(&self) -> Option<Result<Self, String>> {
        let (layers, nodes) = (self.resolved["layers"].as_object()?, self.nodes()?);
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
        let (fields, flaw) = (Fields::comparable(&result), Flaw::of(&result.outcome, &self.study));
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

    /// Runs today's load. Its figures are shown, so they are those of `run`. Later runs only decide which way to go.
    fn begin<'s>(&'s self, on_trial: OnTrial<'s>) -> Result<Search<'s>, Error> {
        let today = self.attempt(1.0, None)?;
        on_trial(1.0, today.miss.as_deref());
        let asks_only_latency = self.study.requirements().all(|(_, own)| own.left.contains("latency"));
        let (holds, misses) =
            if today.miss.is_none() { (Some(today.clone()), None) } else { (None, Some(today.clone())) };
        let proven_divisor = today.slice_divisor.filter(|_| asks_only_latency);
        Ok(Search { question: self, on_trial, proven_divisor, today, holds, misses, runs: 1 })
    }

    /// The headroom of the whole cluster, and of `degraded`. `on_trial` hears of the trials of each.
    pub fn answer(
        &self,
        degraded: Option<&Self>,
        on_trial: [OnTrial<'_>; 2],
    ) -> Result<(Headroom, Option<Headroom>), Error> {
        let (whole, down) =
            rayon::join(|| self.begin(on_trial[0]), || degraded.map(|own| own.begin(on_trial[1])).transpose());
        let (mut whole, mut down) = (whole?, down?);
        whole.close_in()?;
        if let Some(down) = &mut down {
            down.start_from(&whole)?;
            down.close_in()?;
        }
        Ok((whole.into_headroom(), down.map(Search::into_headroom)))
    }
}

/// The highest load that is known to hold, and the lowest that is known not to.
struct Search<'a> {
    question: &'a Question<'a>,
    on_trial: OnTrial<'a>,
    proven_divisor: Option<f64>,
    today: Trial,
    holds: Option<Trial>,
    misses: Option<Trial>,
    runs: u32,
}

impl Search<'_> {
    fn precision(&self) -> f64 {
        if self.today.slice_divisor.is_some() { SLICE_PRECISION } else { PRECISION }
    }

    fn close_in(&mut self) -> Result<(), Error> {
        let mut round = 0;
        while let factors @ [_, ..] = &self.next_factors(round)[..] {
            self.attempt(factors)?;
            round += 1;
        }
        Ok(())
    }

    /// Fewer machines bear no more than all do, and probably their share of that.
    fn start_from(&mut self, whole: &Self) -> Result<(), Error> {
        let (Some(holds), Some(misses), None) = (&whole.holds, &whole.misses, &self.misses) else { return Ok(()) };
        if holds.factor >= 1.0 {
            let (nodes, step) = (whole.question.nodes().unwrap_or(1) as f64, self.precision().powf(FINAL_SPAN_SHARE));
            let high = holds.factor * (step.sqrt() * (nodes - 1.0) / nodes).min(1.0);
            self.misses = Some(misses.clone());
            self.attempt(&Vec::from_iter([high / step, high].into_iter().filter(|&factor| factor > 1.0)))?;
        }
        Ok(())
    }

    /// Tries ascending `factors` side by side.
    fn attempt(&mut self, factors: &[f64]) -> Result<(), Error> {
        let attempt = |&factor: &f64| {
            let trial = self.question.attempt(factor, self.proven_divisor)?;
            (self.on_trial)(factor, trial.miss.as_deref());
            Ok(trial)
        };
        let trials: Vec<Result<Trial, Error>> = factors.par_iter().map(attempt).collect();
        self.runs += trials.len() as u32;
        for trial in trials {
            let trial = trial?;
            if trial.miss.is_some() {
                self.misses = Some(trial);
                break;
            }
            self.holds = Some(trial);
        }
        Ok(())
    }

    /// Two at a time on any machine, so that each gives the same answer. They grow to where the busiest thing would be
    /// nearly full, and then close in. Latency is smooth in the load, so every other pair stands on both sides of where a
    /// line between the two ends meets the limit.
    fn next_factors(&self, round: u32) -> Vec<f64> {
        let mut factors = match (&self.holds, &self.misses) {
            (Some(low), Some(high)) => {
                let span = (high.factor / low.factor).ln();
                let step = FINAL_SPAN_SHARE * self.precision().ln() / span;
                let by_line = low.strain.zip(high.strain).map(|(low, high)| low.ln() / (low.ln() - high.ln()));
                let shares = match by_line.filter(|share| (0.0..=1.0).contains(share) && round.is_multiple_of(2)) {
                    _ if span <= self.precision().ln() => vec![],
                    _ if step >= 0.5 => vec![0.5],
                    Some(share) if step < 1.0 / 3.0 => {
                        let first = (share - step / 2.0).clamp(step, 1.0 - 2.0 * step);
                        vec![first, first + step]
                    }
                    _ => vec![1.0 / 3.0, 2.0 / 3.0],
                };
                Vec::from_iter(shares.into_iter().map(|share| low.factor * (span * share).exp()))
            }
            (Some(low), None) if low.factor < FACTORS[1] => {
                let growth = low.busiest.as_ref().map_or(4.0, |busiest| 0.8 / busiest.1).clamp(1.5, 16.0);
                [growth.sqrt(), growth].map(|growth| (low.factor * growth).min(FACTORS[1])).into()
            }
            (None, Some(high)) if high.factor > FACTORS[0] => vec![high.factor / 4.0, high.factor / 2.0],
            _ => vec![],
        };
        factors.dedup();
        factors
    }

    fn into_headroom(self) -> Headroom {
        let figure = |field: &str| (field.to_owned(), self.today.fields.get(field));
        let factor = self.holds.as_ref().map_or(0.0, |trial| trial.factor);
        let (busiest, utilisation) = self.holds.and_then(|trial| trial.busiest).unzip();
        Headroom {
            factor,
            limit: self.misses.and_then(|trial| trial.miss),
            busiest,
            utilisation,
            today: self.question.study.requirements().map(|(_, own)| figure(own.left)).collect(),
            runs: self.runs,
            warnings: self.today.warnings,
        }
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
