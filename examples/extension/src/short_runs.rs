//! An admission policy that leaves long runs of pages to the disk, which reads them quickly.

use std::ops::Range;

use stacksim_core::{
    Time,
    config::{ConfigError, Policy, require_within},
};
use stacksim_models::cache::{Admission, AdmissionSetup};

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct ShortRuns {
    /// The longest run of neighbouring pages that goes to flash.
    max_pages: u64,
}

impl Default for ShortRuns {
    fn default() -> Self {
        Self { max_pages: 4 }
    }
}

impl Policy<dyn Admission> for ShortRuns {
    fn build(self, _: AdmissionSetup) -> Result<Box<dyn Admission>, ConfigError> {
        require_within("max_pages", self.max_pages, 1..=16)?;
        Ok(Box::new(self))
    }
}

impl Admission for ShortRuns {
    fn admits(&mut self, _: Time, _: u64, pages: Range<u64>) -> bool {
        pages.end - pages.start <= self.max_pages
    }
}
