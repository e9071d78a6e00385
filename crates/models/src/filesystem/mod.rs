//! The layers that put files on blocks.

mod betrfs;
mod cow_fs;
mod directory_locks;
mod ext4;
mod extent_fs;
mod extents;
mod nova;
mod space;
mod xfs;

use stacksim_core::config::Registry;

const CPU_RATE: stacksim_core::Bandwidth = stacksim_core::Bandwidth::mb_per_s(10_000);

pub(crate) fn register(registry: &mut Registry) {
    registry.add_model::<ext4::Ext4>("ext4");
    registry.add_model::<xfs::Xfs>("xfs");
    registry.add_model::<extent_fs::ExtentFs>("extent-fs");
    registry.add_model::<nova::Nova>("nova");
    registry.add_model::<cow_fs::CowFs>("cow-fs");
    registry.add_model::<betrfs::BetrFs>("betrfs");
}
