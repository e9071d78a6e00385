//! W-TinyLFU (Einziger et al., 2017): what leaves a small window replaces an item only if it has been used more often.

use hashlink::LinkedHashMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use stacksim_core::{
    Share,
    config::{ConfigError, Policy},
};

use super::{Eviction, KeyEviction, TierSetup};

/// Counts stop here, and are halved after this many uses for each item held.
const MAX_COUNT: u8 = 15;
const SAMPLE_PER_ITEM: usize = 10;
const PROTECTED_SHARE: f64 = 0.8;

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub(super) struct TinyLfuKeys {
    /// The share of the cache that new items pass through.
    window_share: Share,
}

impl Default for TinyLfuKeys {
    fn default() -> Self {
        Self { window_share: Share::new(0.01) }
    }
}

impl Policy<dyn Eviction> for TinyLfuKeys {
    fn build(self, TierSetup { capacity_pages, .. }: TierSetup) -> Result<Box<dyn Eviction>, ConfigError> {
        let window_limit = self.window_share.of(capacity_pages);
        let protected_limit = (PROTECTED_SHARE * (capacity_pages - window_limit) as f64) as u64;
        Ok(TinyLfu { window_limit, protected_limit, ..TinyLfu::default() }.into_eviction(capacity_pages))
    }
}

/// Keys and their sizes, from the least recently used.
#[derive(Default)]
struct Segment {
    sizes: LinkedHashMap<u64, u64, FxBuildHasher>,
    total: u64,
}

impl Segment {
    fn push(&mut self, key: u64, size: u64) {
        self.sizes.insert(key, size);
        self.total += size;
    }

    fn take(&mut self, key: u64) -> Option<u64> {
        self.sizes.remove(&key).inspect(|size| self.total -= size)
    }

    fn oldest(&self) -> Option<u64> {
        self.sizes.front().map(|entry| *entry.0)
    }

    fn pass_oldest_to(&mut self, other: &mut Self) {
        if let Some((key, size)) = self.sizes.pop_front() {
            self.total -= size;
            other.push(key, size);
        }
    }
}

#[derive(Default)]
struct TinyLfu {
    window: Segment,
    probation: Segment,
    protected: Segment,
    window_limit: u64,
    protected_limit: u64,
    /// They are exact, where a real cache keeps a sketch.
    counts: FxHashMap<u64, u8>,
    counted: usize,
    /// What left the window last, and has yet to beat a victim.
    newcomers: Vec<u64>,
}

impl TinyLfu {
    fn count(&mut self, key: u64) {
        let count = self.counts.entry(key).or_default();
        (*count, self.counted) = ((*count + 1).min(MAX_COUNT), self.counted + 1);
        let items = self.window.sizes.len() + self.probation.sizes.len() + self.protected.sizes.len();
        if self.counted > SAMPLE_PER_ITEM * items.max(16) {
            self.counts.values_mut().for_each(|count| *count /= 2);
            self.counts.retain(|_, count| *count > 0);
            self.counted /= 2;
        }
    }
}

impl KeyEviction for TinyLfu {
    fn hit(&mut self, key: u64, size: u64) {
        self.count(key);
        if self.window.sizes.to_back(&key).is_none() && self.protected.sizes.to_back(&key).is_none() {
            self.probation.take(key);
            self.protected.push(key, size);
            while self.protected.total > self.protected_limit {
                self.protected.pass_oldest_to(&mut self.probation);
            }
        }
    }

    fn insert(&mut self, key: u64, size: u64) {
        self.count(key);
        self.window.push(key, size);
        self.newcomers.clear();
        while self.window.total > self.window_limit {
            self.newcomers.extend(self.window.oldest());
            self.window.pass_oldest_to(&mut self.probation);
        }
    }

    fn evict(&mut self) -> u64 {
        let oldest = [&self.probation, &self.protected, &self.window]
            .into_iter()
            .find_map(Segment::oldest)
            .expect("a full cache has items");
        self.newcomers.retain(|key| self.probation.sizes.contains_key(key));
        let loser =
            self.newcomers.last().copied().filter(|newcomer| self.counts.get(newcomer) <= self.counts.get(&oldest));
        let victim = loser.unwrap_or(oldest);
        self.remove(victim);
        victim
    }

    fn remove(&mut self, key: u64) {
        [&mut self.probation, &mut self.protected, &mut self.window].into_iter().find_map(|segment| segment.take(key));
    }
}
