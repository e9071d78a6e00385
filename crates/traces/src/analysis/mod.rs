//! What a workload is like, whatever stack it runs on.

mod profile;
mod reuse;

pub(crate) use profile::Profiler;
pub use profile::{Sizes, TraceProfile, VolumeProfile};
pub use reuse::{CurvePoint, MissRatioCurve};
pub(crate) use reuse::{DEFAULT_PAGE_BYTES, Reuse};
