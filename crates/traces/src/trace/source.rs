//! A scenario's trace as a source of requests, fitted to the stack.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use stacksim_core::{
    Bytes, Demand, Interface, Time, Workload,
    config::{ConfigError, Keys, require, to_keys},
    long_run::Ongoing,
};

use super::{
    TraceCache,
    continuation::Continuation,
    keys::{Fit, TraceKeys},
    replay::Replay,
    survey::Survey,
};
use crate::{
    TraceError, TraceInfo, WorkloadError,
    record::MAX_ADDRESS,
    source::{Capacity, Source, Timing},
};

/// Wrapped addresses keep their alignment to this.
const WRAP_ALIGNMENT_BYTES: u64 = 1 << 16;

pub(crate) struct TraceSource {
    keys: TraceKeys,
    paths: Vec<PathBuf>,
    survey: Arc<Survey>,
    /// The size that addresses wrap at, if any reaches beyond it.
    wrap_bytes: Option<u64>,
    continuation: Option<Continuation>,
}

impl TraceSource {
    pub fn new(keys: TraceKeys, folder: &Path, traces: &TraceCache) -> Result<Self, WorkloadError> {
        let files = keys.files(folder)?;
        let survey = traces.survey(&files, &keys)?;
        keys.check_against(&survey)?;
        require(survey.reach.bytes <= MAX_ADDRESS.0, "trace", format!("its volumes together exceed {MAX_ADDRESS}"))?;
        Ok(Self { keys, paths: files.paths, survey, wrap_bytes: None, continuation: None })
    }
}

impl Source for TraceSource {
    fn demand(&self) -> Demand {
        let mut demand = Demand::new(self.survey.info.interface);
        demand.nodes = self.survey.nodes.iter().max().map_or(1, |&last| u32::from(last) + 1);
        demand.preload = self.survey.key_order.preload;
        demand
    }

    fn timing(&self) -> Timing {
        self.survey.reading.timing
    }

    fn requests(&self) -> Option<u64> {
        Some(self.survey.info.requests.saturating_mul(self.keys.repeat).min(self.keys.limit.unwrap_or(u64::MAX)))
    }

    fn fit(&mut self, capacity: Option<Capacity<'_>>) -> Result<(), ConfigError> {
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

    fn reach_bytes(&self) -> u64 {
        if self.survey.info.interface == Interface::Block { self.survey.reach.bytes } else { 0 }
    }

    fn start(&self, _: u64) -> Box<dyn Workload + '_> {
        Box::new(Replay::new(&self.survey, self.requests().unwrap_or(0), self.wrap_bytes))
    }

    /// Requests that all arrive at once have no rate at which to go on.
    fn prepare_for_long_run(&mut self) -> Result<(), TraceError> {
        if self.survey.period() != Some(Time::ZERO) {
            self.continuation = Some(Continuation {
                survey: self.survey.clone(),
                recurrence: self.survey.recurrence()?,
                demand: self.demand(),
                least_requests: self.requests().unwrap_or(0),
                wrap_bytes: None,
            });
        }
        Ok(())
    }

    fn ongoing(&self) -> Option<&dyn Ongoing> {
        self.continuation.as_ref().map(|continuation| continuation as _)
    }

    fn keys(&self) -> Keys {
        to_keys(&self.keys)
    }

    fn warnings(&self) -> Vec<String> {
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

    fn digest(&self) -> u128 {
        self.survey.digest()
    }

    fn files(&self) -> Vec<PathBuf> {
        self.paths.clone()
    }

    fn trace_info(&self) -> Option<&TraceInfo> {
        Some(&self.survey.info)
    }
}
