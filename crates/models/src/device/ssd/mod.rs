//! A solid-state drive.

mod buffer;
mod commands;
mod controller;
mod die;
mod ftl;
mod geometry;
mod layout;
mod leveling;
mod mapping_cache;
mod miniature;
mod page_map;
mod placement;
mod plane;
mod slc;
mod steady;
mod victim;
mod wear;

use geometry::Geometry;
pub(crate) use placement::Placer;
pub use placement::{Placement, Write};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Bandwidth, Bytes, Demand, Interface, Miniature, Shape, Share, Shrinking, Time,
    config::{Built, ConfigError, IdleKeys, Model, PolicyChoice, Registry, Site, require, require_within},
};
pub use victim::{Candidate, VictimChoice};

/// Fitted between two bounds under Zipf writes: a drive of 256 MiB keeps 70% of its unbuffered amplification, and one of
/// 2 GiB with four dies still carries 4,000 requests a second.
const CAPACITY_PER_BUFFER: u64 = 320;

stacksim_core::tags! {
    enum Timer {
        /// The operation on this die ends.
        Die(usize),
        Hold,
        Idle,
    }
}

pub(crate) fn register(registry: &mut Registry) {
    registry.add_model::<Ssd>("ssd");
    victim::register(registry);
    placement::register(registry);
}

