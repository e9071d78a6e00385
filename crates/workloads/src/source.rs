//! What a trace and a generator have in common.

use std::path::PathBuf;

use stacksim_core::{
    Demand, Workload,
    config::{ConfigError, Keys},
    long_run::{Ongoing, Rhythm},
};
use stacksim_traces::{Capacity, Timing, Trace, TraceError};

/// A checked workload that can be started any number of times.
pub trait Source: Send + Sync {
    /// What it gives to the stack.
    fn demand(&self) -> Demand;

    /// What the times of its requests mean.
    fn timing(&self) -> Timing;

    /// How its rate varies.
    fn rhythm(&self) -> Rhythm {
        Rhythm::default()
    }

    /// How many requests it has, if that is known.
    fn requests(&self) -> Option<u64>;

    /// How many of its first requests only set the scene, and are never measured.
    fn preparing_requests(&self) -> u64 {
        0
    }

    /// How many of its requests are outstanding at once, unless `depth` says otherwise.
    fn clients(&self) -> u32 {
        1
    }

    /// Makes only `share` of its data from now on, if it can do that by itself.
    fn take_sample(&mut self, _share: f64) -> bool {
        false
    }

    /// The end of its addresses, once it has been fitted.
    fn reach_bytes(&self) -> u64 {
        0
    }

    /// Adapts to the stack, or refuses it.
    fn fit(&mut self, _capacity: Option<Capacity<'_>>) -> Result<(), ConfigError> {
        Ok(())
    }

    /// Its requests, from the first.
    fn start(&self, seed: u64) -> Box<dyn Workload + '_>;

    /// Gets ready to go on for ever, if it can.
    fn prepare_for_long_run(&mut self) -> Result<(), TraceError> {
        Ok(())
    }

    /// How it goes on once it has been prepared. A benchmark has a start and an end of its own.
    fn ongoing(&self) -> Option<&dyn Ongoing> {
        None
    }

    /// Its keys, with every default filled in.
    fn keys(&self) -> Keys;

    /// What may mislead about it.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }

    /// A hash of whatever it has read that its keys do not show.
    fn digest(&self) -> u128 {
        0
    }

    /// The trace files that it reads.
    fn files(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// The trace that it is, if it is one.
    fn trace(&self) -> Option<&Trace> {
        None
    }
}
