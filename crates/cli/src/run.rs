//! One scenario, from its keys to its result.

use serde::Serialize;
use serde_json::json;
use stacksim_core::{Outcome, Simulation, StackPlan, config::Registry};
use stacksim_traces::{TraceInfo, WorkloadError, WorkloadPlan};

use crate::{Error, Scenario};

const RESULT_FORMAT: u32 = 1;

/// What `result.json` holds.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct RunResult {
    /// The version of this layout.
    pub format: u32,
    /// The version of the program.
    pub version: &'static str,
    /// The scenario with every default filled in.
    pub scenario: serde_json::Value,
    /// What was read, if the workload is a trace.
    pub trace: Option<TraceInfo>,
    /// The figures.
    #[serde(flatten)]
    pub outcome: Outcome,
}

/// Checks and simulates a scenario. `on_progress` hears the requests issued so far, and their total if it is known.
pub fn run(
    registry: &Registry,
    scenario: &Scenario,
    on_progress: &mut dyn FnMut(u64, Option<u64>),
) -> Result<RunResult, Error> {
    let refuse_workload = |error: WorkloadError| match error {
        WorkloadError::Config(error) => scenario.refuse(&error.within(&["workload"])),
        WorkloadError::Trace(error) => Error::Input(error.to_string()),
    };
    let keys = scenario.keys()?;
    let mut workload =
        WorkloadPlan::new(&keys.workload, &|key| scenario.folder_of(&["workload", key])).map_err(refuse_workload)?;
    let stack = StackPlan::new(registry, &keys.stack.0, &keys.layers, &workload.demand())
        .map_err(|error| scenario.refuse(&error))?;
    let simulation = Simulation::new(&stack, keys.seed).map_err(|error| scenario.refuse(&error))?;
    let simulation = simulation.sampling_requests(keys.request_samples as usize);
    workload
        .fit(simulation.shape().capacity_bytes, simulation.capacity_owner())
        .map_err(|error| refuse_workload(error.into()))?;

    let mut requests = workload.start(keys.seed);
    let mut report_progress = |issued| on_progress(issued, workload.requests());
    let mut outcome = simulation.run(requests.as_mut(), workload.pace(), workload.warm_up(), &mut report_progress)?;
    outcome.warnings.extend(workload.warnings());
    Ok(RunResult {
        format: RESULT_FORMAT,
        version: env!("CARGO_PKG_VERSION"),
        scenario: json!({
            "stack": keys.stack,
            "seed": keys.seed,
            "request_samples": keys.request_samples,
            "workload": workload.resolved_table(),
            "layers": stack.resolved_tables(),
        }),
        trace: workload.trace_info().cloned(),
        outcome,
    })
}
