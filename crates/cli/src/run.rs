//! One scenario, from its keys to its result.

use std::{fmt::Display, io::Write, ops::ControlFlow, path::Path, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use stacksim_core::{
    Machine, Outcome, RunError, Simulation, StackPlan, Time,
    config::{ConfigError, Registry, parse_keys},
    long_run::{self, Phase, Terms},
};
use stacksim_traces::{TraceCache, TraceInfo, WorkloadError};
use stacksim_workloads::WorkloadPlan;

use crate::{
    Error, Scenario, files, memory,
    scenario::{Input, ScenarioKeys, UsedPreset},
    service_cost::{Costs, ServiceCost},
};

pub(crate) const RESULT_FORMAT: u32 = 1;

/// What `result.json` holds.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunResult {
    /// The version of this layout.
    pub format: u32,
    /// The version of the program.
    pub version: String,
    /// The commit that it was built from, if that is known.
    pub commit: Option<String>,
    /// A hash of what the workload read from files, if it did.
    pub trace_hash: Option<String>,
    /// What `stacksim run` needs to run it again.
    pub input: Option<Input>,
    /// The scenario with every default filled in.
    pub scenario: Value,
    /// What was read, if the workload is a trace.
    pub trace: Option<TraceInfo>,
    /// What it costs over the service life, with replacements, rent and power, if its flash's lifetime is known.
    pub service_cost_usd: Option<f64>,
    /// The parts of that.
    pub service_cost: Option<ServiceCost>,
    /// The figures.
    #[serde(flatten)]
    pub outcome: Outcome,
}

impl RunResult {
    pub(crate) fn load(path: &Path) -> Result<Self, Error> {
        files::read_versioned(path, "a result", RESULT_FORMAT)
    }

    /// A sentence for each of the program and the trace, if it differs between some `results`.
    pub(crate) fn differences(results: &[&Self]) -> Vec<String> {
        let distinct = |of: fn(&Self) -> Option<String>| {
            Vec::from_iter(indexmap::IndexSet::<_>::from_iter(results.iter().filter_map(|own| of(own))))
        };
        let programs =
            distinct(|own| Some(format!("{} ({})", own.version, own.commit.as_deref().unwrap_or("commit unknown"))));
        let hashes = distinct(|own| own.trace_hash.as_deref().map(|hash| hash.chars().take(12).collect()));
        let sentences = [
            (programs.len() > 1)
                .then(|| format!("The results come from different builds of stacksim: {}.", programs.join(" and "))),
            (hashes.len() > 1).then(|| {
                format!(
                    "The results are of different traces, or of one that has changed. Their hashes begin {}.",
                    hashes.join(" and ")
                )
            }),
        ];
        sentences.into_iter().flatten().collect()
    }
}

/// Why a scenario cannot run.
pub(crate) enum Fault {
    Key(ConfigError),
    /// The layer of this name ran out of room.
    Full(String, Error),
    Other(Error),
}

impl Fault {
    /// In a line, for a table.
    pub fn summary(&self) -> String {
        match self {
            Self::Key(error) => crate::scenario::fault_title(error),
            Self::Full(_, error) | Self::Other(error) => {
                error.to_string().split_whitespace().collect::<Vec<_>>().join(" ")
            }
        }
    }

    pub fn into_error(self, scenario: &Scenario) -> Error {
        match self {
            Self::Key(error) => scenario.refuse(&error),
            Self::Full(_, error) | Self::Other(error) => error,
        }
    }
}

impl From<RunError> for Fault {
    fn from(error: RunError) -> Self {
        match &error {
            RunError::Failed { path, is_full: true, .. } => {
                Self::Full(path.rsplit('/').next().unwrap_or(path).into(), error.into())
            }
            _ => Self::Other(error.into()),
        }
    }
}

impl From<WorkloadError> for Fault {
    fn from(error: WorkloadError) -> Self {
        match error {
            WorkloadError::Config(error) => Self::Key(error.within(&["workload"])),
            WorkloadError::Trace(error) => Self::Other(Error::Input(error.to_string())),
        }
    }
}

/// How far a run has come.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Progress {
    /// That of a long run.
    pub phase: Option<Phase>,
    /// The requests issued so far, and their total if it is known.
    pub issued: u64,
    pub total: Option<u64>,
}

/// Can stop the run.
pub(crate) type OnProgress<'a> = &'a mut dyn FnMut(Progress) -> ControlFlow<()>;

/// Where there is no terminal to draw on, progress goes to standard error line by line.
pub(crate) fn log_progress(elapsed: Duration, what: impl Display) {
    _ = writeln!(std::io::stderr(), "{:6.1} s  {what}", elapsed.as_secs_f64());
}

