//! What a result keeps of its scenario, so that it can run again by itself.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use stacksim_core::config::{ConfigError, Keys, Registry};

use super::{SWEEP_TABLES, Scenario};

/// The keys of `[workload]` that can name files.
const FILE_KEYS: [&str; 4] = ["trace", "ycsb", "profile", "mix"];

/// A scenario as it was written, with its settings, its design and its presets' files laid in.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Input {
    /// Its tables.
    pub tables: Keys,
    /// The folder that its workload's files were found from, if it has any.
    pub folder: Option<PathBuf>,
}

impl Scenario {
    pub(crate) fn input(&self, registry: &Registry) -> Result<Input, ConfigError> {
        let mut whole = self.with_design()?;
        whole.tables.retain(|key, _| key != "design" && !SWEEP_TABLES.contains(&key.as_str()));
        if let Some(layers) = whole.tables.get_mut("layers").and_then(|layers| layers.as_object_mut()) {
            self.expand_preset_files(registry, layers)?;
        }
        let workload = whole.table("workload")?;
        let folder =
            FILE_KEYS.iter().find(|&&key| workload.contains_key(key)).map(|key| self.folder_of(&["workload", key]));
        let folder = folder
            .and_then(|folder| std::path::absolute(folder.join(".")).ok())
            .filter(|folder| folder.to_str().is_some());
        Ok(Input { tables: whole.tables, folder })
    }

    /// Where the first folder is gone, as on another machine, files are looked for beside the `result`.
    pub(crate) fn of_input(input: Input, result: &Path) -> Self {
        let folder = input.folder.filter(|folder| folder.is_dir());
        let path = folder.map_or(result.into(), |folder| folder.join(result.file_name().unwrap_or_default()));
        Self::of(input.tables.into(), &path)
    }
}
