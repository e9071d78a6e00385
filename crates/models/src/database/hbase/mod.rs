//! HBase: one table with one column family, over region servers.

mod format;
mod layer;
mod miniature;
mod region;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    AlikeNodes, Bandwidth, Bytes, CacheSize, Demand, Flags, Interface, Miniature, Nodes, Preload, Shape, Share,
    Shrinking, Time,
    config::{Built, ConfigError, IdleKeys, Model, PolicyChoice, Site, require, require_within},
};

use super::{CompactionChoice, CompactionLimits, lsm::merge_time};

const MAX_REGIONS: u32 = 1_000_000;
const MAX_SIZE: Bytes = Bytes::gib(1 << 20);

/// An HBase table with one column family. Defaults are those of HBase 2, unless they say otherwise.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct HBase {
    /// The region servers. Each runs on the node of the same number. Left out, there is one on each node of `hdfs`, or else one.
    servers: Option<u32>,
    /// The regions that the table starts with, over all servers. They divide the keys evenly. Left out, there is one on each server, or only one if the table never splits.
    regions: Option<u32>,
    /// The length of the family's name plus the qualifier. The default is one letter each.
    column_size: Bytes,
    /// Each server's Java heap. The default is an estimate.
    heap_size: Bytes,
    /// The heap that a memstore takes before it is flushed (hbase.hregion.memstore.flush.size).
    memstore_flush_size: Bytes,
    /// A region's writes stall at this many times the flush size (hbase.hregion.memstore.block.multiplier).
    memstore_block_multiplier: u32,
    /// The age of its oldest edit at which a memstore is flushed; 0 s for never
    /// (hbase.regionserver.optionalcacheflushinterval).
    memstore_flush_interval: Time,
    /// The share of the heap in memstores at which a server's writes stall (hbase.regionserver.global.memstore.size).
    global_memstore_share: Share,
    /// The share of that limit at which the largest memstore is flushed
    /// (hbase.regionserver.global.memstore.size.lower.limit).
    global_memstore_lower_limit: Share,
    /// The flushes that a server runs at once (hbase.hstore.flusher.count).
    flush_threads: u32,
    /// With more files than this, a region's flushes wait for a compaction (hbase.hstore.blockingStoreFiles).
    blocking_store_files: u32,
    /// The longest that they wait (hbase.hstore.blockingWaitTime).
    blocking_wait: Time,
    /// `hflush` waits until every replica has an edit, and `hsync` until it is on their disks (hbase.wal.hsync).
    wal_sync: WalSync,
    /// `fan-out` sends to all replicas at once, as `asyncfs` does, and `pipeline` from one to the next
    /// (hbase.wal.provider).
    wal_writer: WalWriter,
    /// The syncs that a server has under way before later edits share one. The default is the pipelined writer's
    /// (hbase.regionserver.hlog.syncer.count), and an estimate for the other.
    wal_syncers: u32,
    /// The size at which a new log is begun (hbase.regionserver.hlog.blocksize times
    /// hbase.regionserver.logroll.multiplier).
    wal_roll_size: Bytes,
    /// The age at which a new log is begun (hbase.regionserver.logroll.period).
    wal_roll_period: Time,
    /// With more old logs than this, the regions that need the oldest are flushed (hbase.regionserver.maxlogs). Left
    /// out, it is enough for twice the global memstore limit, and at least 32.
    max_logs: Option<u64>,
    /// How long a log is kept once its edits have been flushed (hbase.master.logcleaner.ttl).
    wal_retention: Time,
    /// How long a file is kept once it has been compacted (hbase.master.hfilecleaner.ttl, and half of
    /// hbase.hfile.compaction.discharger.interval).
    file_retention: Time,
    /// Whether compactions have the page cache forget what they read and write
    /// (hbase.regionserver.compaction.drop.cache).
    compaction_drops_cache: bool,
    /// Whether it checks its blocks itself, and so reads none of HDFS's checksums (hbase.regionserver.checksum.verify).
    verifies_checksums: bool,
    /// Which files a minor compaction takes (hbase.hstore.defaultengine.compactionpolicy.class).
    compaction_policy: PolicyChoice<dyn CompactionChoice>,
    /// The fewest files in a minor compaction (hbase.hstore.compaction.min).
    compaction_min: u32,
    /// The most files in a compaction (hbase.hstore.compaction.max).
    compaction_max: u32,
    /// Below this size the ratio does not apply (hbase.hstore.compaction.min.size).
    compaction_min_size: Bytes,
    /// The largest minor compaction (hbase.hstore.compaction.max.size). Unlimited if left out.
    compaction_max_size: Option<Bytes>,
    /// How many times larger a file may be than the others of its compaction together (hbase.hstore.compaction.ratio).
    compaction_ratio: f64,
    /// A server's threads for small compactions (hbase.regionserver.thread.compaction.small).
    compaction_small_threads: u32,
    /// Its threads for large ones, which take small ones when idle (hbase.regionserver.thread.compaction.large).
    compaction_large_threads: u32,
    /// The size above which a compaction is large (hbase.regionserver.thread.compaction.throttle). Left out, it is
    /// twice `compaction_max` times `memstore_flush_size`.
    compaction_large_size: Option<Bytes>,
    /// What a server's compactions may write while its stores have few files
    /// (hbase.hstore.compaction.throughput.lower.bound).
    compaction_throughput_lower: Bandwidth,
    /// The same when a store has `blocking_store_files`; beyond that there is no limit
    /// (hbase.hstore.compaction.throughput.higher.bound).
    compaction_throughput_higher: Bandwidth,
    /// The age of its oldest file at which a region is compacted whole; 0 s for never (hbase.hregion.majorcompaction).
    major_compaction_period: Time,
    /// The share by which that age varies, either way (hbase.hregion.majorcompaction.jitter).
    major_compaction_jitter: Share,
    /// The size of its files at which a region splits (hbase.hregion.max.filesize).
    region_max_size: Bytes,
    /// The share of that size over which regions' limits are spread (hbase.hregion.max.filesize.jitter).
    region_max_size_jitter: Share,
    /// `constant` splits at `region_max_size`. `stepping` also splits a server's only region at
    /// twice the flush size. `disabled` never splits (hbase.regionserver.region.split.policy).
    split_policy: SplitPolicy,
    /// The cells in a block of a file, before compression (the family's BLOCKSIZE).
    block_size: Bytes,
    /// How many times smaller data blocks are on disk. The default is no compression.
    compression_ratio: f64,
    /// Whether files have a Bloom filter of their rows (the family's BLOOMFILTER).
    bloom_filter: bool,
    /// How often a full filter is wrong (io.storefile.bloom.error.rate).
    bloom_error_rate: Share,
    /// The share of the heap that caches blocks (hfile.block.cache.size).
    block_cache_share: Share,
    /// A get of a `row` reads every file that may hold it. A get of a `column` stops at the newest version.
    get_scope: GetScope,
    /// The size of a flush's or compaction's reads and writes. The default is an estimate.
    stream_request_size: Bytes,
    /// How many reads, and how many writes, each has in flight. The default is an estimate.
    stream_window: u32,
    /// A server's processor time for each call from a client, besides its rows. The default is an estimate.
    call_time: Time,
    /// Its processor time for each put or delete, besides the bytes. The default was measured with batches of puts.
    put_time: Time,
    /// The same for each get or scan. The default was measured with batches of cached gets.
    get_time: Time,
    /// The rows and blocks that one core copies and checks. The default is an estimate.
    cpu_rate: Bandwidth,
    /// The input that one core flushes, compacts or replays. The default is an estimate.
    merge_rate: Bandwidth,
    /// What one core compresses, if `compression_ratio` is above 1. The default was measured with LZ4.
    compression_rate: Bandwidth,
    /// How long a server whose machine has stopped goes unnoticed (zookeeper.session.timeout).
    session_timeout: Time,
    /// The simulator's own limit on the keys that it remembers. Beyond it, the largest files keep a sample.
    tracked_keys: u64,
    #[serde(skip)]
    preload: Option<Preload>,
    #[serde(skip)]
    cluster_nodes: Option<u32>,
    /// hbase.server.thread.wakefrequency
    #[serde(skip)]
    wake_period: Time,
    /// That times hbase.server.compactchecker.interval.multiplier.
    #[serde(skip)]
    compaction_check_period: Time,
    /// How many times smaller a miniature's files are.
    #[serde(skip)]
    file_divisor: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum WalSync {
    Hflush,
    Hsync,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum WalWriter {
    FanOut,
    Pipeline,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum SplitPolicy {
    Constant,
    Stepping,
    Disabled,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum GetScope {
    Row,
    Column,
}

impl Default for HBase {
    fn default() -> Self {
        let rate = |text: &str| text.parse().expect("it is a bandwidth");
        Self {
            servers: None,
            regions: None,
            column_size: Bytes(2),
            heap_size: Bytes::gib(16),
            memstore_flush_size: Bytes::mib(128),
            memstore_block_multiplier: 4,
            memstore_flush_interval: Time::from_s(3600),
            global_memstore_share: Share::new(0.4),
            global_memstore_lower_limit: Share::new(0.95),
            flush_threads: 2,
            blocking_store_files: 16,
            blocking_wait: Time::from_s(90),
            wal_sync: WalSync::Hflush,
            wal_writer: WalWriter::FanOut,
            wal_syncers: 5,
            wal_roll_size: Bytes::mib(128),
            wal_roll_period: Time::from_s(3600),
            max_logs: None,
            wal_retention: Time::from_s(600),
            file_retention: Time::from_s(360),
            compaction_drops_cache: true,
            verifies_checksums: true,
            compaction_policy: PolicyChoice::named("exploring"),
            compaction_min: 3,
            compaction_max: 10,
            compaction_min_size: Bytes::mib(128),
            compaction_max_size: None,
            compaction_ratio: 1.2,
            compaction_small_threads: 1,
            compaction_large_threads: 1,
            compaction_large_size: None,
            compaction_throughput_lower: rate("50 MiB/s"),
            compaction_throughput_higher: rate("100 MiB/s"),
            major_compaction_period: Time::DAY * 7,
            major_compaction_jitter: Share::new(0.5),
            region_max_size: Bytes::gib(10),
            region_max_size_jitter: Share::new(0.25),
            split_policy: SplitPolicy::Stepping,
            block_size: Bytes::kib(64),
            compression_ratio: 1.0,
            bloom_filter: true,
            bloom_error_rate: Share::new(0.01),
            block_cache_share: Share::new(0.4),
            get_scope: GetScope::Row,
            stream_request_size: Bytes::mib(1),
            stream_window: 4,
            call_time: Time::from_us(100),
            put_time: Time::from_us(42),
            get_time: Time::from_us(27),
            cpu_rate: Bandwidth::mb_per_s(1000),
            merge_rate: Bandwidth::mb_per_s(200),
            compression_rate: Bandwidth::mb_per_s(800),
            session_timeout: Time::from_s(90),
            tracked_keys: 8_000_000,
            preload: None,
            cluster_nodes: None,
            wake_period: Time::from_s(10),
            compaction_check_period: Time::from_s(10_000),
            file_divisor: 1.0,
        }
    }
}

impl HBase {
    fn server_count(&self) -> u32 {
        self.servers.unwrap_or(1)
    }

    fn read_flags(&self) -> Flags {
        if self.verifies_checksums { Flags::OWN_CHECKSUMS } else { Flags::NONE }
    }

    fn merge_time(&self, input_bytes: u64, output_bytes: u64) -> Time {
        merge_time([input_bytes, output_bytes], self.compression_ratio, [self.merge_rate, self.compression_rate])
    }

    /// The size at which a region splits, if its server has `regions`. `place` is its own within the jitter, from 0 to 1.
    fn split_bytes(&self, regions: u64, place: f64) -> u64 {
        match self.split_policy {
            SplitPolicy::Disabled => u64::MAX,
            SplitPolicy::Stepping if regions <= 1 => (2 * self.memstore_flush_size.0).min(self.region_max_size.0),
            _ => (self.region_max_size.0 as f64 * (1.0 + self.region_max_size_jitter.get() * (place - 0.5))) as u64,
        }
    }

    /// Before compression.
    fn preloaded_bytes(&self) -> u64 {
        self.preload.map_or(0, |rows| rows.rows.saturating_mul(format::preloaded_bytes(self, &rows)))
    }

    fn global_memstore_bytes(&self) -> u64 {
        self.global_memstore_share.of(self.heap_size.0)
    }

    fn compaction_limits(&self) -> CompactionLimits {
        CompactionLimits {
            min_files: self.compaction_min as usize,
            max_files: self.compaction_max as usize,
            min_bytes: self.compaction_min_size.0,
            max_bytes: self.compaction_max_size.map_or(u64::MAX, |size| size.0),
            ratio: self.compaction_ratio,
        }
    }

    /// A preloaded table has split, as often as it would have while it was loaded.
    fn initial_regions(&self) -> u64 {
        let mut regions = u64::from(self.regions.unwrap_or(1));
        let Some(preload) = self.preload else { return regions };
        let is_too_few = |regions: u64| {
            let layout = format::Layout::preloaded(self, &preload, preload.rows.div_ceil(regions));
            regions < preload.rows
                && layout.file_bytes() > self.split_bytes(regions.div_ceil(self.server_count().into()), 0.5)
        };
        while is_too_few(regions) {
            regions *= 2;
        }
        regions
    }

    fn check_ranges(&self) -> Result<(), ConfigError> {
        for (key, count, range) in [
            ("servers", self.server_count(), 1..=10_000),
            ("regions", self.regions.unwrap_or(1), 1..=MAX_REGIONS),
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
        for (key, size, range) in [
            ("column_size", self.column_size, Bytes(1)..=Bytes::mib(1)),
            ("heap_size", self.heap_size, Bytes::kib(1)..=MAX_SIZE),
            ("memstore_flush_size", self.memstore_flush_size, Bytes::kib(1)..=Bytes::gib(1024)),
            ("wal_roll_size", self.wal_roll_size, Bytes::kib(1)..=MAX_SIZE),
            ("region_max_size", self.region_max_size, Bytes::kib(16)..=Bytes(u64::MAX)),
            ("block_size", self.block_size, Bytes::kib(1)..=Bytes::mib(16)),
            ("stream_request_size", self.stream_request_size, Bytes::kib(1)..=Bytes::gib(1)),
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
        require_within("blocking_wait", self.blocking_wait, Time::ZERO..=Time::YEAR)?;
        require_within("major_compaction_period", self.major_compaction_period, Time::ZERO..=Time::YEAR * 100)?;
        require_within("wal_retention", self.wal_retention, Time::ZERO..=Time::YEAR)?;
        require_within("file_retention", self.file_retention, Time::ZERO..=Time::YEAR)?;
        require_within("compaction_ratio", self.compaction_ratio, 0.0..=1e6)?;
        require_within("compression_ratio", self.compression_ratio, 1.0..=100.0)?;
        require_within("bloom_error_rate", self.bloom_error_rate.get(), 1e-9..=0.5)?;
        require_within("tracked_keys", self.tracked_keys, 1000..=1 << 40)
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
        self.check_ranges()?;
        let message = format!("is above `compaction_max` ({}), so nothing would be compacted", self.compaction_max);
        require(self.compaction_min <= self.compaction_max, "compaction_min", message)?;
        let is_ordered =
            self.compaction_throughput_lower.bytes_per_s() <= self.compaction_throughput_higher.bytes_per_s();
        require(is_ordered, "compaction_throughput_lower", "is above `compaction_throughput_higher`")?;
        require(self.global_memstore_bytes() > 0, "global_memstore_share", "leaves no room for memstores")?;
        let fits = self.global_memstore_share.get() + self.block_cache_share.get() <= 0.8 + 1e-9;
        require(fits, "block_cache_share", "with `global_memstore_share` it exceeds 0.8, which HBase refuses too")?;
        require(self.wal_roll_period > Time::ZERO, "wal_roll_period", "must be above zero")?;
        require(self.max_logs != Some(0), "max_logs", "must be above zero")?;
        self.max_logs.get_or_insert((2 * self.global_memstore_bytes() / self.wal_roll_size.0).max(32));
        self.compaction_large_size
            .get_or_insert(Bytes(2 * u64::from(self.compaction_max) * self.memstore_flush_size.0));

        self.preload = demand.preload.filter(|preload| preload.rows > 0);
        let message = format!("the preloaded rows need more than {MAX_REGIONS} regions: raise it, or preload fewer");
        require(
            self.preloaded_bytes() < 1 << 60 && self.initial_regions() <= MAX_REGIONS.into(),
            "region_max_size",
            message,
        )
    }

    fn demand_below(&self, demand: &Demand) -> Demand {
        let mut below = demand.clone();
        (below.nodes, below.preload) = (self.server_count(), None);
        below.stored_bytes = (self.preloaded_bytes() as f64 / self.compression_ratio) as u64;
        below
    }

    fn idle_keys(&self) -> Vec<IdleKeys> {
        vec![
            IdleKeys::when(!self.bloom_filter, "`bloom_filter` is false", &["bloom_error_rate"]),
            IdleKeys::when(
                self.major_compaction_period == Time::ZERO,
                "`major_compaction_period` is 0",
                &["major_compaction_jitter"],
            ),
            IdleKeys::when(
                self.split_policy == SplitPolicy::Disabled,
                "`split_policy` is \"disabled\"",
                &["region_max_size", "region_max_size_jitter"],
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
        let bytes = self.block_cache_share.of(self.heap_size.0) * u64::from(self.server_count());
        Some(CacheSize { bytes, entry_bytes: self.block_size.0, dirty_time: None })
    }

    fn build(&self, site: &mut Site<'_>) -> Result<Built, ConfigError> {
        let shape = Shape { queue_depth: site.children()[0].1.queue_depth, ..Shape::default() };
        Ok(Built::new(layer::Cluster::new(self, site)?, shape))
    }
}
