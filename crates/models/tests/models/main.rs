//! Each model against formulae and hand-worked cases, and all of them under the kernel's invariants.

mod cache;
mod eviction;
mod ext4;
mod files;
mod flash_tier;
mod harness;
mod hbase;
mod hdd;
mod hdfs;
mod ideal;
mod overload;
mod presets;
mod raid;
mod random_clusters;
mod random_stacks;
mod rocksdb;
mod scheduler;
mod smr;
mod ssd;
mod zoned;
