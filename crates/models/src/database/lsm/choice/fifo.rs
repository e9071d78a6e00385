//! Nothing is ever merged. Files go when their cells have expired.

use std::ops::Range;

use stacksim_core::config::{ConfigError, Policy};

use super::{CompactionChoice, CompactionLimits};

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub(super) struct FifoKeys {}

impl Policy<dyn CompactionChoice> for FifoKeys {
    fn build(self, _: CompactionLimits) -> Result<Box<dyn CompactionChoice>, ConfigError> {
        Ok(Box::new(self))
    }
}

impl CompactionChoice for FifoKeys {
    fn choose(&mut self, _: &[u64], _: bool) -> Option<Range<usize>> {
        None
    }

    fn rewrites(&self) -> bool {
        false
    }
}
