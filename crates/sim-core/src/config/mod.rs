//! From keys and values to checked models: errors by key, the registry, and policies.

mod idle;
mod keys;
mod model;
mod policy;
mod preset;
mod registry;

pub use idle::IdleKeys;
pub use keys::{KeyHelp, describe_keys, nearest_name, parse_keys, unknown_name};
pub use model::{Built, Model, SideStack, Site};
pub use policy::{Policy, PolicyChoice, PolicyFamily};
pub use preset::Preset;
pub use registry::{ModelEntry, Registry};

pub(crate) use model::{AnyModel, Notes};
pub(crate) use preset::PRICE_KEYS;

/// The keys of a config struct, with its values.
pub fn to_keys(config: &impl serde::Serialize) -> Keys {
    match serde_json::to_value(config) {
        Ok(serde_json::Value::Object(keys)) => keys,
        _ => unreachable!("a config struct is a table of plain data"),
    }
}

/// A table of a scenario.
pub type Keys = serde_json::Map<String, serde_json::Value>;

/// A key that takes one name or a list of them.
#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Serialize, schemars::JsonSchema)]
#[schemars(with = "serde_json::Value", extend("x-unit" = "text or list"))]
pub struct OneOrMany(pub Vec<String>);

impl<'de> serde::Deserialize<'de> for OneOrMany {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(one) => Ok(Self(vec![one])),
            many => Vec::deserialize(many)
                .map(Self)
                .map_err(|_| serde::de::Error::custom("expected text, or a list of texts")),
        }
    }
}

/// Something wrong with one key of a scenario.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}: {message}", path.join("."))]
pub struct ConfigError {
    /// The tables that lead to the key, then the key. An element of a list is named by its index.
    pub path: Vec<String>,
    /// What is wrong, and what would be right.
    pub message: String,
}

impl ConfigError {
    /// An error at `key` of the table being read.
    pub fn new(key: &str, message: impl Into<String>) -> Self {
        Self { path: vec![key.to_owned()], message: message.into() }
    }

    /// The same error, seen from outside `tables`.
    pub fn within(mut self, tables: &[&str]) -> Self {
        self.path.splice(0..0, tables.iter().map(|&table| table.to_owned()));
        self
    }
}

/// Refuses `key` with `message` unless `holds`.
pub fn require(holds: bool, key: &str, message: impl Into<String>) -> Result<(), ConfigError> {
    if holds { Ok(()) } else { Err(ConfigError::new(key, message)) }
}

/// Refuses `key` unless `value` lies in `range`.
pub fn require_within<T>(key: &str, value: T, range: std::ops::RangeInclusive<T>) -> Result<(), ConfigError>
where
    T: PartialOrd + std::fmt::Display,
{
    require(range.contains(&value), key, format!("must be from {} to {}, not {value}", range.start(), range.end()))
}
