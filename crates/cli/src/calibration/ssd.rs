//! Fits an SSD. Its flash is taken to be like today's, and the jobs give its dies, times, limits and spare.

use stacksim_core::{Bytes, units::three_digits};

use super::{
    State,
    fit::{Aim, Fit, Knob, mb_per_s, us},
};
use crate::Error;

const PLANES: f64 = 4.0;
const FLASH_PAGE_BYTES: f64 = 16384.0;
const SATA_MB_PER_S: f64 = 560.0;
const NVME_MB_PER_S: f64 = 7000.0;
/// The channels together are this much faster than the drive's reads, since they carry commands and parity too.
const CHANNEL_SURPLUS: f64 = 1.15;
/// Controllers that are faster than this have 16 channels in place of 8.
const MAX_NARROW_MB_PER_S: f64 = 8000.0;
/// Random reads keep at most about this share of the planes busy.
const BUSY_PLANE_SHARE: f64 = 0.55;
/// Writes are rated for a burst if they are above this share of the sequential rate: collection would allow less.
const MAX_STEADY_SHARE: f64 = 0.7;

/// What is usual for a kind of flash. All are estimates.
struct Flash {
    bits: f64,
    read_us: f64,
    program_us: f64,
    /// For TLC it was fitted to the read latencies of three drives in `validation/drives.toml`.
    pulse_us: f64,
    cycles: u32,
}

const TLC: Flash = Flash { bits: 3.0, read_us: 50.0, program_us: 2000.0, pulse_us: 65.0, cycles: 3000 };
const QLC: Flash = Flash { bits: 4.0, read_us: 95.0, program_us: 7000.0, pulse_us: 120.0, cycles: 1500 };

/// The jobs that the keys are fitted to.
struct Roles {
    stream_read: Option<usize>,
    stream_write: Option<usize>,
    sustained_write: Option<usize>,
    one_read: Option<usize>,
    many_reads: Option<usize>,
    one_write: Option<usize>,
    many_writes: Option<usize>,
    steady_writes: Option<usize>,
}

impl Roles {
    fn new(fit: &Fit<'_>) -> Self {
        let deepest = |is_read, is_random, state| fit.plain_jobs(is_read, is_random, state).pop();
        let ends = |is_read| {
            let jobs = fit.plain_jobs(is_read, true, State::Fresh);
            let is_shallow = |job: &usize| fit.jobs[*job].depth <= 4;
            (jobs.first().copied().filter(is_shallow), jobs.last().copied().filter(|job| !is_shallow(job)))
        };
        let ((one_read, many_reads), (one_write, many_writes)) = (ends(true), ends(false));
        Self {
            stream_read: deepest(true, false, State::Fresh),
            stream_write: deepest(false, false, State::Fresh),
            sustained_write: deepest(false, false, State::PastSlcCache),
            one_read,
            many_reads,
            one_write,
            many_writes,
            steady_writes: deepest(false, true, State::Steady),
        }
    }
}

/// Whether a rating of random writes can be a lasting one, beside that rate of sequential ones.
pub(super) fn can_last(random_mb_per_s: f64, sequential_mb_per_s: Option<f64>) -> bool {
    random_mb_per_s < MAX_STEADY_SHARE * sequential_mb_per_s.unwrap_or(3000.0)
}

pub(super) fn fit(fit: &mut Fit<'_>) -> Result<(), Error> {
    let roles = Roles::new(fit);
    let flash = if fit.keys.get("cell_bits").is_some_and(|bits| bits == 4) { QLC } else { TLC };
    let spare = estimate_keys(fit, &roles, &flash);
    fit_latencies(fit, &roles, &flash)?;
    fit_streams(fit, &roles, &flash)?;
    // The channels' rate has changed, and is part of a read's time.
    fit_latencies(fit, &roles, &flash)?;
    for (key, job) in [("max_read_iops", roles.many_reads), ("max_write_iops", roles.many_writes)] {
        job.map(|job| fit_limit(fit, key, job)).transpose()?;
    }
    fit_flushes(fit)?;
    fit_tails(fit, &roles, &flash)?;
    roles.steady_writes.map_or(Ok(()), |job| fit_spare(fit, job, spare))
}

