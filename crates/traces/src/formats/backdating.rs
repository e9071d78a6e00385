//! Keeps calls that are logged when they return from being dated further back than a file can be put in order.

use std::collections::VecDeque;

use stacksim_core::Time;

use crate::record::Record;

/// Within the 4,096 places that the reader allows.
const MAX_PLACES: usize = 4000;

#[derive(Default)]
pub(super) struct Backdating {
    /// The latest time so far, as it was after each of the last requests.
    latest: VecDeque<Time>,
}

impl Backdating {
    pub fn limit(&mut self, new: &mut [Record]) {
        for record in new {
            if self.latest.len() == MAX_PLACES {
                record.time = record.time.max(self.latest.pop_front().unwrap_or_default());
            }
            self.latest.push_back(record.time.max(self.latest()));
        }
    }

    pub fn latest(&self) -> Time {
        self.latest.back().copied().unwrap_or_default()
    }
}
