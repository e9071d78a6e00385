//! A scenario's text, and the settings laid over it.

mod designs;
pub(crate) mod diagnostic;
mod preset_files;
mod saved;

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use stacksim_core::{
    Time,
    config::{ConfigError, Keys, OneOrMany, parse_keys, require, require_within},
};

pub(crate) use diagnostic::title as fault_title;
pub(crate) use preset_files::UsedPreset;
pub use saved::Input;

use crate::{Error, files};

const SCENARIO_FORMAT: u64 = 1;

/// The tables that are no part of one run.
const SWEEP_TABLES: [&str; 3] = ["sweep", "study", DESIGNS];
pub(crate) const DESIGNS: &str = "designs";

/// The top level of a scenario.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
#[allow(rustdoc::broken_intra_doc_links, reason = "the brackets name a TOML table in the help")]
pub(crate) struct ScenarioKeys {
    /// The version of the scenario's layout.
    pub format: u64,
    /// The names of the layers, top to bottom.
    pub stack: OneOrMany,
    /// Fixes every random choice.
    pub seed: u64,
    /// How long the system serves: flash that wears out in this time is bought again, and a store that grows is measured over it.
    pub service_life: Time,
    /// Multiplies the work that a run may spend on the long run. More gives larger miniatures and narrower intervals.
    pub effort: f64,
    /// How many of the devices' requests are kept for requests.csv.
    pub request_samples: u32,
    /// The one of the tables in [designs] that is laid over the rest. Left out, `run` takes the first.
    pub design: Option<String>,
    /// The settings, by dotted path, whose values are guesses. A study with an `uncertainty` varies them.
    pub estimates: OneOrMany,
    pub machine: Keys,
    pub costs: Keys,
    pub workload: Keys,
    pub layers: Keys,
}

impl Default for ScenarioKeys {
    fn default() -> Self {
        Self {
            format: SCENARIO_FORMAT,
            stack: OneOrMany::default(),
            seed: 1,
            service_life: Time::YEAR * 5,
            effort: 1.0,
            request_samples: 0,
            design: None,
            estimates: OneOrMany::default(),
            machine: Keys::new(),
            costs: Keys::new(),
            workload: Keys::new(),
            layers: Keys::new(),
        }
    }
}

/// One `--set`.
#[derive(Debug, Clone)]
struct Setting {
    path: Vec<String>,
    value: Value,
    text: String,
}

/// A scenario that has been parsed, and not yet checked.
#[derive(Debug, Clone)]
pub struct Scenario {
    path: PathBuf,
    text: String,
    tables: Keys,
    settings: Vec<Setting>,
    /// Every change since the text was read, which a design does not undo.
    changes: Vec<(Vec<String>, Value)>,
}

impl Scenario {
    /// Reads a scenario file.
    pub fn load(path: &Path) -> Result<Self, Error> {
        Self::parse(&files::read_text(path)?, path)
    }

    pub(crate) fn load_with(path: &Path, settings: &[String]) -> Result<Self, Error> {
        let mut scenario = Self::load(path)?;
        settings.iter().try_for_each(|setting| scenario.set(setting))?;
        Ok(scenario)
    }

    /// Parses a scenario's text. `path` names it in errors, and its folder anchors relative paths.
    pub fn parse(text: &str, path: &Path) -> Result<Self, Error> {
        let table: toml::Table =
            text.parse().map_err(|error| Error::Input(diagnostic::syntax_error(path, text, &error)))?;
        let scenario = Self {
            path: path.into(),
            text: text.to_owned(),
            tables: to_keys(table),
            settings: Vec::new(),
            changes: Vec::new(),
        };
        scenario.check_format().map_err(|error| scenario.refuse(&error))?;
        Ok(scenario)
    }

    /// A scenario that was never text.
    pub(crate) fn of(tables: Value, path: &Path) -> Self {
        let tables = serde_json::from_value(tables).unwrap_or_default();
        Self { path: path.into(), text: String::new(), tables, settings: Vec::new(), changes: Vec::new() }
    }

    /// It comes first, since a newer layout would seem to have other faults.
    fn check_format(&self) -> Result<(), ConfigError> {
        let format = self.tables.get("format").and_then(Value::as_u64).unwrap_or(SCENARIO_FORMAT);
        let message = format!("is {format}, and this stacksim reads up to {SCENARIO_FORMAT}: use a newer one");
        require(format <= SCENARIO_FORMAT, "format", message)
    }

    /// Applies `KEY=VALUE`, where the key is a dotted path. The value is read as TOML, and failing that as text.
    pub fn set(&mut self, setting: &str) -> Result<(), Error> {
        let refuse = |cause: &str| Error::Input(format!("--set {setting}: {cause}"));
        let (key, value) =
            setting.split_once('=').ok_or_else(|| refuse("write it as KEY=VALUE, such as layers.cache.size=1GiB"))?;
        let mut path: Vec<_> = key.split('.').map(|part| part.trim().trim_matches(['"', '\'']).to_owned()).collect();
        if path[0] == "sweep" && path.len() > 2 {
            path = vec!["sweep".into(), path[1..].join(".")];
        }
        let value = value.trim().parse().map_or_else(|_| value.trim().into(), to_json);
        self.put(&path, value.clone()).map_err(|cause| refuse(&cause))?;
        self.settings.push(Setting { path, value, text: setting.to_owned() });
        Ok(())
    }

