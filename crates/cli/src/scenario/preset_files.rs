//! Presets in the user's own files, such as `stacksim calibrate` writes.

use std::path::Path;

use serde_json::Value;
use stacksim_core::config::{ConfigError, Keys, Preset, Registry};

use super::{Scenario, diagnostic};
use crate::files;

/// A layer's preset, and the layer's own table.
pub(crate) struct UsedPreset {
    pub layer: String,
    pub name: String,
    pub preset: Preset,
    pub table: Keys,
}

impl UsedPreset {
    /// The stack warns of the estimates of the presets that it knows by name.
    pub fn warning(&self) -> Option<String> {
        self.preset.estimates_warning(&self.name, &self.layer, &self.table).filter(|_| is_file(&self.name))
    }
}

fn is_file(name: &str) -> bool {
    name.ends_with(".toml")
}

fn load(path: &Path) -> Result<Preset, String> {
    let text = files::read_text(path).map_err(|error| error.to_string())?;
    if text.parse::<toml::Table>().is_ok_and(|table| table.contains_key("capacity")) {
        let advice = "Make a preset of a datasheet with `stacksim calibrate --datasheet`";
        return Err(format!("{}: it is no preset, since its `capacity` is not under [keys]. {advice}", path.display()));
    }
    toml::from_str(&text).map_err(|error| diagnostic::syntax_error(path, &text, &error))
}

impl Scenario {
    /// Replaces each `preset` that names a file by that file's keys. Returns every preset that is used.
    pub(crate) fn expand_preset_files(
        &self,
        registry: &Registry,
        layers: &mut Keys,
    ) -> Result<Vec<UsedPreset>, ConfigError> {
        let mut used = Vec::new();
        for (layer, table) in layers.iter_mut().filter_map(|(layer, table)| Some((layer, table.as_object_mut()?))) {
            let Some(name) = table.get("preset").and_then(Value::as_str).map(String::from) else { continue };
            let (layer, own) = (layer.clone(), table.clone());
            if is_file(&name) {
                let preset = load(&self.folder_of(&["layers", &layer, "preset"]).join(&name))
                    .map_err(|message| ConfigError::new("preset", message).within(&["layers", &layer]))?;
                table.shift_remove("preset");
                *table = preset.under(table, registry);
                used.push(UsedPreset { layer, name, preset, table: own });
            } else if let Some((name, preset)) = registry.preset_for(&name, table) {
                used.push(UsedPreset { layer, name: name.into(), preset: preset.clone(), table: own });
            }
        }
        Ok(used)
    }
}
