//! Admits a share of the runs, at random.

use std::ops::Range;

use rand::RngExt;
use stacksim_core::{
    Share, Time,
    config::{ConfigError, Policy},
    random::Stream,
};

use super::{Admission, AdmissionSetup};

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub(super) struct ProbabilityKeys {
    probability: Share,
}

impl Default for ProbabilityKeys {
    fn default() -> Self {
        Self { probability: Share::new(0.5) }
    }
}

impl Policy<dyn Admission> for ProbabilityKeys {
    fn build(self, setup: AdmissionSetup) -> Result<Box<dyn Admission>, ConfigError> {
        Ok(Box::new(Probability { share: self.probability, random: setup.random }))
    }
}

struct Probability {
    share: Share,
    random: Stream,
}

impl Admission for Probability {
    fn admits(&mut self, _: Time, _: u64, _: Range<u64>) -> bool {
        self.random.random_bool(self.share.get())
    }
}
