//! The choice of which files to compact.

mod date_tiered;
mod exploring;
mod fifo;
mod ratio;

use std::ops::Range;

use stacksim_core::config::{PolicyFamily, Registry};

/// Picks neighbouring sorted files to merge into one.
pub trait CompactionChoice {
    /// `file_bytes` has the size of each file that may be picked, oldest first. `may_be_stuck` says that the store has
    /// so many files that writes are about to stall.
    fn choose(&mut self, file_bytes: &[u64], may_be_stuck: bool) -> Option<Range<usize>>;

    /// The same, for a policy that goes by time. Times are seconds since the start.
    fn choose_by_age(&mut self, files: &[DatedFile], _now_s: f64, may_be_stuck: bool) -> Option<Range<usize>> {
        self.choose(&Vec::from_iter(files.iter().map(|file| file.bytes)), may_be_stuck)
    }

    /// A major compaction makes a file for the cells from each of these times to the next. They ascend from 0.
    fn window_starts_s(&self, _now_s: f64) -> Vec<f64> {
        vec![0.0]
    }

    /// If it does not, there are no major compactions either, and files only expire.
    fn rewrites(&self) -> bool {
        true
    }
}

/// A file that may be picked.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct DatedFile {
    /// Its size.
    pub bytes: u64,
    /// When its newest cell was written.
    pub newest_cell_s: f64,
}

/// The store's settings that bound a choice.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct CompactionLimits {
    /// The fewest files in a compaction.
    pub min_files: usize,
    /// The most files in a compaction.
    pub max_files: usize,
    /// Below this size, `ratio` does not apply.
    pub min_bytes: u64,
    /// The size of the largest compaction.
    pub max_bytes: u64,
    /// How many times larger a file may be than the others together.
    pub ratio: f64,
}

impl PolicyFamily for dyn CompactionChoice {
    const NAME: &'static str = "compaction policy";
    type Setup = CompactionLimits;
}

pub(crate) fn register(registry: &mut Registry) {
    registry.add_policy::<dyn CompactionChoice, exploring::ExploringKeys>("exploring");
    registry.add_policy::<dyn CompactionChoice, ratio::RatioKeys>("ratio");
    registry.add_policy::<dyn CompactionChoice, date_tiered::DateTieredKeys>("date-tiered");
    registry.add_policy::<dyn CompactionChoice, fifo::FifoKeys>("fifo");
}

#[cfg(test)]
mod tests {
    use stacksim_core::config::Policy;

    use super::*;

    const LIMITS: CompactionLimits =
        CompactionLimits { min_files: 3, max_files: 4, min_bytes: 10, max_bytes: 1000, ratio: 1.2 };

    #[test]
    fn exploring_takes_the_most_files_then_the_fewest_bytes() {
        let mut policy = exploring::ExploringKeys {}.build(LIMITS).unwrap();
        assert_eq!(policy.choose(&[100, 12, 10, 10], false), Some(1..4));
        assert_eq!(policy.choose(&[12, 11, 10, 10, 10], false), Some(1..5));
        assert_eq!(policy.choose(&[7, 1, 1], false), Some(0..3), "below the minimum size");
        assert_eq!(policy.choose(&[400, 400, 400], false), None, "above the maximum size");
        assert_eq!(policy.choose(&[270, 90, 30, 10], false), None);
        assert_eq!(policy.choose(&[270, 90, 30, 10], true), Some(1..4));
        assert_eq!(policy.choose(&[30, 10, 10, 10], true), Some(1..4), "more files for each byte");
    }

    #[test]
    fn date_tiered_merges_only_within_a_window() {
        let mut policy = date_tiered::DateTieredKeys::default().build(LIMITS).unwrap();
        let hours = |times_s: Vec<f64>| Vec::from_iter(times_s.into_iter().map(|time_s| time_s / 3600.0));
        assert_eq!(hours(policy.window_starts_s(128.0 * 3600.0)), [0.0, 96.0, 120.0, 126.0]);
        let mut choose = |hours: &[f64]| {
            let files = Vec::from_iter(hours.iter().map(|hour| DatedFile { bytes: 10, newest_cell_s: hour * 3600.0 }));
            policy.choose_by_age(&files, 128.0 * 3600.0, false)
        };
        assert_eq!(choose(&[90.0, 100.0, 119.0, 121.0, 125.0, 126.5, 127.0, 127.5]), None);
        assert_eq!(choose(&[90.0, 100.0, 110.0, 119.0, 121.0, 127.0]), Some(1..4));
    }

    #[test]
    fn ratio_starts_at_the_oldest_file_that_is_small_enough() {
        let mut policy = ratio::RatioKeys {}.build(LIMITS).unwrap();
        assert_eq!(policy.choose(&[100, 12, 11, 10, 10, 10], false), Some(1..5));
        assert_eq!(policy.choose(&[270, 90, 30, 10], false), None);
        assert_eq!(policy.choose(&[270, 90, 30, 10], true), Some(1..4));
    }
}
