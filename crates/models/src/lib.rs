//! The built-in models, a folder for each tier, and the presets of real products.

pub mod cache;
mod database;
pub mod device;
mod presets;
mod shared;

use stacksim_core::config::Registry;

/// A registry with every built-in model, policy and preset.
pub fn registry() -> Registry {
    let mut registry = Registry::default();
    database::register(&mut registry);
    cache::register(&mut registry);
    device::register(&mut registry);
    presets::register(&mut registry);
    registry
}
