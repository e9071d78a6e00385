use serde_json::json;
use stacksim_core::*;

use crate::harness::*;

#[test]
fn a_short_run_five_percent_over_capacity_is_saturated_and_one_under_is_not() {
    let saturated = |latency: &str| {
        let reads = (0..500).map(|index| at_ms(index, request(Op::Read, 0, 4096))).collect();
        Run::timed(json!({ "ideal": { "latency": latency, "parallelism": 1 } })).of(reads).saturated
    };
    assert_eq!([saturated("1.05 ms"), saturated("0.99 ms")], [Some("ideal".into()), None]);
}

#[test]
fn the_limit_on_outstanding_requests_is_named_when_it_holds_a_replay_back() {
    let outcome = Run::timed(json!({ "ideal": { "latency": "5 s" } })).of(sequential(Op::Read, 70_000, 1, 0));
    assert!(outcome.warnings[0].contains("65536 requests are outstanding"));
}

#[test]
fn a_replay_whose_pauses_are_all_zero_is_a_closed_loop() {
    let warnings =
        |pace| Run { pace, ..Run::timed(json!({ "ssd": {} })) }.of(sequential(Op::Write, 10, 4096, 0)).warnings;
    assert_eq!(warnings(Pace::Think { depth: 1 }), warnings(Pace::Closed { depth: 1 }));
}
