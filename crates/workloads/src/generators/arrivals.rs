//! When generated requests arrive.

use rand::RngExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Time,
    config::{ConfigError, require},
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

pub(super) struct Clock {
    arrivals: Arrivals,
    mean_gap_ns: f64,
    /// The time so far, in mean gaps. Rounding it once keeps the rate exact however short the gaps are.
    gaps: f64,
    random: Stream,
}

impl Clock {
    pub fn new(arrivals: Arrivals, rate_per_s: Option<f64>, seed: u64) -> Self {
        let mean_gap_ns = rate_per_s.map_or(0.0, |rate_per_s| 1e9 / rate_per_s);
        Self { arrivals, mean_gap_ns, gaps: 0.0, random: random::stream(seed, "workload/arrivals") }
    }

    /// The time of the next call, which holds `requests`.
    #[inline]
    pub fn next_call(&mut self, requests: u64) -> Time {
        let time = Time::from_ns_f64(self.gaps * self.mean_gap_ns);
        let gap = if self.arrivals == Arrivals::Poisson { self.random.sample(rand_distr::Exp1) } else { 1.0 };
        self.gaps += gap * requests as f64;
        time
    }
}
