//! A conventional hard disk.

mod drive;
mod mechanics;
mod read_cache;
mod write_buffer;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Bandwidth, Bytes, Demand, Interface, Shape, Time,
    config::{Built, ConfigError, Model, Site, require, require_within},
};

/// A hard disk with zoned tracks, a read-ahead cache, a write buffer and a reordering queue. The defaults describe a
/// present-day nearline disk: capacity, rpm and outer rate are the Seagate Exos X20's, and the rest are estimates.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Hdd {
    /// The bytes that it holds.
    capacity: Bytes,
    /// Revolutions a minute.
    rpm: f64,
    /// A seek to the next track.
    seek_min: Time,
    /// The mean seek between two random tracks.
    seek_avg: Time,
    /// A seek across the whole disk.
    seek_max: Time,
    /// The sustained rate at the outer edge, where the lowest addresses lie.
    rate_outer: Bandwidth,
    /// The sustained rate at the inner edge.
    rate_inner: Bandwidth,
    /// The rate between the host and the buffer.
    bus_rate: Bandwidth,
    /// The controller's time for each command.
    overhead: Time,
    /// Whether the head reads on after a read, while it has nothing else to do.
    read_ahead: bool,
    /// Whether a write completes once it is in the buffer.
    write_back: bool,
    /// The memory for cached and buffered data.
    buffer_size: Bytes,
    /// The separate runs of data that the buffer can hold.
    buffer_segments: u32,
    /// The commands that it takes at once and may reorder. SATA allows 32.
    queue_depth: u32,
    /// A command that has waited this long goes next, wherever it lies.
    max_wait: Time,
}

impl Default for Hdd {
    fn default() -> Self {
        Self {
            capacity: Bytes::gb(20_000),
            rpm: 7200.0,
            seek_min: Time::from_us(600),
            seek_avg: Time::from_ms(8),
            seek_max: Time::from_ms(16),
            rate_outer: Bandwidth::mb_per_s(285),
            rate_inner: Bandwidth::mb_per_s(135),
            bus_rate: Bandwidth::mb_per_s(550),
            overhead: Time::from_us(50),
            read_ahead: true,
            write_back: true,
            buffer_size: Bytes::mib(128),
            buffer_segments: 64,
            queue_depth: 32,
            max_wait: Time::from_ms(500),
        }
    }
}

impl Hdd {
    fn segment_bytes(&self) -> u64 {
        self.buffer_size.0 / u64::from(self.buffer_segments)
    }
}

impl Model for Hdd {
    const TAKES: &'static [Interface] = &[Interface::Block];

    fn gives(_: Interface) -> Option<Interface> {
        None
    }

    fn resolve(&mut self, _: &Demand) -> Result<(), ConfigError> {
        require_within("capacity", self.capacity, Bytes(0)..=Bytes::gb(10_000_000))?;
        require_within("rpm", self.rpm, 60.0..=1e6)?;
        require_within("buffer_segments", self.buffer_segments, 1..=4096)?;
        require_within("queue_depth", self.queue_depth, 1..=4096)?;
        let Self { seek_min, seek_avg, seek_max, rate_outer, rate_inner, .. } = *self;
        let message = format!("{seek_avg} must lie between `seek_min` ({seek_min}) and `seek_max` ({seek_max})");
        require((seek_min..=seek_max).contains(&seek_avg), "seek_avg", message)?;
        require(
            rate_inner <= rate_outer,
            "rate_inner",
            format!("{rate_inner} exceeds `rate_outer` ({rate_outer}): set both"),
        )?;
        require(
            rate_inner.bytes_per_s() * 60.0 / self.rpm >= 512.0,
            "rate_inner",
            "leaves less than a sector on a track",
        )
    }

    fn priced_bytes(&self) -> Option<u64> {
        Some(self.capacity.0)
    }

    fn build(&self, site: &mut Site<'_>) -> Result<Built, ConfigError> {
        require(self.capacity.0 > 0, "capacity", "is 0, which only a side stack's device may be")?;
        let shape =
            Shape { capacity_bytes: Some(self.capacity.0), lanes: 1, queue_depth: self.queue_depth.into(), disks: 0 };
        Ok(Built::new(drive::Drive::new(self, site), shape))
    }
}
