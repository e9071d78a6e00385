//! Sends each request to its copies, and follows which data each copy has wrong or has lost.

use std::ops::Range;

use rangemap::RangeSet;
use slab::Slab;
use stacksim_core::{
    Cause, Completion, Context, Findings, Layer, Op, Peer, Port, Reply, Request, RequestId, Status, Time, config::Site,
};

use super::{Reaction, ReplicaSet};
use crate::integrity::{Address, addresses, replaced_by};

struct Node {
    port: Port,
    is_up: bool,
    /// Data that is wrong in a way that no checksum shows.
    wrong: RangeSet<Address>,
    /// Data that it could not read, and has not repaired.
    unreadable: RangeSet<Address>,
}

/// A request at one node. The nodes before that one have failed to serve a read.
#[derive(Clone, Copy)]
struct Leg {
    id: RequestId,
    node: usize,
    is_repair: bool,
}

pub(super) struct Cluster {
    config: ReplicaSet,
    nodes: Vec<Node>,
    legs: Slab<Leg>,
    refuses_until: Time,
    has_outside_client: bool,
    replica_cause: Cause,
    repair_cause: Cause,
    silent_corruptions: u64,
    failed_reads: u64,
    unavailable_requests: u64,
    repair_bytes: u64,
}

fn extent(request: &Request) -> Range<Address> {
    addresses(request.target, request.offset..request.end())
}

/// Carries a request's data one way, and a short message the other. Returns how long that takes.
fn round_trip(ctx: &mut Context<'_>, caller: Peer, node: usize, request: &Request) -> Time {
    let bytes = if request.op.is_read() { [0, request.length] } else { [request.moved_bytes(), 0] };
    ctx.exchange([caller, Peer::Node(node as u16)], bytes)
}

impl Cluster {
    pub fn new(config: &ReplicaSet, site: &mut Site<'_>) -> Self {
        let node = |port| Node { port, is_up: true, wrong: RangeSet::new(), unreadable: RangeSet::new() };
        Self {
            config: config.clone(),
            nodes: site.children().iter().map(|child| node(child.0)).collect(),
            legs: Slab::new(),
            refuses_until: Time::ZERO,
            has_outside_client: site.is_top(),
            replica_cause: site.cause("replica"),
            repair_cause: site.cause("repair"),
            silent_corruptions: 0,
            failed_reads: 0,
            unavailable_requests: 0,
            repair_bytes: 0,
        }
    }

    fn up(&self) -> Vec<usize> {
        (0..self.nodes.len()).filter(|&node| self.nodes[node].is_up).collect()
    }

    fn is_available(&self, now: Time) -> bool {
        now >= self.refuses_until && 2 * self.up().len() > self.nodes.len()
    }

    fn send(&mut self, ctx: &mut Context<'_>, leg: Leg, mut request: Request) {
        if leg.is_repair {
            request.chain = ctx.because(request.chain, self.repair_cause);
            self.repair_bytes += request.length;
        }
        ctx.hold(leg.id);
        ctx.send(self.nodes[leg.node].port, request, Reply::Tag(self.legs.insert(leg) as u64));
    }

    fn crash(&mut self, now: Time, node: usize) {
        if self.up().first() == Some(&node) {
            self.refuses_until = self.config.failover.map_or(Time::MAX, |failover| now + failover);
        }
        self.nodes[node].is_up = false;
    }

    fn on_read(&mut self, ctx: &mut Context<'_>, leg: Leg, read: Request, status: Status) -> Status {
        let (bytes, node) = (extent(&read), &mut self.nodes[leg.node]);
        let is_noticed = status == Status::IoError
            || status == Status::Corrupt && self.config.checksums
            || node.unreadable.overlaps(&bytes);
        if is_noticed {
            node.unreadable.insert(bytes);
            return self.on_unreadable(ctx, leg, read);
        }
        if status == Status::Corrupt {
            node.wrong.insert(bytes.clone());
        }
        let is_wrong = node.wrong.overlaps(&bytes);
        self.silent_corruptions += u64::from(is_wrong);
        let differs = |other: &Node| other.unreadable.overlaps(&bytes) || other.wrong.overlaps(&bytes) != is_wrong;
        let is_copied_to = |other: usize| self.config.resync || other < leg.node;
        let stale = self.up().into_iter().filter(|&other| differs(&self.nodes[other]) && is_copied_to(other));
        for node in Vec::from_iter(stale) {
            let mut write = read;
            write.op = Op::Write;
            self.nodes[node].unreadable.remove(bytes.clone());
            if is_wrong {
                self.nodes[node].wrong.insert(bytes.clone())
            } else {
                self.nodes[node].wrong.remove(bytes.clone())
            }
            self.send(ctx, Leg { node, is_repair: true, ..leg }, write);
        }
        if is_wrong { Status::Corrupt } else { status }
    }

