//! RocksDB, with one column family.

mod cutting;
mod format;
mod layer;
mod miniature;
mod style;
mod tree;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Bandwidth, Bytes, CacheSize, Demand, Interface, Miniature, Preload, Shape, Shrinking, Time,
    config::{Built, ConfigError, IdleKeys, Model, Site, require, require_within},
};

const MAX_SIZE: Bytes = Bytes(1 << 56);
/// Each file takes about 300 bytes of the simulator's memory, besides its keys.
const MAX_PRELOADED_FILES: u64 = 2_000_000;

/// RocksDB: a log, memtables and levels of sorted files. Keys have the names and defaults of RocksDB 11.8's options,
/// unless they say otherwise.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct RocksDb {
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
    /// How files are chosen for compaction.
    compaction_style: CompactionStyle,
    /// Which file of a level goes down first.
    compaction_pri: CompactionPriority,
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
    /// The size of a block before compression.
    block_size: Bytes,
    /// The size of the cache of data blocks.
    block_cache: Bytes,
    /// The bits for each key in a file's Bloom filter, as in db_bench; 0 for no filter.
    bloom_bits: f64,
    /// Not an option: how many times smaller compression makes the blocks.
    compression_ratio: f64,
    /// Not an option: the bytes at the start of a key that it shares with its neighbour. The default is that of db_bench's keys.
    shared_key_size: Bytes,
    /// Not an option: the processor time of each put or get, besides its bytes. The default was measured with db_bench.
    cpu_time: Time,
    /// Not an option: the rows and blocks that one core copies and checks. The default was measured with db_bench.
    cpu_rate: Bandwidth,
    /// Not an option: the input that one core compacts. The default is an estimate; db_bench gave 250 MB/s.
    merge_rate: Bandwidth,
    /// Not an option: what one core flushes. The default was measured with db_bench.
    flush_rate: Bandwidth,
    /// Not an option: what one core compresses, if `compression_ratio` is above 1. The default was measured with LZ4.
    compression_rate: Bandwidth,
    /// Not an option: the most keys that are followed one by one. Beyond that, the largest files follow a sample.
    tracked_keys: u64,
    #[serde(skip)]
    preload: Option<Preload>,
    /// How many times smaller a miniature's memtables and files are.
    #[serde(skip)]
    divisor: f64,
    /// Whether a miniature's files are twice as large in each further level, where the real ones are not.
    #[serde(skip)]
    has_doubled_files: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum CompactionStyle {
    Level,
    Leveled,
    Universal,
    Fifo,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum CompactionPriority {
    MinOverlappingRatio,
    ByCompensatedSize,
    OldestLargestSeqFirst,
    OldestSmallestSeqFirst,
}

impl Default for RocksDb {
    fn default() -> Self {
        Self {
            write_buffer_size: Bytes::mib(64),
            max_write_buffer_number: 2,
            min_write_buffer_number_to_merge: 1,
            sync: false,
            disable_wal: false,
            compaction_style: CompactionStyle::Level,
            compaction_pri: CompactionPriority::MinOverlappingRatio,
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
            block_size: Bytes::kib(4),
            block_cache: Bytes::mib(32),
            bloom_bits: 0.0,
            compression_ratio: 1.0,
            shared_key_size: Bytes(7),
            cpu_time: Time::from_us(4),
            cpu_rate: Bandwidth::mb_per_s(1000),
            merge_rate: Bandwidth::mb_per_s(300),
            flush_rate: Bandwidth::mb_per_s(240),
            compression_rate: Bandwidth::mb_per_s(800),
            tracked_keys: 8_000_000,
            preload: None,
            divisor: 1.0,
            has_doubled_files: false,
        }
    }
}

impl RocksDb {
    fn is_leveled(&self) -> bool {
        self.compaction_style == CompactionStyle::Level
    }

    /// The real files that one stands for, in the first level that holds `level_bytes`.
    fn files_in_one(&self, level_bytes: u64) -> u64 {
        let steps =
            (level_bytes as f64 / self.max_bytes_for_level_base.0 as f64).log(self.max_bytes_for_level_multiplier);
        if self.has_doubled_files { 1 << (steps.ceil() as u32).min(self.num_levels.min(32) - 2) } else { 1 }
    }

    /// Before compression.
    fn preloaded_bytes(&self) -> u64 {
        self.preload
            .map_or(0, |rows| rows.rows.saturating_mul(format::cell_bytes(self, rows.key_bytes, rows.value_bytes)))
    }

    fn max_compaction_bytes(&self) -> u64 {
        self.max_compaction_bytes.map_or(u64::MAX, |size| size.0)
    }

    fn check_ranges(&self) -> Result<(), ConfigError> {
        for (key, count, range) in [
            ("max_write_buffer_number", self.max_write_buffer_number, 1..=1000),
            ("min_write_buffer_number_to_merge", self.min_write_buffer_number_to_merge, 1..=1000),
            ("num_levels", self.num_levels, 1 + u32::from(self.is_leveled())..=64),
            ("level0_file_num_compaction_trigger", self.level0_file_num_compaction_trigger, 1..=1 << 30),
            ("target_file_size_multiplier", self.target_file_size_multiplier, 1..=1000),
            ("max_background_jobs", self.max_background_jobs, 1..=1000),
        ] {
            require_within(key, count, range)?;
        }
        for (key, size, range) in [
            ("write_buffer_size", self.write_buffer_size, Bytes::kib(64)..=Bytes::gib(64)),
            ("max_bytes_for_level_base", self.max_bytes_for_level_base, Bytes::kib(1)..=MAX_SIZE),
            ("target_file_size_base", self.target_file_size_base, Bytes::kib(4)..=MAX_SIZE),
            ("block_size", self.block_size, Bytes(64)..=Bytes::gib(1)),
        ] {
            require_within(key, size, range)?;
        }
        require_within("max_bytes_for_level_multiplier", self.max_bytes_for_level_multiplier, 1.0..=1e6)?;
        require_within("bloom_bits", self.bloom_bits, 0.0..=100.0)?;
        require_within("cpu_time", self.cpu_time, Time::ZERO..=Time::DAY)?;
        require_within("compression_ratio", self.compression_ratio, 1.0..=100.0)?;
        require_within("tracked_keys", self.tracked_keys, 1000..=1 << 40)
    }
}

impl Model for RocksDb {
    const TAKES: &'static [Interface] = &[Interface::KeyValue];

    fn gives(_: Interface) -> Option<Interface> {
        Some(Interface::File)
    }

    fn resolve(&mut self, demand: &Demand) -> Result<(), ConfigError> {
        if self.compaction_style == CompactionStyle::Leveled {
            self.compaction_style = CompactionStyle::Level;
        }
        self.check_ranges()?;
        // RocksDB mends these in the same way.
        self.max_write_buffer_number = self.max_write_buffer_number.max(2);
        self.min_write_buffer_number_to_merge =
            self.min_write_buffer_number_to_merge.min(self.max_write_buffer_number - 1);
        self.level0_slowdown_writes_trigger =
            self.level0_slowdown_writes_trigger.max(self.level0_file_num_compaction_trigger);
        self.level0_stop_writes_trigger = self.level0_stop_writes_trigger.max(self.level0_slowdown_writes_trigger);
        self.max_compaction_bytes =
            self.max_compaction_bytes.filter(|size| size.0 > 0).or(Some(Bytes(25 * self.target_file_size_base.0)));
        self.preload = demand.preload;
        let message = format!("cuts the preloaded rows into more than {MAX_PRELOADED_FILES} files");
        require(
            self.preloaded_bytes() / self.target_file_size_base.0 <= MAX_PRELOADED_FILES,
            "target_file_size_base",
            message,
        )
    }

    fn demand_below(&self, _: &Demand) -> Demand {
        let mut below = Demand::new(Interface::File);
        below.stored_bytes = (self.preloaded_bytes() as f64 / self.compression_ratio) as u64;
        below
    }

    fn idle_keys(&self) -> Vec<IdleKeys> {
        let style = self.compaction_style;
        vec![
            IdleKeys::when(self.disable_wal, "`disable_wal` is true", &["sync"]),
            IdleKeys::when(
                style != CompactionStyle::Level,
                "`compaction_style` is not \"level\"",
                &[
                    "compaction_pri",
                    "max_bytes_for_level_base",
                    "max_bytes_for_level_multiplier",
                    "level_compaction_dynamic_level_bytes",
                ],
            ),
            IdleKeys::when(
                style != CompactionStyle::Universal,
                "`compaction_style` is not \"universal\"",
                &["compaction_options_universal"],
            ),
            IdleKeys::when(
                style != CompactionStyle::Fifo,
                "`compaction_style` is not \"fifo\"",
                &["compaction_options_fifo"],
            ),
        ]
    }

    fn shrink(&mut self, demand: &Demand, miniature: &mut Miniature) -> Shrinking {
        miniature::shrink(self, demand, miniature)
    }

    fn cache_size(&self) -> Option<CacheSize> {
        Some(CacheSize { bytes: self.block_cache.0, entry_bytes: self.block_size.0, dirty_time: None })
    }

    fn build(&self, site: &mut Site<'_>) -> Result<Built, ConfigError> {
        let shape = Shape { queue_depth: site.children()[0].1.queue_depth, ..Shape::default() };
        Ok(Built::new(layer::Store::new(self, site), shape))
    }
}
