//! Rows from before the run. Their keys are evenly spaced, so any number of them takes no memory.

use std::ops::{Range, RangeInclusive};

use stacksim_core::spread_key;

use super::{Cell, Kind};

#[derive(Debug, Clone)]
pub(crate) struct Preloaded {
    stride: u64,
    indexes: Range<u64>,
    pub(super) cell_bytes: u64,
    /// The cells that each row has.
    pub(super) versions: u64,
}

impl Preloaded {
    pub fn new(rows: u64, cell_bytes: u64, versions: u64) -> Self {
        Self { stride: spread_key(1, rows), indexes: 0..rows, cell_bytes, versions }
    }

    pub(super) fn cell(&self, key: u64) -> Cell {
        Cell::new(key, self.cell_bytes as u32, Kind::Value, 0)
    }

    /// The rows among `keys`, if there are any.
    pub fn within(&self, keys: &RangeInclusive<u64>) -> Option<Self> {
        let end = (keys.end() / self.stride).saturating_add(1).min(self.indexes.end);
        let indexes = self.index_from(*keys.start())..end;
        (!indexes.is_empty()).then_some(Self { indexes, ..*self })
    }

    /// These rows, `other`'s, and those between.
    pub(super) fn joined(self, other: Self) -> Self {
        Self { indexes: self.indexes.start.min(other.indexes.start)..self.indexes.end.max(other.indexes.end), ..self }
    }

    pub fn rows(&self) -> u64 {
        self.indexes.end - self.indexes.start
    }

    pub(super) fn keys(&self) -> RangeInclusive<u64> {
        self.indexes.start * self.stride..=(self.indexes.end - 1) * self.stride
    }

    pub(super) fn holds(&self, key: u64) -> bool {
        key.is_multiple_of(self.stride) && self.indexes.contains(&(key / self.stride))
    }

    pub(super) fn rows_below(&self, key: u64) -> u64 {
        self.index_from(key) - self.indexes.start
    }

    pub(super) fn keys_from(&self, key: u64) -> impl Iterator<Item = u64> {
        (self.index_from(key)..self.indexes.end).map(|index| index * self.stride)
    }

    fn index_from(&self, key: u64) -> u64 {
        key.div_ceil(self.stride).clamp(self.indexes.start, self.indexes.end)
    }
}
