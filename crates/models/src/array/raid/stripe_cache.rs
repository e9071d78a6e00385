//! The data and parity that md still has from its last updates, and so need not read for the next.

use std::{collections::VecDeque, ops::Range};

use crate::shared::length;

/// Each of md's entries holds a page of every disk.
const PAGE_BYTES: u64 = 4096;

pub(super) struct StripeCache {
    /// By disk, oldest first, and how many bytes those are.
    held: Vec<(VecDeque<Range<u64>>, u64)>,
    disk_bytes: u64,
}

impl StripeCache {
    pub fn new(disks: usize, entries: u32) -> Self {
        Self { held: vec![Default::default(); disks], disk_bytes: u64::from(entries) * PAGE_BYTES }
    }

    pub fn holds(&self, disk: usize, bytes: &Range<u64>) -> bool {
        self.held[disk].0.iter().any(|held| held.start <= bytes.start && bytes.end <= held.end)
    }

    pub fn add(&mut self, disk: usize, bytes: Range<u64>) {
        let (ranges, held_bytes) = &mut self.held[disk];
        if ranges.back() == Some(&bytes) {
            return;
        }
        *held_bytes += length(&bytes).max(PAGE_BYTES);
        ranges.push_back(bytes);
        while let Some(oldest) = ranges.pop_front_if(|_| *held_bytes > self.disk_bytes) {
            *held_bytes -= length(&oldest).max(PAGE_BYTES);
        }
    }
}
