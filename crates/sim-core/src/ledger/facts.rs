//! What the ledger is told about a run, beyond the requests that it counts.

use crate::{Findings, Machine, Miniature, Pace, Scale, Time, Watts};

/// What the ledger does not know by itself.
pub(crate) struct RunFacts<'a> {
    pub layers: Vec<LayerFacts<'a>>,
    pub plan_warnings: &'a [String],
    pub paths: &'a [String],
    pub machine: Machine,
    pub machine_count: u32,
    pub has_stopped_machine: bool,
    pub pace: Pace,
    pub max_lag: Time,
    /// Whether nothing but the stack ever held a request back.
    pub is_closed_loop: bool,
    /// The limit on outstanding requests, if the replay ran into it.
    pub reached_limit: Option<u64>,
    pub has_growing_backlog: bool,
    pub scale: Scale,
    pub end: Time,
}

/// One layer, over all its instances.
pub(crate) struct LayerFacts<'a> {
    pub name: &'a str,
    pub model: &'a str,
    /// 0 for the layers of an absent side stack.
    pub instances: u64,
    pub cost_usd: f64,
    pub idle_power: Watts,
    pub active_power: Option<Watts>,
    pub is_device: bool,
    pub miniature: Miniature,
}

/// A layer instance, as far as it has figures of its own.
pub(crate) trait Reporter {
    fn record_gauges(&self, record: &mut dyn FnMut(&'static str, f64));

    fn add_findings(&self, findings: &mut Findings<'_>);
}
