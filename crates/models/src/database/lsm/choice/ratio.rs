//! HBase's older policy: starts at the oldest file that is not much larger than those after it.

use std::ops::Range;

use stacksim_core::config::{ConfigError, Policy};

use super::{CompactionChoice, CompactionLimits};

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub(super) struct RatioKeys {}

impl Policy<dyn CompactionChoice> for RatioKeys {
    fn build(self, limits: CompactionLimits) -> Result<Box<dyn CompactionChoice>, ConfigError> {
        Ok(Box::new(Ratio(limits)))
    }
}

struct Ratio(CompactionLimits);

impl CompactionChoice for Ratio {
    fn choose(&mut self, file_bytes: &[u64], may_be_stuck: bool) -> Option<Range<usize>> {
        let limits = self.0;
        let last_start = file_bytes.len().checked_sub(limits.min_files)?;
        let run_from = |start: usize| start..file_bytes.len().min(start + limits.max_files);
        let qualifying = (0..=last_start).map(run_from).find(|run| {
            let (oldest, newer) = (file_bytes[run.start], file_bytes[run.start + 1..run.end].iter().sum::<u64>());
            oldest <= limits.max_bytes && (oldest <= limits.min_bytes || oldest as f64 <= newer as f64 * limits.ratio)
        });
        qualifying.or(may_be_stuck.then(|| run_from(last_start)))
    }
}
