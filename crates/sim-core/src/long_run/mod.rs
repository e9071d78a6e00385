//! The figures of a system that has long been running its workload.
//!
//! A *trial* warms a stack up until its figures stop moving, and then measures it. Where that would take too long at
//! full size, the *ladder* runs trials on ever larger [miniatures](Miniature), and the difference between the last two
//! is the error of scaling. All effort is counted in units of work and not in seconds, so results are reproducible.

mod arrival;
mod batches;
mod estimates;
mod incident;
mod intervals;
mod ladder;
mod rhythm;
mod trial;

use std::ops::ControlFlow;

pub use incident::run;
pub use rhythm::{Rhythm, Tempo};

use crate::{CacheSize, Demand, Miniature, Pace, StackPlan, Time, Workload};

/// A workload that can go on for ever, at any scale.
pub trait Ongoing {
    /// What kind of workload it is, on a stack of these full sizes.
    fn nature(&self, stack: &Sizes, service_life: Time) -> Nature;

    /// What its miniature asks of a stack of these full sizes, unless too little of it would be left. It adds what it
    /// knows of its data to `miniature`.
    fn shrink(&self, miniature: &mut Miniature, stack: &Sizes) -> Option<Demand>;

    /// Requests without end.
    fn start(&self, seed: u64, setting: &Setting) -> Box<dyn Workload + '_>;
}

/// What the program must know of a workload to measure it.
#[derive(Debug, Clone, Copy)]
pub struct Nature {
    /// When its requests are issued.
    pub pace: Pace,
    /// The fewest requests to measure.
    pub least_requests: u64,
    /// The shortest time to measure, at full size.
    pub least_time: Time,
    /// The requests of a trace, which is played again and again. It is measured in whole passes, and reported as one.
    pub pass_requests: Option<u64>,
    /// Whether its data only grows, so that it has no steady state.
    pub grows: bool,
    /// Whether [`Guess`] changes it.
    pub is_guessed: bool,
    /// Whether a share of it can run on the same share of a cluster's machines.
    pub is_divisible: bool,
    /// How its rate varies.
    pub rhythm: Rhythm,
}

impl Nature {
    /// That of a generator whose data keeps its size.
    pub fn steady(pace: Pace, least_requests: u64) -> Self {
        Self {
            pace,
            least_requests,
            least_time: Time::ZERO,
            pass_requests: None,
            grows: false,
            is_guessed: false,
            is_divisible: false,
            rhythm: Rhythm::default(),
        }
    }
}

/// The sizes in a stack that a workload's miniature must keep clear of.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Sizes {
    /// Each layer's smallest cache.
    pub caches: Vec<CacheSize>,
    /// The capacity of the largest device in a side stack, or 0.
    pub side_bytes: u64,
    /// The capacity of each device that holds the data, and their number, if they have a limit.
    pub devices: Option<(u64, u64)>,
    /// The machines of a cluster in which a few can stand for all.
    pub machines: Option<u32>,
}

impl Sizes {
    fn of(plan: &StackPlan<'_>) -> Self {
        Self {
            caches: plan.caches(),
            side_bytes: plan.largest_side_bytes(),
            devices: plan.devices(),
            machines: plan.machines().map(|machines| machines.count),
        }
    }
}

/// The miniature that a workload is to run on.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Setting {
    /// As [`Ongoing::shrink`] left it.
    pub miniature: Miniature,
    /// Its caches are the miniature's, and its devices the full ones.
    pub stack: Sizes,
    /// What the miniature can address.
    pub capacity_bytes: Option<u64>,
    /// How a trace goes on.
    pub guess: Guess,
    /// How a rate that varies is played.
    pub tempo: Tempo,
}

/// A trace shows too little of its rarely used data to say how often that comes back.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Guess {
    /// As the trace suggests.
    #[default]
    Likely,
    /// Sooner than that.
    MoreReuse,
    /// Never, but by chance.
    NoReuse,
    /// In every pass. It is for a stack that has no memory of its data, where the trace itself is the best guess.
    Repeated,
}

/// What the scenario asks of a long run.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Terms {
    /// Fixes every random choice.
    pub seed: u64,
    /// Whatever would change only after this long does not count.
    pub service_life: Time,
    /// The divisor of the miniature, in place of the program's choice.
    pub divisor: Option<f64>,
    /// How many of the requests that devices receive are kept.
    pub request_samples: usize,
    /// Whether a run that is stopped gives what it has measured.
    pub keeps_partial: bool,
    /// Multiplies the work that may be spent.
    pub effort: f64,
    /// The divisor that served the same cluster under another load. If given, one miniature near it is warmed up and
    /// measured briefly. That shows its latency and whether it keeps up, but is too short for its wear.
    pub proven_divisor: Option<f64>,
}

impl Terms {
    /// The usual ones.
    pub fn new(seed: u64, service_life: Time) -> Self {
        Self {
            seed,
            service_life,
            divisor: None,
            request_samples: 0,
            keeps_partial: false,
            effort: 1.0,
            proven_divisor: None,
        }
    }
}

/// What a long run is doing.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Phase {
    /// Whether the warm-up is over.
    pub is_measuring: bool,
    /// That of the miniature.
    pub divisor: f64,
    /// How a trace goes on.
    pub guess: Guess,
}

impl std::fmt::Display for Phase {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if self.is_measuring { "measuring" } else { "warming up" })?;
        if self.divisor > 1.0 {
            write!(f, " at 1/{:.0} of full size", self.divisor)
        } else {
            f.write_str(" at full size")
        }?;
        f.write_str(match self.guess {
            Guess::MoreReuse => ", with more reuse than the trace shows",
            Guess::NoReuse => ", with less reuse than the trace shows",
            Guess::Likely | Guess::Repeated => "",
        })
    }
}

/// Hears the phase and the requests issued in it, and can stop the run.
pub type OnProgress<'a> = &'a mut dyn FnMut(Phase, u64) -> ControlFlow<()>;
