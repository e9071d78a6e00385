//! The `[study]` table: which points to run, and what to ask of their results.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use stacksim_core::{
    Share,
    config::{ConfigError, Keys, OneOrMany, require, require_within, unknown_name},
};

use super::{axes::Axis, condition::Condition, quantity};

const TOP_FIGURES: [&str; 9] = [
    "power_w",
    "cost_usd",
    "service_cost_usd",
    "flash_lifetime_years",
    "write_amplification",
    "media_write_bytes",
    "elapsed_s",
    "settle_s",
    "max_lag_s",
];
pub(crate) const COSTS: [&str; 2] = ["cost_usd", "service_cost_usd"];
const FAILURES: [&str; 3] = ["missing", "corrupt", "io_error"];
const TRAFFIC_FIGURES: [&str; 4] = ["reads", "writes", "read_bytes", "write_bytes"];
const LATENCY_FIGURES: [&str; 7] = ["count", "mean_s", "p50_s", "p90_s", "p99_s", "p999_s", "max_s"];

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Study {
    pub minimize: Option<String>,
    pub maximize: Option<String>,
    pub require: OneOrMany,
    pub latency: Option<String>,
    pub metrics: OneOrMany,
    pub repeats: Option<u32>,
    pub lockstep: Vec<Value>,
    pub skip: OneOrMany,
    pub average_over: OneOrMany,
    pub baseline: Keys,
    pub search: bool,
    pub uncertainty: Option<Share>,
}

pub(super) fn find_axis(axes: &[Axis], name: &str) -> Result<usize, String> {
    let key = name.strip_prefix("scenario.").unwrap_or(name);
    axes.iter()
        .position(|axis| axis.key == key)
        .ok_or_else(|| unknown_name("axis", name, axes.iter().map(|axis| axis.key.as_str())))
}

impl Study {
    /// The axes of each set that moves in step. One set may stand without brackets of its own.
    pub(super) fn lockstep_sets(&self, axes: &[Axis]) -> Result<Vec<Vec<usize>>, ConfigError> {
        let refuse = |message: String| ConfigError::new("lockstep", message);
        let sets = serde_json::from_value::<Vec<Vec<String>>>(self.lockstep.clone().into())
            .or_else(|_| serde_json::from_value(self.lockstep.clone().into()).map(|set| vec![set]))
            .map_err(|_| refuse("must be a list of axes, or a list of such lists".into()))?;
        let sets = sets.iter().map(|set| set.iter().map(|name| find_axis(axes, name)).collect());
        let sets: Vec<Vec<_>> = sets.collect::<Result<_, _>>().map_err(refuse)?;
        for (index, axis) in axes.iter().enumerate() {
            require(
                sets.iter().flatten().filter(|&&member| member == index).count() < 2,
                "lockstep",
                format!("names {} twice", axis.key),
            )?;
            let first = &axes[sets.iter().find(|set| set.contains(&index)).map_or(index, |set| set[0])];
            let message =
                format!("{} has {} values, but {} has {}", first.key, first.values.len(), axis.key, axis.values.len());
            require(first.values.len() == axis.values.len(), "lockstep", message)?;
        }
        Ok(sets)
    }

    /// By axis, whether its values are repeats of one design. Seeds always are.
    pub fn averaged(&self, axes: &[Axis]) -> Vec<bool> {
        let is_named = |index: usize| {
            axes[index].key == "seed" || self.average_over.0.iter().any(|name| find_axis(axes, name) == Ok(index))
        };
        let sets = self.lockstep_sets(axes).unwrap_or_default();
        (0..axes.len())
            .map(|index| {
                is_named(index) || sets.iter().any(|set| set.contains(&index) && set.iter().copied().any(is_named))
            })
            .collect()
    }

    /// Whether an axis is a load that a design must bear, and not a choice. Averaged axes are neither.
    pub fn is_condition(&self, axis: &Axis) -> bool {
        let is_goal = |goal: &String| goal.strip_prefix("scenario.").unwrap_or(goal) == axis.key;
        axis.key.split('.').next() == Some("workload") && !self.maximize.iter().chain(&self.minimize).any(is_goal)
    }

    /// By axis, the index of the baseline's value, where it names one.
    pub fn baseline_choices(&self, axes: &[Axis]) -> Result<Vec<Option<usize>>, ConfigError> {
        let mut choices = vec![None; axes.len()];
        let mut entries: Vec<_> = self.baseline.iter().map(|(name, value)| (name.clone(), value)).collect();
        while let Some((name, value)) = entries.pop() {
            let refuse = |message| ConfigError::new("baseline", message);
            if let (Value::Object(inner), Err(_)) = (value, find_axis(axes, &name)) {
                entries.extend(inner.iter().map(|(last, value)| (format!("{name}.{last}"), value)));
                continue;
            }
            let index = find_axis(axes, &name).map_err(refuse)?;
            require(!self.averaged(axes)[index], "baseline", format!("{name} is averaged over"))?;
            let choice = axes[index].values.iter().position(|own| quantity::are_equal(own, value));
            choices[index] = Some(choice.ok_or_else(|| refuse(format!("{value} is not a value of the axis {name}")))?);
        }
        Ok(choices)
    }

    pub fn requirements(&self) -> impl Iterator<Item = (&String, Condition<'_>)> {
        self.require.0.iter().flat_map(|text| {
            Condition::parse_all(text).unwrap_or_default().into_iter().map(move |condition| (text, condition))
        })
    }

