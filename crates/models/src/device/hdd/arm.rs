//! The arm: where its head is, and how long the moves of its job take.

use std::ops::Range;

use stacksim_core::Time;

use super::mechanics::{Mechanics, Place};

pub(crate) struct Arm {
    pub mechanics: Mechanics,
    /// Where the head is at `free_at`.
    pub head: Place,
    job_start: Time,
    free_at: Time,
}

impl Arm {
    pub fn new(mechanics: Mechanics) -> Self {
        Self { mechanics, head: Place::default(), job_start: Time::ZERO, free_at: Time::ZERO }
    }

    pub fn begin_job(&mut self, start: Time) {
        (self.job_start, self.free_at) = (start, start);
    }

    /// The end of the moves that the job has so far.
    pub fn free_at(&self) -> Time {
        self.free_at
    }

    pub fn job_time(&self) -> Time {
        self.free_at - self.job_start
    }

    #[inline]
    pub fn arrival_at(&self, place: Place, start: Time) -> Time {
        start + self.mechanics.positioning_time(self.head, place, start)
    }

    /// Adds to the job a move to `addresses` and a pass over them. Returns the time over the data.
    pub fn sweep(&mut self, addresses: Range<u64>) -> Time {
        let from = self.mechanics.place(addresses.start);
        let arrival = self.arrival_at(from, self.free_at);
        self.head = self.mechanics.place(addresses.end);
        let transfer = self.mechanics.transfer_time(from, self.head);
        self.free_at = arrival + transfer;
        transfer
    }

    /// The first address that a pass from `address` does not reach within `span`.
    pub fn reach(&self, address: u64, span: Time) -> u64 {
        self.mechanics.offset_after(self.mechanics.place(address), span)
    }

    /// Adds to the job a time after which the head is back on its track.
    pub fn hold(&mut self, span: Time) {
        self.free_at += span;
    }
}
