//! Infers RocksDB's workload from its LOG.

use std::path::PathBuf;

use stacksim_core::Time;

use super::{
    Basis::{Fitted, Guessed, Read},
    Draft, WORKLOAD,
    draft::family_key,
    popularity::{Popularity, fit_exponent, infer_pattern},
    rocksdb_files::DEFAULT_FAMILY,
    rocksdb_log::{Family, Log},
    rounded, size_value,
    twin::Observations,
    whole,
};
use crate::Error;

const STORE: &str = "rocksdb";
/// What a memtable, and a blob file, hold with each entry beside its key and value.
const MEMTABLE_ENTRY_BYTES: f64 = 11.0;
const BLOB_HEADER_BYTES: f64 = 32.0;
/// If more of the writes than this were never dropped, the store is taken to grow, and beyond the second to do nothing else.
const GROWING_SHARE: f64 = 0.4;
const ALL_NEW_SHARE: f64 = 0.97;
/// The template's drive, and how full a drive is taken to be where that is too small.
const TEMPLATE_DRIVE_BYTES: f64 = 1.92e12;
const USUAL_FILL: f64 = 0.5;

/// What one family's flushes say of its load.
struct Load<'a> {
    name: &'a str,
    family: &'a Family,
    writes_per_s: f64,
    value_bytes: f64,
    keys: f64,
}

impl<'a> Load<'a> {
    fn new(name: &'a str, family: &'a Family, log_s: f64) -> Self {
        let (writes, flushed) = (family.writes(), family.flushed);
        let (first, last) = (family.flushes[0], family.flushes[family.flushes.len() - 1]);
        let puts = (writes - family.deletes).max(1.0);
        let value_bytes = match family.memtable_bytes > 0.0 {
            true => (family.memtable_bytes - writes * (flushed.mean_key_bytes() + MEMTABLE_ENTRY_BYTES)) / puts,
            false => flushed.value_bytes / flushed.entries * writes / puts,
        };
        // The largest level holds each live key once, and deletes leave only a share of the keys alive.
        let lowest = if family.compacted.entries > 0.0 { family.compacted } else { flushed };
        let by_files = family.level_files.iter().map(|files| files * lowest.bytes / lowest.count).reduce(f64::max);
        let largest_bytes = family.level_bytes.iter().copied().reduce(f64::max).or(by_files).unwrap_or(flushed.bytes);
        let live_keys = (largest_bytes / lowest.bytes * lowest.entries).max(1.0);
        // That level lags behind the deletes. Without skew, the overwrites within a memtable tell how far.
        let each = writes / family.flushes.len() as f64;
        let even_keys = each * writes / 2.0 / (writes - flushed.entries).max(1.0);
        Self {
            name,
            family,
            writes_per_s: if last.0 > first.0 { (writes - first.2) / (last.0 - first.0) } else { writes / log_s },
            value_bytes: value_bytes.max(0.0),
            keys: (live_keys * writes / puts).min(if even_keys > 0.9 * live_keys {
                even_keys.max(live_keys)
            } else {
                f64::MAX
            }),
        }
    }

    /// Its flushes' part of any total, as a rate.
    fn per_s(&self, total: f64) -> f64 {
        total / self.family.writes() * self.writes_per_s
    }
}

