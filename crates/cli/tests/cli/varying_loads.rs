//! Sizes, rates and popularity that vary.

use crate::program::*;

/// An M/D/1 queue that is busy for a millisecond with each request.
const QUEUE: &str = r#"stack = ["ideal"]
workload = { generator = "synthetic", read_share = 0, rate = 400, span = "1 GiB" }
layers.ideal = { latency = "1 ms", parallelism = 1 }
"#;

fn daily(night: u32, day: u32) -> String {
    format!("workload.daily={:?}", [[night; 12], [day; 12]].concat())
}

#[test]
fn bytes_follow_the_days_mean_and_the_worst_hour_its_peak() {
    let result = run(QUEUE, &[&daily(1, 3)]);
    assert_near(&result, "workload.requests", 400.0 * figure(&result, "elapsed_s"), 0.03);
    // At 60% load such a queue takes 1 + 0.6 / (2 * 0.4) service times.
    assert_near(&result, "workload.worst_hour.all.mean_s", 1.75e-3, 0.04);
    assert!(figure(&result, "workload.worst_hour.hour") >= 12.0 && result["saturated"].is_null());
}

#[test]
fn a_peak_that_the_device_cannot_hold_is_saturation() {
    assert_eq!(run(QUEUE, &[&daily(1, 9), "workload.rate=600"])["saturated"], "ideal");
}

#[test]
fn a_burst_keeps_the_mean_rate_and_queues_by_its_excess() {
    // 2,000 a second for 1 s in 10, and 200 between: the last of a burst waits for a backlog of 1,000.
    let bursts = "workload.bursts={factor=10,length=\"1 s\",every=\"10 s\"}";
    let result = run(
        QUEUE,
        &[bursts, "workload.rate=380", "workload.arrivals=fixed", "workload.warmup=0", "workload.requests=38000"],
    );
    assert_near(&result, "elapsed_s", 100.0, 0.1);
    assert_near(&result, "workload.latency.all.p99_s", 1.0, 0.25);
}

#[test]
fn sizes_are_drawn_by_their_weights() {
    let result = run(QUEUE, &["workload.size=[[4096,3],[65536,1]]", "workload.warmup=0", "workload.requests=40000"]);
    assert_near(&result, "workload.write_bytes", 10e3 * (3.0 * 4096.0 + 65536.0), 0.02);
}

#[test]
fn a_cache_loads_the_hot_data_again_in_each_life_of_its_popularity() {
    let scenario = r#"stack = ["cache", "ideal"]
workload = { generator = "synthetic", read_share = 1, rate = 1000, span = "4 GB", size = 4096, pattern = "hot-cold", hot_share = 0.001024, hot_request_share = 1, warmup = 20000, requests = 220000 }
layers.cache.size = "16 MiB"
"#;
    assert_eq!(run(scenario, &[])["layers"]["cache"]["stats"]["misses"], 0);
    assert_near(&run(scenario, &["workload.popularity_life=20s"]), "layers.cache.stats.misses", 10.0 * 1000.0, 0.1);
}

#[test]
fn filters_answer_gets_of_absent_keys() {
    let scenario = r#"stack = ["rocksdb", "ideal"]
workload = { generator = "kv", warmup = 0, requests = 20000, preload = true, read_share = 1, absent_share = 0.75 }
layers.rocksdb = { bloom_bits = 10, block_cache = 0 }
"#;
    assert_near(&run(scenario, &[]), "layers.ideal.in.reads", 20e3 * (0.25 + 0.75 * 0.01), 0.05);
}