/// A scenario whose keys and trace have been checked.
pub(crate) struct Plan<'r> {
    keys: ScenarioKeys,
    machine: Machine,
    costs: Costs,
    input: Input,
    pub workload: WorkloadPlan,
    stack: StackPlan<'r>,
    pub presets: Vec<UsedPreset>,
    /// Whether a run that is stopped gives the results so far.
    pub keeps_partial: bool,
    /// See [`Terms::proven_divisor`].
    pub proven_divisor: Option<f64>,
}

impl<'r> Plan<'r> {
    pub fn new(registry: &'r Registry, scenario: &Scenario, traces: &TraceCache) -> Result<Self, Fault> {
        let mut keys = scenario.keys().map_err(Fault::Key)?;
        let mut presets = scenario.expand_preset_files(registry, &mut keys.layers).map_err(Fault::Key)?;
        let workload = WorkloadPlan::sharing(&keys.workload, &|key| scenario.folder_of(&["workload", key]), traces)?;
        let mut demand = workload.demand();
        let machine = parse_keys(&keys.machine, &[]).map_err(|error| Fault::Key(error.within(&["machine"])))?;
        demand.machine = machine;
        let costs = parse_keys(&keys.costs, &[]).and_then(|costs: Costs| costs.check().map(|()| costs));
        let costs = costs.map_err(|error| Fault::Key(error.within(&["costs"])))?;
        // It takes a pass over the whole workload, so it is measured only for a layer that asks.
        if keys.layers.values().any(|table| table.get("footprint_share").is_some()) {
            demand.footprint_bytes = workload.footprint_bytes(keys.seed, traces).map_err(WorkloadError::from)?;
        }
        let plan = |layers| StackPlan::new(registry, &keys.stack.0, layers, &demand).map_err(Fault::Key);
        let mut stack = plan(&keys.layers)?;
        let used = stack.resolved_tables();
        presets.retain(|preset| used.contains_key(&preset.layer));
        if keys.design.is_some() {
            // The tables that it leaves unused are another design's, and call for no warning.
            stack = plan(&keys.layers.clone().into_iter().filter(|(name, _)| used.contains_key(name)).collect())?;
        }
        memory::check_room(stack.idle_memory_bytes()).map_err(Fault::Key)?;
        let input = scenario.input(registry).map_err(Fault::Key)?;
        Ok(Self { keys, machine, costs, input, workload, stack, presets, keeps_partial: false, proven_divisor: None })
    }

    /// The scenario with every default filled in.
    pub fn resolved(&self) -> Value {
        json!({
            "format": self.keys.format,
            "design": self.keys.design,
            "stack": self.keys.stack,
            "seed": self.keys.seed,
            "service_life": self.keys.service_life,
            "effort": self.keys.effort,
            "request_samples": self.keys.request_samples,
            "machine": self.machine,
            "costs": self.costs,
            "workload": self.workload.resolved_table(),
            "layers": self.stack.resolved_tables(),
        })
    }

    pub fn warnings(&self) -> &[String] {
        self.stack.warnings()
    }

    pub fn unpriced_devices(&self) -> Vec<&str> {
        self.stack.unpriced_devices()
    }

    pub fn is_priced(&self) -> bool {
        self.stack.cost_usd() > 0.0 || self.is_rented()
    }

    /// What it costs to buy, and the least that it can cost over its service life.
    pub fn least_costs_usd(&self) -> [f64; 2] {
        [self.stack.cost_usd(), self.costs.least_usd(&self.stack, self.keys.service_life)]
    }

    pub fn log_latencies(&mut self, folder: &Path) {
        let folder = folder.to_owned();
        self.stack.log_latencies(move || crate::report::latencies::LatencyFile::log(&folder));
    }

    pub fn estimates(&self) -> &[String] {
        &self.keys.estimates.0
    }

    /// Its result, from that of a scenario that differs only in prices and in the power of the layer `redrawn`.
    pub fn repriced(&self, mut result: RunResult, redrawn: Option<(&str, f64)>) -> RunResult {
        let outcome = &mut result.outcome;
        self.stack.reprice(outcome, redrawn);
        result.service_cost = self.costs.estimate(outcome, &self.stack, self.keys.service_life);
        RunResult {
            service_cost_usd: result.service_cost.as_ref().map(ServiceCost::total_usd),
            scenario: self.resolved(),
            input: Some(self.input.clone()),
            ..result
        }
    }

    pub fn is_rented(&self) -> bool {
        self.stack.rent_usd_per_month() > 0.0
    }

    /// The workload as the stack would get it.
    pub fn into_fitted_workload(mut self) -> Result<WorkloadPlan, Fault> {
        build(&self.stack, self.keys.seed, &mut self.workload)?;
        Ok(self.workload)
    }

