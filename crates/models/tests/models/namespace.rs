use serde_json::json;
use stacksim_core::*;

use crate::{files::*, harness::*};

#[test]
fn one_server_takes_its_calls_in_turn() {
    let tables = json!({ "namespace": { "read_time": "1 ms", "write_time": "10 ms" }, "ideal": {} });
    let mut steps = vec![on(Op::Create, "a"), on(Op::Stat, "old1"), step(Op::Read, "old2", 0, 10)];
    // These ask no server: one is inside its block, and the other closes what was only read.
    steps.extend([step(Op::Read, "old3", 10, 10), on(Op::Close, "old3")]);
    let outcome = Run::timed(tables).of_files(steps);
    assert_eq!((stat(&outcome, "namespace", "calls"), max_ms(&outcome)), (3.0, 12.0));
    assert_near(mean_ms(&outcome), (10.0 + 11.0 + 12.0) / 5.0, 1e-9);
}

#[test]
fn servers_share_the_paths_evenly() {
    for servers in [1, 2, 8] {
        let lookups = (0..8000).map(|index| on(Op::Stat, &format!("old{}", random::mix(index) % 400)));
        let tables = json!({ "namespace": { "servers": servers, "read_time": "1 ms" }, "ideal": {} });
        let outcome = Run::closed(400, tables).of_files(lookups.collect());
        assert_near(outcome.elapsed_s, 8.0 / f64::from(servers), 0.15);
    }
}
