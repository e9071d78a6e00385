//! The links between nodes and racks. The switches are never the limit.

use stacksim_core::{Chain, Context, Time};

use super::Hdfs;
use crate::shared::Link;

/// A node in a pipeline passes data on once it has this much (dfs.client-write-packet-size).
const PACKET_BYTES: u64 = 64 << 10;

#[derive(Clone)]
struct Duplex {
    outgoing: Link,
    incoming: Link,
}

pub(super) struct Network {
    nodes: Vec<Duplex>,
    /// Empty if they have no limit.
    rack_links: Vec<Duplex>,
    pub racks: u16,
    pub latency: Time,
    pub carried_bytes: u64,
    pub cross_rack_bytes: u64,
}

impl Network {
    pub fn new(config: &Hdfs) -> Self {
        let links =
            |rate, count: u32| vec![Duplex { outgoing: Link::new(rate), incoming: Link::new(rate) }; count as usize];
        Self {
            nodes: links(config.link_rate, config.node_count().into()),
            rack_links: config.rack_link_rate.map(|rate| links(rate, config.racks)).unwrap_or_default(),
            racks: config.racks as u16,
            latency: config.link_latency,
            carried_bytes: 0,
            cross_rack_bytes: 0,
        }
    }

    /// The time for a short message.
    #[inline]
    pub fn delay(&self, from: u16, to: u16) -> Time {
        if from == to { Time::ZERO } else { self.latency }
    }

    /// Sends bytes that will all have reached `from` by `available`. Returns when they will all have reached `to`.
    #[inline]
    pub fn carry(
        &mut self,
        ctx: &mut Context<'_>,
        [from, to]: [u16; 2],
        bytes: u64,
        available: Time,
        chain: Chain,
    ) -> Time {
        if from == to {
            return available;
        }
        let (now, sender) = (ctx.now(), &mut self.nodes[usize::from(from)].outgoing);
        let span = sender.time_for(bytes);
        ctx.record_busy(span);
        let first_packet = if bytes > PACKET_BYTES { sender.time_for(PACKET_BYTES) } else { span };
        let mut end = sender.occupy(now, span).max(available + first_packet);
        end = end.max(self.nodes[usize::from(to)].incoming.occupy(now, span));
        let [from_rack, to_rack] = [from, to].map(|node| usize::from(node % self.racks));
        if from_rack != to_rack && !self.rack_links.is_empty() {
            end = end.max(self.rack_links[from_rack].outgoing.carry(now, bytes));
            end = end.max(self.rack_links[to_rack].incoming.carry(now, bytes));
        }
        if ctx.counts(chain) {
            self.carried_bytes += bytes;
            self.cross_rack_bytes += if from_rack != to_rack { bytes } else { 0 };
        }
        end + self.latency
    }
}
