//! When generated requests arrive.

use rand::RngExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Time,
    config::{ConfigError, require, require_within},
    long_run::{Rhythm, Tempo},
    random::{self, Stream},
};

use stacksim_traces::Timing;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Arrivals {
    #[default]
    Poisson,
    Fixed,
}

pub(super) fn check_rate(rate_per_s: Option<f64>, requests: u64) -> Result<(), ConfigError> {
    require(requests > 0, "requests", "must be above zero")?;
    let Some(rate_per_s) = rate_per_s else { return Ok(()) };
    require(rate_per_s > 0.0, "rate", "must be above zero; leave it out for a closed loop")?;
    require(requests as f64 / rate_per_s < 200.0 * Time::YEAR.s(), "rate", "would take more than 200 years")
}

pub(super) fn idle_arrivals_warning(arrivals: Arrivals, rate_per_s: Option<f64>) -> Option<String> {
    (arrivals != Arrivals::default() && rate_per_s.is_none())
        .then(|| "`arrivals` changes nothing without a `rate`.".into())
}

pub(super) fn timing(rate_per_s: Option<f64>) -> Timing {
    if rate_per_s.is_some() { Timing::Arrivals } else { Timing::None }
}

/// How fast a generator's requests come.
#[derive(Clone, Copy, Default)]
pub(super) struct Load<'a> {
    pub arrivals: Arrivals,
    pub rate_per_s: Option<f64>,
    pub daily: Option<&'a [f64]>,
    pub bursts: Option<Bursts>,
}

/// Once in each period, at a random moment, the rate is higher for a while.
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Bursts {
    factor: f64,
    length: Time,
    every: Time,
}

impl Load<'_> {
    pub fn check(&self, requests: u64) -> Result<(), ConfigError> {
        check_rate(self.rate_per_s, requests)?;
        if let Some(weights) = self.daily {
            require(self.rate_per_s.is_some(), "daily", "needs a `rate`, which is the day's mean")?;
            require(
                weights.len() == 24,
                "daily",
                format!("needs a weight for each of 24 hours, not {}", weights.len()),
            )?;
            let are_valid =
                weights.iter().all(|weight| (0.0..1e30).contains(weight)) && weights.iter().sum::<f64>() > 0.0;
            require(are_valid, "daily", "its weights cannot be negative, or all zero")?;
        }
        let Some(Bursts { factor, length, every }) = self.bursts else { return Ok(()) };
        let rate_per_s =
            self.rate_per_s.ok_or_else(|| ConfigError::new("bursts", "needs a `rate`, which is the mean"))?;
        require_within("factor", factor, 1.0..=1e6)
            .and(require(length > Time::ZERO && length < every, "length", "must be above zero, and below `every`"))
            .and(require(every.s() * rate_per_s >= 1.0, "every", "is shorter than the gap between two requests"))
            .map_err(|error| error.within(&["bursts"]))
    }

    /// Each hour's rate, for a mean of 1.
    fn hourly_factors(&self) -> [f64; 24] {
        let factor = |weights: &[f64], hour: usize| 24.0 * weights[hour] / weights.iter().sum::<f64>();
        std::array::from_fn(|hour| self.daily.map_or(1.0, |weights| factor(weights, hour)))
    }

    pub fn rhythm(&self, batch: u32) -> Rhythm {
        Rhythm {
            hourly_rates: self.hourly_factors().map(|factor| factor * self.rate_per_s.unwrap_or(0.0)),
            day: self.daily.map(|_| Time::DAY),
            burst_period: self.bursts.map(|bursts| bursts.every),
            batch: batch.into(),
        }
    }
}

/// A rate that is constant for a stretch at a time.
struct Curve {
    hourly_factors: [f64; 24],
    hour_ns: f64,
    /// Between bursts, and in one.
    burst_factors: [f64; 2],
    burst_ns: f64,
    period_ns: f64,
    hours: u64,
    /// Even while a burst is awaited, and odd during one.
    burst_edges: u64,
    seed: u64,
    now_ns: f64,
}

