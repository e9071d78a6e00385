//! A page, block or sector size, and the units that a range of bytes falls on.

use std::ops::Range;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Unit {
    bytes: u64,
    /// A shift, where that serves, is several times as fast as a division.
    shift: Option<u32>,
}

impl Unit {
    #[inline]
    pub const fn new(bytes: u64) -> Self {
        Self { bytes, shift: if bytes.is_power_of_two() { Some(bytes.trailing_zeros()) } else { None } }
    }

    #[inline]
    pub const fn bytes(self) -> u64 {
        self.bytes
    }

    /// The unit that holds a byte.
    #[inline]
    pub fn index(self, offset: u64) -> u64 {
        self.shift.map_or_else(|| offset / self.bytes, |shift| offset >> shift)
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
        let first = self.index(offset + self.bytes - 1);
        first..self.index(offset + length).max(first)
    }
}
