//! A rate that rises and falls, by the day or in bursts.
//!
//! A real day has too many requests to simulate, so a trial plays a short one, which has the same mean and the same
//! spread of rates. That is right as long as the stack keeps up at the peak. A further trial holds the peak to find out.

use crate::{Latency, Outcome, Time, WorstHour};

/// The most calls in a trial's day, and from one of its bursts to the next.
const DAY_CALLS: u64 = 24 << 10;
const BURST_CALLS: u64 = 48 << 10;
/// Larger calls than this make a day of fewer calls.
const MOST_COUNTED_BATCH: u64 = 8;

/// How a workload's rate varies.
#[derive(Debug, Clone, Copy, Default)]
pub struct Rhythm {
    /// The requests a second in each hour of the day.
    pub hourly_rates: [f64; 24],
    /// The length of the day, if the hours differ.
    pub day: Option<Time>,
    /// The time from one burst to the next.
    pub burst_period: Option<Time>,
    /// The requests in a client call.
    pub batch: u64,
}

/// How a trial plays a [`Rhythm`].
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Tempo {
    /// How many times shorter the day is.
    pub day_haste: f64,
    /// How many times shorter the bursts are, and the time between them.
    pub burst_haste: f64,
    /// The hour that never ends, if one does.
    pub held_hour: Option<usize>,
    /// Whether a burst never ends.
    pub holds_burst: bool,
}

impl Default for Tempo {
    fn default() -> Self {
        Self { day_haste: 1.0, burst_haste: 1.0, held_hour: None, holds_burst: false }
    }
}

impl Rhythm {
    /// That of two workloads together.
    pub fn joined(self, other: Self) -> Self {
        Self {
            hourly_rates: std::array::from_fn(|hour| self.hourly_rates[hour] + other.hourly_rates[hour]),
            day: self.day.or(other.day),
            burst_period: self.burst_period.max(other.burst_period),
            batch: self.batch.max(other.batch),
        }
    }

    /// With its gaps divided by `speed`.
    pub fn sped_up(self, speed: f64) -> Self {
        let [day, burst_period] = [self.day, self.burst_period].map(|time| time.map(|time| time.divided(speed)));
        Self { hourly_rates: self.hourly_rates.map(|rate| rate * speed), day, burst_period, ..self }
    }

    fn requests_in(&self, span: Option<Time>, machine_share: f64) -> f64 {
        span.map_or(0.0, |span| span.s() * machine_share * self.hourly_rates.iter().sum::<f64>() / 24.0)
    }

    pub(super) fn tempo(&self, machine_share: f64) -> Tempo {
        let haste = |span: Option<Time>, calls: u64| {
            (self.requests_in(span, machine_share) / (calls * self.batch.clamp(1, MOST_COUNTED_BATCH)) as f64).max(1.0)
        };
        Tempo {
            day_haste: haste(self.day, DAY_CALLS),
            burst_haste: haste(self.burst_period, BURST_CALLS),
            ..Tempo::default()
        }
    }

    /// The requests after which the rate repeats itself, or 1 if it never changes.
    pub(super) fn cycle_requests(&self, tempo: &Tempo, machine_share: f64) -> u64 {
        let day = self.requests_in(self.day.filter(|_| tempo.held_hour.is_none()), machine_share);
        let bursts = self.requests_in(self.burst_period.filter(|_| !tempo.holds_burst), machine_share);
        (day / tempo.day_haste).max(bursts / tempo.burst_haste).round().max(1.0) as u64
    }

    /// A tempo for each peak that `played` cuts short.
    pub(super) fn peaks(&self, played: Tempo) -> impl Iterator<Item = Tempo> + use<> {
        let busiest = (0..24).rev().max_by(|&a, &b| self.hourly_rates[a].total_cmp(&self.hourly_rates[b]));
        let in_hour = Tempo { held_hour: busiest.filter(|_| self.day.is_some()), ..played };
        let in_burst = Tempo { holds_burst: true, ..in_hour };
        [(played.day_haste, in_hour), (played.burst_haste, in_burst)]
            .into_iter()
            .filter_map(|(haste, tempo)| (haste > 1.0).then_some(tempo))
    }
}

/// Brings what a trial with a held peak has found into the long run's `outcome`.
pub(super) fn add_peak(outcome: &mut Outcome, tempo: &Tempo, peak: &Outcome) {
    if let Some(layer) = peak.saturated.as_ref().filter(|_| outcome.saturated.is_none()) {
        let (what, haste) =
            if tempo.holds_burst { ("a burst", tempo.burst_haste) } else { ("the busiest hour", tempo.day_haste) };
        outcome.warnings.insert(
            0,
            format!(
                "{layer} cannot keep up with {what} for long, so a backlog builds then. The long run made that time \
                 {haste:.0} times shorter, so real waits can be that many times longer. Bytes and wear are right. To \
                 see whether buffers carry it through, set `warmup` and run the real length."
            ),
        );
        outcome.saturated = Some(layer.clone());
    }
    let Some((worst, hour)) = outcome.workload.worst_hour.as_mut().zip(tempo.held_hour) else { return };
    let held = &peak.workload.latency;
    let counted_as = |own: &Latency, held: &Latency| match peak.saturated {
        Some(_) => Latency { count: own.count, ..Latency::default() },
        None => Latency { count: own.count, ..held.clone() },
    };
    if !tempo.holds_burst {
        *worst = WorstHour {
            hour: hour as u8,
            all: counted_as(&worst.all, &held.all),
            read: counted_as(&worst.read, &held.read),
            write: counted_as(&worst.write, &held.write),
        };
    }
}
