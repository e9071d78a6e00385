//! The command line: a file for each command.

mod calibrate;
mod compare;
mod completions;
mod headroom;
pub(crate) mod init;
mod models;
mod presets;
mod report;
mod run;
mod schema;
mod sweep;
mod trace;
mod validate;

use std::{
    io::Write,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use clap::{Parser, Subcommand};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use stacksim_core::config::Registry;

use crate::{Error, error::INTERRUPTED_STATUS, report::text};

/// Simulates layered storage stacks: write amplification, latency and flash lifetime.
#[derive(Parser)]
#[command(
    name = "stacksim",
    version,
    after_help = "Examples:\n  stacksim init ssd && stacksim run scenario.toml\n  stacksim trace info my-trace.csv\n  stacksim models hdd\n\n\
 Exit status: 0 done, 1 the run failed, 2 the input is wrong, 130 interrupted."
)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Run),
    Sweep(sweep::SweepCommand),
    Headroom(headroom::HeadroomCommand),
    Report(report::Report),
    Compare(compare::Compare),
    /// Works with trace files.
    #[command(subcommand)]
    Trace(trace::Trace),
    Init(init::Init),
    Calibrate(calibrate::Calibrate),
    Models(models::Models),
    Presets(presets::Presets),
    Validate(validate::Validate),
    Schema(schema::Schema),
    Completions(completions::Completions),
}

impl Cli {
    pub fn execute(self, registry: &Registry) -> Result<(), Error> {
        match self.command {
            Command::Run(command) => command.execute(registry),
            Command::Sweep(command) => command.execute(registry),
            Command::Headroom(command) => command.execute(registry),
            Command::Report(command) => command.execute(),
            Command::Compare(command) => command.execute(registry),
            Command::Trace(command) => command.execute(registry),
            Command::Init(command) => command.execute(registry),
            Command::Calibrate(command) => command.execute(registry),
            Command::Validate(command) => command.execute(registry),
            Command::Schema(command) => command.execute(registry),
            Command::Completions(command) => command.execute(),
            Command::Presets(command) => command.execute(registry),
            Command::Models(command) => command.execute(registry),
        }
    }
}

/// From now on Ctrl-C only sets the flag. A second one does not wait for that to be noticed.
fn catch_interrupt() -> &'static AtomicBool {
    static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);
    _ = ctrlc::set_handler(|| {
        if IS_INTERRUPTED.swap(true, Ordering::Relaxed) {
            std::process::exit(INTERRUPTED_STATUS.into());
        }
    });
    &IS_INTERRUPTED
}

/// Turns until it is dropped. It is drawn only if standard error is a terminal.
fn spinner(message: &'static str) -> ProgressBar {
    let spinner = ProgressBar::new_spinner().with_message(message).with_finish(ProgressFinish::AndClear);
    if !spinner.is_hidden() {
        spinner.enable_steady_tick(Duration::from_millis(200));
    }
    spinner
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("a fixed template")
}

fn print_warnings(warnings: &[String]) {
    for warning in warnings {
        _ = writeln!(std::io::stderr(), "{}", text::paragraph("warning: ", warning));
    }
}