pub(super) fn infer(paths: &[PathBuf], draft: &mut Draft) -> Result<(), Error> {
    let mut log = Log::default();
    paths.iter().try_for_each(|path| log.add_file(path))?;
    log.families
        .retain(|_, family| family.writes() > 0.0 && family.flushed.entries > 0.0 && family.flushed.bytes > 0.0);
    log.families.values_mut().for_each(|family| family.flushes.sort_by(|a, b| a.0.total_cmp(&b.0)));
    log.families.sort_by_key(|name, _| name != DEFAULT_FAMILY);
    let log_s = log.times_s.map_or(0.0, |[first, last]| last - first);
    if log.families.is_empty() || log_s <= 0.0 || !draft.has_layer(STORE) {
        paths
            .iter()
            .for_each(|path| draft.omit(&path.display().to_string(), "it shows no flush, so it gives no workload"));
        return Ok(());
    }
    let loads = Vec::from_iter(log.families.iter().map(|(name, family)| Load::new(name, family, log_s)));
    let (writes, writes_per_s) = (log.sum(Family::writes), loads.iter().map(|load| load.writes_per_s).sum::<f64>());
    let requests_per_write = infer_mix(&log, draft);
    draft.infer(WORKLOAD, "rate", rounded(writes_per_s * requests_per_write), Read("the flushes' times and entries"));
    infer_daily_curve(&log, log_s, draft);
    let key_bytes = log.sum(|family| family.flushed.mean_key_bytes() * family.writes()) / writes;
    draft.infer(WORKLOAD, "key_size", whole(key_bytes), Read("the table files"));
    infer_keys(&log, &loads, requests_per_write, draft);
    infer_compression(&loads, draft);

    let store_bytes = log.sum(|family| family.level_bytes.iter().sum::<f64>() + family.blob_bytes);
    if store_bytes > USUAL_FILL * TEMPLATE_DRIVE_BYTES {
        let capacity = size_value((store_bytes / USUAL_FILL / 1e12).ceil() as u64 * 1_000_000_000_000);
        draft.infer("ssd", "capacity", capacity, Guessed("twice the store"));
    }
    let mut seen = Observations::default();
    seen.store = Some((STORE, writes * requests_per_write));
    let per_s = |of: &dyn Fn(&Family) -> f64| loads.iter().map(|load| load.per_s(of(load.family))).sum::<f64>();
    let written = |cause: &str| format!("layers.{STORE}.out.write_bytes_by_cause.{cause}");
    let per_write = |names: &[&str]| log.ticker(names) / log.ticker(&["number.keys.written"]) * writes_per_s;
    seen.add("Bytes logged a second", written("wal"), per_write(&["wal.bytes"]), true);
    seen.add("Bytes flushed a second", written("flush"), per_s(&|family| family.flushed.bytes + family.blobs[1]), true);
    seen.add(
        "Bytes compacted a second",
        written("compaction"),
        per_s(&|family| family.compacted.bytes + family.blobs[2]),
        false,
    );
    seen.add(
        "Flushes an hour",
        format!("layers.{STORE}.stats.flushes"),
        3600.0 * per_s(&|family| family.flushes.len() as f64),
        false,
    );
    if log.ticker(&["number.keys.read"]) > 0.0 {
        let read_per_s =
            per_write(&["last.level.read.bytes", "non.last.level.read.bytes"]) - per_write(&["compact.read.bytes"]);
        seen.add(
            "Bytes read for gets a second",
            format!("layers.{STORE}.out.read_bytes_by_cause.get"),
            read_per_s,
            false,
        );
    }
    seen.add("Size of the store", format!("layers.{STORE}.stats.store_bytes"), store_bytes, true);
    draft.observations = Some(seen);
    Ok(())
}

/// Only the statistics count reads. Returns the requests for each put or delete.
fn infer_mix(log: &Log, draft: &mut Draft) -> f64 {
    let (written, statistics) = (log.ticker(&["number.keys.written"]), Read("the statistics"));
    let [gets, scans] =
        [&["number.keys.read", "number.multiget.keys.read"][..], &["number.db.seek"]].map(|names| log.ticker(names));
    let requests_per_write = if written > 0.0 { (written + gets + scans) / written } else { 1.25 };
    let share = |count: f64| rounded((count / written / requests_per_write * 1e4).floor() / 1e4);
    if written > 0.0 {
        draft.infer(WORKLOAD, "read_share", share(gets), statistics);
    } else {
        draft.infer(WORKLOAD, "read_share", 0.2, Guessed("a LOG counts reads only if `statistics` is set"));
    }
    let found = log.ticker(&["memtable.hit", "l0.hit", "l1.hit", "l2andup.hit"]);
    let delete_share = log.sum(|family| family.deletes) / log.sum(Family::writes);
    if written > 0.0 && found > 0.0 && found < 0.99 * gets && delete_share < 0.01 {
        draft.infer(WORKLOAD, "absent_share", rounded(1.0 - found / gets), statistics);
    }
    if written > 0.0 && scans > 0.0 {
        draft.infer(WORKLOAD, "scan_share", share(scans), statistics);
        draft.infer(
            WORKLOAD,
            "scan_rows",
            whole((log.ticker(&["number.db.next"]) / scans).clamp(1.0, 1e6)),
            statistics,
        );
    }
    if delete_share > 0.0 {
        let share = (delete_share.min(1.0) / requests_per_write * 1e4).floor() / 1e4;
        draft.infer(WORKLOAD, "delete_share", share, Read("the flushes"));
    }
    if let Some([calls, keys, syncs]) = log.writes.filter(|writes| writes[0] > 0.0) {
        draft.infer(WORKLOAD, "batch", whole((keys / calls).clamp(1.0, 65_536.0)), Read("the cumulative writes"));
        if syncs > 0.1 * calls {
            draft.infer(STORE, "sync", true, Read("the log's syncs"));
        }
    }
    requests_per_write
}

/// It takes a whole day, and flushes often enough to tell the hours apart.
fn infer_daily_curve(log: &Log, log_s: f64, draft: &mut Draft) {
    let end_s = log.times_s.map_or(0.0, |times| times[0]) + (log_s / Time::DAY.s()).floor() * Time::DAY.s();
    let (mut hours, mut flushes) = ([0.0; 24], 0);
    for &(_, hour, writes) in log.families.values().flat_map(|family| &family.flushes).filter(|flush| flush.0 < end_s) {
        (hours[hour], flushes) = (hours[hour] + writes, flushes + 1);
    }
    if flushes >= 240 {
        let weights = hours.map(|writes| whole(2400.0 * writes / hours.iter().sum::<f64>()));
        draft.infer(WORKLOAD, "daily", weights.to_vec(), Read("the flushes in each hour"));
    }
}

