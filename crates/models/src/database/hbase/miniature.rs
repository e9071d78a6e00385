//! A smaller table: first fewer regions, whose files keep their size, and only then smaller ones.

use stacksim_core::{Bytes, Demand, Miniature, Shrinking, Time};

use super::{HBase, format};

/// With fewer regions than this on a server, memory pressure would make flushes of another size.
const MIN_REGIONS_PER_SERVER: f64 = 16.0;
/// The logs that a server may keep must be enough to tell a little too many from far too many.
const MIN_LOGS: f64 = 16.0;
const MIN_MEMSTORE: Bytes = Bytes::kib(32);
const MIN_MEMSTORE_ROWS: u64 = 16;
/// Checks this many times in each period miss its end by little.
const WAKES_PER_PERIOD: f64 = 64.0;

pub(super) fn shrink(config: &mut HBase, demand: &Demand, miniature: &mut Miniature) -> Shrinking {
    let (servers, full_regions) = (miniature.machines(config.server_count()), config.initial_regions() as f64);
    let sliced_regions = full_regions * miniature.machine_share;
    let fewest = if config.preload.is_some() { MIN_REGIONS_PER_SERVER * f64::from(servers) } else { sliced_regions };
    let regions = (sliced_regions / miniature.divisor).max(fewest.min(sliced_regions)).round().max(1.0);
    let file_divisor = (miniature.divisor * regions / sliced_regions).max(1.0);
    (config.servers, config.regions, config.preload) = (Some(servers), Some(regions as u32), demand.preload);
    config.file_divisor = file_divisor;

    let full_flush_size = config.memstore_flush_size;
    let sizes = [&mut config.memstore_flush_size, &mut config.compaction_min_size, &mut config.region_max_size];
    for size in sizes.into_iter().chain(&mut config.compaction_max_size).chain(&mut config.compaction_large_size) {
        *size = size.divided(file_divisor);
    }
    config.heap_size = miniature.size(config.heap_size);
    config.blocking_wait = config.blocking_wait.divided(file_divisor);

    let (max_logs, fewer_regions) = (config.max_logs.unwrap_or(1) as f64, miniature.divisor / file_divisor);
    let logs = (max_logs / fewer_regions).max(max_logs.min(MIN_LOGS)).round();
    config.wal_roll_size = config.wal_roll_size.divided((miniature.divisor * logs / max_logs).max(1.0));
    config.max_logs = Some(logs as u64);

    for period in [
        &mut config.memstore_flush_interval,
        &mut config.wal_roll_period,
        &mut config.wal_retention,
        &mut config.file_retention,
        &mut config.major_compaction_period,
        &mut config.compaction_check_period,
        &mut config.session_timeout,
    ] {
        *period = miniature.period(*period);
    }
    let shortest = Some(config.memstore_flush_interval).filter(|&period| period > Time::ZERO);
    let shortest = shortest.map_or(config.wal_roll_period, |period| period.min(config.wal_roll_period));
    config.wake_period =
        shortest.divided(WAKES_PER_PERIOD).clamp(miniature.period(config.wake_period), config.wake_period);

    let row_bytes = config.preload.map_or(0, |rows| format::preloaded_bytes(config, &rows));
    let stored_bytes = |bytes: u64| (bytes as f64 / config.compression_ratio) as u64;
    miniature.data_bytes = config.preload.map(|rows| stored_bytes(rows.rows.saturating_mul(row_bytes)));
    (miniature.file_divisor, miniature.file_bytes) = (file_divisor, Some(stored_bytes(full_flush_size.0)));
    let memstore_bytes =
        config.memstore_flush_size.0.min(config.global_memstore_bytes() * u64::from(servers) / regions as u64);
    Shrinking::done_if(memstore_bytes >= MIN_MEMSTORE.0.max(MIN_MEMSTORE_ROWS * row_bytes), miniature)
}
