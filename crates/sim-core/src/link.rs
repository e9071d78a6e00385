//! Whatever carries bytes at a fixed rate.

use crate::{Bandwidth, Time};

/// A bus, channel or network link that carries one transfer at a time, in order of arrival.
#[derive(Debug, Clone)]
pub struct Link {
    ns_per_byte: f64,
    free_at: Time,
}

impl Link {
    /// An idle one.
    pub fn new(rate: Bandwidth) -> Self {
        Self { ns_per_byte: 1e9 / rate.bytes_per_s(), free_at: Time::ZERO }
    }

    /// How long `bytes` take once it is free.
    #[inline]
    pub fn time_for(&self, bytes: u64) -> Time {
        Time::from_ns_f64(bytes as f64 * self.ns_per_byte)
    }

    /// Holds the link for `span`, from `earliest` or when it is free. Returns the end.
    #[inline]
    pub fn occupy(&mut self, earliest: Time, span: Time) -> Time {
        self.free_at = self.free_at.max(earliest) + span;
        self.free_at
    }

    /// Carries `bytes`, from `earliest` or when the link is free. Returns the end.
    #[inline]
    pub fn carry(&mut self, earliest: Time, bytes: u64) -> Time {
        self.occupy(earliest, self.time_for(bytes))
    }
}
