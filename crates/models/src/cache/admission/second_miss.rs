//! Admits pages that have been offered before, and so have missed at least twice.

use std::ops::Range;

use stacksim_core::{
    Time,
    config::{ConfigError, Policy, require_within},
};

use super::{Admission, AdmissionSetup};
use crate::{
    cache::{MAX_PAGES, eviction::Ghosts},
    shared::length,
};

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub(super) struct SecondMissKeys {
    /// The pages that are remembered, as a multiple of those that the flash holds.
    history: f64,
}

impl Default for SecondMissKeys {
    fn default() -> Self {
        Self { history: 1.0 }
    }
}

impl Policy<dyn Admission> for SecondMissKeys {
    fn build(self, setup: AdmissionSetup) -> Result<Box<dyn Admission>, ConfigError> {
        require_within("history", self.history, 0.001..=100.0)?;
        let pages = (self.history * setup.capacity_pages as f64).ceil() as u64;
        Ok(Box::new(SecondMiss(Ghosts::new(pages.min(MAX_PAGES)))))
    }
}

struct SecondMiss(Ghosts);

impl Admission for SecondMiss {
    fn admits(&mut self, _: Time, object: u64, pages: Range<u64>) -> bool {
        let known = pages.clone().filter(|&page| self.0.take((object, page))).count() as u64;
        pages.clone().for_each(|page| self.0.add((object, page)));
        2 * known > length(&pages)
    }
}
