//! What the settings of HBase and HDFS are called in a scenario.

use std::path::PathBuf;

use indexmap::IndexSet;
use stacksim_core::Bytes;
use toml::Value;

use super::{
    Carried, Draft,
    site_file::{self, Property},
    size, size_value,
};
use crate::Error;

/// How a setting's value is written.
#[derive(Clone, Copy)]
enum Form {
    Count,
    Number,
    Flag,
    /// Bytes, or a number with one of Hadoop's binary suffixes, as in `128m`.
    Size,
    BytesPerSecond,
    /// A number in this unit, or with a suffix, as in `3s`.
    Duration(&'static str),
    /// Text that ends in one of these words, each with what it becomes.
    Choice(&'static [(&'static str, &'static str)]),
    /// The number of hard disks in a list of directories.
    DiskCount,
}

use Form::*;

const SPLIT_POLICIES: &[(&str, &str)] = &[
    ("ConstantSizeRegionSplitPolicy", "constant"),
    ("SteppingSplitPolicy", "stepping"),
    ("DisabledRegionSplitPolicy", "disabled"),
];
const COMPACTION_POLICIES: &[(&str, &str)] =
    &[("ExploringCompactionPolicy", "exploring"), ("RatioBasedCompactionPolicy", "ratio")];
const WAL_PROVIDERS: &[(&str, &str)] = &[("asyncfs", "fan-out"), ("filesystem", "pipeline")];

#[rustfmt::skip]
const SETTINGS: &[(&str, &str, &str, Form)] = &[
    ("hbase.hregion.memstore.flush.size", "hbase", "memstore_flush_size", Size),
    ("hbase.hregion.memstore.block.multiplier", "hbase", "memstore_block_multiplier", Count),
    ("hbase.regionserver.optionalcacheflushinterval", "hbase", "memstore_flush_interval", Duration("ms")),
    ("hbase.regionserver.global.memstore.upperLimit", "hbase", "global_memstore_share", Number),
    ("hbase.regionserver.global.memstore.size", "hbase", "global_memstore_share", Number),
    ("hbase.regionserver.global.memstore.size.lower.limit", "hbase", "global_memstore_lower_limit", Number),
    ("hbase.hstore.flusher.count", "hbase", "flush_threads", Count),
    ("hbase.hstore.blockingStoreFiles", "hbase", "blocking_store_files", Count),
    ("hbase.hstore.blockingWaitTime", "hbase", "blocking_wait", Duration("ms")),
    ("hbase.wal.hsync", "hbase", "wal_sync", Choice(&[("true", "hsync"), ("false", "hflush")])),
    ("hbase.wal.provider", "hbase", "wal_writer", Choice(WAL_PROVIDERS)),
    ("hbase.regionserver.hlog.syncer.count", "hbase", "wal_syncers", Count),
    ("hbase.regionserver.logroll.period", "hbase", "wal_roll_period", Duration("ms")),
    ("hbase.regionserver.maxlogs", "hbase", "max_logs", Count),
    ("hbase.hstore.defaultengine.compactionpolicy.class", "hbase", "compaction_policy", Choice(COMPACTION_POLICIES)),
    ("hbase.hstore.compactionThreshold", "hbase", "compaction_min", Count),
    ("hbase.hstore.compaction.min", "hbase", "compaction_min", Count),
    ("hbase.hstore.compaction.max", "hbase", "compaction_max", Count),
    ("hbase.hstore.compaction.min.size", "hbase", "compaction_min_size", Size),
    ("hbase.hstore.compaction.max.size", "hbase", "compaction_max_size", Size),
    ("hbase.hstore.compaction.ratio", "hbase", "compaction_ratio", Number),
    ("hbase.regionserver.thread.compaction.small", "hbase", "compaction_small_threads", Count),
    ("hbase.regionserver.thread.compaction.large", "hbase", "compaction_large_threads", Count),
    ("hbase.regionserver.thread.compaction.throttle", "hbase", "compaction_large_size", Size),
    ("hbase.hstore.compaction.throughput.lower.bound", "hbase", "compaction_throughput_lower", BytesPerSecond),
    ("hbase.hstore.compaction.throughput.higher.bound", "hbase", "compaction_throughput_higher", BytesPerSecond),
    ("hbase.hregion.majorcompaction", "hbase", "major_compaction_period", Duration("ms")),
    ("hbase.hregion.majorcompaction.jitter", "hbase", "major_compaction_jitter", Number),
    ("hbase.hregion.max.filesize", "hbase", "region_max_size", Size),
    ("hbase.regionserver.region.split.policy", "hbase", "split_policy", Choice(SPLIT_POLICIES)),
    ("hbase.hregion.max.filesize.jitter", "hbase", "region_max_size_jitter", Number),
    ("hbase.master.logcleaner.ttl", "hbase", "wal_retention", Duration("ms")),
    ("hbase.master.hfilecleaner.ttl", "hbase", "file_retention", Duration("ms")),
    ("hbase.regionserver.compaction.drop.cache", "hbase", "compaction_drops_cache", Flag),
    ("hbase.regionserver.checksum.verify", "hbase", "verifies_checksums", Flag),
    ("io.storefile.bloom.enabled", "hbase", "bloom_filter", Flag),
    ("io.storefile.bloom.error.rate", "hbase", "bloom_error_rate", Number),
    ("hfile.block.cache.size", "hbase", "block_cache_share", Number),
    ("dfs.replication", "hdfs", "replicas", Count),
    ("dfs.block.size", "hdfs", "block_size", Size),
    ("dfs.blocksize", "hdfs", "block_size", Size),
    ("dfs.namenode.replication.interval", "hdfs", "recovery_interval", Duration("s")),
    ("dfs.namenode.redundancy.interval.seconds", "hdfs", "recovery_interval", Duration("s")),
    ("dfs.namenode.replication.work.multiplier.per.iteration", "hdfs", "recovery_blocks", Count),
    ("dfs.namenode.replication.max-streams", "hdfs", "recovery_streams", Count),
    ("dfs.data.dir", "volumes", "count", DiskCount),
    ("dfs.datanode.data.dir", "volumes", "count", DiskCount),
];

/// Settings whose names have one of these words change no I/O.
const HARMLESS_WORDS: [&str; 24] = [
    "zookeeper",
    "address",
    "port",
    "bindaddress",
    "hostname",
    "dns",
    "security",
    "kerberos",
    "keytab",
    "principal",
    "ssl",
    "password",
    "permissions",
    "acls",
    "http",
    "webhdfs",
    "rootdir",
    "distributed",
    "nameservices",
    "ha",
    "tmp",
    "defaultfs",
    "socket",
    "info",
];

/// Before HBase 1.0 it was a share of the heap, and not of the upper limit.
const OLD_LOWER_LIMIT: &str = "hbase.regionserver.global.memstore.lowerLimit";

/// These two only make a key together.
const LOG_BLOCK_SIZE: &str = "hbase.regionserver.hlog.blocksize";
const LOG_ROLL_SHARE: &str = "hbase.regionserver.logroll.multiplier";

pub(crate) fn carry_over(paths: &[PathBuf], draft: &mut Draft) -> Result<(), Error> {
    let mut properties = Vec::new();
    for path in paths {
        properties.extend(site_file::read(path)?);
    }
    // A newer name wins over the one that it replaced, wherever each stands.
    let rank = |property: &Property| SETTINGS.iter().position(|setting| setting.0 == property.name);
    properties.sort_by_key(|property| rank(property).unwrap_or(usize::MAX));
    for property in properties
        .iter()
        .filter(|property| ![LOG_BLOCK_SIZE, LOG_ROLL_SHARE, OLD_LOWER_LIMIT].contains(&&*property.name))
    {
        let Some((_, layer, key, form)) = rank(property).map(|index| SETTINGS[index]) else {
            if property.name.to_lowercase().split(['.', '-']).any(|word| HARMLESS_WORDS.contains(&word)) {
                continue;
            }
            let reason = if property.name == "<include>" {
                "name that file after --from too"
            } else {
                "no model has such a setting"
            };
            draft.omit(&property.origin, reason);
            continue;
        };
        if matches!(form, DiskCount) {
            for kind in property.value.split(',').filter_map(other_storage).collect::<IndexSet<_>>() {
                draft.omit(&property.origin, &format!("its [{kind}] directories are no hard disks, and are left out"));
            }
        }
        match form.convert(&property.value) {
            Some(value) => draft.carry(Carried { layer, key, value, origin: property.origin.clone() }),
            None => omit_unreadable(property, draft),
        }
    }
    carry_log_size(&properties, draft);
    carry_old_lower_limit(&properties, draft);
    make_room_for_replicas(&properties, draft);
    Ok(())
}

fn omit_unreadable(property: &Property, draft: &mut Draft) {
    draft.omit(&property.origin, &format!("its value `{}` cannot be modelled", property.value));
}

fn last<'a>(properties: &'a [Property], names: &[&str]) -> Option<&'a Property> {
    properties.iter().rfind(|property| names.contains(&&*property.name))
}

