//! `stacksim compare`.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use rayon::prelude::*;
use stacksim_core::config::Registry;

use super::{print_warnings, spinner};
use crate::{
    Error, RunResult, Scenario, files,
    report::{charts, comparison, notes::Notes},
};

/// Shows scenarios or saved results side by side, each as a multiple of the first.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  stacksim compare before/ after.toml --out comparison")]
pub(super) struct Compare {
    /// Scenario files, which are run; result.json files; or folders that hold one.
    #[arg(num_args = 2.., required = true, value_name = "SCENARIO_OR_RESULT")]
    inputs: Vec<PathBuf>,
    /// Overrides a key in every scenario.
    #[arg(long = "set", value_name = "KEY=VALUE")]
    settings: Vec<String>,
    /// Prints the results as one JSON object, by name.
    #[arg(long)]
    json: bool,
    /// Also writes report.html and its charts into this folder.
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

fn is_saved(path: &Path) -> bool {
    path.is_dir() || path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
}

impl Compare {
    pub fn execute(self, registry: &Registry) -> Result<(), Error> {
        if let Some(saved) = self.inputs.iter().find(|path| is_saved(path) && !self.settings.is_empty()) {
            return Err(Error::Input(format!("--set cannot change {}, which is a saved result", saved.display())));
        }
        self.out.as_deref().map(|folder| files::claim_folder(folder, "report.html")).transpose()?;
        let progress = spinner("running the scenarios");
        let results: Vec<_> = self.inputs.par_iter().map(|path| self.result_of(registry, path)).collect();
        drop(progress);
        let runs: Vec<_> = self.names().into_iter().zip(results.into_iter().collect::<Result<Vec<_>, _>>()?).collect();
        let document = comparison::document(&runs);
        files::print(&if self.json {
            files::to_json(&runs.iter().cloned().collect::<IndexMap<_, _>>())
        } else {
            document.text()
        })?;
        let warnings = runs
            .iter()
            .flat_map(|(name, run)| run.outcome.warnings.iter().map(move |warning| format!("{name}: {warning}")));
        let mut warnings: Vec<_> = warnings.collect();
        warnings.splice(..0, RunResult::differences(&Vec::from_iter(runs.iter().map(|run| &run.1))));
        print_warnings(&warnings);
        let Some(folder) = &self.out else { return Ok(()) };
        document.write_page(folder, "Comparison", &Notes::ranked(&warnings), &charts::run::of_comparison(&runs))
    }

    fn result_of(&self, registry: &Registry, path: &Path) -> Result<RunResult, Error> {
        if is_saved(path) {
            return RunResult::load(&if path.is_dir() { path.join(files::RUN_FILE) } else { path.into() });
        }
        crate::run(registry, &Scenario::load_with(path, &self.settings)?, &mut |_, _| {})
    }

    /// The files' own names if those differ, and else their paths.
    fn names(&self) -> Vec<String> {
        let stems: Vec<_> = self
            .inputs
            .iter()
            .map(|path| path.file_stem().unwrap_or(path.as_os_str()).to_string_lossy().into_owned())
            .collect();
        let paths: Vec<_> = self.inputs.iter().map(|path| path.display().to_string()).collect();
        let numbered = (1..).zip(&paths).map(|(number, path)| format!("{number}: {path}")).collect();
        let are_distinct = |names: &Vec<String>| (0..names.len()).all(|index| !names[..index].contains(&names[index]));
        [stems, paths].into_iter().find(are_distinct).unwrap_or(numbered)
    }
}
