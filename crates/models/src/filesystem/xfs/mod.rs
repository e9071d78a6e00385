//! Linux's XFS. Unlike ext4, it logs only the parts of blocks that have changed, in sectors and in a single write.

mod directory;
mod files;
mod groups;
mod log;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Bandwidth, Bytes, Demand, Interface, Miniature, Shrinking, Time,
    config::{Built, ConfigError, Model, Site, require, require_within},
};

use super::space::UNLIMITED_SIZE;
use crate::shared::{Scripted, Unit};

const BLOCK: Unit = Unit::new(4096);
const MIN_SIZE: Bytes = Bytes::mib(16);
const MAX_SIZE: Bytes = Bytes::gib(1 << 20);
const MIN_LOG_SIZE: Bytes = Bytes::mib(1);
const MIN_METADATA_CACHE: Bytes = Bytes::kib(256);

/// Linux's XFS: allocation groups, directories, extents and a log. Defaults are those of Linux 6.1 and mkfs.xfs.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Xfs {
    /// The size of the file system, which lies at the start of its device. Left out, it is the whole device, or 1 TiB
    /// of one without a limit.
    size: Option<Bytes>,
    /// The size of the log. Left out, it is what mkfs.xfs chooses: a 2048th of `size`, from 64 MiB to 2 GiB.
    log_size: Option<Bytes>,
    /// The unit of the log's writes. mkfs.xfs takes the device's physical sector, which is 4 KiB on most large disks.
    sector_size: Bytes,
    /// How often the log is forced, and metadata written in place (fs.xfs.xfssyncd_centisecs).
    sync_interval: Time,
    /// Whether the device is told of freed blocks.
    discard: bool,
    /// The memory for metadata blocks. The default is an estimate.
    metadata_cache: Bytes,
    /// The processor time of each operation. The default is the estimate of `ext4`.
    cpu_time: Time,
    /// The data that one core maps to blocks in a second. The default is an estimate.
    cpu_rate: Bandwidth,
}

impl Default for Xfs {
    fn default() -> Self {
        Self {
            size: None,
            log_size: None,
            sector_size: Bytes(512),
            sync_interval: Time::from_s(30),
            discard: false,
            metadata_cache: Bytes::gib(4),
            cpu_time: Time::from_us(10),
            cpu_rate: super::CPU_RATE,
        }
    }
}

impl Model for Xfs {
    const TAKES: &'static [Interface] = &[Interface::File];
    const SCALED_KEYS: &'static [&'static str] = &["size", "metadata_cache"];

    fn gives(_: Interface) -> Option<Interface> {
        Some(Interface::Block)
    }

    fn resolve(&mut self, _: &Demand) -> Result<(), ConfigError> {
        require_within("log_size", self.log_size.unwrap_or(MIN_LOG_SIZE), MIN_LOG_SIZE..=Bytes::gib(2))?;
        let is_sector = self.sector_size.0.is_power_of_two() && (512..=4096).contains(&self.sector_size.0);
        require(is_sector, "sector_size", "must be 512, 1024, 2048 or 4096 bytes")?;
        require_within("sync_interval", self.sync_interval, Time::from_ms(1)..=Time::YEAR)?;
        require_within("metadata_cache", self.metadata_cache, MIN_METADATA_CACHE..=MAX_SIZE)?;
        require_within("cpu_time", self.cpu_time, Time::ZERO..=Time::DAY)
    }

    fn shrink(&mut self, _: &Demand, miniature: &mut Miniature) -> Shrinking {
        self.size = self.size.map(|size| miniature.size(size));
        // Metadata goes by the number of files, and not by their size.
        let least = self.metadata_cache.min(Bytes(miniature.kept_bytes)).max(MIN_METADATA_CACHE);
        self.metadata_cache = self.metadata_cache.divided(miniature.divisor / miniature.file_divisor).max(least);
        Shrinking::Done
    }

    fn build(&self, site: &mut Site<'_>) -> Result<Built, ConfigError> {
        let (mut shape, miniature) = (site.children()[0].1.passed_through(), site.long_run().unwrap_or_default());
        let device = shape.capacity_bytes.map(Bytes);
        let size = self.size.or(device).unwrap_or(miniature.size(UNLIMITED_SIZE));
        let message = format!("the file system of {size} is larger than its device of {}", device.unwrap_or_default());
        require(device.is_none_or(|device| size <= device), "size", message)?;
        require_within("size", size, MIN_SIZE..=MAX_SIZE)?;
        let full_size = (size.0 as f64 * miniature.divisor) as u64;
        let log_bytes = self.log_size.map_or((full_size / 2048).clamp(64 << 20, 2 << 30), |size| size.0);
        let is_given = self.log_size.is_some() && miniature.divisor == 1.0;
        let most_bytes = size.0 / if is_given { 8 } else { 64 };
        require(
            !is_given || log_bytes <= most_bytes,
            "log_size",
            format!("is more than an eighth of the file system's {size}"),
        )?;
        let log_size = Bytes(log_bytes.min(most_bytes).max(MIN_LOG_SIZE.0));
        (shape.capacity_bytes, shape.commit_interval) =
            (Some(BLOCK.index(size.0) * BLOCK.bytes()), Some(self.sync_interval));
        Ok(Built::new(Scripted::new(files::Files::new(self, [size, log_size], site)), shape))
    }
}
