//! RocksDB: its settings.

mod blobs;
mod cutting;
mod family;
mod format;
mod layer;
mod miniature;
mod model;
pub(super) mod priority;
mod style;
mod tree;

use priority::CompactionPriority;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Bandwidth, Bytes, Share, Time,
    config::{Keys, PolicyChoice},
};

use super::lsm::Rows;
use crate::cache::Eviction;

/// RocksDB: a log, memtables and levels of sorted files. Keys have the names and defaults of RocksDB 11.8's options,
/// unless they say otherwise.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct RocksDb {
    /// Keys that differ for one column family, as in `families.NAME.write_buffer_size`. The workload names the families.
    #[schemars(extend("x-unit" = "table", "default" = null))]
    families: Keys,
    /// The size of a memtable.
    write_buffer_size: Bytes,
    /// With this many memtables full, writes stop.
    max_write_buffer_number: u32,
    /// How many full memtables a flush waits for.
    min_write_buffer_number_to_merge: u32,
    /// Whether each write waits for an fsync of the log.
    sync: bool,
    /// Whether writes skip the log.
    disable_wal: bool,
    /// With several families, logs beyond this size make those with data in the oldest flush. With 0 it is four times
    /// what all their memtables may hold.
    max_total_wal_size: Bytes,
    /// How files are chosen for compaction.
    compaction_style: CompactionStyle,
    /// Which file of a level goes down first.
    compaction_pri: PolicyChoice<dyn CompactionPriority>,
    /// The levels, level 0 included.
    num_levels: u32,
    /// The files in level 0, or the sorted runs, that start a compaction.
    level0_file_num_compaction_trigger: u32,
    /// Those that slow writes to `delayed_write_rate`.
    level0_slowdown_writes_trigger: u32,
    /// Those that stop writes.
    level0_stop_writes_trigger: u32,
    /// The backlog of compaction that slows writes; 0 for none.
    soft_pending_compaction_bytes_limit: Bytes,
    /// The backlog that stops them; 0 for none.
    hard_pending_compaction_bytes_limit: Bytes,
    /// The rate of slowed writes.
    delayed_write_rate: Bandwidth,
    /// The size of level 1.
    max_bytes_for_level_base: Bytes,
    /// How much larger each further level is.
    max_bytes_for_level_multiplier: f64,
    /// Sizes the levels from the last one up. It was off by default before RocksDB 8.4.
    level_compaction_dynamic_level_bytes: bool,
    /// Cuts output files at the boundaries of the level below.
    level_compaction_dynamic_file_size: bool,
    /// The size of a file in level 1.
    target_file_size_base: Bytes,
    /// How much larger the files of each further level are.
    target_file_size_multiplier: u32,
    /// The most that one compaction should take in. Left out or 0, it is 25 target files.
    max_compaction_bytes: Option<Bytes>,
    /// A table of `size_ratio` (1), `min_merge_width` (2), `max_merge_width` and `max_size_amplification_percent` (200).
    #[schemars(extend("x-unit" = "table", "default" = null))]
    compaction_options_universal: style::UniversalOptions,
    /// A table of `max_table_files_size` (1 GiB), beyond which the oldest files are dropped.
    #[schemars(extend("x-unit" = "table", "default" = null))]
    compaction_options_fifo: style::FifoOptions,
    /// A quarter of these, and at least one, are for flushes. The others compact, but only one unless there is a backlog.
    max_background_jobs: u32,
    /// The threads that share one compaction out of level 0, or of universal runs.
    max_subcompactions: u32,
    /// The most that flushes and compactions together may write. Flushes go first. Unlimited if left out.
    rate_limiter: Option<Bandwidth>,
    /// Data this old goes down to the last level, or with `fifo` is dropped; 0 s for never.
    ttl: Time,
    /// A file this old is compacted; 0 s for never. Universal compaction also takes `ttl` for this.
    periodic_compaction_seconds: Time,
    /// Whether large values are kept in blob files, and only pointers to them in the levels.
    enable_blob_files: bool,
    /// The smallest such value.
    min_blob_size: Bytes,
    /// The size of a blob file.
    blob_file_size: Bytes,
    /// Whether compactions move the live values that they meet out of old blob files.
    enable_blob_garbage_collection: bool,
    /// The share of the blob files that count as old.
    blob_garbage_collection_age_cutoff: Share,
    /// Whether reads of files go past the page cache.
    use_direct_reads: bool,
    /// Whether the writes of flushes and compactions do.
    use_direct_io_for_flush_and_compaction: bool,
    /// The size of a block before compression.
    block_size: Bytes,
    /// The size of the cache of blocks, which all families share.
    block_cache: Bytes,
    /// Not an option of RocksDB: which block it evicts. Left out, it is RocksDB's `LRUCache`, which keeps half for filters,
    /// indexes and blocks that have been used again.
    block_cache_policy: Option<PolicyChoice<dyn Eviction>>,
    /// Whether each file's index and filter take room in that cache. Otherwise they are always in memory.
    cache_index_and_filter_blocks: bool,
    /// The bits for each key in a file's Bloom filter, as in db_bench; 0 for no filter.
    bloom_bits: f64,
    /// Not an option of RocksDB: how many times smaller compression makes the blocks.
    compression_ratio: f64,
    /// Whether each level is compressed, from level 0 on, as in `[false, false, true]`. The last holds for the rest.
    #[schemars(extend("x-unit" = "list"))]
    compression_per_level: Vec<bool>,
    /// Not an option of RocksDB: the ratio in the deepest level, if it has a `bottommost_compression` of its own.
    bottommost_compression_ratio: Option<f64>,
    /// Not an option of RocksDB: how many times smaller compression makes the values in blob files.
    blob_compression_ratio: f64,
    /// Not an option of RocksDB: the bytes at the start of a key that it shares with its neighbour. The default is that of db_bench's keys.
    shared_key_size: Bytes,
    /// Not an option of RocksDB: the processor time of each put or get, besides its bytes. The default was measured with db_bench.
    cpu_time: Time,
    /// Not an option of RocksDB: the rows and blocks that one core copies and checks. The default was measured with db_bench.
    cpu_rate: Bandwidth,
    /// Not an option of RocksDB: the input that one core compacts. The default is an estimate; db_bench gave 250 MB/s.
    merge_rate: Bandwidth,
    /// Not an option of RocksDB: what one core flushes. The default was measured with db_bench.
    flush_rate: Bandwidth,
    /// Not an option of RocksDB: what one core compresses, if `compression_ratio` is above 1. The default was measured with LZ4.
    compression_rate: Bandwidth,
    /// Not an option of RocksDB: the most keys that are followed one by one. Beyond that, the largest files follow a sample.
    tracked_keys: u64,
    /// The settings of each family, which have `rows` in turn.
    #[serde(skip)]
    of_families: Vec<Self>,
    #[serde(skip)]
    rows: Rows,
    /// How many times smaller a miniature's memtables and files are.
    #[serde(skip)]
    divisor: f64,
    /// Whether a miniature's files are twice as large in each further level, where the real ones are not.
    #[serde(skip)]
    has_doubled_files: bool,
    /// Otherwise, the real files that each of its files stands for.
    #[serde(skip)]
    files_in_each: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum CompactionStyle {
    Level,
    Leveled,
    Universal,
    Fifo,
}

