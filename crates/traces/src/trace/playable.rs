//! A scenario's trace as a source of requests, fitted to the stack.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use stacksim_core::{
    Bytes, Demand, Interface, Time, Workload,
    config::{ConfigError, KeyHelp, Keys, describe_keys, parse_keys, require, to_keys},
    long_run::Ongoing,
};

use super::{
    TraceCache,
    continuation::Continuation,
    keys::{Fit, TraceKeys},
    replay::Replay,
    survey::Survey,
};
use crate::{MAX_ADDRESS, Timing, TraceError, TraceInfo, WorkloadError};

/// Wrapped addresses keep their alignment to this.
const WRAP_ALIGNMENT_BYTES: u64 = 1 << 16;

/// How much the stack can address, and the layer that sets the limit.
#[derive(Debug, Clone, Copy)]
pub struct Capacity<'a> {
    /// The limit.
    pub bytes: u64,
    /// The layer's name.
    pub layer: &'a str,
}

/// A trace that has been read through once, and can be played any number of times.
pub struct Trace {
    keys: TraceKeys,
    paths: Vec<PathBuf>,
    survey: Arc<Survey>,
    /// The size that addresses wrap at, if any reaches beyond it.
    wrap_bytes: Option<u64>,
    continuation: Option<Continuation>,
}

impl Trace {
    /// Reads the trace that `table` names. Its `other_keys` are someone else's.
    pub fn new(table: &Keys, other_keys: &[&str], folder: &Path, traces: &TraceCache) -> Result<Self, WorkloadError> {
        let keys: TraceKeys = parse_keys(table, other_keys)?;
        let files = keys.files(folder)?;
        let survey = traces.survey(&files, &keys)?;
        keys.check_against(&survey)?;
        require(survey.reach.bytes <= MAX_ADDRESS.0, "trace", format!("its volumes together exceed {MAX_ADDRESS}"))?;
        Ok(Self { keys, paths: files.paths, survey, wrap_bytes: None, continuation: None })
    }

    /// The keys that it takes.
    pub fn describe_keys() -> Vec<KeyHelp> {
        describe_keys::<TraceKeys>()
    }

    /// What it asks of a stack.
    pub fn demand(&self) -> Demand {
        let mut demand = Demand::new(self.survey.info.interface);
        demand.nodes = self.survey.nodes.iter().max().map_or(1, |&last| u32::from(last) + 1);
        (demand.preload, demand.families) = (self.survey.key_order.preload, self.survey.key_order.families.clone());
        demand
    }

    /// What its times mean.
    pub fn timing(&self) -> Timing {
        self.survey.reading.timing
    }

    /// How many requests it plays.
    pub fn requests(&self) -> u64 {
        self.survey.info.requests.saturating_mul(self.keys.repeat).min(self.keys.limit.unwrap_or(u64::MAX))
    }

    /// Adapts to the stack, or refuses it.
    pub fn fit(&mut self, capacity: Option<Capacity<'_>>) -> Result<(), ConfigError> {
        let (info, reach) = (&self.survey.info, self.survey.reach);
        let is_exceeded = |capacity: &Capacity<'_>| info.interface == Interface::Block && reach.bytes > capacity.bytes;
        let Some(Capacity { bytes, layer }) = capacity.filter(is_exceeded) else { return Ok(()) };
        let (what, alone) = match info.volumes {
            1 if reach.line == 0 => ("it reaches".into(), ""),
            1 => (format!("line {} of {} reaches", reach.line, self.survey.file_names[reach.file as usize]), ""),
            volumes => (format!("its {volumes} volumes, laid end to end, reach"), "choose one `volume`, "),
        };
        let message = format!(
            "{what} {} ({} bytes), beyond the capacity of {layer}, {}. Raise that capacity, {alone}or set `fit = \"wrap\"`",
            Bytes(reach.bytes),
            reach.bytes,
            Bytes(bytes)
        );
        require(self.keys.fit == Fit::Wrap, "trace", message)?;
        let wrap_bytes = if bytes >= WRAP_ALIGNMENT_BYTES { bytes - bytes % WRAP_ALIGNMENT_BYTES } else { bytes };
        let largest = Bytes(self.survey.largest_request_bytes);
        require(
            largest.0 <= wrap_bytes,
            "fit",
            format!("a request of {largest} exceeds the whole capacity of {layer}"),
        )?;
        self.wrap_bytes = Some(wrap_bytes);
        self.continuation.iter_mut().for_each(|continuation| continuation.wrap_bytes = Some(wrap_bytes));
        Ok(())
    }

    /// The end of its addresses.
    pub fn reach_bytes(&self) -> u64 {
        if self.survey.info.interface == Interface::Block { self.survey.reach.bytes } else { 0 }
    }

    /// Its requests, from the first.
    pub fn start(&self) -> Box<dyn Workload + '_> {
        Box::new(Replay::new(&self.survey, self.requests(), self.wrap_bytes))
    }

    /// Gets ready to go on for ever. Requests that all arrive at once have no rate at which to do so.
    pub fn prepare_for_long_run(&mut self) -> Result<(), TraceError> {
        if self.survey.period() != Some(Time::ZERO) {
            self.continuation = Some(Continuation {
                survey: self.survey.clone(),
                recurrence: self.survey.recurrence()?,
                demand: self.demand(),
                least_requests: self.requests(),
                wrap_bytes: None,
            });
        }
        Ok(())
    }

    /// How it goes on, once it has been prepared.
    pub fn ongoing(&self) -> Option<&dyn Ongoing> {
        self.continuation.as_ref().map(|continuation| continuation as _)
    }

    /// Its keys, with every default filled in.
    pub fn keys(&self) -> Keys {
        to_keys(&self.keys)
    }

    /// What may mislead about it.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.survey.reading.warnings.clone();
        warnings.extend(self.wrap_bytes.map(|bytes| {
            format!(
                "Addresses were wrapped at {}, so distinct data shares addresses and locality is overstated. \
                 A capacity of {} avoids that.",
                Bytes(bytes),
                Bytes(self.survey.reach.bytes)
            )
        }));
        warnings
    }

    /// A hash of its requests.
    pub fn digest(&self) -> u128 {
        self.survey.digest()
    }

    /// The files that it was read from.
    pub fn files(&self) -> Vec<PathBuf> {
        self.paths.clone()
    }

    /// What it holds.
    pub fn info(&self) -> &TraceInfo {
        &self.survey.info
    }
}
