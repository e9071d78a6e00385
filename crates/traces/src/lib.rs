//! Workloads: readers for trace formats, statistics of a trace, and generators.

mod analysis;
mod error;
mod formats;
mod generators;
mod input;
mod plan;
mod record;
mod shaping;
mod source;
mod text;
mod trace;
mod trace_files;
mod trace_info;
mod write;

pub use analysis::{CurvePoint, MissRatioCurve, Sizes, TraceProfile, VolumeProfile};
pub use error::{TraceError, WorkloadError};
pub use formats::format_names;
pub use plan::{WorkloadPlan, describe_workloads};
pub use trace::TraceCache;
pub use trace_files::TraceFiles;
pub use trace_info::TraceInfo;
pub use write::{WriteError, put_in_place, temporary_beside};
