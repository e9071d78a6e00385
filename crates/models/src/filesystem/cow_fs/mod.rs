//! A file system whose clones share blocks until they are written, as in Btrfs, XFS and ZFS.

mod files;
mod metadata;
mod sharing;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Bandwidth, Bytes, Demand, Interface, Time,
    config::{Built, ConfigError, Model, Site, require, require_within},
};

use crate::shared::Scripted;

/// A copy-on-write file system: a clone shares its source's blocks, and a write to those copies a chosen amount. Its
/// metadata is a tree that each commit writes to new places. The defaults are Btrfs's, or else estimates.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct CowFs {
    /// The unit of allocation and of I/O.
    block: Bytes,
    /// The aligned stretch of a file that is copied when any of it is written. Left out, it is one block.
    copy_size: Option<Bytes>,
    /// Whether data that no clone shares is overwritten in place, as in XFS. Otherwise it is copied too.
    in_place: bool,
    /// The size of a node of the metadata tree.
    node_size: Bytes,
    /// What a file's attributes and name take in a node. The default is an estimate.
    inode_size: Bytes,
    /// The memory for nodes. The default is an estimate.
    metadata_cache: Bytes,
    /// How long a change waits for its commit.
    commit_interval: Time,
    /// The processor time of each operation. The default is the estimate of `ext4`.
    cpu_time: Time,
    /// The data that one core maps to blocks in a second. The default is an estimate.
    cpu_rate: Bandwidth,
}

impl Default for CowFs {
    fn default() -> Self {
        Self {
            block: Bytes::kib(4),
            copy_size: None,
            in_place: false,
            node_size: Bytes::kib(16),
            inode_size: Bytes(256),
            metadata_cache: Bytes::gib(1),
            commit_interval: Time::from_s(30),
            cpu_time: Time::from_us(10),
            cpu_rate: super::CPU_RATE,
        }
    }
}

impl Model for CowFs {
    const TAKES: &'static [Interface] = &[Interface::File];
    const SCALED_KEYS: &'static [&'static str] = &["metadata_cache"];

    fn gives(_: Interface) -> Option<Interface> {
        Some(Interface::Block)
    }

    fn resolve(&mut self, _: &Demand) -> Result<(), ConfigError> {
        require_within("block", self.block, Bytes(512)..=Bytes::mib(16))?;
        for (key, size) in [("copy_size", *self.copy_size.get_or_insert(self.block)), ("node_size", self.node_size)] {
            require_within(key, size, self.block..=Bytes::gib(1024))?;
            require(
                size.0.is_multiple_of(self.block.0),
                key,
                format!("must be a multiple of `block` ({})", self.block),
            )?;
        }
        require_within("inode_size", self.inode_size, Bytes(1)..=self.node_size)?;
        require_within("commit_interval", self.commit_interval, Time::from_us(1)..=Time::YEAR)?;
        require_within("cpu_time", self.cpu_time, Time::ZERO..=Time::DAY)
    }

    fn build(&self, site: &mut Site<'_>) -> Result<Built, ConfigError> {
        Ok(Built::new(Scripted::new(files::Files::new(self, site)), site.children()[0].1.passed_through()))
    }
}
