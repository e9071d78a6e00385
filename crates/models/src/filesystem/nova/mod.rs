//! NOVA, a log-structured file system for persistent memory.

mod files;
mod log;
mod memory;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Bandwidth, Demand, Interface, Time,
    config::{Built, ConfigError, IdleKeys, Model, Site, require_within},
};

use crate::shared::Scripted;

/// NOVA (Xu and Swanson, 2016): a log for each inode, data that is copied on write, and no page cache. It reads and
/// writes single cache lines, so it belongs on `pmem` or `ideal`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Nova {
    /// The processor time of each operation. The default was measured on tmpfs, which also has no layer below it.
    cpu_time: Time,
    /// What one core copies to or from the memory. The default is that of `cache`, whose copy this replaces.
    cpu_rate: Bandwidth,
    /// Mounts the file system again while settling, to measure `mount_s`: after a `clean` unmount or a `crash`.
    remount: Remount,
    /// The processors that scan the logs after a crash. The default is a machine's cores.
    cpus: u32,
    /// The capacity whose free lists are rebuilt in a second after a crash. The default is an estimate.
    rebuild_rate: Bandwidth,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Remount {
    None,
    Clean,
    Crash,
}

impl Default for Nova {
    fn default() -> Self {
        Self {
            cpu_time: Time::from_us(3),
            cpu_rate: Bandwidth::mb_per_s(4000),
            remount: Remount::None,
            cpus: 16,
            rebuild_rate: Bandwidth::mb_per_s(1_000_000),
        }
    }
}

impl Model for Nova {
    const TAKES: &'static [Interface] = &[Interface::File];

    fn gives(_: Interface) -> Option<Interface> {
        Some(Interface::Block)
    }

    fn resolve(&mut self, _: &Demand) -> Result<(), ConfigError> {
        require_within("cpu_time", self.cpu_time, Time::ZERO..=Time::DAY)?;
        require_within("cpus", self.cpus, 1..=4096)
    }

    fn idle_keys(&self) -> Vec<IdleKeys> {
        vec![IdleKeys::when(self.remount != Remount::Crash, "`remount` is not \"crash\"", &["cpus", "rebuild_rate"])]
    }

    fn build(&self, site: &mut Site<'_>) -> Result<Built, ConfigError> {
        Ok(Built::new(Scripted::new(files::Files::new(self, site)), site.children()[0].1.passed_through()))
    }
}
