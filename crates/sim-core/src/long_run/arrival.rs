//! Decides when a warm-up has arrived at the long run.

use crate::{ledger::Totals, simulation::Levels};

/// Each layer's slow state must have been replaced this often. The second time shows whether the figures still move.
const WARM_UP_TURNOVERS: f64 = 2.0;

/// At this many readings, neighbours are joined.
const MAX_READINGS: usize = 48;
const MIN_READINGS: usize = 16;

/// A figure has stopped moving once it changes by less than this share from one quarter of the run to the next.
pub(super) const BYTES_TOLERANCE: f64 = 0.01;
pub(super) const LATENCY_TOLERANCE: f64 = 0.02;
const GAUGE_TOLERANCE: f64 = 0.05;
/// The same for latency within the last quarter.
const DRAINING_TOLERANCE: f64 = 0.25;
/// Some figures creep on for ever, as free space ages. So the tolerances rise to this many times their size as a
/// warm-up uses up half of the budget, and the intervals widen with them.
pub(super) const MOST_SLACK: f64 = 4.0;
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
        self.totals.add(&later.totals);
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
    Turnover(Turning),
    Bytes { layer: usize },
    Latency,
    Gauge { layer: usize, name: &'static str },
}

/// Some state that is being replaced.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Turning {
    pub layer: usize,
    pub name: &'static str,
    pub turnovers: f64,
    /// Those of the last half of the warm-up.
    recent_turnovers: f64,
}

