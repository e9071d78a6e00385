//! The layers that put files on blocks.

mod extent_fs;

use stacksim_core::config::Registry;

pub(crate) fn register(registry: &mut Registry) {
    registry.add_model::<extent_fs::ExtentFs>("extent-fs");
}
