//! A smaller cache, in which dirty data is overwritten or deleted as often before it is written.

use stacksim_core::{Bytes, Demand, Interface, Miniature, Share, Time};

use super::Cache;

/// A smaller memory would hold less than the requests in flight.
const MIN_PAGES: u64 = 32;

/// Each write-back of a log writes its last page again, so files must not expire much more often than they really do.
const SHORTEST_FILE_EXPIRY: Time = Time::from_s(5);

/// The dirty shares may rise this far, to hold as many bytes as they do at full size.
const MOST_DIRTY: f64 = 0.8;

pub(super) fn shrink(config: &mut Cache, demand: &Demand, miniature: &Miniature) {
    let full_size = config.size;
    config.size = miniature.cache(full_size).max(full_size.min(Bytes(MIN_PAGES * config.page.0)));
    config.flash_region = miniature.size(config.flash_region);

    let most_for_files = (config.dirty_expire.s() / SHORTEST_FILE_EXPIRY.s()).max(1.0);
    let divisor =
        miniature.life_divisor.min(if demand.interface == Interface::File { most_for_files } else { f64::MAX });
    (config.dirty_expire, config.dirty_check) =
        (config.dirty_expire.divided(divisor), config.dirty_check.divided(divisor));
    config.file_haste = miniature.life_divisor / divisor;

    if miniature.life_divisor == 1.0 && config.size.0 > 0 {
        let room = (full_size.0 as f64 / config.size.0 as f64).min(MOST_DIRTY / config.dirty_limit.get()).max(1.0);
        for share in [&mut config.dirty_limit, &mut config.dirty_background] {
            *share = Share::new(share.get() * room);
        }
    }
}
