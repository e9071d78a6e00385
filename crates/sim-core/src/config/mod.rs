//! From keys and values to checked models: errors by key, the registry, and policies.

mod keys;
mod model;
mod policy;
mod registry;

pub use keys::{KeyHelp, describe_keys, parse_keys, unknown_name};
pub use model::{Built, Model, SideStack, Site};
pub use policy::{Policy, PolicyChoice, PolicyFamily};
pub use registry::{ModelEntry, Preset, Registry};

pub(crate) use model::AnyModel;

/// A table of a scenario.
pub type Keys = serde_json::Map<String, serde_json::Value>;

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
