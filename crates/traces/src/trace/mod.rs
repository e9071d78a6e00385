//! From trace files to requests: each file is read, the files are merged, and a part is chosen and replayed.

mod file;
mod merge;
mod namespace;
mod record;
mod replay;
mod selection;
mod source;
mod spool;
mod survey;

use std::path::Path;

pub(crate) use record::{MAX_ADDRESS, MAX_BLOCK_REQUEST, Names, Paths, Record};
pub(crate) use source::{TraceKeys, TraceSource};
use survey::Survey;
pub use survey::TraceInfo;

use crate::WorkloadError;

/// Something wrong with a trace file.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct TraceError(String);

impl TraceError {
    #[cold]
    fn new(path: &Path, line: Option<u64>, cause: String) -> Self {
        Self(format!("{}{}: {cause}", path.display(), line.map(|line| format!(", line {line}")).unwrap_or_default()))
    }
}

/// Reads whole files or globs, merged by time, and says what they hold. `format` overrides detection.
pub fn trace_info(files: &[String], format: Option<&str>) -> Result<(TraceInfo, Vec<String>), WorkloadError> {
    let keys = TraceKeys::whole(files, format);
    let survey = Survey::of(&keys.files("".as_ref())?, &keys, false)?;
    Ok((survey.info, survey.warnings))
}
