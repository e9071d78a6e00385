//! The table files, level by level.

use std::ops::{Range, RangeInclusive};

use stacksim_core::{ObjectId, Time};

use super::{RocksDb, format::Layout};
use crate::database::lsm::{Block, Run};

pub(super) struct Table {
    pub object: ObjectId,
    pub run: Run,
    pub layout: Layout,
    /// The numbers of the first and last flush that its cells may come from.
    pub flushes: (u64, u64),
    /// Its size, with that of the values that its tombstones are likely to remove.
    pub compensated_bytes: u64,
    /// The numbers of those that it points into.
    pub blob_files: Vec<u32>,
    /// When its oldest data is to go down, and when it is to be rewritten.
    pub descent_due: Time,
    pub rewrite_due: Time,
    pub is_compacting: bool,
    /// The real files that it stands for, which is more than one only deep in a miniature.
    pub weight: u64,
}

impl Table {
    pub fn filter_and_index(&self, config: &RocksDb) -> [Option<Block>; 2] {
        self.layout.filter_and_index(self.object, config.divisor / self.weight.max(1) as f64)
    }

    #[inline]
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

pub(super) fn compensated_bytes_of<'a>(tables: impl IntoIterator<Item = &'a Table>) -> u64 {
    tables.into_iter().map(|table| table.compensated_bytes).sum()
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
    /// By level, the compensated bytes of the tables that no compaction has taken.
    pub free_bytes: Vec<u64>,
    /// By level other than 0 and then by table, [`Tree::overlap_ratio`] with the next level. A large level has thousands.
    pub overlap_ratios: Vec<Vec<u64>>,
    /// The level and keys of what each running compaction writes.
    pub claims: Vec<(usize, RangeInclusive<u64>)>,
}

impl Tree {
    pub fn new(levels: usize) -> Self {
        let (level_bytes, free_bytes) = (vec![0; levels], vec![0; levels]);
        let (overlap_ratios, levels) = (vec![Vec::new(); levels], (0..levels).map(|_| Vec::new()).collect());
        Self { levels, level_bytes, free_bytes, overlap_ratios, claims: Vec::new() }
    }

    pub fn bytes(&self) -> u64 {
        self.level_bytes.iter().sum()
    }

    pub fn deepest_level(&self) -> usize {
        self.levels.iter().rposition(|tables| !tables.is_empty()).unwrap_or(0)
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
        self.splice(level, place..place, vec![table]);
    }

    pub fn remove(&mut self, level: usize, index: usize) -> Table {
        self.splice(level, index..index + 1, Vec::new()).remove(0)
    }

    pub fn mark_compacting(&mut self, level: usize, index: usize) {
        self.levels[level][index].is_compacting = true;
        self.free_bytes[level] -= self.levels[level][index].compensated_bytes;
    }

    /// Puts `tables` in the place of others, which it returns.
    pub fn splice(&mut self, level: usize, places: Range<usize>, tables: Vec<Table>) -> Vec<Table> {
        let keys = keys_of(self.levels[level][places.clone()].iter().chain(&tables));
        if level > 0 {
            let ratios = Vec::from_iter(tables.iter().map(|table| self.overlap_ratio(table, level + 1)));
            self.overlap_ratios[level].splice(places.clone(), ratios);
        }
        self.level_bytes[level] += bytes_of(&tables);
        self.free_bytes[level] += compensated_bytes_of(&tables);
        let removed: Vec<_> = self.levels[level].splice(places, tables).collect();
        self.level_bytes[level] -= bytes_of(&removed);
        self.free_bytes[level] -= compensated_bytes_of(removed.iter().filter(|table| !table.is_compacting));
        for index in if level > 1 { self.overlapping(level - 1, &keys) } else { 0..0 } {
            self.overlap_ratios[level - 1][index] = self.overlap_ratio(&self.levels[level - 1][index], level);
        }
        removed
    }

    /// The bytes of a `level` that lie under a table, for each 1024 of its own.
    pub fn overlap_ratio(&self, table: &Table, level: usize) -> u64 {
        let under = self.levels.get(level).map(|tables| &tables[self.overlapping(level, &table.keys())]);
        bytes_of(under.unwrap_or_default()) * 1024 / table.compensated_bytes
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
        let has_ratios = |level: usize| {
            self.levels[level]
                .iter()
                .map(|table| self.overlap_ratio(table, level + 1))
                .eq(self.overlap_ratios[level].clone())
        };
        if !(1..self.levels.len()).all(has_ratios) {
            return Err("a table's overlap with the next level is out of date".into());
        }
        let free =
            self.levels.iter().map(|tables| compensated_bytes_of(tables.iter().filter(|table| !table.is_compacting)));
        if !self.levels.iter().map(bytes_of).eq(self.level_bytes.clone()) || !free.eq(self.free_bytes.clone()) {
            return Err("a level's bytes are miscounted".into());
        }
        self.tables().try_for_each(|table| table.run.audit())
    }
}
