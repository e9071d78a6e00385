//! The choice of which evicted pages are worth writing to flash.

mod activity;
mod all;
mod budget;
mod probability;
mod reused;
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

    /// The same with all that is known, which is what caches call. An object is offered as its key's page 0.
    fn admits_offer(&mut self, offer: &Offer<'_>) -> bool {
        self.admits(offer.now, offer.object, offer.pages.clone())
    }

    /// A page that only such activities have used is not offered at all.
    fn bars(&self, _activity: &str) -> bool {
        false
    }
}

/// What memory has evicted.
#[non_exhaustive]
pub struct Offer<'a> {
    /// The simulated time.
    pub now: Time,
    /// The file, or the key.
    pub object: u64,
    /// Its pages.
    pub pages: Range<u64>,
    /// What flash would have to write.
    pub bytes: u64,
    /// The gets that found it in memory. A cache of pages does not count them.
    pub hits: Option<u32>,
    /// The activity of the request that brought it in, which a trace can give. A cache of pages has [`Admission::bars`] for that.
    pub hint: Option<&'a str>,
}

/// What a new policy is told.
#[non_exhaustive]
pub struct AdmissionSetup {
    /// The pages that the flash holds.
    pub capacity_pages: u64,
    /// The size of each.
    pub page_bytes: u64,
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
    registry.add_policy::<dyn Admission, reused::Reused>("reused");
    registry.add_policy::<dyn Admission, activity::Activity>("activity");
    registry.add_policy::<dyn Admission, budget::BudgetKeys>("budget");
}
