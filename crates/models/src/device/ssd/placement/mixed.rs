//! The host and collection write to the same blocks.

use stacksim_core::config::{ConfigError, Policy};

use super::{Placement, Write};

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub(super) struct Mixed {}

impl Policy<dyn Placement> for Mixed {
    fn build(self, _: u8) -> Result<Box<dyn Placement>, ConfigError> {
        Ok(Box::new(self))
    }
}

impl Placement for Mixed {
    fn streams(&self) -> u8 {
        1
    }

    fn place(&mut self, _: Write) -> u8 {
        0
    }
}
