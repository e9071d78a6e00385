//! A drive-managed shingled disk: the controller and mechanics of `hdd` over a translation layer.
//!
//! From the outer edge inwards, the platters hold the persistent cache, one scratch band, and the bands.

mod bands;
mod cleaning;
mod log;
mod map;
mod owners;
mod pacing;
mod stats;
mod streams;
mod translation;

use stacksim_core::{
    Bandwidth, Bytes, Demand, Interface, Miniature, Share, Shrinking, Time,
    config::{Built, ConfigError, Model, Site, require, require_within},
};

use super::hdd::{Hdd, Mechanics, with_disk_keys};
use bands::SECTOR_BYTES;

/// With less than these, a miniature's cleaning would not gather as many writes in each band.
const MIN_SHRUNK_MAP_ENTRIES: u64 = 256;
const MIN_SHRUNK_BANDS: u64 = 4;

with_disk_keys! {
    /// A drive-managed shingled disk, which logs scattered writes in a persistent cache and later rewrites their bands.
    /// The defaults are those of the preset `st8000as0002`, and most are estimates.
    struct Smr {
        /// A band at the outer edge. All bands have as many tracks, so they shrink inwards with the rate.
        band_size: Bytes,
        /// The circular log that takes the writes that are not streams.
        persistent_cache: Bytes,
        /// The separate extents that the persistent cache can hold.
        map_entries: u64,
        /// The least room that an entry takes in the log, however little it holds.
        log_entry_min: Bytes,
        /// No further write joins an entry if that would make it larger than this.
        log_entry_max: Bytes,
        /// The turns of the platter that an entry costs, besides reaching and writing it.
        log_entry_turns: u32,
        /// The map is saved each time that this many entries have been logged.
        map_save_entries: u64,
        /// How long saving the map holds the arm.
        map_save_time: Time,
        /// Contiguous writes are a stream, and bypass the cache, once they bring this much within `stream_window`.
        stream_threshold: Bytes,
        /// A stream lapses if it takes longer than this to bring another `stream_threshold`.
        stream_window: Time,
        /// The streams that it follows at once.
        streams: u32,
        /// How long the host must leave it alone before it cleans unforced.
        idle_delay: Time,
        /// Once the log or the map is this full, it takes writes only as fast as it cleans. The default is fitted to a
        /// measured drive.
        clean_from: Share,
        /// It cleans for about this long at a time, and serves the host in between. The default is an estimate.
        clean_step: Time,
    }
}

impl Default for Smr {
    fn default() -> Self {
        Self {
            capacity: Bytes(8_001_563_222_016),
            rpm: 5980.0,
            seek_min: Time::from_ms(3),
            seek_avg: Time::from_ms(11),
            seek_max: Time::from_ms(19),
            rate_outer: Bandwidth::mb_per_s(190),
            rate_inner: Bandwidth::mb_per_s(110),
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
            band_size: Bytes::mib(40),
            persistent_cache: Bytes::mib(28_160),
            map_entries: 250_000,
            log_entry_min: Bytes::kib(912),
            log_entry_max: Bytes::mib(32),
            log_entry_turns: 1,
            map_save_entries: 240,
            map_save_time: Time::from_ms(300),
            stream_threshold: Bytes::mib(8),
            stream_window: Time::from_s(10),
            streams: 8,
            idle_delay: Time::from_ms(500),
            clean_from: Share::new(0.91),
            clean_step: Time::from_ms(100),
        }
    }
}

impl Smr {
    /// The address of the first band.
    fn reserved_bytes(&self) -> u64 {
        self.persistent_cache.0 + self.band_size.0
    }

