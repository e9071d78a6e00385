//! Admits no faster than a number of drive writes a day.

use std::ops::Range;

use stacksim_core::{
    Time,
    config::{ConfigError, Policy, require_within},
};

use super::{Admission, AdmissionSetup, Offer};
use crate::{cache::directory::CHUNK_PAGES, shared::length};

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub(super) struct BudgetKeys {
    drive_writes_per_day: f64,
    /// How long unused budget is kept.
    burst: Time,
}

impl Default for BudgetKeys {
    fn default() -> Self {
        Self { drive_writes_per_day: 3.0, burst: Time::from_s(600) }
    }
}

impl Policy<dyn Admission> for BudgetKeys {
    fn build(self, setup: AdmissionSetup) -> Result<Box<dyn Admission>, ConfigError> {
        require_within("drive_writes_per_day", self.drive_writes_per_day, 0.0..=1e9)?;
        let pages_per_s = self.drive_writes_per_day * setup.capacity_pages as f64 / Time::DAY.s();
        let most_pages = (pages_per_s * self.burst.s()).max(2.0 * CHUNK_PAGES as f64);
        Ok(Box::new(Budget {
            pages_per_s,
            most_pages,
            saved_pages: 0.0,
            counted_until: Time::ZERO,
            page_bytes: setup.page_bytes as f64,
        }))
    }
}

struct Budget {
    pages_per_s: f64,
    most_pages: f64,
    saved_pages: f64,
    counted_until: Time,
    page_bytes: f64,
}

impl Admission for Budget {
    fn admits(&mut self, now: Time, _: u64, pages: Range<u64>) -> bool {
        self.spend(now, length(&pages) as f64)
    }

    fn admits_offer(&mut self, offer: &Offer<'_>) -> bool {
        self.spend(offer.now, offer.bytes as f64 / self.page_bytes)
    }
}

impl Budget {
    fn spend(&mut self, now: Time, pages: f64) -> bool {
        let earned_pages = (now - std::mem::replace(&mut self.counted_until, now)).s() * self.pages_per_s;
        self.saved_pages = (self.saved_pages + earned_pages).min(self.most_pages);
        let is_affordable = self.saved_pages >= pages;
        self.saved_pages -= if is_affordable { pages } else { 0.0 };
        is_affordable
    }
}
