//! Presets in the user's own files, such as `stacksim calibrate` writes.

use std::path::Path;

use serde_json::Value;
use stacksim_core::config::{ConfigError, Keys, Preset};

use super::{Scenario, diagnostic};
use crate::files;

fn load(path: &Path) -> Result<Preset, String> {
    let text = files::read_text(path).map_err(|error| error.to_string())?;
    toml::from_str(&text).map_err(|error| diagnostic::syntax_error(path, &text, &error))
}

impl Scenario {
    /// Replaces each `preset` that names a file by that file's keys. Returns the warnings that this calls for.
    pub(crate) fn expand_preset_files(&self, layers: &mut Keys) -> Result<Vec<String>, ConfigError> {
        let mut warnings = Vec::new();
        for (layer, table) in layers.iter_mut().filter_map(|(layer, table)| Some((layer, table.as_object_mut()?))) {
            let Some(file) =
                table.get("preset").and_then(Value::as_str).filter(|name| name.ends_with(".toml")).map(String::from)
            else {
                continue;
            };
            let preset = load(&self.folder_of(&["layers", layer, "preset"]).join(&file))
                .map_err(|message| ConfigError::new("preset", message).within(&["layers", layer]))?;
            warnings.extend(preset.estimates_warning(&file, layer, table));
            table.shift_remove("preset");
            for (key, value) in preset.keys.into_iter().chain([("model".into(), preset.model.into())]) {
                table.entry(key).or_insert(value);
            }
        }
        Ok(warnings)
    }
}
