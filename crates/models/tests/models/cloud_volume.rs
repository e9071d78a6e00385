use serde_json::json;
use stacksim_core::*;

use crate::harness::*;

#[test]
fn it_runs_at_whichever_cap_comes_first() {
    for (keys, size, per_s) in [
        (json!({}), 4 * KIB, 3000.0),
        (json!({}), MIB, 131e6 / MIB as f64),
        (json!({ "capacity": "100 GiB", "iops_per_gib": 3 }), 4 * KIB, 300.0),
        (json!({ "throughput": "10 GB/s" }), MIB, 3000.0 / 4.0),
    ] {
        let outcome = Run::closed(32, json!({ "cloud-volume": keys })).of(uniform(Op::Read, 5000, size, 50_000 * MIB));
        assert_near(5000.0 / outcome.elapsed_s, per_s, 0.01);
    }
}

#[test]
fn a_lone_request_takes_its_latency() {
    let run = Run::closed(1, json!({ "cloud-volume": {} }));
    assert_eq!([Op::Read, Op::Write].map(|op| max_ms(&run.of(vec![request(op, 0, 4 * KIB)]))), [0.6, 0.9]);
}
