//! BetrFS: files as keys in the order of their paths, in write-optimised trees.

mod files;
mod images;
mod tree;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Bandwidth, Bytes, Demand, Interface, Share, Time,
    config::{Built, ConfigError, Model, Site, require_within},
};

use crate::shared::Scripted;

/// BetrFS: data and attributes in two trees of large nodes, ordered by path, whose inner nodes buffer changes. Clones
/// share nodes until much of one has been written. It has its own cache.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct BetrFs {
    /// The most that a node holds. The default is BetrFS's own.
    node_size: Bytes,
    /// The most children of a node. The default is an estimate.
    fanout: u32,
    /// The memory for nodes. The default is an estimate.
    cache_size: Bytes,
    /// A clone gets its own copy of what it shares of a node once it has written this much of that. An estimate.
    abundant_share: Share,
    /// How long a change stays only in memory and in the log. The default is an estimate.
    checkpoint_interval: Time,
    /// The processor time of each operation. The default is the estimate of `ext4`.
    cpu_time: Time,
    /// The data that one core maps to blocks in a second. The default is an estimate.
    cpu_rate: Bandwidth,
}

impl Default for BetrFs {
    fn default() -> Self {
        Self {
            node_size: Bytes::mib(4),
            fanout: 16,
            cache_size: Bytes::mib(512),
            abundant_share: Share::new(0.5),
            checkpoint_interval: Time::from_s(60),
            cpu_time: Time::from_us(10),
            cpu_rate: super::CPU_RATE,
        }
    }
}

impl Model for BetrFs {
    const TAKES: &'static [Interface] = &[Interface::File];
    const SCALED_KEYS: &'static [&'static str] = &["cache_size"];

    fn gives(_: Interface) -> Option<Interface> {
        Some(Interface::Block)
    }

    fn resolve(&mut self, _: &Demand) -> Result<(), ConfigError> {
        require_within("node_size", self.node_size, Bytes::kib(64)..=Bytes::gib(1))?;
        require_within("fanout", self.fanout, 4..=4096)?;
        require_within("checkpoint_interval", self.checkpoint_interval, Time::from_us(1)..=Time::YEAR)?;
        require_within("cpu_time", self.cpu_time, Time::ZERO..=Time::DAY)
    }

    fn build(&self, site: &mut Site<'_>) -> Result<Built, ConfigError> {
        Ok(Built::new(Scripted::new(files::Files::new(self, site)), site.children()[0].1.passed_through()))
    }
}
