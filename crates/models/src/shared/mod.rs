//! Small mechanisms that several models use.

mod barriers;
mod retries;
mod script;
mod scripted;
mod transfer;
mod unit;

pub(crate) use barriers::{Barriers, Epoch};
pub(crate) use retries::Retries;
pub(crate) use script::{JobId, Script, Scripts, Step};
pub(crate) use scripted::{Planner, Scripted};
pub(crate) use transfer::Transfer;
pub(crate) use unit::Unit;

use std::ops::Range;

use stacksim_core::{ObjectId, Objects};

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

/// Starts to load the first bytes of a value.
#[inline(always)]
pub(crate) fn prefetch<T>(value: &T) {
    prefetch_index::prefetch_index(std::slice::from_ref(value), 0);
}

/// Appends a range, as part of the last one if it continues that.
#[inline]
pub(crate) fn push_merged(ranges: &mut Vec<Range<u64>>, range: Range<u64>) {
    match ranges.last_mut() {
        Some(last) if last.end == range.start => last.end = range.end,
        _ => ranges.push(range),
    }
}

/// An object's path, with a separator that makes paths sort as a walk of the tree visits them.
pub(crate) fn path_key(objects: &Objects, id: ObjectId) -> String {
    /// Linux's longest path has fewer parts.
    const MAX_DEPTH: usize = 2048;
    let object = |id: ObjectId| objects.get(id).filter(|_| id != ObjectId::ROOT);
    let ancestry = Vec::from_iter(std::iter::successors(object(id), |child| object(child.parent)).take(MAX_DEPTH));
    ancestry.iter().rev().flat_map(|object| ["\x01", &object.name]).collect()
}
