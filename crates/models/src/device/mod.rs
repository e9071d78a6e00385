//! The layers at the bottom of a stack, which have media.

mod hdd;
mod ideal;
pub mod ssd;

use stacksim_core::config::Registry;

pub(crate) fn register(registry: &mut Registry) {
    registry.add_model::<hdd::Hdd>("hdd");
    ssd::register(registry);
    registry.add_model::<ideal::Ideal>("ideal");
}
