//! Replication above the database.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use slab::Slab;
use stacksim_core::{
    Bandwidth, Cause, Completion, Context, Control, Demand, Findings, Flags, Interface, Layer, Op, Port, Reply,
    Request, RequestId, Shape, Time,
    config::{Built, ConfigError, Model, Site, require_within},
};

use crate::shared::Link;

/// Sends every put and delete to several copies of the rest of the stack, and every read to the first.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Replicate {
    /// How many copies of the database there are. The default is HDFS's number of replicas.
    copies: u32,
    /// The rate of the link to each copy but the first. The default, 10 Gb/s, is an estimate.
    network_bandwidth: Bandwidth,
    /// The time to cross a link, one way. The default is an estimate for one data centre.
    network_latency: Time,
}

impl Default for Replicate {
    fn default() -> Self {
        Self { copies: 3, network_bandwidth: Bandwidth::mb_per_s(1250), network_latency: Time::from_us(100) }
    }
}

impl Model for Replicate {
    const TAKES: &'static [Interface] = &[Interface::KeyValue];

    fn gives(taken: Interface) -> Option<Interface> {
        Some(taken)
    }

    fn resolve(&mut self, _: &Demand) -> Result<(), ConfigError> {
        require_within("copies", self.copies, 1..=64)?;
        require_within("network_latency", self.network_latency, Time::ZERO..=Time::DAY)
    }

    fn fan_out(&self) -> u32 {
        self.copies
    }

    fn build(&self, site: &mut Site<'_>) -> Result<Built, ConfigError> {
        let (first, below) = site.children()[0];
        let layer = Replicator {
            first,
            others: site.children()[1..].iter().map(|child| (child.0, Link::new(self.network_bandwidth))).collect(),
            latency: self.network_latency,
            replica: site.cause("replica"),
            call: Vec::new(),
            shipments: Slab::new(),
            network_bytes: 0,
        };
        Ok(Built::new(layer, Shape { queue_depth: below.queue_depth, ..Shape::default() }))
    }
}

struct Replicator {
    first: Port,
    others: Vec<(Port, Link)>,
    latency: Time,
    replica: Cause,
    /// The puts and deletes of a client call that has not all arrived.
    call: Vec<(RequestId, Request)>,
    shipments: Slab<Shipment>,
    network_bytes: u64,
}

/// A put or delete on its way to one copy, or being served there.
struct Shipment {
    whole: RequestId,
    port: Port,
    request: Request,
}

impl Replicator {
    /// The others get only a call's puts and deletes, so the last of those must end it there.
    fn end_call(&mut self, ctx: &mut Context<'_>) {
        self.call.last_mut().into_iter().for_each(|last| last.1.flags = last.1.flags.without(Flags::BATCH_CONTINUES));
        for (id, mut copy) in self.call.drain(..) {
            let bytes = if copy.op == Op::Put { copy.length } else { copy.argument };
            copy.chain = ctx.because(copy.chain, self.replica);
            for (port, link) in &mut self.others {
                let shipment = self.shipments.insert(Shipment { whole: id, port: *port, request: copy });
                ctx.set_timer(link.carry(ctx.now(), bytes) + self.latency, shipment as u64);
                self.network_bytes += if copy.chain.is_warm_up() { 0 } else { bytes };
            }
        }
    }
}

impl Layer for Replicator {
    fn on_request(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        if matches!(request.op, Op::Put | Op::Delete) {
            self.others.iter().for_each(|_| ctx.hold(id));
            self.call.push((id, request));
        }
        if !request.flags.contains(Flags::BATCH_CONTINUES) {
            self.end_call(ctx);
        }
        ctx.forward(self.first, id, request);
    }

    fn on_control(&mut self, ctx: &mut Context<'_>, id: RequestId, _: Control) {
        self.end_call(ctx);
        ctx.complete(id);
    }

    fn on_timer(&mut self, ctx: &mut Context<'_>, tag: u64) {
        let shipment = &self.shipments[tag as usize];
        ctx.send(shipment.port, shipment.request, Reply::Tag(tag));
    }

    fn on_completion(&mut self, ctx: &mut Context<'_>, completion: Completion) {
        let whole = self.shipments.remove(completion.tag as usize).whole;
        ctx.note_wait(whole);
        ctx.hold_until(whole, ctx.now() + self.latency);
        ctx.release(whole, completion.status);
    }

    fn report(&self, findings: &mut Findings<'_>) {
        findings.add("network_bytes", self.network_bytes);
    }
}
