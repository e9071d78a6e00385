//! Any nodes, as for a writer outside a cluster of one rack.

use stacksim_core::{
    config::{ConfigError, Policy},
    random::Stream,
};

use super::{Placement, Wanted};

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub(super) struct Random {}

impl Policy<dyn Placement> for Random {
    fn build(self, (): ()) -> Result<Box<dyn Placement>, ConfigError> {
        Ok(Box::new(self))
    }
}

impl Placement for Random {
    fn choose(&mut self, wanted: &Wanted<'_>, random: &mut Stream) -> Option<u16> {
        wanted.pick(random, |_| true)
    }
}
