//! Which of a set of addresses or keys each generated request goes to.

use rand::{Rng, RngExt};
use rand_distr::Zipf;
use stacksim_core::{
    config::{ConfigError, require_within},
    random::{Permutation, Stream},
};

use super::popularity::Merging;

/// A miniature has at least this many addresses or keys.
pub(super) const MIN_SHRUNK_ITEMS: u64 = 1024;

/// What a miniature's addresses or keys stand for.
#[derive(Debug, Clone, Copy)]
pub(super) struct Shrunk {
    /// How many there are at full size.
    pub full_count: u64,
    /// See [`Merging::new`].
    pub merged_gap: f64,
}

/// YCSB's constant.
pub(super) const DEFAULT_ZIPF_EXPONENT: f64 = 0.99;

pub(super) fn check_zipf_exponent(exponent: f64) -> Result<(), ConfigError> {
    require_within("zipf_exponent", exponent, 0.0..=10.0)
}

/// It is no error, since a sweep may vary `pattern` beside it.
pub(super) fn idle_exponent_warning(exponent: f64, is_skewed: bool) -> Option<String> {
    (!is_skewed && exponent != DEFAULT_ZIPF_EXPONENT)
        .then(|| "`zipf_exponent` changes nothing with this `pattern`. Set that to \"zipf\" to use it.".into())
}

/// Picks indexes below a count.
pub(super) enum Picker {
    Uniform {
        count: u64,
    },
    Sequential {
        count: u64,
        next: u64,
    },
    /// Each stream has `steps` places that lie `stride` apart, and the indexes between them.
    Streams {
        streams: u64,
        stride: u64,
        steps: u64,
        picked: u64,
    },
    /// A share of the indexes, which are scattered, gets a share of the picks: evenly, or falling off exponentially.
    Skewed {
        count: u64,
        is_gradual: bool,
        hot_share: f64,
        hot_request_share: f64,
        scatter: Permutation,
    },
    /// The popular indexes are scattered, not side by side.
    Zipf {
        ranks: Zipf<f64>,
        count: u64,
        merging: Option<Merging>,
        scatter: Permutation,
    },
}

impl Picker {
    pub fn zipf(count: u64, exponent: f64, shrunk: Option<Shrunk>, random: &mut Stream) -> Self {
        let shrunk = shrunk.filter(|shrunk| shrunk.full_count > count);
        let full_count = shrunk.map_or(count, |shrunk| shrunk.full_count);
        let ranks = Zipf::new(full_count as f64, exponent).expect("the count and the exponent have been checked");
        let merging = shrunk.map(|shrunk| Merging::new(full_count, count, exponent, shrunk.merged_gap));
        Self::Zipf { ranks, count, merging, scatter: Permutation::new(count, random.next_u64()) }
    }

    #[inline]
    pub fn pick(&mut self, random: &mut Stream) -> u64 {
        match self {
            Self::Uniform { count } => random.random_range(0..*count),
            Self::Sequential { count, next } => std::mem::replace(next, (*next + 1) % *count),
            Self::Streams { streams, stride, steps, picked } => {
                let (stream, turn) = (*picked % *streams, *picked / *streams);
                *picked += 1;
                (stream * *steps + turn % *steps) * *stride + turn / *steps % *stride
            }
            Self::Skewed { count, is_gradual, hot_share, hot_request_share, scatter } => {
                let (draw, hot, picks) =
                    (random.random::<f64>(), *hot_share, hot_request_share.clamp(1e-9, 1.0 - 1e-9));
                let place = if *is_gradual {
                    // As in YCSB, a draw beyond the last key does not count.
                    let decay = (1.0 - picks).ln() / hot;
                    (draw * decay.exp_m1()).ln_1p() / decay
                } else if draw < picks {
                    draw / picks * hot
                } else {
                    hot + (draw - picks) / (1.0 - picks) * (1.0 - hot)
                };
                scatter.forward(((place * *count as f64) as u64).min(*count - 1))
            }
            Self::Zipf { ranks, count, merging, scatter } => {
                let rank = (random.sample(*ranks) as u64).saturating_sub(1);
                scatter.forward(merging.as_ref().map_or(rank, |merging| merging.item_of(rank)).min(*count - 1))
            }
        }
    }
}
