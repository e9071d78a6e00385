use rand::RngExt;
use serde_json::{Value, json};
use stacksim_core::{random::*, *};

use crate::{harness::*, hbase::keyed};

fn store(changes: Value) -> Run {
    let keys =
        json!({ "write_buffer_size": "2 MiB", "target_file_size_base": "1 MiB", "max_bytes_for_level_base": "8 MiB" });
    Run::closed(1, json!({ "rocksdb": with(keys, changes), "ideal": {} })).taking(Interface::KeyValue)
}

/// As db_bench's fillrandom: as many puts as keys, 7,200 a second.
fn fill_random(count: u64, value_bytes: u64) -> Vec<Arrival> {
    let mut random = stream(1, "test");
    let put = |index| Arrival {
        time: Time::from_ns(index * 138_889),
        ..keyed(Op::Put, spread_key(random.random_range(0..count), count), 16, value_bytes)
    };
    (0..count).map(put).collect()
}

fn timed(changes: Value, requests: Vec<Arrival>) -> Outcome {
    Run { pace: Pace::Timed, ..store(changes) }.of(requests)
}

fn count(outcome: &Outcome, name: &str) -> u64 {
    stat(outcome, "rocksdb", name) as u64
}

#[test]
fn it_writes_what_a_real_rocksdb_wrote() {
    // db_bench 7.8.3 with 400,000 puts: the bytes of flushes and of compactions.
    for (changes, real_bytes) in [
        (json!({}), [168_562_415.0, 759_198_038.0]),
        (json!({ "max_bytes_for_level_multiplier": 4 }), [168_555_801.0, 653_323_819.0]),
        (json!({ "level_compaction_dynamic_level_bytes": true }), [168_561_595.0, 741_869_340.0]),
        (json!({ "compaction_style": "universal" }), [168_549_067.0, 634_080_021.0]),
    ] {
        let outcome = timed(changes, fill_random(400_000, 400));
        assert_near(written(&outcome, "rocksdb", "wal") as f64, 400_000.0 * (432.0 + 7.0), 0.001);
        for ((cause, within), real) in [("flush", 0.002), ("compaction", 0.04)].into_iter().zip(real_bytes) {
            assert_near(written(&outcome, "rocksdb", cause) as f64, real, within);
        }
    }
}

#[test]
fn keys_in_order_are_moved_and_never_rewritten() {
    let outcome =
        store(json!({})).of((0..100_000).map(|index| keyed(Op::Put, spread_key(index, 100_000), 16, 400)).collect());
    assert!(count(&outcome, "compactions") == 0 && count(&outcome, "trivial_moves") > 20);
    assert_near(stat(&outcome, "rocksdb", "space_amplification"), 1.0, 0.001);
}

#[test]
fn fifo_drops_the_oldest_files() {
    let outcome = timed(
        json!({ "compaction_style": "fifo", "compaction_options_fifo": { "max_table_files_size": "10 MB" } }),
        fill_random(100_000, 400),
    );
    assert_eq!(
        (count(&outcome, "store_files"), count(&outcome, "dropped_files"), written(&outcome, "rocksdb", "compaction")),
        (5, 17, 0)
    );
}

#[test]
fn a_filter_spares_a_get_the_files_that_lack_its_key() {
    // Three files that each span all keys, and gets for the keys of the oldest.
    let puts = (0..14_000).map(|index| keyed(Op::Put, mix(index), 16, 400));
    let requests = Vec::from_iter(puts.chain((0..4000).map(|index| keyed(Op::Get, mix(index), 16, 400))));
    // In a file that lacks the key, 34% of the searches that fall between two blocks of 9 rows read both.
    for (bloom_bits, blocks) in [(0, 3.0 + 2.0 * 0.34 / 9.0), (10, 1.0 + 2.0 * 0.0082)] {
        let outcome =
            store(json!({ "bloom_bits": bloom_bits, "block_cache": 0, "flush_rate": "1 TB/s" })).of(requests.clone());
        assert_near(stat(&outcome, "rocksdb", "read_amplification"), blocks, 0.005);
        assert_eq!(
            outcome.layers["ideal"].incoming.traffic.reads as f64,
            (stat(&outcome, "rocksdb", "read_amplification") * 4000.0).round()
        );
    }
    assert!(store(json!({})).of(requests).layers["ideal"].incoming.traffic.read_bytes < 6 * MIB);
}

#[test]
fn overwrites_and_deletes_hold_space_until_they_are_compacted() {
    let round = |op| (0..4600).map(move |index| keyed(op, mix(index), 16, 400));
    let thrice = store(json!({})).of([Op::Put; 3].into_iter().flat_map(round).collect());
    assert_near(stat(&thrice, "rocksdb", "space_amplification"), 3.0 * 4520.0 / 4600.0, 0.01);
    let deletes = [Op::Delete; 40].into_iter().flat_map(round);
    // Only tombstones are left, in two files of level 0.
    let stored_bytes = count(&store(json!({})).of(round(Op::Put).chain(deletes).collect()), "store_bytes");
    assert_near(stored_bytes as f64, 2.0 * 4600.0 * 21.0, 0.05);
}

#[test]
fn slow_compaction_slows_writes_and_then_stops_them() {
    let run = |slowdown, stop| {
        let keys = json!({ "merge_rate": "100 KB/s", "flush_rate": "1 TB/s", "level0_slowdown_writes_trigger": slowdown, "level0_stop_writes_trigger": stop, "delayed_write_rate": "1 MB/s" });
        store(keys).of(fill_random(40_000, 400))
    };
    // After five memtables of about 4,520 puts, each put takes 416 us. All take 4.4 us of a core.
    assert_near(run(5, 100).elapsed_s, (40_000.0 - 5.0 * 4520.0) * 416e-6 + 40_000.0 * 4.4e-6, 0.01);
    assert!(max_ms(&run(5, 6)) > 60_000.0);
}

#[test]
fn a_sample_of_the_keys_gives_nearly_the_same_bytes() {
    let [exact, sampled] = [1 << 30, 40_000].map(|keys| {
        written(&timed(json!({ "tracked_keys": keys }), fill_random(200_000, 400)), "rocksdb", "compaction")
    });
    assert_near(sampled as f64, exact as f64, 0.05);
}
