//! A maker's figures, as jobs to fit and keys that are known.

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use stacksim_core::{
    Bandwidth, Bytes, Time, Watts,
    config::{ConfigError, Keys, Preset, parse_keys, require, require_within},
};

use super::{Device, Fit, Job, State, ssd};
use crate::{
    Error, files,
    scenario::{diagnostic, to_keys},
    sweep::quantity::exact_size,
};

/// Drive writes a day are rated over a warranty of five years.
const WARRANTY_DAYS: f64 = 1825.0;
const STREAM_REQUEST_BYTES: u64 = 128 << 10;
const ZONE_BYTES: u64 = 256 << 20;

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Cells {
    Tlc,
    Qlc,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Recording {
    Conventional,
    DriveManaged,
    HostManaged,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Datasheet {
    /// The bytes that the host can address. It is the one figure that must be given.
    capacity: Option<Bytes>,
    /// The rate of large reads in order. For a disk, it is that of the outer edge.
    sequential_read: Option<Bandwidth>,
    /// The same for writes.
    sequential_write: Option<Bandwidth>,
    /// Random reads of 4 KiB a second, from a deep queue.
    random_read_iops: Option<f64>,
    /// Random writes a second, in the steady state. A figure too high for that is taken to be of a burst.
    random_write_iops: Option<f64>,
    /// The depth at which those two were rated. Left out, it is 16 for a disk, and enough to saturate an SSD.
    queue_depth: Option<u64>,
    /// An SSD's time for one random read of 4 KiB.
    read_latency: Option<Time>,
    /// Its time for one write.
    write_latency: Option<Time>,
    /// Whether capacitors keep its buffer safe. Left out, they do unless its writes are rated for a burst.
    power_loss_protection: Option<bool>,
    /// Its kind of flash. Left out it is `tlc`.
    flash: Option<Cells>,
    /// The unit that it maps, which makers call the indirection unit. Random writes are rated at this size.
    page: Option<Bytes>,
    /// The size of its SLC cache, within which `sequential_write` holds.
    slc_cache: Option<Bytes>,
    /// Its rate of writes once that cache is full.
    sustained_write: Option<Bandwidth>,
    /// The bytes of writes that its warranty covers (TBW).
    endurance: Option<Bytes>,
    /// Another name for `endurance`.
    rated_endurance: Option<Bytes>,
    /// The same, as times that it may be overwritten each day for five years (DWPD).
    drive_writes_per_day: Option<f64>,
    /// A disk's revolutions a minute.
    rpm: Option<u32>,
    /// Whether a disk is shingled, and who then manages that.
    recording: Option<Recording>,
    /// The bytes a year that a disk is rated to read and write.
    rated_workload: Option<Bytes>,
    /// What it draws when it is idle.
    idle_power: Option<Watts>,
    /// What it draws when it is fully busy.
    active_power: Option<Watts>,
    /// Its price in dollars.
    price: Option<f64>,
}

impl Datasheet {
    /// Reads a datasheet, or the `[datasheet]` of a preset. Also returns a preset that has all but the keys.
    pub fn load(path: &Path) -> Result<(Self, Preset), Error> {
        let text = files::read_text(path)?;
        let refuse = |error| Error::Input(diagnostic::syntax_error(path, &text, &error));
        let (table, mut preset) = (to_keys(text.parse().map_err(refuse)?), Preset::default());
        let tables: &[&str] = if table.contains_key("datasheet") { &["datasheet"] } else { &[] };
        if tables.is_empty() {
            (preset.source, preset.datasheet) = ("Fitted to its datasheet.".into(), table);
        } else {
            preset = toml::from_str(&text).map_err(refuse)?;
        }
        let sheet = parse_keys(&preset.datasheet, &[]).and_then(|sheet: Self| sheet.check().map(|()| sheet));
        Ok((sheet.map_err(|error| Error::Input(diagnostic::key_error(path, &text, &error.within(tables))))?, preset))
    }

    fn check(&self) -> Result<(), ConfigError> {
        let capacity = self.capacity.ok_or_else(|| ConfigError::new("capacity", "must be given, as in \"3.84 TB\""))?;
        require_within("capacity", capacity, Bytes::gb(8)..=Bytes::gb(500_000))?;
        let rates = [self.sequential_read, self.sequential_write, self.sustained_write];
        for (key, rate) in ["sequential_read", "sequential_write", "sustained_write"].into_iter().zip(rates) {
            let message = "must be from 10 MB/s to 100 GB/s. Is a `b` for bits meant as a `B` for bytes?";
            require(rate.is_none_or(|rate| (1e7..=1e11).contains(&rate.bytes_per_s())), key, message)?;
        }
        require_within("random_read_iops", self.random_read_iops.unwrap_or(100.0), 20.0..=2e7)?;
        require_within("random_write_iops", self.random_write_iops.unwrap_or(100.0), 20.0..=2e7)?;
        require_within("queue_depth", self.queue_depth.unwrap_or(1), 1..=4096)?;
        for (key, time) in [("read_latency", self.read_latency), ("write_latency", self.write_latency)] {
            time.map(|time| require_within(key, time, Time::from_us(2)..=Time::from_ms(50))).transpose()?;
        }
        require_within("page", self.page.unwrap_or(Bytes::kib(4)), Bytes::kib(4)..=Bytes::kib(64))?;
        require_within("rpm", self.rpm.unwrap_or(7200), 1000..=30_000)?;
        require_within("drive_writes_per_day", self.drive_writes_per_day.unwrap_or(1.0), 0.001..=1000.0)?;
        require_within("price", self.price.unwrap_or(0.0), 0.0..=1e9)?;
        let is_ordered = self.idle_power.zip(self.active_power).is_none_or(|(idle, active)| idle <= active);
        require(is_ordered, "active_power", "is less than `idle_power`")?;
        let has_speed = rates.iter().any(Option::is_some) || self.random_read_iops.or(self.random_write_iops).is_some();
        require(has_speed, "sequential_read", "give this or another figure of its speed")?;
        let is_thousands = self.random_read_iops.is_some_and(|iops| iops < 5000.0) && self.fastest_mb_per_s() > 600.0;
        require(!is_thousands, "random_read_iops", "is far too few for a drive of that rate. Is it in thousands?")
    }

    fn fastest_mb_per_s(&self) -> f64 {
        [self.sequential_read, self.sequential_write]
            .iter()
            .flatten()
            .map(|rate| rate.bytes_per_s() / 1e6)
            .fold(0.0, f64::max)
    }

    /// The kind of device, if its keys leave no doubt.
    pub fn device(&self) -> Option<Device> {
        let is_flash = self.flash.is_some() || self.rated_bytes().is_some() || self.random_write_iops > Some(5000.0);
        (self.rpm.is_some() || self.recording.is_some()).then_some(Device::Hdd).or(is_flash.then_some(Device::Ssd))
    }

    fn rated_bytes(&self) -> Option<Bytes> {
        let daily = self.drive_writes_per_day.zip(self.capacity);
        let by_day = daily.map(|(writes, capacity)| {
            Bytes((writes * WARRANTY_DAYS * capacity.0 as f64 / 1e12).round().max(1.0) as u64 * 1_000_000_000_000)
        });
        self.endurance.or(self.rated_endurance).or(by_day)
    }

    fn is_rated_for_bursts(&self) -> bool {
        let page_mb = self.page.map_or(4096, |page| page.0) as f64 / 1e6;
        let sequential_mb_per_s = self.sequential_write.map(|rate| rate.bytes_per_s() / 1e6);
        self.slc_cache.is_some()
            || self.random_write_iops.is_some_and(|iops| !ssd::can_last(iops * page_mb, sequential_mb_per_s))
    }

    pub fn jobs(&self, device: Device) -> Vec<Job> {
        let is_disk = device == Device::Hdd;
        let is_sata = self.fastest_mb_per_s() < 600.0 && self.random_read_iops < Some(110_000.0);
        let depth = |iops: f64| {
            let saturating = ((iops / 500.0) as u64).next_power_of_two().clamp(128, 4096);
            self.queue_depth.unwrap_or(if is_disk {
                16
            } else if is_sata {
                32
            } else {
                saturating
            })
        };
        let stream = |name, read_share, rate: Option<Bandwidth>, state| {
            let (iops, depth) = (rate?.bytes_per_s() / STREAM_REQUEST_BYTES as f64, if is_sata { 32 } else { 128 });
            Some(Job { state, ..Job::new(name, read_share, false, STREAM_REQUEST_BYTES, depth, iops) })
        };
        let page_bytes = self.page.map_or(4096, |page| page.0);
        let state = if is_disk || self.is_rated_for_bursts() { State::Fresh } else { State::Steady };
        let lone = |name, read_share, bytes, time: Option<Time>| {
            time.filter(|_| !is_disk).map(|time| Job::new(name, read_share, true, bytes, 1, time.s().recip()))
        };
        let jobs = [
            stream("sequential_read", 1.0, self.sequential_read, State::Fresh),
            stream("sequential_write", 0.0, self.sequential_write, State::Fresh),
            stream("sustained_write", 0.0, self.sustained_write.filter(|_| !is_disk), State::PastSlcCache),
            self.random_read_iops.map(|iops| Job::new("random_read_iops", 1.0, true, 4096, depth(iops), iops)),
            self.random_write_iops
                .map(|iops| Job { state, ..Job::new("random_write_iops", 0.0, true, page_bytes, depth(iops), iops) }),
            lone("read_latency", 1.0, 4096, self.read_latency),
            lone("write_latency", 0.0, page_bytes, self.write_latency),
        ];
        jobs.into_iter().flatten().collect()
    }

    /// The keys that it gives outright, and those that are estimated from it.
    pub fn keys(&self, device: Device) -> (Keys, Vec<&'static str>) {
        let size = |size: Option<Bytes>| size.map(|size| Value::from(exact_size(size.0)));
        let power = |power: Option<Watts>| power.map(|power| Value::from(power.to_string()));
        let mut given = vec![
            ("capacity", size(self.capacity)),
            ("idle_power", power(self.idle_power.or(self.active_power.map(|active| Watts(0.4 * active.0))))),
            ("active_power", power(self.active_power.or(self.idle_power.map(|idle| Watts(idle.0 / 0.4))))),
            ("price", self.price.map(crate::sweep::quantity::plain)),
        ];
        let mut estimates =
            vec![("idle_power", self.idle_power.is_none()), ("active_power", self.active_power.is_none())];
        if device == Device::Hdd {
            given.extend([("rpm", self.rpm.map(Value::from)), ("rated_workload", size(self.rated_workload))]);
        } else {
            let is_protected = self.power_loss_protection.unwrap_or(!self.is_rated_for_bursts());
            let has_cache = self.sustained_write.is_some() || self.is_rated_for_bursts() && !is_protected;
            let usual_cache =
                self.capacity.filter(|_| has_cache).map(|capacity| Bytes::gb(capacity.0 / 20_000_000_000));
            given.extend([
                ("rated_endurance", size(self.rated_bytes())),
                ("page", size(self.page)),
                ("cell_bits", self.flash.map(|cells| if cells == Cells::Qlc { 4 } else { 3 }.into())),
                ("slc_cache", size(self.slc_cache.or(usual_cache))),
                ("power_loss_protection", Some(is_protected.into())),
            ]);
            estimates.push(("power_loss_protection", self.power_loss_protection.is_none()));
            estimates.push(("slc_cache", has_cache && self.slc_cache.is_none()));
        }
        let keys = given.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect();
        (keys, estimates.into_iter().filter(|entry| entry.1).map(|entry| entry.0).collect())
    }

    /// Shingled disks are rated on what they do as well as conventional ones. Returns the model for the keys.
    pub fn add_recording(&self, fit: &mut Fit<'_>) -> &'static str {
        match self.recording {
            Some(Recording::HostManaged) => {
                fit.estimate("zone_size", Bytes(ZONE_BYTES).to_string());
                fit.estimate("conventional_zones", self.capacity.map_or(0, |capacity| capacity.0 / ZONE_BYTES / 100));
            }
            Some(Recording::DriveManaged) => {
                for key in ["reorder_by", "write_segments"] {
                    fit.keys.shift_remove(key);
                    fit.estimates.shift_remove(key);
                    fit.fitted.shift_remove(key);
                }
                fit.estimates.extend(["band_size", "persistent_cache", "map_entries"]);
                return "smr";
            }
            _ => {}
        }
        fit.device.name()
    }
}
