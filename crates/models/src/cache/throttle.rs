//! Slows writers as dirty data nears its limit, as Linux's balance_dirty_pages does, so that they seldom meet the limit.

use smallvec::SmallVec;
use stacksim_core::{Chain, Time};

/// Linux lets a writer run on until it owes this much.
const SHORTEST_PAUSE: Time = Time::from_ms(10);
const SLOWEST_SHARE: f64 = 0.125;

pub(super) struct Throttle {
    /// Up to this many unwritten pages, nothing is slowed.
    pub free_pages: u64,
    limit_pages: u64,
    shortest_pause: Time,
    /// Until when each writer has used up its share. A cause stands for a thread.
    paid_until: SmallVec<[(Chain, Time); 4]>,
    /// What has been written lately, and in how long of writing.
    written_pages: f64,
    busy_s: f64,
    writes_in_flight: u64,
    busy_since: Time,
}

impl Throttle {
    /// A miniature goes through its dirty pages `divisor` times sooner.
    pub fn new(background_pages: u64, limit_pages: u64, divisor: f64) -> Self {
        Self {
            free_pages: background_pages.midpoint(limit_pages),
            limit_pages,
            shortest_pause: SHORTEST_PAUSE.divided(divisor),
            paid_until: SmallVec::new(),
            written_pages: 0.0,
            busy_s: 0.0,
            writes_in_flight: 0,
            busy_since: Time::ZERO,
        }
    }

    pub fn begin_write(&mut self, now: Time) {
        self.busy_since = if self.writes_in_flight == 0 { now } else { self.busy_since };
        self.writes_in_flight += 1;
    }

    pub fn end_write(&mut self, now: Time, pages: u64) {
        self.writes_in_flight -= 1;
        self.busy_s += (now - std::mem::replace(&mut self.busy_since, now)).s();
        self.written_pages += pages as f64;
        if self.written_pages > self.limit_pages as f64 {
            (self.written_pages, self.busy_s) = (self.written_pages / 2.0, self.busy_s / 2.0);
        }
    }

    /// When a writer may go on that has dirtied `new_pages`, if that is later.
    pub fn pause_end(&mut self, now: Time, writer: Chain, new_pages: u64, unwritten_pages: u64) -> Option<Time> {
        if unwritten_pages <= self.free_pages || unwritten_pages > self.limit_pages || self.written_pages == 0.0 {
            return None;
        }
        self.paid_until.retain(|entry| entry.1 > now);
        if self.paid_until.iter().all(|entry| entry.0 != writer) {
            self.paid_until.push((writer, now));
        }
        // Writers together get the device's rate at the midpoint, more below it, and less above.
        let half_pages = (self.limit_pages - self.free_pages) as f64 / 2.0;
        let share = 1.0 + (1.0 - (unwritten_pages - self.free_pages) as f64 / half_pages).powi(3);
        let (page_s, writers) = (self.busy_s / self.written_pages, self.paid_until.len() as f64);
        let owed = Time::from_s_f64(new_pages as f64 * page_s * writers / share.max(SLOWEST_SHARE));
        // Linux looks again as a pause goes on, so none outlasts the excess that it is for.
        let latest = now + Time::from_s_f64((unwritten_pages - self.free_pages) as f64 * page_s);
        let until = &mut self.paid_until.iter_mut().find(|entry| entry.0 == writer)?.1;
        *until = (*until + owed).min(latest);
        Some(*until).filter(|&until| until - now >= self.shortest_pause)
    }
}
