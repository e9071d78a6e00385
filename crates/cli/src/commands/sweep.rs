//! `stacksim sweep`.

use std::{io::Write, num::NonZeroUsize, path::PathBuf};

use indicatif::ProgressBar;
use serde_json::json;
use stacksim_core::{Bytes, config::Registry};

use super::{catch_interrupt, print_warnings, spinner, style};
use crate::{
    Error, Scenario, files, report,
    sweep::{
        analysis::Analysis,
        folder::{Folder, NOT_RUN},
        points::{Manifest, Sweep},
        runner::Runner,
    },
};

/// Compares a scenario's [designs] and the points of its [sweep], and says which is best. Run again, it does only what is missing.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  stacksim sweep scenario.toml --out results\n  stacksim sweep scenario.toml --out results --shard $SLURM_ARRAY_TASK_ID/16"
)]
#[allow(rustdoc::broken_intra_doc_links, reason = "the brackets name a TOML table in the help")]
pub(super) struct SweepCommand {
    /// A scenario file.
    scenario: PathBuf,
    /// The folder for results.csv, summary.csv, report.html and each point's result. Only --list can do without it.
    #[arg(long, value_name = "DIR", required_unless_present = "list")]
    out: Option<PathBuf>,
    /// Overrides a key, named by its dotted path. If the key is an axis, it takes this value alone.
    #[arg(long = "set", value_name = "KEY=VALUE")]
    settings: Vec<String>,
    /// The most points at once. Left out, one for each core.
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// The memory that the points may take together. Left out, most of what is available.
    #[arg(long, value_name = "SIZE")]
    memory: Option<Bytes>,
    /// Runs every Nth point from the Ith on, counting from 1. Shards may share a folder.
    #[arg(long, value_name = "I/N", value_parser = parse_shard)]
    shard: Option<(usize, usize)>,
    /// Runs only these points, as --list numbers them.
    #[arg(long, value_name = "I,J,...", value_delimiter = ',', conflicts_with = "shard")]
    points: Vec<NonZeroUsize>,
    /// Prints the points and runs none.
    #[arg(long)]
    list: bool,
    /// Prints JSON, in place of the report or the list.
    #[arg(long)]
    json: bool,
}

fn parse_shard(text: &str) -> Result<(usize, usize), String> {
    let numbers =
        text.split_once('/').and_then(|(index, count)| Some((index.trim().parse().ok()?, count.trim().parse().ok()?)));
    numbers
        .filter(|&(index, count)| (1..=count).contains(&index))
        .ok_or("write I/N with I from 1 to N, such as 2/8".into())
}

