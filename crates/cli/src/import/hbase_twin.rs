//! Infers a region server's workload from its JMX dumps.

use std::path::PathBuf;

use super::{
    Basis::{Fitted, Guessed, Read},
    Draft, MACHINE, WORKLOAD,
    draft::family_key,
    jmx::Window,
    popularity::{Popularity, fit_exponent, infer_pattern},
    rounded, size_value,
    twin::Observations,
    whole,
};
use crate::{Error, solve::Search};

const STORE: &str = "hbase";
/// No metric gives the length of a row's key. This is the generator's default.
const KEY_BYTES: f64 = 24.0;
/// A cell's lengths, timestamp and type, and a qualifier of one letter.
const CELL_OVERHEAD_BYTES: f64 = 21.0;
/// Cells take this share of an uncompressed store file, beside its index, filter and checksums.
const CELL_SHARE: f64 = 0.993;
/// No metric gives the families' sizes. The compressed ones, or else the first, are guessed to hold this share.
const MAIN_FAMILY_SHARE: f64 = 0.9;
/// Flushes and compactions that keep more than this share of their input have seen no overwrites worth the name.
const ALL_KEPT_SHARE: f64 = 0.98;
/// Between major compactions, a store is about this many times the size of its live cells. An estimate.
const USUAL_DUPLICATION: f64 = 1.15;

/// What the window's counters come to.
struct Load {
    window: Window,
    writes: f64,
    reads: f64,
    /// What a write adds to the memstore.
    row_bytes: f64,
    /// The bytes of cells for each byte of store file.
    packing: f64,
}

pub(super) fn infer(paths: &[PathBuf], draft: &mut Draft) -> Result<(), Error> {
    let Some(path) = paths.last() else { return Ok(()) };
    let window = Window::read(paths)?;
    let [writes, reads] = ["writeRequestCount", "readRequestCount"]
        .map(|metric| window.tables(metric))
        .map(|[start, end]| (end - start).max(0.0));
    if writes + reads == 0.0 || !draft.has_layer(STORE) {
        draft.omit(&path.display().to_string(), "it shows no request to a table of HBase's, so it gives no workload");
        return Ok(());
    }
    let held = window.server("memStoreSize");
    let row_bytes =
        (window.rise(&["flushedMemstoreBytes"]).max(window.rise(&["flushedCellsSize"])) + held[1] - held[0]) / writes;
    let mut load = Load { window, writes, reads, row_bytes, packing: CELL_SHARE };
    infer_machine(&load.window, draft);
    let requests = infer_mix(&load, draft);
    infer_rows(&mut load, draft);
    let is_read_fitted = infer_keys(&load, writes / requests, draft);

    let (window, mut seen) = (&load.window, Observations::default());
    seen.store = Some((STORE, requests));
    let per_s = |metric: &str| window.rise(&[metric]) / window.seconds;
    let written = |cause: &str| format!("layers.{STORE}.out.write_bytes_by_cause.{cause}");
    seen.add("Bytes logged a second", written("wal"), window.logged_bytes() / window.seconds, false);
    seen.add("Bytes flushed a second", written("flush"), per_s("flushedOutputBytes"), true);
    seen.add("Bytes compacted a second", written("compaction"), per_s("compactedOutputBytes"), false);
    if draft.family_names.len() <= 1 {
        seen.add(
            "Flushes an hour",
            format!("layers.{STORE}.stats.flushes"),
            3600.0 * per_s("FlushTime_num_ops"),
            false,
        );
    }
    if window.rise(&["Get_num_ops"]) > 0.01 * requests {
        let read_per_s = per_s("blockCacheDataMissCount") * block_bytes(draft) / load.packing;
        seen.add(
            "Bytes read for gets a second",
            format!("layers.{STORE}.out.read_bytes_by_cause.get"),
            read_per_s,
            is_read_fitted,
        );
    }
    seen.add("Size of the store", format!("layers.{STORE}.stats.store_bytes"), window.tables("storeFileSize")[1], true);
    draft.observations = Some(seen);
    Ok(())
}

