//! The stacksim command line, as a library.
//!
//! A program that registers its own models or policies and calls [`main`] gets every command for them.
//! [`Scenario`] and [`run`] simulate without a terminal.

mod calibration;
mod commands;
mod error;
mod files;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod headroom;
mod import;
mod memory;
mod report;
mod run;
mod scenario;
mod service_cost;
mod solve;
mod sweep;
mod validation;

use std::{ffi::OsString, io::Write, path::PathBuf, process::ExitCode};

use clap::Parser;
pub use error::Error;
pub use run::{RunResult, run};
pub use scenario::{Input, Scenario};
pub use service_cost::ServiceCost;
use stacksim_core::config::Registry;

/// Runs the command that the process's arguments give.
pub fn main(registry: &Registry) -> ExitCode {
    ExitCode::from(execute(registry, std::env::args_os()))
}

/// The same from a `library` that another program has loaded. Its file and the `additions` to the registry take the
/// place of the executable in telling which saved points of a sweep still hold. Returns the exit status.
pub fn main_in_library(registry: &Registry, arguments: Vec<OsString>, library: PathBuf, additions: Vec<u8>) -> u8 {
    _ = sweep::points::HOSTED.set((library, additions));
    execute(registry, arguments)
}

fn execute(registry: &Registry, arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let Err(error) = commands::Cli::parse_from(arguments).execute(registry) else { return 0 };
    _ = writeln!(std::io::stderr(), "error: {error}");
    error.exit_status()
}
