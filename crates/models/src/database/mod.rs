//! The layers that take keys and values.

mod hbase;
mod lsm;
mod replicate;
mod rocksdb;

pub use lsm::{CompactionChoice, CompactionLimits, DatedFile};
pub use rocksdb::priority::{CompactionPriority, TableFile};
use stacksim_core::config::Registry;

pub(crate) fn register(registry: &mut Registry) {
    registry.add_model::<hbase::HBase>("hbase");
    registry.add_model::<rocksdb::RocksDb>("rocksdb");
    registry.add_model::<replicate::Replicate>("replicate");
    lsm::register(registry);
    rocksdb::priority::register(registry);
}
