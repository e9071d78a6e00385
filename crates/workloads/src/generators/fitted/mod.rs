//! Plays the profile that `stacksim trace fit` learnt of a trace.

mod requests;

use std::{io::Read, path::Path};

use requests::Requests;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Bytes, Demand, Interface, Miniature, Pace, Time, Workload,
    config::{ConfigError, Keys, require, require_within, to_keys},
    long_run::{Guess, Nature, Ongoing, Rhythm, Setting, Sizes, Tempo},
};
use stacksim_traces::{Capacity, FittedProfile, MAX_ADDRESS, MAX_BLOCK_REQUEST, Pool, Timing, open_text};
use xxhash_rust::xxh3::xxh3_128;

use super::{
    FolderOf, Generator,
    arrivals::{self, Arrivals, Bursts, Load},
};
use crate::source::Source;

const MAX_PROFILE_BYTES: u64 = 4 << 20;
/// A miniature's addresses hold at least this many requests of the mean size, and its caches this many.
const MIN_SPANNED_REQUESTS: f64 = 16_384.0;
const MIN_CACHED_REQUESTS: f64 = 512.0;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Fitted {
    /// The file that `stacksim trace fit` wrote.
    profile: String,
    /// The fewest requests that a long run measures. With a `warmup` of your own it is all of them, that included. Left
    /// out it is the trace's number, up to a million.
    requests: Option<u64>,
    /// Multiplies the data and its addresses, as if there were that many such volumes. It leaves the rate as it is.
    scale: f64,
    /// Requests a second. Left out it is the trace's mean, and for a trace without times the loop is closed at `depth`.
    rate: Option<f64>,
    /// The addresses, from 0, that they go to. Left out it is the trace's, or the stack's capacity if that is less.
    span: Option<Bytes>,
    #[serde(skip)]
    learnt: FittedProfile,
    #[serde(skip)]
    bursts: Option<Bursts>,
    #[serde(skip)]
    digest: u128,
}

impl Default for Fitted {
    fn default() -> Self {
        let (profile, learnt) = Default::default();
        Self { profile, requests: None, scale: 1.0, rate: None, span: None, learnt, bursts: None, digest: 0 }
    }
}

impl Generator for Fitted {
    fn resolve(&mut self) -> Result<(), ConfigError> {
        require(!self.profile.is_empty(), "profile", "must name a file that `stacksim trace fit` wrote")?;
        require_within("scale", self.scale, 1e-6..=1e6)
    }

    fn load(&mut self, folder_of: FolderOf<'_>) -> Result<(), ConfigError> {
        let path = folder_of("profile").join(&self.profile);
        self.read(&path).map_err(|cause| ConfigError::new("profile", format!("{}: {cause}", path.display())))?;
        self.rate = self.rate.or(self.learnt.rate);
        let requests = *self.requests.get_or_insert(self.learnt.requests.clamp(1, 1_000_000));
        self.offered().check(requests)
    }
}

impl Fitted {
    fn read(&mut self, path: &Path) -> Result<(), String> {
        let mut text = String::new();
        let read = open_text(path).and_then(|file| file.take(MAX_PROFILE_BYTES).read_to_string(&mut text));
        read.map_err(|error| format!("cannot be read: {error}"))?;
        self.learnt = toml::from_str(&text).map_err(|error: toml::de::Error| {
            let line = text[..error.span().map_or(0, |span| span.start)].matches('\n').count() + 1;
            format!("line {line}: it is not a profile: {}", error.message())
        })?;
        let FittedProfile { format, bursts, pools, new_data_decay, .. } = &self.learnt;
        if *format > FittedProfile::FORMAT {
            return Err(format!("its format is {format}: use a newer stacksim"));
        }
        if !(0.0..=1.0).contains(new_data_decay) {
            return Err("new_data_decay must be from 0 to 1".into());
        }
        self.bursts =
            bursts.clone().map(serde_json::from_value).transpose().map_err(|error| format!("bursts: {error}"))?;
        self.digest = xxh3_128(format!("{:?}", self.learnt).as_bytes());
        let is_possible = |pool: &Pool| {
            let mut sizes = pool.request_bytes.into_iter().chain([pool.touched_bytes]);
            [pool.share, pool.read_share].iter().all(|share| (0.0..=1.0).contains(share))
                && sizes.all(|bytes| (1..=2 * MAX_BLOCK_REQUEST.0).contains(&bytes))
                && (1..=65_536).contains(&pool.run)
        };
        match pools.iter().position(|pool| !is_possible(pool)) {
            Some(index) => Err(format!("pool {} has a share, size or run that is impossible", index + 1)),
            None if pools.iter().all(|pool| pool.share == 0.0) => Err("it has no requests".into()),
            None => Ok(()),
        }
    }

