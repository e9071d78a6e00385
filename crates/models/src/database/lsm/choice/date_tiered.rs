//! Merges only files of one window of time. Windows grow as they age, so old data is seldom rewritten.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use stacksim_core::{
    Time,
    config::{ConfigError, Policy, require_within},
};

use super::{CompactionChoice, CompactionLimits, DatedFile, exploring::Exploring};

/// The defaults are those of hbase.hstore.compaction.date.tiered.
#[derive(Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub(super) struct DateTieredKeys {
    /// The length of the newest windows (base.window.millis).
    base_window: Time,
    /// How many windows make one of the next length (windows.per.tier).
    windows_per_tier: u32,
    /// The fewest files of the newest window that are merged (incoming.window.min).
    incoming_window_min: u32,
    /// Older windows are left alone, and grow no longer (max.storefile.age.millis). Unlimited if left out.
    max_age: Option<Time>,
}

impl Default for DateTieredKeys {
    fn default() -> Self {
        Self { base_window: Time::from_s(6 * 3600), windows_per_tier: 4, incoming_window_min: 6, max_age: None }
    }
}

impl Policy<dyn CompactionChoice> for DateTieredKeys {
    fn build(self, limits: CompactionLimits) -> Result<Box<dyn CompactionChoice>, ConfigError> {
        require_within("base_window", self.base_window, Time::from_ms(1)..=Time::YEAR * 100)?;
        require_within("windows_per_tier", self.windows_per_tier, 2..=1000)?;
        Ok(Box::new(DateTiered { keys: self, within_window: Exploring(limits) }))
    }
}

struct DateTiered {
    keys: DateTieredKeys,
    within_window: Exploring,
}

impl DateTiered {
    /// The start of each window that is not too old, from the newest on.
    fn windows(&self, now_s: f64) -> impl Iterator<Item = f64> + use<> {
        let (per_tier, base_s) = (f64::from(self.keys.windows_per_tier), self.keys.base_window.s());
        let oldest_s = self.keys.max_age.map_or(f64::MIN, |age| now_s - age.s());
        let earlier = move |&(length_s, number): &(f64, f64)| {
            let grows = number % per_tier == 0.0 && (number - per_tier) * length_s >= oldest_s;
            let window = if grows { (length_s * per_tier, number / per_tier - 1.0) } else { (length_s, number - 1.0) };
            Some(window).filter(|_| number > 0.0 && number * length_s > oldest_s)
        };
        std::iter::successors(Some((base_s, (now_s / base_s).floor())), earlier)
            .map(|(length_s, number)| length_s * number)
    }
}

impl CompactionChoice for DateTiered {
    fn choose(&mut self, file_bytes: &[u64], may_be_stuck: bool) -> Option<Range<usize>> {
        self.within_window.choose(file_bytes, may_be_stuck)
    }

    fn choose_by_age(&mut self, files: &[DatedFile], now_s: f64, may_be_stuck: bool) -> Option<Range<usize>> {
        let mut end = files.len();
        self.windows(now_s).enumerate().find_map(|(age, start_s)| {
            let start = files[..end].partition_point(|file| file.newest_cell_s < start_s);
            let bytes = Vec::from_iter(files[start..std::mem::replace(&mut end, start)].iter().map(|file| file.bytes));
            let is_due = age > 0 || bytes.len() >= self.keys.incoming_window_min as usize;
            let chosen = is_due.then(|| self.choose(&bytes, may_be_stuck))??;
            Some(start + chosen.start..start + chosen.end)
        })
    }

    fn window_starts_s(&self, now_s: f64) -> Vec<f64> {
        let mut starts_s = Vec::from_iter(self.windows(now_s).filter(|&start_s| start_s > 0.0).chain([0.0]));
        starts_s.reverse();
        starts_s
    }
}
