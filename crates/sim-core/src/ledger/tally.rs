//! Requests and bytes, counted without a branch.

use crate::{Op, Scale, Traffic};

#[derive(Debug, Clone, Copy)]
pub(super) enum Kind {
    Read,
    Write,
    Other,
}

impl Kind {
    #[inline(always)]
    pub fn of(op: Op) -> Self {
        match op {
            _ if op.is_read() => Self::Read,
            _ if op.is_write() => Self::Write,
            _ => Self::Other,
        }
    }
}

/// By kind, the requests and their bytes.
#[derive(Clone, Copy, Default)]
pub(super) struct Tally([(u64, u64); 3]);

impl Tally {
    #[inline(always)]
    pub fn count(&mut self, kind: Kind, requests: u64, bytes: u64) {
        let sums = &mut self.0[kind as usize];
        *sums = (sums.0 + requests, sums.1.saturating_add(bytes));
    }

    #[inline]
    pub fn add(&mut self, other: &Self) {
        for kind in [Kind::Read, Kind::Write] {
            self.count(kind, other.0[kind as usize].0, other.0[kind as usize].1);
        }
    }

    pub fn sum(all: &[Self]) -> Self {
        let mut sum = Self::default();
        all.iter().for_each(|tally| sum.add(tally));
        sum
    }

    pub fn multiply(&mut self, factor: f64) {
        self.0 = self.0.map(|(requests, bytes)| (Scale::times(requests, factor), Scale::times(bytes, factor)));
    }

    /// Of every kind.
    pub fn requests(&self) -> u64 {
        self.0.iter().map(|sums| sums.0).sum()
    }

    pub fn traffic(&self) -> Traffic {
        let [(reads, read_bytes), (writes, write_bytes), _] = self.0;
        Traffic { reads, writes, read_bytes, write_bytes }
    }
}

pub(super) fn total(by_chain: &[Tally]) -> Traffic {
    Tally::sum(by_chain).traffic()
}
