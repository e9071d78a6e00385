//! HBase: the settings of one table, and of its region servers.

mod format;
mod layer;
mod miniature;
mod model;
mod region;
mod routes;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Bandwidth, Bytes, Flags, Share, Time,
    config::{Keys, OneOrMany, PolicyChoice},
};

use super::{
    CompactionChoice, CompactionLimits,
    lsm::{Rows, merge_time},
};
use crate::cache::Eviction;

/// An HBase table over region servers. Defaults are those of HBase 2, unless they say otherwise.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct HBase {
    /// The region servers. Each runs on the node of the same number. Left out, there is one on each node of `hdfs`, or else one.
    servers: Option<u32>,
    /// The regions that the table starts with, over all servers. They divide the keys evenly. Left out, there is one on each server, or only one if the table never splits.
    regions: Option<u32>,
    /// Keys that differ for one column family, as in `families.NAME.ttl`. The workload names the families.
    #[schemars(extend("x-unit" = "table", "default" = null))]
    families: Keys,
    /// The length of the family's name plus the qualifier. Left out, the qualifier is one letter, and so is the name of
    /// a family that has none.
    column_size: Option<Bytes>,
    /// The versions of a cell that are kept (the family's VERSIONS).
    versions: u32,
    /// The age at which a cell expires (the family's TTL). Left out, none does.
    ttl: Option<Time>,
    /// Each server's Java heap. The default is an estimate.
    heap_size: Bytes,
    /// The heap that a region's memstores take before they are flushed (hbase.hregion.memstore.flush.size).
    memstore_flush_size: Bytes,
    /// Such a flush leaves out the families that hold less than this, and less than an even share
    /// (hbase.hregion.percolumnfamilyflush.size.lower.bound.min).
    family_flush_lower_bound: Bytes,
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
    /// How a block leaves out what a cell's key shares with the one before (the family's DATA_BLOCK_ENCODING).
    data_block_encoding: Encoding,
    /// For that, the bytes at the start of a row's key that it shares with its neighbour. The default is an estimate
    /// for hashed keys.
    shared_key_size: Bytes,
    /// Whether files have a Bloom filter of their rows (the family's BLOOMFILTER).
    bloom_filter: bool,
    /// How often a full filter is wrong (io.storefile.bloom.error.rate).
    bloom_error_rate: Share,
    /// The share of the heap that caches blocks (hfile.block.cache.size).
    block_cache_share: Share,
    /// Which block that cache evicts. Left out, it is HBase's own LruBlockCache.
    block_cache_policy: Option<PolicyChoice<dyn Eviction>>,
    /// The layers, top to bottom, of the device that each server has for a BucketCache. Data blocks then go there, and
    /// only indexes and filters to the heap (hbase.bucketcache.ioengine).
    bucket_cache: OneOrMany,
    /// How much of it the cache takes (hbase.bucketcache.size). Left out, it is all. Without a device, this much memory
    /// off the heap holds the BucketCache.
    bucket_cache_size: Option<Bytes>,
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
    /// The settings of each family, which have `rows` in turn.
    #[serde(skip)]
    of_families: Vec<Self>,
    #[serde(skip)]
    rows: Rows,
    /// How many versions a preloaded row has.
    #[serde(skip)]
    preloaded_versions: u64,
    /// How many times less data a miniature has, and how many times sooner it ages.
    #[serde(skip)]
    divisor: f64,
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

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Encoding {
    None,
    Prefix,
    Diff,
    FastDiff,
}

impl Default for HBase {
    fn default() -> Self {
        let rate = |text: &str| text.parse().expect("it is a bandwidth");
        Self {
            servers: None,
            regions: None,
            families: Keys::new(),
            column_size: None,
            versions: 1,
            ttl: None,
            heap_size: Bytes::gib(16),
            memstore_flush_size: Bytes::mib(128),
            family_flush_lower_bound: Bytes::mib(16),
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
            data_block_encoding: Encoding::None,
            shared_key_size: Bytes(4),
            bloom_filter: true,
            bloom_error_rate: Share::new(0.01),
            block_cache_share: Share::new(0.4),
            block_cache_policy: None,
            bucket_cache: OneOrMany::default(),
            bucket_cache_size: None,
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
            of_families: Vec::new(),
            rows: Rows::default(),
            preloaded_versions: 1,
            divisor: 1.0,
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

    fn has_preloaded_rows(&self) -> bool {
        self.of_families.iter().any(|own| own.rows.preloaded_count() > 0)
    }

    /// The files of one region, if the preloaded rows are spread over this many.
    fn preloaded_bytes(&self, regions: u64) -> u64 {
        let files = self.of_families.iter().filter_map(|own| format::Layout::preloaded(own, regions));
        files.map(|layout| layout.file_bytes()).sum()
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
        let rows = self.of_families.iter().map(|own| own.rows.preloaded_count()).max().unwrap_or(0);
        while regions < rows
            && self.preloaded_bytes(regions) > self.split_bytes(regions.div_ceil(self.server_count().into()), 0.5)
        {
            regions *= 2;
        }
        regions
    }
}
