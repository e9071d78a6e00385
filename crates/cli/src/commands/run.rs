//! `stacksim run`.

use std::{
    fs::File,
    io::Read,
    ops::ControlFlow,
    path::{Path, PathBuf},
    sync::atomic::Ordering,
};

use stacksim_core::config::Registry;

use super::{catch_interrupt, print_warnings, spinner, style};
use crate::{
    Error, RunResult, Scenario,
    files::{self, to_json},
    report::{
        self, csv,
        latencies::{self, LatencyFile},
    },
    run::{Plan, Progress, log_progress},
};

/// Simulates one scenario. Ctrl-C ends its workload early, and gives the results so far.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  stacksim run scenario.toml --set layers.cache.size=4GiB --out results")]
pub(super) struct Run {
    /// A scenario file, or a result.json to run again.
    scenario: PathBuf,
    /// Overrides a key, named by its dotted path.
    #[arg(long = "set", value_name = "KEY=VALUE")]
    settings: Vec<String>,
    /// Prints the result as JSON, in place of the report.
    #[arg(long)]
    json: bool,
    /// Also writes result.json, timeline.csv, instances.csv, report.html and charts into this folder.
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Also writes latencies.csv there, with a row for each measured request.
    #[arg(long, requires = "out")]
    latencies: bool,
}

impl Run {
    pub fn execute(self, registry: &Registry) -> Result<(), Error> {
        let (mut scenario, saved) = self.load()?;
        self.settings.iter().try_for_each(|setting| scenario.set(setting))?;
        self.out.as_deref().map(|folder| files::claim_folder(folder, files::RUN_FILE)).transpose()?;
        let result = run_with_progress(registry, &scenario, self.out.as_deref().filter(|_| self.latencies))?;
        files::print(&if self.json { to_json(&result) } else { report::run::document(&result).text() })?;
        print_warnings(&result.outcome.warnings);
        if let Some(saved) = saved {
            print_warnings(&RunResult::differences(&[&saved, &result]));
            let differs = self.settings.is_empty() && saved.outcome.fingerprint != result.outcome.fingerprint;
            print_warnings(&Vec::from_iter(differs.then(|| "The fingerprint is not that of the saved result.".into())));
        }
        self.out.as_deref().map(|folder| write_files(folder, &result)).transpose()?;
        if result.outcome.partial { Err(Error::Interrupted(", so the results are partial")) } else { Ok(()) }
    }

    fn load(&self) -> Result<(Scenario, Option<RunResult>), Error> {
        if !self.scenario.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
            return Ok((Scenario::load(&self.scenario)?, None));
        }
        let saved = RunResult::load(&self.scenario)?;
        let too_old = || {
            Error::Input(format!(
                "{}: it is from before results kept their input. Run its scenario file",
                self.scenario.display()
            ))
        };
        let input = saved.input.clone().ok_or_else(too_old)?;
        if self.settings.is_empty() && to_json(&input).contains("\"py:") {
            let advice = "Run its scenario from Python, or choose another policy with --set";
            return Err(Error::Input(format!("{}: it used a policy in Python. {advice}", self.scenario.display())));
        }
        Ok((Scenario::of_input(input, &self.scenario), Some(saved)))
    }
}

fn write_files(folder: &Path, result: &RunResult) -> Result<(), Error> {
    files::write_whole(&folder.join(files::RUN_FILE), to_json(result).as_bytes())?;
    files::write_whole(&folder.join("timeline.csv"), &csv::timeline_csv(&result.outcome.timeline))?;
    if result.outcome.device_requests.is_empty() {
        remove_old_table(&folder.join("requests.csv"), &csv::requests_csv(&[]));
    } else {
        files::write_whole(&folder.join("requests.csv"), &csv::requests_csv(&result.outcome.device_requests))?;
    }
    match &result.outcome.latency_log {
        Some(log) => LatencyFile::keep(log)?,
        None => remove_old_table(&folder.join(latencies::FILE), latencies::HEADER.join(",").as_bytes()),
    }
    files::write_whole(&folder.join("instances.csv"), &csv::instances_csv(&result.outcome.instances))?;
    report::run::write_page(folder, result)
}

/// An earlier run's would pass for this one's. A user's own file of that name stays.
fn remove_old_table(path: &Path, header: &[u8]) {
    let mut start = vec![0; header.len()];
    if File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == header {
        _ = std::fs::remove_file(path);
    }
}

fn run_with_progress(
    registry: &Registry,
    scenario: &Scenario,
    latencies_in: Option<&Path>,
) -> Result<RunResult, Error> {
    let (bar, mut interrupt, mut shown_phase) = (spinner("checking the workload"), None, None);
    let mut on_progress = |Progress { phase, issued, total }| {
        // Until there is something to keep, Ctrl-C ends the program at once.
        let is_interrupted = interrupt.get_or_insert_with(|| {
            let with_total = "{wide_bar} {human_pos} of {human_len} requests, {eta} left";
            bar.set_style(style(if total.is_some() { with_total } else { "{spinner} {msg}{human_pos} requests" }));
            bar.set_message("");
            total.inspect(|&total| bar.set_length(total));
            catch_interrupt()
        });
        if let Some(phase) = phase.filter(|&phase| shown_phase.replace(phase) != Some(phase)) {
            bar.set_message(format!("{phase}: "));
            if bar.is_hidden() {
                log_progress(bar.elapsed(), phase);
            }
        }
        bar.set_position(issued);
        if !is_interrupted.load(Ordering::Relaxed) {
            return ControlFlow::Continue(());
        }
        bar.set_style(style("Letting the stack settle. Another Ctrl-C gives up the results."));
        bar.force_draw();
        ControlFlow::Break(())
    };
    let run = |mut plan: Plan<'_>| {
        plan.keeps_partial = true;
        latencies_in.inspect(|folder| plan.log_latencies(folder));
        plan.run(&mut on_progress)
    };
    Plan::new(registry, scenario, &Default::default()).and_then(run).map_err(|fault| fault.into_error(scenario))
}