    fn on_unreadable(&mut self, ctx: &mut Context<'_>, leg: Leg, read: Request) -> Status {
        let next = self.up().into_iter().find(|&node| node > leg.node);
        match self.config.on_fault {
            Reaction::Repair => {}
            Reaction::Crash => self.crash(ctx.now(), leg.node),
            Reaction::Ignore if self.config.resync => {
                self.nodes.iter_mut().for_each(|node| node.unreadable.insert(extent(&read)));
            }
            Reaction::Ignore => {}
        }
        if !self.is_available(ctx.now()) {
            self.unavailable_requests += 1;
        } else if let Some(node) = next.filter(|_| self.config.on_fault != Reaction::Ignore) {
            self.send(ctx, Leg { node, is_repair: self.config.on_fault == Reaction::Repair, ..leg }, read);
            return Status::Ok;
        } else {
            self.failed_reads += 1;
        }
        Status::IoError
    }

    /// A node that cannot repair a write by trying again crashes.
    fn on_failed_write(&mut self, ctx: &mut Context<'_>, leg: Leg, write: Request) -> Status {
        match self.config.on_fault {
            Reaction::Repair if !leg.is_repair => self.send(ctx, Leg { is_repair: true, ..leg }, write),
            Reaction::Repair | Reaction::Crash => self.crash(ctx.now(), leg.node),
            Reaction::Ignore => self.nodes[leg.node].wrong.extend(replaced_by(&write)),
        }
        self.unavailable_requests += u64::from(!self.is_available(ctx.now()));
        if self.is_available(ctx.now()) { Status::Ok } else { Status::IoError }
    }

    /// The others have a write already, and the leader can serve a read.
    fn on_stopped_node(&mut self, ctx: &mut Context<'_>, leg: Leg, request: Request) -> Status {
        if !self.is_available(ctx.now()) {
            self.unavailable_requests += 1;
            return Status::IoError;
        } else if request.op.is_read() {
            self.send(ctx, Leg { node: self.up()[0], ..leg }, request);
        }
        Status::Ok
    }

    /// The bytes that at least `copies` of the nodes have wrong or cannot read.
    fn bad_bytes(&self, copies: usize) -> u64 {
        let bad =
            Vec::from_iter(self.nodes.iter().map(|node| node.wrong.union(&node.unreadable).collect::<RangeSet<_>>()));
        let mut edges = Vec::from_iter(bad.iter().flat_map(RangeSet::iter).flat_map(|range| [range.start, range.end]));
        edges.sort_unstable();
        let is_counted = |address: Address| bad.iter().filter(|set| set.contains(&address)).count() >= copies;
        edges
            .windows(2)
            .filter(|pair| is_counted(pair[0]))
            .fold(0, |sum, pair| sum.saturating_add((pair[1] - pair[0]) as u64))
    }
}

impl Layer for Cluster {
    fn on_request(&mut self, ctx: &mut Context<'_>, id: RequestId, mut request: Request) {
        if !self.is_available(ctx.now()) {
            self.unavailable_requests += 1;
            return ctx.complete_with(id, Status::IoError);
        }
        if self.has_outside_client {
            let trip = round_trip(ctx, Peer::Client, self.up()[0], &request);
            ctx.delay(id, trip);
        }
        let copies = if matches!(request.op, Op::Read | Op::Stat | Op::List) { 1 } else { self.nodes.len() };
        for node in self.up().into_iter().take(copies) {
            if let Some(replaced) = replaced_by(&request) {
                self.nodes[node].wrong.remove(replaced.clone());
                self.nodes[node].unreadable.remove(replaced);
            }
            self.send(ctx, Leg { id, node, is_repair: false }, request);
            request.chain = ctx.because(request.chain, self.replica_cause);
        }
        ctx.complete(id);
    }

    fn on_completion(&mut self, ctx: &mut Context<'_>, Completion { tag, request, status, .. }: Completion) {
        let leg = self.legs.remove(tag as usize);
        ctx.note_wait(leg.id);
        // Both ways of a follower's trip are added here, which keeps its requests in order.
        if let Some(&leader) = self.up().first() {
            let trip = round_trip(ctx, Peer::Node(leader as u16), leg.node, &request);
            ctx.hold_until(leg.id, ctx.now() + trip);
        }
        let status = match request.op {
            _ if ctx.has_stopped(self.nodes[leg.node].port) => self.on_stopped_node(ctx, leg, request),
            Op::Read if request.length > 0 => self.on_read(ctx, leg, request, status),
            Op::Write if status == Status::IoError => self.on_failed_write(ctx, leg, request),
            _ => status,
        };
        ctx.release(leg.id, status);
    }

    fn on_machine_failure(&mut self, ctx: &mut Context<'_>, _: u16) {
        let stopped = self.nodes.iter().position(|node| ctx.has_stopped(node.port));
        stopped.inspect(|&node| self.crash(ctx.now(), node));
    }

    fn report(&self, findings: &mut Findings<'_>) {
        let lost_bytes = self.bad_bytes(self.nodes.len());
        findings.add_unscaled("silent_corruptions", self.silent_corruptions);
        findings.add("failed_reads", self.failed_reads);
        findings.add("unavailable_requests", self.unavailable_requests);
        findings.add_unscaled("crashed_nodes", (self.nodes.len() - self.up().len()) as u64);
        findings.add_unscaled("degraded_bytes", self.bad_bytes(1) - lost_bytes);
        findings.add_unscaled("lost_bytes", lost_bytes);
        findings.add_unscaled("repair_bytes", self.repair_bytes);
    }
}
