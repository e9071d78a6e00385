//! The host's layers between a file system and one device.

mod layout_score;
mod scheduler;
mod zone_log;

pub use scheduler::{Scheduling, Waiting};
use stacksim_core::config::Registry;

pub(crate) fn register(registry: &mut Registry) {
    scheduler::register(registry);
    registry.add_model::<zone_log::ZoneLog>("zone-log");
    registry.add_model::<layout_score::LayoutScore>("layout-score");
}
