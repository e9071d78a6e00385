//! A smaller database, with as many levels and as many files in each.

use stacksim_core::{Bytes, Demand, Miniature, Shrinking};

use super::{RocksDb, format};

/// Rounding a smaller file up to whole pages would add too much.
const MIN_FILE: Bytes = Bytes::kib(32);
const MIN_FILE_ROWS: u64 = 16;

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
    miniature.data_bytes = config.preload.map(|rows| (rows.rows as f64 * row_bytes as f64 / config.compression_ratio) as u64);
    let smallest = miniature.size(config.write_buffer_size.min(file_size));
    Shrinking::done_if(smallest.0 >= MIN_FILE.0.max(MIN_FILE_ROWS * row_bytes), miniature)
}
