//! A cache of objects, in memory and on flash, as CacheLib is.

mod buckets;
mod flash;
mod layer;
mod log;
mod memory;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Bytes, CacheSize, Demand, Interface, Miniature, Share, Shrinking, Time,
    config::{Built, ConfigError, IdleKeys, Model, OneOrMany, PolicyChoice, SideStack, Site, require, require_within},
};

use super::{Admission, Eviction};

/// With fewer of the workload's objects in memory than this, a miniature's misses would be those of another cache.
const MIN_SHRUNK_OBJECTS: u64 = 512;
/// A miniature's regions shrink until its log has this many, but hold at least this many objects.
const MIN_SHRUNK_REGIONS: u64 = 256;
const MIN_REGION_OBJECTS: u64 = 64;

/// A cache of whole objects of any size, in memory and optionally on flash. A get that misses goes to the layer below.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct ObjectCache {
    /// The bytes of objects that memory holds.
    size: Bytes,
    /// Which object memory evicts next.
    policy: PolicyChoice<dyn Eviction>,
    /// The memory that each object takes beside its key and value.
    object_overhead: Bytes,
    /// How long after it was put or fetched an object expires. Left out, none does.
    ttl: Option<Time>,
    /// Whether a get that misses brings its object in. Turn it off for a trace that has the put after each miss.
    fills_on_miss: bool,
    /// The layers, top to bottom, of the flash that takes what memory evicts.
    flash: OneOrMany,
    /// The share of that flash which it uses.
    flash_share: Share,
    /// Which evicted objects are written to flash.
    flash_admission: PolicyChoice<dyn Admission>,
    /// Objects up to this size go to hashed buckets (CacheLib's BigHash), and larger ones to a log (its BlockCache).
    small_object_limit: Bytes,
    /// The share of the flash that the buckets take.
    bucket_share: Share,
    /// A bucket, which is read and written whole for each object that enters it.
    bucket_size: Bytes,
    /// The log is written, and evicted from its oldest end, in regions of this size.
    region_size: Bytes,
    /// With this many bytes of writes under way, flash takes no more objects. The default is an estimate.
    flash_backlog: Bytes,
}

impl Default for ObjectCache {
    fn default() -> Self {
        Self {
            size: Bytes::gib(1),
            policy: PolicyChoice::named("lru"),
            object_overhead: Bytes(0),
            ttl: None,
            fills_on_miss: true,
            flash: OneOrMany::default(),
            flash_share: Share::new(1.0),
            flash_admission: PolicyChoice::named("all"),
            small_object_limit: Bytes::kib(2),
            bucket_share: Share::new(0.04),
            bucket_size: Bytes::kib(4),
            region_size: Bytes::mib(16),
            flash_backlog: Bytes::mib(64),
        }
    }
}

impl Model for ObjectCache {
    const TAKES: &'static [Interface] = &[Interface::KeyValue];

    fn gives(taken: Interface) -> Option<Interface> {
        Some(taken)
    }

    fn resolve(&mut self, _: &Demand) -> Result<(), ConfigError> {
        require_within("size", self.size, Bytes(0)..=Bytes(1 << 56))?;
        require_within("object_overhead", self.object_overhead, Bytes(0)..=Bytes::mib(1))?;
        require_within("bucket_size", self.bucket_size, Bytes(512)..=Bytes::mib(1))?;
        require_within("region_size", self.region_size, Bytes::kib(4)..=Bytes::gib(4))?;
        require(self.ttl != Some(Time::ZERO), "ttl", "must be longer than 0 s; leave it out for none")?;
        let message = format!("must be at most `bucket_size` ({})", self.bucket_size);
        require(self.small_object_limit <= self.bucket_size, "small_object_limit", message)
    }

    fn side_stacks(&self) -> Vec<SideStack> {
        SideStack::if_any("flash", &self.flash)
    }

    fn priced_bytes(&self) -> Option<u64> {
        Some(self.size.0)
    }

    fn idle_keys(&self) -> Vec<IdleKeys> {
        let keys = &[
            "flash_share",
            "flash_admission",
            "small_object_limit",
            "bucket_share",
            "bucket_size",
            "region_size",
            "flash_backlog",
        ];
        vec![IdleKeys::when(self.flash.0.is_empty(), "it has no `flash`", keys)]
    }

    fn cache_size(&self) -> Option<CacheSize> {
        Some(CacheSize { bytes: self.size.0, entry_bytes: 1, dirty_time: None })
    }

    fn shrink(&mut self, demand: &Demand, miniature: &mut Miniature) -> Shrinking {
        let object_bytes = demand.preload.map_or(1024, |rows| rows.key_bytes + rows.value_bytes).max(1);
        let is_empty = self.size.0 == 0;
        (self.size, self.ttl) = (miniature.cache(self.size), self.ttl.map(|ttl| miniature.period(ttl)));
        Shrinking::done_if(is_empty || self.size.0 >= MIN_SHRUNK_OBJECTS * object_bytes, miniature)
    }

    fn build(&self, site: &mut Site<'_>) -> Result<Built, ConfigError> {
        let shape = site.children()[0].1;
        Ok(Built::new(layer::Objects::new(self, site)?, shape))
    }
}

impl ObjectCache {
    /// The size of the regions of a log of `log_bytes`.
    fn region_bytes(&self, log_bytes: u64, miniature: Option<Miniature>) -> u64 {
        let least = (log_bytes / MIN_SHRUNK_REGIONS).max(MIN_REGION_OBJECTS * self.bucket_size.0).next_power_of_two();
        if miniature.is_some_and(|miniature| miniature.divisor > 1.0) {
            self.region_size.0.min(least)
        } else {
            self.region_size.0
        }
    }
}
