//! Where gets go: the runs that make up a region's main file, and how popular each is.

use std::ops::Range;

use rand::RngExt;
use rand_distr::StandardNormal;
use stacksim_core::{
    Time,
    random::{self, Stream},
};

use super::figures::{BURST_REQUESTS, POPULARITY_SCALE_BYTES, POPULARITY_TAIL, RUN_MEDIAN_BYTES, RUN_SIGMA};

/// Steps of this share of a file spread a mailbox's runs evenly over it, and so over as many disks in any miniature.
const GOLDEN_SHARE: f64 = 0.618;

pub(super) fn log_normal_bytes(median_bytes: f64, sigma: f64, random: &mut Stream) -> u64 {
    (median_bytes * (sigma * random.sample::<f64, _>(StandardNormal)).exp()).ceil() as u64
}

/// The layout that all main files share. Popularity is computed from a rank, so it takes no memory and no warming up.
pub(super) struct Rows {
    /// Where each run starts, and then where the file ends.
    run_starts: Vec<u64>,
    popularity_scale_runs: f64,
    life: Time,
}

impl Rows {
    pub fn new(share: f64, life: Time, runs: u64, random: &mut Stream) -> Self {
        let (mut run_starts, mut end) = (vec![0], 0);
        for _ in 0..runs {
            end += log_normal_bytes(RUN_MEDIAN_BYTES, RUN_SIGMA, random);
            run_starts.push(end);
        }
        Self { run_starts, life, popularity_scale_runs: share * POPULARITY_SCALE_BYTES / end as f64 * runs as f64 }
    }

    fn runs(&self) -> u64 {
        self.run_starts.len() as u64 - 1
    }

    pub fn file_bytes(&self) -> u64 {
        self.run_starts[self.runs() as usize]
    }

    pub fn mean_run_bytes(&self) -> f64 {
        self.file_bytes() as f64 / self.runs() as f64
    }

    /// One of a machine's `regions`, and the parts of its main file that make up the mailbox that is read `now`.
    #[inline]
    pub fn pick(&self, regions: usize, now: Time, random: &mut Stream) -> (usize, impl Iterator<Item = Range<u64>>) {
        let colder_share = 1.0 - random.random::<f64>();
        let colder_runs = self.popularity_scale_runs * (colder_share.powf(-1.0 / POPULARITY_TAIL) - 1.0);
        let place = random::mix(colder_runs as u64 / BURST_REQUESTS);
        // Each place changes hands at a moment of its own.
        let term = (now.ns() + place % self.life.ns()) / self.life.ns();
        let mailbox = random::mix(place.wrapping_add(term));
        let first = mailbox / regions as u64 % self.runs();
        // An odd stride visits each of a power of two of runs once.
        let stride = (GOLDEN_SHARE * self.runs() as f64) as u64 | 1;
        let runs = (first..first + BURST_REQUESTS).map(move |run| (run * stride % self.runs()) as usize);
        ((mailbox % regions as u64) as usize, runs.map(|run| self.run_starts[run]..self.run_starts[run + 1]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mailbox_lies_in_every_quarter_of_a_file_of_any_size() {
        let mut random = random::stream(1, "rows");
        for runs in [256, 512, 1024, 2048, 4096] {
            let (rows, mut quarters) = (Rows::new(1.0, Time::DAY, runs, &mut random), [0; 4]);
            let mailbox = rows.pick(1, Time::ZERO, &mut random).1;
            mailbox.for_each(|run| quarters[(4 * run.start / rows.file_bytes()) as usize] += 1);
            assert!(quarters.iter().all(|count| (1..=4).contains(count)), "{runs} runs: {quarters:?}");
        }
    }
}
