//! Checks RocksDB's settings, and says what a stack must know of them.

use stacksim_core::{
    Bytes, CacheSize, Demand, Interface, Miniature, Shape, Shrinking, Time,
    config::{Built, ConfigError, IdleKeys, Model, Site, require, require_within},
};

use super::{CompactionStyle, RocksDb, format::OldRows, layer, miniature};
use crate::database::lsm::{FamilyKey, family_keys, of_each_family};

const MAX_SIZE: Bytes = Bytes(1 << 56);
/// Each file takes about 300 bytes of the simulator's memory, besides its keys.
const MAX_PRELOADED_FILES: u64 = 2_000_000;

/// The options of a column family. The others are the whole database's.
const FAMILY_KEYS: &[FamilyKey<RocksDb>] = family_keys![
    write_buffer_size,
    max_write_buffer_number,
    min_write_buffer_number_to_merge,
    compaction_style,
    compaction_pri,
    num_levels,
    level0_file_num_compaction_trigger,
    level0_slowdown_writes_trigger,
    level0_stop_writes_trigger,
    soft_pending_compaction_bytes_limit,
    hard_pending_compaction_bytes_limit,
    max_bytes_for_level_base,
    max_bytes_for_level_multiplier,
    level_compaction_dynamic_level_bytes,
    level_compaction_dynamic_file_size,
    target_file_size_base,
    target_file_size_multiplier,
    max_compaction_bytes,
    compaction_options_universal,
    compaction_options_fifo,
    ttl,
    periodic_compaction_seconds,
    enable_blob_files,
    min_blob_size,
    blob_file_size,
    enable_blob_garbage_collection,
    blob_garbage_collection_age_cutoff,
    block_size,
    cache_index_and_filter_blocks,
    bloom_bits,
    compression_ratio,
    compression_per_level,
    bottommost_compression_ratio,
    blob_compression_ratio,
    shared_key_size,
    compression_rate,
];

impl RocksDb {
    fn check_ranges(&self) -> Result<(), ConfigError> {
        for (key, count, range) in [
            ("max_write_buffer_number", self.max_write_buffer_number, 1..=1000),
            ("min_write_buffer_number_to_merge", self.min_write_buffer_number_to_merge, 1..=1000),
            ("num_levels", self.num_levels, 1 + u32::from(self.is_leveled())..=64),
            ("level0_file_num_compaction_trigger", self.level0_file_num_compaction_trigger, 1..=1 << 30),
            ("target_file_size_multiplier", self.target_file_size_multiplier, 1..=1000),
            ("max_background_jobs", self.max_background_jobs, 1..=1000),
            ("max_subcompactions", self.max_subcompactions, 1..=1000),
        ] {
            require_within(key, count, range)?;
        }
        for (key, size, range) in [
            ("write_buffer_size", self.write_buffer_size, Bytes::kib(64)..=Bytes::gib(64)),
            ("max_bytes_for_level_base", self.max_bytes_for_level_base, Bytes::kib(1)..=MAX_SIZE),
            ("target_file_size_base", self.target_file_size_base, Bytes::kib(4)..=MAX_SIZE),
            ("blob_file_size", self.blob_file_size, Bytes::kib(4)..=MAX_SIZE),
            ("block_size", self.block_size, Bytes(64)..=Bytes::gib(1)),
        ] {
            require_within(key, size, range)?;
        }
        for (key, ratio) in [
            ("compression_ratio", self.compression_ratio),
            ("bottommost_compression_ratio", self.bottommost_compression_ratio.unwrap_or(1.0)),
            ("blob_compression_ratio", self.blob_compression_ratio),
        ] {
            require_within(key, ratio, 1.0..=100.0)?;
        }
        require_within("max_bytes_for_level_multiplier", self.max_bytes_for_level_multiplier, 1.0..=1e6)?;
        require_within("bloom_bits", self.bloom_bits, 0.0..=100.0)?;
        require_within("cpu_time", self.cpu_time, Time::ZERO..=Time::DAY)?;
        require_within("tracked_keys", self.tracked_keys, 1000..=1 << 40)
    }

