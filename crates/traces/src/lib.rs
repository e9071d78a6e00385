//! Workloads: readers for trace formats, statistics of a trace, and generators.

mod formats;
mod generators;
mod plan;
mod shaping;
mod source;
mod text;
mod trace;

pub use formats::format_names;
pub use plan::{WorkloadError, WorkloadPlan, describe_workloads};
pub use trace::{TraceCache, TraceError, TraceInfo, trace_info};
