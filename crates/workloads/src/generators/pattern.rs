//! Which of a set of addresses or keys each generated request goes to.

use rand::{Rng, RngExt};
use rand_distr::Zipf;
use stacksim_core::{
    Share, Time,
    config::{ConfigError, require, require_within},
    random::{Permutation, Stream, mix},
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

/// Of Zipf's ranks, this share shift one by one. The others are about equally cold, and shift together.
const ZIPF_HEAD_SHARE: f64 = 0.1;

pub(super) fn check_popularity_life(life: Option<Time>, is_skewed: bool, has_rate: bool) -> Result<(), ConfigError> {
    let Some(life) = life else { return Ok(()) };
    require(is_skewed, "popularity_life", "needs a `pattern` in which some data is popular, such as \"zipf\"")?;
    require(has_rate, "popularity_life", "needs a `rate`")?;
    require_within("popularity_life", life, Time::from_ms(1)..=Time::YEAR * 100)
}

/// Takes ranks of popularity to indexes that lie anywhere.
pub(super) struct Scatter {
    order: Permutation,
    count: u64,
    /// After this long a rank passes to another index. Each rank of the head does so at its own moment.
    life: Option<Time>,
    head_ranks: u64,
}

impl Scatter {
    fn new(count: u64, life: Option<Time>, head_share: f64, random: &mut Stream) -> Self {
        let head_ranks = (count as f64 * head_share).ceil() as u64;
        Self { order: Permutation::new(count, random.next_u64()), count, life, head_ranks }
    }

    #[inline]
    fn index_of(&self, rank: u64, now: Time) -> u64 {
        let rank = rank.min(self.count - 1);
        let Some(life) = self.life else { return self.order.forward(rank) };
        let phase = if rank < self.head_ranks { mix(!rank) as f64 / u64::MAX as f64 } else { 0.0 };
        self.order.forward((rank + mix((now.s() / life.s() + phase) as u64) % self.count) % self.count)
    }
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
        scatter: Scatter,
    },
    /// The popular indexes are scattered, not side by side.
    Zipf {
        ranks: Zipf<f64>,
        merging: Option<Merging>,
        scatter: Scatter,
    },
}

impl Picker {
    pub fn zipf(count: u64, exponent: f64, shrunk: Option<Shrunk>, life: Option<Time>, random: &mut Stream) -> Self {
        let shrunk = shrunk.filter(|shrunk| shrunk.full_count > count);
        let full_count = shrunk.map_or(count, |shrunk| shrunk.full_count);
        let ranks = Zipf::new(full_count as f64, exponent).expect("the count and the exponent have been checked");
        let merging = shrunk.map(|shrunk| Merging::new(full_count, count, exponent, shrunk.merged_gap));
        Self::Zipf { ranks, merging, scatter: Scatter::new(count, life, ZIPF_HEAD_SHARE, random) }
    }

    /// `shares` are those of the data that is hot, and of the picks that go to it.
    pub fn skewed(count: u64, is_gradual: bool, shares: [Share; 2], life: Option<Time>, random: &mut Stream) -> Self {
        let [hot_share, hot_request_share] = shares.map(Share::get);
        let scatter = Scatter::new(count, life, hot_share, random);
        Self::Skewed { count, is_gradual, hot_share, hot_request_share, scatter }
    }

    #[inline]
    pub fn pick(&mut self, random: &mut Stream, now: Time) -> u64 {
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
                scatter.index_of((place * *count as f64) as u64, now)
            }
            Self::Zipf { ranks, merging, scatter } => {
                let rank = (random.sample(*ranks) as u64).saturating_sub(1);
                scatter.index_of(merging.as_ref().map_or(rank, |merging| merging.item_of(rank)), now)
            }
        }
    }
}