impl Default for RocksDb {
    fn default() -> Self {
        Self {
            families: Keys::new(),
            write_buffer_size: Bytes::mib(64),
            max_write_buffer_number: 2,
            min_write_buffer_number_to_merge: 1,
            sync: false,
            disable_wal: false,
            max_total_wal_size: Bytes(0),
            compaction_style: CompactionStyle::Level,
            compaction_pri: PolicyChoice::named("min-overlapping-ratio"),
            num_levels: 7,
            level0_file_num_compaction_trigger: 4,
            level0_slowdown_writes_trigger: 20,
            level0_stop_writes_trigger: 36,
            soft_pending_compaction_bytes_limit: Bytes::gib(64),
            hard_pending_compaction_bytes_limit: Bytes::gib(256),
            delayed_write_rate: "16 MiB/s".parse().expect("it is a bandwidth"),
            max_bytes_for_level_base: Bytes::mib(256),
            max_bytes_for_level_multiplier: 10.0,
            level_compaction_dynamic_level_bytes: true,
            level_compaction_dynamic_file_size: true,
            target_file_size_base: Bytes::mib(64),
            target_file_size_multiplier: 1,
            max_compaction_bytes: None,
            compaction_options_universal: Default::default(),
            compaction_options_fifo: Default::default(),
            max_background_jobs: 2,
            max_subcompactions: 1,
            rate_limiter: None,
            ttl: Time::DAY * 30,
            periodic_compaction_seconds: Time::ZERO,
            enable_blob_files: false,
            min_blob_size: Bytes(0),
            blob_file_size: Bytes::mib(256),
            enable_blob_garbage_collection: false,
            blob_garbage_collection_age_cutoff: Share::new(0.25),
            use_direct_reads: false,
            use_direct_io_for_flush_and_compaction: false,
            block_size: Bytes::kib(4),
            block_cache: Bytes::mib(32),
            block_cache_policy: None,
            cache_index_and_filter_blocks: false,
            bloom_bits: 0.0,
            compression_ratio: 1.0,
            compression_per_level: Vec::new(),
            bottommost_compression_ratio: None,
            blob_compression_ratio: 1.0,
            shared_key_size: Bytes(7),
            cpu_time: Time::from_us(4),
            cpu_rate: Bandwidth::mb_per_s(1000),
            merge_rate: Bandwidth::mb_per_s(300),
            flush_rate: Bandwidth::mb_per_s(240),
            compression_rate: Bandwidth::mb_per_s(800),
            tracked_keys: 8_000_000,
            of_families: Vec::new(),
            rows: Rows::default(),
            divisor: 1.0,
            has_doubled_files: false,
            files_in_each: 1,
        }
    }
}

