//! The layers that spread one machine's I/O over its disks.

mod combined_log;
mod raid;
mod volumes;

use stacksim_core::config::Registry;

pub(crate) fn register(registry: &mut Registry) {
    registry.add_model::<volumes::Volumes>("volumes");
    registry.add_model::<raid::Raid>("raid");
}
