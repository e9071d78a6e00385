//! What must follow when one thing about a random stack changes.

use proptest::{prelude::*, sample::select};
use serde_json::json;
use stacksim_core::*;

use crate::{files::*, harness::*, random_stacks::*};

proptest! {
    #![proptest_config(seeded(60))]
    #[test]
    fn a_larger_lru_cache_never_misses_more(
        reads in prop::collection::vec((0..100u64, 1..8u64), 1..300),
        pages in 0..60u64,
        more_pages in 1..60u64,
    ) {
        let missed_bytes = |pages: u64| {
            let reads = reads.iter().map(|&(page, count)| request(Op::Read, page * 4096, count * 4096));
            let outcome = Run::closed(1, json!({ "cache": { "size": pages * 4096 }, "ideal": {} })).of(reads.collect());
            outcome.layers["ideal"].incoming.traffic.read_bytes
        };
        prop_assert!(missed_bytes(pages + more_pages) <= missed_bytes(pages));
    }

    #[test]
    fn one_more_replica_adds_exactly_one_copy(
        model in select(&["hdfs", "ceph", "replica-set"][..]),
        replicas in 1..3u64,
        pieces in 1..9u64,
        piece_bytes in 1..3 * MIB,
    ) {
        let media_bytes = |replicas: u64| {
            let run = Run::closed(3, json!({ model: { "replicas": replicas }, "ideal": {} }));
            let file = whole_file("a", pieces, piece_bytes);
            if model == "ceph" { run.of(sequential(Op::Write, pieces, piece_bytes, 0)) } else { run.of_files(file) }.media_write_bytes
        };
        prop_assert!(media_bytes(1) >= pieces * piece_bytes);
        prop_assert_eq!(media_bytes(replicas + 1), media_bytes(replicas) + media_bytes(1));
    }

    /// With several clients, a faster device can change the order of requests, and so what hits.
    #[test]
    fn a_faster_device_never_lowers_closed_loop_throughput(
        requests in block_requests(),
        (cache, depth) in prop_oneof![(cache(), Just(1)), (Just(json!({ "size": 0 })), 1..9u32)],
        (latency_us, rate_mb_per_s, parallelism) in (1..5000u64, 1..500u64, 1..4u8),
        speed_up in 2..9u64,
    ) {
        let elapsed_s = |speed: u64| {
            let (latency, bandwidth) = (format!("{} ns", 1000 * latency_us / speed), format!("{} MB/s", rate_mb_per_s * speed));
            let device = json!({ "latency": latency, "bandwidth": bandwidth, "parallelism": parallelism });
            let cache = with(cache.clone(), json!({ "dirty_expire": "1 h" }));
            Run::closed(depth, json!({ "cache": cache, "ideal": device })).of(requests.clone()).elapsed_s
        };
        prop_assert!(elapsed_s(speed_up) <= elapsed_s(1));
    }

    #[test]
    fn a_cache_of_size_0_changes_nothing(cache in cache(), device in device(MIB), requests in block_requests(), pace in pace()) {
        let figures = |tables| {
            let outcome = Run { pace, ..Run::timed(tables) }.of(requests.clone());
            json!([outcome.elapsed_s, outcome.workload.latency, outcome.media_write_bytes, outcome.layers["device"].incoming.traffic])
        };
        let cache = with(cache, json!({ "size": 0 }));
        prop_assert_eq!(figures(json!({ "cache": cache, "device": device })), figures(json!({ "device": device })));
    }
}
