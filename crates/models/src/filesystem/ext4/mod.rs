//! Linux's ext4 with its journal, jbd2, and the ext4-lazy variant.
//!
//! A request changes the [tree](tree::Tree) at once, which has [effects](effects::Effects): the blocks that it needs and
//! dirties. The layer then carries those out in simulated time.

mod blocks;
mod buffers;
mod by_flex;
mod directory;
mod disk;
mod effects;
mod file;
mod geometry;
mod inodes;
mod journal;
mod layer;
mod logged;
mod reclaim;
mod tree;

use geometry::{BLOCK, Geometry};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Bandwidth, Bytes, Demand, Interface, Miniature, Share, Shrinking, Time,
    config::{Built, ConfigError, IdleKeys, Model, OneOrMany, SideStack, Site, require, require_within},
};

use super::space::UNLIMITED_SIZE;

const MIN_SIZE: Bytes = Bytes::mib(16);
const MAX_SIZE: Bytes = Bytes::gib(256 << 10);
const MIN_JOURNAL_SIZE: Bytes = Bytes::mib(4);
const MIN_METADATA_CACHE: Bytes = Bytes::kib(256);
/// A miniature is at least this many times as large as its journal, unless the real one is not.
const SIZE_PER_SHRUNK_JOURNAL: u64 = 128;

