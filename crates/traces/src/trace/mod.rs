//! From trace files to requests: each file is read, the files are merged, and a part is chosen and replayed.

mod cache;
mod file;
mod merge;
mod namespace;
mod record;
mod replay;
mod selection;
mod sorter;
mod source;
mod spool;
mod survey;

use std::path::Path;

pub use cache::TraceCache;
pub(crate) use file::with_line;
pub(crate) use record::{MAX_ADDRESS, MAX_BLOCK_REQUEST, Names, Paths, Record};
pub(crate) use sorter::{Sorted, Sorter};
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
    pub(crate) fn new(path: &Path, line: Option<u64>, cause: String) -> Self {
        Self(format!("{}{}: {cause}", path.display(), line.map(|line| format!(", line {line}")).unwrap_or_default()))
    }

    #[cold]
    pub(crate) fn in_temporary_folder(error: std::io::Error) -> Self {
        let cause = format!("cannot hold the decoded trace: {error}. Set TMPDIR to another folder");
        Self::new(&std::env::temp_dir(), None, cause)
    }
}

/// Reads whole files or globs, merged by time, and says what they hold. `format` overrides detection.
pub fn trace_info(files: &[String], format: Option<&str>) -> Result<(TraceInfo, Vec<String>), WorkloadError> {
    let keys = TraceKeys::whole(files, format);
    let survey = Survey::of(&mut merge::Merged::open(&keys.files("".as_ref())?)?, &keys.selection(), false)?;
    Ok((survey.info, survey.reading.warnings))
}
