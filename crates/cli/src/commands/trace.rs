//! `stacksim trace`.

use stacksim_traces::{WorkloadError, format_names, trace_info};

use super::{print_warnings, spinner};
use crate::{Error, files, report};

#[derive(clap::Subcommand)]
pub(super) enum Trace {
    /// Says what a trace holds.
    Info {
        /// Files or globs, which are read as one trace.
        #[arg(required = true, value_name = "FILE")]
        files: Vec<String>,
        /// Overrides detection.
        #[arg(long, ignore_case = true, value_parser = format_names())]
        format: Option<String>,
        /// Prints JSON.
        #[arg(long)]
        json: bool,
    },
}

impl Trace {
    pub fn execute(self) -> Result<(), Error> {
        let Self::Info { files, format, json } = self;
        let progress = spinner("reading the trace");
        let (info, warnings) = trace_info(&files, format.as_deref()).map_err(|error| match error {
            WorkloadError::Config(error) => Error::Input(error.message),
            WorkloadError::Trace(error) => Error::Input(error.to_string()),
        })?;
        drop(progress);
        files::print(&if json { files::to_json(&info) } else { report::run::trace_info(&info) })?;
        print_warnings(&warnings);
        Ok(())
    }
}
