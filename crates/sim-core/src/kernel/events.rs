//! The queue of things that happen later.

use std::{cmp::Ordering, collections::BinaryHeap};

use crate::Time;

#[derive(Debug, Clone, Copy)]
pub(super) enum Action {
    /// A layer's timer.
    Timer { instance: u32, tag: u64 },
    /// The end of a hold on the request in this slot.
    Release { slot: u32 },
    /// A client of a think-time replay has paused for long enough.
    ClientReady,
}

struct Event {
    /// Time, then order of insertion, as one number so that a comparison does not branch.
    rank: u128,
    action: Action,
}

impl Ord for Event {
    fn cmp(&self, other: &Self) -> Ordering {
        other.rank.cmp(&self.rank)
    }
}

impl PartialOrd for Event {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Event {
    fn eq(&self, other: &Self) -> bool {
        self.rank == other.rank
    }
}

impl Eq for Event {}

#[derive(Default)]
pub(super) struct Events {
    heap: BinaryHeap<Event>,
    inserted: u64,
}

impl Events {
    #[inline]
    pub fn push(&mut self, time: Time, action: Action) {
        self.inserted += 1;
        self.heap.push(Event { rank: u128::from(time.ns()) << 64 | u128::from(self.inserted), action });
    }

    /// Takes the first event, unless it comes after `limit`.
    #[inline]
    pub fn pop_until(&mut self, limit: Time) -> Option<(Time, Action)> {
        let time = Time::from_ns((self.heap.peek()?.rank >> 64) as u64);
        if time <= limit { self.heap.pop().map(|event| (time, event.action)) } else { None }
    }
}