/// A log rolls at half its block size, which is twice HDFS's unless it is set.
fn carry_log_size(properties: &[Property], draft: &mut Draft) {
    let [block, log_block, share] = [&["dfs.block.size", "dfs.blocksize"][..], &[LOG_BLOCK_SIZE], &[LOG_ROLL_SHARE]]
        .map(|names| last(properties, names));
    let mut number = |property: &Property, value: Option<f64>| {
        value.or_else(|| {
            omit_unreadable(property, draft);
            None
        })
    };
    let log_block_bytes =
        log_block.and_then(|property| number(property, size(&property.value).map(|bytes| bytes as f64)));
    let roll_share = share.and_then(|property| number(property, property.value.parse().ok()));
    let block_bytes = block.and_then(|property| size(&property.value));
    let Some(origin) = log_block.or(share).or(block.filter(|_| block_bytes.is_some())) else { return };
    let log_block_bytes = log_block_bytes.unwrap_or(2.0 * block_bytes.unwrap_or(Bytes::mib(128).0) as f64);
    let value = size_value((log_block_bytes * roll_share.unwrap_or(0.5)) as u64);
    draft.carry(Carried { layer: "hbase", key: "wal_roll_size", value, origin: origin.origin.clone() });
}

fn carry_old_lower_limit(properties: &[Property], draft: &mut Draft) {
    let Some(property) = last(properties, &[OLD_LOWER_LIMIT]) else { return };
    let share = |property: &Property| Number.convert(&property.value)?.as_float();
    let upper =
        last(properties, &["hbase.regionserver.global.memstore.size", "hbase.regionserver.global.memstore.upperLimit"]);
    match share(property).zip(upper.map_or(Some(0.4), share)) {
        Some((lower, upper)) => {
            let value = ((lower / upper).min(1.0) * 1e6).round() / 1e6;
            draft.assume("hbase", "global_memstore_lower_limit", value.into(), &property.origin);
        }
        None => omit_unreadable(property, draft),
    }
}

