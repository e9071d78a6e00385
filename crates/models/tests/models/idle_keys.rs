//! A key is said to change nothing exactly when the keys beside it switch it off.

use serde_json::{Value, json};
use stacksim_core::*;

use crate::{files::*, harness::*, hbase::keyed};

/// Enough requests to evict, flush, compact and collect.
fn outcome(model: &str, keys: Value) -> Outcome {
    let mut tables = json!({ "it": with(json!({ "model": model }), keys) });
    if !["ssd", "pmem"].contains(&model) {
        tables["ideal"] = json!({ "capacity": "1 GiB", "latency": "1 ms" });
    }
    for side in ["flash", "spare"].map(|key| tables["it"][key].as_str().map(String::from)).into_iter().flatten() {
        tables[&side] = json!({ "model": "ideal", "capacity": if side == "fast" { "512 KiB" } else { "1 GiB" } });
    }
    let run = Run::closed(2, tables);
    match model {
        "hbase" | "rocksdb" => {
            let requests = (0..1500)
                .map(|index| keyed([Op::Put, Op::Put, Op::Get][index % 3], (index as u64 % 401) << 54, 8, 1000));
            run.taking(Interface::KeyValue).of(requests.collect())
        }
        "hdfs" | "ext4" | "nova" => {
            run.of_files([whole_file("a", 8, MIB), vec![step(Op::Read, "old", 0, 9000)]].concat())
        }
        "ssd" if run.tables["it"]["zone_size"].is_string() => {
            let pass = [vec![request(Op::Discard, 0, 16 * MIB)], sequential(Op::Write, 16, MIB, 0)].concat();
            run.of([pass.clone(), pass, uniform(Op::Read, 100, 4096, 16 * MIB)].concat())
        }
        _ => run.of([Op::Write, Op::Read, Op::Write, Op::Read]
            .iter()
            .flat_map(|&op| uniform(op, 300, 16 * KIB, 2 * MIB))
            .collect()),
    }
}

