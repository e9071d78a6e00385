//! A sweep's folder: `sweep.json` lists the points, and `points/` has each one's result or error under its key.

use std::path::{Path, PathBuf};

use super::points::{Manifest, Point, SWEEP_FORMAT};
use crate::{Error, RunResult, files, run::RESULT_FORMAT};

pub(crate) const NOT_RUN: &str = "not run";

pub(crate) struct Folder<'a>(pub &'a Path);

impl Folder<'_> {
    pub fn manifest_path(&self) -> PathBuf {
        self.0.join(files::SWEEP_FILE)
    }

    pub fn manifest(&self) -> Result<Manifest, Error> {
        let manifest: Manifest = files::read_versioned(&self.manifest_path(), "a sweep", SWEEP_FORMAT)?;
        let fits = |point: &Point| {
            let lengths = [point.choices.len(), point.values.len()];
            lengths == [manifest.axes.len(); 2]
                && manifest.axes.iter().zip(&point.choices).all(|(axis, &choice)| choice < axis.values.len())
        };
        if !manifest.points.iter().all(fits) {
            return Err(Error::Input(format!("{}: its points do not fit its axes", self.manifest_path().display())));
        }
        let mut keys = manifest.points.iter().filter_map(|point| point.key.as_deref());
        keys.try_for_each(|key| files::refuse_newer(&self.path(key, "json"), RESULT_FORMAT))?;
        Ok(manifest)
    }

    pub fn begin(&self, manifest: &Manifest) -> Result<(), Error> {
        files::refuse_newer(&self.manifest_path(), SWEEP_FORMAT)?;
        files::refuse_other_results(self.0, files::SWEEP_FILE)?;
        files::prepare_folder(&self.0.join("points"))?;
        files::write_whole(&self.manifest_path(), files::to_json(manifest).as_bytes())
    }

    fn path(&self, key: &str, extension: &str) -> PathBuf {
        self.0.join("points").join(key).with_extension(extension)
    }

    /// A point's result, or its status.
    pub fn load(&self, point: &Point) -> Result<RunResult, String> {
        let Some(key) = &point.key else { return Err(point.error.clone().unwrap_or_default()) };
        let status = |_| std::fs::read_to_string(self.path(key, "error")).unwrap_or_else(|_| NOT_RUN.into());
        RunResult::load(&self.path(key, "json")).map_err(status)
    }

    pub fn save(&self, key: &str, outcome: Result<&RunResult, &str>) -> Result<(), Error> {
        match outcome {
            Ok(result) => files::write_whole(&self.path(key, "json"), files::to_json(result).as_bytes()),
            Err(message) => files::write_whole(&self.path(key, "error"), message.as_bytes()),
        }
    }

    /// It rises as points end, whichever process runs them.
    pub fn saved_count(&self) -> usize {
        std::fs::read_dir(self.0.join("points"))
            .map_or(0, |entries| entries.flatten().filter(|entry| entry.path().extension().is_some()).count())
    }
}