/// Returns the spare.
fn estimate_keys(fit: &mut Fit<'_>, roles: &Roles, flash: &Flash) -> f64 {
    let (jobs, capacity_bytes) = (fit.jobs, fit.size("capacity").unwrap_or(1e12));
    let rate = |job: Option<usize>| job.map(|job| jobs[job].mb_per_s());
    let fastest_mb_per_s = jobs.iter().map(|job| job.mb_per_s()).fold(0.0, f64::max);
    let is_sata = fastest_mb_per_s < 600.0 && roles.stream_read.or(roles.many_reads).is_some();
    let bus_mb_per_s = rate(roles.stream_read).unwrap_or(if is_sata { SATA_MB_PER_S } else { NVME_MB_PER_S });

    let die_mb_per_s = PLANES * FLASH_PAGE_BYTES * flash.bits / flash.program_us;
    let lasting_write = if fit.keys.contains_key("slc_cache") { roles.sustained_write } else { roles.stream_write };
    let dies_to_write = rate(lasting_write).or(rate(roles.many_writes).filter(|_| !fit.keys.contains_key("slc_cache")));
    let dies_to_write = dies_to_write.unwrap_or(bus_mb_per_s / 4.0) / die_mb_per_s;
    let read_us =
        roles.one_read.map_or(flash.read_us, |job| (1e6 / jobs[job].iops - 15.0).clamp(20.0, flash.read_us * 1.3));
    let page_reads_per_s = roles.many_reads.map_or(0.0, |job| jobs[job].iops / BUSY_PLANE_SHARE);
    let dies_to_read =
        page_reads_per_s.max(CHANNEL_SURPLUS * bus_mb_per_s * 1e6 / FLASH_PAGE_BYTES) * read_us / 1e6 / PLANES;

    // Flash is made in powers of two, and a drive shows less than it holds.
    let raw_bytes = ((capacity_bytes * 1.05) as u64).next_power_of_two() as f64;
    let spare = Some(1.0 - capacity_bytes / raw_bytes).filter(|&spare| spare < 0.3).unwrap_or(0.1);
    fit.estimate("spare", (spare * 1e3).round() / 1e3);
    fit.estimate("flash_page", Bytes(FLASH_PAGE_BYTES as u64).to_string());
    fit.estimate("cell_bits", flash.bits as u64);
    let channels = if bus_mb_per_s > MAX_NARROW_MB_PER_S { 16.0 } else { 8.0 };
    fit.estimate("channels", channels as u64);
    fit.estimate("dies_per_channel", (dies_to_write / channels).round().max((dies_to_read / channels).ceil()) as u64);
    fit.estimate("planes", PLANES as u64);
    fit.estimate("bus_rate", mb_per_s(bus_mb_per_s));
    fit.estimate("channel_rate", channel_rate(bus_mb_per_s, channels));
    fit.estimate("overhead", us(if is_sata { 25.0 } else { 10.0 }));
    fit.estimate("read_time", us(flash.read_us));
    fit.estimate("read_spread", 0.25);
    fit.estimate("program_time", us(flash.program_us));
    fit.estimate("slc_program_time", us(250.0));
    fit.estimate("suspend", "program-and-erase");
    fit.estimate("pulse_time", us(flash.pulse_us));
    fit.estimate("max_suspends", 64);
    fit.estimate("pe_cycles", flash.cycles);
    fit.estimate("power_loss_protection", false);
    if fit.keys["power_loss_protection"] == false {
        fit.estimate("flush_time", us(700.0));
    }
    fit.estimate("idle_power", if is_sata { "1.5 W" } else { "5 W" });
    fit.estimate("active_power", if is_sata { "3.5 W" } else { "15 W" });
    spare
}

fn channel_rate(bus_mb_per_s: f64, channels: f64) -> serde_json::Value {
    mb_per_s((CHANNEL_SURPLUS * bus_mb_per_s / channels).max(533.0))
}

fn fit_latencies(fit: &mut Fit<'_>, roles: &Roles, flash: &Flash) -> Result<(), Error> {
    let time_us = |job: usize| 1e6 * fit.jobs[job].depth as f64 / fit.jobs[job].iops;
    let (read_us, write_us) = (roles.one_read.map(time_us), roles.one_write.map(time_us));
    if let Some((job, write_us)) = roles.one_write.zip(write_us) {
        // The controller's time is part of a read's too.
        let most_us = write_us.min(read_us.map_or(f64::MAX, |read_us| 0.6 * read_us)).max(2.0);
        let keys = &|time| vec![("overhead", us(time))];
        fit.turn(Knob { job, aim: Aim::Rate, bounds: [most_us, 1.0], start: 0.9 * write_us, keys })?;
    }
    if let Some((job, read_us)) = roles.one_read.zip(read_us) {
        let keys = &|time| vec![("read_time", us(time))];
        fit.turn(Knob { job, aim: Aim::Rate, bounds: [read_us.max(2.0), 1.0], start: flash.read_us, keys })?;
    }
    Ok(())
}

