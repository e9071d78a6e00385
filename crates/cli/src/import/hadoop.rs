//! What the settings of HBase and HDFS are called in a scenario.

use std::path::PathBuf;

use stacksim_core::Bytes;
use toml::Value;

use super::{
    Carried, Draft, hadoop_devices,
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
    /// The name of a kind of compression.
    Codec,
}

use Form::*;

const SPLIT_POLICIES: &[(&str, &str)] = &[
    ("ConstantSizeRegionSplitPolicy", "constant"),
    ("SteppingSplitPolicy", "stepping"),
    ("DisabledRegionSplitPolicy", "disabled"),
];
const COMPACTION_POLICIES: &[(&str, &str)] = &[
    ("ExploringCompactionPolicy", "exploring"),
    ("RatioBasedCompactionPolicy", "ratio"),
    ("FIFOCompactionPolicy", "fifo"),
];
const ENCODINGS: &[(&str, &str)] =
    &[("NONE", "none"), ("PREFIX", "prefix"), ("DIFF", "diff"), ("FAST_DIFF", "fast-diff")];
const WAL_PROVIDERS: &[(&str, &str)] = &[("asyncfs", "fan-out"), ("filesystem", "pipeline")];

#[rustfmt::skip]
const SETTINGS: &[(&str, &str, &str, Form)] = &[
    ("hbase.hregion.memstore.flush.size", "hbase", "memstore_flush_size", Size),
    ("hbase.hregion.percolumnfamilyflush.size.lower.bound.min", "hbase", "family_flush_lower_bound", Size),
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
    // A table's and its families' attributes.
    ("MEMSTORE_FLUSHSIZE", "hbase", "memstore_flush_size", Size),
    ("MAX_FILESIZE", "hbase", "region_max_size", Size),
    ("SPLIT_POLICY", "hbase", "split_policy", Choice(SPLIT_POLICIES)),
    ("DURABILITY", "hbase", "wal_sync", Choice(&[("SYNC_WAL", "hflush"), ("FSYNC_WAL", "hsync")])),
    ("VERSIONS", "hbase", "versions", Count),
    ("TTL", "hbase", "ttl", Duration("s")),
    ("BLOCKSIZE", "hbase", "block_size", Size),
    ("COMPRESSION", "hbase", "compression_ratio", Codec),
    ("DATA_BLOCK_ENCODING", "hbase", "data_block_encoding", Choice(ENCODINGS)),
    ("BLOOMFILTER", "hbase", "bloom_filter", Flag),
];

