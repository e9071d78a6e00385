//! Cells, their totals, and the sample of keys that stands for a set too large to track.

use std::ops::Add;

use stacksim_core::random::mix;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Value,
    /// Some columns of a row. They replace as many bytes of the row when the two meet.
    Patch,
    Tombstone,
    /// Takes no room: it only records that a preloaded row has been deleted and purged.
    Gap,
}

pub(crate) const MAX_STAMP: u32 = (1 << 24) - 1;

/// One version of a key in a memtable or run.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Cell {
    pub key: u64,
    /// Its size in a file, before compression.
    pub bytes: u32,
    pub kind: Kind,
    stamp: [u8; 3],
}

impl Cell {
    #[inline]
    pub fn new(key: u64, bytes: u32, kind: Kind, stamp: u32) -> Self {
        let [low, middle, high, _] = stamp.to_le_bytes();
        Self { key, bytes, kind, stamp: [low, middle, high] }
    }

    /// The database's own note: when it was written, or which file has its value.
    #[inline]
    pub fn stamp(&self) -> u32 {
        u32::from_le_bytes([self.stamp[0], self.stamp[1], self.stamp[2], 0])
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Totals {
    pub cells: u64,
    pub bytes: u64,
}

impl Totals {
    pub fn of(cell: &Cell) -> Self {
        Self { cells: u64::from(cell.kind != Kind::Gap), bytes: cell.bytes.into() }
    }

    pub fn sum<'a>(cells: impl IntoIterator<Item = &'a Cell>) -> Self {
        cells.into_iter().map(Self::of).fold(Self::default(), Self::add)
    }

    /// What is left of these totals, if `part` is left of a `sample` of them.
    pub(super) fn in_proportion(self, part: Self, sample: Self) -> Self {
        let scale = |total: u64, part: u64, sample: u64| match u128::from(sample) {
            0 => total,
            sample => ((u128::from(total) * u128::from(part) + sample / 2) / sample) as u64,
        };
        Self { cells: scale(self.cells, part.cells, sample.cells), bytes: scale(self.bytes, part.bytes, sample.bytes) }
    }
}

impl Add for Totals {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { cells: self.cells + other.cells, bytes: self.bytes + other.bytes }
    }
}

/// Whether a sample that has been halved this often holds `key`. A smaller sample is a part of every larger one, so
/// the versions of a key always meet.
#[inline]
pub(super) fn is_sampled(key: u64, halvings: u32) -> bool {
    halvings == 0 || mix(key).leading_zeros() >= halvings
}

/// A number from 0 to 1 that is always the same for this key and salt.
pub(crate) fn chance(key: u64, salt: u64) -> f64 {
    (mix(mix(salt) ^ key) >> 11) as f64 / (1u64 << 53) as f64
}

/// How often lookups of sampled keys succeed. Those of other keys are made to succeed as often.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Odds {
    lookups: u64,
    found: u64,
}

impl Odds {
    pub fn note(&mut self, was_found: bool) {
        self.lookups += 1;
        self.found += u64::from(was_found);
    }

    pub fn guess(&self, key: u64, salt: u64) -> bool {
        chance(key, !salt) * (self.lookups as f64 + 1.0) < self.found as f64 + 0.5
    }
}
