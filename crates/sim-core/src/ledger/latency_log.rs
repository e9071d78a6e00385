//! Hands each measured request's latency to whoever wants them all.

use std::{
    any::Any,
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use crate::{Request, Status, Time};

/// Takes the workload's requests as they finish.
pub trait LatencySink: Any + Send {
    /// `arrival` counts from the start of measuring.
    fn record(&mut self, arrival: Time, request: &Request, activity: &str, status: Status, latency: Time);
}

/// The sink of one simulation. A long run makes several, and its outcome has that of the one that it reports.
#[derive(Clone)]
pub struct LatencyLog(Arc<Mutex<dyn LatencySink>>);

impl LatencyLog {
    /// Shares a sink between a simulation and its outcome.
    pub fn new(sink: impl LatencySink) -> Self {
        Self(Arc::new(Mutex::new(sink)))
    }

    /// The sink.
    pub fn lock(&self) -> MutexGuard<'_, dyn LatencySink> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for LatencyLog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("LatencyLog")
    }
}
