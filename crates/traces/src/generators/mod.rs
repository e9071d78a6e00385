//! Workloads that are made, not recorded.

mod arrivals;
mod key_value;
mod messages;
mod pattern;
mod synthetic;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use stacksim_core::config::{ConfigError, KeyHelp, Keys, describe_keys, parse_keys};

use crate::source::Source;

/// The keys of a generator.
trait Generator: Source + DeserializeOwned + JsonSchema + 'static {
    /// Refuses impossible values, and fills in the defaults that depend on other keys.
    fn resolve(&mut self) -> Result<(), ConfigError>;
}

/// Reads a table, but for the keys that every workload has.
type Planner = fn(&Keys, &[&str]) -> Result<Box<dyn Source>, ConfigError>;

pub(crate) struct GeneratorEntry {
    pub name: &'static str,
    pub describe: fn() -> Vec<KeyHelp>,
    pub plan: Planner,
}

const fn entry<G: Generator>(name: &'static str) -> GeneratorEntry {
    let plan: Planner = |table, common_keys| {
        let mut generator: G = parse_keys(table, common_keys)?;
        generator.resolve()?;
        Ok(Box::new(generator))
    };
    GeneratorEntry { name, describe: describe_keys::<G>, plan }
}

pub(crate) const GENERATORS: &[GeneratorEntry] = &[
    entry::<synthetic::Synthetic>("synthetic"),
    entry::<key_value::KeyValue>("kv"),
    entry::<messages::Messages>("messages"),
];
