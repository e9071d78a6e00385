//! All of a run's state but the layers themselves, so that a layer can act on it while it is being called.

use std::collections::VecDeque;

use super::{
    events::Events,
    flights::{Flights, Listener, Stage},
};
use crate::{Chains, Objects, Op, Request, Shape, Status, Time, ledger::Ledger};

/// Work for the present instant.
#[derive(Debug, Clone, Copy)]
pub(super) enum Message {
    Deliver(u32),
    Finish(u32),
}

/// Where an instance stands in the stack.
pub(super) struct Wiring {
    pub layer: u32,
    pub shape: Shape,
    /// Its children, then its side stacks.
    pub below: Vec<u32>,
    pub is_side_stack: bool,
    pub has_failed: bool,
}

pub(super) struct Engine {
    pub now: Time,
    pub events: Events,
    pub messages: VecDeque<Message>,
    pub flights: Flights,
    pub wiring: Vec<Wiring>,
    pub ledger: Ledger,
    pub chains: Chains,
    pub objects: Objects,
    /// The request whose finishing is being handled.
    pub finishing: Option<u32>,
    /// The instance that ended the run, and why.
    pub abort: Option<(u32, String)>,
}

impl Engine {
    #[inline]
    pub fn send(&mut self, instance: u32, request: Request, listener: Listener) {
        let layer = self.wiring[instance as usize].layer;
        self.ledger.count_incoming(instance, layer, &request);
        if self.ledger.request_samples.limit > 0
            && self.wiring[instance as usize].below.is_empty()
            && self.ledger.counts(request.chain)
        {
            self.ledger.request_samples.offer(self.now, instance, &request);
        }
        let slot = self.flights.open(request, listener, instance, layer, self.now);
        self.messages.push_back(Message::Deliver(slot));
    }

    /// Charges the time that `slot` has waited for the finishing request to the layers that request was in.
    #[inline]
    pub fn attribute_wait(&mut self, slot: u32) {
        if let Some(child) = self.finishing {
            self.flights.inherit(slot, child, self.now);
        }
    }

    #[inline]
    pub fn release(&mut self, slot: u32, status: Status) {
        let flight = &mut self.flights[slot];
        flight.status = flight.status.max(status);
        flight.holds -= 1;
        if flight.holds > 0 {
            return;
        }
        self.attribute_wait(slot);
        let flight = &self.flights[slot];
        if matches!(flight.request.op, Op::Control(_)) && flight.stage == Stage::Completed {
            self.pass_control_on(slot);
        } else {
            self.messages.push_back(Message::Finish(slot));
        }
    }

    #[cold]
    fn pass_control_on(&mut self, slot: u32) {
        let flight = &mut self.flights[slot];
        let (request, below) = (flight.request, self.wiring[flight.instance as usize].below.clone());
        flight.stage = Stage::PassedOn;
        flight.holds = below.len() as u32 + 1;
        for instance in below {
            self.send(instance, request, Listener::Whole(slot));
        }
        self.release(slot, Status::Ok);
    }

    pub fn fail(&mut self, instance: u32) {
        self.wiring[instance as usize].has_failed = true;
        for below in self.wiring[instance as usize].below.clone() {
            self.fail(below);
        }
    }
}
