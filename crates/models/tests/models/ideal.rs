use rand::RngExt;
use serde_json::json;
use stacksim_core::{random::stream, *};

use crate::harness::*;

#[test]
fn queueing_agrees_with_m_d_1() {
    for load in [0.5, 0.8] {
        let (mut random, mut time_s) = (stream(1, "arrivals"), 0.0);
        let arrivals = (0..1_000_000).map(|_| {
            time_s -= (1.0 - random.random::<f64>()).ln() / (1000.0 * load);
            Arrival { time: Time::from_s_f64(time_s), ..request(Op::Read, 0, 4096) }
        });
        let outcome = Run::timed(json!({ "ideal": { "latency": "1 ms", "parallelism": 1 } })).of(arrivals.collect());
        assert_near(mean_ms(&outcome), 1.0 + load / (2.0 * (1.0 - load)), 0.02);
        assert_near(outcome.layers["ideal"].utilisation.unwrap(), load, 0.005);
        assert_eq!(outcome.saturated, None);
    }
}

#[test]
fn requests_share_the_bandwidth_but_not_the_latency() {
    let run = Run::closed(10, json!({ "ideal": { "latency": "5 ms", "bandwidth": "1 MB/s" } }));
    assert_eq!(run.of(sequential(Op::Write, 10, 1000, 0)).elapsed_s, 0.015);
}

#[test]
fn writes_can_have_a_rate_of_their_own() {
    let run = Run::closed(10, json!({ "ideal": { "bandwidth": "1 MB/s", "write_bandwidth": "0.25 MB/s" } }));
    let requests = [Op::Read, Op::Write].map(|op| sequential(op, 5, 1000, 0)).concat();
    assert_eq!(run.of(requests).elapsed_s, 0.025);
}

#[test]
fn a_backlog_from_the_warm_up_counts_as_utilisation_while_it_is_served() {
    for keys in [json!({ "latency": "1 ms", "parallelism": 1 }), json!({ "bandwidth": "1 MB/s" })] {
        // Busy from 0 to 1001 ms and for the last of 2500, and measured from 500.
        let mut reads = sequential(Op::Read, 1000, 1000, 0);
        reads.extend([500, 2499].map(|ms| at_ms(ms, request(Op::Read, 0, 1000))));
        let outcome = Run::timed(json!({ "ideal": keys })).after(1000).of(reads);
        assert_near(outcome.layers["ideal"].utilisation.unwrap(), 502.0 / 2000.0, 0.003);
    }
}

#[test]
fn a_bandwidth_does_not_limit_the_queue() {
    let tables = json!({ "scheduler": { "plug": 0 }, "ideal": { "latency": "1 ms", "bandwidth": "1000 GB/s" } });
    let reads = (0..64).map(|index| request(Op::Read, index * MIB, 4096)).collect();
    assert_near(Run::closed(32, tables).of(reads).elapsed_s, 2e-3, 0.01);
}

#[test]
fn a_client_waits_for_all_of_its_call() {
    let tables = json!({ "cache": {}, "ideal": { "latency": "1 ms" } });
    let mut miss = request(Op::Read, MIB, 4096);
    miss.request.flags = Flags::BATCH_CONTINUES;
    let calls = vec![request(Op::Read, 0, 4096), miss, request(Op::Read, 0, 4096), request(Op::Read, 2 * MIB, 4096)];
    assert_near(Run::closed(1, tables).of(calls).elapsed_s * 1e3, 3.0 * (1.0 + cache_cpu_ms(4096)), 1e-9);
}
