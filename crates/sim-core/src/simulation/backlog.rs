//! Measures how far a stack falls behind a timed replay.

use std::collections::VecDeque;

use crate::Time;

/// Counts requests beyond those that the devices can take on as waiting in line. The lag is the longest such wait.
pub(super) struct Backlog {
    places: u64,
    in_service: u64,
    waiting_since: VecDeque<Time>,
    pub max_lag: Time,
}

impl Backlog {
    pub fn new(places: u64) -> Self {
        Self { places, in_service: 0, waiting_since: VecDeque::new(), max_lag: Time::ZERO }
    }

    #[inline]
    pub fn issue(&mut self, arrival: Time, now: Time) {
        if self.in_service < self.places {
            self.in_service += 1;
            self.max_lag = self.max_lag.max(now - arrival);
        } else {
            self.waiting_since.push_back(arrival);
        }
    }

    #[inline]
    pub fn finish(&mut self, now: Time) {
        match self.waiting_since.pop_front() {
            Some(arrival) => self.max_lag = self.max_lag.max(now - arrival),
            None => self.in_service -= 1,
        }
    }
}
