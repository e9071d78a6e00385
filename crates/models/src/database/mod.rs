//! The layers that take keys and values.

use stacksim_core::config::Registry;

pub(crate) fn register(_registry: &mut Registry) {}
