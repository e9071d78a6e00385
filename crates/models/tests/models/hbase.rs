use rand::RngExt;
use serde_json::{Value, json};
use stacksim_core::{random::*, *};

use crate::harness::*;

pub fn keyed(op: Op, key: u64, key_bytes: u64, value_bytes: u64) -> Arrival {
    let mut arrival = request(op, 0, if op == Op::Delete { 0 } else { key_bytes + value_bytes });
    (arrival.request.target, arrival.request.argument) = (key, Argument::KeyBytes(key_bytes as u32));
    arrival
}

fn in_batches(batch: usize, mut puts: Vec<Arrival>) -> Vec<Arrival> {
    for call in puts.chunks_mut(batch) {
        call.iter_mut().rev().skip(1).for_each(|put| put.request = put.request.with(Flags::BATCH_CONTINUES));
    }
    puts
}

/// With its overheads, such a cell has 1,000 bytes, and takes 1,072 in a memstore.
fn put(key: u64) -> Arrival {
    keyed(Op::Put, key, 16, 962)
}

fn get(key: u64) -> Arrival {
    keyed(Op::Get, key, 16, 962)
}

fn unique_puts(indexes: std::ops::Range<u64>) -> Vec<Arrival> {
    indexes.map(|index| put(mix(index))).collect()
}

/// It flushes after every 1,000 puts, and splits only at `region_max_size`.
fn small_memstore() -> Value {
    json!({ "memstore_flush_size": 1_072_000, "split_policy": "constant", "region_max_size_jitter": 0 })
}

fn table(hbase: Value) -> Run {
    let hbase = with(small_memstore(), hbase);
    Run::closed(1, json!({ "hbase": hbase, "ideal": {} })).taking(Interface::KeyValue)
}

fn preloaded(rows: u64, hbase: Value) -> Run {
    let mut run = table(hbase);
    run.demand.preload = Some(Preload { rows, key_bytes: 16, value_bytes: 962 });
    run
}

fn count(outcome: &Outcome, name: &str) -> u64 {
    stat(outcome, "hbase", name) as u64
}

#[test]
fn it_writes_what_a_real_hbase_wrote() {
    // HBase 2.6.1 on Hadoop 3.3.5: 80,000 new rows of 20 + 4,096 bytes, eight to a call.
    let puts = (0..80_000).map(|index| at_ms(index / 8 * 16, keyed(Op::Put, mix(index), 20, 4096))).collect();
    let run = table(json!({ "memstore_flush_size": "16 MiB", "compaction_min": 5 }));
    let outcome = Run { pace: Pace::Timed, ..run }.of(in_batches(8, puts));
    for (cause, real_bytes) in [("wal", 331_870_467.0), ("flush", 330_619_635.0), ("compaction", 644_499_219.0)] {
        assert_near(written(&outcome, "hbase", cause) as f64, real_bytes, 0.0002);
    }
    assert_eq!([count(&outcome, "flushes"), count(&outcome, "compactions")], [20, 4]);
}

#[test]
fn a_call_is_one_log_entry() {
    let outcome = table(json!({})).of(in_batches(10, unique_puts(0..30)));
    assert_eq!(
        (outcome.layers["ideal"].incoming.traffic.writes, written(&outcome, "hbase", "wal")),
        (3, 30 * 1004 + 3 * 51)
    );
}

#[test]
fn an_hsync_waits_for_a_write_and_then_an_fsync() {
    let ms = |wal_sync: &str| {
        let tables = json!({ "hbase": { "wal_sync": wal_sync }, "ideal": { "latency": "1 ms" } });
        mean_ms(&Run::closed(1, tables).taking(Interface::KeyValue).after(1).of(unique_puts(0..10)))
    };
    // Two hops of 100 us, a call of 100, a put of 42, and 978 bytes on a core and on a link.
    let own_ms = 0.2 + 0.1 + 0.042 + 978.0 / 1e6 + 978.0 / 1.25e6;
    assert_near(ms("hflush"), 1.0 + own_ms, 1e-5);
    assert_near(ms("hsync"), 2.0 + own_ms, 1e-5);
}

