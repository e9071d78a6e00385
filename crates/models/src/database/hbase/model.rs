//! Checks HBase's settings, and says what a stack must know of them.

use stacksim_core::{
    AlikeNodes, Bytes, CacheSize, Demand, Interface, Miniature, Nodes, Shape, Shrinking, Time,
    config::{Built, ConfigError, IdleKeys, Model, SideStack, Site, require, require_within},
};

use super::{Encoding, HBase, SplitPolicy, format, layer, miniature};
use crate::database::lsm::{BucketCache, FamilyKey, family_keys, of_each_family};

const MAX_REGIONS: u32 = 1_000_000;
const MAX_SIZE: Bytes = Bytes::gib(1 << 20);

/// What a family's descriptor can set. The other keys are the table's or the servers'.
const FAMILY_KEYS: &[FamilyKey<HBase>] = family_keys![
    column_size,
    versions,
    ttl,
    blocking_store_files,
    compaction_policy,
    compaction_min,
    compaction_max,
    compaction_min_size,
    compaction_max_size,
    compaction_ratio,
    major_compaction_period,
    major_compaction_jitter,
    block_size,
    compression_ratio,
    compression_rate,
    data_block_encoding,
    shared_key_size,
    bloom_filter,
    bloom_error_rate,
];

impl HBase {
    fn check_ranges(&self) -> Result<(), ConfigError> {
        for (key, count, range) in [
            ("servers", self.server_count(), 1..=10_000),
            ("regions", self.regions.unwrap_or(1), 1..=MAX_REGIONS),
            ("versions", self.versions, 1..=u32::MAX),
            ("memstore_block_multiplier", self.memstore_block_multiplier, 1..=1000),
            ("flush_threads", self.flush_threads, 1..=1000),
            ("blocking_store_files", self.blocking_store_files, 1..=u32::MAX),
            ("wal_syncers", self.wal_syncers, 1..=1000),
            ("compaction_min", self.compaction_min, 2..=1000),
            ("compaction_max", self.compaction_max, 2..=1000),
            ("compaction_small_threads", self.compaction_small_threads, 1..=1000),
            ("compaction_large_threads", self.compaction_large_threads, 1..=1000),
            ("stream_window", self.stream_window, 1..=1000),
        ] {
            require_within(key, count, range)?;
        }
        let least_bucket_cache = Bytes(BucketCache::least_bytes());
        for (key, size, range) in [
            ("column_size", self.column_size.unwrap_or(Bytes(1)), Bytes(1)..=Bytes::mib(1)),
            ("heap_size", self.heap_size, Bytes::kib(1)..=MAX_SIZE),
            ("memstore_flush_size", self.memstore_flush_size, Bytes::kib(1)..=Bytes::gib(1024)),
            ("wal_roll_size", self.wal_roll_size, Bytes::kib(1)..=MAX_SIZE),
            ("region_max_size", self.region_max_size, Bytes::kib(16)..=Bytes(u64::MAX)),
            ("block_size", self.block_size, Bytes::kib(1)..=Bytes::mib(16)),
            ("stream_request_size", self.stream_request_size, Bytes::kib(1)..=Bytes::gib(1)),
            ("bucket_cache_size", self.bucket_cache_size.unwrap_or(MAX_SIZE), least_bucket_cache..=MAX_SIZE),
        ] {
            require_within(key, size, range)?;
        }
        for (key, time) in [
            ("call_time", self.call_time),
            ("put_time", self.put_time),
            ("get_time", self.get_time),
            ("session_timeout", self.session_timeout),
        ] {
            require_within(key, time, Time::ZERO..=Time::DAY)?;
        }
        require_within("ttl", self.ttl.unwrap_or(Time::DAY), Time::from_ms(1)..=Time::YEAR * 100)?;
        require_within("blocking_wait", self.blocking_wait, Time::ZERO..=Time::YEAR)?;
        require_within("major_compaction_period", self.major_compaction_period, Time::ZERO..=Time::YEAR * 100)?;
        require_within("wal_retention", self.wal_retention, Time::ZERO..=Time::YEAR)?;
        require_within("file_retention", self.file_retention, Time::ZERO..=Time::YEAR)?;
        require_within("compaction_ratio", self.compaction_ratio, 0.0..=1e6)?;
        require_within("compression_ratio", self.compression_ratio, 1.0..=100.0)?;
        require_within("bloom_error_rate", self.bloom_error_rate.get(), 1e-9..=0.5)?;
        require_within("tracked_keys", self.tracked_keys, 1000..=1 << 40)?;
        let message = format!("is above `compaction_max` ({}), so nothing would be compacted", self.compaction_max);
        require(self.compaction_min <= self.compaction_max, "compaction_min", message)
    }

