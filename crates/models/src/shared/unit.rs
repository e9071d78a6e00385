//! A page, block or sector size, and the units that a range of bytes falls on.

use std::ops::Range;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Unit(u64);

impl Unit {
    #[inline]
    pub const fn new(bytes: u64) -> Self {
        Self(bytes)
    }

    #[inline]
    pub fn bytes(self) -> u64 {
        self.0
    }

    /// The unit that holds a byte. A shift, where that serves, is several times as fast as a division.
    #[inline]
    pub fn index(self, offset: u64) -> u64 {
        if self.0.is_power_of_two() { offset >> self.0.trailing_zeros() } else { offset / self.0 }
    }

    /// The units that a range of bytes touches.
    #[inline]
    pub fn touched(self, offset: u64, length: u64) -> Range<u64> {
        let first = self.index(offset);
        first..if length == 0 { first } else { self.index(offset + length - 1) + 1 }
    }

    /// The units that a range of bytes covers whole.
    #[inline]
    pub fn covered(self, offset: u64, length: u64) -> Range<u64> {
        let first = self.index(offset + self.0 - 1);
        first..self.index(offset + length).max(first)
    }
}
