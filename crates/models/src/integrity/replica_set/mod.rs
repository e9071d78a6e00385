//! A leader and its followers, and how they react to a fault in one copy.

mod cluster;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Demand, Interface, Nodes, Time,
    config::{Built, ConfigError, IdleKeys, Model, Site, require_within},
};

/// Keeps several copies of the rest of the stack, with a chosen reaction to faults. Writes go to all, reads to the
/// leader, and a majority must be up. Put `faults` below it.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct ReplicaSet {
    /// The copies. The first leads.
    replicas: u32,
    /// Whether a node notices that it has read wrong data.
    checksums: bool,
    /// What a node does about a fault that it notices: `repair` the data from another copy, `crash`, or `ignore` it and
    /// go on without that data.
    on_fault: Reaction,
    /// Whether the followers are made to match what the leader has read, as by a resynchronisation or a read repair.
    resync: bool,
    /// How long the set refuses requests after its leader has crashed. Left out, no other takes over.
    failover: Option<Time>,
    /// The time for a message from one node to another. Left out, it is that of `[machine]`.
    link_latency: Option<Time>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Reaction {
    Repair,
    Crash,
    Ignore,
}

impl Default for ReplicaSet {
    fn default() -> Self {
        Self {
            replicas: 3,
            checksums: true,
            on_fault: Reaction::Repair,
            resync: false,
            failover: None,
            link_latency: None,
        }
    }
}

impl Model for ReplicaSet {
    const TAKES: &'static [Interface] = &[Interface::File, Interface::Block];

    fn gives(taken: Interface) -> Option<Interface> {
        Some(taken)
    }

    fn resolve(&mut self, _: &Demand) -> Result<(), ConfigError> {
        require_within("replicas", self.replicas, 1..=64)?;
        require_within("link_latency", self.link_latency.unwrap_or_default(), Time::ZERO..=Time::DAY)
    }

    fn nodes(&self) -> Option<Nodes> {
        Some(Nodes::new(self.replicas, self.failover.unwrap_or_default()).linked(None, self.link_latency))
    }

    fn usable_share(&self) -> f64 {
        f64::from(self.replicas).recip()
    }

    fn fan_out(&self) -> u32 {
        self.replicas
    }

    fn idle_keys(&self) -> Vec<IdleKeys> {
        vec![IdleKeys::when(
            self.on_fault == Reaction::Ignore,
            "no node crashes when faults are ignored",
            &["failover"],
        )]
    }

    fn build(&self, site: &mut Site<'_>) -> Result<Built, ConfigError> {
        Ok(Built::new(cluster::Cluster::new(self, site), site.children()[0].1.passed_through()))
    }
}
