//! Keeps out the pages that only certain activities have used.

use std::ops::Range;

use stacksim_core::{
    Time,
    config::{ConfigError, OneOrMany, Policy},
};

use super::{Admission, AdmissionSetup};

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub(super) struct Activity {
    exclude: OneOrMany,
}

impl Default for Activity {
    fn default() -> Self {
        Self { exclude: OneOrMany(vec!["compaction".into()]) }
    }
}

impl Policy<dyn Admission> for Activity {
    fn build(self, _: AdmissionSetup) -> Result<Box<dyn Admission>, ConfigError> {
        Ok(Box::new(self))
    }
}

impl Admission for Activity {
    fn admits(&mut self, _: Time, _: u64, _: Range<u64>) -> bool {
        true
    }

    fn bars(&self, activity: &str) -> bool {
        self.exclude.0.iter().any(|excluded| excluded.eq_ignore_ascii_case(activity))
    }
}
