//! From trace files to requests: each file is read, the files are merged, and a part is chosen and replayed.

mod cache;
pub(crate) mod codec;
mod feed;
mod file;
mod files;
mod merge;
mod namespace;
mod record;
mod replay;
mod selection;
mod sorter;
mod source;
mod spool;
mod survey;
mod text_feed;

use std::path::Path;

pub use cache::TraceCache;
pub(crate) use feed::Feed;
pub use files::TraceFiles;
pub(crate) use record::{MAX_ADDRESS, MAX_BLOCK_REQUEST, Names, Paths, Record};
pub(crate) use selection::{Reading, Records, Selection};
pub(crate) use sorter::{Sorted, Sorter};
pub(crate) use source::{TraceKeys, TraceSource};
pub(crate) use survey::Survey;
pub use survey::TraceInfo;
pub(crate) use text_feed::with_line;

/// Something wrong with a trace file.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct TraceError(pub(crate) String);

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