fn setting<'d>(draft: &'d Draft, key: &str) -> Option<&'d toml::Value> {
    draft.value(STORE, draft.family_names.first().map(String::as_str), key)
}

fn block_bytes(draft: &Draft) -> f64 {
    let size = setting(draft, "block_size").and_then(|size| size.as_str()?.parse::<stacksim_core::Bytes>().ok());
    size.map_or(65_536.0, |size| size.0 as f64)
}

fn infer_machine(window: &Window, draft: &mut Draft) {
    let (dump, system) = (Read("the dump"), "type=OperatingSystem");
    draft.infer(STORE, "servers", 1, Read("the dump, which is of one server"));
    draft.infer(STORE, "regions", whole(window.tables("regionCount")[1].max(1.0)), dump);
    let heap_bytes = window.java("java.lang:type=Memory", "/HeapMemoryUsage/max");
    heap_bytes.inspect(|&bytes| draft.infer(STORE, "heap_size", size_value(bytes as u64), dump));
    window.java(system, "/AvailableProcessors").inspect(|&cores| draft.infer(MACHINE, "cores", whole(cores), dump));
    if let Some((all_bytes, heap_bytes)) = window.java(system, "/TotalPhysicalMemorySize").zip(heap_bytes) {
        let free_gib = (0.8 * (all_bytes - heap_bytes) / f64::from(1 << 30)).floor().max(1.0);
        draft.infer("cache", "size", format!("{free_gib} GiB"), Guessed("most of the memory beside the heap"));
    }
}

/// Returns the requests. HBase counts each row of a scan as a read.
fn infer_mix(load: &Load, draft: &mut Draft) -> f64 {
    let (window, counters) = (&load.window, Read("the request counters"));
    let gets = window.rise(&["Get_num_ops"]).min(load.reads);
    let scanned_rows = Some(load.reads - gets).filter(|&rows| rows > 0.01 * (load.reads + load.writes));
    let scans = scanned_rows.map_or(0.0, |rows| window.rise(&["ScanTime_num_ops"]).clamp(1.0, rows));
    let requests = (gets + scans + load.writes).max(1.0);
    let share = |count: f64| rounded((count / requests * 1e4).floor() / 1e4);
    draft.infer(WORKLOAD, "rate", rounded(requests / window.seconds), counters);
    draft.infer(WORKLOAD, "read_share", share(gets), counters);
    if let Some(rows) = scanned_rows {
        draft.infer(WORKLOAD, "scan_share", share(scans), counters);
        draft.infer(WORKLOAD, "scan_rows", whole((rows / scans).min(1e6)), counters);
    }
    let [put_batches, delete_batches] =
        ["PutBatch_num_ops", "DeleteBatch_num_ops"].map(|metric| window.rise(&[metric]));
    if delete_batches > 0.0 {
        let of_writes = (delete_batches / (put_batches + delete_batches)).min(0.2);
        draft.infer(
            WORKLOAD,
            "delete_share",
            share(of_writes * load.writes),
            Guessed("batches of deletes are counted, but not their rows"),
        );
    } else if window.rise(&["Delete_num_ops"]) > 0.001 * requests {
        draft.infer(WORKLOAD, "delete_share", share(window.rise(&["Delete_num_ops"]).min(load.writes)), counters);
    }
    let calls = window.rise(&["rpcMultiRequestCount", "rpcMutateRequestCount"]);
    if calls > 0.0 {
        draft.infer(WORKLOAD, "batch", whole((load.writes / calls).clamp(1.0, 65_536.0)), counters);
    }
    requests
}