/// Linux's ext4: block groups, directories, extents and a journal. Defaults are those of Linux 6.1 and mke2fs.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Ext4 {
    /// The size of the file system, which lies at the start of its device. Left out, it is the whole device, or 1 TiB
    /// of one without a limit.
    size: Option<Bytes>,
    /// The share of each block group that holds other data from the start.
    initial_fill: Share,
    /// The inodes in each block group of 128 MiB.
    inodes_per_group: u32,
    /// How many more directories than the average a flex group takes before new ones go to the next. Before Linux
    /// 6.0 it was 512.
    directories_per_flex_group: u32,
    /// The size of the journal. Left out, it is what mke2fs chooses: 1 GiB from 128 GiB on.
    journal_size: Option<Bytes>,
    /// The layers, top to bottom, of a separate device for the journal.
    journal: OneOrMany,
    /// `ordered` writes new file data before the commit that allocates it, `writeback` does not wait for it, and
    /// `journal` logs it like metadata.
    data: DataMode,
    /// ext4-lazy: metadata stays in the journal, and is not written in place.
    lazy: bool,
    /// With `lazy`, mounts the file system again while settling, to measure `mount_s`.
    remount: bool,
    /// `relatime` updates an access time that is older than the last change, or than a day. `noatime` never does.
    atime: Atime,
    /// Whether the device is told of freed blocks, after their commit.
    discard: bool,
    /// How long a transaction stays open.
    commit_interval: Time,
    /// The memory for metadata blocks. The default is an estimate.
    metadata_cache: Bytes,
    /// The share of that memory that may be dirty before writing starts (Linux's vm.dirty_background_ratio).
    dirty_background: Share,
    /// How long metadata stays dirty before it is written in place (Linux's vm.dirty_expire_centisecs).
    dirty_expire: Time,
    /// How often expiry is checked (Linux's vm.dirty_writeback_centisecs).
    dirty_check: Time,
    /// The processor time of each operation. The default is an estimate.
    cpu_time: Time,
    /// The data that one core maps to blocks in a second. The default is an estimate.
    cpu_rate: Bandwidth,
    /// The processor time that the journal's single thread needs to log a block. The default is an estimate, from a
    /// copy and a checksum.
    commit_cpu_time: Time,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum DataMode {
    Ordered,
    Writeback,
    Journal,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Atime {
    Relatime,
    Noatime,
}

impl Default for Ext4 {
    fn default() -> Self {
        Self {
            size: None,
            initial_fill: Share::default(),
            inodes_per_group: 8192,
            directories_per_flex_group: 8192,
            journal_size: None,
            journal: OneOrMany::default(),
            data: DataMode::Ordered,
            lazy: false,
            remount: false,
            atime: Atime::Relatime,
            discard: false,
            commit_interval: Time::from_s(5),
            metadata_cache: Bytes::gib(4),
            dirty_background: Share::new(0.1),
            dirty_expire: Time::from_s(30),
            dirty_check: Time::from_s(5),
            cpu_time: Time::from_us(10),
            cpu_rate: super::CPU_RATE,
            commit_cpu_time: Time::from_us(3),
        }
    }
}

/// mke2fs's table.
fn default_journal_size(size: Bytes) -> Bytes {
    let steps =
        [(128, 4), (1 << 10, 16), (2 << 10, 32), (16 << 10, 64), (32 << 10, 128), (64 << 10, 256), (128 << 10, 512)];
    Bytes::mib(steps.into_iter().find(|&(below_mib, _)| size < Bytes::mib(below_mib)).map_or(1024, |step| step.1))
}

impl Ext4 {
    fn own_size(&self, site: &Site<'_>) -> Bytes {
        let unlimited = site.long_run().unwrap_or_default().size(UNLIMITED_SIZE);
        self.size.or(site.children()[0].1.capacity_bytes.map(Bytes)).unwrap_or(unlimited)
    }

    fn full_journal_size(&self, site: &Site<'_>) -> Bytes {
        let full_size = Bytes((self.own_size(site).0 as f64 * site.long_run().unwrap_or_default().divisor) as u64);
        self.journal_size.unwrap_or_else(|| default_journal_size(full_size))
    }

    /// A lazy journal holds data, and shrinks with it. Another is a buffer, and stays as large as there is room for.
    fn own_journal_size(&self, site: &Site<'_>, room: Bytes) -> Bytes {
        let full = self.full_journal_size(site);
        let Some(miniature) = site.long_run().filter(|miniature| miniature.divisor > 1.0) else { return full };
        let kept = if self.lazy { full.divided(miniature.divisor / miniature.file_divisor) } else { full };
        kept.min(room).max(miniature.size(full)).max(MIN_JOURNAL_SIZE)
    }

    fn geometry(&self, site: &Site<'_>) -> Result<Geometry, ConfigError> {
        let device = site.children()[0].1.capacity_bytes.map(Bytes);
        let size = self.own_size(site);
        if let Some(device) = device {
            let message = format!("the file system of {size} is larger than its device of {device}");
            require(size <= device, "size", message)?;
        }
        require_within("size", size, MIN_SIZE..=MAX_SIZE)?;
        let separate = site.side("journal").map(|(_, shape)| Bytes(shape.capacity_bytes.unwrap_or(MAX_SIZE.0)));
        let journal_size = self.own_journal_size(site, separate.unwrap_or(Bytes(size.0 / SIZE_PER_SHRUNK_JOURNAL)));
        let (limit, message) = match separate {
            Some(device) => (device, format!("the journal of {journal_size} is larger than its device of {device}")),
            None => (
                Bytes(size.0 / 2),
                format!("the journal of {journal_size} is larger than half of the file system's `size` of {size}"),
            ),
        };
        require(journal_size <= limit, "journal_size", message)?;
        Ok(Geometry::new(
            BLOCK.index(size.0),
            self.inodes_per_group.into(),
            BLOCK.index(journal_size.0),
            separate.is_some(),
        ))
    }
}

impl Model for Ext4 {
    const TAKES: &'static [Interface] = &[Interface::File];
    const SCALED_KEYS: &'static [&'static str] = &["size", "journal_size", "metadata_cache"];

    fn gives(_: Interface) -> Option<Interface> {
        Some(Interface::Block)
    }

    fn resolve(&mut self, _: &Demand) -> Result<(), ConfigError> {
        require_within("journal_size", self.journal_size.unwrap_or(MIN_JOURNAL_SIZE), MIN_JOURNAL_SIZE..=MAX_SIZE)?;
        require_within("inodes_per_group", self.inodes_per_group, 16..=16_384)?;
        require(
            self.inodes_per_group.is_multiple_of(16),
            "inodes_per_group",
            "must be a multiple of 16, a block's worth",
        )?;
        require_within("directories_per_flex_group", self.directories_per_flex_group, 1..=u32::MAX)?;
        require_within("metadata_cache", self.metadata_cache, MIN_METADATA_CACHE..=MAX_SIZE)?;
        require_within("commit_interval", self.commit_interval, Time::from_us(1)..=Time::YEAR)?;
        require_within("dirty_check", self.dirty_check, Time::from_us(1)..=Time::YEAR)?;
        require_within("commit_cpu_time", self.commit_cpu_time, Time::ZERO..=Time::from_s(1))?;
        require_within("dirty_expire", self.dirty_expire, Time::ZERO..=Time::YEAR)?;
        require(!self.lazy || self.data != DataMode::Journal, "data", "ext4-lazy keeps only metadata in its journal")
    }

    fn side_stacks(&self) -> Vec<SideStack> {
        SideStack::if_any("journal", &self.journal)
    }

    /// Most of it is a few bytes for each block group.
    fn idle_memory_bytes(&self, device_bytes: u64) -> u64 {
        4096 + self.size.map_or(device_bytes, |size| size.0) / 100_000_000
    }

    fn idle_keys(&self) -> Vec<IdleKeys> {
        vec![IdleKeys::when(!self.lazy, "`lazy` is false", &["remount"])]
    }

    fn shrink(&mut self, _: &Demand, miniature: &mut Miniature) -> Shrinking {
        self.size = self.size.map(|size| miniature.size(size));
        // Metadata goes by the number of files, and not by their size.
        let least = self.metadata_cache.min(Bytes(miniature.kept_bytes)).max(MIN_METADATA_CACHE);
        self.metadata_cache = self.metadata_cache.divided(miniature.divisor / miniature.file_divisor).max(least);
        Shrinking::Done
    }

    fn build(&self, site: &mut Site<'_>) -> Result<Built, ConfigError> {
        let (geometry, mut shape) = (self.geometry(site)?, site.children()[0].1.passed_through());
        (shape.capacity_bytes, shape.commit_interval) =
            (Some(geometry.blocks * BLOCK.bytes()), Some(self.commit_interval));
        shape.journals_data = self.data == DataMode::Journal;
        Ok(Built::new(layer::Ext4Layer::new(self, geometry, site), shape))
    }
}