#[test]
fn overwrites_vanish_in_a_flush_and_again_in_a_compaction() {
    let outcome = table(json!({})).of((0..3000).map(|index| put(index % 500)).collect());
    assert_near(written(&outcome, "hbase", "flush") as f64, 3.0 * 500.0 * 1003.0, 0.02);
    assert_near(written(&outcome, "hbase", "compaction") as f64, 500.0 * 1003.0, 0.02);
}

#[test]
fn deleted_rows_and_their_tombstones_vanish_when_all_files_are_compacted() {
    let deletes = (0..1000).map(|index| keyed(Op::Delete, mix(index), 16, 0)).collect();
    let outcome = table(json!({})).of([unique_puts(0..1000), deletes, unique_puts(1000..2900)].concat());
    assert_eq!([count(&outcome, "compactions"), count(&outcome, "store_files")], [1, 1]);
    assert_near(count(&outcome, "store_bytes") as f64, 1896.0 * 1003.0, 0.01);
}

#[test]
fn compression_shrinks_files_and_not_the_log() {
    let [plain, packed] = [1.0, 4.0].map(|ratio| table(json!({ "compression_ratio": ratio })).of(unique_puts(0..1000)));
    assert_eq!(written(&plain, "hbase", "wal"), written(&packed, "hbase", "wal"));
    assert_near(written(&plain, "hbase", "flush") as f64 / written(&packed, "hbase", "flush") as f64, 4.0, 0.03);
}

#[test]
fn a_sample_of_the_keys_gives_nearly_the_bytes_of_exact_tracking() {
    let mut random = stream(1, "keys");
    let mut skewed = || mix((random.random_range(0.0..1.0f64).powi(3) * 200_000.0) as u64);
    let puts: Vec<_> = (0..400_000).map(|_| put(skewed())).collect();
    let [exact, sampled] = [1_000_000, 20_000].map(|keys| {
        table(json!({ "tracked_keys": keys, "memstore_flush_size": "32 MiB" })).of(in_batches(100, puts.clone()))
    });
    assert!(count(&sampled, "tracked_keys") < count(&exact, "tracked_keys") / 5);
    for cause in ["flush", "compaction"] {
        assert_near(written(&sampled, "hbase", cause) as f64, written(&exact, "hbase", cause) as f64, 0.02);
    }
}

#[test]
fn a_billion_preloaded_rows_need_no_tracking() {
    let outcome = preloaded(1_000_000_000, json!({})).of(vec![get(spread_key(12_345, 1_000_000_000))]);
    assert_eq!([count(&outcome, "tracked_keys"), count(&outcome, "regions")], [0, 128]);
}

#[test]
fn a_get_reads_a_block_once_and_then_finds_it_cached() {
    let key = spread_key(500, 1000);
    let outcome = preloaded(1000, json!({ "bloom_filter": false })).of(vec![get(key), get(key)]);
    // A block ends with its 66th cell, and has a header and five checksums.
    assert_eq!(outcome.layers["hbase"].outgoing.read_bytes_by_cause["get"], 66 * 1001 + 33 + 5 * 4);
    assert_eq!([count(&outcome, "block_cache_hits"), count(&outcome, "block_cache_misses")], [1, 1]);
}

#[test]
fn a_full_bloom_filter_lets_one_absent_key_in_a_hundred_through() {
    let outcome = preloaded(2_000_000, json!({})).of((0..100_000).map(|index| get(mix(index))).collect());
    assert_near(count(&outcome, "bloom_false_positives") as f64, 1000.0, 0.12);
}

#[test]
fn a_scan_reads_the_blocks_of_its_rows() {
    let outcome = preloaded(100_000, json!({})).of(vec![keyed(Op::Scan, 0, 0, 6600 * 978)]);
    assert_eq!(outcome.layers["ideal"].incoming.traffic.reads, 100);
}

#[test]
fn regions_split_at_their_size_and_spread_over_the_servers() {
    let outcome = table(json!({ "region_max_size": "4 MB", "servers": 2, "regions": 1 })).of(unique_puts(0..20_000));
    assert_eq!(count(&outcome, "regions"), count(&outcome, "splits") + 1);
    assert!((4..=8).contains(&count(&outcome, "regions")));
    let in_memory_bytes = count(&outcome, "memstore_bytes") / 1072 * 1003;
    assert_near((count(&outcome, "store_bytes") + in_memory_bytes) as f64, 20_000.0 * 1003.0, 0.02);
}

