//! Ages a file system with a repository's history, as in "How to Fragment Your File System" (Conway et al., 2017).

mod history;
mod work_tree;

use std::hash::{Hash, Hasher};

use history::Pull;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Control, Objects,
    config::{ConfigError, require, require_within},
};
use work_tree::WorkTree;

use super::{
    FolderOf, Generator,
    file_steps::{Benchmark, BenchmarkKeys, Steps},
};

/// Each scan has two activities of its own.
const MAX_SCANS: u32 = 120;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Git {
    /// A git repository, whose first-parent history is read with the `git` program. Left out, a history is made up.
    repository: Option<String>,
    /// The commits before the one that is checked out first.
    skip: u32,
    /// The commits that are pulled after that one, or as many as there are.
    pulls: u32,
    /// After this many pulls, and at the end, the tree is read cold, and so is a fresh copy. The default is the article's.
    scan_every: u32,
    /// The files that a made-up history begins with. The default is an estimate.
    files: u32,
    /// The files that each of its pulls adds, changes or removes. The default is an estimate.
    changes: u32,
    #[serde(skip)]
    recorded: Option<Vec<Pull>>,
}

impl Default for Git {
    fn default() -> Self {
        Self { repository: None, skip: 0, pulls: 1000, scan_every: 100, files: 5000, changes: 10, recorded: None }
    }
}

impl Generator for Git {
    fn resolve(&mut self) -> Result<(), ConfigError> {
        require_within("pulls", self.pulls, 0..=1_000_000)?;
        require_within("scan_every", self.scan_every, self.pulls.div_ceil(MAX_SCANS).max(1)..=u32::MAX)?;
        require_within("files", self.files, 1..=1_000_000)?;
        require_within("changes", self.changes, 1..=10_000_000 / self.pulls.max(1))?;
        let usual = Self::default();
        for (key, is_usual) in [("files", self.files == usual.files), ("changes", self.changes == usual.changes)] {
            require(
                is_usual || self.repository.is_none(),
                key,
                "is for a made-up history, and not for a `repository`",
            )?;
        }
        require(self.skip == 0 || self.repository.is_some(), "skip", "needs a `repository`")
    }

    fn load(&mut self, folder_of: FolderOf<'_>) -> Result<(), ConfigError> {
        let read = |path: &String| history::read(&folder_of("repository").join(path), self.skip, self.pulls);
        self.recorded = self.repository.as_ref().map(read).transpose()?;
        Ok(())
    }
}

impl BenchmarkKeys for Git {
    fn begin(&self, seed: u64) -> impl Benchmark {
        let pulls =
            self.recorded.clone().unwrap_or_else(|| history::make_up(self.files, self.changes, self.pulls, seed));
        let (aged, fresh) = (WorkTree::new("repository"), WorkTree::new("copy"));
        Aging { scan_every: self.scan_every, pulls: pulls.into_iter(), pulled: None, due: Vec::new(), aged, fresh }
    }

    fn input_digest(&self) -> u128 {
        let mut hasher = xxhash_rust::xxh3::Xxh3::new();
        self.recorded.hash(&mut hasher);
        hasher.finish().into()
    }
}

#[derive(Clone, Copy)]
enum Task {
    Cool,
    ScanAged,
    Copy,
    ScanFresh,
    RemoveCopy,
}

struct Aging {
    scan_every: u32,
    /// The first is the checkout.
    pulls: std::vec::IntoIter<Pull>,
    pulled: Option<u32>,
    /// Last first.
    due: Vec<Task>,
    aged: WorkTree,
    fresh: WorkTree,
}

impl Benchmark for Aging {
    fn advance(&mut self, objects: &mut Objects, steps: &mut Steps) -> bool {
        let pulled = self.pulled.unwrap_or(0);
        steps.activity = Some("copy".into());
        match self.due.pop() {
            Some(Task::Cool) => steps.start_cold(),
            Some(Task::ScanAged) => self.aged.scan(steps, format!("aged-{pulled}")),
            Some(Task::Copy) => {
                self.fresh.apply(objects, steps, self.aged.files().map(|(path, bytes)| (path, Some(bytes))).collect())
            }
            Some(Task::ScanFresh) => self.fresh.scan(steps, format!("fresh-{pulled}")),
            Some(Task::RemoveCopy) => {
                self.fresh.apply(objects, steps, self.aged.files().map(|(path, _)| (path, None)).collect())
            }
            None => {
                steps.activity = (self.pulls.len() > 0).then(|| "pull".into());
                let Some(pull) = self.pulls.next() else { return false };
                self.aged.apply(objects, steps, pull);
                steps.control(Control::Sync);
                let pulled = *self.pulled.insert(self.pulled.map_or(0, |pulled| pulled + 1));
                if pulled.is_multiple_of(self.scan_every) || self.pulls.len() == 0 {
                    self.due =
                        vec![Task::RemoveCopy, Task::ScanFresh, Task::Cool, Task::Copy, Task::ScanAged, Task::Cool];
                }
            }
        }
        true
    }
}