impl RocksDb {
    fn is_leveled(&self) -> bool {
        self.compaction_style == CompactionStyle::Level
    }

    /// The real files that one stands for, in the first level that holds `level_bytes`.
    fn files_in_one(&self, level_bytes: u64) -> u64 {
        let doublings = (self.levels_for(level_bytes) - 1).min(self.num_levels.clamp(2, 32) as usize - 2);
        if self.has_doubled_files { 1 << doublings } else { self.files_in_each }
    }

    /// How many levels below level 0 it takes for the last to hold `bytes`.
    fn levels_for(&self, bytes: u64) -> usize {
        let steps = (bytes as f64 / self.max_bytes_for_level_base.0 as f64).log(self.max_bytes_for_level_multiplier);
        1 + (steps.ceil() as usize).min(self.num_levels as usize)
    }

    /// That of the files in the level that comes `rank` after level 0.
    fn compression_ratio_at(&self, rank: usize, is_bottommost: bool) -> f64 {
        let is_compressed = self.compression_per_level.get(rank).or(self.compression_per_level.last());
        let ratio = if is_compressed == Some(&false) { 1.0 } else { self.compression_ratio };
        self.bottommost_compression_ratio.filter(|_| is_bottommost).unwrap_or(ratio)
    }

    fn is_blob(&self, value_bytes: u64) -> bool {
        self.enable_blob_files && value_bytes >= self.min_blob_size.0
    }

    fn max_compaction_bytes(&self) -> u64 {
        self.max_compaction_bytes.map_or(u64::MAX, |size| size.0)
    }

    /// After how long a file's data goes a level down, and after how long the file is rewritten.
    fn age_limits(&self) -> [Option<Time>; 2] {
        let [ttl, period] =
            [self.ttl, self.periodic_compaction_seconds].map(|time| Some(time).filter(|&time| time > Time::ZERO));
        match self.compaction_style {
            CompactionStyle::Universal => [None, ttl.into_iter().chain(period).min()],
            CompactionStyle::Fifo => [ttl, None],
            _ => [ttl, period],
        }
    }
}