    /// Gives a key one of its axis's values.
    pub(crate) fn vary(&mut self, key: &str, value: Value) -> Result<(), String> {
        self.put(&key.split('.').map(String::from).collect::<Vec<_>>(), value)?;
        let axis_setting = self.settings.iter().find(|setting| setting.path == ["sweep", key]);
        let varied =
            axis_setting.map(|setting| Setting { path: key.split('.').map(String::from).collect(), ..setting.clone() });
        self.settings.extend(varied);
        Ok(())
    }

    fn put(&mut self, path: &[String], value: Value) -> Result<(), String> {
        let (last, tables) = path
            .split_last()
            .filter(|_| path.iter().all(|part| !part.is_empty()))
            .ok_or("the key has an empty part")?;
        let (mut table, mut names) = (&mut self.tables, tables.iter());
        while let Some(name) = names.next() {
            let mut inner = table.entry(name).or_insert_with(|| Keys::new().into());
            if inner[0].is_object() {
                let place = names.next().and_then(|place| place.parse::<usize>().ok());
                let message =
                    format!("`{name}` is a list: name one of its tables by its place, from 0, and then a key");
                inner = place.and_then(|place| inner.get_mut(place)).ok_or(message)?;
            }
            table = inner.as_object_mut().ok_or_else(|| format!("`{name}` is not a table"))?;
        }
        table.insert(last.clone(), value.clone());
        self.changes.push((path.into(), value));
        Ok(())
    }

    /// The same scenario with a workload that begins and ends, in place of one that goes on for the long run.
    pub(crate) fn played_once(&self) -> Self {
        let mut once = self.clone();
        if let Some(workload) = once.tables.get_mut("workload").and_then(Value::as_object_mut)
            && workload
                .get("warmup")
                .is_none_or(|warmup| warmup.as_str().is_some_and(|text| text.eq_ignore_ascii_case("auto")))
        {
            workload.insert("warmup".into(), 0.into());
        }
        once
    }

    /// What `--set` has given a key.
    pub(crate) fn set_value(&self, key: &str) -> Option<&Value> {
        self.settings.iter().rfind(|setting| setting.path.join(".") == key).map(|setting| &setting.value)
    }

    pub(crate) fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into()
    }

    pub(crate) fn table(&self, name: &str) -> Result<Keys, ConfigError> {
        let table = self.tables.get(name).map_or(Some(Keys::new()), |table| table.as_object().cloned());
        table.ok_or_else(|| ConfigError::new(name, format!("must be a table: [{name}]")))
    }

    pub(crate) fn unchecked_keys(&self) -> Result<ScenarioKeys, ConfigError> {
        parse_keys(&self.with_design()?.tables, &SWEEP_TABLES)
    }

    pub(crate) fn keys(&self) -> Result<ScenarioKeys, ConfigError> {
        let keys = self.unchecked_keys()?;
        require(
            !keys.stack.0.is_empty(),
            "stack",
            "must list the layers from top to bottom, as in stack = [\"cache\", \"hdd\"]",
        )?;
        self.check_format()?;
        require_within("format", keys.format, 1..=SCENARIO_FORMAT)?;
        require_within("effort", keys.effort, 0.001..=1e6)?;
        require_within("request_samples", keys.request_samples, 0..=5_000_000)?;
        Ok(keys)
    }

    /// The folder that the paths under a key are relative to.
    pub(crate) fn folder_of(&self, key: &[&str]) -> PathBuf {
        let is_set = self.settings.iter().any(|setting| setting.path.iter().zip(key).all(|(a, b)| a == b));
        self.path.parent().filter(|_| !is_set).map(Path::to_owned).unwrap_or_default()
    }

    /// The error for the user, shown at the `--set` or the line that it comes from.
    pub(crate) fn refuse(&self, error: &ConfigError) -> Error {
        let blamed =
            self.settings.iter().rev().find(|setting| setting.path.iter().zip(&error.path).all(|(a, b)| a == b));
        Error::Input(match blamed {
            Some(setting) => {
                format!("{}\n --> --set {}, over {}", diagnostic::title(error), setting.text, self.path.display())
            }
            None => diagnostic::key_error(&self.path, &self.text, &self.in_design(error)),
        })
    }
}

pub(crate) fn to_keys(table: toml::Table) -> Keys {
    table.into_iter().map(|(key, value)| (key, to_json(value))).collect()
}

fn to_json(value: toml::Value) -> Value {
    match value {
        toml::Value::String(text) => text.into(),
        toml::Value::Integer(number) => number.into(),
        toml::Value::Float(number) if number.is_finite() => number.into(),
        toml::Value::Boolean(flag) => flag.into(),
        toml::Value::Array(items) => items.into_iter().map(to_json).collect(),
        toml::Value::Table(table) => to_keys(table).into(),
        // As text these are refused by whatever key they are given to. As null they would pass for a key left out.
        toml::Value::Float(_) | toml::Value::Datetime(_) => value.to_string().into(),
    }
}
