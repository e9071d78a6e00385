//! One scenario, from its keys to its result.

use std::{ops::ControlFlow, path::Path};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use stacksim_core::{
    Outcome, Simulation, StackPlan, Time,
    config::{ConfigError, Registry},
};
use stacksim_traces::{TraceCache, TraceInfo, WorkloadError, WorkloadPlan};

use crate::{Error, Scenario, files, scenario::ScenarioKeys};

pub(crate) const RESULT_FORMAT: u32 = 1;

/// What `result.json` holds.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunResult {
    /// The version of this layout.
    pub format: u32,
    /// The version of the program.
    pub version: String,
    /// The scenario with every default filled in.
    pub scenario: Value,
    /// What was read, if the workload is a trace.
    pub trace: Option<TraceInfo>,
    /// The purchase price, and that of the flash that wears out within the service life.
    pub service_cost_usd: f64,
    /// The figures.
    #[serde(flatten)]
    pub outcome: Outcome,
}

impl RunResult {
    pub(crate) fn load(path: &Path) -> Result<Self, Error> {
        files::read_versioned(path, "a result", RESULT_FORMAT)
    }
}

/// Why a scenario cannot run.
pub(crate) enum Fault {
    Key(ConfigError),
    Other(Error),
}

impl Fault {
    /// In a line, for a table.
    pub fn summary(&self) -> String {
        match self {
            Self::Key(error) => crate::scenario::fault_title(error),
            Self::Other(error) => error.to_string().split_whitespace().collect::<Vec<_>>().join(" "),
        }
    }

    pub fn into_error(self, scenario: &Scenario) -> Error {
        match self {
            Self::Key(error) => scenario.refuse(&error),
            Self::Other(error) => error,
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

/// A scenario whose keys and trace have been checked.
pub(crate) struct Plan<'r> {
    keys: ScenarioKeys,
    pub workload: WorkloadPlan,
    stack: StackPlan<'r>,
    preset_warnings: Vec<String>,
    /// Whether a run that is stopped gives the results so far.
    pub keeps_partial: bool,
}

impl<'r> Plan<'r> {
    pub fn new(registry: &'r Registry, scenario: &Scenario, traces: &TraceCache) -> Result<Self, Fault> {
        let mut keys = scenario.keys().map_err(Fault::Key)?;
        let preset_warnings = scenario.expand_preset_files(&mut keys.layers).map_err(Fault::Key)?;
        let workload = WorkloadPlan::sharing(&keys.workload, &|key| scenario.folder_of(&["workload", key]), traces)?;
        let mut demand = workload.demand();
        // It takes a pass over the whole workload, so it is measured only for a layer that asks.
        if keys.layers.values().any(|table| table.get("footprint_share").is_some()) {
            demand.footprint_bytes = workload.footprint_bytes(keys.seed, traces).map_err(WorkloadError::from)?;
        }
        let stack = StackPlan::new(registry, &keys.stack.0, &keys.layers, &demand).map_err(Fault::Key)?;
        Ok(Self { keys, workload, stack, preset_warnings, keeps_partial: false })
    }

    /// The scenario with every default filled in.
    pub fn resolved(&self) -> Value {
        json!({
            "format": self.keys.format,
            "stack": self.keys.stack,
            "seed": self.keys.seed,
            "service_life": self.keys.service_life,
            "request_samples": self.keys.request_samples,
            "workload": self.workload.resolved_table(),
            "layers": self.stack.resolved_tables(),
        })
    }

    pub fn warnings(&self) -> &[String] {
        self.stack.warnings()
    }

    /// The workload as the stack would get it.
    pub fn into_fitted_workload(mut self) -> Result<WorkloadPlan, Fault> {
        build(&self.stack, self.keys.seed, &mut self.workload)?;
        Ok(self.workload)
    }

    /// `on_progress` hears the requests issued so far, and their total if it is known. It can stop the run.
    pub fn run(mut self, on_progress: &mut dyn FnMut(u64, Option<u64>) -> ControlFlow<()>) -> Result<RunResult, Fault> {
        let simulation = build(&self.stack, self.keys.seed, &mut self.workload)?;
        let simulation = simulation.sampling_requests(self.keys.request_samples as usize);
        let workload = &self.workload;
        let (mut requests, total) = (workload.start(self.keys.seed), workload.requests());
        let on_progress = &mut |issued| on_progress(issued, total);
        let outcome = simulation.rehearsed(|| workload.start(self.keys.seed), workload.pace(), on_progress).and_then(
            |simulation| {
                let simulation = if self.keeps_partial { simulation.keeping_partial() } else { simulation };
                simulation.run(requests.as_mut(), workload.pace(), workload.warm_up(self.keys.seed), on_progress)
            },
        );
        let mut outcome = outcome.map_err(|error| Fault::Other(error.into()))?;
        outcome.warnings.extend(self.preset_warnings.iter().cloned().chain(workload.warnings()));
        outcome.warnings.extend(unmerged_warning(workload.trace_info(), &outcome));
        Ok(RunResult {
            format: RESULT_FORMAT,
            version: env!("CARGO_PKG_VERSION").into(),
            scenario: self.resolved(),
            trace: workload.trace_info().cloned(),
            service_cost_usd: service_cost_usd(&outcome, self.keys.service_life),
            outcome,
        })
    }
}

/// Builds the stack, and fits the workload to it.
fn build<'p>(stack: &'p StackPlan<'p>, seed: u64, workload: &mut WorkloadPlan) -> Result<Simulation<'p>, Fault> {
    let simulation = Simulation::new(stack, seed).map_err(Fault::Key)?;
    workload.fit(simulation.shape().capacity_bytes, simulation.capacity_owner()).map_err(WorkloadError::from)?;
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

/// A layer that wears out is bought again, whole, each time that its shortest-lived instance does.
fn service_cost_usd(outcome: &Outcome, service_life: Time) -> f64 {
    let costs = outcome.layers.values().map(|layer| {
        let lifetime_years =
            layer.stats.get("lifetime_years").and_then(|stat| stat.value()).filter(|&years| years > 0.0);
        layer.cost_usd * lifetime_years.map_or(1.0, |years| (service_life.s() / Time::YEAR.s() / years).ceil().max(1.0))
    });
    costs.sum()
}

/// Checks and simulates a scenario. `on_progress` hears the requests issued so far, and their total if it is known.
pub fn run(
    registry: &Registry,
    scenario: &Scenario,
    on_progress: &mut dyn FnMut(u64, Option<u64>),
) -> Result<RunResult, Error> {
    let mut report = |issued, total| {
        on_progress(issued, total);
        ControlFlow::Continue(())
    };
    let result = Plan::new(registry, scenario, &TraceCache::default()).and_then(|plan| plan.run(&mut report));
    result.map_err(|fault| fault.into_error(scenario))
}