    pub fn run(mut self, on_progress: OnProgress<'_>) -> Result<RunResult, Fault> {
        let simulation = build(&self.stack, self.keys.seed, &mut self.workload)?;
        let workload = &self.workload;
        // A zone takes its data once. Only the application could say what it resets, and when.
        let outcome = match workload.ongoing().filter(|_| simulation.shape().zone_bytes.is_none()) {
            Some(ongoing) => {
                drop(simulation);
                let on_progress =
                    &mut |phase, issued| on_progress(Progress { phase: Some(phase), issued, total: None });
                long_run::run(&self.stack, &ongoing, &self.terms(), on_progress)
            }
            None => self.run_once(simulation, on_progress),
        };
        let mut outcome = outcome?;
        outcome.warnings.extend(self.presets.iter().filter_map(UsedPreset::warning).chain(workload.warnings()));
        outcome.warnings.extend(unmerged_warning(workload.trace_info(), &outcome));
        outcome.warnings.extend(short_trace_warning(workload.trace_info(), &outcome));
        let service_cost = self.costs.estimate(&mut outcome, &self.stack, self.keys.service_life);
        Ok(RunResult {
            format: RESULT_FORMAT,
            version: env!("CARGO_PKG_VERSION").into(),
            commit: option_env!("STACKSIM_COMMIT").map(String::from),
            trace_hash: Some(workload.digest()).filter(|&digest| digest != 0).map(|digest| format!("{digest:032x}")),
            input: Some(self.input.clone()),
            scenario: self.resolved(),
            trace: workload.trace_info().cloned(),
            service_cost_usd: service_cost.as_ref().map(ServiceCost::total_usd),
            service_cost,
            outcome,
        })
    }

    fn terms(&self) -> Terms {
        let mut terms = Terms::new(self.keys.seed, self.keys.service_life);
        terms.effort = self.keys.effort;
        terms.divisor = self.workload.sample().map(|share| share.get().recip());
        (terms.request_samples, terms.keeps_partial) = (self.keys.request_samples as usize, self.keeps_partial);
        terms.proven_divisor = self.proven_divisor;
        terms
    }

    /// From a new stack to the workload's end.
    fn run_once(&self, simulation: Simulation<'_>, on_progress: OnProgress<'_>) -> Result<Outcome, RunError> {
        let (workload, seed) = (&self.workload, self.keys.seed);
        let on_progress = &mut |issued| on_progress(Progress { phase: None, issued, total: workload.requests() });
        let simulation = simulation.sampling_requests(self.keys.request_samples as usize);
        let simulation = simulation.rehearsed(|| workload.start(seed), workload.pace(), on_progress)?;
        let simulation = simulation.by_hour(workload.rhythm().day);
        let simulation = if self.keeps_partial { simulation.keeping_partial() } else { simulation };
        simulation.run(workload.start(seed).as_mut(), workload.pace(), workload.warm_up(seed), on_progress)
    }
}

/// Builds the stack, and fits the workload to it.
fn build<'p>(stack: &'p StackPlan<'p>, seed: u64, workload: &mut WorkloadPlan) -> Result<Simulation<'p>, Fault> {
    let simulation = Simulation::new(stack, seed).map_err(Fault::Key)?;
    workload.fit(simulation.shape(), simulation.capacity_owner()).map_err(WorkloadError::from)?;
    Ok(simulation)
}

/// Linux merges neighbouring requests after they are queued, and a disk is far slower without that.
fn unmerged_warning(trace: Option<&TraceInfo>, outcome: &Outcome) -> Option<String> {
    let has = |models: &[&str]| {
        outcome.layers.iter().find(|(_, layer)| layer.instances > 0 && models.contains(&&*layer.model))
    };
    let (disk, _) = has(&["hdd", "smr"]).filter(|_| {
        has(&["scheduler"]).is_none() && trace.and_then(|trace| trace.events.as_deref()) == Some("queued")
    })?;
    Some(format!(
        "The trace's queued events reach {disk} with no scheduler above it to merge them, so it gets more and smaller \
         requests than the real disk did. Put `scheduler` above it, or set `events = \"issued\"` in [workload]."
    ))
}

/// A long run takes a trace's rate to be the lasting one. A trace of one day ends with its last request, a little sooner.
fn short_trace_warning(trace: Option<&TraceInfo>, outcome: &Outcome) -> Option<String> {
    let has_lifetime = outcome.long_run.is_some() && outcome.flash_lifetime_years.is_some();
    let duration =
        Time::from_s_f64(trace?.duration_s.filter(|&seconds| has_lifetime && seconds < 0.99 * Time::DAY.s())?);
    Some(format!(
        "The flash lifetime takes the load of the trace's {duration} to go on day and night. Record a whole day for \
         the daily cycle."
    ))
}

/// Checks and simulates a scenario. `on_progress` hears the requests issued so far, and their total if it is known.
pub fn run(
    registry: &Registry,
    scenario: &Scenario,
    on_progress: &mut dyn FnMut(u64, Option<u64>),
) -> Result<RunResult, Error> {
    let mut report = |progress: Progress| {
        on_progress(progress.issued, progress.total);
        ControlFlow::Continue(())
    };
    let result = Plan::new(registry, scenario, &TraceCache::default()).and_then(|plan| plan.run(&mut report));
    result.map_err(|fault| fault.into_error(scenario))
}