fn fit_streams(fit: &mut Fit<'_>, roles: &Roles, flash: &Flash) -> Result<(), Error> {
    if let Some(job) = roles.stream_read {
        let written_mb_per_s = roles.stream_write.map_or(0.0, |job| fit.jobs[job].mb_per_s());
        let rate = fit.jobs[job].mb_per_s().max(written_mb_per_s);
        let channels = fit.keys["channels"].as_f64().unwrap_or(1.0);
        let keys = &|rate| vec![("bus_rate", mb_per_s(rate)), ("channel_rate", channel_rate(rate, channels))];
        fit.turn(Knob { job, aim: Aim::Rate, bounds: [rate, rate * 4.0], start: rate, keys })?;
    }
    let has_slc_cache = fit.keys.contains_key("slc_cache");
    if let Some(job) = if has_slc_cache { roles.sustained_write } else { roles.stream_write } {
        let (bounds, keys) = ([10.0 * flash.program_us, 50.0], &|time| vec![("program_time", us(time))]);
        fit.turn(Knob { job, aim: Aim::Rate, bounds, start: flash.program_us, keys })?;
    }
    if let Some(job) = roles.stream_write.filter(|_| has_slc_cache) {
        let keys = &|time| vec![("slc_program_time", us(time))];
        fit.turn(Knob { job, aim: Aim::Rate, bounds: [1000.0, 20.0], start: 500.0, keys })?;
    }
    Ok(())
}

/// The controller gets a limit only if the flash would be faster than the drive was.
fn fit_limit(fit: &mut Fit<'_>, key: &'static str, job: usize) -> Result<(), Error> {
    let iops = fit.jobs[job].iops;
    if fit.speed(job)? > 1.02 {
        let keys = &|iops: f64| vec![(key, (iops.round().max(1.0) as u64).into())];
        fit.turn(Knob { job, aim: Aim::Rate, bounds: [iops / 1.1, iops * 4.0], start: iops, keys })?;
    }
    Ok(())
}

/// A drive that flushes faster than it could program has capacitors.
fn fit_flushes(fit: &mut Fit<'_>) -> Result<(), Error> {
    let synced = (0..fit.jobs.len()).filter(|&job| fit.jobs[job].flush_every.is_some() && !fit.jobs[job].is_paced);
    let Some(job) = synced.min_by_key(|&job| (fit.jobs[job].flush_every, fit.jobs[job].depth)) else { return Ok(()) };
    fit.keys.insert("flush_time".into(), 0.into());
    let is_protected = fit.speed(job)? < 0.8;
    fit.choose("power_loss_protection", is_protected, job);
    if is_protected {
        fit.keys.shift_remove("flush_time");
        fit.estimates.shift_remove("flush_time");
    } else {
        let keys = &|time| vec![("flush_time", us(time))];
        fit.turn(Knob { job, aim: Aim::Rate, bounds: [100_000.0, 1.0], start: 700.0, keys })?;
    }
    Ok(())
}

/// Lone reads show how unequal the pages are, and reads among writes how long a program keeps them waiting.
fn fit_tails(fit: &mut Fit<'_>, roles: &Roles, flash: &Flash) -> Result<(), Error> {
    if let Some(job) = roles.one_read.filter(|&job| fit.jobs[job].read_p99_s.is_some()) {
        let keys = &|share: f64| vec![("read_spread", ((share * 100.0).round() / 100.0).into())];
        fit.turn(Knob { job, aim: Aim::ReadTail, bounds: [0.9, 0.01], start: 0.25, keys })?;
    }
    let mixed = (0..fit.jobs.len()).filter(|&job| fit.jobs[job].is_mixed() && fit.jobs[job].read_p99_s.is_some());
    if let Some(job) = mixed.min_by_key(|&job| fit.jobs[job].depth) {
        let keys = &|time| vec![("pulse_time", us(time))];
        fit.turn(Knob { job, aim: Aim::ReadTail, bounds: [10_000.0, 5.0], start: flash.pulse_us, keys })?;
    }
    Ok(())
}

/// Makers rate endurance under random writes too, so the same job says how many erases a block must last.
fn fit_spare(fit: &mut Fit<'_>, job: usize, usual: f64) -> Result<(), Error> {
    let keys = &|spare: f64| vec![("spare", three_digits(spare).parse::<f64>().ok().into())];
    let spare = fit.turn(Knob { job, aim: Aim::Rate, bounds: [0.04, 0.5], start: usual, keys })?;
    if let Some((rated_bytes, capacity_bytes)) = fit.size("rated_endurance").zip(fit.size("capacity")) {
        let amplification = fit.simulate(job)?.write_amplification.unwrap_or(1.0);
        let cycles = rated_bytes * amplification * (1.0 - spare) / capacity_bytes;
        fit.choose("pe_cycles", (cycles / 100.0).ceil() as u64 * 100, job);
    }
    Ok(())
}
