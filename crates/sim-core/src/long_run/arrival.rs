//! Decides when a warm-up has arrived at the long run.

use crate::{ledger::Totals, simulation::Levels};

/// Each layer's slow state must have been replaced this often. The second time shows whether the figures still move.
const WARM_UP_TURNOVERS: f64 = 2.0;

/// At this many readings, neighbours are joined.
const MAX_READINGS: usize = 48;
const MIN_READINGS: usize = 16;

/// A figure has stopped moving once it changes by less than this share from one quarter of the run to the next.
const BYTES_TOLERANCE: f64 = 0.01;
const LATENCY_TOLERANCE: f64 = 0.02;
const GAUGE_TOLERANCE: f64 = 0.05;
/// Or by less than this many standard errors.
const NOISE_DEVIATIONS: f64 = 2.5;

/// What happened over some requests, and the state after them.
pub(super) struct Reading {
    pub totals: Totals,
    pub gauges: Levels,
    pub turnovers: Levels,
}

impl Reading {
    fn joined(mut self, later: Self) -> Self {
        self.totals.add(&later.totals, 1.0);
        for (key, level) in &mut self.gauges {
            *level = (*level + later.gauges.get(key).unwrap_or(level)) / 2.0;
        }
        Self { turnovers: later.turnovers, ..self }
    }
}

/// What has yet to settle.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Unsettled {
    TooFewRequests,
    Turnover { layer: usize, name: &'static str, turnovers: f64 },
    Bytes { layer: usize },
    Latency,
    Gauge { layer: usize, name: &'static str },
}

impl Unsettled {
    /// About how many times the work so far a whole trial will take.
    pub fn work_factor(self) -> f64 {
        match self {
            Self::Turnover { turnovers, .. } => (WARM_UP_TURNOVERS + 1.0) / turnovers,
            _ => 1.5,
        }
    }
}

/// The warm-up so far, in stretches of equally many requests.
pub(super) struct History {
    readings: Vec<Reading>,
    pub stretch_requests: u64,
    /// What would take longer than this to change is as good as fixed.
    horizon_s: f64,
}

impl History {
    pub fn new(stretch_requests: u64, horizon_s: f64) -> Self {
        Self { readings: Vec::new(), stretch_requests, horizon_s }
    }

    pub fn push(&mut self, reading: Reading) {
        self.readings.push(reading);
        if self.readings.len() == MAX_READINGS {
            let mut readings = std::mem::take(&mut self.readings).into_iter();
            self.readings = std::iter::from_fn(|| Some(readings.next()?.joined(readings.next()?))).collect();
            self.stretch_requests *= 2;
        }
    }

    pub fn can_show_drift(&self) -> bool {
        self.readings.len() >= MIN_READINGS
    }

    /// The state that is still being replaced fast enough to matter, slowest first, with its turnovers so far.
    pub fn turning(&self) -> Vec<((usize, &'static str), f64)> {
        let Some(last) = self.readings.last() else { return Vec::new() };
        let (earlier, recent) = self.readings.split_at(self.readings.len() / 2);
        let recent_s: f64 = recent.iter().map(|reading| reading.totals.elapsed_s).sum();
        let matters = |&(key, now): &((usize, &'static str), f64)| {
            let gain = now - earlier.last().and_then(|reading| reading.turnovers.get(&key)).unwrap_or(&0.0);
            gain > 0.0 && recent_s / gain <= self.horizon_s
        };
        let mut turning = Vec::from_iter(last.turnovers.iter().map(|(&key, &now)| (key, now)).filter(matters));
        turning.sort_by(|a, b| a.1.total_cmp(&b.1));
        turning
    }

    /// The latency of a stack that `is_saturated` never settles, and need not.
    pub fn unsettled(&self, is_saturated: bool) -> Option<Unsettled> {
        if let Some(&((layer, name), turnovers)) = self.turning().first().filter(|slowest| slowest.1 < WARM_UP_TURNOVERS) {
            return Some(Unsettled::Turnover { layer, name, turnovers });
        }
        let recent = Some(&self.readings[self.readings.len() / 2..]).filter(|_| self.can_show_drift())?;
        let moving_gauge = recent[0].gauges.keys().find(|&key| {
            let levels = recent.iter().map(|reading| reading.gauges.get(key).copied().unwrap_or(0.0));
            !is_saturated && drifts(levels, GAUGE_TOLERANCE, NOISE_DEVIATIONS)
        });
        drifting(&Vec::from_iter(recent.iter().map(|reading| &reading.totals)), is_saturated, 1.0)
            .or(moving_gauge.map(|&(layer, name)| Unsettled::Gauge { layer, name }))
    }
}

/// The figure that moves from the first half of `stretches` to the second, by `slack` times the usual limits.
pub(super) fn drifting(stretches: &[&Totals], is_saturated: bool, slack: f64) -> Option<Unsettled> {
    let moves = |figure: &dyn Fn(&Totals) -> f64, tolerance: f64| {
        let each = stretches.iter().map(|totals| figure(totals) / totals.requests.max(1.0));
        drifts(each, slack * tolerance, slack.sqrt() * NOISE_DEVIATIONS)
    };
    let moving_layer = (0..stretches.first()?.media_write_bytes.len()).find(|&layer| {
        moves(&|totals| totals.media_write_bytes[layer], BYTES_TOLERANCE)
            || moves(&|totals| totals.media_read_bytes[layer], LATENCY_TOLERANCE)
    });
    let has_moving_latency = !is_saturated && moves(&|totals| totals.latency_sum_s, LATENCY_TOLERANCE);
    moving_layer.map(|layer| Unsettled::Bytes { layer }).or(has_moving_latency.then_some(Unsettled::Latency))
}

/// The standard deviation of a series about its trend, from the steps between neighbours (von Neumann's estimate).
pub(super) fn noise(values: &[f64]) -> f64 {
    let squares: f64 = values.windows(2).map(|pair| (pair[1] - pair[0]).powi(2)).sum();
    (squares / (2.0 * (values.len().max(2) - 1) as f64)).sqrt()
}

fn drifts(values: impl Iterator<Item = f64>, tolerance: f64, deviations: f64) -> bool {
    let values: Vec<_> = values.collect();
    let half = values.len() / 2;
    let [early, late] = [&values[..half], &values[values.len() - half..]].map(|part| part.iter().sum::<f64>() / half as f64);
    let change = (late - early).abs();
    change > tolerance * early.max(late) && change > deviations * noise(&values) * (2.0 / half as f64).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::mix;

    #[test]
    fn a_trend_drifts_and_noise_does_not() {
        let series = |slope: f64, spread: f64| {
            (0..20).map(move |at| 100.0 + slope * at as f64 + spread * (mix(at) % 1000) as f64 / 1000.0)
        };
        let verdicts = [series(0.5, 1.0), series(0.05, 0.0), series(0.0, 50.0)].map(|values| drifts(values, 0.01, 2.5));
        assert_eq!(verdicts, [true, false, false]);
    }

    #[test]
    fn state_counts_only_if_it_turns_over_within_the_horizon() {
        let unsettled = |turnovers_per_s: f64| {
            let mut history = History::new(1, 1000.0);
            for second in 1..=20 {
                let turnovers = Levels::from([((0, "spare"), f64::from(second) * turnovers_per_s)]);
                history.push(Reading { totals: Totals { elapsed_s: 1.0, ..Totals::default() }, gauges: Levels::new(), turnovers });
            }
            history.unsettled(false).is_some()
        };
        assert_eq!([0.0, 0.0005, 0.01, 0.2].map(unsettled), [false, false, true, false]);
    }
}
