//! A smaller copy of a system, which reaches the long run sooner.

use crate::{Bytes, Time};

/// A device's buffer may hold at most one part in this many of a miniature's data, unless it does so at full size.
const DATA_PER_BUFFER: u64 = 128;

/// How a layer is to be made smaller. Whatever holds data shrinks by the `divisor`. Whatever serves it, and the rate of
/// requests, stays. Amplification, hit rates and queueing then stay too, and come that many times sooner.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Miniature {
    /// How many times less data each machine holds.
    pub divisor: f64,
    /// The share of a cluster's machines, and of its load, that is simulated.
    pub machine_share: f64,
    /// How many times sooner data is overwritten or deleted. It is 1 where there are only fewer files.
    pub life_divisor: f64,
    /// How many times smaller each file is.
    pub file_divisor: f64,
    /// The usual length, at full size, of the runs of data that are written together and deleted together.
    pub file_bytes: Option<u64>,
    /// About how much data one instance of the layer holds in the miniature, if that is known.
    pub data_bytes: Option<u64>,
    /// Whether the data stays at the first `data_bytes` of a device's addresses.
    pub stays_in_place: bool,
    /// A trace's own reuse does not shrink, so no cache becomes smaller than this.
    pub kept_bytes: u64,
}

impl Default for Miniature {
    fn default() -> Self {
        Self::new(1.0)
    }
}

impl Miniature {
    /// A whole system, with `divisor` times less data.
    pub fn new(divisor: f64) -> Self {
        Self {
            divisor,
            machine_share: 1.0,
            life_divisor: divisor,
            file_divisor: 1.0,
            file_bytes: None,
            data_bytes: None,
            stays_in_place: false,
            kept_bytes: 0,
        }
    }

    /// What a capacity becomes.
    pub fn size(&self, full: Bytes) -> Bytes {
        full.divided(self.divisor)
    }

    /// What a cache becomes.
    pub fn cache(&self, full: Bytes) -> Bytes {
        self.size(full).max(full.min(Bytes(self.kept_bytes)))
    }

    /// What a device's buffer becomes. It serves requests, so it keeps its size for as long as it stays small beside
    /// the data.
    pub fn buffer(&self, full: Bytes) -> Bytes {
        self.data_bytes.map_or(full, |bytes| Bytes(bytes / DATA_PER_BUFFER).clamp(self.cache(full), full))
    }

    /// What a period becomes in which a share of all data is dealt with.
    pub fn period(&self, full: Time) -> Time {
        full.divided(self.divisor)
    }

    /// How many of `all` machines are simulated.
    pub fn machines(&self, all: u32) -> u32 {
        (f64::from(all) * self.machine_share).round() as u32
    }
}

/// A model's answer when it is asked to become a miniature.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shrinking {
    /// It has changed itself.
    Done,
    /// Its [`SCALED_KEYS`](crate::config::Model::SCALED_KEYS) are to be divided, and nothing else.
    ByScaledKeys,
    /// It would no longer behave as the real thing does.
    TooSmall,
}

impl Shrinking {
    /// Done, if it is still large enough or has not shrunk at all.
    pub fn done_if(is_large_enough: bool, miniature: &Miniature) -> Self {
        if is_large_enough || miniature.divisor == 1.0 { Self::Done } else { Self::TooSmall }
    }
}

/// A layer's machines, which are alike, so that a few can stand for all.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct AlikeNodes {
    /// How many there are.
    pub count: u32,
    /// The fewest that behave as they do.
    pub fewest: u32,
}

/// The size of a layer's cache.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct CacheSize {
    /// What it holds.
    pub bytes: u64,
    /// The least that one popular row or address takes in it.
    pub entry_bytes: u64,
    /// How long it keeps data dirty, if it does.
    pub dirty_time: Option<Time>,
}
