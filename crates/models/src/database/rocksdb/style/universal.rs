//! Merges sorted runs that are neighbours in age. Each run is one file of level 0.

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Pick, RocksDb, Style, Tree};
use crate::database::rocksdb::tree::{Table, bytes_of};

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct UniversalOptions {
    size_ratio: u32,
    min_merge_width: u32,
    max_merge_width: u32,
    max_size_amplification_percent: u32,
}

impl Default for UniversalOptions {
    fn default() -> Self {
        Self { size_ratio: 1, min_merge_width: 2, max_merge_width: u32::MAX, max_size_amplification_percent: 200 }
    }
}

impl UniversalOptions {
    /// The oldest run and those after it, if they are too large beside it.
    fn for_space(&self, runs: &[Table]) -> Option<Range<usize>> {
        let end = runs.iter().rposition(|run| !run.is_compacting)? + 1;
        let is_free = end > 1 && runs[..end].iter().all(|run| !run.is_compacting);
        let limit_bytes = runs[0].bytes() as f64 * f64::from(self.max_size_amplification_percent) / 100.0;
        (is_free && bytes_of(&runs[1..end]) as f64 >= limit_bytes).then_some(0..end)
    }

    /// The newest runs, as far back as none is more than `ratio` times those after it together.
    fn of_like_size(&self, runs: &[Table], ratio: f64, most: usize) -> Option<Range<usize>> {
        (0..runs.len()).rev().filter(|&newest| !runs[newest].is_compacting).find_map(|newest| {
            let (mut first, mut bytes) = (newest, runs[newest].bytes());
            while first > 0
                && newest - first + 1 < most.min(self.max_merge_width as usize)
                && !runs[first - 1].is_compacting
                && runs[first - 1].bytes() as f64 <= bytes as f64 * ratio
            {
                first -= 1;
                bytes += runs[first].bytes();
            }
            Some(first..newest + 1).filter(|chosen| chosen.len() >= self.min_merge_width.max(2) as usize)
        })
    }
}

impl Style for UniversalOptions {
    fn pick(&self, config: &RocksDb, tree: &Tree) -> Option<Pick> {
        let runs = &tree.levels[0];
        let excess = runs
            .iter()
            .filter(|run| !run.is_compacting)
            .count()
            .checked_sub(config.level0_file_num_compaction_trigger as usize)?;
        self.for_space(runs)
            .or_else(|| self.of_like_size(runs, 1.0 + f64::from(self.size_ratio) / 100.0, usize::MAX))
            .or_else(|| self.of_like_size(runs, f64::INFINITY, excess + 1))
            .map(Pick::within_level_0)
    }
}