    /// The fields that some of its requirements are about.
    pub fn requirement_fields<'a>(&'a self, texts: &'a [String]) -> impl Iterator<Item = &'a str> {
        self.requirements().filter(|(text, _)| texts.contains(text)).map(|(_, condition)| condition.left)
    }

    /// The fields of a result that it names, each with the key that does.
    pub fn named_fields(&self) -> Vec<(&'static str, &str)> {
        let single = [("minimize", &self.minimize), ("maximize", &self.maximize), ("latency", &self.latency)];
        let single = single.into_iter().filter_map(|(key, field)| Some((key, field.as_deref()?)));
        let required = self.requirements().map(|(_, condition)| ("require", condition.left));
        single.chain(required).chain(self.metrics.0.iter().map(|field| ("metrics", field.as_str()))).collect()
    }

    /// Refuses what can be known to be wrong before any point has run.
    pub fn check(&self, axes: &[Axis]) -> Result<(), ConfigError> {
        let seeks_cheapest =
            self.maximize.is_none() && self.minimize.as_deref().is_none_or(|goal| COSTS.contains(&goal));
        require(
            !self.search || seeks_cheapest,
            "search",
            "finds the cheapest design, so `minimize` must be `cost_usd` or `service_cost_usd`",
        )?;
        require_within("uncertainty", self.uncertainty.map_or(0.5, Share::get), 0.01..=1.0)?;
        require(self.minimize.is_none() || self.maximize.is_none(), "maximize", "give this or `minimize`, not both")?;
        require_within("repeats", self.repeats.unwrap_or(1), 1..=10_000)?;
        for name in &self.average_over.0 {
            find_axis(axes, name).map_err(|message| ConfigError::new("average_over", message))?;
        }
        for text in &self.require.0 {
            let checked = Condition::parse_all(text)
                .and_then(|all| all.iter().try_for_each(|condition| condition.limit().map(drop)));
            checked.map_err(|message| ConfigError::new("require", message))?;
        }
        for text in &self.skip.0 {
            let check = |condition: &Condition<'_>| {
                let values = &axes[find_axis(axes, condition.left)?].values;
                let is_known = quantity::of_text(condition.right).is_some()
                    || find_axis(axes, condition.right).is_ok()
                    || condition.is_equality()
                        && values.iter().any(|value| quantity::are_equal(value, &condition.right.into()));
                if is_known {
                    Ok(())
                } else {
                    Err(format!("`{}` is no number, axis or value of {}", condition.right, condition.left))
                }
            };
            Condition::parse_all(text)
                .and_then(|all| all.iter().try_for_each(check))
                .map_err(|message| ConfigError::new("skip", message))?;
        }
        self.baseline_choices(axes).map(drop)
    }

    /// Stats, causes and activities are known only from results.
    pub fn check_fields(&self, layers: &[String]) -> Result<(), ConfigError> {
        let (mut known, mut open) = (
            Vec::from(TOP_FIGURES.map(String::from)),
            vec!["scenario.".to_owned(), "trace.".into(), "service_cost.".into()],
        );
        let within =
            |table: &str, names: &[&str]| names.iter().map(|name| format!("{table}.{name}")).collect::<Vec<_>>();
        known.extend(within("workload", &[&TRAFFIC_FIGURES[..], &["requests"]].concat()));
        known.extend(within("workload.failed", &FAILURES));
        open.extend(within("workload", &["time_by_layer.", "worst_hour."]));
        known.extend(within(
            "machines",
            &["count", "cores", "cost_usd", "power_w", "core_utilisation", "link_utilisation"],
        ));
        open.extend(within("machines", &["busy_cores_by_layer."]));
        for table in layers.iter().map(|name| format!("layers.{name}")).chain(["workload".into()]) {
            known.extend(
                within(&table, &["latency.all", "latency.read", "latency.write"])
                    .iter()
                    .flat_map(|kind| within(kind, &LATENCY_FIGURES)),
            );
            open.extend(within(&table, &["latency.by_activity."]));
            if table != "workload" {
                known.extend(within(
                    &table,
                    &["instances", "write_amplification", "utilisation", "cost_usd", "power_w"],
                ));
                known.extend(within(&table, &["in", "out"]).iter().flat_map(|side| within(side, &TRAFFIC_FIGURES)));
                open.extend(within(
                    &table,
                    &["stats.", "in.read_bytes_by_", "in.write_bytes_by_", "out.read_bytes_by_", "out.write_bytes_by_"],
                ));
            }
        }
        for (key, field) in self.named_fields() {
            let is_possible =
                known.iter().any(|name| name == field) || open.iter().any(|start| field.starts_with(start));
            require(is_possible, key, unknown_field(field, known.iter().map(String::as_str)))?;
        }
        Ok(())
    }
}

pub(super) fn unknown_field<'a>(field: &str, known: impl Iterator<Item = &'a str>) -> String {
    match stacksim_core::config::nearest_name(field, &known.collect::<Vec<_>>()) {
        Some(nearest) => format!("results have no figure `{field}`; did you mean `{nearest}`?"),
        None => format!(
            "results have no figure `{field}`. Name one by its dotted path, such as `workload.latency.all.p99_s`."
        ),
    }
}
