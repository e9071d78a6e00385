//! The whole stacksim command line, with a layer, a policy, a generator and a trace format of its own.

mod backup;
mod extents;
mod short_runs;
mod throttle;

use stacksim_models::cache::Admission;

fn main() -> std::process::ExitCode {
    let mut registry = stacksim_models::registry();
    registry.add_model::<throttle::Throttle>("throttle");
    registry.add_policy::<dyn Admission, short_runs::ShortRuns>("short-runs");
    stacksim_workloads::add_generator::<backup::Backup>("backup");
    stacksim_traces::add_format::<extents::Extents>();
    stacksim::main(&registry)
}
