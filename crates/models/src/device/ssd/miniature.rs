//! A smaller drive with the same dies, and the same share of spare.

use stacksim_core::{Bytes, Miniature, Shrinking, Time};

use super::{Ssd, geometry::Geometry, wear::Endurance};
use crate::device::zones;

/// A plane loses blocks until it has this many, or this many spare ones. Then the blocks lose pages.
const MIN_BLOCKS: f64 = 48.0;
const MIN_SPARE_BLOCKS: f64 = 4.0;
const MIN_PAGES_PER_BLOCK: f64 = 4.0;

/// Where the workload's addresses and the spare together are this many times those addresses, collection finds next
/// to nothing of the workload's to move. Any more spare would only take longer to use up.
const AMPLE_ROOM: f64 = 8.0;

/// Appends must still have time to fill a page in the buffer.
const SHORTEST_HOLD: Time = Time::from_ms(10);

pub(super) fn shrink(config: &mut Ssd, miniature: &Miniature) -> Shrinking {
    if config.capacity.0 == 0 {
        return Shrinking::Done;
    }
    let full = Geometry::new(config);
    config.endurance = Some(Endurance::new(config, &full).divided(miniature.divisor));
    let [planes, full_block_pages] = [full.planes, full.pages_per_block].map(|count| count as f64);
    let collected_pages = full.physical_pages() - full.kept_free_blocks * full.pages_per_block * full.planes;
    let [mut logical_pages, mut spare_pages] =
        [full.logical_pages, collected_pages - full.logical_pages].map(|pages| pages as f64 / miniature.divisor);

    let used_bytes = miniature.data_bytes.filter(|_| miniature.stays_in_place && config.zone_size.is_none());
    let used_pages =
        used_bytes.map_or(logical_pages, |bytes| logical_pages.min(bytes.div_ceil(full.page_bytes) as f64));
    let room_pages = (AMPLE_ROOM * used_pages).max(used_pages + 16.0 * MIN_SPARE_BLOCKS * planes);
    if used_bytes.is_some() && room_pages < used_pages + spare_pages {
        // Untouched data shrinks with the room, since some policies move it once for each turn of that.
        logical_pages = used_pages + (logical_pages - used_pages) * room_pages / (used_pages + spare_pages);
        spare_pages = room_pages - used_pages;
    } else if miniature.divisor == 1.0 {
        return Shrinking::Done;
    }

    let plane_pages = (logical_pages + spare_pages) / planes;
    let largest = (plane_pages / MIN_BLOCKS).min(spare_pages / planes / MIN_SPARE_BLOCKS).min(full_block_pages).floor();
    let smallest = MIN_PAGES_PER_BLOCK.min(full_block_pages);
    if largest < smallest {
        return Shrinking::TooSmall;
    }
    let block_pages = pages_for_as_many_files(&full, miniature).clamp(smallest, largest).floor();
    let blocks = (plane_pages / block_pages).ceil();
    logical_pages = (logical_pages * blocks * block_pages / plane_pages).ceil();
    let physical_pages = (blocks + full.kept_free_blocks as f64) * block_pages * planes;
    config.spare = stacksim_core::Share::new(1.0 - logical_pages / physical_pages);
    config.pages_per_block = Some(block_pages as u32);
    config.erased_share = block_pages / full_block_pages;
    config.capacity = Bytes(logical_pages as u64 * full.page_bytes);

    config.slc_cache = miniature.size(config.slc_cache);
    config.mapping_cache = config.mapping_cache.map(|size| miniature.cache(size));
    let least_buffer = config.buffer().min(Bytes(full.least_buffer_pages() * full.page_bytes));
    config.write_buffer = Some(miniature.buffer(config.buffer()).max(least_buffer));
    config.buffer_hold = config.buffer_hold.divided(miniature.file_divisor).max(config.buffer_hold.min(SHORTEST_HOLD));
    let has_zones = zones::shrink(&mut config.zone_size, config.capacity, miniature);
    Shrinking::done_if(has_zones && Geometry::new(config).check(config).is_ok(), miniature)
}

/// The pages of a block that holds pieces of as many files as a real one does. The fewer those are, the more blocks
/// differ, and the better a victim collection can find.
fn pages_for_as_many_files(full: &Geometry, miniature: &Miniature) -> f64 {
    let piece_pages = miniature.file_bytes.map_or(1.0, |bytes| bytes as f64 / (full.page_bytes * full.planes) as f64);
    full.pages_per_block as f64 / piece_pages.max(1.0) * (piece_pages / miniature.file_divisor).max(1.0)
}
