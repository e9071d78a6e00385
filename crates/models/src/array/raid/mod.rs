//! A software RAID, laid out as Linux's md does.

mod layer;
mod layout;
mod parity;
mod rebuild;
mod stripe_cache;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Bandwidth, Bytes, Demand, Interface, Miniature, Shape, Shrinking, Time,
    config::{Built, ConfigError, IdleKeys, Model, OneOrMany, SideStack, Site, require, require_within},
};

/// What is used of a disk that has no limit.
const UNLIMITED_DISK_BYTES: u64 = 1 << 54;
/// With fewer stripes, a miniature's writes would wait for each other's too often.
const MIN_SHRUNK_STRIPES: u64 = 256;

stacksim_core::tags! {
    enum Topic {
        Read(usize),
        Copies(usize),
        Update(usize),
        Run(usize),
        Rebuild,
        Failure,
    }
}

/// One block device made of several, by striping, mirroring or parity.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Raid {
    /// 0, 1, 5, 6 or 10.
    level: u32,
    /// The disks. Left out it is 2 at level 1, and otherwise 4.
    count: Option<u32>,
    /// The bytes that go to one disk before the next. The default is mdadm's.
    chunk: Bytes,
    /// The pages of each disk that levels 5 and 6 keep from their last writes (md's stripe_cache_size).
    stripe_cache_size: u32,
    /// How much of each disk is used. Left out, it is all of it.
    disk_size: Option<Bytes>,
    /// The disks that fail, numbered from 0.
    #[schemars(extend("x-unit" = "list of counts"))]
    failed_disks: Vec<u32>,
    /// When they do, counted from the start of the run, or in the long run of measuring.
    fail_at: Time,
    /// The layers, top to bottom, of a disk that the first of those is rebuilt onto.
    spare: OneOrMany,
    /// The fastest that it is rebuilt (md's speed_limit_max).
    rebuild_rate: Bandwidth,
    /// The size of the rebuild's reads and writes. The default is an estimate.
    rebuild_request: Bytes,
    /// How many of those writes are being made at once. The default is an estimate.
    rebuild_window: u32,
}

impl Default for Raid {
    fn default() -> Self {
        Self {
            level: 5,
            count: None,
            chunk: Bytes::kib(512),
            stripe_cache_size: 256,
            disk_size: None,
            failed_disks: Vec::new(),
            fail_at: Time::ZERO,
            spare: OneOrMany::default(),
            rebuild_rate: Bandwidth::mb_per_s(200),
            rebuild_request: Bytes::kib(512),
            rebuild_window: 8,
        }
    }
}

