//! Small mechanisms that several models use.

mod barriers;
mod link;
mod transfer;
mod unit;

pub(crate) use barriers::{Barriers, Epoch};
pub(crate) use link::Link;
pub(crate) use transfer::Transfer;
pub(crate) use unit::Unit;

use std::ops::Range;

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

/// Appends a range, as part of the last one if it continues that.
#[inline]
pub(crate) fn push_merged(ranges: &mut Vec<Range<u64>>, range: Range<u64>) {
    match ranges.last_mut() {
        Some(last) if last.end == range.start => last.end = range.end,
        _ => ranges.push(range),
    }
}
