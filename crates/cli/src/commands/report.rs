//! `stacksim report`.

use std::path::PathBuf;

use super::{print_warnings, sweep::present};
use crate::{Error, RunResult, files, report, sweep::folder::Folder};

/// Writes a folder's tables, page and charts again from the results that it holds.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  stacksim report results --metric layers.cache.stats.misses")]
pub(super) struct Report {
    /// What `sweep` or `run` was given as --out.
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// For a sweep: another field of the results to summarise, and to draw against every axis.
    #[arg(long = "metric", value_name = "FIELD")]
    metrics: Vec<String>,
    /// Prints JSON, in place of the report.
    #[arg(long)]
    json: bool,
}

impl Report {
    pub fn execute(self) -> Result<(), Error> {
        let (folder, result_path) = (Folder(&self.folder), self.folder.join(files::RUN_FILE));
        if folder.manifest_path().exists() {
            let mut manifest = folder.manifest()?;
            manifest.study.metrics.0.extend(self.metrics);
            return present(&report::sweep::write_files(&folder, &manifest)?, self.json);
        }
        if self.folder.is_file() {
            return Err(Error::Input(format!("{} is a file: name the folder that holds it", self.folder.display())));
        }
        if !result_path.exists() || !self.metrics.is_empty() {
            let lacking = if self.metrics.is_empty() {
                "no sweep.json and no result.json"
            } else {
                "no sweep.json, which --metric needs"
            };
            return Err(Error::Input(format!("{} holds {lacking}", self.folder.display())));
        }
        let mut result = RunResult::load(&result_path)?;
        result.outcome.timeline = report::csv::read_timeline(&self.folder.join("timeline.csv"))?;
        files::print(&if self.json { files::to_json(&result) } else { report::run::document(&result).text() })?;
        print_warnings(&result.outcome.warnings);
        report::run::write_page(&self.folder, &result)
    }
}
