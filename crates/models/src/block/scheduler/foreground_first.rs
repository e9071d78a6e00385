//! What a client waits for goes before flushes, compactions and write-back.

use std::collections::VecDeque;

use stacksim_core::{
    Flags, Time,
    config::{ConfigError, Policy},
};

use super::{Scheduling, Waiting};

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub(super) struct ForegroundFirstKeys {
    /// A background request that has waited this long goes next (Linux's prio_aging_expire).
    max_wait: Time,
}

impl Default for ForegroundFirstKeys {
    fn default() -> Self {
        Self { max_wait: Time::from_s(10) }
    }
}

impl Policy<dyn Scheduling> for ForegroundFirstKeys {
    fn build(self, (): ()) -> Result<Box<dyn Scheduling>, ConfigError> {
        Ok(Box::new(ForegroundFirst {
            foreground: VecDeque::new(),
            background: VecDeque::new(),
            max_wait: self.max_wait,
        }))
    }
}

struct ForegroundFirst {
    foreground: VecDeque<Waiting>,
    background: VecDeque<Waiting>,
    max_wait: Time,
}

impl Scheduling for ForegroundFirst {
    fn add(&mut self, waiting: Waiting) {
        let is_background = waiting.request.flags.contains(Flags::BACKGROUND);
        (if is_background { &mut self.background } else { &mut self.foreground }).push_back(waiting);
    }

    fn next(&mut self, now: Time) -> Option<Waiting> {
        let is_overdue = self.background.front().is_some_and(|oldest| now - oldest.since >= self.max_wait);
        (if is_overdue || self.foreground.is_empty() { &mut self.background } else { &mut self.foreground }).pop_front()
    }
}
