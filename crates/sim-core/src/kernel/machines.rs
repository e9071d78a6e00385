//! What a layer can ask of the machines that it runs on.

use super::{Context, RequestId};
use crate::{Peer, Time};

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