    /// Refuses a cache that, though empty, might have no room for one write.
    fn require_room_for_any_write(&self) -> Result<(), ConfigError> {
        let inner_band_bytes =
            (self.band_size.0 as f64 * self.rate_inner.bytes_per_s() / self.rate_outer.bytes_per_s()) as u64;
        let message = format!("leaves the innermost band less than {}", Bytes(2 * SECTOR_BYTES));
        require(inner_band_bytes >= 2 * SECTOR_BYTES, "band_size", message)?;

        let largest_write = self.stream_threshold.max(Bytes(Hdd::from(self).segment_bytes()));
        let least = largest_write.max(self.log_entry_min).max(Bytes(SECTOR_BYTES));
        let message = format!(
            "must be at least {least}, to hold `log_entry_min`, `stream_threshold` and one of the `buffer_segments`"
        );
        require(self.persistent_cache >= least, "persistent_cache", message)?;

        let most_bands = largest_write.0 / (inner_band_bytes - SECTOR_BYTES) + 2;
        let message = format!("must be at least {most_bands}, the bands that one cached write may touch");
        require(self.map_entries >= most_bands, "map_entries", message)
    }
}

impl Model for Smr {
    const TAKES: &'static [Interface] = &[Interface::Block];
    const SCALED_KEYS: &'static [&'static str] = &["capacity", "persistent_cache", "map_entries"];

    fn gives(_: Interface) -> Option<Interface> {
        None
    }

    fn resolve(&mut self, demand: &Demand) -> Result<(), ConfigError> {
        Hdd::from(&*self).resolve(demand)?;
        require_within("band_size", self.band_size, Bytes(2 * SECTOR_BYTES)..=Bytes::gib(64))?;
        require_within("persistent_cache", self.persistent_cache, Bytes(SECTOR_BYTES)..=Bytes::gb(100_000))?;
        require_within("log_entry_turns", self.log_entry_turns, 0..=100)?;
        require_within("streams", self.streams, 1..=4096)?;
        require_within("clean_from", self.clean_from.get(), 0.1..=1.0)?;
        require_within("clean_step", self.clean_step, Time::from_ms(1)..=Time::DAY)?;
        require(self.map_save_entries > 0, "map_save_entries", "must be at least 1")?;
        require(self.stream_window > Time::ZERO, "stream_window", "must be longer than 0 s")?;
        let message = format!("{} exceeds `log_entry_max` ({})", self.log_entry_min, self.log_entry_max);
        require(self.log_entry_min <= self.log_entry_max, "log_entry_min", message)?;
        self.require_room_for_any_write()
    }

    fn priced_bytes(&self) -> Option<u64> {
        Some(self.capacity.0)
    }

    fn shrink(&mut self, demand: &Demand, miniature: &mut Miniature) -> Shrinking {
        let mut disk = Hdd::from(&*self);
        let is_disk_done = disk.shrink(demand, miniature) == Shrinking::Done;
        (self.capacity, self.buffer_size, self.held_share) = (disk.capacity, disk.buffer_size, disk.held_share);
        self.persistent_cache = miniature.size(self.persistent_cache);
        self.map_entries = miniature.size(Bytes(self.map_entries)).0;
        // Smaller files must still be streams, and fill as many bands.
        for size in [&mut self.band_size, &mut self.stream_threshold, &mut self.log_entry_min, &mut self.log_entry_max]
        {
            *size = size.divided(miniature.file_divisor);
        }
        self.stream_window = self.stream_window.divided(miniature.file_divisor);
        let used_bytes = miniature.data_bytes.filter(|_| miniature.stays_in_place).unwrap_or(self.capacity.0);
        let has_enough =
            self.map_entries >= MIN_SHRUNK_MAP_ENTRIES && used_bytes >= MIN_SHRUNK_BANDS * self.band_size.0;
        Shrinking::done_if(is_disk_done && has_enough && self.resolve(demand).is_ok(), miniature)
    }

    fn build(&self, site: &mut Site<'_>) -> Result<Built, ConfigError> {
        let disk = Hdd::from(self);
        disk.require_capacity()?;
        let mechanics = Mechanics::new(&Hdd { capacity: Bytes(self.capacity.0 + self.reserved_bytes()), ..disk });
        let translation = translation::Translation::new(self, site, mechanics.clone());
        Ok(disk.build_drive(site, mechanics, translation))
    }
}