#[test]
fn many_regions_flush_early_for_want_of_memory() {
    let outcome = table(json!({ "regions": 20, "heap_size": "5 MB" })).of(unique_puts(0..10_000));
    assert_eq!(count(&outcome, "flushes_for_memory"), count(&outcome, "flushes"));
    assert!(count(&outcome, "flushes") > 20 && count(&outcome, "memstore_bytes") <= 2_000_000);
}

#[test]
fn logs_are_deleted_once_flushed_and_too_many_force_a_flush() {
    let outcome = table(json!({ "wal_roll_size": 105_500 })).of(unique_puts(0..5250));
    assert_eq!(count(&outcome, "wal_files"), 3);
    let outcome = table(json!({ "wal_roll_size": 105_500, "max_logs": 4 })).of(unique_puts(0..5250));
    assert_eq!([count(&outcome, "flushes_for_logs"), count(&outcome, "flushes")], [10, 10]);
}

#[test]
fn a_compaction_is_throttled() {
    let limits = json!({ "compaction_throughput_lower": "100 kB/s", "compaction_throughput_higher": "100 kB/s", "stream_request_size": "10 kB" });
    assert_near(table(limits).of(unique_puts(0..3000)).settle_s, 30.0, 0.05);
}

#[test]
fn writes_stall_while_a_store_has_too_many_files() {
    let hbase = json!({ "blocking_store_files": 2, "compaction_min": 10, "memstore_block_multiplier": 1, "blocking_wait": "90 s" });
    let outcome = table(hbase).of(unique_puts(0..4500));
    assert_eq!(count(&outcome, "delayed_flushes"), 1);
    assert_near(stat(&outcome, "hbase", "stall_s"), 90.0, 1e-3);
    assert_near(max_ms(&outcome), 90_000.0, 1e-3);
}

#[test]
fn a_major_compaction_rewrites_the_region_when_it_is_due() {
    let hbase = json!({ "major_compaction_period": "1 day", "major_compaction_jitter": 0 });
    let steps = [unique_puts(0..1000), vec![at_ms(2 * 86_400_000, get(0))]].concat();
    let outcome = Run { pace: Pace::Timed, ..preloaded(10_000, hbase) }.of(steps);
    assert_eq!(count(&outcome, "major_compactions"), 1);
    assert_near(written(&outcome, "hbase", "compaction") as f64, 11_000.0 * 1002.0, 0.01);
}

#[test]
fn replication_above_the_database_sends_only_the_puts() {
    let tables = json!({ "replicate": { "copies": 3 }, "hbase": small_memstore(), "ideal": {} });
    let above = Run::closed(1, tables).taking(Interface::KeyValue).of(unique_puts(0..3000));
    assert_eq!(stat(&above, "replicate", "network_bytes"), 2.0 * 3000.0 * 978.0);
    assert_eq!(above.media_write_bytes, 3 * table(json!({})).of(unique_puts(0..3000)).media_write_bytes);
}

#[test]
fn upkeep_goes_on_after_a_settle_in_mid_trace() {
    let tables = json!({ "hbase": { "memstore_flush_interval": "20 s" }, "ideal": {} });
    let requests = vec![put(1), at_ms(1, request(Op::Control(Control::Settle), 0, 0)), at_ms(60_000, get(1))];
    let outcome = Run::timed(tables).taking(Interface::KeyValue).of(requests);
    assert_eq!(stat(&outcome, "hbase", "flushes_for_age"), 1.0);
}

#[test]
fn preloaded_rows_that_nothing_reads_take_their_room_in_every_file_system() {
    for model in ["nova", "cow-fs", "betrfs"] {
        let tables = json!({ "hbase": { "split_policy": "disabled" }, "fs": { "model": model }, "ideal": { "capacity": "1 GB" } });
        let put_300_mb = |rows: u64| {
            let mut run = Run::closed(1, tables.clone()).taking(Interface::KeyValue);
            run.demand.preload = Some(Preload { rows, key_bytes: 16, value_bytes: 1_000_000 });
            run.try_of(&mut Vec::from_iter((0..150).map(|row| keyed(Op::Put, mix(row), 16, 1_000_000))).into_iter())
        };
        assert!(put_300_mb(100).is_ok(), "{model}");
        assert!(put_300_mb(850).is_err_and(|reason| reason.contains("full")), "{model}");
    }
}
