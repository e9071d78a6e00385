//! Takes requests to their layers, and their ends back to whoever waits for them.

use std::num::NonZeroU32;

use super::{RunError, Simulation, Source};
use crate::{
    Completion, Control, Interface, Layer, ObjectId, Op, Port, Request, Status, Time,
    kernel::{Action, Context, Listener, Message, RequestId},
    ledger::Ticket,
};

impl Simulation<'_> {
    /// Does everything that the present instant holds.
    #[inline(always)]
    pub(super) fn drain(&mut self, source: &mut Source) -> Result<(), RunError> {
        if let Some(message) = self.engine.messages.pop_front() {
            self.work_from(message, source);
        }
        self.check_abort()
    }

    #[inline(always)]
    pub(super) fn check_abort(&mut self) -> Result<(), RunError> {
        if self.engine.abort.is_none() { Ok(()) } else { Err(self.aborted()) }
    }

    #[cold]
    fn aborted(&mut self) -> RunError {
        let (instance, reason) = self.engine.abort.take().unwrap_or_default();
        self.failure(instance, reason)
    }

    /// Handles a message and all that follow, unless a layer ends the run.
    #[inline(never)]
    pub(super) fn work_from(&mut self, mut message: Message, source: &mut Source) {
        while self.engine.abort.is_none() {
            match message {
                Message::Deliver(slot) => self.deliver(slot),
                Message::Finish(slot) => self.finish(slot, source),
                Message::Occupy => self.occupy(),
            }
            let Some(next) = self.engine.messages.pop_front() else { return };
            message = next;
        }
    }

    #[inline(always)]
    pub(super) fn layer(&mut self, instance: u32) -> (&mut dyn Layer, Context<'_>) {
        Context::of(&mut self.engine, &mut self.layers, instance)
    }

    #[cold]
    fn occupy(&mut self) {
        let Some((instance, file, origin)) = self.engine.occupations.pop_front() else { return };
        let (layer, mut ctx) = self.layer(instance);
        layer.occupy(&mut ctx, file, origin);
    }

    #[inline(always)]
    fn deliver(&mut self, slot: u32) {
        let flight = &self.engine.flights[slot];
        let (id, request, instance) = (self.engine.flights.id(slot), flight.request, flight.instance);
        let usual_end = self.engine.wiring[instance as usize].usual_end;
        if (request.end() >= usual_end) | (request.object() == ObjectId::MISSING) | matches!(request.op, Op::Control(_))
        {
            return self.deliver_unusual(instance, id, request);
        }
        let (layer, mut ctx) = self.layer(instance);
        layer.on_request(&mut ctx, id, request);
    }

    #[cold]
    fn deliver_unusual(&mut self, instance: u32, id: RequestId, request: Request) {
        if request.op == Op::Control(Control::Settle) && !self.engine.queue_settle(id.slot) {
            return;
        }
        let wiring = &self.engine.wiring[instance as usize];
        let takes = wiring.takes;
        let (has_failed, capacity_bytes) = (wiring.has_failed, wiring.shape.capacity_bytes.unwrap_or(u64::MAX));
        let (layer, ctx) = &mut self.layer(instance);
        match request.op {
            Op::Control(_) if has_failed => ctx.complete(id),
            Op::Control(control) => layer.on_control(ctx, id, control),
            _ if has_failed => ctx.complete_with(id, Status::IoError),
            _ if takes == Interface::File && request.object() == ObjectId::MISSING => {
                ctx.complete_with(id, Status::Missing)
            }
            _ if takes == Interface::Block && request.end() > capacity_bytes => {
                ctx.abort(format!("a request ends at byte {}, beyond its capacity of {capacity_bytes}", request.end()));
            }
            _ => layer.on_request(ctx, id, request),
        }
    }

    #[inline(always)]
    fn finish(&mut self, mut slot: u32, source: &mut Source) {
        while let Some(whole) = self.finish_one(slot, source).filter(|&whole| self.engine.is_due(whole)) {
            // With nothing else queued, it would come next anyway.
            if !self.engine.messages.is_empty() {
                return self.engine.messages.push_back(Message::Finish(whole));
            }
            slot = whole;
        }
    }

    /// Returns the request that it is the last part of.
    #[inline(always)]
    fn finish_one(&mut self, slot: u32, source: &mut Source) -> Option<u32> {
        let engine = &mut self.engine;
        let flight = &engine.flights[slot];
        let (end, status, mut finished_whole) = (flight.attributed_until, flight.status, None);
        engine.ledger.count_latency(flight.instance, flight.layer, flight.ticket, end - flight.issued);
        engine.finishing = Some(slot);
        match flight.listener {
            Listener::Workload { kept, call } => self.finish_for_workload(slot, source, kept, call),
            Listener::Layer { instance, tag } => self.tell(instance, tag, slot),
            Listener::Watched { whole, tag } if status != Status::Ok => {
                self.tell(self.engine.flights[whole].instance, tag, slot);
                self.engine.release(whole, Status::Ok);
            }
            Listener::Whole(whole) | Listener::Watched { whole, .. } => {
                finished_whole = engine.end_part(whole, slot, status).then_some(whole);
            }
            Listener::Nobody => {}
        }
        self.engine.finishing = None;
        self.engine.flights.close(slot);
        finished_whole
    }

    #[inline]
    fn tell(&mut self, instance: u32, tag: u64, slot: u32) {
        let flight = &self.engine.flights[slot];
        let port = (!flight.is_step).then_some(Port(flight.instance));
        let completion = Completion { tag, request: flight.request, status: flight.status, port };
        let (layer, mut ctx) = self.layer(instance);
        layer.on_completion(&mut ctx, completion);
    }

    #[inline(always)]
    fn finish_for_workload(&mut self, slot: u32, source: &mut Source, kept: Time, call: Option<NonZeroU32>) {
        let (engine, top) = (&mut self.engine, &self.plan.layers[0]);
        let (flight, now) = (&engine.flights[slot], engine.now);
        let request = flight.request;
        let (unissued, mut in_stack) = (flight.issued - source.latency_start(kept, flight.issued), now - flight.issued);
        if flight.outage > Time::ZERO {
            in_stack += Time::from_s_f64(flight.outage.s() * (top.miniature.unwrap_or_default().divisor - 1.0));
        }
        if flight.ticket != Ticket::DISOWNED {
            let inherited = engine.flights.inherited_ns(slot);
            engine.ledger.count_workload(
                &request,
                flight.status,
                &engine.chains,
                [kept, unissued, in_stack],
                inherited,
            );
        }
        if request.op == Op::Flush {
            self.preflushes.note_finish(slot, &mut engine.messages);
        }
        if let Some(time) = source.finish(call, kept, now) {
            engine.events.push(time, Action::ClientReady);
        }
        if let Some(removed) = request.removed_object().filter(|_| top.takes == Interface::File) {
            engine.objects.remove(removed);
        }
    }
}
