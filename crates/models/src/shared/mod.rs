//! Small mechanisms that several models use.

mod barriers;
mod link;

pub(crate) use barriers::{Barriers, Epoch};
pub(crate) use link::Link;

use std::ops::Range;

/// The units of `unit_bytes` that a range of bytes touches.
#[inline]
pub(crate) fn units_touched(offset: u64, length: u64, unit_bytes: u64) -> Range<u64> {
    let first = offset / unit_bytes;
    first..if length == 0 { first } else { (offset + length).div_ceil(unit_bytes) }
}

/// The units of `unit_bytes` that a range of bytes covers whole.
#[inline]
pub(crate) fn units_covered(offset: u64, length: u64, unit_bytes: u64) -> Range<u64> {
    let first = offset.div_ceil(unit_bytes);
    first..((offset + length) / unit_bytes).max(first)
}

/// What two ranges have in common. It may be empty, but never runs backwards.
#[inline]
pub(crate) fn overlap(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    let start = a.start.max(b.start);
    start..a.end.min(b.end).max(start)
}

#[inline]
pub(crate) fn length(range: &Range<u64>) -> u64 {
    range.end - range.start
}