/// Compactions count the cells that they write, which gives a cell's size and how well it is compressed.
fn infer_rows(load: &mut Load, draft: &mut Draft) {
    let total = |metrics: &[&str]| metrics.iter().map(|metric| load.window.server(metric)[1]).sum::<f64>();
    let compacted_bytes = total(&["compactedCellsSize", "majorCompactedCellsSize"]);
    let cell_bytes = Some(compacted_bytes / total(&["compactedCellsCount", "majorCompactedCellsCount"]))
        .filter(|bytes| bytes.is_normal());
    let flushed = total(&["flushedCellsSize"]) / total(&["flushedOutputBytes"]);
    let packing =
        [compacted_bytes / total(&["compactedOutputBytes"]), flushed].into_iter().find(|ratio| ratio.is_normal());
    let mut basis = Read("what each write added to the memstore");
    if !load.row_bytes.is_normal() || load.row_bytes < 0.0 {
        (load.row_bytes, basis) = (cell_bytes.unwrap_or(1046.0), Guessed("nothing was written"));
    }
    let names = Some(draft.family_names.clone()).filter(|names| !names.is_empty()).unwrap_or(vec!["f".into()]);
    let columns =
        cell_bytes.map_or(1.0, |bytes| (load.row_bytes / bytes / names.len() as f64).round().clamp(1.0, 10_000.0));
    let ratio_of = |name: &String| draft.value(STORE, Some(name), "compression_ratio").and_then(toml::Value::as_float);
    let compressed = Vec::from_iter(names.iter().filter(|name| ratio_of(name) > Some(1.0)));
    let main = if compressed.is_empty() { vec![&names[0]] } else { compressed.clone() };
    let main_share = if main.len() == names.len() { 1.0 } else { MAIN_FAMILY_SHARE };
    let delete_share = draft.value(WORKLOAD, None, "delete_share").and_then(toml::Value::as_float).unwrap_or(0.0);
    let put_share = (1.0 - delete_share * (load.reads + load.writes) / load.writes.max(1.0)).clamp(0.1, 1.0);
    let value_bytes = |name: &String| {
        let share = if main.contains(&name) {
            main_share / main.len() as f64
        } else {
            (1.0 - main_share) / (names.len() - main.len()) as f64
        };
        whole(
            (load.row_bytes * share / columns - CELL_OVERHEAD_BYTES - KEY_BYTES - name.len() as f64).max(1.0)
                / put_share,
        )
    };
    draft.infer(WORKLOAD, "value_size", value_bytes(main[0]), basis);
    if names.len() > 1 || columns > 1.0 || names[0].len() > 1 {
        let table = |name: &String| {
            let values = [name.as_str().into(), value_bytes(name), whole(columns)];
            toml::Table::from_iter(["name", "value_size", "columns"].map(String::from).into_iter().zip(values))
        };
        let basis = if names.len() > 1 { Guessed("their sum was read, but not how they share it") } else { basis };
        draft.infer(WORKLOAD, "families", Vec::from_iter(names.iter().map(table)), basis);
    }
    let is_undescribed = draft.family_names.is_empty() && packing > Some(1.2);
    if let Some(packing) = packing.filter(|_| !compressed.is_empty() || is_undescribed) {
        load.packing = packing;
        let ratio = main_share / (CELL_SHARE / packing - (1.0 - main_share)).max(main_share / 20.0);
        for name in main {
            let key = if names.len() > 1 { family_key(name, "compression_ratio") } else { "compression_ratio".into() };
            draft.infer(
                STORE,
                &key,
                (ratio.max(1.0) * 100.0).round() / 100.0,
                Fitted("the compactions' cells and bytes"),
            );
        }
    } else if setting(draft, "data_block_encoding").is_some_and(|encoding| encoding.as_str() != Some("none")) {
        load.packing = packing.unwrap_or(CELL_SHARE);
    }
}