/// A model, keys that switch the last ones off, and changes that switch them on.
fn cases() -> Vec<(&'static str, Value, Value, Value)> {
    let (memory, flash) = (json!({ "size": "256 KiB" }), json!({ "size": "256 KiB", "flash": "fast" }));
    let (ssd, tree) = (json!({ "capacity": "64 MiB" }), json!({ "write_buffer_size": "64 KiB" }));
    let store = json!({ "memstore_flush_size": "64 KiB" });
    let and = |base: &Value, changes| with(base.clone(), changes);
    vec![
        (
            "cache",
            memory.clone(),
            flash.clone(),
            json!({ "flash_hit": "keep", "flash_policy": "fifo", "flash_admission": "second-miss", "flash_write": "back" }),
        ),
        ("cache", memory.clone(), flash.clone(), json!({ "flash_layout": "log", "flash_region": "64 KiB" })),
        ("cache", and(&flash, json!({ "size": 0 })), memory.clone(), json!({ "flash_hit": "keep" })),
        (
            "cache",
            and(&flash, json!({ "flash_layout": "log" })),
            json!({ "flash_layout": "in-place" }),
            json!({ "flash_policy": "lfu" }),
        ),
        ("cache", flash.clone(), json!({ "flash_layout": "log" }), json!({ "flash_region": "64 KiB" })),
        (
            "cache",
            and(&flash, json!({ "size": 0, "write": "back", "flash_write": "back" })),
            and(&memory, json!({ "flash_write": "through" })),
            json!({ "dirty_limit": 0.9, "dirty_expire": "1 ms", "dirty_check": "1 ms" }),
        ),
        (
            "cache",
            flash,
            json!({ "flash_write": "back" }),
            json!({ "flash_dirty_background": 0.2, "flash_dirty_limit": 0.3, "max_write": 4096 }),
        ),
        (
            "cache",
            memory,
            json!({ "write": "back" }),
            json!({ "dirty_limit": 0.9, "dirty_background": 0.5, "dirty_expire": "1 ms", "dirty_check": "1 ms", "max_write": 4096 }),
        ),
        (
            "hdfs",
            json!({ "nodes": 4 }),
            json!({ "fail_at": "1 ms" }),
            json!({ "fail_node": 1, "idle_data": "1 GiB", "dead_after": "1 s" }),
        ),
        (
            "hdfs",
            json!({ "nodes": 4, "fail_at": "1 ms", "fail_disk": 0 }),
            json!({ "fail_disk": null }),
            json!({ "dead_after": "1 s" }),
        ),
        ("hdfs", json!({ "nodes": 4 }), json!({ "ec_data": 2 }), json!({ "ec_parity": 1, "ec_cell": "64 KiB" })),
        ("hdfs", json!({ "nodes": 4 }), json!({ "racks": 2 }), json!({ "rack_link_rate": "1 MB/s" })),
        (
            "ssd",
            ssd.clone(),
            json!({ "suspend": "program-and-erase" }),
            json!({ "suspend_time": "1 ms", "max_suspends": 1 }),
        ),
        (
            "ssd",
            ssd.clone(),
            json!({ "slc_cache": "1 MiB" }),
            json!({ "slc_program_time": "1 ms", "slc_idle_delay": "1 us" }),
        ),
        (
            "ssd",
            and(&ssd, json!({ "zone_size": "4 MiB" })),
            json!({ "zone_size": null }),
            json!({ "gc": "fifo", "wear_spread": 1, "precondition": "steady", "mapping_cache": 4096 }),
        ),
        (
            "raid",
            json!({ "level": 1, "disk_size": "4 MiB" }),
            json!({ "level": 5, "disk_size": "8 MiB" }),
            json!({ "chunk": "8 MiB" }),
        ),
        ("raid", json!({}), json!({ "failed_disks": [0] }), json!({ "fail_at": "10 ms" })),
        (
            "raid",
            json!({ "failed_disks": [0], "disk_size": "4 MiB" }),
            json!({ "spare": "extra" }),
            json!({ "rebuild_rate": "1 MB/s", "rebuild_request": "64 KiB", "rebuild_window": 1 }),
        ),
        ("pmem", json!({}), json!({ "remote": true }), json!({ "remote_latency": "1 ms", "remote_rate": "1 GB/s" })),
        (
            "ceph",
            json!({ "size": "8 MiB" }),
            json!({ "scrub_at": "1 ms" }),
            json!({ "scrub_stride": "64 KiB", "scrub_sleep": "1 ms" }),
        ),
        (
            "nova",
            json!({ "remount": "clean" }),
            json!({ "remount": "crash" }),
            json!({ "cpus": 1, "rebuild_rate": "1 GB/s" }),
        ),
        ("ext4", json!({}), json!({ "lazy": true }), json!({ "remount": true })),
        (
            "rocksdb",
            and(&tree, json!({ "disable_wal": true })),
            json!({ "disable_wal": false }),
            json!({ "sync": true }),
        ),
        (
            "rocksdb",
            and(&tree, json!({ "compaction_style": "universal" })),
            json!({ "compaction_style": "leveled" }),
            json!({ "compaction_pri": "by-compensated-size", "max_bytes_for_level_base": "64 KiB", "max_bytes_for_level_multiplier": 2, "level_compaction_dynamic_level_bytes": false }),
        ),
        (
            "rocksdb",
            tree.clone(),
            json!({ "compaction_style": "universal" }),
            json!({ "compaction_options_universal": { "size_ratio": 500 } }),
        ),
        (
            "rocksdb",
            tree,
            json!({ "compaction_style": "fifo" }),
            json!({ "compaction_options_fifo": { "max_table_files_size": "128 KiB" } }),
        ),
        (
            "hbase",
            and(&store, json!({ "bloom_filter": false })),
            json!({ "bloom_filter": true }),
            json!({ "bloom_error_rate": 0.5 }),
        ),
        (
            "hbase",
            and(&store, json!({ "major_compaction_period": 0 })),
            json!({ "major_compaction_period": "1 d" }),
            json!({ "major_compaction_jitter": 0.1 }),
        ),
        (
            "hbase",
            and(&store, json!({ "split_policy": "disabled" })),
            json!({ "split_policy": "constant" }),
            json!({ "region_max_size": "128 KiB" }),
        ),
        ("replica-set", json!({ "on_fault": "ignore" }), json!({ "on_fault": "crash" }), json!({ "failover": "1 s" })),
        (
            "guard",
            json!({ "lookup_reads": 0 }),
            json!({ "lookup_reads": 1 }),
            json!({ "extent": 4096, "table_size": 4096, "cached_lists": 1 }),
        ),
    ]
}

#[test]
fn keys_are_warned_of_when_they_change_nothing_and_only_then() {
    for (model, off, on, keys) in cases() {
        let (mut idle, mut plain) = (outcome(model, with(off.clone(), keys.clone())), outcome(model, off.clone()));
        for key in keys.as_object().unwrap().keys() {
            assert!(warns(&idle, &format!("`{key}` of it changes nothing")), "{model} {key}");
        }
        idle.warnings.clear();
        plain.warnings.clear();
        assert!(json!(idle) == json!(plain), "{model}: {keys} did change the result");
        let active = outcome(model, with(with(off, on), keys.clone()));
        assert!(!warns(&active, "changes nothing"), "{model} {keys}: {:?}", active.warnings);
    }
}

#[test]
fn a_default_that_is_written_out_is_not_warned_of() {
    assert!(!warns(&outcome("cache", json!({ "dirty_limit": "20%", "flash_policy": "LRU" })), "changes nothing"));
}
