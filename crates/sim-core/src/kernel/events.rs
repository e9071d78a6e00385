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

pub(crate) struct Events {
    /// One that comes before all in the heaps. Most events are the next to happen, and so never enter them.
    first: Option<Event>,
    /// Every idle layer of a cluster has a timer, so the ends of requests are kept apart, where they are few.
    heaps: [BinaryHeap<Event>; 2],
    /// The time of the first in the heaps, or the end of time.
    heaps_time: Time,
    inserted: u64,
}

impl Default for Events {
    fn default() -> Self {
        Self { first: None, heaps: Default::default(), heaps_time: Time::MAX, inserted: 0 }
    }
}

impl Events {
    #[inline(always)]
    pub fn push(&mut self, time: Time, action: Action) {
        self.inserted += 1;
        let event = Event { time, order: self.inserted, action };
        if let Some(later) = if time < self.next_time() { self.first.replace(event) } else { Some(event) } {
            self.push_to_heap(later);
        }
    }

    #[inline]
    fn push_to_heap(&mut self, event: Event) {
        self.heaps_time = self.heaps_time.min(event.time);
        self.heaps[usize::from(matches!(event.action, Action::Timer { .. }))].push(event);
    }

    pub fn retain(&mut self, is_kept: impl Fn(Action) -> bool) {
        self.first.take_if(|event| !is_kept(event.action));
        self.heaps.iter_mut().for_each(|heap| heap.retain(|event| is_kept(event.action)));
        self.find_heaps_time();
    }

    pub fn inserted(&self) -> u64 {
        self.inserted
    }

    /// That of the first event, or the end of time.
    #[inline(always)]
    pub fn next_time(&self) -> Time {
        self.first.as_ref().map_or(self.heaps_time, |first| first.time)
    }

    /// Takes the first event, unless it comes after `limit`.
    #[inline(always)]
    pub fn pop_until(&mut self, limit: Time) -> Option<(Time, Action)> {
        if self.next_time() > limit {
            return None;
        }
        let event = if self.first.is_some() { self.first.take() } else { self.pop_heaps() }?;
        Some((event.time, event.action))
    }

    #[inline]
    fn pop_heaps(&mut self) -> Option<Event> {
        let [ends, timers] = &mut self.heaps;
        let event = if ends.peek() > timers.peek() { ends.pop() } else { timers.pop() };
        self.find_heaps_time();
        event
    }

    #[inline]
    fn find_heaps_time(&mut self) {
        let [ends, timers] = self.heaps.each_ref().map(|heap| heap.peek().map_or(Time::MAX, |event| event.time));
        self.heaps_time = ends.min(timers);
    }
}
