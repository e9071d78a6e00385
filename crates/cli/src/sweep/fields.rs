//! A result as named figures.

use indexmap::IndexMap;
use serde_json::Value;

use crate::RunResult;

/// A result's fields by their dotted paths.
#[derive(Clone, Default)]
pub(crate) struct Fields(pub IndexMap<String, Value>);

impl Fields {
    pub fn of(result: &RunResult) -> Self {
        fn add(path: String, value: Value, fields: &mut IndexMap<String, Value>) {
            let Value::Object(table) = value else { return drop(fields.insert(path, value)) };
            // These are no figures, and would swell every table.
            for (name, inner) in
                table.into_iter().filter(|(name, _)| !(name == "histogram" || path.is_empty() && name == "input"))
            {
                add(if path.is_empty() { name } else { format!("{path}.{name}") }, inner, fields);
            }
        }
        let mut fields = IndexMap::new();
        add(String::new(), serde_json::to_value(result).expect("plain data"), &mut fields);
        Self(fields)
    }

    /// A cause without bytes and a status without requests are left out of results.
    pub fn get(&self, path: &str) -> Value {
        let is_count = path.contains("_bytes_by_") || path.starts_with("workload.failed.");
        self.0.get(path).cloned().unwrap_or(if is_count { 0.into() } else { Value::Null })
    }

    /// Flash that is absent or never written lasts for ever. Short of the long run, nothing is known of its lifetime.
    pub fn number(&self, path: &str) -> Option<f64> {
        self.get(path)
            .as_f64()
            .or((is_lifetime(path) && self.get("long_run.reached") != false).then_some(f64::INFINITY))
    }

    /// The 95% interval of a figure, if a long run has given one.
    pub fn interval(&self, path: &str) -> Option<[f64; 2]> {
        serde_json::from_value(self.get(&format!("long_run.intervals.{path}"))).ok()
    }
}

pub(super) fn is_lifetime(path: &str) -> bool {
    path.ends_with("lifetime_years")
}
