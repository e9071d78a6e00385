use rand::RngExt;
use serde_json::{Value, json};
use stacksim_core::{random::*, *};

use crate::{harness::*, hbase::keyed};

fn get(key: u64, bytes: u64) -> Arrival {
    keyed(Op::Get, key, 0, bytes)
}

fn cache(keys: Value) -> Run {
    Run::timed(json!({ "object-cache": keys, "ideal": {} })).taking(Interface::KeyValue)
}

fn count(outcome: &Outcome, name: &str) -> u64 {
    stat(outcome, "object-cache", name) as u64
}

/// 30,000 gets of 3,000 objects of four sizes, of which the first are the most popular.
fn skewed_gets() -> Vec<Arrival> {
    let keys = (0..30_000).map(|turn| (mix(turn) % 3000).pow(3) / 3000u64.pow(2));
    keys.map(|key| get(key, [100, 300, 5000, 20_000][key as usize % 4])).collect()
}

#[test]
fn it_misses_as_libcachesim_does() {
    // Version 0.3.5, on the same gets.
    for (policy, misses) in [
        ("lru", 18828),
        ("fifo", 19634),
        ("clock", 18585),
        ("sieve", 16772),
        ("lfu", 16738),
        ("arc", 17586),
        ("2q", 17616),
        ("s3-fifo", 17018),
        ("gdsf", 9020),
        ("belady", 10820),
    ] {
        let outcome = cache(json!({ "size": "2 MiB", "policy": policy })).of(skewed_gets());
        assert_eq!(count(&outcome, "misses"), misses, "{policy}");
    }
}

#[test]
fn tinylfu_keeps_what_is_popular_through_a_scan() {
    let mut random = stream(1, "test");
    let gets = (0..40_000).map(|turn| get(if turn % 2 == 0 { random.random_range(0..90) } else { 100 + turn }, 100));
    let gets = Vec::from_iter(gets);
    let [lru, tiny] = ["lru", "tinylfu"].map(|policy| {
        count(&cache(json!({ "size": 10_000, "policy": policy })).after(10_000).of(gets.clone()), "hits")
    });
    assert!(lru < 9000 && tiny > 14_000, "{lru} {tiny}");
}

#[test]
fn an_object_goes_when_it_expires_or_is_deleted() {
    let requests = [(0, Op::Put), (5, Op::Get), (11, Op::Get), (12, Op::Get), (13, Op::Delete), (14, Op::Get)];
    let outcome = cache(json!({ "ttl": "10 ms" })).of(requests.map(|(ms, op)| at_ms(ms, keyed(op, 1, 0, 100))).into());
    assert_eq!(["hits", "misses", "expired", "missed_bytes"].map(|name| count(&outcome, name)), [2, 2, 1, 200]);
}

#[test]
fn a_small_object_rewrites_its_bucket_and_large_ones_fill_regions() {
    let keys = json!({ "size": 0, "flash": "flash", "region_size": "64 KiB" });
    let tables = json!({ "object-cache": keys, "flash": { "model": "ideal", "capacity": "1 GiB" }, "ideal": {} });
    // With its header a large object takes 8 KiB. Seven go in a region, and the tenth region is still in memory.
    let round = |start_ms| (0..170).map(move |key| at_ms(start_ms + key, get(key, if key < 100 { 100 } else { 8000 })));
    let outcome = Run::timed(tables).taking(Interface::KeyValue).of(round(0).chain(round(1000)).collect());
    assert_eq!(outcome.media_write_bytes, 100 * 4 * KIB + 9 * 64 * KIB);
    assert_eq!([count(&outcome, "misses"), count(&outcome, "flash_hits")], [170, 170]);
}