impl Curve {
    fn new(load: &Load<'_>, tempo: Tempo, seed: u64) -> Self {
        let factors = load.hourly_factors();
        let (factor, length_ns, every_ns) = load.bursts.map_or((1.0, 0.0, f64::INFINITY), |bursts| {
            (bursts.factor, bursts.length.ns() as f64, bursts.every.ns() as f64)
        });
        let calm_factor = (1.0 + (factor - 1.0) * length_ns / every_ns).recip();
        Self {
            hourly_factors: tempo.held_hour.map_or(factors, |hour| [factors[hour]; 24]),
            hour_ns: load.daily.map_or(f64::INFINITY, |_| Time::DAY.ns() as f64 / 24.0 / tempo.day_haste),
            burst_factors: [if tempo.holds_burst { factor } else { 1.0 }, factor].map(|own| own * calm_factor),
            burst_ns: length_ns / tempo.burst_haste,
            period_ns: every_ns / tempo.burst_haste,
            hours: 0,
            burst_edges: 0,
            seed: random::mix(seed),
            now_ns: 0.0,
        }
    }

    fn next_edge_ns(&self) -> f64 {
        if self.period_ns.is_infinite() {
            return f64::INFINITY;
        }
        let (period, is_end) = (self.burst_edges / 2, self.burst_edges % 2);
        let place = random::mix(self.seed ^ period) as f64 / u64::MAX as f64;
        period as f64 * self.period_ns + place * (self.period_ns - self.burst_ns) + is_end as f64 * self.burst_ns
    }

    /// Goes on for as many requests as come in `mean_ns` at the mean rate.
    fn advance(&mut self, mut mean_ns: f64) {
        loop {
            let factor =
                self.hourly_factors[self.hours as usize % 24] * self.burst_factors[self.burst_edges as usize % 2];
            let (hour_end_ns, edge_ns) = ((self.hours + 1) as f64 * self.hour_ns, self.next_edge_ns());
            let end_ns = hour_end_ns.min(edge_ns).max(self.now_ns);
            if mean_ns < (end_ns - self.now_ns) * factor {
                return self.now_ns += mean_ns / factor;
            }
            (mean_ns, self.now_ns) = (mean_ns - (end_ns - self.now_ns) * factor, end_ns);
            *if hour_end_ns <= edge_ns { &mut self.hours } else { &mut self.burst_edges } += 1;
        }
    }
}

pub(super) struct Clock {
    arrivals: Arrivals,
    mean_gap_ns: f64,
    /// The time so far, in mean gaps. Rounding it once keeps the rate exact however short the gaps are.
    gaps: f64,
    curve: Option<Box<Curve>>,
    random: Stream,
}

impl Clock {
    pub fn new(load: &Load<'_>, tempo: Tempo, seed: u64) -> Self {
        let mut curve =
            (load.daily.is_some() || load.bursts.is_some()).then(|| Box::new(Curve::new(load, tempo, seed)));
        // A part of a mix may be silent in the hour that is held. Otherwise, skip the hours that the day begins with.
        let is_silent = curve.take_if(|curve| curve.hourly_factors == [0.0; 24]).is_some();
        curve.iter_mut().for_each(|curve| curve.advance(0.0));
        Self {
            arrivals: load.arrivals,
            mean_gap_ns: load.rate_per_s.map_or(0.0, |rate_per_s| 1e9 / rate_per_s),
            gaps: if is_silent { f64::MAX } else { 0.0 },
            curve,
            random: random::stream(seed, "workload/arrivals"),
        }
    }

    /// The time of the next call, which holds `requests`.
    #[inline]
    pub fn next_call(&mut self, requests: u64) -> Time {
        let gap = if self.arrivals == Arrivals::Poisson { self.random.sample(rand_distr::Exp1) } else { 1.0 };
        let mut time_ns = self.gaps * self.mean_gap_ns;
        self.gaps += gap * requests as f64;
        if let Some(curve) = &mut self.curve {
            time_ns = curve.now_ns;
            curve.advance(gap * requests as f64 * self.mean_gap_ns);
        }
        Time::from_ns_f64(time_ns)
    }
}
