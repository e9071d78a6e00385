//! Workloads that are made, not recorded.

mod arrivals;
mod clones;
mod file_steps;
mod filebench;
mod fitted;
mod git;
mod key_value;
mod lookups;
mod messages;
mod pattern;
mod popularity;
mod postmark;
mod synced_writes;
mod synthetic;
mod tree;

use std::{
    path::PathBuf,
    sync::{Mutex, PoisonError},
};

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use stacksim_core::config::{ConfigError, KeyHelp, Keys, describe_keys, parse_keys};

use self::{
    filebench::{Filebench, Personality},
    tree::{Task, Tree},
};
use crate::source::Source;

/// The keys of a generator. Each field's doc comment and default become its entry in `stacksim models`.
pub trait Generator: Source + DeserializeOwned + JsonSchema + 'static {
    /// Refuses impossible values, and fills in the defaults that depend on other keys.
    fn resolve(&mut self) -> Result<(), ConfigError>;

    /// Reads the files that its keys name.
    fn load(&mut self, _folder_of: FolderOf<'_>) -> Result<(), ConfigError> {
        Ok(())
    }
}

/// The folder that the paths under a key are relative to.
pub type FolderOf<'a> = &'a dyn Fn(&str) -> PathBuf;

/// Reads a table, but for the keys that every workload has.
type Planner = fn(&Keys, &[&str], FolderOf<'_>) -> Result<Box<dyn Source>, ConfigError>;

#[derive(Clone, Copy)]
pub(crate) struct GeneratorEntry {
    pub name: &'static str,
    pub describe: fn() -> Vec<KeyHelp>,
    pub plan: Planner,
}

const fn entry<G: Generator>(name: &'static str) -> GeneratorEntry {
    let plan: Planner = |table, common_keys, folder_of| {
        let mut generator: G = parse_keys(table, common_keys)?;
        generator.resolve()?;
        generator.load(folder_of)?;
        Ok(Box::new(generator))
    };
    GeneratorEntry { name, describe: describe_keys::<G>, plan }
}

/// One of several generators that share their keys, and that `resolve_for` tells apart.
macro_rules! variant {
    ($name:literal, $keys:ty, $($which:expr),+) => {
        GeneratorEntry {
            name: $name,
            describe: describe_keys::<$keys>,
            plan: |table, common_keys, _| {
                let mut keys: $keys = parse_keys(table, common_keys)?;
                keys.resolve_for($($which),+)?;
                Ok(Box::new(keys))
            },
        }
    };
}

static ADDED: Mutex<Vec<GeneratorEntry>> = Mutex::new(Vec::new());

/// Lets every scenario of this process name a generator.
pub fn add_generator<G: Generator>(name: &'static str) {
    ADDED.lock().unwrap_or_else(PoisonError::into_inner).push(entry::<G>(name));
}

pub(crate) fn all() -> Vec<GeneratorEntry> {
    [BUILT_IN, &ADDED.lock().unwrap_or_else(PoisonError::into_inner)].concat()
}

const BUILT_IN: &[GeneratorEntry] = &[
    entry::<synthetic::Synthetic>("synthetic"),
    entry::<fitted::Fitted>("fitted"),
    entry::<key_value::KeyValue>("kv"),
    entry::<messages::Messages>("messages"),
    variant!("makedirs", Tree, Task::Make, false),
    variant!("listdirs", Tree, Task::List, false),
    variant!("tardirs", Tree, Task::Archive, false),
    variant!("removedirs", Tree, Task::Remove, false),
    variant!("createfiles", Tree, Task::Make, true),
    variant!("findfiles", Tree, Task::Find, true),
    variant!("tarfiles", Tree, Task::Archive, true),
    variant!("removefiles", Tree, Task::Remove, true),
    entry::<postmark::Postmark>("postmark"),
    variant!("fileserver", Filebench, Personality::FileServer),
    variant!("webproxy", Filebench, Personality::WebProxy),
    variant!("webserver", Filebench, Personality::WebServer),
    variant!("varmail", Filebench, Personality::Varmail),
    entry::<synced_writes::SyncedWrites>("synced-writes"),
    entry::<clones::Clones>("clones"),
    entry::<git::Git>("git"),
    entry::<lookups::Lookups>("lookups"),
];