/// Settings whose names have one of these words change no I/O.
const HARMLESS_WORDS: [&str; 25] = [
    "tracker",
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

const THROUGHPUT_CONTROLLER: &str = "hbase.regionserver.throughput.controller";
/// More than any server can write.
const NO_LIMIT: &str = "1 TB/s";

const STORE_ENGINE: &str = "hbase.hstore.engine.class";
#[rustfmt::skip]
const DATE_TIERED: [(&str, &str, Form); 4] = [
    ("hbase.hstore.compaction.date.tiered.base.window.millis", "base_window", Duration("ms")),
    ("hbase.hstore.compaction.date.tiered.windows.per.tier", "windows_per_tier", Count),
    ("hbase.hstore.compaction.date.tiered.incoming.window.min", "incoming_window_min", Count),
    ("hbase.hstore.compaction.date.tiered.max.storefile.age.millis", "max_age", Duration("ms")),
];

pub(super) fn carry_over(paths: &[PathBuf], draft: &mut Draft) -> Result<(), Error> {
    let mut properties = Vec::new();
    for path in paths {
        properties.extend(site_file::read(path)?);
    }
    let has_own_step = |property: &&Property| {
        [LOG_BLOCK_SIZE, LOG_ROLL_SHARE, OLD_LOWER_LIMIT, THROUGHPUT_CONTROLLER]
            .iter()
            .chain(hadoop_devices::NAMES)
            .any(|name| *name == property.name)
    };
    carry_each(properties.iter().filter(|property| !has_own_step(property)).cloned().collect(), None, draft);
    carry_log_size(&properties, draft);
    carry_old_lower_limit(&properties, draft);
    carry_throughput_controller(&properties, draft);
    make_room_for_replicas(&properties, draft);
    hadoop_devices::carry_over(&properties, draft);
    Ok(())
}

/// Carries the settings of the cluster, of a table, or of one `family`.
pub(super) fn carry_each(mut properties: Vec<Property>, family: Option<&str>, draft: &mut Draft) {
    // A newer name wins over the one that it replaced, wherever each stands.
    let rank = |property: &Property| SETTINGS.iter().position(|setting| setting.0 == property.name);
    properties.sort_by_key(|property| rank(property).unwrap_or(usize::MAX));
    for property in &properties {
        let Property { name, value, origin } = property;
        match rank(property).map(|index| SETTINGS[index]) {
            Some((_, layer, key, Codec)) => {
                draft.carry(Carried::compression(layer, key, value, origin).of_family(family))
            }
            Some((_, layer, key, form)) => match form.convert(value) {
                Some(value) => draft.carry(Carried::new(layer, key, value, origin).of_family(family)),
                None => omit_unreadable(property, draft),
            },
            None if name == STORE_ENGINE => carry_engine(property, &properties, family, draft),
            None if name == "<include>" => draft.omit(origin, "name that file after --from too"),
            None if DATE_TIERED.iter().any(|setting| setting.0 == name)
                && last(&properties, &[STORE_ENGINE]).is_some() => {}
            None if name.to_lowercase().split(['.', '-']).any(|word| HARMLESS_WORDS.contains(&word)) => {}
            None => draft.omit(origin, "no model has such a setting"),
        }
    }
}

fn carry_engine(engine: &Property, properties: &[Property], family: Option<&str>, draft: &mut Draft) {
    if engine.value.ends_with("DefaultStoreEngine") {
        return;
    } else if !engine.value.ends_with("DateTieredStoreEngine") {
        return omit_unreadable(engine, draft);
    }
    let mut policy = toml::Table::from_iter([("name".to_owned(), "date-tiered".into())]);
    for (name, key, form) in DATE_TIERED {
        // The largest number, which is the default age, stands for no limit.
        let Some(property) = last(properties, &[name]).filter(|own| own.value != i64::MAX.to_string()) else {
            continue;
        };
        match form.convert(&property.value) {
            Some(value) => _ = policy.insert(key.into(), value),
            None => omit_unreadable(property, draft),
        }
    }
    draft.carry(Carried::new("hbase", "compaction_policy", policy, &engine.origin).of_family(family));
}

fn carry_throughput_controller(properties: &[Property], draft: &mut Draft) {
    match last(properties, &[THROUGHPUT_CONTROLLER]) {
        Some(property) if property.value.ends_with("NoLimitThroughputController") => {
            for key in ["compaction_throughput_lower", "compaction_throughput_higher"] {
                draft.carry(Carried::new("hbase", key, NO_LIMIT, &property.origin));
            }
        }
        Some(property) if !property.value.ends_with("PressureAwareCompactionThroughputController") => {
            omit_unreadable(property, draft)
        }
        _ => {}
    }
}

pub(super) fn omit_unreadable(property: &Property, draft: &mut Draft) {
    draft.omit(&property.origin, &format!("its value `{}` cannot be modelled", property.value));
}

/// The property in force. `names` go from the oldest to the newest, which wins.
pub(super) fn last<'a>(properties: &'a [Property], names: &[&str]) -> Option<&'a Property> {
    names.iter().rev().find_map(|name| properties.iter().rfind(|property| property.name == *name))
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
    draft.carry(Carried::new("hbase", "wal_roll_size", value, &origin.origin));
}

fn carry_old_lower_limit(properties: &[Property], draft: &mut Draft) {
    let Some(property) = last(properties, &[OLD_LOWER_LIMIT]) else { return };
    let share = |property: &Property| Number.convert(&property.value)?.as_float();
    let upper =
        last(properties, &["hbase.regionserver.global.memstore.upperLimit", "hbase.regionserver.global.memstore.size"]);
    match share(property).zip(upper.map_or(Some(0.4), share)) {
        Some((lower, upper)) => {
            let value = ((lower / upper).min(1.0) * 1e6).round() / 1e6;
            draft.assume("hbase", "global_memstore_lower_limit", value.into(), &property.origin);
        }
        None => omit_unreadable(property, draft),
    }
}

fn make_room_for_replicas(properties: &[Property], draft: &mut Draft) {
    let Some(property) = last(properties, &["dfs.replication"]) else { return };
    if let Ok(replicas @ 4..=512) = property.value.parse::<i64>() {
        draft.carry(Carried::new("hdfs", "nodes", replicas, &property.origin));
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
            Codec => return None,
        })
    }
}
