//! HBase's default: weighs every run of neighbouring files.

use std::{cmp::Reverse, ops::Range};

use stacksim_core::config::{ConfigError, Policy};

use super::{CompactionChoice, CompactionLimits};

/// In a store that may be stuck, a later run must remove this many times more files for each byte to be preferred.
const STUCK_MARGIN: f64 = 1.05;

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub(super) struct ExploringKeys {}

impl Policy<dyn CompactionChoice> for ExploringKeys {
    fn build(self, limits: CompactionLimits) -> Result<Box<dyn CompactionChoice>, ConfigError> {
        Ok(Box::new(Exploring(limits)))
    }
}

pub(super) struct Exploring(pub CompactionLimits);

impl CompactionChoice for Exploring {
    fn choose(&mut self, file_bytes: &[u64], may_be_stuck: bool) -> Option<Range<usize>> {
        let (limits, count) = (self.0, file_bytes.len());
        let bytes = |run: &Range<usize>| file_bytes[run.clone()].iter().sum::<u64>();
        let runs = (0..count).flat_map(|start| {
            (start + limits.min_files..=count.min(start + limits.max_files)).map(move |end| start..end)
        });
        let qualifying = runs.clone().filter(|run| {
            let total = bytes(run);
            let is_in_ratio = |&file: &u64| file as f64 <= (total - file) as f64 * limits.ratio;
            total <= limits.max_bytes && (total < limits.min_bytes || file_bytes[run.clone()].iter().all(is_in_ratio))
        });
        if !may_be_stuck {
            return qualifying.min_by_key(|run| (Reverse(run.len()), bytes(run)));
        }
        let files_per_byte = |run: &Range<usize>| run.len() as f64 / bytes(run) as f64;
        qualifying
            .reduce(|best, run| if files_per_byte(&run) > files_per_byte(&best) * STUCK_MARGIN { run } else { best })
            .or_else(|| runs.min_by_key(bytes))
    }
}
