//! The machines that a stack runs on, as a scenario and its models describe them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Bandwidth, Time, Watts, link::PerByte};

/// Each machine of the scenario.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Machine {
    /// Its processor cores. The default is an estimate.
    pub cores: u32,
    /// The rate of its network link, in each direction. The default, 10 Gb/s, is an estimate.
    pub link_rate: Bandwidth,
    /// The time for a message from one machine to another. The default is an estimate for one data centre.
    pub link_latency: Time,
    /// Its price in dollars, without the layers that have a price of their own.
    pub price: f64,
    /// What it draws when it is idle, without the layers that have a power of their own.
    pub idle_power: Watts,
    /// What it draws when all its cores are busy. Left out it is `idle_power`.
    pub active_power: Option<Watts>,
    /// When one machine stops, counted from the start of the run, or in the long run of measuring. Left out, none does.
    pub fail_at: Option<Time>,
    /// The machine that stops, counted from 0.
    pub fail_machine: u32,
}

impl Default for Machine {
    fn default() -> Self {
        Self {
            cores: 16,
            link_rate: Bandwidth::mb_per_s(1250),
            link_latency: Time::from_us(100),
            price: 0.0,
            idle_power: Watts(0.0),
            active_power: None,
            fail_at: None,
            fail_machine: 0,
        }
    }
}

/// The machines that one instance of a layer is spread over. Its branches are dealt out among them in order.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Nodes {
    /// How many there are.
    pub count: u32,
    /// The rate of their links, in place of the scenario's.
    pub link_rate: Option<Bandwidth>,
    /// The latency of their links, in place of the scenario's.
    pub link_latency: Option<Time>,
    /// The racks among which they are dealt out in turn, and the rate of each rack's link to the others.
    pub racks: Option<(u32, Bandwidth)>,
    /// Whether its client, and so each layer above it, has a machine of its own.
    pub has_client: bool,
    /// Whether the layers above may have a server on each of them, as HBase has on those of HDFS.
    pub hosts_servers: bool,
    /// How long it takes to notice that a machine has stopped.
    pub notices_after: Time,
}

impl Nodes {
    /// Machines with the scenario's links.
    pub fn new(count: u32, notices_after: Time) -> Self {
        Self {
            count,
            link_rate: None,
            link_latency: None,
            racks: None,
            has_client: false,
            hosts_servers: false,
            notices_after,
        }
    }

    /// The same, with links of their own.
    pub fn linked(self, link_rate: Option<Bandwidth>, link_latency: Option<Time>) -> Self {
        Self { link_rate, link_latency, ..self }
    }
}

/// One end of a transfer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Peer {
    /// One of the layer's [`Nodes`].
    Node(u16),
    /// Whoever calls the layer. Without a machine of its own it stands for many, whose links are never the limit.
    Client,
}

/// The processor time that a kind of work takes, for each request and for each byte.
#[derive(Debug, Clone, Copy, Default)]
pub struct CpuCost {
    per_request: Time,
    per_byte: PerByte,
}

impl CpuCost {
    /// `rate` is what one core gets through.
    pub fn new(per_request: Time, rate: Bandwidth) -> Self {
        Self { per_request, per_byte: PerByte::new(rate) }
    }

    /// The time for one request of this size.
    #[inline]
    pub fn of(&self, bytes: u64) -> Time {
        self.per_request + self.of_bytes(bytes)
    }

    /// The time for the bytes alone.
    #[inline]
    pub fn of_bytes(&self, bytes: u64) -> Time {
        self.per_byte.of(bytes)
    }
}
