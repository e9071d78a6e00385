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

use std::{io::Write, process::ExitCode};

use clap::Parser;
pub use error::Error;
pub use run::{RunResult, run};
pub use scenario::Scenario;
pub use service_cost::ServiceCost;
use stacksim_core::config::Registry;

/// Runs the command that the process's arguments give.
pub fn main(registry: &Registry) -> ExitCode {
    match commands::Cli::parse().execute(registry) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            _ = writeln!(std::io::stderr(), "error: {error}");
            ExitCode::from(error.exit_status())
        }
    }
}
