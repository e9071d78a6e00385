//! Random stacks that take files or keys, with tiny sizes and failures.

use std::fmt::Debug;

use proptest::{prelude::*, sample::select};
use serde_json::{Value, json};
use stacksim_core::*;

use crate::{files::*, harness::*, hbase::keyed, random_stacks::*, watchdog::ending};

type Layers = Vec<(&'static str, Value)>;

pub fn tables_of(layers: &Layers) -> Value {
    Value::Object(layers.iter().map(|(name, keys)| (name.to_string(), keys.clone())).collect())
}

fn hdfs() -> impl Strategy<Value = Value> {
    let failure = prop::option::of((0..300u64, prop::option::of(0..1u8), 0..3u64));
    (4..7u8, 1..4u8, 1..3u8, 0..4u8, any::<bool>(), failure).prop_map(
        |(nodes, replicas, racks, mode, checksums, failure)| {
            let mut keys = json!({
                "nodes": nodes, "replicas": replicas, "racks": racks, "checksums": checksums, "block_size": 64 * KIB,
                "local_compaction": mode == 0, "ec_data": (mode == 1).then_some(2), "ec_parity": 1, "ec_cell": 8 * KIB,
            });
            if let Some((ms, disk, idle_blocks)) = failure {
                let timing =
                    json!({ "dead_after": "20 ms", "recovery_interval": "5 ms", "idle_data": idle_blocks * 64 * KIB });
                keys = with(with(keys, timing), json!({ "fail_at": format!("{ms} ms"), "fail_disk": disk }));
            }
            keys
        },
    )
}

fn file_layers() -> impl Strategy<Value = Layers> {
    let volumes = (2..4u8, any::<bool>())
        .prop_map(|(count, is_combined)| json!({ "count": count, "combined_logging": is_combined }));
    let flash = prop::option::of((1..40u64, any::<bool>(), 0..5u64));
    let maybe = prop::option::of;
    let namespace =
        prop::option::weighted(0.2, (1..5u8).prop_map(|servers| json!({ "servers": servers, "write_time": "2 ms" })));
    let top = (namespace, maybe(hdfs().boxed()), integrity_layers());
    (top, maybe(cache().boxed()), flash, maybe(volumes.boxed()), file_system()).prop_map(|((namespace, hdfs, integrity), mut cache, flash, volumes, bottom)| {
        let mut beside = None;
        if let (Some(keys), Some((pages, keeps, ahead_pages))) = (&mut cache, flash) {
            let tier = json!({ "flash": "fast", "flash_hit": if keeps { "keep" } else { "promote" }, "read_ahead": ahead_pages * 4096 });
            *keys = with(keys.take(), tier);
            beside = Some(json!({ "model": "ideal", "capacity": pages * 4608, "latency": "1 ms" }));
        }
        let [guard, set, faults] = ["guard", "replica-set", "faults"].map(|name| (name, integrity.get(name).cloned()));
        let optional = [("namespace", namespace), ("hdfs", hdfs), guard, set, ("cache", cache), ("fast", beside), ("volumes", volumes), faults];
        optional.into_iter().filter_map(|(name, keys)| Some((name, keys?))).chain(bottom).collect()
    })
}

pub fn file_system() -> impl Strategy<Value = Layers> {
    let extent_fs = (any::<bool>(), device(64 * MIB)).prop_map(|(discard, device)| {
        vec![("extent-fs", json!({ "discard": discard, "max_reservation": 64 * KIB })), ("device", device)]
    });
    let modes = select(&[("ordered", false), ("writeback", false), ("journal", false), ("ordered", true)][..]);
    let ext4 = (modes, any::<[bool; 2]>(), 1..50u8, 0..50u8, device(64 * MIB)).prop_map(|((data, lazy), flags, commit_ms, expire_ms, device)| {
        let keys = json!({
            "data": data, "lazy": lazy, "remount": true, "discard": flags[0], "journal": if flags[1] { vec!["log"] } else { vec![] },
            "commit_interval": format!("{commit_ms} ms"), "dirty_expire": format!("{expire_ms}0 ms"), "dirty_check": "7 ms",
            "metadata_cache": 256 * KIB, "initial_fill": 0.05,
        });
        let log = flags[1].then(|| ("log", json!({ "model": "ideal", "latency": "1 ms" })));
        [("ext4", keys)].into_iter().chain(log).chain([("device", device)]).collect()
    });
    let nova = select(&["none", "clean", "crash"][..])
        .prop_map(|remount| json!({ "model": "nova", "remount": remount, "cpus": 2 }));
    let cow = (1..9u64, any::<bool>(), 0..3u64, 1..50u8).prop_map(|(copy_blocks, in_place, nodes, commit_ms)| {
        json!({
            "model": "cow-fs", "copy_size": copy_blocks * 4096, "in_place": in_place, "node_size": 4096, "inode_size": 2048,
            "metadata_cache": nodes * 4096, "commit_interval": format!("{commit_ms} ms"),
        })
    });
    let betrfs = (0..500u64, 0..=10u8, 1..200u8).prop_map(|(cache_kib, tenths, checkpoint_ms)| {
        json!({
            "model": "betrfs", "node_size": 64 * KIB, "fanout": 4, "cache_size": cache_kib * KIB,
            "abundant_share": f64::from(tenths) / 10.0, "checkpoint_interval": format!("{checkpoint_ms} ms"),
        })
    });
    let xfs = (any::<bool>(), 1..200u8).prop_map(|(discard, sync_ms)| {
        json!({ "model": "xfs", "discard": discard, "sync_interval": format!("{sync_ms} ms"), "metadata_cache": 256 * KIB })
    });
    let others = (prop_oneof![1 => nova, 1 => cow, 1 => betrfs, 2 => xfs], device(64 * MIB))
        .prop_map(|(keys, device)| vec![("fs", keys), ("layout-score", json!({})), ("device", device)]);
    prop_oneof![3 => ext4, 1 => Just(vec![("ideal", json!({ "latency": "1 ms" }))]), 2 => extent_fs, 5 => others]
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    use Op::*;
    let others = [
        Create,
        Fsync,
        Close,
        Delete,
        Rename,
        Clone,
        Stat,
        Allocate,
        Truncate,
        Control(stacksim_core::Control::Sync),
        Control(stacksim_core::Control::DropCaches),
        Control(stacksim_core::Control::Settle),
    ];
    let op = prop_oneof![4 => Just(Write), 3 => Just(Read), 4 => select(others.to_vec())];
    let path = || select(&["a", "b", "log1", "log2", "old1", "dir/old2", "dir/c"][..]);
    let flags = select(vec![Flags::NONE, Flags::NONE, Flags::REWRITE, Flags::FAN_OUT, Flags::FUA, Flags::DIRECT]);
    let one = (op, [path(), path()], 0..200_000u64, prop_oneof![0..5000u64, 0..150_000u64], flags, 0..8u16, 0..10u64);
    prop::collection::vec(one, 1..80).prop_map(|steps| {
        let mut ms = 0;
        let step = |(op, [path, other], offset, length, flags, node, gap_ms): (_, [&str; 2], _, _, _, _, u64)| {
            ms += gap_ms;
            let step = match op {
                Read | Write => step(op, path, offset, length).with(flags),
                Allocate | Truncate => step(op, path, 0, offset),
                _ => on(op, path),
            };
            Step { other: Some(other.into()), ..step.at_ms(ms).on_node(node) }
        };
        steps.into_iter().map(step).collect()
    })
}

fn hbase() -> impl Strategy<Value = Value> {
    ([1..4u64, 1..4, 1..5, 2..4, 1..6], any::<[bool; 3]>()).prop_map(|([servers, regions, flush_kib, min, blocking], flags)| {
        json!({
            "servers": servers, "regions": regions, "memstore_flush_size": flush_kib * 4 * KIB, "heap_size": 64 * KIB,
            "compaction_min": min, "blocking_store_files": blocking, "blocking_wait": "50 ms", "session_timeout": "30 ms", "region_max_size": 32 * KIB,
            "wal_roll_size": 8 * KIB, "max_logs": 2, "block_size": 2 * KIB, "stream_request_size": 4 * KIB,
            "wal_sync": if flags[0] { "hsync" } else { "hflush" }, "get_scope": if flags[1] { "row" } else { "column" },
            "split_policy": if flags[2] { "stepping" } else { "constant" },
        })
    })
}

fn rocksdb() -> impl Strategy<Value = Value> {
    (select(&["level", "level", "level", "universal", "fifo"][..]), [1..4u64, 2..5, 2..5, 1..5, 4..60], any::<[bool; 4]>()).prop_map(|(style, [trigger, levels, buffers, jobs, file_kib], flags)| {
        json!({
            "model": "rocksdb", "compaction_style": style, "write_buffer_size": 64 * KIB, "level0_file_num_compaction_trigger": trigger, "num_levels": levels,
            "level0_slowdown_writes_trigger": 2, "level0_stop_writes_trigger": 3, "max_write_buffer_number": buffers, "max_background_jobs": jobs,
            "target_file_size_base": file_kib * KIB, "max_bytes_for_level_base": 30 * KIB, "max_bytes_for_level_multiplier": 2, "merge_rate": "3 MB/s",
            "level_compaction_dynamic_level_bytes": flags[0], "level_compaction_dynamic_file_size": flags[1], "sync": flags[2], "disable_wal": flags[3],
            "compaction_options_fifo": { "max_table_files_size": 100 * KIB }, "block_cache": 16 * KIB,
        })
    })
}

/// Either store, with some of what it has in production.
fn database() -> impl Strategy<Value = Value> {
    let some = |all: Value| {
        let keys = Vec::from_iter(all.as_object().unwrap().clone());
        prop::sample::subsequence(keys.clone(), 0..=keys.len())
            .prop_map(|keys| Value::Object(keys.into_iter().collect()))
    };
    let of_hbase = some(json!({
        "versions": 3, "ttl": "80 ms", "compaction_policy": { "name": "date-tiered", "base_window": "20 ms", "incoming_window_min": 2 },
        "data_block_encoding": "fast-diff", "block_cache_policy": "arc", "bucket_cache_size": "29 MiB", "family_flush_lower_bound": 1024,
    }));
    let of_rocksdb = some(json!({
        "enable_blob_files": true, "min_blob_size": 4000, "blob_file_size": 20 * KIB, "enable_blob_garbage_collection": true, "ttl": "90 ms",
        "periodic_compaction_seconds": "150 ms", "max_subcompactions": 3, "rate_limiter": "5 MB/s", "use_direct_reads": true,
        "use_direct_io_for_flush_and_compaction": true, "cache_index_and_filter_blocks": true, "block_cache_policy": "s3-fifo",
        "max_total_wal_size": 40 * KIB, "compression_ratio": 2, "compression_per_level": [false, true],
    }));
    prop_oneof![
        (hbase(), of_hbase).prop_map(|(base, more)| with(base, more)),
        (rocksdb(), of_rocksdb).prop_map(|(base, more)| with(base, more))
    ]
}

fn keyed_requests() -> impl Strategy<Value = Vec<Arrival>> {
    let control = select(vec![Control::Sync, Control::DropCaches, Control::Settle]).prop_map(Op::Control);
    let op =
        prop_oneof![24 => Just(Op::Put), 8 => Just(Op::Get), 4 => Just(Op::Delete), 4 => Just(Op::Scan), 1 => control];
    prop::collection::vec((op, 0..60u64, 0..3000u64, 0..5u64), 1..200).prop_map(|requests| {
        let mut ms = 0;
        let arrival = |(op, row, value_bytes, gap_ms): (_, _, _, u64)| {
            ms += gap_ms;
            let is_control = matches!(op, Op::Control(_));
            at_ms(ms, if is_control { request(op, 0, 0) } else { keyed(op, spread_key(row, 60), 8, value_bytes) })
        };
        let mut arrivals = Vec::from_iter(requests.into_iter().map(arrival));
        for index in 1..arrivals.len() {
            if arrivals[index - 1].time == arrivals[index].time && arrivals[index - 1].request.op == Op::Put {
                arrivals[index - 1].request.flags = Flags::BATCH_CONTINUES;
            }
        }
        arrivals
    })
}

fn check(layers: &Layers, requests: &[impl Debug + Sync], run: impl Fn(Run) -> Outcome, pace: Pace, has_stop: bool) {
    let tables = tables_of(layers);
    let twice = || [(); 2].map(|()| run(Run { pace, ..Run::timed(tables.clone()) }));
    let [outcome, again] = ending((tables.to_string(), pace, requests), twice);
    assert_eq!(outcome.workload.requests, requests.len() as u64);
    let may_fail = has_stop || tables["hdfs"].get("fail_at").or(tables.get("faults")).is_some();
    assert!(outcome.workload.failed.is_empty() || may_fail);
    assert_books_balance(
        &outcome,
        &layers.iter().map(|layer| layer.0).filter(|name| !SIDE_LAYERS.contains(name)).collect::<Vec<_>>(),
    );
    assert_eq!(json!(outcome), json!(again));
}

#[test]
fn a_delete_does_not_overtake_a_clone_that_waits_for_its_sources_pages() {
    let tables = json!({ "cache": { "write": "back" }, "ext4": {}, "ideal": { "latency": "10 ms" } });
    let clone = Step { other: Some("a".into()), ..on(Op::Clone, "b") };
    let steps = vec![step(Op::Write, "a", 0, 4 * KIB), clone.at_ms(100), on(Op::Delete, "b").at_ms(101)];
    assert!(Run::timed(tables).of_files(steps).workload.failed.is_empty());
}

proptest! {
    #![proptest_config(seeded(150))]
    #[test]
    fn random_file_stacks_keep_the_kernels_invariants(layers in file_layers(), steps in steps(), pace in pace(), stop_ms in prop::option::weighted(0.2, 0..300u64)) {
        let run = |mut run: Run| {
            run.demand.machine.fail_at = stop_ms.map(Time::from_ms);
            run.of_files(steps.clone())
        };
        check(&layers, &steps, run, pace, stop_ms.is_some());
    }

    #[test]
    fn random_databases_keep_the_kernels_invariants(
        copies in prop::option::weighted(0.2, 1..3u8),
        database in database(),
        families in 0..4u64,
        mut below in file_layers(),
        mut requests in keyed_requests(),
        is_preloaded in any::<bool>(),
        pace in pace(),
        stop_ms in prop::option::weighted(0.3, 0..300u64),
    ) {
        if database["model"] == "rocksdb" {
            // Its memtables cannot be as small as HBase's, and it does not outlive a failed flush.
            requests.iter_mut().filter(|arrival| arrival.request.op == Op::Put).for_each(|put| put.request.length *= 4);
            below.retain(|(name, keys)| keys.get("fail_at").is_none() && *name != "faults");
        }
        let above = copies.map(|copies| ("replicate", json!({ "copies": copies })));
        let layers = above.into_iter().chain([("hbase", database)]).chain(below).collect();
        let run = |run: Run| {
            let mut run = run.taking(Interface::KeyValue);
            let family = |number: u64| {
                let mut family = Family::plain(8, 500 * number);
                family.name = format!("f{number}");
                family
            };
            run.demand.families = (1..=families).map(family).collect();
            run.demand.preload = is_preloaded.then_some(Preload { rows: 60, key_bytes: 8, value_bytes: 1000 });
            run.demand.machine.fail_at = stop_ms.map(Time::from_ms);
            run.of(requests.clone())
        };
        check(&layers, &requests, run, pace, stop_ms.is_some());
    }
}
