//! The settings of HBase and HDFS that say which devices a node has.

use indexmap::IndexSet;
use stacksim_core::Bytes;

use super::{
    Carried, Draft,
    hadoop::{last, omit_unreadable},
    site_file::Property,
    size_value,
};

const DIRECTORIES: [&str; 2] = ["dfs.data.dir", "dfs.datanode.data.dir"];
const LOG_POLICY: &str = "hbase.wal.storage.policy";
const BUCKET_ENGINE: &str = "hbase.bucketcache.ioengine";
const BUCKET_SIZE: &str = "hbase.bucketcache.size";
pub(super) const NAMES: &[&str] = &[DIRECTORIES[0], DIRECTORIES[1], LOG_POLICY, BUCKET_ENGINE, BUCKET_SIZE];

const SSD_BYTES: u64 = 1_920_000_000_000;
const SSD_KEYS: &str = "model = \"ssd\"\npreset = \"samsung-pm9a3\"";

pub(super) fn carry_over(properties: &[Property], draft: &mut Draft) {
    let directories = last(properties, &DIRECTORIES);
    let has_ssd = directories.is_none_or(|all| storage_types(all).any(|kind| kind == "SSD"));
    let has_log_device = last(properties, &[LOG_POLICY]).is_some_and(|policy| carry_log_policy(policy, has_ssd, draft));
    directories.inspect(|directories| carry_disks(directories, has_log_device, draft));
    carry_bucket_cache(properties, draft);
}

fn storage_types(directories: &Property) -> impl Iterator<Item = String> {
    let tag = |directory: &str| Some(directory.strip_prefix('[')?.split_once(']')?.0.trim().to_uppercase());
    let entries = directories.value.split(',').map(str::trim).filter(|entry| !entry.is_empty());
    entries.map(move |entry| tag(entry).filter(|kind| kind != "ARCHIVE").unwrap_or("DISK".into()))
}

fn carry_disks(directories: &Property, has_log_device: bool, draft: &mut Draft) {
    let (disks, others): (Vec<_>, Vec<_>) = storage_types(directories).partition(|kind| kind == "DISK");
    for kind in IndexSet::<_>::from_iter(others).iter().filter(|&kind| kind != "SSD" || !has_log_device) {
        draft.omit(&directories.origin, &format!("its [{kind}] directories are no hard disks, and are left out"));
    }
    // A variable alone may stand for any number of entries.
    let has_variable =
        directories.value.split(',').any(|entry| entry.trim().starts_with("${") && entry.trim().ends_with('}'));
    if has_variable || disks.is_empty() {
        return omit_unreadable(directories, draft);
    }
    draft.carry(Carried::new("volumes", "count", disks.len() as i64, &directories.origin));
}

/// Returns whether the logs go to a device of their own.
fn carry_log_policy(policy: &Property, has_ssd: bool, draft: &mut Draft) -> bool {
    match &*policy.value.to_lowercase().replace('_', "-") {
        name @ ("all-ssd" | "one-ssd") if has_ssd && draft.has_layer("volumes") => {
            draft.carry(Carried::new("hdfs", "log_storage_policy", name, &policy.origin));
            draft.carry(Carried::new("volumes", "logs", vec!["log-fs", "log-ssd"], &policy.origin));
            draft.add_layer("log-fs", "the file system of each node's SSD for logs", "model = \"extent-fs\"");
            draft.add_layer("log-ssd", "that SSD", SSD_KEYS);
            return true;
        }
        "all-ssd" | "one-ssd" => {
            draft.omit(&policy.origin, "no data directory is an [SSD], so the logs go to the disks")
        }
        "hot" | "none" => {}
        _ => omit_unreadable(policy, draft),
    }
    false
}

fn carry_bucket_cache(properties: &[Property], draft: &mut Draft) {
    let engine = last(properties, &[BUCKET_ENGINE]).filter(|engine| !engine.value.is_empty());
    let (engine, size) = match (engine, last(properties, &[BUCKET_SIZE])) {
        (Some(engine), Some(size)) if draft.has_layer("hbase") => (engine, size),
        (engine, size) => {
            let reason = "a BucketCache needs an hbase layer, an ioengine and a size";
            return engine.into_iter().chain(size).for_each(|property| draft.omit(&property.origin, reason));
        }
    };
    // Below 1 it was a share of the heap, which HBase 2 no longer takes.
    let Some(size_mib) = size.value.parse::<f64>().ok().filter(|mib| (1.0..1e9).contains(mib)) else {
        return omit_unreadable(size, draft);
    };
    let size_bytes = Bytes::mib(size_mib as u64).0;
    match engine.value.split(':').next().unwrap_or_default() {
        "offheap" | "heap" | "pmem" => {}
        "file" | "files" | "mmap" => {
            draft.carry(Carried::new("hbase", "bucket_cache", "bucket-ssd", &engine.origin));
            let capacity = size_value(size_bytes.max(SSD_BYTES));
            draft.add_layer(
                "bucket-ssd",
                "each server's device for its BucketCache",
                &format!("{SSD_KEYS}\ncapacity = {capacity}"),
            );
        }
        _ => return omit_unreadable(engine, draft),
    }
    draft.carry(Carried::new("hbase", "bucket_cache_size", size_value(size_bytes), &size.origin));
}
