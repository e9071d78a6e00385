//! What a layer can ask of the machines that it runs on.

use super::{Context, Port, RequestId, Wiring};
use crate::{Peer, Request, Time};

impl Context<'_> {
    /// Has `id` take `span` on a core of `node`, once everything else that it waits for is over.
    ///
    /// A layer that is not spread over [`Nodes`](crate::Nodes) passes the request's `origin`.
    #[inline]
    pub fn compute_for(&mut self, id: RequestId, node: u16, span: Time) {
        if self.check_unfinished(id) {
            let flight = &mut self.engine.flights[id.slot];
            (flight.cpu, flight.node) = (flight.cpu + span, node);
        }
    }

    /// Takes `span` on a core of `node`, as soon as one is free. Returns when that ends.
    #[inline(always)]
    pub fn compute(&mut self, node: u16, span: Time) -> Time {
        self.engine.compute(self.instance, node, span)
    }

    /// As [`Context::compute`], for a thread that also makes calls to a child. The child
    /// [serves at once](crate::Layer::serve_at_once) as many of `parts` as it can, on the same core, and `whole` waits
    /// for that. Returns when the layer's own work would end, and the parts that are left to send.
    #[inline(always)]
    pub fn compute_and_call<'p>(
        &mut self,
        (node, span): (u16, Time),
        port: Port,
        mut parts: &'p [Request],
        whole: RequestId,
    ) -> (Time, &'p [Request]) {
        let Wiring { layer, has_failed, .. } = self.engine.wiring[port.0 as usize];
        let (child, mut ctx) = Context::of(self.engine, self.earlier, port.0);
        let (now, mut child_span) = (ctx.now(), Time::ZERO);
        // None may overtake a request that is yet to be delivered.
        while let [part, later @ ..] = parts
            && ctx.engine.messages.is_empty()
            && !has_failed
            && let Some(cpu) = child.serve_at_once(&mut ctx, part)
        {
            ctx.engine.ledger.count_served(port.0, layer, part, cpu, &ctx.engine.chains);
            (parts, child_span) = (later, child_span + cpu);
        }
        let (engine, own) = (&mut *self.engine, self.instance as usize);
        engine.ledger.count_cpu(layer, child_span);
        engine.ledger.count_cpu(engine.wiring[own].layer, span);
        let end = engine.hardware.compute(engine.wiring[own].place.machine(node), now, span + child_span);
        if now + child_span > engine.flights[whole.slot].attributed_until && self.check_unfinished(whole) {
            self.engine.flights.wait_in(whole.slot, layer, now..now + child_span);
        }
        (end - child_span, parts)
    }

    /// Sends bytes that will all have reached the first peer by `available`. Returns when they will all have reached
    /// the second.
    #[inline(always)]
    pub fn transfer(&mut self, peers: [Peer; 2], bytes: u64, available: Time) -> Time {
        let place = &self.engine.wiring[self.instance as usize].place;
        let ends = [place.machine_of(peers[0]), place.machine_of(peers[1])];
        let (arrival, span) = self.engine.hardware.transfer(ends, self.engine.now, bytes, available);
        self.record_busy(span);
        arrival
    }

    /// Carries a call from the first peer to the second, and its answer back. Returns how long both trips take.
    #[inline(always)]
    pub fn exchange(&mut self, [caller, server]: [Peer; 2], [call_bytes, answer_bytes]: [u64; 2]) -> Time {
        let now = self.now();
        let there = self.transfer([caller, server], call_bytes, now) - now;
        there + (self.transfer([server, caller], answer_bytes, now) - now)
    }

    /// The time for a short message between two of this layer's machines.
    #[inline]
    pub fn link_latency(&self) -> Time {
        self.engine.hardware.latency(self.engine.wiring[self.instance as usize].place.first)
    }

    /// Says that `id` waits for `span` because a machine has stopped. A miniature shortens that wait along with its
    /// other periods, so the workload's latency is given the rest.
    pub fn note_outage(&mut self, id: RequestId, span: Time) {
        if self.check_unfinished(id) {
            let flight = &mut self.engine.flights[id.slot];
            flight.outage = flight.outage.max(span);
        }
    }
}