/// A flash drive with a page-mapped FTL, garbage collection and wear levelling. The defaults describe a present-day
/// NVMe drive with TLC flash, and are estimates.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Ssd {
    /// The bytes that the host can address.
    capacity: Bytes,
    /// The share of the physical pages that the host cannot address.
    spare: Share,
    /// The unit that is mapped.
    page: Bytes,
    /// What a plane senses at once, which holds one or more of those. Left out it is `page`.
    flash_page: Option<Bytes>,
    /// The flash pages that share their cells, and are programmed together: 3 for TLC and 4 for QLC.
    cell_bits: u32,
    /// The pages that are erased together. Left out it is 1024, or fewer on a small drive.
    pages_per_block: Option<u32>,
    /// The buses between the controller and the dies. Left out it is 8, or fewer on a small drive.
    channels: Option<u32>,
    /// The dies on each channel. Left out it is 4, or fewer on a small drive.
    dies_per_channel: Option<u32>,
    /// The planes of a die, which work at once on the same kind of operation. Left out it is 4, or fewer on a small drive.
    planes: Option<u32>,
    /// The mean time to sense a flash page.
    read_time: Time,
    /// The share by which the fastest and the slowest of a cell's pages differ from that mean.
    read_spread: Share,
    /// The time for a die to program its planes' cells.
    program_time: Time,
    /// The time to erase a block.
    erase_time: Time,
    /// The operations that a host read may interrupt.
    suspend: Suspend,
    /// The time to interrupt one.
    suspend_time: Time,
    /// It can be interrupted only between its pulses. This is the mean wait for that, which is drawn at random.
    pulse_time: Time,
    /// How often one may be interrupted.
    max_suspends: u32,
    /// The rate of each channel.
    channel_rate: Bandwidth,
    /// The rate to the host, and also from it.
    bus_rate: Bandwidth,
    /// The controller's time for each command.
    overhead: Time,
    /// The most commands that the controller finishes in a second. Unlimited if left out.
    max_iops: Option<f64>,
    /// The same for reads alone, in place of `max_iops`.
    max_read_iops: Option<f64>,
    /// The same for writes alone.
    max_write_iops: Option<f64>,
    /// The memory for the map, which takes 4 bytes a page. Left out, the whole map is in memory.
    mapping_cache: Option<Bytes>,
    /// Flash that takes writes first, at one bit a cell, and passes them on in idle time.
    slc_cache: Bytes,
    /// The time to program at one bit a cell: into that, or when a flush finds too little to fill the cells.
    slc_program_time: Time,
    /// How long the host must be idle before it is emptied.
    slc_idle_delay: Time,
    /// Which writes share blocks.
    placement: PolicyChoice<dyn Placement>,
    /// For `gc-apart`, the streams that the host's activities are dealt out to.
    streams: u8,
    /// Makes it a zoned (ZNS) drive, whose zones of this size must each be written in order. It then collects no garbage.
    zone_size: Option<Bytes>,
    /// The most zones that may be partly written at once. Unlimited if left out.
    max_open_zones: Option<u32>,
    /// The memory for writes that have completed and are not yet in flash; with 0, a write waits for its program.
    /// Left out it is 16 MiB, or in proportion less on a drive under 5 GiB, but at least two programs of every die.
    /// These are estimates.
    write_buffer: Option<Bytes>,
    /// How long a page may wait in a buffer that is less than half full, for overwrites or for the rest of its data.
    buffer_hold: Time,
    /// Whether capacitors keep the buffer safe, so that flushes and FUA writes need not wait for flash.
    power_loss_protection: bool,
    /// Without them, the time to save the changes to the map, which a flush or a FUA write waits for after its data.
    flush_time: Time,
    /// Which block garbage collection empties next.
    gc: PolicyChoice<dyn VictimChoice>,
    /// The free blocks that each plane keeps, besides those being filled. There is no collecting beyond that.
    gc_reserve: u32,
    /// How many erases a block of cold data may fall behind a free block before the data moves there; 0 never moves it.
    wear_spread: u32,
    /// The erases that a block lasts.
    pe_cycles: u32,
    /// The bytes of host writes that the maker's warranty covers.
    rated_endurance: Option<Bytes>,
    /// What it holds at the start: `none`; `full`, written once in order; or `steady`, as after long random writing.
    precondition: Precondition,
    /// The geometry keys that were left out and came out below their defaults, each with its value.
    #[serde(skip)]
    shrunk_keys: Vec<String>,
    /// In a miniature, its share of the real drive's endurance.
    #[serde(skip)]
    endurance: Option<wear::Endurance>,
    /// The share of a real block that one of its own is. Only that share of its erases take time.
    #[serde(skip)]
    erased_share: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Precondition {
    None,
    Full,
    Steady,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Suspend {
    None,
    Erase,
    ProgramAndErase,
}

impl Default for Ssd {
    fn default() -> Self {
        Self {
            capacity: Bytes::gb(2000),
            spare: Share::new(0.07),
            page: Bytes::kib(4),
            flash_page: None,
            cell_bits: 1,
            pages_per_block: None,
            channels: None,
            dies_per_channel: None,
            planes: None,
            read_time: Time::from_us(60),
            read_spread: Share::new(0.0),
            program_time: Time::from_us(350),
            erase_time: Time::from_us(3500),
            suspend: Suspend::None,
            suspend_time: Time::from_us(20),
            pulse_time: Time::ZERO,
            max_suspends: 8,
            channel_rate: Bandwidth::mb_per_s(1200),
            bus_rate: Bandwidth::mb_per_s(7000),
            overhead: Time::from_us(10),
            max_iops: None,
            max_read_iops: None,
            max_write_iops: None,
            mapping_cache: None,
            slc_cache: Bytes(0),
            slc_program_time: Time::from_us(80),
            slc_idle_delay: Time::from_s(1),
            placement: PolicyChoice::named("gc-apart"),
            streams: 1,
            zone_size: None,
            max_open_zones: None,
            write_buffer: None,
            buffer_hold: Time::from_ms(100),
            power_loss_protection: false,
            flush_time: Time::ZERO,
            gc: PolicyChoice::named("greedy"),
            gc_reserve: 2,
            wear_spread: 32,
            pe_cycles: 3000,
            rated_endurance: None,
            precondition: Precondition::Full,
            shrunk_keys: Vec::new(),
            endurance: None,
            erased_share: 1.0,
        }
    }
}

impl Ssd {
    fn buffer(&self) -> Bytes {
        self.write_buffer.unwrap_or_default()
    }
}

impl Model for Ssd {
    const TAKES: &'static [Interface] = &[Interface::Block];
    const SCALED_KEYS: &'static [&'static str] = &["capacity", "rated_endurance", "slc_cache", "mapping_cache"];
    const KEYS_BY_CAPACITY: &'static [&'static str] = &["rated_endurance", "slc_cache", "mapping_cache"];

    fn gives(_: Interface) -> Option<Interface> {
        None
    }

    fn resolve(&mut self, _: &Demand) -> Result<(), ConfigError> {
        require_within("capacity", self.capacity, Bytes(0)..=Bytes::gb(500_000))?;
        require(self.spare.get() > 0.0 && self.spare.get() <= 0.95, "spare", "must be above 0 and at most 0.95")?;
        require_within("page", self.page, Bytes(512)..=Bytes::mib(16))?;
        require(
            self.page.0.is_multiple_of(512),
            "page",
            format!("{} bytes are not whole sectors of 512: is KiB meant?", self.page.0),
        )?;
        require_within("pages_per_block", self.pages_per_block.unwrap_or(2), 2..=1 << 20)?;
        require_within("channels", self.channels.unwrap_or(1), 1..=256)?;
        require_within("dies_per_channel", self.dies_per_channel.unwrap_or(1), 1..=256)?;
        require_within("planes", self.planes.unwrap_or(1), 1..=16)?;
        require_within("gc_reserve", self.gc_reserve, 1..=1 << 20)?;
        require(self.pe_cycles > 0, "pe_cycles", "must be above zero")?;
        require_within("streams", self.streams, 1..=64)?;
        let limits = [self.max_iops, self.max_read_iops, self.max_write_iops];
        for (key, iops) in ["max_iops", "max_read_iops", "max_write_iops"].into_iter().zip(limits) {
            require_within(key, iops.unwrap_or(1.0), 1.0..=1e9)?;
        }
        require_within("cell_bits", self.cell_bits, 1..=5)?;
        require_within("read_spread", self.read_spread.get(), 0.0..=0.9)?;
        let flash_page = *self.flash_page.insert(self.flash_page.map_or(self.page, |size| size.max(self.page)));
        let is_whole = flash_page.0.is_multiple_of(self.page.0) && flash_page.0 / self.page.0 <= 64;
        require(is_whole, "flash_page", format!("must be 1 to 64 whole times `page` ({})", self.page))?;
        super::zones::check_keys(self.zone_size, self.max_open_zones, self.capacity)?;
        geometry::fill_in(self);
        let least_buffer = Bytes(Geometry::new(self).least_buffer_pages() * self.page.0);
        self.write_buffer
            .get_or_insert(Bytes(self.capacity.0 / CAPACITY_PER_BUFFER).min(Bytes::mib(16)).max(least_buffer));
        if self.capacity.0 > 0 { Geometry::new(self).check(self) } else { Ok(()) }
    }

    fn priced_bytes(&self) -> Option<u64> {
        Some(self.capacity.0)
    }

    fn idle_memory_bytes(&self, _: u64) -> u64 {
        4096 + 700 * Geometry::new(self).planes
    }

    fn idle_keys(&self) -> Vec<IdleKeys> {
        vec![
            IdleKeys::when(
                self.suspend == Suspend::None,
                "`suspend` is \"none\"",
                &["suspend_time", "pulse_time", "max_suspends"],
            ),
            IdleKeys::when(self.slc_cache.0 == 0, "it has no `slc_cache`", &["slc_idle_delay"]),
            IdleKeys::when(
                self.slc_cache.0 == 0 && self.cell_bits == 1,
                "it has no `slc_cache`",
                &["slc_program_time"],
            ),
            IdleKeys::when(self.cell_bits == 1, "`cell_bits` is 1", &["read_spread"]),
            IdleKeys::when(self.power_loss_protection, "it has `power_loss_protection`", &["flush_time"]),
            IdleKeys::when(
                self.zone_size.is_some(),
                "the host manages a zoned drive",
                &["gc", "placement", "wear_spread", "precondition", "mapping_cache"],
            ),
        ]
    }

    fn shrink(&mut self, _: &Demand, miniature: &mut Miniature) -> Shrinking {
        miniature::shrink(self, miniature)
    }

    fn build(&self, site: &mut Site<'_>) -> Result<Built, ConfigError> {
        super::require_capacity(self.capacity)?;
        let placer = Placer::new(&self.placement, self.streams, site)?;
        let geometry = Geometry::new(self).with_streams(placer.streams);
        let shape = Shape {
            capacity_bytes: Some(self.capacity.0),
            lanes: geometry.dies,
            queue_depth: 8 * geometry.planes,
            zone_bytes: self.zone_size.map(|size| size.0),
            ..Shape::default()
        };
        Ok(Built::new(controller::Controller::new(self, geometry, placer, site)?, shape))
    }
}
