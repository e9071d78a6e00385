//! The layers that spread files over machines.

mod ceph;
pub mod hdfs;
mod namespace;

use stacksim_core::config::Registry;

pub(crate) fn register(registry: &mut Registry) {
    registry.add_model::<namespace::Namespace>("namespace");
    hdfs::register(registry);
    ceph::register(registry);
}
