//! Admits everything.

use std::ops::Range;

use stacksim_core::{
    Time,
    config::{ConfigError, Policy},
};

use super::{Admission, AdmissionSetup};

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub(super) struct All {}

impl Policy<dyn Admission> for All {
    fn build(self, _: AdmissionSetup) -> Result<Box<dyn Admission>, ConfigError> {
        Ok(Box::new(self))
    }
}

impl Admission for All {
    fn admits(&mut self, _: Time, _: u64, _: Range<u64>) -> bool {
        true
    }
}
