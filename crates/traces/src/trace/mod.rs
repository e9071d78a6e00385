//! From trace files to requests: each file is read, the files are merged, and a part is chosen and replayed.

mod file;
mod merge;
mod namespace;
mod record;
mod replay;
mod selection;
mod source;
mod survey;

use std::{fmt, path::PathBuf};

pub(crate) use record::{MAX_ADDRESS, MAX_BLOCK_REQUEST, Names, Paths, Record};
pub(crate) use source::{TraceKeys, TraceSource};
pub use survey::TraceInfo;

use crate::WorkloadError;

/// Something wrong with a trace file.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub struct TraceError {
    path: PathBuf,
    line: Option<u64>,
    cause: String,
}

impl fmt::Display for TraceError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}, line {line}: {}", self.path.display(), self.cause),
            None => write!(f, "{}: {}", self.path.display(), self.cause),
        }
    }
}

/// Reads whole files or globs, merged by time, and says what they hold. `format` overrides detection.
pub fn trace_info(files: &[String], format: Option<&str>) -> Result<(TraceInfo, Vec<String>), WorkloadError> {
    let source = TraceSource::new(TraceKeys::whole(files, format), "".as_ref())?;
    Ok((source.survey.info, source.survey.warnings))
}
