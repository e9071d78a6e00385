//! Whatever carries bytes at a fixed rate.

use crate::{Bandwidth, Time};

/// The time for one byte, in units of 2^-32 ns, since converting to and from floats would slow every request down.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct PerByte(u64);

impl PerByte {
    pub fn new(rate: Bandwidth) -> Self {
        Self((1e9 / rate.bytes_per_s() * 2f64.powi(32)).round() as u64)
    }

    #[inline(always)]
    pub fn of(self, bytes: u64) -> Time {
        Time::from_ns(((u128::from(bytes) * u128::from(self.0) + (1 << 31)) >> 32).try_into().unwrap_or(u64::MAX))
    }
}

/// A bus, channel or network link that carries one transfer at a time, in order of arrival.
#[derive(Debug, Clone)]
pub struct Link {
    per_byte: PerByte,
    free_at: Time,
}

impl Link {
    /// An idle one.
    pub fn new(rate: Bandwidth) -> Self {
        Self { per_byte: PerByte::new(rate), free_at: Time::ZERO }
    }

    /// How long `bytes` take once it is free.
    #[inline]
    pub fn time_for(&self, bytes: u64) -> Time {
        self.per_byte.of(bytes)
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
