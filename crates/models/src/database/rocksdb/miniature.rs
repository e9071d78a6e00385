//! A smaller database with as many levels.

use stacksim_core::{Bytes, Demand, Miniature, Shrinking};

use super::{CompactionStyle, RocksDb, format::OldRows};
use crate::database::lsm::Rows;

/// Rounding a smaller file up to whole pages would add too much.
const MIN_FILE: Bytes = Bytes::kib(32);
const MIN_FILE_ROWS: u64 = 32;

/// With more files than this, or fewer rows in each, files double in size from level to level. Many files take long
/// to simulate, and one of few rows would often fit between the files below it and be moved for nothing.
const MOST_EVEN_FILES: u64 = 2000;
const FEWEST_EVEN_ROWS: u64 = 512;
/// Even then, no file is larger than a real one.
const LEAST_DIVISOR_TO_DOUBLE: f64 = 32.0;

pub(super) fn shrink(config: &mut RocksDb, demand: &Demand, miniature: &mut Miniature) -> Shrinking {
    let file_size = |own: &RocksDb| match own.compaction_style {
        CompactionStyle::Fifo => own.write_buffer_size,
        _ => own.target_file_size_base,
    };
    (miniature.file_divisor, config.divisor) = (miniature.divisor, miniature.divisor);
    miniature.file_bytes = config.of_families.iter().map(|own| file_size(own).0).max();
    config.block_cache = miniature.cache(config.block_cache);
    config.max_total_wal_size = miniature.size(config.max_total_wal_size);
    let mut is_large_enough = true;
    for (own, rows) in config.of_families.iter_mut().zip(Rows::of_each(demand)) {
        own.rows = rows;
        let old = OldRows::of(own);
        let holds = |size: Bytes, row_bytes: u64| miniature.size(size).0 >= MIN_FILE.0.max(MIN_FILE_ROWS * row_bytes);
        is_large_enough &= holds(own.write_buffer_size, old.cell_bytes + old.blob_bytes())
            && (!own.is_leveled() || holds(file_size(own), old.cell_bytes));
        shrink_family(own, &old, miniature);
    }
    miniature.data_bytes = demand.preload.map(|_| config.stored_bytes());
    Shrinking::done_if(is_large_enough, miniature)
}

fn shrink_family(config: &mut RocksDb, old: &OldRows, miniature: &Miniature) {
    config.divisor = miniature.divisor;
    let sizes = [
        &mut config.max_bytes_for_level_base,
        &mut config.target_file_size_base,
        &mut config.blob_file_size,
        &mut config.soft_pending_compaction_bytes_limit,
        &mut config.hard_pending_compaction_bytes_limit,
        &mut config.compaction_options_fifo.max_table_files_size,
    ];
    for size in sizes.into_iter().chain(&mut config.max_compaction_bytes) {
        *size = miniature.size(*size);
    }
    for period in [&mut config.ttl, &mut config.periodic_compaction_seconds] {
        *period = miniature.period(*period);
    }
    let (table_bytes, file_bytes) =
        ((old.table_bytes() as f64 / config.compression_ratio) as u64, config.target_file_size_base.0);
    if !config.is_leveled() {
        // Only the number of syncs goes by how a run is cut.
        config.files_in_each = miniature.divisor.min(LEAST_DIVISOR_TO_DOUBLE) as u64;
        return config.target_file_size_base = Bytes(file_bytes * config.files_in_each);
    }
    let is_too_fine = table_bytes > MOST_EVEN_FILES * file_bytes || file_bytes < FEWEST_EVEN_ROWS * old.cell_bytes;
    if is_too_fine && config.target_file_size_multiplier == 1 && miniature.divisor >= LEAST_DIVISOR_TO_DOUBLE {
        (config.target_file_size_multiplier, config.has_doubled_files) = (2, true);
        let largest = config.files_in_one(table_bytes);
        config.max_compaction_bytes = config.max_compaction_bytes.map(|size| Bytes(size.0.saturating_mul(largest)));
    }
}