fn infer_keys(log: &Log, loads: &[Load<'_>], requests_per_write: f64, draft: &mut Draft) {
    let (writes, flushed) = (log.sum(Family::writes), log.sum(|family| family.flushed.entries));
    let new_share = ((flushed - log.dropped) / writes).clamp(0.0, 1.0);
    let grows = new_share > GROWING_SHARE && log.compactions + log.trivial_moves > 0.0;
    let old_keys =
        |load: &Load<'_>| if grows { (load.keys - new_share * load.family.writes()).max(0.0) } else { load.keys };
    let began_empty = loads.iter().map(old_keys).sum::<f64>() < 0.1 * writes;
    let is_in_order = grows && log.trivial_moves > 4.0 * log.compactions;
    let are_all_new = is_in_order || grows && began_empty && new_share > ALL_NEW_SHARE;
    let keys = |load: &Load<'_>| {
        whole(if are_all_new { (100.0 * writes).max(1e9) } else { old_keys(load).max(0.1 * load.keys).ceil() })
    };
    let (largest_level, dropped) = (Fitted("the size of the largest level"), Fitted("the entries that were dropped"));
    match loads {
        [only] if only.name == DEFAULT_FAMILY => {
            draft.forget(WORKLOAD, "families");
            draft.infer(WORKLOAD, "keys", keys(only), largest_level);
            draft.infer(WORKLOAD, "value_size", whole(only.value_bytes), Read("the memtables' sizes"));
        }
        _ => {
            let all_per_s: f64 = loads.iter().map(|load| load.writes_per_s).sum();
            let table = |load: &Load<'_>| {
                let values =
                    [load.name.into(), rounded(load.writes_per_s / all_per_s), keys(load), whole(load.value_bytes)];
                toml::Table::from_iter(
                    ["name", "share", "keys", "value_size"].map(String::from).into_iter().zip(values),
                )
            };
            draft.infer(
                WORKLOAD,
                "families",
                Vec::from_iter(loads.iter().map(table)),
                Fitted("each family's flushes and largest level"),
            );
            let largest = loads.iter().max_by(|a, b| a.keys.total_cmp(&b.keys)).unwrap_or(&loads[0]);
            draft.infer(WORKLOAD, "keys", keys(largest), largest_level);
            draft.infer(WORKLOAD, "value_size", whole(largest.value_bytes), Read("the memtables' sizes"));
        }
    }
    draft.infer(WORKLOAD, "preload", !are_all_new, largest_level);
    if are_all_new {
        return draft.infer(WORKLOAD, "pattern", if is_in_order { "sequential" } else { "unique" }, dropped);
    } else if grows {
        let put_share = (1.0 - log.sum(|family| family.deletes) / writes) / requests_per_write;
        draft.infer(WORKLOAD, "insert_share", (new_share * put_share * 1e3).floor() / 1e3, dropped);
    }
    let overwriting = if grows { 1.0 - new_share } else { 1.0 };
    let overwritten = |exponent: f64| {
        let of = |load: &Load<'_>| {
            let (flushes, each) = (
                load.family.flushes.len() as f64,
                overwriting * load.family.writes() / load.family.flushes.len() as f64,
            );
            flushes * (each - Popularity::zipf(load.keys, exponent).surviving(each, 1))
        };
        loads.iter().map(of).sum::<f64>()
    };
    let exponent =
        if writes > flushed { fit_exponent(|exponent| overwritten(exponent) / (writes - flushed)) } else { 0.0 };
    infer_pattern(exponent, Fitted("the overwrites within each memtable"), draft);
}

/// The settings say which files are compressed, and the files how well.
fn infer_compression(loads: &[Load<'_>], draft: &mut Draft) {
    for load in loads {
        let Family { compressed, flushed, blobs: [blobs, blob_bytes, _], .. } = *load.family;
        let raw_blob_bytes = load.family.writes().min(flushed.entries) * load.value_bytes
            - (flushed.entries - blobs).max(0.0) * load.value_bytes;
        let blob_ratio = (blobs > 0.0)
            .then(|| raw_blob_bytes / (blob_bytes - blobs * (BLOB_HEADER_BYTES + flushed.mean_key_bytes())));
        let ratios = [
            ("compression_ratio", compressed.compression_ratio()),
            ("bottommost_compression_ratio", compressed.compression_ratio()),
            ("blob_compression_ratio", blob_ratio),
        ];
        let is_on =
            |draft: &Draft, key| draft.value(STORE, Some(load.name), key).and_then(toml::Value::as_float) > Some(1.0);
        // Where two codecs share the files, only the first is fitted.
        let is_shared = is_on(draft, "compression_ratio");
        for (key, ratio) in ratios {
            if let Some(ratio) = ratio
                .filter(|ratio| ratio.is_finite() && is_on(draft, key) && !(is_shared && key.starts_with("bottom")))
            {
                let key = if load.name == DEFAULT_FAMILY { key.into() } else { family_key(load.name, key) };
                draft.infer(STORE, &key, (ratio.max(1.01) * 100.0).round() / 100.0, Read("the files' sizes"));
            }
        }
    }
}
