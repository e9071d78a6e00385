//! The layers that spread files over machines.

pub mod hdfs;

use stacksim_core::config::Registry;

pub(crate) fn register(registry: &mut Registry) {
    hdfs::register(registry);
}
