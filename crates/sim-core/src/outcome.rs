//! The figures of a finished run. `docs/results.md` defines each one.

#![allow(missing_docs, reason = "the fields are those of the result file, which has its own reference page")]

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::{LatencyLog, Op, Status};

/// Everything that a run measured.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outcome {
    #[serde(default)]
    pub partial: bool,
    #[serde(default)]
    pub long_run: Option<LongRun>,
    pub elapsed_s: f64,
    pub settle_s: f64,
    pub workload: WorkloadOutcome,
    pub media_write_bytes: u64,
    pub write_amplification: Option<f64>,
    pub media_writes: Vec<MediaWrites>,
    pub saturated: Option<String>,
    pub max_lag_s: f64,
    pub flash_lifetime_years: Option<f64>,
    pub cost_usd: f64,
    #[serde(default)]
    pub power_w: f64,
    pub warnings: Vec<String>,
    #[serde(default)]
    pub fingerprint: String,
    #[serde(default)]
    pub machines: Option<MachinesOutcome>,
    pub layers: IndexMap<String, LayerOutcome>,
    #[serde(skip)]
    pub instances: Vec<InstanceOutcome>,
    #[serde(skip)]
    pub timeline: Timeline,
    #[serde(skip)]
    pub device_requests: Vec<DeviceRequest>,
    #[serde(skip)]
    pub latency_log: Option<LatencyLog>,
}

/// How the figures of a system that has long been in service were reached, and how sure they are.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LongRun {
    pub reached: bool,
    pub shortfall: Option<String>,
    pub method: Method,
    #[serde(default)]
    pub has_incident: bool,
    pub scale: f64,
    pub machine_share: f64,
    pub warmup_s: f64,
    pub measured_s: f64,
    pub simulated_requests: u64,
    pub fills: Option<String>,
    pub fills_after_s: Option<f64>,
    pub intervals: IndexMap<String, [f64; 2]>,
}

/// What a long run measured.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    /// Whole cycles, after the figures had stopped moving.
    SteadyState,
    /// A store that only grows, from its start to the end of its service life or of its room.
    ServiceLife,
}

/// The machines, and how busy the busiest were.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MachinesOutcome {
    pub count: u32,
    pub cores: u32,
    pub cost_usd: f64,
    #[serde(default)]
    pub power_w: f64,
    pub core_utilisation: Option<f64>,
    pub link_utilisation: Option<f64>,
    pub bottleneck: Option<Resource>,
    pub busy_cores_by_layer: IndexMap<String, f64>,
}

/// What the layers on a machine share.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Resource {
    Cores,
    Links,
}

/// Reads and writes across one boundary.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Traffic {
    pub reads: u64,
    pub writes: u64,
    pub read_bytes: u64,
    pub write_bytes: u64,
}

/// What the workload asked for, and how long it took.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WorkloadOutcome {
    pub requests: u64,
    #[serde(flatten)]
    pub traffic: Traffic,
    pub failed: BTreeMap<Status, u64>,
    pub latency: Latencies,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worst_hour: Option<WorstHour>,
    pub time_by_layer: TimeByLayer,
}

/// Under a daily curve, the latency of the hour with the highest p99.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WorstHour {
    pub hour: u8,
    pub all: Latency,
    pub read: Latency,
    pub write: Latency,
}

/// Mean seconds in each layer on the critical path.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TimeByLayer {
    pub all: IndexMap<String, f64>,
    pub slowest: IndexMap<String, f64>,
}

/// Latency by kind of request.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Latencies {
    pub all: Latency,
    pub read: Latency,
    pub write: Latency,
    pub by_activity: BTreeMap<String, Latency>,
}

/// A summary of latencies. The times are `None` without requests.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Latency {
    pub count: u64,
    pub mean_s: Option<f64>,
    pub p50_s: Option<f64>,
    pub p90_s: Option<f64>,
    pub p99_s: Option<f64>,
    pub p999_s: Option<f64>,
    pub max_s: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub histogram: Option<Histogram>,
}

/// The buckets that hold any latency, in order. Each is at most 3.2% wide.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Histogram {
    pub upper_s: Vec<f64>,
    pub counts: Vec<u64>,
}

/// The bytes that one cause chain put on one device's media.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MediaWrites {
    pub causes: Vec<String>,
    pub device: String,
    pub bytes: u64,
}

/// One layer, over all its instances.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LayerOutcome {
    pub model: String,
    pub instances: u64,
    pub cost_usd: f64,
    #[serde(default)]
    pub power_w: f64,
    pub write_amplification: Option<f64>,
    pub utilisation: Option<f64>,
    #[serde(rename = "in")]
    pub incoming: Incoming,
    #[serde(rename = "out")]
    pub outgoing: Outgoing,
    pub latency: Latencies,
    pub stats: IndexMap<String, Stat>,
    /// The names of the stats that grow with the measured time.
    #[serde(default)]
    pub total_stats: Vec<String>,
    pub is_device: bool,
}

/// One of a model's own figures.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Stat {
    Count(u64),
    Figure(Option<f64>),
}

impl Stat {
    /// As a number, unless it is null.
    pub fn value(self) -> Option<f64> {
        match self {
            Self::Count(count) => Some(count as f64),
            Self::Figure(figure) => figure.filter(|figure| figure.is_finite()),
        }
    }
}

/// What a layer received.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Incoming {
    #[serde(flatten)]
    pub traffic: Traffic,
    pub read_bytes_by_activity: BTreeMap<String, u64>,
    pub write_bytes_by_activity: BTreeMap<String, u64>,
}

/// What a layer sent down, or a device did to its media.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outgoing {
    #[serde(flatten)]
    pub traffic: Traffic,
    pub read_bytes_by_cause: BTreeMap<String, u64>,
    pub write_bytes_by_cause: BTreeMap<String, u64>,
}

/// One node, disk or cache.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct InstanceOutcome {
    pub path: String,
    pub layer: String,
    pub incoming: Traffic,
    pub outgoing: Traffic,
    pub utilisation: Option<f64>,
    pub mean_latency_s: Option<f64>,
    pub max_latency_s: Option<f64>,
}

/// A request that a device received, which stands for `weight` of them.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct DeviceRequest {
    pub time_s: f64,
    pub instance: String,
    pub op: Op,
    pub offset_bytes: u64,
    pub size_bytes: u64,
    pub causes: Vec<String>,
    pub weight: u64,
}

/// Figures over simulated time: a row for each interval, with a cell under each column.
#[derive(Debug, Clone, Default)]
pub struct Timeline {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Option<f64>>>,
}
