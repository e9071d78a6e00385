//! The choice of what to compact.

mod fifo;
mod leveled;
mod universal;

pub(super) use fifo::FifoOptions;
use stacksim_core::config::{ConfigError, Site};
pub(super) use universal::UniversalOptions;

use super::{CompactionStyle, RocksDb, tree::Tree};

/// Some tables, by level and index and with the oldest data first, and what to do with them.
pub(super) struct Pick {
    pub tables: Vec<(usize, usize)>,
    pub action: Action,
}

#[derive(Clone, Copy)]
pub(super) enum Action {
    Merge(Output),
    /// To a level, without I/O.
    Move(usize),
    Drop,
}

/// Where a merge's files go, and what they are like.
#[derive(Clone, Copy)]
pub(super) struct Output {
    pub level: usize,
    pub file_bytes: u64,
    pub compression_ratio: f64,
}

impl Pick {
    fn of_level(level: usize, indexes: impl IntoIterator<Item = usize>, action: Action) -> Self {
        Self { tables: indexes.into_iter().map(|index| (level, index)).collect(), action }
    }
}

pub(super) trait Style {
    /// The most urgent work whose tables are free.
    fn pick(&self, config: &RocksDb, tree: &Tree) -> Option<Pick>;

    /// What to do about a free table that is too old. `is_rewrite` says that the file is, and not only its data.
    fn pick_aged(&self, config: &RocksDb, tree: &Tree, place: (usize, usize), is_rewrite: bool) -> Option<Pick>;

    /// An estimate of the bytes that compaction must write to catch up.
    fn pending_bytes(&self, _config: &RocksDb, _tree: &Tree) -> u64 {
        0
    }

    /// The files that count towards the triggers that slow and stop writes.
    fn stalling_files(&self, tree: &Tree) -> usize {
        tree.levels[0].len()
    }
}

pub(super) fn of(config: &RocksDb, site: &Site<'_>) -> Result<Box<dyn Style>, ConfigError> {
    let priority = site.policy("compaction_pri", &config.compaction_pri, ())?;
    Ok(match config.compaction_style {
        CompactionStyle::Level | CompactionStyle::Leveled => Box::new(leveled::Leveled(priority)),
        CompactionStyle::Universal => Box::new(config.compaction_options_universal),
        CompactionStyle::Fifo => Box::new(config.compaction_options_fifo),
    })
}
