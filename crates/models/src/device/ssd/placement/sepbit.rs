//! SepBIT (Wang et al., FAST '22): guesses when a page will be overwritten from how long its last copy lived, or from its age.

use rustc_hash::FxHashMap;
use stacksim_core::config::{ConfigError, Policy};

use super::{Placement, Write};

const SHORT_LIVED: u8 = 0;
const LONG_LIVED: u8 = 1;
const SURVIVORS: u8 = 2;
/// Other moved pages have three streams, which part at these multiples of the threshold.
const AGE_STEPS: [f64; 2] = [4.0, 16.0];
/// The threshold is the mean life of this many blocks of short-lived pages.
const SAMPLED_BLOCKS: u32 = 16;

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub(super) struct SepBitKeys {}

impl Policy<dyn Placement> for SepBitKeys {
    fn build(self, _: u8) -> Result<Box<dyn Placement>, ConfigError> {
        Ok(Box::new(SepBit { written_at: FxHashMap::default(), threshold: f64::INFINITY, sample: (0, 0) }))
    }
}

struct SepBit {
    /// By page, when the host last wrote it.
    written_at: FxHashMap<u64, u64>,
    threshold: f64,
    /// The blocks since the threshold was set, and the sum of their lives.
    sample: (u32, u64),
}

impl Placement for SepBit {
    fn streams(&self) -> u8 {
        SURVIVORS + 2 + AGE_STEPS.len() as u8
    }

    fn place(&mut self, write: Write) -> u8 {
        let age = self.written_at.get(&write.page).map_or(f64::INFINITY, |&then| (write.now - then) as f64);
        match write.moved_from {
            None => {
                self.written_at.extend((write.page..write.page + write.pages).map(|page| (page, write.now)));
                if age < self.threshold { SHORT_LIVED } else { LONG_LIVED }
            }
            Some(SHORT_LIVED) if age.is_finite() => SURVIVORS,
            Some(_) => SURVIVORS + 1 + AGE_STEPS.iter().filter(|&&step| age >= step * self.threshold).count() as u8,
        }
    }

    fn collected(&mut self, stream: u8, age: u64) {
        if stream == SHORT_LIVED {
            self.sample = (self.sample.0 + 1, self.sample.1 + age);
        }
        if self.sample.0 == SAMPLED_BLOCKS {
            self.threshold = std::mem::take(&mut self.sample).1 as f64 / f64::from(SAMPLED_BLOCKS);
        }
    }
}