    fn offered(&self) -> Load<'_> {
        let daily = self.learnt.daily.as_deref();
        Load { arrivals: Arrivals::Poisson, rate_per_s: self.rate, daily, bursts: self.bursts }
    }

    fn span_bytes(&self) -> u64 {
        self.span.map_or(0, |span| span.0)
    }
}

impl Source for Fitted {
    fn demand(&self) -> Demand {
        Demand::new(Interface::Block)
    }

    fn timing(&self) -> Timing {
        arrivals::timing(self.rate)
    }

    fn rhythm(&self) -> Rhythm {
        self.offered().rhythm(1)
    }

    fn requests(&self) -> Option<u64> {
        self.requests
    }

    fn fit(&mut self, capacity: Option<Capacity<'_>>) -> Result<(), ConfigError> {
        let pools = &self.learnt.pools;
        let reused_bytes =
            pools.iter().filter_map(|pool| pool.data_bytes).map(|bytes| bytes as f64).sum::<f64>() * self.scale;
        let least = Bytes((reused_bytes as u64).max(pools.iter().map(requests::slot_bytes).max().unwrap_or(0)));
        let (own, most) = (
            Bytes((self.learnt.span_bytes as f64 * self.scale) as u64),
            capacity.map_or(MAX_ADDRESS, |own| Bytes(own.bytes)),
        );
        let layer = capacity.map_or("", |own| own.layer);
        require(least <= most, "scale", format!("the data that comes back takes {least}, and {layer} holds {most}"))?;
        require_within("span", *self.span.get_or_insert(own.clamp(least, most)), least..=most)
    }

    fn reach_bytes(&self) -> u64 {
        self.span_bytes()
    }

    fn start(&self, seed: u64) -> Box<dyn Workload + '_> {
        let requests = self.requests.unwrap_or(0);
        Box::new(Requests::new(self, requests, self.scale, self.span_bytes(), Tempo::default(), Guess::Likely, seed))
    }

    fn ongoing(&self) -> Option<&dyn Ongoing> {
        Some(self)
    }

    fn keys(&self) -> Keys {
        to_keys(self)
    }

    fn digest(&self) -> u128 {
        self.digest
    }
}

impl Ongoing for Fitted {
    fn nature(&self, _: &Sizes, _: Time) -> Nature {
        let is_guessed = self.learnt.pools.iter().any(|pool| pool.data_bytes.is_none());
        Nature { is_guessed, ..Nature::steady(Pace::Timed, self.requests.unwrap_or(0)) }
    }

    fn shrink(&self, miniature: &mut Miniature, stack: &Sizes) -> Option<Demand> {
        let span_bytes = miniature.size(self.span?).0;
        (miniature.data_bytes, miniature.stays_in_place) = (Some(span_bytes), true);
        let mean_bytes: f64 = self.learnt.pools.iter().map(|pool| pool.share * pool.touched_bytes as f64).sum();
        let holds = |bytes: u64, requests: f64| bytes as f64 / miniature.divisor >= requests * mean_bytes;
        let is_large_enough = holds(self.span_bytes(), MIN_SPANNED_REQUESTS)
            && stack.caches.iter().all(|cache| cache.bytes == 0 || holds(cache.bytes, MIN_CACHED_REQUESTS));
        (miniature.divisor == 1.0 || is_large_enough).then(|| self.demand())
    }

    fn start(&self, seed: u64, setting: &Setting) -> Box<dyn Workload + '_> {
        let span_bytes =
            setting.miniature.size(Bytes(self.span_bytes())).0.min(setting.capacity_bytes.unwrap_or(u64::MAX));
        let scale = self.scale / setting.miniature.divisor;
        Box::new(Requests::new(self, u64::MAX, scale, span_bytes, setting.tempo, setting.guess, seed))
    }
}
