//! A trace as a source of requests.

use std::path::PathBuf;

use stacksim_core::{
    Demand, Workload,
    config::{ConfigError, Keys},
    long_run::Ongoing,
};
use stacksim_traces::{Capacity, Timing, Trace, TraceError};

use crate::source::Source;

impl Source for Trace {
    fn demand(&self) -> Demand {
        self.demand()
    }

    fn timing(&self) -> Timing {
        self.timing()
    }

    fn requests(&self) -> Option<u64> {
        Some(self.requests())
    }

    fn reach_bytes(&self) -> u64 {
        self.reach_bytes()
    }

    fn fit(&mut self, capacity: Option<Capacity<'_>>) -> Result<(), ConfigError> {
        self.fit(capacity)
    }

    fn start(&self, _: u64) -> Box<dyn Workload + '_> {
        self.start()
    }

    fn prepare_for_long_run(&mut self) -> Result<(), TraceError> {
        self.prepare_for_long_run()
    }

    fn ongoing(&self) -> Option<&dyn Ongoing> {
        self.ongoing()
    }

    fn keys(&self) -> Keys {
        self.keys()
    }

    fn warnings(&self) -> Vec<String> {
        self.warnings()
    }

    fn digest(&self) -> u128 {
        self.digest()
    }

    fn files(&self) -> Vec<PathBuf> {
        self.files()
    }

    fn trace(&self) -> Option<&Trace> {
        Some(self)
    }
}