    /// RocksDB mends its options in the same way.
    fn mend(&mut self) -> Result<(), ConfigError> {
        if self.compaction_style == CompactionStyle::Leveled {
            self.compaction_style = CompactionStyle::Level;
        }
        self.check_ranges()?;
        self.max_write_buffer_number = self.max_write_buffer_number.max(2);
        self.min_write_buffer_number_to_merge =
            self.min_write_buffer_number_to_merge.min(self.max_write_buffer_number - 1);
        self.level0_slowdown_writes_trigger =
            self.level0_slowdown_writes_trigger.max(self.level0_file_num_compaction_trigger);
        self.level0_stop_writes_trigger = self.level0_stop_writes_trigger.max(self.level0_slowdown_writes_trigger);
        self.max_compaction_bytes =
            self.max_compaction_bytes.filter(|size| size.0 > 0).or(Some(Bytes(25 * self.target_file_size_base.0)));
        Ok(())
    }

    fn check_preloaded_files(&self) -> Result<(), ConfigError> {
        let (old, message) =
            (OldRows::of(self), format!("cuts the preloaded rows into more than {MAX_PRELOADED_FILES} files"));
        require(
            old.table_bytes() / self.target_file_size_base.0 <= MAX_PRELOADED_FILES,
            "target_file_size_base",
            &message,
        )?;
        let key = if self.blob_file_size < self.write_buffer_size { "blob_file_size" } else { "write_buffer_size" };
        require(old.blob_files(self) <= MAX_PRELOADED_FILES, key, message)
    }

    pub(super) fn stored_bytes(&self) -> u64 {
        self.of_families.iter().map(|own| OldRows::of(own).stored_bytes(own)).fold(0, u64::saturating_add)
    }
}

impl Model for RocksDb {
    const TAKES: &'static [Interface] = &[Interface::KeyValue];

    fn gives(_: Interface) -> Option<Interface> {
        Some(Interface::File)
    }

    fn resolve(&mut self, demand: &Demand) -> Result<(), ConfigError> {
        let mut mended = self.clone();
        mended.mend()?;
        let of_families = of_each_family(self, &self.families, FAMILY_KEYS, demand, |own, rows| {
            own.rows = rows;
            own.mend().and_then(|()| own.check_preloaded_files())
        })?;
        // What follows from one family's keys must not pass for a choice that holds for all.
        if self.families.is_empty() {
            *self = mended;
        }
        self.of_families = of_families;
        Ok(())
    }

    fn demand_below(&self, _: &Demand) -> Demand {
        let mut below = Demand::new(Interface::File);
        below.stored_bytes = self.stored_bytes();
        below
    }

    fn drops_old_data(&self) -> bool {
        self.of_families.iter().all(|own| own.compaction_style == CompactionStyle::Fifo)
    }

    fn idle_keys(&self) -> Vec<IdleKeys> {
        let none = |has: &dyn Fn(&Self) -> bool| !self.of_families.iter().any(has);
        vec![
            IdleKeys::when(self.disable_wal, "`disable_wal` is true", &["sync", "max_total_wal_size"]),
            IdleKeys::when(self.of_families.len() == 1, "the workload has one column family", &["max_total_wal_size"]),
            IdleKeys::when(
                none(&Self::is_leveled),
                "`compaction_style` is not \"level\"",
                &[
                    "compaction_pri",
                    "max_bytes_for_level_base",
                    "max_bytes_for_level_multiplier",
                    "level_compaction_dynamic_level_bytes",
                ],
            ),
            IdleKeys::when(
                none(&|own| own.compaction_style == CompactionStyle::Universal),
                "`compaction_style` is not \"universal\"",
                &["compaction_options_universal"],
            ),
            IdleKeys::when(
                none(&|own| own.compaction_style == CompactionStyle::Fifo),
                "`compaction_style` is not \"fifo\"",
                &["compaction_options_fifo"],
            ),
            IdleKeys::when(
                none(&|own| own.enable_blob_files),
                "`enable_blob_files` is false",
                &["min_blob_size", "blob_file_size", "enable_blob_garbage_collection", "blob_compression_ratio"],
            ),
            IdleKeys::when(
                none(&|own| own.enable_blob_files && own.enable_blob_garbage_collection),
                "no blobs are collected",
                &["blob_garbage_collection_age_cutoff"],
            ),
            IdleKeys::when(
                none(&|own| own.compression_ratio > 1.0),
                "`compression_ratio` is 1",
                &["compression_per_level"],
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
        Ok(Built::new(layer::Store::new(self, site)?, shape))
    }
}
