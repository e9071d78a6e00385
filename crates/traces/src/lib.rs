//! Trace files: readers for their formats, their statistics, their replay, and writers.

mod analysis;
mod error;
mod formats;
mod input;
mod inspection;
mod record;
mod text;
mod totals;
mod trace;
mod write;
mod ycsb;

pub use analysis::{CurvePoint, FittedProfile, MissRatioCurve, Pool, Sizes, TraceProfile, VolumeProfile};
pub use error::{TraceError, WorkloadError};
pub use formats::{
    added::{LineFormat, Row, add_format},
    format_names,
};
pub use input::open_text;
pub use inspection::TraceFiles;
pub use record::{MAX_ADDRESS, MAX_BLOCK_REQUEST, Timing};
pub use totals::TraceInfo;
pub use trace::{Capacity, NewData, Trace, TraceCache};
pub use write::{WriteError, put_in_place, save, temporary_beside};
pub use ycsb::read_ycsb;
