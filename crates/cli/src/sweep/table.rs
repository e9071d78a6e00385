//! Results as rows of named figures.

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::{folder::Folder, points::Manifest};
use crate::{
    RunResult,
    report::csv::{to_csv, value_cell},
};

/// A result's fields by their dotted paths.
pub(crate) struct Fields(pub IndexMap<String, Value>);

impl Fields {
    pub fn of(result: &RunResult) -> Self {
        fn add(path: String, value: Value, fields: &mut IndexMap<String, Value>) {
            let Value::Object(table) = value else { return drop(fields.insert(path, value)) };
            for (name, inner) in table {
                add(if path.is_empty() { name } else { format!("{path}.{name}") }, inner, fields);
            }
        }
        let mut fields = IndexMap::new();
        add(String::new(), serde_json::to_value(result).expect("plain data"), &mut fields);
        Self(fields)
    }

    /// A cause without bytes and a status without requests are left out of results.
    fn get(&self, path: &str) -> Value {
        let is_count = path.contains("_bytes_by_") || path.starts_with("workload.failed.");
        self.0.get(path).cloned().unwrap_or(if is_count { 0.into() } else { Value::Null })
    }

    /// Flash that is absent or never written lasts for ever.
    pub fn number(&self, path: &str) -> Option<f64> {
        let is_lifetime = path == "flash_lifetime_years" || path.ends_with(".stats.lifetime_years");
        self.get(path).as_f64().or(is_lifetime.then_some(f64::INFINITY))
    }
}

/// A row for each point. The results are read twice, so that they need not all be in memory.
pub(crate) fn results_csv(folder: &Folder<'_>, manifest: &Manifest) -> Vec<u8> {
    let axes: IndexSet<_> = manifest.axes.iter().map(|axis| format!("scenario.{}", axis.key)).collect();
    let results = manifest.points.iter().filter_map(|point| folder.load(point).ok());
    let mut columns: IndexSet<_> =
        results.flat_map(|result| Fields::of(&result).0.into_keys()).filter(|path| !axes.contains(path)).collect();
    columns.sort_by_key(|path| path.starts_with("scenario."));
    let rows = manifest.points.iter().map(|point| {
        let (fields, status) =
            folder.load(point).map_or_else(|status| (None, status), |result| (Some(Fields::of(&result)), "ok".into()));
        let figures = columns.iter().map(|path| fields.as_ref().map(|fields| fields.get(path)).unwrap_or_default());
        point.values.iter().cloned().chain([status.into()]).chain(figures).map(|value| value_cell(&value)).collect()
    });
    to_csv(axes.iter().cloned().chain(["status".into()]).chain(columns.iter().cloned()).collect(), rows)
}
