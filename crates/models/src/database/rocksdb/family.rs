//! The state of a column family: its memtables, its tables and its blobs.

use stacksim_core::{ObjectId, Time};

use super::{
    CompactionStyle, RocksDb,
    blobs::{Blobs, NOT_YET_APART},
    format::{self, Layout},
    style::{Pick, Style},
    tree::{Table, Tree},
};
use crate::database::lsm::{Cell, Keeping, Kind, Memtable, Rewrites, Run};

/// A tombstone is taken to be worth this many values.
const TOMBSTONE_WEIGHT: f64 = 2.0;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Pressure {
    None,
    /// All compaction threads are let loose.
    Backlog,
    Slowed,
    Stopped,
}

/// How far new data has worked its way through the tree.
#[derive(Default)]
pub(super) struct Turnover {
    pub flushed_bytes: u64,
    /// The most that the levels above the deepest have held.
    peak_upper_bytes: u64,
    /// What has come down into the deepest.
    arrived_bytes: u64,
    pub rewrites: Rewrites,
}

pub(super) struct Family {
    pub config: RocksDb,
    pub style: Box<dyn Style>,
    pub tree: Tree,
    pub blobs: Blobs,
    pub memtable: Memtable,
    memtable_bytes: f64,
    memtable_limit_bytes: f64,
    /// The log that has the memtable's first entry.
    pub first_log: Option<u64>,
    /// Oldest first, each with the number of its first log.
    pub full_memtables: Vec<(Run, u64)>,
    pub is_flushing: bool,
    /// Whether the logs need its full memtables flushed, however few they are.
    pub must_flush: bool,
    /// Of the last flush. Preloaded rows have 0.
    pub flush_number: u64,
    /// The values that have been put in its tables, and their bytes.
    values: (u64, u64),
    pub put_bytes: f64,
    /// The tables that were too old at the last look: each one's level, first key and object.
    aged: Vec<(usize, u64, ObjectId)>,
    pub turnover: Turnover,
}

impl Family {
    pub fn new(config: &RocksDb, style: Box<dyn Style>) -> Self {
        let levels = if config.compaction_style == CompactionStyle::Fifo { 1 } else { config.num_levels as usize };
        Self {
            config: config.clone(),
            style,
            tree: Tree::new(levels),
            blobs: Blobs::default(),
            memtable: Memtable::default(),
            memtable_bytes: 0.0,
            memtable_limit_bytes: format::memtable_limit_bytes(config),
            first_log: None,
            full_memtables: Vec::new(),
            is_flushing: false,
            must_flush: false,
            flush_number: 0,
            values: (1, if config.enable_blob_files { 0 } else { config.rows.value_bytes() }),
            put_bytes: 0.0,
            aged: Vec::new(),
            turnover: Turnover::default(),
        }
    }

    /// Adds a value, or without one a tombstone. Returns whether the memtable is full.
    #[inline]
    pub fn insert(&mut self, key: u64, key_bytes: u64, value_bytes: Option<u64>, log: u64) -> bool {
        let cell = match value_bytes {
            None => Cell::new(key, format::cell_bytes(&self.config, key_bytes, 0) as u32, Kind::Tombstone, 0),
            Some(bytes) if self.config.is_blob(bytes) => {
                self.values.0 += 1;
                Cell::new(key, format::blob_bytes(&self.config, key_bytes, bytes) as u32, Kind::Value, NOT_YET_APART)
            }
            Some(bytes) => {
                self.values = (self.values.0 + 1, self.values.1 + bytes);
                Cell::new(key, format::cell_bytes(&self.config, key_bytes, bytes) as u32, Kind::Value, 0)
            }
        };
        self.memtable.insert(cell);
        self.first_log.get_or_insert(log);
        let entry_bytes = format::memtable_entry_bytes(key_bytes, value_bytes.unwrap_or(0));
        (self.memtable_bytes, self.put_bytes) = (self.memtable_bytes + entry_bytes, self.put_bytes + entry_bytes);
        self.is_memtable_full()
    }

    pub fn is_memtable_full(&self) -> bool {
        self.memtable_bytes >= self.memtable_limit_bytes
    }

    pub fn seal_memtable(&mut self) {
        if let Some(log) = self.first_log.take() {
            self.full_memtables.push((std::mem::take(&mut self.memtable).into_run(Keeping::NEWEST), log));
            self.memtable_bytes = 0.0;
        }
    }

    /// The oldest log with entries of it that are in no table yet.
    pub fn oldest_log(&self) -> Option<u64> {
        self.full_memtables.first().map(|memtable| memtable.1).or(self.first_log)
    }

    pub fn wants_flush(&self) -> bool {
        let least = if self.must_flush { 1 } else { self.config.min_write_buffer_number_to_merge as usize };
        !self.is_flushing && self.full_memtables.len() >= least
    }

    pub fn stored_bytes(&self) -> u64 {
        self.tree.bytes() + self.blobs.stored_bytes
    }

    /// A table that is being made now. Tombstones weigh only once they are over half of its cells.
    pub fn new_table(&self, now: Time, object: ObjectId, run: Run, compression_ratio: f64) -> Table {
        let layout = Layout::new(&self.config, &run, compression_ratio);
        let tombstones =
            run.cells().filter(|cell| cell.kind == Kind::Tombstone).count() as f64 * run.cells_per_sampled();
        let value_bytes = self.values.1 as f64 / self.values.0 as f64 / self.config.compression_ratio;
        let excess = (2.0 * tombstones - run.totals().cells as f64).max(0.0);
        let [descent_due, rewrite_due] =
            self.config.age_limits().map(|limit| limit.map_or(Time::MAX, |limit| now + limit));
        Table {
            object,
            layout,
            flushes: (0, 0),
            compensated_bytes: layout.file_bytes + (TOMBSTONE_WEIGHT * excess * value_bytes) as u64,
            blob_files: Blobs::numbers_in(&self.config, &run),
            descent_due,
            rewrite_due,
            is_compacting: false,
            weight: 1,
            run,
        }
    }

