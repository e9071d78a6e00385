//! Merges sorted runs that are neighbours in age. A run is a file of level 0, or a whole level below.

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Action, Output, Pick, RocksDb, Style, Tree};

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

struct SortedRun {
    level: usize,
    tables: Range<usize>,
    bytes: u64,
    compensated_bytes: u64,
    is_compacting: bool,
}

/// Oldest first.
fn runs_of(tree: &Tree) -> Vec<SortedRun> {
    let levels = (1..tree.levels.len()).rev().filter_map(|level| {
        let (is_compacting, tables) = (tree.levels[level].first()?.is_compacting, 0..tree.levels[level].len());
        Some(SortedRun {
            level,
            tables,
            bytes: tree.level_bytes[level],
            compensated_bytes: tree.free_bytes[level],
            is_compacting,
        })
    });
    let files = tree.levels[0].iter().enumerate().map(|(index, table)| SortedRun {
        level: 0,
        tables: index..index + 1,
        bytes: table.bytes(),
        compensated_bytes: table.compensated_bytes,
        is_compacting: table.is_compacting,
    });
    levels.chain(files).collect()
}

/// The result goes as deep as the next older run lets it.
fn merge(config: &RocksDb, tree: &Tree, runs: &[SortedRun], chosen: Range<usize>) -> Pick {
    let level = runs[..chosen.start].last().map_or(tree.levels.len() - 1, |older| older.level.saturating_sub(1));
    let output = Output {
        level,
        file_bytes: if level > 0 { config.target_file_size_base.0 } else { u64::MAX },
        compression_ratio: config.compression_ratio_at(level, level >= tree.deepest_level()),
    };
    let tables = runs[chosen].iter().flat_map(|run| run.tables.clone().map(|index| (run.level, index)));
    Pick { tables: tables.collect(), action: Action::Merge(output) }
}

impl UniversalOptions {
    /// The oldest run and those after it, if they are too large beside it.
    fn for_space(&self, runs: &[SortedRun]) -> Option<Range<usize>> {
        let end = runs.iter().rposition(|run| !run.is_compacting)? + 1;
        let is_free = end > 1 && runs[..end].iter().all(|run| !run.is_compacting);
        let limit_bytes = runs[0].bytes as f64 * f64::from(self.max_size_amplification_percent) / 100.0;
        let newer_bytes: u64 = runs[1..end].iter().map(|run| run.compensated_bytes).sum();
        (is_free && newer_bytes as f64 >= limit_bytes).then_some(0..end)
    }

    /// The newest runs, as far back as none is more than `ratio` times those after it together.
    fn of_like_size(&self, runs: &[SortedRun], ratio: f64, most: usize) -> Option<Range<usize>> {
        (0..runs.len()).rev().filter(|&newest| !runs[newest].is_compacting).find_map(|newest| {
            let (mut first, mut bytes) = (newest, runs[newest].compensated_bytes);
            while first > 0
                && newest - first + 1 < most.min(self.max_merge_width as usize)
                && !runs[first - 1].is_compacting
                && runs[first - 1].bytes as f64 <= bytes as f64 * ratio
            {
                first -= 1;
                bytes += runs[first].compensated_bytes;
            }
            Some(first..newest + 1).filter(|chosen| chosen.len() >= self.min_merge_width.max(2) as usize)
        })
    }
}

impl Style for UniversalOptions {
    fn pick(&self, config: &RocksDb, tree: &Tree) -> Option<Pick> {
        let runs = &runs_of(tree);
        let excess = runs
            .iter()
            .filter(|run| !run.is_compacting)
            .count()
            .checked_sub(config.level0_file_num_compaction_trigger as usize)?;
        self.for_space(runs)
            .or_else(|| self.of_like_size(runs, 1.0 + f64::from(self.size_ratio) / 100.0, usize::MAX))
            .or_else(|| self.of_like_size(runs, f64::INFINITY, excess + 1))
            .map(|chosen| merge(config, tree, runs, chosen))
    }

    /// The oldest runs that are free are merged, whichever of them has the table.
    fn pick_aged(&self, config: &RocksDb, tree: &Tree, _: (usize, usize), _: bool) -> Option<Pick> {
        let runs = runs_of(tree);
        let free = runs.iter().take_while(|run| !run.is_compacting).count();
        (free > 0).then(|| merge(config, tree, &runs, 0..free))
    }

    fn stalling_files(&self, tree: &Tree) -> usize {
        runs_of(tree).len()
    }
}
