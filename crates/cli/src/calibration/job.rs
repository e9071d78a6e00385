//! A load whose speed on the real device is known.

use std::path::Path;

use serde_json::{Value, json};
use stacksim_core::config::{Keys, Registry};

use super::Device;
use crate::{Error, Scenario};

/// What the device had been through when the job was measured.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum State {
    /// Too little writing to use up its spare flash or its SLC cache.
    Fresh,
    PastSlcCache,
    /// Long random writing.
    Steady,
}

#[derive(Clone)]
pub(crate) struct Job {
    pub name: String,
    pub read_share: f64,
    pub is_random: bool,
    pub request_bytes: u64,
    pub depth: u64,
    /// Whether it was held to its rate, which then says nothing of the device.
    pub is_paced: bool,
    /// The writes between two flushes.
    pub flush_every: Option<u64>,
    pub state: State,
    /// How much of the device it used. Left out, it is all.
    pub span_bytes: Option<u64>,
    pub iops: f64,
    pub read_p99_s: Option<f64>,
}

/// What the model makes of a job.
pub(crate) struct Simulated {
    pub iops: f64,
    pub read_p99_s: Option<f64>,
    pub write_amplification: Option<f64>,
}

impl Job {
    pub fn new(name: &str, read_share: f64, is_random: bool, request_bytes: u64, depth: u64, iops: f64) -> Self {
        Self {
            name: name.into(),
            read_share,
            is_random,
            request_bytes,
            depth,
            is_paced: false,
            flush_every: None,
            state: State::Fresh,
            span_bytes: None,
            iops,
            read_p99_s: None,
        }
    }

    pub fn mb_per_s(&self) -> f64 {
        self.iops * self.request_bytes as f64 / 1e6
    }

    pub fn is_mixed(&self) -> bool {
        self.read_share > 0.0 && self.read_share < 1.0
    }

    /// The requests that fill the write buffer, and then enough that the last ones' wait counts for little.
    fn lengths(&self, device: Device) -> (u64, u64) {
        let (buffered, least) = match (device, self.is_random) {
            (Device::Hdd, true) => (3000, 3000),
            (Device::Hdd, false) => ((400 << 20) / self.request_bytes, 3000),
            (Device::Ssd, _) => ((64 << 20) / self.request_bytes, ((160 << 20) / self.request_bytes).max(1000)),
        };
        let is_buffered = self.read_share < 1.0 && self.flush_every.is_none_or(|writes| writes > 8);
        (self.depth + if is_buffered { buffered } else { 0 }, least.max(40 * self.depth))
    }

    pub(super) fn simulate(&self, registry: &Registry, device: Device, keys: &Keys) -> Result<Simulated, Error> {
        let ((warm_up, measured), mut keys) = (self.lengths(device), keys.clone());
        if self.state == State::PastSlcCache {
            keys.remove("slc_cache");
        }
        let mut workload = json!({
            "generator": "synthetic",
            "requests": measured + warm_up,
            "warmup": (self.state != State::Steady).then_some(warm_up),
            "size": self.request_bytes,
            "span": self.span_bytes,
            "rate": self.is_paced.then_some(self.iops),
            "depth": (!self.is_paced).then_some(self.depth),
            "flush_every": self.flush_every,
            "read_share": self.read_share,
            "pattern": if self.is_random { "uniform" } else { "sequential" },
        });
        workload.as_object_mut().into_iter().for_each(|keys| keys.retain(|_, value| !value.is_null()));
        let name = device.name();
        let tables = json!({ "stack": name, "workload": workload, "layers": { name: Value::from(keys) } });
        let outcome =
            crate::run(registry, &Scenario::of(tables, Path::new("the fitted device")), &mut |_, _| {})?.outcome;
        let traffic = outcome.workload.traffic;
        Ok(Simulated {
            iops: (traffic.reads + traffic.writes) as f64 / outcome.elapsed_s,
            read_p99_s: outcome.workload.latency.read.p99_s,
            write_amplification: outcome.write_amplification,
        })
    }
}
