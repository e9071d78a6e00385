//! Where gets go: the runs that make up a region's main file, and how popular each is.

use std::ops::Range;

use rand::RngExt;
use rand_distr::StandardNormal;
use stacksim_core::random::{self, Stream};

use super::figures::{POPULARITY_SCALE_BYTES, POPULARITY_TAIL, RUN_MEDIAN_BYTES, RUN_SIGMA};

/// Shares no factor with the number of runs, so it visits each once, and keeps a region's hot runs far apart.
const RUN_STRIDE: u64 = 2531;

pub(super) fn log_normal_bytes(median_bytes: f64, sigma: f64, random: &mut Stream) -> u64 {
    (median_bytes * (sigma * random.sample::<f64, _>(StandardNormal)).exp()).ceil() as u64
}

/// The layout that all main files share. Popularity is computed from a rank, so it takes no memory and no warming up.
pub(super) struct Rows {
    /// Where each run starts, and then where the file ends.
    run_starts: Vec<u64>,
    popularity_scale_runs: f64,
}

impl Rows {
    pub fn new(share: f64, runs: u64, random: &mut Stream) -> Self {
        let (mut run_starts, mut end) = (vec![0], 0);
        for _ in 0..runs {
            end += log_normal_bytes(RUN_MEDIAN_BYTES, RUN_SIGMA, random);
            run_starts.push(end);
        }
        Self { run_starts, popularity_scale_runs: share * POPULARITY_SCALE_BYTES / end as f64 * runs as f64 }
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

    /// One of a machine's `regions`, and the part of its main file that a get reads.
    #[inline]
    pub fn pick(&self, regions: usize, random: &mut Stream) -> (usize, Range<u64>) {
        let colder_share = 1.0 - random.random::<f64>();
        let rank = (self.popularity_scale_runs * (colder_share.powf(-1.0 / POPULARITY_TAIL) - 1.0)) as u64;
        // Ranks are dealt to the regions in turn. The few beyond the last run wrap round.
        let (region, rank_in_region) = (rank % regions as u64, rank / regions as u64 % self.runs());
        let run = (random::mix(region).wrapping_add(rank_in_region * RUN_STRIDE) % self.runs()) as usize;
        (region as usize, self.run_starts[run]..self.run_starts[run + 1])
    }
}
