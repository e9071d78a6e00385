//! All of a run's state but the layers themselves, so that a layer can act on it while it is being called.

use std::collections::VecDeque;

use super::{
    Abort,
    events::{Action, Events},
    flights::{Flights, Listener, Stage},
    hardware::{Hardware, Place},
};
use crate::{Chains, Interface, Objects, Op, Request, Shape, Status, Time, ledger::Ledger};

/// Work for the present instant.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Message {
    Deliver(u32),
    Finish(u32),
    /// The first of the engine's `occupations`.
    Occupy,
}

/// Where an instance stands in the stack.
#[repr(C, align(64))]
pub(crate) struct Wiring {
    pub layer: u32,
    pub place: Place,
    pub has_failed: bool,
    /// Whether its machine has, so that it is never called again.
    pub has_stopped: bool,
    pub takes: Interface,
    /// A request that ends beyond this needs a closer look. It is 0 once the instance has failed.
    pub usual_end: u64,
    pub shape: Shape,
    /// Its children, then its side stacks.
    pub below: Vec<u32>,
    pub is_side_stack: bool,
    /// The orders to settle that it has been sent. It has been given only the first.
    pub settles: VecDeque<u32>,
}

pub(crate) struct Engine {
    pub now: Time,
    pub events: Events,
    pub messages: VecDeque<Message>,
    pub flights: Flights,
    pub wiring: Vec<Wiring>,
    pub hardware: Hardware,
    pub ledger: Ledger,
    pub chains: Chains,
    pub objects: Objects,
    /// The request whose finishing is being handled.
    pub finishing: Option<u32>,
    /// See [`Context::record_effort`](crate::Context::record_effort).
    pub own_work: u64,
    /// The requests and the operations on media so far.
    pub progress: u64,
    /// Each with its instance and its origin.
    pub occupations: VecDeque<(u32, crate::ObjectId, u16)>,
    /// The instance that ended the run, and why.
    pub abort: Option<(u32, Abort)>,
}

impl Engine {
    #[inline(always)]
    pub fn send(&mut self, instance: u32, request: Request, listener: Listener) {
        let slot = self.open(instance, request, listener);
        self.messages.push_back(Message::Deliver(slot));
    }

    /// Counts a request as sent. Returns its slot, for it to be delivered.
    #[inline(always)]
    pub fn open(&mut self, instance: u32, request: Request, listener: Listener) -> u32 {
        self.progress += 1;
        let layer = self.wiring[instance as usize].layer;
        let ticket = self.ledger.count_incoming(instance, layer, &request, &self.chains);
        let slot = self.flights.open(request, listener, [instance, layer], ticket, self.now);
        if self.ledger.request_samples.limit > 0
            && self.wiring[instance as usize].below.is_empty()
            && self.ledger.is_measuring()
            && self.ledger.counts(request.chain)
        {
            self.ledger.request_samples.offer(self.now, instance, &self.flights[slot].request);
        }
        slot
    }

    /// Returns when the work ends.
    #[inline(always)]
    pub fn compute(&mut self, instance: u32, node: u16, span: Time) -> Time {
        let wiring = &self.wiring[instance as usize];
        self.ledger.count_cpu(wiring.layer, span);
        self.hardware.compute(wiring.place.machine(node), self.now, span)
    }

    /// Has a request that waits for nothing more take its processor time and its delay. Returns when it ends.
    #[inline(always)]
    fn fix_end(&mut self, slot: u32) -> Time {
        let flight = &mut self.flights[slot];
        let (cpu, mut end) = (std::mem::take(&mut flight.cpu), flight.attributed_until.max(self.now));
        if cpu > Time::ZERO {
            self.ledger.count_cpu(flight.layer, cpu);
            let machine = self.wiring[flight.instance as usize].place.machine(flight.node);
            end = (end + cpu).max(self.hardware.compute(machine, self.now, cpu));
        }
        flight.attributed_until = end + std::mem::take(&mut flight.delay);
        flight.attributed_until
    }

    /// Fixes the end of a request that waits for nothing more, and gives it an event if someone is to hear of it
    /// later. Returns whether it is to be finished now instead.
    #[inline(always)]
    pub fn is_due(&mut self, slot: u32) -> bool {
        let (end, flight) = (self.fix_end(slot), &self.flights[slot]);
        let is_only_a_part = match flight.listener {
            Listener::Whole(_) => true,
            Listener::Watched { .. } => flight.status == Status::Ok,
            _ => false,
        };
        let is_due = end <= self.now || is_only_a_part;
        if !is_due {
            self.events.push(end, Action::Finish { slot });
        }
        is_due
    }

    /// Charges the time that `slot` has waited for the finishing request to the layers that request was in.
    #[inline]
    pub fn attribute_wait(&mut self, slot: u32) {
        if let Some(child) = self.finishing {
            self.flights.inherit(slot, child);
        }
    }

    /// A part of `whole` is finishing, now or later. Returns whether the whole finishes with it, which is then the
    /// caller's to do.
    #[inline(always)]
    pub fn end_part(&mut self, whole: u32, part: u32, status: Status) -> bool {
        let is_early = self.flights[part].attributed_until > self.now;
        let flight = &mut self.flights[whole];
        if flight.holds > 1 || matches!(flight.request.op, Op::Control(_)) {
            if is_early {
                self.flights.inherit(whole, part);
            }
            self.release(whole, status);
            return false;
        }
        (flight.holds, flight.status) = (0, flight.status.max(status));
        self.flights.take_over(whole, part);
        true
    }

    #[inline(always)]
    pub fn release(&mut self, slot: u32, status: Status) {
        let flight = &mut self.flights[slot];
        flight.status = flight.status.max(status);
        flight.holds -= 1;
        if flight.holds == 0 {
            self.end_waiting(slot);
        }
    }

    #[inline(never)]
    fn end_waiting(&mut self, slot: u32) {
        self.attribute_wait(slot);
        let flight = &self.flights[slot];
        if matches!(flight.request.op, Op::Control(_)) && flight.stage == Stage::Completed {
            self.pass_control_on(slot);
        } else if self.is_due(slot) {
            self.messages.push_back(Message::Finish(slot));
        }
    }

    /// Returns whether an order to settle can be given to its layer now. Otherwise it is delivered again in its turn.
    pub fn queue_settle(&mut self, slot: u32) -> bool {
        let settles = &mut self.wiring[self.flights[slot].instance as usize].settles;
        if settles.front() != Some(&slot) {
            settles.push_back(slot);
        }
        settles[0] == slot
    }

    #[cold]
    fn pass_control_on(&mut self, slot: u32) {
        let end = self.fix_end(slot);
        let flight = &mut self.flights[slot];
        if end > self.now {
            flight.holds = 1;
            return self.events.push(end, Action::Release { slot });
        }
        let (request, below) = (flight.request, self.wiring[flight.instance as usize].below.clone());
        flight.stage = Stage::PassedOn;
        flight.holds = below.len() as u32 + 1;
        let settles = &mut self.wiring[flight.instance as usize].settles;
        if settles.pop_front_if(|first| *first == slot).is_some() {
            self.messages.extend(settles.front().copied().map(Message::Deliver));
        }
        for instance in below {
            self.send(instance, request, Listener::Whole(slot));
        }
        self.release(slot, Status::Ok);
    }

    pub fn fail(&mut self, instance: u32) {
        self.wiring[instance as usize].has_failed = true;
        self.wiring[instance as usize].usual_end = 0;
        for below in self.wiring[instance as usize].below.clone() {
            self.fail(below);
        }
    }
}