/// Overwrites within a memstore show the skew best. Without them it comes from the block cache, and it returns true.
fn infer_keys(load: &Load, write_share: f64, draft: &mut Draft) -> bool {
    let window = &load.window;
    let rows_of = |file_bytes: f64| file_bytes * load.packing / load.row_bytes;
    let [first_rows, last_rows] = window.tables("storeFileSize").map(rows_of);
    let versions = setting(draft, "versions").and_then(toml::Value::as_integer).unwrap_or(1).clamp(1, 100) as u32;
    let flushed_rows = window.rise(&["flushedMemstoreBytes"]) / load.row_bytes;
    let flush_kept =
        Some(rows_of(window.rise(&["flushedOutputBytes"])) / flushed_rows).filter(|share| share.is_finite());
    let compaction_kept = Some(window.rise(&["compactedOutputBytes"]) / window.rise(&["compactedInputBytes"]))
        .filter(|share| share.is_finite());
    let has_overwrites = flush_kept.is_some_and(|share| share < ALL_KEPT_SHARE);
    let expires = setting(draft, "ttl").is_some();
    let only_adds = !has_overwrites
        && load.writes > 0.0
        && (expires || compaction_kept.map_or(last_rows > 1.5 * first_rows, |share| share > ALL_KEPT_SHARE));
    // With one dump, only a store that is smaller than what was flushed can have begun empty.
    let began_empty = if window.has_start() {
        first_rows < 0.05 * last_rows
    } else {
        last_rows <= 1.02 * rows_of(window.rise(&["flushedOutputBytes"]))
    };
    let (store, overwrites) = (Fitted("the size of the store"), Fitted("the overwrites within each memstore"));
    draft.infer(WORKLOAD, "preload", !began_empty, store);
    if only_adds && began_empty {
        draft.infer(
            WORKLOAD,
            "keys",
            whole((100.0 * load.writes).max(1e9)),
            Fitted("writes that were all of new rows"),
        );
        draft.infer(WORKLOAD, "pattern", "unique", Fitted("writes that were all of new rows"));
        return false;
    }
    let is_compacted = window.has_start() && window.tables("storeFileCount")[0] <= window.tables("storeCount")[0];
    let stored_rows = if first_rows > 0.0 && !began_empty { first_rows } else { last_rows };
    let live_rows =
        (stored_rows / if only_adds || is_compacted && !began_empty { 1.0 } else { USUAL_DUPLICATION }).max(1.0);
    let keys_at = |exponent: f64| match began_empty {
        true => Search::of_formula([live_rows / f64::from(versions), 100.0 * live_rows], |keys| {
            Popularity::zipf(keys, exponent).surviving(flushed_rows, versions) / live_rows
        }),
        false => live_rows,
    };
    let misses = window.rise(&["blockCacheDataMissCount"]);
    let (miss_ratio, is_read_fitted) = (
        misses / (misses + window.rise(&["blockCacheDataHitCount"])),
        !has_overwrites && window.rise(&["blockCacheEvictionCount"]) > 0.0,
    );
    let (exponent, basis) = if let Some(kept) = flush_kept.filter(|_| has_overwrites) {
        let each =
            flushed_rows / window.rise(&["FlushTime_num_ops"]).max(1.0) * window.tables("regionCount")[1].max(1.0);
        (
            fit_exponent(|exponent| {
                kept * each / Popularity::zipf(keys_at(exponent), exponent).surviving(each, versions)
            }),
            overwrites,
        )
    } else if is_read_fitted && miss_ratio.is_normal() {
        let (blocks, cached) =
            (live_rows * load.row_bytes / block_bytes(draft), window.server("blockCacheCount")[1].max(1.0));
        let simulated = |exponent| Popularity::zipf(live_rows, exponent).miss_ratio(blocks.max(cached + 1.0), cached);
        (fit_exponent(|exponent| miss_ratio / simulated(exponent)), Fitted("the block cache's misses"))
    } else if flush_kept.is_some() && !only_adds {
        (0.0, overwrites)
    } else {
        (0.99, Guessed("no memstore was overwritten, and the block cache never filled"))
    };
    infer_pattern(exponent, basis, draft);
    draft.infer(WORKLOAD, "keys", whole(keys_at(exponent).max(1.0)), store);
    if only_adds {
        let deletes = draft.value(WORKLOAD, None, "delete_share").and_then(toml::Value::as_float).unwrap_or(0.0);
        draft.infer(
            WORKLOAD,
            "insert_share",
            ((write_share - deletes) * 1e3).floor() / 1e3,
            Fitted("writes that were all of new rows"),
        );
    }
    is_read_fitted
}
