//! The layers at the bottom of a stack, which have media.

mod cloud_volume;
mod hdd;
mod ideal;
mod pmem;
mod simple_disk;
mod smr;
pub mod ssd;
pub(crate) mod zones;

use stacksim_core::{
    Bytes,
    config::{ConfigError, Registry, require},
};

fn require_capacity(capacity: Bytes) -> Result<(), ConfigError> {
    require(capacity.0 > 0, "capacity", "is 0, which only a side stack's device may be")
}

pub(crate) fn register(registry: &mut Registry) {
    registry.add_model::<hdd::Hdd>("hdd");
    registry.add_model::<smr::Smr>("smr");
    registry.add_model::<simple_disk::SimpleDisk>("simple-disk");
    ssd::register(registry);
    registry.add_model::<pmem::Pmem>("pmem");
    registry.add_model::<cloud_volume::CloudVolume>("cloud-volume");
    registry.add_model::<ideal::Ideal>("ideal");
}