    /// Returns how many tables it has looked at.
    pub fn list_aged(&mut self, now: Time) -> usize {
        let (levels, can_descend) =
            (&self.tree.levels, |level: usize| level == 0 || level + 1 < self.tree.levels.len());
        let tables =
            levels.iter().enumerate().flat_map(|(level, tables)| tables.iter().map(move |table| (level, table)));
        let aged =
            tables.filter(|&(level, table)| table.rewrite_due <= now || table.descent_due <= now && can_descend(level));
        self.aged = aged.map(|(level, table)| (level, *table.run.keys().start(), table.object)).rev().collect();
        levels.iter().map(Vec::len).sum()
    }

    /// Size comes before age. An aged table that cannot be taken now waits for the next look.
    pub fn pick(&mut self, now: Time) -> Option<Pick> {
        let (config, tree) = (&self.config, &self.tree);
        let mut aged = std::iter::from_fn(|| self.aged.pop()).filter_map(|(level, key, object)| {
            let mut candidates =
                if level == 0 { 0..tree.levels[0].len() } else { tree.overlapping(level, &(key..=key)) };
            let index = candidates.find(|&index| tree.levels[level][index].object == object)?;
            let table = Some(&tree.levels[level][index]).filter(|table| !table.is_compacting)?;
            self.style.pick_aged(config, tree, (level, index), table.rewrite_due <= now)
        });
        self.style.pick(config, tree).or_else(|| aged.next())
    }

    /// Files alone stop writes only while there is work to wait for. Otherwise nothing would ever end the stall.
    pub fn pressure(&self, is_any_work_running: bool) -> Pressure {
        let (config, files) = (&self.config, self.style.stalling_files(&self.tree) as u64);
        let [trigger, slow, stop] = [
            config.level0_file_num_compaction_trigger,
            config.level0_slowdown_writes_trigger,
            config.level0_stop_writes_trigger,
        ]
        .map(u64::from);
        let pending_bytes = self.style.pending_bytes(config, &self.tree);
        let exceeds = |limit: u64| limit > 0 && pending_bytes >= limit;
        let (full, most) = (self.full_memtables.len() as u32, config.max_write_buffer_number);
        let can_end = || is_any_work_running || self.style.pick(config, &self.tree).is_some();
        if full >= most || (files >= stop || exceeds(config.hard_pending_compaction_bytes_limit.0)) && can_end() {
            Pressure::Stopped
        } else if most > 3 && full + 1 >= most || files >= slow || exceeds(config.soft_pending_compaction_bytes_limit.0)
        {
            Pressure::Slowed
        } else if files >= (2 * trigger).min(trigger + (slow - trigger) / 4)
            || pending_bytes >= config.soft_pending_compaction_bytes_limit.0 / 4
        {
            Pressure::Backlog
        } else {
            Pressure::None
        }
    }

    /// `bytes` are about to go down `into` a level.
    pub fn note_descent(&mut self, into: usize, bytes: u64) {
        let deepest = self.tree.deepest_level();
        let upper_bytes = self.tree.level_bytes[..deepest.max(1)].iter().sum();
        self.turnover.peak_upper_bytes = self.turnover.peak_upper_bytes.max(upper_bytes);
        self.turnover.arrived_bytes += if into > 0 && into >= deepest { bytes } else { 0 };
    }

    /// A leveled tree has turned over once when its upper levels are full, and again each time that half of what they
    /// hold has gone down into the deepest.
    pub fn level_turnovers(&self, now: Time) -> f64 {
        let (config, turnover) = (&self.config, &self.turnover);
        // A memtable's blobs never reach the levels.
        let table_share = match self.blobs.written_bytes {
            0 => 1.0,
            _ => (turnover.flushed_bytes as f64 / self.put_bytes).min(1.0),
        };
        let put_bytes = turnover.flushed_bytes as f64 + self.memtable_bytes * table_share;
        let level_0_bytes =
            self.memtable_limit_bytes * table_share * f64::from(config.level0_file_num_compaction_trigger);
        let peak_upper_bytes = (turnover.peak_upper_bytes as f64).max(put_bytes.min(level_0_bytes));
        let deepest_bytes = self.tree.level_bytes[self.tree.deepest_level()];
        let ages = config.age_limits().into_iter().flatten().min().map_or(0.0, |limit| now.s() / limit.s());
        match config.compaction_style {
            _ if put_bytes == 0.0 => 0.0,
            CompactionStyle::Fifo => {
                ages.max(put_bytes / config.compaction_options_fifo.max_table_files_size.0.max(1) as f64)
            }
            CompactionStyle::Universal if turnover.flushed_bytes == 0 => {
                put_bytes / (put_bytes + self.tree.bytes() as f64)
            }
            CompactionStyle::Universal => 1.0 + turnover.rewrites.count(deepest_bytes),
            _ if turnover.arrived_bytes > 0 => 1.0 + 2.0 * turnover.arrived_bytes as f64 / peak_upper_bytes,
            _ => {
                let likely_bytes = deepest_bytes as f64 / config.max_bytes_for_level_multiplier;
                peak_upper_bytes / (peak_upper_bytes + likely_bytes.max(level_0_bytes))
            }
        }
    }
}
