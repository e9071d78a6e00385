//! Named designs: tables that are laid over the rest of a scenario.

use serde_json::Value;
use stacksim_core::config::{ConfigError, Keys, require, unknown_name};

use super::{DESIGNS, SWEEP_TABLES, Scenario};

fn lay_over(base: &mut Keys, design: &Keys) {
    for (key, value) in design {
        match (base.get_mut(key), value) {
            (Some(Value::Object(inner)), Value::Object(own)) => lay_over(inner, own),
            _ => _ = base.insert(key.clone(), value.clone()),
        }
    }
}

impl Scenario {
    /// Left out, it is the first.
    fn chosen_design(&self) -> Option<&str> {
        let first = || Some(self.tables.get(DESIGNS)?.as_object()?.keys().next()?.as_str());
        self.tables.get("design").map_or_else(first, Value::as_str)
    }

    /// The scenario as its chosen design has it.
    pub(super) fn with_design(&self) -> Result<Self, ConfigError> {
        let (mut whole, designs) = (self.clone(), self.table(DESIGNS)?);
        let Some(name) = self.chosen_design() else { return Ok(whole) };
        let unknown = || ConfigError::new("design", unknown_name("design", name, designs.keys().map(String::as_str)));
        let design = designs.get(name).ok_or_else(unknown)?.as_object();
        let design = design.ok_or_else(|| ConfigError::new(name, "must be a table").within(&[DESIGNS]))?;
        for key in SWEEP_TABLES {
            require(!design.contains_key(key), key, "belongs to the whole scenario")
                .map_err(|error| error.within(&[DESIGNS, name]))?;
        }
        lay_over(&mut whole.tables, design);
        whole.tables.insert("design".into(), name.into());
        for (path, value) in &self.changes {
            whole.put(path, value.clone()).map_err(|message| ConfigError { path: path.clone(), message })?;
        }
        Ok(whole)
    }

    /// The value of a setting as it was written.
    pub(crate) fn written(&self, key: &str) -> Option<Value> {
        let tables = Value::from(self.with_design().ok()?.tables);
        tables.pointer(&format!("/{}", key.replace('.', "/"))).cloned()
    }

    /// The same error at the design's own line, if the design has the key.
    pub(super) fn in_design(&self, error: &ConfigError) -> ConfigError {
        let has_key = |name: &&str| {
            let design = self.tables.get(DESIGNS).and_then(|designs| designs.get(name));
            error
                .path
                .iter()
                .take(3)
                .filter(|part| part.parse::<usize>().is_err())
                .fold(design, |table, key| table?.get(key))
                .is_some()
        };
        self.chosen_design().filter(has_key).map_or(error.clone(), |name| error.clone().within(&[DESIGNS, name]))
    }
}