impl SweepCommand {
    pub fn execute(self, registry: &Registry) -> Result<(), Error> {
        let threads = self.jobs.map_or(0, |jobs| jobs.get().min(1024));
        // On any other thread, each call to a policy in Python would first have to introduce the thread to the interpreter.
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).use_current_thread().build();
        pool.map_err(|error| Error::Failed(format!("cannot start threads: {error}")))?.install(|| self.sweep(registry))
    }

    fn sweep(&self, registry: &Registry) -> Result<(), Error> {
        let progress = spinner("checking the points");
        let sweep = Sweep::new(registry, Scenario::load_with(&self.scenario, &self.settings)?)?;
        let (chosen, folder) = (self.chosen(sweep.manifest.points.len())?, self.out.as_deref().map(Folder));
        let Some(folder) = folder.as_ref().filter(|_| !self.list) else {
            drop(progress);
            return self.print_list(&sweep, &chosen, folder.as_ref());
        };
        folder.begin(&sweep.manifest)?;
        let runner = Runner::new(&sweep, folder, self.memory.map(|size| size.0), catch_interrupt());
        progress.set_length(0);
        progress.set_style(style("{wide_bar} {pos} of {len} points, {eta} left"));
        let mut manifest = sweep.manifest.clone();
        let ran = self.run_points(&runner, folder, &chosen, &mut manifest, &progress);
        let (runs, restarts) = (progress.position(), runner.restarts());
        drop(progress);
        if ran.is_ok() {
            let note = if restarts > 0 {
                format!(" For want of memory, points started again {restarts} times.")
            } else {
                String::new()
            };
            let all = chosen.len() + manifest.variations.len();
            let note = match manifest.variations.len() {
                0 => note,
                varied => format!(" Of the {all}, {varied} only try another value of an estimate.{note}"),
            };
            _ = writeln!(std::io::stderr(), "Ran {runs} of {all} points into {}.{note}", folder.0.display());
        }
        let analysis = report::sweep::write_files(folder, &manifest);
        ran?;
        let analysis = analysis?;
        present(&analysis, self.json)?;
        match analysis.failures().filter(|(index, _)| chosen.binary_search(index).is_ok()).count() {
            0 => Ok(()),
            failed => Err(Error::Failed(format!(
                "{failed} of {} points failed; the column `status` of results.csv says why",
                chosen.len()
            ))),
        }
    }

    /// Adds the variations of the estimates to the `manifest`, unless only some of its points are `chosen`.
    fn run_points(
        &self,
        runner: &Runner<'_>,
        folder: &Folder<'_>,
        chosen: &[usize],
        manifest: &mut Manifest,
        progress: &ProgressBar,
    ) -> Result<(), Error> {
        let is_whole = chosen.len() == manifest.points.len();
        if manifest.study.search && is_whole {
            runner.search(progress)?;
        } else {
            runner.run(&Vec::from_iter(chosen.iter().map(|&index| &manifest.points[index])), progress)?;
        }
        if manifest.study.uncertainty.is_some() && is_whole {
            manifest.variations = runner.vary_estimates(&Analysis::new(folder, manifest.clone()), progress)?;
            folder.begin(manifest)?;
        }
        Ok(())
    }

    /// In order.
    fn chosen(&self, count: usize) -> Result<Vec<usize>, Error> {
        if let Some(beyond) = self.points.iter().find(|point| point.get() > count) {
            return Err(Error::Input(format!("--points {beyond}: the sweep has {count} points")));
        }
        let (first, step) = self.shard.unwrap_or((1, 1));
        Ok((first - 1..count)
            .step_by(step)
            .filter(|&index| self.points.is_empty() || self.points.iter().any(|point| point.get() == index + 1))
            .collect())
    }

    fn print_list(&self, sweep: &Sweep<'_>, chosen: &[usize], folder: Option<&Folder<'_>>) -> Result<(), Error> {
        let manifest = &sweep.manifest;
        let status = |index: usize| match (folder, &manifest.points[index]) {
            (Some(folder), point) => folder.load(point).map_or_else(|status| status, |_| "ok".into()),
            (None, point) => point.error.clone().unwrap_or(NOT_RUN.into()),
        };
        if !self.json {
            return files::print(
                &report::sweep::point_table(manifest, chosen.iter().map(|&index| (index, status(index)))).text(),
            );
        }
        let entry = |&index: &usize| {
            let point = &manifest.points[index];
            let values: serde_json::Map<_, _> =
                manifest.axes.iter().map(|axis| axis.key.clone()).zip(point.values.iter().cloned()).collect();
            json!({ "point": index + 1, "key": point.key, "values": values, "status": status(index) })
        };
        files::print(&files::to_json(&chosen.iter().map(entry).collect::<Vec<_>>()))
    }
}

pub(super) fn present(analysis: &Analysis, as_json: bool) -> Result<(), Error> {
    if let Some(message) = &analysis.unknown_field {
        return Err(Error::Input(format!("{message} The results are kept, so nothing runs again once it is mended")));
    }
    files::print(&if as_json {
        files::to_json(&report::sweep::json(analysis))
    } else {
        report::sweep::terminal(analysis)
    })?;
    let (notes, more) = (&analysis.notes, analysis.notes.minor.len());
    print_warnings(&notes.major);
    if more > 0 {
        _ = writeln!(std::io::stderr(), "report.html ends with {more} more notes, which do not bear on the answer.");
    }
    Ok(())
}
