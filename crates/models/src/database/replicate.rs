//! Replication above the database.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Bandwidth, Cause, Completion, Context, Control, Demand, Findings, Flags, Interface, Layer, Miniature, Nodes, Op,
    Peer, Port, Reply, Request, RequestId, Shape, Shrinking, Time,
    config::{Built, ConfigError, Model, Site, require_within},
};

use super::lsm::call_and_answer_bytes;
use crate::shared::Retries;

/// Sends every put and delete to several copies of the rest of the stack, and every read to the first.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Replicate {
    /// How many copies of the database there are. The default is HDFS's number of replicas.
    copies: u32,
    /// The rate of each copy's link. Left out, it is that of `[machine]`.
    network_bandwidth: Option<Bandwidth>,
    /// The time to cross a link, one way. Left out, it is that of `[machine]`.
    network_latency: Option<Time>,
    /// How long requests wait for a copy whose machine has stopped, before the others go on without it. The default is MongoDB's election timeout.
    failover: Time,
    #[serde(skip)]
    has_machine_failure: bool,
}

impl Default for Replicate {
    fn default() -> Self {
        Self {
            copies: 3,
            network_bandwidth: None,
            network_latency: None,
            failover: Time::from_s(10),
            has_machine_failure: false,
        }
    }
}

impl Model for Replicate {
    const TAKES: &'static [Interface] = &[Interface::KeyValue];

    fn gives(taken: Interface) -> Option<Interface> {
        Some(taken)
    }

    fn resolve(&mut self, demand: &Demand) -> Result<(), ConfigError> {
        self.has_machine_failure = demand.machine.fail_at.is_some();
        require_within("copies", self.copies, 1..=64)?;
        require_within("failover", self.failover, Time::ZERO..=Time::DAY)?;
        require_within("network_latency", self.network_latency.unwrap_or_default(), Time::ZERO..=Time::DAY)
    }

    fn nodes(&self) -> Option<Nodes> {
        Some(Nodes::new(self.copies, self.failover).linked(self.network_bandwidth, self.network_latency))
    }

    fn usable_share(&self) -> f64 {
        f64::from(self.copies).recip()
    }

    fn fan_out(&self) -> u32 {
        self.copies
    }

    fn shrink(&mut self, _: &Demand, miniature: &mut Miniature) -> Shrinking {
        self.failover = miniature.period(self.failover);
        Shrinking::Done
    }

    fn build(&self, site: &mut Site<'_>) -> Result<Built, ConfigError> {
        let layer = Replicator {
            copies: (0..).map(Peer::Node).zip(site.children().iter().map(|child| child.0)).collect(),
            replica: site.cause("replica"),
            call: Vec::new(),
            retries: Retries::new(self.has_machine_failure.then_some(self.failover), |attempt| attempt as u64),
            network_bytes: 0,
        };
        Ok(Built::new(layer, Shape { queue_depth: site.children()[0].1.queue_depth, ..Shape::default() }))
    }
}

struct Replicator {
    /// The first leads.
    copies: Vec<(Peer, Port)>,
    replica: Cause,
    /// The puts and deletes of a client call that has not all arrived.
    call: Vec<(RequestId, Request)>,
    retries: Retries,
    network_bytes: u64,
}

impl Replicator {
    /// The others get only a call's puts and deletes, so the last of those must end it there.
    fn end_call(&mut self, ctx: &mut Context<'_>) {
        self.call.last_mut().into_iter().for_each(|last| last.1.flags = last.1.flags.without(Flags::BATCH_CONTINUES));
        for (id, mut copy) in self.call.drain(..) {
            let bytes = call_and_answer_bytes(&copy);
            copy.chain = ctx.because(copy.chain, self.replica);
            for &(follower, port) in &self.copies[1..] {
                let (step, trip) =
                    (ctx.step(copy, Reply::PartOf(id)), ctx.exchange([self.copies[0].0, follower], bytes));
                ctx.delay(step, trip);
                ctx.forward(port, step, copy);
                self.network_bytes += if copy.chain.is_warm_up() { 0 } else { bytes[0] };
            }
            ctx.release(id, Default::default());
        }
    }
}

impl Layer for Replicator {
    fn on_request(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        if self.retries.has_noticed(ctx.now()) {
            self.copies.retain(|copy| !ctx.has_stopped(copy.1));
        }
        let (id, (leader, port)) = (self.retries.begin(ctx, id, request), self.copies[0]);
        let trip = ctx.exchange([Peer::Client, leader], call_and_answer_bytes(&request));
        ctx.delay(id, trip);
        if matches!(request.op, Op::Put | Op::Delete) {
            ctx.hold(id);
            self.call.push((id, request));
        }
        ctx.forward(port, id, request);
        if !request.flags.contains(Flags::BATCH_CONTINUES) {
            self.end_call(ctx);
        }
    }

    fn on_control(&mut self, ctx: &mut Context<'_>, id: RequestId, _: Control) {
        self.end_call(ctx);
        ctx.complete(id);
    }

    fn on_completion(&mut self, ctx: &mut Context<'_>, attempt: Completion) {
        self.retries.on_completion(ctx, attempt.tag as usize, attempt.status);
    }

    fn on_timer(&mut self, ctx: &mut Context<'_>, attempt: u64) {
        let (id, request) = self.retries.on_timer(attempt as usize);
        self.on_request(ctx, id, request);
    }

    fn on_machine_failure(&mut self, ctx: &mut Context<'_>, _: u16) {
        self.retries.note_failure(ctx.now());
    }

    fn report(&self, findings: &mut Findings<'_>) {
        findings.add("network_bytes", self.network_bytes);
    }
}
