//! Requests that have been planned and have not arrived yet.

use std::{cmp::Ordering, collections::BinaryHeap};

use stacksim_core::{Arrival, Chain, Flags, ObjectId, Op, Request, Time};

/// One activity of one machine, which no client waits for.
#[derive(Clone, Copy)]
pub(super) struct Task {
    pub node: u16,
    pub chain: Chain,
}

impl Task {
    #[inline]
    pub fn transfer(self, op: Op, file: ObjectId, offset: u64, length: u64) -> Request {
        let mut request = Request::new(op, offset, length, self.chain).on(file).with(Flags::BACKGROUND);
        request.origin = self.node;
        request
    }

    pub fn request(self, op: Op, file: ObjectId) -> Request {
        self.transfer(op, file, 0, 0)
    }
}

/// Gives requests back by time, then in the order that they were added.
#[derive(Default)]
pub(super) struct Agenda {
    entries: BinaryHeap<Entry>,
    added: u64,
}

impl Agenda {
    pub fn add(&mut self, time: Time, request: Request) {
        self.added += 1;
        self.entries.push(Entry { arrival: Arrival { request, time }, order: self.added });
    }

    #[inline]
    pub fn next_time(&self) -> Time {
        self.entries.peek().map_or(Time::MAX, |entry| entry.arrival.time)
    }

    pub fn take_next(&mut self) -> Option<Arrival> {
        self.entries.pop().map(|entry| entry.arrival)
    }
}

struct Entry {
    arrival: Arrival,
    order: u64,
}

impl Ord for Entry {
    /// The earliest is the greatest, since the heap gives that first.
    fn cmp(&self, other: &Self) -> Ordering {
        (other.arrival.time, other.order).cmp(&(self.arrival.time, self.order))
    }
}

impl PartialOrd for Entry {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.order == other.order
    }
}

impl Eq for Entry {}