    fn check_servers(&self) -> Result<(), ConfigError> {
        let is_ordered =
            self.compaction_throughput_lower.bytes_per_s() <= self.compaction_throughput_higher.bytes_per_s();
        require(is_ordered, "compaction_throughput_lower", "is above `compaction_throughput_higher`")?;
        require(self.global_memstore_bytes() > 0, "global_memstore_share", "leaves no room for memstores")?;
        let fits = self.global_memstore_share.get() + self.block_cache_share.get() <= 0.8 + 1e-9;
        require(fits, "block_cache_share", "with `global_memstore_share` it exceeds 0.8, which HBase refuses too")?;
        require(self.wal_roll_period > Time::ZERO, "wal_roll_period", "must be above zero")?;
        require(self.max_logs != Some(0), "max_logs", "must be above zero")
    }
}

impl Model for HBase {
    const TAKES: &'static [Interface] = &[Interface::KeyValue];

    fn gives(_: Interface) -> Option<Interface> {
        Some(Interface::File)
    }

    fn resolve(&mut self, demand: &Demand) -> Result<(), ConfigError> {
        self.cluster_nodes = demand.cluster_nodes;
        let servers = *self.servers.get_or_insert(demand.cluster_nodes.unwrap_or(1));
        self.regions.get_or_insert(if self.split_policy == SplitPolicy::Disabled { 1 } else { servers });
        self.check_ranges().and_then(|()| self.check_servers())?;
        self.max_logs.get_or_insert((2 * self.global_memstore_bytes() / self.wal_roll_size.0).max(32));
        self.compaction_large_size
            .get_or_insert(Bytes(2 * u64::from(self.compaction_max) * self.memstore_flush_size.0));
        self.of_families = of_each_family(self, &self.families, FAMILY_KEYS, demand, |own, rows| {
            own.column_size.get_or_insert(Bytes(rows.family.name.len().max(1) as u64 + 1));
            own.rows = rows;
            own.check_ranges()
        })?;
        if let [only] = &self.of_families[..] {
            self.column_size = self.column_size.or(only.column_size);
        }
        let plain_bytes =
            self.of_families.iter().map(|own| own.rows.preloaded_count() as f64 * format::preloaded_bytes(own) as f64);
        let message = format!("the preloaded rows need more than {MAX_REGIONS} regions: raise it, or preload fewer");
        let fits = plain_bytes.sum::<f64>() < (1u64 << 56) as f64 && self.initial_regions() <= MAX_REGIONS.into();
        require(fits, "region_max_size", message)
    }

    fn demand_below(&self, demand: &Demand) -> Demand {
        let mut below = demand.clone();
        (below.nodes, below.preload, below.stored_bytes) = (self.server_count(), None, self.preloaded_bytes(1));
        below
    }

    fn side_stacks(&self) -> Vec<SideStack> {
        SideStack::if_any("bucket_cache", &self.bucket_cache)
    }

    fn side_layout(&self) -> (Interface, u32) {
        (Interface::Block, self.server_count())
    }

    fn drops_old_data(&self) -> bool {
        self.of_families.iter().all(|own| own.ttl.is_some())
    }

    fn idle_keys(&self) -> Vec<IdleKeys> {
        let none = |has: &dyn Fn(&Self) -> bool| !self.of_families.iter().any(has);
        vec![
            IdleKeys::when(none(&|own| own.bloom_filter), "`bloom_filter` is false", &["bloom_error_rate"]),
            IdleKeys::when(
                none(&|own| own.major_compaction_period > Time::ZERO),
                "`major_compaction_period` is 0",
                &["major_compaction_jitter"],
            ),
            IdleKeys::when(
                self.split_policy == SplitPolicy::Disabled,
                "`split_policy` is \"disabled\"",
                &["region_max_size", "region_max_size_jitter"],
            ),
            IdleKeys::when(
                none(&|own| own.data_block_encoding != Encoding::None),
                "it has no `data_block_encoding`",
                &["shared_key_size"],
            ),
        ]
    }

    fn shrink(&mut self, demand: &Demand, miniature: &mut Miniature) -> Shrinking {
        miniature::shrink(self, demand, miniature)
    }

    fn nodes(&self) -> Option<Nodes> {
        Some(Nodes::new(self.server_count(), self.session_timeout))
    }

    fn alike_nodes(&self) -> Option<AlikeNodes> {
        (self.initial_regions() >= self.server_count().into())
            .then_some(AlikeNodes { count: self.server_count(), fewest: 1 })
    }

    fn cache_size(&self) -> Option<CacheSize> {
        let off_heap = self.bucket_cache_size.filter(|_| self.bucket_cache.0.is_empty());
        let server_bytes = off_heap.map_or(self.block_cache_share.of(self.heap_size.0), |size| size.0);
        let bytes = server_bytes.saturating_mul(self.server_count().into());
        Some(CacheSize { bytes, entry_bytes: self.block_size.0, dirty_time: None })
    }

    fn build(&self, site: &mut Site<'_>) -> Result<Built, ConfigError> {
        let shape = Shape { queue_depth: site.children()[0].1.queue_depth, ..Shape::default() };
        Ok(Built::new(layer::Cluster::new(self, site)?, shape))
    }
}
