//! `replica-set`, `faults` and `guard`.

use serde_json::{Value, json};
use stacksim_core::*;

use crate::{files::*, harness::*};

const HARMS: [&str; 6] =
    ["silent_corruptions", "failed_reads", "unavailable_requests", "degraded_bytes", "lost_bytes", "repair_bytes"];

/// Of five requests for one block, 10 ms apart.
fn harms(set: Value, faults: Value, op: Op) -> [f64; 6] {
    let requests = (0..5).map(|index| at_ms(10 * index, request(op, 0, 4096))).collect();
    let outcome = Run::timed(json!({ "replica-set": set, "faults": faults, "ideal": {} })).of(requests);
    HARMS.map(|name| stat(&outcome, "replica-set", name))
}

#[test]
fn each_reaction_to_a_corrupt_block_does_its_own_harm() {
    let cases = [
        (json!({}), [0, 0, 0, 0, 0, 8192]),
        (json!({ "checksums": false }), [5, 0, 0, 4096, 0, 0]),
        (json!({ "checksums": false, "resync": true }), [5, 0, 0, 0, 4096, 8192]),
        (json!({ "on_fault": "ignore" }), [0, 5, 0, 4096, 0, 0]),
        (json!({ "on_fault": "crash" }), [0, 0, 5, 4096, 0, 0]),
        (json!({ "on_fault": "crash", "failover": "25 ms" }), [0, 0, 3, 4096, 0, 0]),
    ];
    for (set, expected) in cases {
        assert_eq!(harms(set.clone(), json!({}), Op::Read), expected.map(f64::from), "{set}");
    }
}

#[test]
fn a_block_that_no_copy_can_read_is_lost() {
    let faults = json!({ "kind": "read-error", "instances": [0, 1, 2] });
    assert_eq!(harms(json!({}), faults, Op::Read)[..5], [0.0, 5.0, 0.0, 0.0, 4096.0]);
}

#[test]
fn writes_go_on_until_a_majority_has_crashed() {
    let unavailable = |instances: &[u32]| {
        harms(json!({ "on_fault": "crash" }), json!({ "kind": "write-error", "instances": instances }), Op::Write)[2]
    };
    assert_eq!([unavailable(&[1]), unavailable(&[1, 2])], [0.0, 5.0]);
}

#[test]
fn a_write_mends_a_damaged_block() {
    let requests = [Op::Read, Op::Read, Op::Write, Op::Read].map(|op| request(op, 0, 4096));
    let outcome = Run::closed(1, json!({ "faults": { "kind": "read-error" }, "ideal": {} })).of(requests.into());
    assert_eq!(outcome.workload.failed.values().sum::<u64>(), 2);
}

#[test]
fn hdfs_notices_a_corrupt_replica_only_by_its_checksums() {
    let failed = |checksums: bool| {
        let tables = json!({ "hdfs": { "nodes": 4, "checksums": checksums }, "faults": {}, "ideal": {} });
        let steps = [whole_file("a", 1, MIB), vec![step(Op::Read, "a", 0, MIB)]].concat();
        let outcome = Run::closed(1, tables).of_files(steps.into_iter().map(|step| step.on_node(0)).collect());
        assert_eq!(stat(&outcome, "faults", "injected_faults"), 1.0);
        outcome.workload.failed.values().sum::<u64>()
    };
    assert_eq!([failed(true), failed(false)], [0, 1]);
}

#[test]
fn hdfs_gives_up_a_block_that_no_node_will_take() {
    let faults = json!({ "kind": "write-error", "count": 1000, "instances": [2] });
    let tables = json!({ "hdfs": { "nodes": 3, "checksums": false }, "faults": faults, "ideal": {} });
    let outcome = Run::closed(1, tables).of_files(whole_file("a", 1, 4096));
    assert_eq!(
        [stat(&outcome, "hdfs", "unrecovered_blocks"), stat(&outcome, "faults", "injected_faults")],
        [1.0, 14.0]
    );
}

#[test]
fn a_guard_reads_a_list_once_until_caches_are_dropped() {
    let tables = json!({ "guard": { "message_time": "0.1 ms", "lookup_reads": 3 }, "ideal": { "latency": "1 ms" } });
    let read = step(Op::Read, "old", 0, 4096);
    let steps = vec![read.clone(), read.clone(), on(Op::Control(Control::DropCaches), ""), read];
    let outcome = Run::closed(1, tables).of_files(steps);
    assert_eq!(["hits", "misses"].map(|name| stat(&outcome, "guard", name)), [1.0, 2.0]);
    assert_eq!(max_ms(&outcome), 4.1);
    assert_near(outcome.elapsed_s, 2.0 * 4.1e-3 + 1.1e-3, 1e-9);
}

#[test]
fn hdfs_stops_copying_between_nodes_that_cannot_read() {
    let faults = json!({ "kind": "read-error", "count": 1000, "instances": [0, 1] });
    let tables = json!({ "hdfs": { "nodes": 3, "checksums": false }, "faults": faults, "ideal": {} });
    let read = |file: u64| {
        [whole_file(&format!("f{file}"), 1, 4096), vec![step(Op::Read, &format!("f{file}"), 0, 4096)]].concat()
    };
    let outcome = Run::closed(1, tables).of_files((0..20).flat_map(read).collect());
    assert!((4096.0..=20.0 * 13.0 * 4096.0).contains(&stat(&outcome, "hdfs", "recovered_bytes")));
}

#[test]
fn a_failed_write_that_no_request_waits_for_is_warned_of() {
    let faults = json!({ "kind": "write-error", "count": 1000, "instances": [0, 1] });
    for (name, keys) in [("cache", json!({ "write": "back" })), ("ext4", json!({}))] {
        let outcome =
            Run::closed(1, json!({ name: keys, "faults": faults, "ideal": {} })).of_files(whole_file("a", 1, 4096));
        assert!(warns(&outcome, &format!("{name} lost data")) && warns(&outcome, "has no instance 1"));
    }
}
