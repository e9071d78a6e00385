//! Requests that have been sent and have not finished, with the time each has spent in the layers below.

use std::{
    num::NonZeroU32,
    ops::{Index, IndexMut, Range},
};

use crate::{Request, Status, Time, ledger::Ticket};

/// A request that a layer has received and must complete.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct RequestId {
    pub(crate) slot: u32,
    generation: u32,
}

/// Who hears that a request has finished.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Listener {
    /// The source, which keeps its time and the client call that it is part of, if that has several requests.
    Workload {
        kept: Time,
        call: Option<NonZeroU32>,
    },
    Layer {
        instance: u32,
        tag: u64,
    },
    /// The request in this slot, of which it is a part.
    Whole(u32),
    /// As that, but the whole's layer hears of a failure in place of the whole.
    Watched {
        whole: u32,
        tag: u64,
    },
    Nobody,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    /// The layer has yet to complete it.
    Open,
    /// The layer has completed it; parts or holds may remain.
    Completed,
    /// A control that has gone on to the layers below.
    PassedOn,
    Vacant,
}

pub(crate) struct Flight {
    pub request: Request,
    pub listener: Listener,
    pub issued: Time,
    /// It finishes no sooner than this, and time before it has been charged to one layer or another.
    pub attributed_until: Time,
    /// What it has yet to take on a core of `node`, and after that, once all else is over.
    pub cpu: Time,
    pub delay: Time,
    pub node: u16,
    /// How long it, or a request that it waited for, was held up by a machine that had stopped.
    pub outage: Time,
    pub is_step: bool,
    /// The sum of this flight's row of `spent_ns`, which holds nothing while this is 0.
    inherited_ns: u64,
    /// Where that row begins.
    row: u32,
    pub ticket: Ticket,
    pub instance: u32,
    pub layer: u32,
    /// It finishes when this reaches 0. The layer's own duty to complete it counts as one.
    pub holds: u32,
    generation: u32,
    pub status: Status,
    pub stage: Stage,
}

pub(crate) struct Flights {
    slots: Vec<Flight>,
    vacant: Vec<u32>,
    /// A row for each slot, a column for each layer.
    spent_ns: Vec<u64>,
    layers: usize,
}

impl Flights {
    pub fn new(layers: usize) -> Self {
        Self { slots: Vec::new(), vacant: Vec::new(), spent_ns: Vec::new(), layers }
    }

    #[inline(always)]
    pub fn open(
        &mut self,
        request: Request,
        listener: Listener,
        [instance, layer]: [u32; 2],
        ticket: Ticket,
        now: Time,
    ) -> u32 {
        let flight = |generation, row| Flight {
            request,
            listener,
            issued: now,
            attributed_until: now,
            cpu: Time::ZERO,
            delay: Time::ZERO,
            node: 0,
            outage: Time::ZERO,
            is_step: false,
            inherited_ns: 0,
            row,
            ticket,
            instance,
            layer,
            holds: 1,
            generation,
            status: Status::Ok,
            stage: Stage::Open,
        };
        let Some(slot) = self.vacant.pop() else { return self.add_slot(flight(0, self.spent_ns.len() as u32)) };
        let old = &mut self[slot];
        *old = flight(old.generation, old.row);
        slot
    }

    #[cold]
    fn add_slot(&mut self, flight: Flight) -> u32 {
        self.slots.push(flight);
        self.spent_ns.resize(self.slots.len() * self.layers, 0);
        self.slots.len() as u32 - 1
    }

    /// Returns whether its layer had yet to complete it.
    #[inline(always)]
    pub fn mark_completed(&mut self, id: RequestId) -> bool {
        let flight = &mut self[id.slot];
        let was_open = flight.generation == id.generation && flight.stage == Stage::Open && flight.holds > 0;
        if was_open {
            flight.stage = Stage::Completed;
        }
        was_open
    }

    #[inline]
    pub fn close(&mut self, slot: u32) {
        self[slot].stage = Stage::Vacant;
        self[slot].generation = self[slot].generation.wrapping_add(1);
        self.vacant.push(slot);
    }

    #[inline]
    pub fn id(&self, slot: u32) -> RequestId {
        RequestId { slot, generation: self[slot].generation }
    }

    #[inline]
    pub fn is_unfinished(&self, id: RequestId) -> bool {
        self[id.slot].generation == id.generation && self[id.slot].holds > 0
    }

    pub fn is_empty(&self) -> bool {
        self.vacant.len() == self.slots.len()
    }

