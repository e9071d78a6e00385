//! Extrapolates a run's writes to a drive's lifetime, and says when that is unsafe.

use stacksim_core::{Findings, Time};

use super::{Ssd, geometry::Geometry};

/// Write amplification is too low by up to the share of writes that came before collection. More than this is warned of.
const MAX_PERCENT_BEFORE_COLLECTION: u64 = 5;

/// The measured pages that were programmed for the host.
#[derive(Clone, Copy, Default)]
pub(super) struct HostPages {
    pub all: u64,
    pub before_collection: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Endurance {
    capacity_bytes: f64,
    /// What the flash can be programmed with, over its life.
    media_bytes: f64,
    rated_host_bytes: Option<f64>,
}

impl Endurance {
    pub fn new(config: &Ssd, geometry: &Geometry) -> Self {
        Self {
            capacity_bytes: config.capacity.0 as f64,
            media_bytes: f64::from(config.pe_cycles) * geometry.physical_pages() as f64 * geometry.page_bytes as f64,
            rated_host_bytes: config.rated_endurance.map(|bytes| bytes.0 as f64),
        }
    }

    pub fn divided(self, divisor: f64) -> Self {
        Self {
            capacity_bytes: self.capacity_bytes / divisor,
            media_bytes: self.media_bytes / divisor,
            rated_host_bytes: self.rated_host_bytes.map(|bytes| bytes / divisor),
        }
    }

    pub fn report(&self, findings: &mut Findings<'_>, has_collected: bool, host_pages: HostPages) {
        let (layer, elapsed) = (findings.layer, findings.elapsed);
        let per_year =
            |bytes: u64| (bytes > 0 && elapsed > Time::ZERO).then(|| bytes as f64 * Time::YEAR.s() / elapsed.s());
        let (host_per_year, media_per_year) =
            (per_year(findings.incoming.write_bytes), per_year(findings.outgoing.write_bytes));
        findings.flash_lifetime(media_per_year.map(|bytes| self.media_bytes / bytes));
        if let Some(rated_bytes) = self.rated_host_bytes {
            findings.rated_lifetime(host_per_year.map(|bytes| rated_bytes / bytes));
        }
        let host_per_day = host_per_year.unwrap_or(0.0) * Time::DAY.s() / Time::YEAR.s();
        let drive_writes = host_per_day / findings.at_full_size(self.capacity_bytes);
        findings.largest("drive_writes_per_day", (elapsed > Time::ZERO).then_some(drive_writes));
        if elapsed == Time::ZERO {
            findings.warn(format!(
                "{layer} has no lifetime or drive writes per day, because no time passed while measuring. \
                 Use a workload that takes time, or a shorter warm-up."
            ));
        }
        if media_per_year.is_none() {
            return;
        }
        if findings.is_closed_loop {
            findings.warn(format!(
                "The lifetime of {layer} comes from a closed replay, which writes as fast as the stack allows. \
                 Use a timed trace or a `rate` for the lifetime in real use."
            ));
        }
        // A workload of one day ends with its last request, a little sooner.
        if elapsed.s() < 0.99 * Time::DAY.s() && !findings.is_long_run {
            findings.warn(format!(
                "The lifetime of {layer} is drawn from {elapsed}, less than a day, so it misses the daily cycle. \
                 Use a longer workload."
            ));
        }
        if !has_collected {
            findings.warn_of_short_run(format!(
                "{layer} has not begun garbage collection, so its write amplification is too low and its lifetime too long."
            ));
        } else if host_pages.before_collection * 100 > host_pages.all * MAX_PERCENT_BEFORE_COLLECTION {
            findings.warn_of_short_run(format!(
                "{layer} had not begun garbage collection for more than {MAX_PERCENT_BEFORE_COLLECTION}% of the measured \
                 writes, so its write amplification may be too low and its lifetime too long."
            ));
        }
    }
}
