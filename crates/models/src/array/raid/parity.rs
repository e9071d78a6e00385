//! What must be read to work out a stripe's new parity.

use std::ops::Range;

use super::layout::Layout;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Method {
    FullStripe,
    /// From the old data and the old parity.
    ReadModifyWrite,
    /// From the data that is not written.
    ReconstructWrite,
}

/// The cheapest method that the surviving columns allow, and the columns that it reads.
pub(super) fn plan(layout: &Layout, written: &Range<usize>, survives: impl Fn(usize) -> bool) -> (Method, Vec<usize>) {
    let (data, all) = (layout.data_columns, layout.disks);
    let untouched: Vec<_> = (0..data).filter(|column| !written.contains(column)).collect();
    if untouched.is_empty() {
        return (Method::FullStripe, untouched);
    } else if !(data..all).any(&survives) {
        return (Method::ReconstructWrite, Vec::new());
    }
    let old: Vec<_> = written.clone().chain((data..all).filter(|&column| survives(column))).collect();
    match [&old, &untouched].map(|columns| columns.iter().all(|&column| survives(column))) {
        [true, can_reconstruct] if !can_reconstruct || old.len() < untouched.len() => (Method::ReadModifyWrite, old),
        [_, true] => (Method::ReconstructWrite, untouched),
        _ => (Method::ReconstructWrite, (0..all).filter(|&column| survives(column)).collect()),
    }
}