    /// Leaves the requests that are now in flight out of every figure.
    pub fn disown(&mut self) {
        self.slots.iter_mut().for_each(|flight| flight.ticket = Ticket::DISOWNED);
    }

    pub fn iter(&self) -> impl Iterator<Item = &Flight> {
        self.slots.iter().filter(|flight| flight.stage != Stage::Vacant)
    }

    pub fn slots(&self) -> Vec<u32> {
        (0..).zip(&self.slots).filter(|(_, flight)| flight.stage != Stage::Vacant).map(|(slot, _)| slot).collect()
    }

    /// As [`Flights::inherit`], when nothing else waits for `part`. A whole that only passed it on takes its row.
    #[inline(always)]
    pub fn take_over(&mut self, whole: u32, part: u32) {
        let Flight { issued, attributed_until: end, inherited_ns, layer, row, outage, .. } = self[part];
        let waiter = &mut self[whole];
        if inherited_ns == 0 || waiter.inherited_ns > 0 || waiter.attributed_until > issued {
            return self.inherit(whole, part);
        }
        (waiter.inherited_ns, waiter.attributed_until) = ((end - issued).ns(), end);
        waiter.outage = waiter.outage.max(outage);
        self[part].row = std::mem::replace(&mut waiter.row, row);
        self.spent_ns[(row + layer) as usize] += (end - issued).ns() - inherited_ns;
    }

    /// Has `waiter` wait for `child`, which is finishing, and gives it the child's per-layer times for that wait.
    #[inline(always)]
    pub fn inherit(&mut self, waiter: u32, child: u32) {
        let waited = self[child].attributed_until - self[child].issued.max(self[waiter].attributed_until);
        if waited > Time::ZERO {
            self.inherit_times(waiter, child, waited.ns());
        }
    }

    /// Has `waiter` wait for work of `layer` that is no request of its own.
    #[inline]
    pub fn wait_in(&mut self, waiter: u32, layer: u32, work: Range<Time>) {
        let (row, flight) = (self.row_for_adding(waiter), &mut self[waiter]);
        let waited_ns = (work.end - work.start.max(flight.attributed_until)).ns();
        (flight.inherited_ns, flight.attributed_until) = (flight.inherited_ns + waited_ns, work.end);
        self.spent_ns[row + layer as usize] += waited_ns;
    }

    #[inline(always)]
    fn row_for_adding(&mut self, slot: u32) -> usize {
        let row = self[slot].row as usize;
        if self[slot].inherited_ns == 0 {
            self.spent_ns[row..row + self.layers].fill(0);
        }
        row
    }

    fn inherit_times(&mut self, waiter: u32, child: u32, waited_ns: u64) {
        let Flight { issued, attributed_until: end, inherited_ns, layer, outage, .. } = self[child];
        let (to, from) = (self.row_for_adding(waiter), self[child].row as usize);
        let mut rest_ns = waited_ns;
        if inherited_ns > 0 && waited_ns == (end - issued).ns() {
            // A layer waits only for its own steps, and for layers that were planned after it.
            for layer in layer as usize..self.layers {
                self.spent_ns[to + layer] += self.spent_ns[from + layer];
            }
            rest_ns -= inherited_ns;
        } else if inherited_ns > 0 {
            let scale = waited_ns as f64 / (end - issued).ns() as f64;
            for layer in 0..self.layers {
                let part_ns = ((self.spent_ns[from + layer] as f64 * scale) as u64).min(rest_ns);
                self.spent_ns[to + layer] += part_ns;
                rest_ns -= part_ns;
            }
        }
        self.spent_ns[to + layer as usize] += rest_ns;
        let waiter = &mut self[waiter];
        (waiter.inherited_ns, waiter.attributed_until) = (waiter.inherited_ns + waited_ns, end);
        waiter.outage = waiter.outage.max(outage);
    }

    /// The time that a finishing request spent in each layer below its own, and their sum.
    #[inline]
    pub fn inherited_ns(&self, slot: u32) -> (&[u64], u64) {
        match self[slot].inherited_ns {
            0 => (&[], 0),
            total_ns => (&self.spent_ns[self[slot].row as usize..][..self.layers], total_ns),
        }
    }
}

impl Index<u32> for Flights {
    type Output = Flight;

    #[inline]
    fn index(&self, slot: u32) -> &Flight {
        &self.slots[slot as usize]
    }
}

impl IndexMut<u32> for Flights {
    #[inline]
    fn index_mut(&mut self, slot: u32) -> &mut Flight {
        &mut self.slots[slot as usize]
    }
}