/// The storage type of a directory, unless that is a hard disk.
fn other_storage(directory: &str) -> Option<String> {
    let kind = directory.trim().strip_prefix('[')?.split_once(']')?.0.trim().to_uppercase();
    (kind != "DISK" && kind != "ARCHIVE").then_some(kind)
}

fn make_room_for_replicas(properties: &[Property], draft: &mut Draft) {
    let Some(property) = last(properties, &["dfs.replication"]) else { return };
    if let Ok(replicas @ 4..=512) = property.value.parse::<i64>() {
        draft.carry(Carried { layer: "hdfs", key: "nodes", value: replicas.into(), origin: property.origin.clone() });
    }
}

impl Form {
    fn convert(self, text: &str) -> Option<Value> {
        Some(match self {
            Count => i64::from(text.parse::<u32>().ok()?).into(),
            Number => text.trim_end_matches(['f', 'F']).parse::<f64>().ok().filter(|number| number.is_finite())?.into(),
            Flag => text.to_lowercase().parse::<bool>().ok()?.into(),
            Size => size_value(size(text)?),
            BytesPerSecond => format!("{} B/s", size(text)?).into(),
            Duration(default_unit) => {
                let (count, suffix) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
                let units = [("", default_unit), ("ms", "ms"), ("s", "s"), ("m", "min"), ("h", "h"), ("d", "days")];
                let unit = units.iter().find(|unit| unit.0.eq_ignore_ascii_case(suffix))?.1;
                format!("{} {unit}", count.trim().parse::<u64>().ok()?).into()
            }
            Choice(choices) => choices
                .iter()
                .find(|choice| text.rsplit('.').next().is_some_and(|word| word.eq_ignore_ascii_case(choice.0)))?
                .1
                .into(),
            // A variable alone may stand for any number of entries.
            DiskCount if text.split(',').any(|entry| entry.trim().starts_with("${") && entry.trim().ends_with('}')) => {
                return None;
            }
            DiskCount => {
                let disks = text.split(',').filter(|entry| !entry.trim().is_empty() && other_storage(entry).is_none());
                Some(disks.count() as i64).filter(|&count| count > 0)?.into()
            }
        })
    }
}
