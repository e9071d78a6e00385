//! The layers that put files on blocks.

mod ext4;
mod extent_fs;
mod extents;

use stacksim_core::config::Registry;

pub(crate) fn register(registry: &mut Registry) {
    registry.add_model::<ext4::Ext4>("ext4");
    registry.add_model::<extent_fs::ExtentFs>("extent-fs");
}
