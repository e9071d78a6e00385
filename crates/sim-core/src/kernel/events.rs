//! The queue of things that happen later.

use std::{cmp::Ordering, collections::BinaryHeap};

use crate::Time;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Action {
    /// A layer's timer.
    Timer { instance: u32, tag: u64 },
    /// The end of a hold on the request in this slot.
    Release { slot: u32 },
    /// The request in this slot has taken its time.
    Finish { slot: u32 },
    /// A machine stops.
    Fail,
    /// A client of a think-time replay has paused for long enough.
    ClientReady,
}

struct Event {
    time: Time,
    order: u64,
    action: Action,
}

impl Event {
    /// Time, then order of insertion, as one number so that a comparison does not branch.
    #[inline(always)]
    fn rank(&self) -> u128 {
        u128::from(self.time.ns()) << 64 | u128::from(self.order)
    }
}

impl Ord for Event {
    fn cmp(&self, other: &Self) -> Ordering {
        other.rank().cmp(&self.rank())
    }
}

impl PartialOrd for Event {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }

    /// The heap asks only this, and it is a subtraction where an ordering takes several steps.
    #[inline(always)]
    fn le(&self, other: &Self) -> bool {
        other.rank() <= self.rank()
    }
}

impl PartialEq for Event {
    fn eq(&self, other: &Self) -> bool {
        self.order == other.order
    }
}

impl Eq for Event {}

#[derive(Default)]
pub(crate) struct Events {
    /// One that comes before all in the heap. Most events are the next to happen, and so never enter it.
    first: Option<Event>,
    heap: BinaryHeap<Event>,
    inserted: u64,
}

impl Events {
    #[inline]
    pub fn push(&mut self, time: Time, action: Action) {
        self.inserted += 1;
        let event = Event { time, order: self.inserted, action };
        let is_first = self.first.as_ref().or(self.heap.peek()).is_none_or(|first| time < first.time);
        if let Some(later) = if is_first { self.first.replace(event) } else { Some(event) } {
            self.heap.push(later);
        }
    }

    pub fn retain(&mut self, is_kept: impl Fn(Action) -> bool) {
        self.first.take_if(|event| !is_kept(event.action));
        self.heap.retain(|event| is_kept(event.action));
    }

    pub fn inserted(&self) -> u64 {
        self.inserted
    }

    /// Takes the first event, unless it comes after `limit`.
    #[inline(always)]
    pub fn pop_until(&mut self, limit: Time) -> Option<(Time, Action)> {
        let event = match &self.first {
            Some(first) if first.time <= limit => self.first.take()?,
            None if self.heap.peek()?.time <= limit => self.heap.pop()?,
            _ => return None,
        };
        Some((event.time, event.action))
    }
}
