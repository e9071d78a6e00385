//! A smaller table: first fewer regions, whose files keep their size, and only then smaller ones.

use stacksim_core::{Bytes, Demand, Miniature, Shrinking, Time, config::Model};

use super::{HBase, format};
use crate::database::lsm::Rows;

/// With fewer regions than this on a server, memory pressure would make flushes of another size.
const MIN_REGIONS_PER_SERVER: f64 = 16.0;
/// The logs that a server may keep must be enough to tell a little too many from far too many.
const MIN_LOGS: f64 = 16.0;
const MIN_MEMSTORE: Bytes = Bytes::kib(32);
const MIN_MEMSTORE_ROWS: u64 = 16;
/// A row that keeps being put is taken to have all its versions, up to this many.
const MOST_PRELOADED_VERSIONS: u32 = 16;
/// Checks this many times in each period miss its end by little.
const WAKES_PER_PERIOD: f64 = 64.0;

pub(super) fn shrink(config: &mut HBase, demand: &Demand, miniature: &mut Miniature) -> Shrinking {
    for own in config.of_families.iter_mut().filter(|own| own.rows.family.is_overwritten && own.ttl.is_none()) {
        own.preloaded_versions = own.versions.min(MOST_PRELOADED_VERSIONS).into();
    }
    let (servers, full_regions) = (miniature.machines(config.server_count()), config.initial_regions() as f64);
    let row_bytes: u64 = config.of_families.iter().map(format::preloaded_bytes).sum();
    let least_memstore_bytes = MIN_MEMSTORE.0.max(MIN_MEMSTORE_ROWS * row_bytes);
    let (sliced_regions, is_preloaded) = (full_regions * miniature.machine_share, config.has_preloaded_rows());
    let fewest = if is_preloaded { MIN_REGIONS_PER_SERVER * f64::from(servers) } else { sliced_regions };
    let regions = (sliced_regions / miniature.divisor).max(fewest.min(sliced_regions)).round().max(1.0);
    let mut file_divisor = (miniature.divisor * regions / sliced_regions).max(1.0);
    if !is_preloaded && config.drops_old_data() {
        // It grows to its size by splitting, and so ends with fewer regions where they cannot be smaller.
        file_divisor = file_divisor.min((config.memstore_flush_size.0 / least_memstore_bytes).max(1) as f64);
    }
    (config.servers, config.regions) = (Some(servers), Some(regions as u32));
    (config.divisor, config.file_divisor) = (miniature.divisor, file_divisor);
    for (own, rows) in config.of_families.iter_mut().zip(Rows::of_each(demand)) {
        (own.rows, own.file_divisor, own.ttl) = (rows, file_divisor, own.ttl.map(|ttl| miniature.period(ttl)));
        own.major_compaction_period = miniature.period(own.major_compaction_period);
        own.compaction_min_size = own.compaction_min_size.divided(file_divisor);
        own.compaction_max_size = own.compaction_max_size.map(|size| size.divided(file_divisor));
    }

    let full_flush_size = config.memstore_flush_size;
    let sizes = [&mut config.memstore_flush_size, &mut config.family_flush_lower_bound, &mut config.region_max_size];
    for size in sizes.into_iter().chain(&mut config.compaction_large_size) {
        *size = size.divided(file_divisor);
    }
    config.bucket_cache_size = config.bucket_cache_size.map(|size| miniature.cache(size));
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
        &mut config.compaction_check_period,
        &mut config.session_timeout,
    ] {
        *period = miniature.period(*period);
    }
    let shortest = Some(config.memstore_flush_interval).filter(|&period| period > Time::ZERO);
    let shortest = shortest.map_or(config.wal_roll_period, |period| period.min(config.wal_roll_period));
    config.wake_period =
        shortest.divided(WAKES_PER_PERIOD).clamp(miniature.period(config.wake_period), config.wake_period);

    miniature.data_bytes = is_preloaded.then(|| config.preloaded_bytes(1));
    let file_bytes = (full_flush_size.0 as f64 / config.compression_ratio) as u64;
    (miniature.file_divisor, miniature.file_bytes) = (file_divisor, Some(file_bytes));
    let memstore_bytes =
        config.memstore_flush_size.0.min(config.global_memstore_bytes() * u64::from(servers) / regions as u64);
    Shrinking::done_if(memstore_bytes >= least_memstore_bytes, miniature)
}
