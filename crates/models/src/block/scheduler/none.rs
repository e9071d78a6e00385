//! In order of arrival.

use std::collections::VecDeque;

use stacksim_core::{
    Time,
    config::{ConfigError, Policy},
};

use super::{Scheduling, Waiting};

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub(super) struct NoneKeys {}

impl Policy<dyn Scheduling> for NoneKeys {
    fn build(self, (): ()) -> Result<Box<dyn Scheduling>, ConfigError> {
        Ok(Box::new(InOrder(VecDeque::new())))
    }
}

struct InOrder(VecDeque<Waiting>);

impl Scheduling for InOrder {
    fn add(&mut self, waiting: Waiting) {
        self.0.push_back(waiting);
    }

    fn next(&mut self, _: Time) -> Option<Waiting> {
        self.0.pop_front()
    }
}
