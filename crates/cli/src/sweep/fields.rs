//! A result as named figures.

use indexmap::IndexMap;
use serde_json::Value;
use stacksim_core::{Method, Time};

use crate::{RunResult, report::text};

/// The last names of the fields that grow with the measured time.
const TOTALS: [&str; 8] =
    ["requests", "reads", "writes", "read_bytes", "write_bytes", "count", "media_write_bytes", "elapsed_s"];

/// A result's fields by their dotted paths.
#[derive(Clone, Default)]
pub(crate) struct Fields(pub IndexMap<String, Value>);

impl Fields {
    pub fn of(result: &RunResult) -> Self {
        fn add(path: String, value: Value, fields: &mut IndexMap<String, Value>) {
            let Value::Object(table) = value else { return drop(fields.insert(path, value)) };
            // These are no figures, and would swell every table.
            let is_left_out =
                |name: &str| ["histogram", "total_stats"].contains(&name) || path.is_empty() && name == "input";
            for (name, inner) in table.into_iter().filter(|(name, _)| !is_left_out(name)) {
                add(if path.is_empty() { name } else { format!("{path}.{name}") }, inner, fields);
            }
        }
        let mut fields = IndexMap::new();
        add(String::new(), serde_json::to_value(result).expect("plain data"), &mut fields);
        Self(fields)
    }

    /// With the totals of a long run taken to its [`Basis`].
    pub fn comparable(result: &RunResult) -> Self {
        let mut fields = Self::of(result);
        let Some(basis) = Basis::of(result) else { return fields };
        for (_, value) in fields.0.iter_mut().filter(|(path, _)| is_total(path, result)) {
            *value = value.as_f64().map(|total| total * basis.factor).into();
        }
        fields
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

/// Each long run of a generator measures for a time of its own. Its totals can be set beside another's only once both
/// are those of the length that the scenario gives.
pub(crate) struct Basis {
    pub length: String,
    /// What the measured totals are multiplied by.
    pub factor: f64,
}

impl Basis {
    /// A trace's totals are those of one pass, and a growing store's or a failure's are of all that happened.
    pub fn of(result: &RunResult) -> Option<Self> {
        let (outcome, workload) = (&result.outcome, &result.scenario["workload"]);
        let long_run = outcome.long_run.as_ref().filter(|_| result.trace.is_none())?;
        let seconds = workload["duration"].as_f64().unwrap_or(Time::DAY.s());
        let (length, factor) = match workload["requests"].as_u64() {
            Some(asked) => (text::count(asked) + " requests", asked as f64 / outcome.workload.requests as f64),
            None => (text::duration(seconds), seconds / outcome.elapsed_s),
        };
        (long_run.method == Method::SteadyState && !long_run.has_incident).then_some(Self { length, factor })
    }
}

pub(crate) fn is_total(path: &str, result: &RunResult) -> bool {
    let has_stat = |(name, layer): (&String, &stacksim_core::LayerOutcome)| {
        let stat = path.strip_prefix("layers.").and_then(|rest| rest.strip_prefix(name)?.strip_prefix(".stats."));
        stat.is_some_and(|stat| layer.total_stats.iter().any(|total| total == stat))
    };
    let names = Vec::from_iter(path.split('.'));
    match names[..] {
        ["layers", .., "stats", _] => result.outcome.layers.iter().any(has_stat),
        ["workload", "failed", _] => true,
        ["layers" | "workload", .., last] | [last] => TOTALS.contains(&last) || path.contains("_bytes_by_"),
        _ => false,
    }
}

pub(super) fn is_lifetime(path: &str) -> bool {
    path.ends_with("lifetime_years")
}
