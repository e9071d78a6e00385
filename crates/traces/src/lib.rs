//! Workloads: readers for trace formats, statistics of a trace, and generators.

mod analysis;
mod formats;
mod generators;
mod input;
mod plan;
mod shaping;
mod source;
mod text;
mod trace;
mod write;

pub use analysis::{CurvePoint, MissRatioCurve, Sizes, TraceProfile, VolumeProfile};
pub use formats::format_names;
pub use plan::{WorkloadError, WorkloadPlan, describe_workloads};
pub use trace::{TraceCache, TraceError, TraceFiles, TraceInfo};
pub use write::{WriteError, put_in_place, temporary_beside};
