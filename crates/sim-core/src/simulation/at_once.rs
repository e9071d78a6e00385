//! A short cut for the workload's reads that the top layer serves at once. It changes no result.

use std::num::NonZeroU32;

use super::{Simulation, Source};
use crate::{
    Arrival, Op, Request, Status, Time,
    kernel::{Action, Listener, Stage},
};

impl Simulation<'_> {
    /// Returns the processor time, if the top layer has served it.
    #[inline(always)]
    pub(super) fn offer_to_top(&mut self, request: &Request) -> Option<Time> {
        let top = self.top();
        let wiring = &self.engine.wiring[top as usize];
        if request.op != Op::Read || wiring.below.is_empty() || request.end() >= wiring.usual_end {
            return None;
        }
        let (layer, mut ctx) = self.layer(top);
        layer.serve_at_once(&mut ctx, request)
    }

    /// If nothing else happens before it ends, it need not be kept in flight.
    #[inline(always)]
    pub(super) fn end_served(&mut self, arrival: &Arrival, call: Option<NonZeroU32>, cpu: Time, source: &mut Source) {
        let (top, request, engine) = (self.top(), &arrival.request, &mut self.engine);
        let (issued, end) = (engine.now, engine.compute(top, request.origin, cpu));
        if !(engine.messages.is_empty() && engine.events.next_time() > end && source.due(issued) >= Some(end)) {
            let slot = engine.open(top, *request, Listener::Workload { kept: arrival.time, call });
            let flight = &mut engine.flights[slot];
            (flight.holds, flight.stage, flight.attributed_until) = (0, Stage::Completed, end);
            return engine.events.push(end, Action::Finish { slot });
        }
        let ticket = engine.ledger.count_incoming(top, 0, request, &engine.chains);
        self.advance(end);
        let (engine, unissued) = (&mut self.engine, issued - source.latency_start(arrival.time, issued));
        engine.ledger.count_latency(top, 0, ticket, end - issued);
        engine.ledger.count_workload(
            request,
            Status::Ok,
            &engine.chains,
            [arrival.time, unissued, end - issued],
            (&[], 0),
        );
        if let Some(time) = source.finish(call, arrival.time, end) {
            engine.events.push(time, Action::ClientReady);
        }
    }
}
