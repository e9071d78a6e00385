//! What a workload is like, whatever stack it runs on.

mod fit;
mod profile;
mod reuse;
mod rhythm;
mod runs;

pub(crate) use fit::Fitter;
pub use fit::{FittedProfile, Pool};
pub(crate) use profile::Profiler;
pub use profile::{Sizes, TraceProfile, VolumeProfile};
pub use reuse::{CurvePoint, MissRatioCurve};
pub(crate) use reuse::{DEFAULT_PAGE_BYTES, Reuse};
