//! The layers that put files on blocks.

mod betrfs;
mod cow_fs;
mod ext4;
mod extent_fs;
mod extents;
mod nova;
mod space;

use stacksim_core::config::Registry;

pub(crate) fn register(registry: &mut Registry) {
    registry.add_model::<ext4::Ext4>("ext4");
    registry.add_model::<extent_fs::ExtentFs>("extent-fs");
    registry.add_model::<nova::Nova>("nova");
    registry.add_model::<cow_fs::CowFs>("cow-fs");
    registry.add_model::<betrfs::BetrFs>("betrfs");
}
