//! Workloads: generators, mixes, and the plan that turns a scenario's `[workload]` table into requests.

mod generators;
mod plan;
mod recorded;
mod shaping;
mod source;

pub use generators::{FolderOf, Generator, add_generator};
pub use plan::{WorkloadPlan, describe_workloads};
pub use source::Source;
