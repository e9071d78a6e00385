//! The built-in models, a folder for each tier, and the presets of real products.

mod array;
pub mod block;
pub mod cache;
pub mod cluster;
pub mod database;
pub mod device;
mod filesystem;
mod integrity;
mod presets;
mod shared;

use stacksim_core::config::Registry;

/// A registry with every built-in model, policy and preset.
pub fn registry() -> Registry {
    let mut registry = Registry::default();
    database::register(&mut registry);
    cluster::register(&mut registry);
    cache::register(&mut registry);
    array::register(&mut registry);
    filesystem::register(&mut registry);
    integrity::register(&mut registry);
    block::register(&mut registry);
    device::register(&mut registry);
    presets::register(&mut registry);
    registry
}
