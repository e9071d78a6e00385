//! Why a command gave no result.

use stacksim_core::RunError;

pub(crate) const INTERRUPTED_STATUS: u8 = 130;

/// A message for the user.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The arguments, the scenario or the trace are wrong.
    #[error("{0}")]
    Input(String),
    /// The input was good, but the run could not finish.
    #[error("{0}")]
    Failed(String),
    /// The user stopped it. The text says what is kept.
    #[error("interrupted{0}")]
    Interrupted(&'static str),
}

impl Error {
    pub(crate) fn exit_status(&self) -> u8 {
        match self {
            Self::Input(_) => 2,
            Self::Failed(_) => 1,
            Self::Interrupted(_) => INTERRUPTED_STATUS,
        }
    }
}

impl From<RunError> for Error {
    fn from(error: RunError) -> Self {
        match error {
            RunError::Failed { .. } => Self::Failed(error.to_string()),
            RunError::Stopped => Self::Interrupted(" before measuring had begun"),
            _ => Self::Input(error.to_string()),
        }
    }
}
