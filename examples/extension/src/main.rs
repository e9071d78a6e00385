//! The whole stacksim command line, with a layer and a policy of its own.

mod short_runs;
mod throttle;

use stacksim_models::cache::Admission;

fn main() -> std::process::ExitCode {
    let mut registry = stacksim_models::registry();
    registry.add_model::<throttle::Throttle>("throttle");
    registry.add_policy::<dyn Admission, short_runs::ShortRuns>("short-runs");
    stacksim::main(&registry)
}