impl Model for Raid {
    const TAKES: &'static [Interface] = &[Interface::Block];
    const SCALED_KEYS: &'static [&'static str] = &["disk_size"];

    fn gives(taken: Interface) -> Option<Interface> {
        Some(taken)
    }

    fn resolve(&mut self, _: &Demand) -> Result<(), ConfigError> {
        let count = *self.count.get_or_insert(if self.level == 1 { 2 } else { 4 });
        let fewest = match self.level {
            0 | 1 | 10 => 2,
            5 => 3,
            6 => 4,
            other => return Err(ConfigError::new("level", format!("must be 0, 1, 5, 6 or 10, not {other}"))),
        };
        require(
            (fewest..=255).contains(&count),
            "count",
            format!("level {} takes from {fewest} to 255 disks, not {count}", self.level),
        )?;
        require(self.level != 10 || count.is_multiple_of(2), "count", "level 10 takes its disks in pairs")?;
        require_within("chunk", self.chunk, Bytes(512)..=Bytes::gib(1))?;
        require(
            self.chunk.0.is_multiple_of(512),
            "chunk",
            format!("{} bytes are not whole sectors: is KiB meant?", self.chunk.0),
        )?;
        require(
            self.failed_disks.iter().all(|&disk| disk < count),
            "failed_disks",
            format!("the disks are numbered from 0 to {}", count - 1),
        )?;
        require(self.level != 0 || self.spare.0.is_empty(), "spare", "level 0 has nothing to rebuild from")?;
        require_within("stripe_cache_size", self.stripe_cache_size, 0..=32_768)?;
        require_within("rebuild_request", self.rebuild_request, Bytes::kib(4)..=Bytes::gib(1))?;
        require_within("rebuild_window", self.rebuild_window, 1..=4096)
    }

    fn usable_share(&self) -> f64 {
        let count = f64::from(self.fan_out());
        match self.level {
            0 => 1.0,
            1 => 1.0 / count,
            5 => 1.0 - 1.0 / count,
            6 => 1.0 - 2.0 / count,
            _ => 0.5,
        }
    }

    fn fan_out(&self) -> u32 {
        self.count.unwrap_or(2)
    }

    fn side_stacks(&self) -> Vec<SideStack> {
        SideStack::if_any("spare", &self.spare)
    }

    fn idle_keys(&self) -> Vec<IdleKeys> {
        vec![
            IdleKeys::when(self.level == 1, "level 1 does not stripe", &["chunk"]),
            IdleKeys::when(![5, 6].contains(&self.level), "it has no parity", &["stripe_cache_size"]),
            IdleKeys::when(
                self.failed_disks.is_empty(),
                "it has no `failed_disks`",
                &["fail_at", "rebuild_rate", "rebuild_request", "rebuild_window"],
            ),
            IdleKeys::when(
                self.spare.0.is_empty(),
                "it has no `spare`",
                &["rebuild_rate", "rebuild_request", "rebuild_window"],
            ),
        ]
    }

    fn shrink(&mut self, _: &Demand, miniature: &mut Miniature) -> Shrinking {
        self.disk_size = self.disk_size.map(|size| miniature.size(size));
        self.fail_at = miniature.period(self.fail_at);
        self.stripe_cache_size = (miniature.buffer(Bytes::kib(4 * u64::from(self.stripe_cache_size))).0 / 4096) as u32;
        // Smaller files must fill as many stripes.
        self.chunk = Bytes(self.chunk.divided(miniature.file_divisor).0.next_multiple_of(4096)).min(self.chunk);
        let stripe_bytes = self.chunk.0 * u64::from(self.fan_out());
        let used_bytes = miniature.data_bytes.filter(|_| miniature.stays_in_place && self.level != 1);
        Shrinking::done_if(used_bytes.is_none_or(|bytes| bytes >= MIN_SHRUNK_STRIPES * stripe_bytes), miniature)
    }

    fn event_time(&self) -> Option<Time> {
        (!self.failed_disks.is_empty()).then_some(self.fail_at)
    }

    fn build(&self, site: &mut Site<'_>) -> Result<Built, ConfigError> {
        let (disk, spare) = (site.children()[0].1, site.side("spare").map(|side| side.1));
        let whole_bytes = disk.capacity_bytes.unwrap_or(UNLIMITED_DISK_BYTES);
        let spare_size = Bytes(spare.and_then(|spare| spare.capacity_bytes).unwrap_or(u64::MAX));
        let used = self.disk_size.unwrap_or(Bytes(whole_bytes));
        // Unlike drives of one size are rounded differently in a miniature.
        let used = if site.long_run().is_some_and(|own| own.divisor > 1.0) { used.min(spare_size) } else { used };
        let least = if self.level == 1 { Bytes(512) } else { self.chunk };
        require_within("disk_size", used, least..=Bytes(whole_bytes))?;
        require(
            spare.is_none() || used.0 < UNLIMITED_DISK_BYTES,
            "disk_size",
            "is needed to rebuild disks that have no capacity",
        )?;
        require(
            spare_size >= used,
            "spare",
            format!("holds {spare_size}, less than the {used} of each disk: set `disk_size`"),
        )?;
        let layout = layout::Layout::new(self, used.0);
        let queue_depth = disk.queue_depth.saturating_mul(self.fan_out().into());
        let stripe_bytes = (layout.data_columns > 1).then(|| layout.stripe_bytes());
        let shape =
            Shape { capacity_bytes: Some(layout.capacity_bytes()), queue_depth, stripe_bytes, ..Shape::default() };
        Ok(Built::new(layer::Array::new(self, layout, site), shape))
    }
}
