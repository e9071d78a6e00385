//! The table files, level by level.

use std::ops::{Range, RangeInclusive};

use stacksim_core::ObjectId;

use super::format::Layout;
use crate::database::lsm::Run;

pub(super) struct Table {
    pub object: ObjectId,
    pub run: Run,
    pub layout: Layout,
    /// The numbers of the first and last flush that its cells may come from.
    pub flushes: (u64, u64),
    pub is_compacting: bool,
}

impl Table {
    pub fn bytes(&self) -> u64 {
        self.layout.file_bytes
    }

    pub fn keys(&self) -> RangeInclusive<u64> {
        self.run.keys().clone()
    }

    pub fn overlaps(&self, keys: &RangeInclusive<u64>) -> bool {
        self.run.keys().start() <= keys.end() && keys.start() <= self.run.keys().end()
    }
}

pub(super) fn bytes_of<'a>(tables: impl IntoIterator<Item = &'a Table>) -> u64 {
    tables.into_iter().map(Table::bytes).sum()
}

/// From the first key of some tables to their last.
pub(super) fn keys_of<'a>(tables: impl IntoIterator<Item = &'a Table>) -> RangeInclusive<u64> {
    let widen = |(first, last): (u64, u64), table: &Table| {
        (first.min(*table.run.keys().start()), last.max(*table.run.keys().end()))
    };
    let (first, last) = tables.into_iter().fold((u64::MAX, 0), widen);
    first..=last
}

pub(super) struct Tree {
    /// Level 0 is in order of age, oldest first, and the others in order of key.
    pub levels: Vec<Vec<Table>>,
    pub level_bytes: Vec<u64>,
    /// The level and keys of what each running compaction writes.
    pub claims: Vec<(usize, RangeInclusive<u64>)>,
}

impl Tree {
    pub fn new(levels: usize) -> Self {
        Self { levels: (0..levels).map(|_| Vec::new()).collect(), level_bytes: vec![0; levels], claims: Vec::new() }
    }

    pub fn bytes(&self) -> u64 {
        self.level_bytes.iter().sum()
    }

    /// The tables that reach into `keys`, of a level other than 0.
    pub fn overlapping(&self, level: usize, keys: &RangeInclusive<u64>) -> Range<usize> {
        let tables = &self.levels[level];
        tables.partition_point(|table| table.run.keys().end() < keys.start())
            ..tables.partition_point(|table| table.run.keys().start() <= keys.end())
    }

    /// Those of the first level below `level` that has any.
    pub fn overlapping_below(&self, level: usize, keys: &RangeInclusive<u64>) -> &[Table] {
        let below = (level + 1..self.levels.len()).map(|below| &self.levels[below][self.overlapping(below, keys)]);
        below.into_iter().find(|tables| !tables.is_empty()).unwrap_or_default()
    }

    pub fn is_claimed(&self, level: usize, keys: &RangeInclusive<u64>) -> bool {
        self.claims.iter().any(|(claimed_level, claimed)| {
            *claimed_level == level && claimed.start() <= keys.end() && keys.start() <= claimed.end()
        })
    }

    pub fn insert(&mut self, level: usize, table: Table) {
        let rank = |table: &Table| if level == 0 { table.flushes.1 } else { *table.run.keys().start() };
        let place = self.levels[level].partition_point(|other| rank(other) <= rank(&table));
        self.level_bytes[level] += table.bytes();
        self.levels[level].insert(place, table);
    }

    pub fn remove(&mut self, level: usize, index: usize) -> Table {
        self.level_bytes[level] -= self.levels[level][index].bytes();
        self.levels[level].remove(index)
    }

    /// Oldest data first.
    pub fn tables(&self) -> impl DoubleEndedIterator<Item = &Table> + Clone {
        self.levels.iter().rev().flatten()
    }

    pub fn audit(&self) -> Result<(), String> {
        if !self.levels[1..].iter().all(|tables| tables.is_sorted_by(|a, b| a.run.keys().end() < b.run.keys().start()))
        {
            return Err("two files of a level overlap".into());
        }
        if !self.levels.iter().map(bytes_of).eq(self.level_bytes.iter().copied()) {
            return Err("a level's bytes are miscounted".into());
        }
        self.tables().try_for_each(|table| table.run.audit())
    }
}
