//! Workloads that are made, not recorded.

mod arrivals;
mod file_steps;
mod key_value;
mod messages;
mod pattern;
mod postmark;
mod synthetic;
mod tree;
pub(crate) mod ycsb;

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

/// The microbenchmarks share their keys.
macro_rules! tree_entry {
    ($name:literal, $task:ident, $has_files:literal) => {
        GeneratorEntry {
            name: $name,
            describe: describe_keys::<tree::Tree>,
            plan: |table, common_keys| {
                let mut tree: tree::Tree = parse_keys(table, common_keys)?;
                tree.resolve_for(tree::Task::$task, $has_files)?;
                Ok(Box::new(tree))
            },
        }
    };
}

pub(crate) const GENERATORS: &[GeneratorEntry] = &[
    entry::<synthetic::Synthetic>("synthetic"),
    entry::<key_value::KeyValue>("kv"),
    entry::<messages::Messages>("messages"),
    tree_entry!("makedirs", Make, false),
    tree_entry!("listdirs", List, false),
    tree_entry!("tardirs", Archive, false),
    tree_entry!("removedirs", Remove, false),
    tree_entry!("createfiles", Make, true),
    tree_entry!("findfiles", Find, true),
    tree_entry!("tarfiles", Archive, true),
    tree_entry!("removefiles", Remove, true),
    entry::<postmark::Postmark>("postmark"),
];
