//! A conventional hard disk, and the controller and mechanics that every kind of disk has.

mod arm;
mod drive;
mod keys;
mod mechanics;
mod read_cache;
mod recording;
mod write_buffer;

pub(super) use arm::Arm;
pub(super) use keys::with_disk_keys;
pub(super) use mechanics::Mechanics;
pub(super) use recording::{Recording, Route, Stretch, Urgency};
use stacksim_core::{
    Bandwidth, Bytes, Demand, Interface, Miniature, Shape, Shrinking, Time,
    config::{Built, ConfigError, Model, Site, require, require_within},
};

/// A miniature needs enough tracks for seeks of every length, and segments that hold a usual request.
const MIN_SHRUNK_CAPACITY: Bytes = Bytes::mib(256);
const MIN_SHRUNK_SEGMENT: Bytes = Bytes::kib(128);

with_disk_keys! {
    /// A hard disk with zoned tracks, a read-ahead cache, a write buffer and a reordering queue. The defaults describe
    /// a present-day nearline disk: capacity, rpm and outer rate are the Seagate Exos X20's, and the rest are
    /// estimates.
    struct Hdd {
        /// What it goes by when it reorders: seek and `rotation` together, or as simpler firmware does, the `seek` alone.
        reorder_by: ReorderBy,
        /// The separate writes that the buffer can hold. Left out it is `buffer_segments`.
        write_segments: Option<u32>,
        /// Makes it a host-managed shingled disk, whose zones of this size must each be written in order.
        zone_size: Option<Bytes>,
        /// The zones at the start that may be written anywhere.
        conventional_zones: u64,
        /// The most zones that may be partly written at once. Unlimited if left out.
        max_open_zones: Option<u32>,
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) enum ReorderBy {
    Rotation,
    Seek,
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
            read_on_arrival: false,
            write_back: true,
            buffer_size: Bytes::mib(128),
            buffer_segments: 64,
            queue_depth: 32,
            max_wait: Time::from_ms(500),
            rated_workload: None,
            held_share: 1.0,
            reorder_by: ReorderBy::Rotation,
            write_segments: None,
            zone_size: None,
            conventional_zones: 0,
            max_open_zones: None,
        }
    }
}

impl Hdd {
    pub(super) fn segment_bytes(&self) -> u64 {
        self.buffer_size.0 / u64::from(self.buffer_segments)
    }

    /// Makes a disk with this controller, whose data lies where `recording` puts it.
    pub(super) fn build_drive(
        &self,
        site: &mut Site<'_>,
        mechanics: Mechanics,
        recording: impl Recording + 'static,
    ) -> Built {
        let shape = Shape {
            capacity_bytes: Some(self.capacity.0),
            lanes: 1,
            queue_depth: self.queue_depth.into(),
            disks: 0,
            zone_bytes: self.zone_size.map(|size| size.0),
            ..Shape::default()
        };
        Built::new(drive::Drive::new(self, site, mechanics, recording), shape)
    }

    pub(super) fn require_capacity(&self) -> Result<(), ConfigError> {
        super::require_capacity(self.capacity)
    }
}

impl Model for Hdd {
    const TAKES: &'static [Interface] = &[Interface::Block];
    const SCALED_KEYS: &'static [&'static str] = &["capacity"];

    fn gives(_: Interface) -> Option<Interface> {
        None
    }

    fn resolve(&mut self, _: &Demand) -> Result<(), ConfigError> {
        require_within("capacity", self.capacity, Bytes(0)..=Bytes::gb(10_000_000))?;
        require_within("rpm", self.rpm, 60.0..=1e6)?;
        require_within("buffer_segments", self.buffer_segments, 1..=4096)?;
        require_within("write_segments", self.write_segments.unwrap_or(1), 1..=4096)?;
        require_within("queue_depth", self.queue_depth, 1..=4096)?;
        require(self.zone_size.is_some() || self.conventional_zones == 0, "conventional_zones", "needs a `zone_size`")?;
        super::zones::check_keys(self.zone_size, self.max_open_zones, self.capacity)?;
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

    /// Its seeks keep their times, so a miniature's tracks lie further apart.
    fn shrink(&mut self, _: &Demand, miniature: &mut Miniature) -> Shrinking {
        self.capacity = miniature.size(self.capacity);
        let least_buffer = self.buffer_size.min(Bytes(MIN_SHRUNK_SEGMENT.0 * u64::from(self.buffer_segments)));
        let held = miniature.cache(self.buffer_size);
        self.buffer_size = miniature.buffer(self.buffer_size).max(least_buffer);
        self.held_share = held.0 as f64 / self.buffer_size.0.max(1) as f64;
        let has_zones = super::zones::shrink(&mut self.zone_size, self.capacity, miniature);
        Shrinking::done_if(has_zones && self.capacity >= MIN_SHRUNK_CAPACITY, miniature)
    }

    fn build(&self, site: &mut Site<'_>) -> Result<Built, ConfigError> {
        self.require_capacity()?;
        Ok(self.build_drive(site, Mechanics::new(self), recording::Conventional))
    }
}
