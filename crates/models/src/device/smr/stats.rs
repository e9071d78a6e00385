//! Whether, when and for how long the disk stalled, and how full its cache became.

use stacksim_core::{Findings, Time};

use crate::device::hdd::{Route, Urgency};

/// A cache that grew by less than this share says nothing about where it is heading.
const NOTABLE_GROWTH_SHARE: f64 = 0.01;

#[derive(Default, Clone, Copy)]
struct Totals {
    count: u64,
    first_start: Option<Time>,
    sum: Time,
    longest: Time,
}

impl Totals {
    fn add(&mut self, start: Time, end: Time) {
        self.count += 1;
        self.first_start = Some(self.first_start.map_or(start, |first| first.min(start)));
        self.sum += end - start;
        self.longest = self.longest.max(end - start);
    }
}

/// Stretches of time that do not overlap.
#[derive(Default)]
struct Spans {
    totals: Totals,
    open_since: Option<Time>,
    /// One that was open when measuring began counts from then, which only the report knows.
    is_open_from_warm_up: bool,
    end_of_span_from_warm_up: Option<Time>,
}

impl Spans {
    fn open(&mut self, now: Time) {
        self.open_since.get_or_insert(now);
    }

    fn close(&mut self, now: Time) {
        let Some(start) = self.open_since.take() else { return };
        if std::mem::take(&mut self.is_open_from_warm_up) {
            self.end_of_span_from_warm_up = Some(now);
        } else {
            self.totals.add(start, now);
        }
    }

    fn begin_measuring(&mut self) {
        *self =
            Self { open_since: self.open_since, is_open_from_warm_up: self.open_since.is_some(), ..Self::default() };
    }

    fn totals(&self, measured_from: Time) -> Totals {
        let mut totals = self.totals;
        self.end_of_span_from_warm_up.into_iter().for_each(|end| totals.add(measured_from, end));
        totals
    }
}

/// How near the cache is to each of its two limits.
#[derive(Default, Clone, Copy)]
pub(super) struct Fill {
    pub bytes_share: f64,
    pub map_share: f64,
}

impl Fill {
    pub fn share(self) -> f64 {
        self.bytes_share.max(self.map_share)
    }
}

#[derive(Default)]
pub(super) struct Stats {
    stalls: Spans,
    stalled_route: Option<Route>,
    /// Whether a write for the log has been taken since the last step of cleaning, which ended at `cleaned_at`.
    pub is_stall_over: bool,
    cleaned_at: Time,
    forced: Spans,
    idle: Spans,
    settling: Spans,
    is_cleaning: bool,
    is_settling: bool,
    cleaned_bands: u64,
    first_fill: Fill,
    peak_fill: Fill,
    last_fill: Fill,
}

impl Stats {
    pub fn start_cleaning(&mut self, now: Time, urgency: Urgency) {
        if std::mem::take(&mut self.is_stall_over) && self.stalled_route.take_if(|route| *route == Route::Log).is_some()
        {
            self.stalls.close(self.cleaned_at);
        }
        self.is_cleaning = true;
        match urgency {
            Urgency::Forced(route) if !self.is_settling => {
                self.stalled_route.get_or_insert(route);
                self.stalls.open(now);
                self.forced.open(now);
            }
            _ if !self.is_settling => self.idle.open(now),
            _ => self.settling.open(now),
        }
    }

    pub fn end_cleaning(&mut self, now: Time, has_finished_band: bool) {
        (self.is_cleaning, self.cleaned_at) = (false, now);
        self.cleaned_bands += u64::from(has_finished_band);
        [&mut self.forced, &mut self.idle, &mut self.settling].into_iter().for_each(|spans| spans.close(now));
    }

    /// A write has room, which ends a stall of its route.
    pub fn note_write(&mut self, now: Time, route: Route, fill: Fill) {
        if self.stalled_route.take_if(|stalled| *stalled == route).is_some() {
            self.stalls.close(now);
        }
        self.peak_fill.bytes_share = self.peak_fill.bytes_share.max(fill.bytes_share);
        self.peak_fill.map_share = self.peak_fill.map_share.max(fill.map_share);
    }

    pub fn begin_settling(&mut self, now: Time, fill: Fill) {
        (self.is_settling, self.last_fill) = (true, fill);
        [&mut self.stalls, &mut self.forced, &mut self.idle].into_iter().for_each(|spans| spans.close(now));
        if self.is_cleaning {
            self.settling.open(now);
        }
    }

    pub fn begin_measuring(&mut self, fill: Fill) {
        [&mut self.stalls, &mut self.forced, &mut self.idle].into_iter().for_each(Spans::begin_measuring);
        (self.cleaned_bands, self.first_fill, self.peak_fill) = (0, fill, fill);
    }

    pub fn report(&self, findings: &mut Findings<'_>) {
        let (layer, from) = (findings.layer, findings.measured_from);
        let stalls = self.stalls.totals(from);
        let first_stall = stalls.first_start.map(|start| start - from);
        let file_divisor = findings.miniature.file_divisor;
        findings.add_shrunk("stalls", stalls.count, file_divisor);
        findings.smallest("first_stall_s", first_stall.map(Time::s));
        findings.largest_total("stalled_s", stalls.sum);
        findings.largest("longest_stall_s", stalls.longest.s());
        findings.largest_total("forced_cleaning_s", self.forced.totals(from).sum);
        findings.largest_total("idle_cleaning_s", self.idle.totals(from).sum);
        findings.largest("settle_cleaning_s", self.settling.totals(from).sum.s());
        findings.add_shrunk("cleaned_bands", self.cleaned_bands, file_divisor);
        findings.largest("peak_cache_share", self.peak_fill.share());
        findings.largest("peak_cache_bytes_share", self.peak_fill.bytes_share);
        findings.largest("peak_cache_map_share", self.peak_fill.map_share);

        let [first_share, peak_share, last_share] = [self.first_fill, self.peak_fill, self.last_fill].map(Fill::share);
        if first_stall.is_some() {
            findings.warn(format!(
                "{layer} stalled: writes had to wait for bands to be cleaned. Its cache was full, or too many \
                 sequential writes had stopped partway through a band. Write in longer runs or over fewer bands, leave \
                 the disk idle time, or use a conventional disk."
            ));
        } else if last_share - first_share >= NOTABLE_GROWTH_SHARE && peak_share - last_share < NOTABLE_GROWTH_SHARE {
            findings.warn_of_short_run(format!(
                "{layer} did not stall, but its persistent cache was still filling at the end, so this speed may not \
                 last."
            ));
        }
    }
}
