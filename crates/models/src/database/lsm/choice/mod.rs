//! The choice of which files to compact.

mod exploring;
mod ratio;

use std::ops::Range;

use stacksim_core::config::{PolicyFamily, Registry};

/// Picks neighbouring sorted files to merge into one.
pub trait CompactionChoice {
    /// `file_bytes` has the size of each file that may be picked, oldest first. `may_be_stuck` says that the store has
    /// so many files that writes are about to stall.
    fn choose(&mut self, file_bytes: &[u64], may_be_stuck: bool) -> Option<Range<usize>>;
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
    fn ratio_starts_at_the_oldest_file_that_is_small_enough() {
        let mut policy = ratio::RatioKeys {}.build(LIMITS).unwrap();
        assert_eq!(policy.choose(&[100, 12, 11, 10, 10, 10], false), Some(1..5));
        assert_eq!(policy.choose(&[270, 90, 30, 10], false), None);
        assert_eq!(policy.choose(&[270, 90, 30, 10], true), Some(1..4));
    }
}
