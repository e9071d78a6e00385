//! Decides when the workload's next request is issued.

use std::num::NonZeroU32;

use slab::Slab;

use super::backlog::Backlog;
use crate::{Arrival, Flags, Pace, Time, WarmUp, ledger::Troughs};

/// With this many requests outstanding the source stops reading, so an overloaded run has bounded memory.
const MAX_OUTSTANDING: u64 = 1 << 16;

/// A client call of several requests, which is over when all of them are.
struct Call {
    /// It counts as one itself until its last request has been issued.
    unfinished: u64,
    /// The time of that last request.
    kept: Time,
}

pub(super) struct Source {
    pub pace: Pace,
    warm_up: WarmUp,
    /// Read from the workload. Those before `next` have been issued.
    upcoming: Vec<Arrival>,
    next: usize,
    pub issued: u64,
    pub outstanding: u64,
    /// How many more client calls may begin.
    idle_clients: u64,
    calls: Slab<Call>,
    /// The one whose last request is yet to come.
    open_call: Option<usize>,
    /// How far a paced replay has moved its schedule, and how much of that was before measuring.
    slide: Time,
    warm_up_slide: Time,
    backlog: Backlog,
    pub troughs: Troughs,
    has_paused: bool,
    most_outstanding: u64,
}

impl Source {
    pub fn new(pace: Pace, warm_up: WarmUp, device_queue_places: u64) -> Self {
        let idle_clients = match pace {
            Pace::Timed => u64::MAX,
            Pace::Paced { depth } | Pace::Think { depth } | Pace::Closed { depth } => depth.into(),
        };
        Self {
            pace,
            warm_up,
            upcoming: Vec::new(),
            next: 0,
            issued: 0,
            outstanding: 0,
            idle_clients,
            calls: Slab::new(),
            open_call: None,
            slide: Time::ZERO,
            warm_up_slide: Time::ZERO,
            backlog: Backlog::new(device_queue_places),
            troughs: Troughs::default(),
            has_paused: false,
            most_outstanding: 0,
        }
    }

    #[inline]
    pub fn has_next(&self) -> bool {
        self.next < self.upcoming.len()
    }

    /// The request that comes this many after the next, if it has been read.
    #[inline]
    pub fn peek(&self, ahead: usize) -> Option<&Arrival> {
        self.upcoming.get(self.next + ahead)
    }

    /// The requests that have yet to be issued, to add more to.
    #[inline]
    pub fn unissued(&mut self) -> &mut Vec<Arrival> {
        self.upcoming.drain(..std::mem::take(&mut self.next));
        &mut self.upcoming
    }

    #[inline]
    pub fn next_mut(&mut self) -> &mut Arrival {
        &mut self.upcoming[self.next]
    }

    #[inline]
    pub fn take_next(&mut self) -> Arrival {
        self.next += 1;
        self.upcoming[self.next - 1]
    }

    /// Drops the requests that have been read ahead, unless a client's call is incomplete. Returns whether it did.
    pub fn cut_short(&mut self) -> bool {
        if self.open_call.is_none() {
            self.upcoming.truncate(self.next);
        }
        self.open_call.is_none()
    }

    /// When the next request can be issued, unless it must wait for a completion.
    #[inline]
    pub fn due(&self, now: Time) -> Option<Time> {
        let next = self.upcoming.get(self.next)?;
        if self.open_call.is_none() && (self.idle_clients == 0 || self.outstanding >= MAX_OUTSTANDING) {
            return None;
        }
        Some(match self.pace {
            Pace::Timed | Pace::Paced { .. } => (next.time + self.slide).max(now),
            Pace::Think { .. } | Pace::Closed { .. } => now,
        })
    }

    /// Whether the next request, issued `now`, is past the warm-up.
    pub fn is_past_warm_up(&self, now: Time) -> bool {
        match (self.warm_up, self.pace) {
            (WarmUp::Requests(count), _) => self.issued >= count,
            (WarmUp::Until(end), Pace::Timed | Pace::Paced { .. }) => self.upcoming[self.next].time >= end,
            (WarmUp::Until(end), Pace::Think { .. } | Pace::Closed { .. }) => now >= end,
        }
    }

    pub fn begin_measuring(&mut self) {
        self.backlog.max_lag = Time::ZERO;
        (self.warm_up_slide, self.troughs) = (self.slide, Troughs::default());
    }

    /// Counts `arrival` as issued. Returns its call, to hand back to [`Source::finish`] with its time.
    #[inline(always)]
    pub fn issue(&mut self, arrival: &Arrival, now: Time) -> Option<NonZeroU32> {
        self.issued += 1;
        self.outstanding += 1;
        self.most_outstanding = self.most_outstanding.max(self.outstanding);
        self.idle_clients -= u64::from(self.open_call.is_none());
        let continues = arrival.request.flags.contains(Flags::BATCH_CONTINUES);
        let call = (continues || self.open_call.is_some()).then(|| self.join_call(arrival.time, continues));
        match self.pace {
            Pace::Timed => {
                self.troughs.note_issue(arrival.time, now, self.outstanding - 1);
                if !continues {
                    self.backlog.issue(arrival.time, now);
                }
            }
            Pace::Paced { .. } => self.slide = now - arrival.time,
            _ => {}
        }
        call
    }

    fn join_call(&mut self, kept: Time, continues: bool) -> NonZeroU32 {
        let index = self.open_call.unwrap_or_else(|| self.calls.insert(Call { unfinished: 1, kept }));
        self.calls[index] = Call { unfinished: self.calls[index].unfinished + u64::from(continues), kept };
        self.open_call = continues.then_some(index);
        NonZeroU32::MIN.saturating_add(index as u32)
    }

    /// When the latency of a request that was issued with `kept` began.
    #[inline]
    pub fn latency_start(&self, kept: Time, issued: Time) -> Time {
        if self.pace == Pace::Timed { kept } else { issued }
    }

    /// Counts a request as finished. Returns when to call [`Source::client_ready`], if its client pauses.
    #[inline]
    pub fn finish(&mut self, call: Option<NonZeroU32>, mut kept: Time, now: Time) -> Option<Time> {
        self.outstanding -= 1;
        if let Some(index) = call.map(|call| call.get() as usize - 1) {
            self.calls[index].unfinished -= 1;
            if self.calls[index].unfinished > 0 {
                return None;
            }
            kept = self.calls.remove(index).kept;
        }
        match self.pace {
            Pace::Think { .. } if kept > Time::ZERO => {
                self.has_paused = true;
                return Some(now + kept);
            }
            Pace::Timed => self.backlog.finish(now),
            _ => {}
        }
        self.client_ready();
        None
    }

    #[inline]
    pub fn client_ready(&mut self) {
        self.idle_clients += 1;
    }

    pub fn is_closed_loop(&self) -> bool {
        matches!(self.pace, Pace::Closed { .. } | Pace::Think { .. }) && !self.has_paused
    }

    pub fn reached_limit(&self) -> Option<u64> {
        (self.most_outstanding >= MAX_OUTSTANDING).then_some(MAX_OUTSTANDING)
    }

    pub fn max_lag(&self) -> Time {
        self.backlog.max_lag.max(self.slide - self.warm_up_slide)
    }
}
