//! The choice of which evicted pages are worth writing to flash.

mod activity;
mod all;
mod budget;
mod probability;
mod second_miss;

use std::ops::Range;

use stacksim_core::{
    Time,
    config::{PolicyFamily, Registry},
    random::Stream,
};

/// Guards the flash tier of one cache.
pub trait Admission {
    /// Whether to write neighbouring pages, at most 16, that memory has evicted.
    fn admits(&mut self, now: Time, object: u64, pages: Range<u64>) -> bool;

    /// A page that only such activities have used is not offered at all.
    fn bars(&self, _activity: &str) -> bool {
        false
    }
}

/// What a new policy is told.
#[non_exhaustive]
pub struct AdmissionSetup {
    /// The pages that the flash holds.
    pub capacity_pages: u64,
    /// The cache's own random numbers.
    pub random: Stream,
}

impl PolicyFamily for dyn Admission {
    const NAME: &'static str = "admission policy";
    type Setup = AdmissionSetup;
}

pub(super) fn register(registry: &mut Registry) {
    registry.add_policy::<dyn Admission, all::All>("all");
    registry.add_policy::<dyn Admission, probability::ProbabilityKeys>("probability");
    registry.add_policy::<dyn Admission, second_miss::SecondMissKeys>("second-miss");
    registry.add_policy::<dyn Admission, activity::Activity>("activity");
    registry.add_policy::<dyn Admission, budget::BudgetKeys>("budget");
}
