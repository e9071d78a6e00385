//! How far new data has worked its way through the tree.

use super::Store;
use crate::database::{lsm::Rewrites, rocksdb::CompactionStyle};

#[derive(Default)]
pub(super) struct Turnover {
    pub flushed_bytes: u64,
    /// The most that the levels above the deepest have held.
    peak_upper_bytes: u64,
    /// What has come down into the deepest.
    arrived_bytes: u64,
    pub rewrites: Rewrites,
}

impl Store {
    fn deepest_level(&self) -> usize {
        self.tree.levels.iter().rposition(|tables| !tables.is_empty()).unwrap_or(0)
    }

    /// `bytes` are about to go down `into` a level.
    pub(super) fn note_descent(&mut self, into: usize, bytes: u64) {
        let deepest = self.deepest_level();
        let upper_bytes = self.tree.level_bytes[..deepest.max(1)].iter().sum();
        self.turnover.peak_upper_bytes = self.turnover.peak_upper_bytes.max(upper_bytes);
        self.turnover.arrived_bytes += if into > 0 && into >= deepest { bytes } else { 0 };
    }

    /// A leveled tree has turned over once when its upper levels are full, and again each time that half of what they
    /// hold has gone down into the deepest.
    pub(super) fn level_turnovers(&self) -> f64 {
        let (config, turnover) = (&self.config, &self.turnover);
        let put_bytes = turnover.flushed_bytes as f64 + self.memtable_bytes;
        let level_0_bytes = self.memtable_limit_bytes * f64::from(config.level0_file_num_compaction_trigger);
        let peak_upper_bytes = (turnover.peak_upper_bytes as f64).max(put_bytes.min(level_0_bytes));
        match config.compaction_style {
            CompactionStyle::Fifo => put_bytes / config.compaction_options_fifo.max_table_files_size.0.max(1) as f64,
            _ if put_bytes == 0.0 => 0.0,
            CompactionStyle::Universal if turnover.flushed_bytes == 0 => {
                put_bytes / (put_bytes + self.tree.bytes() as f64)
            }
            CompactionStyle::Universal => {
                1.0 + turnover.rewrites.count(self.tree.levels[0].first().map_or(0, |run| run.bytes()))
            }
            _ if turnover.arrived_bytes > 0 => 1.0 + 2.0 * turnover.arrived_bytes as f64 / peak_upper_bytes,
            _ => {
                let likely_bytes =
                    self.tree.level_bytes[self.deepest_level()] as f64 / config.max_bytes_for_level_multiplier;
                peak_upper_bytes / (peak_upper_bytes + likely_bytes.max(level_0_bytes))
            }
        }
    }
}
