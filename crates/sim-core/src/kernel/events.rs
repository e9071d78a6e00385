//! The queue of things that happen later.

use std::{
    cmp::Ordering,
    collections::{BinaryHeap, VecDeque},
};

use crate::Time;

/// An event that would pass this many in the line goes to the heap.
const MOST_OVERTAKEN: usize = 12;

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

#[derive(Clone, Copy)]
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

pub(crate) struct Events {
    /// One that comes before all the others. Most events are the next to happen, and so go no further.
    first: Option<Event>,
    /// Ends of requests, in order. A new one mostly belongs at the back, or close to it.
    line: VecDeque<Event>,
    /// Timers, of which every idle layer of a cluster has one, and ends that would have gone far up the line.
    heap: BinaryHeap<Event>,
    /// The time of the first in those two, or the end of time.
    others_time: Time,
    inserted: u64,
}

impl Default for Events {
    fn default() -> Self {
        Self { first: None, line: VecDeque::new(), heap: BinaryHeap::new(), others_time: Time::MAX, inserted: 0 }
    }
}

impl Events {
    #[inline(always)]
    pub fn push(&mut self, time: Time, action: Action) {
        self.inserted += 1;
        let event = Event { time, order: self.inserted, action };
        if let Some(later) = if time < self.next_time() { self.first.replace(event) } else { Some(event) } {
            self.push_to_others(later);
        }
    }

    #[inline]
    fn push_to_others(&mut self, event: Event) {
        self.others_time = self.others_time.min(event.time);
        let far_up = self.line.len().checked_sub(MOST_OVERTAKEN).map(|place| &self.line[place]);
        if matches!(event.action, Action::Timer { .. }) || far_up.is_some_and(|other| event.rank() < other.rank()) {
            return self.heap.push(event);
        }
        let mut place = self.line.len();
        self.line.push_back(event);
        while place > 0 && event.rank() < self.line[place - 1].rank() {
            self.line[place] = self.line[place - 1];
            place -= 1;
        }
        self.line[place] = event;
    }

    pub fn retain(&mut self, is_kept: impl Fn(Action) -> bool) {
        self.first.take_if(|event| !is_kept(event.action));
        self.line.retain(|event| is_kept(event.action));
        self.heap.retain(|event| is_kept(event.action));
        self.find_others_time();
    }

    pub fn inserted(&self) -> u64 {
        self.inserted
    }

    /// That of the first event, or the end of time.
    #[inline(always)]
    pub fn next_time(&self) -> Time {
        self.first.as_ref().map_or(self.others_time, |first| first.time)
    }

    /// Takes the first event, unless it comes after `limit`.
    #[inline(always)]
    pub fn pop_until(&mut self, limit: Time) -> Option<(Time, Action)> {
        if self.next_time() > limit {
            return None;
        }
        let event = if self.first.is_some() { self.first.take() } else { self.pop_others() }?;
        Some((event.time, event.action))
    }

    #[inline]
    fn pop_others(&mut self) -> Option<Event> {
        let event = if self.line.front() > self.heap.peek() { self.line.pop_front() } else { self.heap.pop() };
        self.find_others_time();
        event
    }

    #[inline]
    fn find_others_time(&mut self) {
        let [line, heap] = [self.line.front(), self.heap.peek()].map(|own| own.map_or(Time::MAX, |event| event.time));
        self.others_time = line.min(heap);
    }
}