impl Unsettled {
    /// About how many times the work so far a whole trial will take.
    pub fn work_factor(self) -> f64 {
        match self {
            Self::Turnover(state) => 1.0 + (WARM_UP_TURNOVERS + 1.0 - state.turnovers) / (2.0 * state.recent_turnovers),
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

    /// The state that is still being replaced fast enough to matter.
    fn turning(&self) -> impl Iterator<Item = Turning> {
        let (earlier, recent) = self.readings.split_at(self.readings.len() / 2);
        let recent_s: f64 = recent.iter().map(|reading| reading.totals.elapsed_s).sum();
        let states = recent.last().into_iter().flat_map(|last| &last.turnovers).map(|(key, &turnovers)| {
            let before = earlier.last().and_then(|reading| reading.turnovers.get(key)).unwrap_or(&0.0);
            Turning { layer: key.0, name: key.1, turnovers, recent_turnovers: turnovers - before }
        });
        states.filter(move |state| state.recent_turnovers > 0.0 && recent_s / state.recent_turnovers <= self.horizon_s)
    }

    /// The state whose turnover is the longest cycle.
    pub fn slowest(&self) -> Option<Turning> {
        self.turning().min_by(|a, b| a.recent_turnovers.total_cmp(&b.recent_turnovers))
    }

    /// How many times larger the miniature could be for the same warm-up. A trace's is at least a few whole passes.
    pub fn headroom(&self) -> f64 {
        let slowest = self.slowest().filter(|_| !self.can_show_drift());
        slowest.map_or(1.0, |state| (state.turnovers / WARM_UP_TURNOVERS).max(1.0))
    }

    /// The latency of a stack that `is_saturated` never settles, and need not. Figures may move by `slack` times their
    /// tolerances.
    pub fn unsettled(&self, is_saturated: bool, slack: f64) -> Option<Unsettled> {
        let behind = self.turning().filter(|state| state.turnovers < WARM_UP_TURNOVERS).map(Unsettled::Turnover);
        if let Some(furthest) = behind.max_by(|a, b| a.work_factor().total_cmp(&b.work_factor())) {
            return Some(furthest);
        }
        let recent = Some(&self.readings[self.readings.len() / 2..]).filter(|_| self.can_show_drift())?;
        let moving_gauge = recent[0].gauges.keys().find(|&key| {
            let levels = recent.iter().map(|reading| reading.gauges.get(key).copied().unwrap_or(0.0));
            // A share that grows is of something that will be full. Other levels may creep on and change no figure.
            let matters = key.1.ends_with("_share") || slack < MOST_SLACK;
            matters && !is_saturated && drifts(levels, slack * GAUGE_TOLERANCE)
        });
        let stretches = Vec::from_iter(recent.iter().map(|reading| &reading.totals));
        // A backlog that has come and is going is as large in the third quarter as in the last.
        let last_latencies =
            stretches[stretches.len() / 2..].iter().map(|own| own.latency_sum_s / own.requests.max(1.0));
        let is_draining = !is_saturated && slack < MOST_SLACK && drifts(last_latencies, DRAINING_TOLERANCE);
        moving_figure(&stretches, is_saturated, |values, tolerance| drifts(values.iter().copied(), slack * tolerance))
            .or(is_draining.then_some(Unsettled::Latency))
            .or(moving_gauge.map(|&(layer, name)| Unsettled::Gauge { layer, name }))
    }
}

/// The figure that moves one way all through what was measured, by `slack` times the limits of a warm-up.
pub(super) fn trending(batches: &[&Totals], is_saturated: bool, slack: f64) -> Option<Unsettled> {
    moving_figure(batches, is_saturated, |values, tolerance| {
        let quarters =
            Vec::from_iter(values.chunks_exact((values.len() / 4).max(1)).map(|part| part.iter().sum::<f64>()));
        (quarters.is_sorted() || quarters.iter().rev().is_sorted()) && drifts(values.iter().copied(), slack * tolerance)
    })
}

/// `is_moving` is given a figure's value in each of `stretches`, and its tolerance.
fn moving_figure(
    stretches: &[&Totals],
    is_saturated: bool,
    is_moving: impl Fn(&[f64], f64) -> bool,
) -> Option<Unsettled> {
    let moves = |figure: &dyn Fn(&Totals) -> f64, tolerance: f64| {
        is_moving(&Vec::from_iter(stretches.iter().map(|totals| figure(totals) / totals.requests.max(1.0))), tolerance)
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

fn drifts(values: impl Iterator<Item = f64>, tolerance: f64) -> bool {
    let values: Vec<_> = values.collect();
    let half = values.len() / 2;
    let [early, late] =
        [&values[..half], &values[values.len() - half..]].map(|part| part.iter().sum::<f64>() / half as f64);
    let change = (late - early).abs();
    change > tolerance * early.max(late) && change > NOISE_DEVIATIONS * noise(&values) * (2.0 / half as f64).sqrt()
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
        let verdicts = [series(0.5, 1.0), series(0.05, 0.0), series(0.0, 50.0)].map(|values| drifts(values, 0.01));
        assert_eq!(verdicts, [true, false, false]);
    }

    #[test]
    fn a_warm_up_does_not_end_while_a_backlog_drains() {
        let unsettled = |latency_s: fn(f64) -> f64| {
            let mut history = History::new(1, 1000.0);
            for at in 0..40 {
                let totals = Totals { latency_sum_s: latency_s(at.into()), ..Totals::default() };
                history.push(Reading { totals, gauges: Levels::new(), turnovers: Levels::new() });
            }
            history.unsettled(false, 1.0)
        };
        assert_eq!(unsettled(|_| 1.0), None);
        assert_eq!(unsettled(|at| (11.0 - (at - 29.5).abs()).max(1.0)), Some(Unsettled::Latency));
    }

    #[test]
    fn state_counts_only_if_it_turns_over_within_the_horizon() {
        let unsettled = |turnovers_per_s: f64| {
            let mut history = History::new(1, 1000.0);
            for second in 1..=20 {
                let turnovers = Levels::from([((0, "spare"), f64::from(second) * turnovers_per_s)]);
                history.push(Reading {
                    totals: Totals { elapsed_s: 1.0, ..Totals::default() },
                    gauges: Levels::new(),
                    turnovers,
                });
            }
            history.unsettled(false, 1.0).is_some()
        };
        assert_eq!([0.0, 0.0005, 0.01, 0.2].map(unsettled), [false, false, true, false]);
    }
}
