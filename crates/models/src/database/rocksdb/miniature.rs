//! A smaller database with as many levels.

use stacksim_core::{Bytes, Demand, Miniature, Shrinking};

use super::{RocksDb, format};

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
    let file_size = if config.is_leveled() { config.target_file_size_base } else { config.write_buffer_size };
    (miniature.file_divisor, miniature.file_bytes) = (miniature.divisor, Some(file_size.0));
    (config.divisor, config.preload) = (miniature.divisor, demand.preload);
    let sizes = [
        &mut config.max_bytes_for_level_base,
        &mut config.target_file_size_base,
        &mut config.soft_pending_compaction_bytes_limit,
        &mut config.hard_pending_compaction_bytes_limit,
        &mut config.compaction_options_fifo.max_table_files_size,
    ];
    for size in sizes.into_iter().chain(&mut config.max_compaction_bytes) {
        *size = miniature.size(*size);
    }
    config.block_cache = miniature.cache(config.block_cache);

    let row_bytes = config.preload.map_or(0, |rows| format::cell_bytes(config, rows.key_bytes, rows.value_bytes));
    miniature.data_bytes =
        config.preload.map(|rows| (rows.rows as f64 * row_bytes as f64 / config.compression_ratio) as u64);
    let file_bytes = config.target_file_size_base.0;
    let is_too_fine =
        miniature.data_bytes > Some(MOST_EVEN_FILES * file_bytes) || file_bytes < FEWEST_EVEN_ROWS * row_bytes;
    if is_too_fine && config.target_file_size_multiplier == 1 && miniature.divisor >= LEAST_DIVISOR_TO_DOUBLE {
        (config.target_file_size_multiplier, config.has_doubled_files) = (2, true);
        let largest = config.files_in_one(miniature.data_bytes.unwrap_or(0));
        config.max_compaction_bytes = config.max_compaction_bytes.map(|size| Bytes(size.0.saturating_mul(largest)));
    }
    let smallest = miniature.size(config.write_buffer_size.min(file_size));
    Shrinking::done_if(smallest.0 >= MIN_FILE.0.max(MIN_FILE_ROWS * row_bytes), miniature)
}
