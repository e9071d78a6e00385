//! The choice of what to compact.

mod fifo;
mod leveled;
mod universal;

use std::ops::Range;

pub(super) use fifo::FifoOptions;
pub(super) use universal::UniversalOptions;

use super::{CompactionStyle, RocksDb, tree::Tree};

/// Some tables of one level, by index, and what to do with them.
pub(super) struct Pick {
    pub level: usize,
    pub tables: Vec<usize>,
    pub action: Action,
}

pub(super) enum Action {
    /// Into a level, with some of its tables.
    Merge {
        into: usize,
        with: Range<usize>,
        target_file_bytes: u64,
    },
    /// To a level, without I/O.
    Move(usize),
    Drop,
}

impl Pick {
    fn within_level_0(tables: Range<usize>) -> Self {
        Self {
            level: 0,
            tables: tables.collect(),
            action: Action::Merge { into: 0, with: 0..0, target_file_bytes: u64::MAX },
        }
    }
}

pub(super) trait Style {
    /// The most urgent work whose tables are free.
    fn pick(&self, config: &RocksDb, tree: &Tree) -> Option<Pick>;

    /// An estimate of the bytes that compaction must write to catch up.
    fn pending_bytes(&self, _config: &RocksDb, _tree: &Tree) -> u64 {
        0
    }

    /// The files that count towards the triggers that slow and stop writes.
    fn stalling_files(&self, tree: &Tree) -> usize {
        tree.levels[0].len()
    }
}

pub(super) fn of(config: &RocksDb) -> Box<dyn Style> {
    match config.compaction_style {
        CompactionStyle::Level | CompactionStyle::Leveled => Box::new(leveled::Leveled),
        CompactionStyle::Universal => Box::new(config.compaction_options_universal),
        CompactionStyle::Fifo => Box::new(config.compaction_options_fifo),
    }
}
