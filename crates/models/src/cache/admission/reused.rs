//! Admits the objects that were hit while they were in memory, unless they are large.

use std::ops::Range;

use stacksim_core::{
    Bytes, Time,
    config::{ConfigError, Policy},
};

use super::{Admission, AdmissionSetup, Offer};

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub(super) struct Reused {
    /// The hits that an object needs. A cache of pages counts none, and goes by the size alone.
    min_hits: u32,
    /// The most that is admitted at once. Unlimited if left out.
    max_size: Option<Bytes>,
}

impl Default for Reused {
    fn default() -> Self {
        Self { min_hits: 1, max_size: None }
    }
}

impl Policy<dyn Admission> for Reused {
    fn build(self, _: AdmissionSetup) -> Result<Box<dyn Admission>, ConfigError> {
        Ok(Box::new(self))
    }
}

impl Admission for Reused {
    fn admits(&mut self, _: Time, _: u64, _: Range<u64>) -> bool {
        true
    }

    fn admits_offer(&mut self, offer: &Offer<'_>) -> bool {
        offer.hits.is_none_or(|hits| hits >= self.min_hits) && self.max_size.is_none_or(|most| offer.bytes <= most.0)
    }
}
