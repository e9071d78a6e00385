//! Why a workload or its trace is refused.

use std::path::Path;

use stacksim_core::config::ConfigError;

/// Why a workload cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum WorkloadError {
    /// A key of the `[workload]` table is wrong.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// A trace file is.
    #[error(transparent)]
    Trace(#[from] TraceError),
}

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
