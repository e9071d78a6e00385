//! `cow-fs`, `betrfs` and `layout-score`.

use serde_json::{Value, json};
use stacksim_core::*;

use crate::{files::*, harness::*};

fn run(keys: Value, steps: Vec<Step>) -> Outcome {
    Run::closed(1, json!({ "fs": keys, "layout-score": {}, "ideal": { "latency": "1 ms" } })).of_files(steps)
}

fn control(control: Control) -> Step {
    on(Op::Control(control), "")
}

/// `b` is a clone of the 4 MiB of `a`, before `steps`.
fn after_clone(keys: &Value, steps: &[Step]) -> Outcome {
    let clone = Step { other: Some("a".into()), ..on(Op::Clone, "b") };
    run(keys.clone(), [&whole_file("a", 4, MIB)[..], &[control(Control::Sync), clone], steps].concat())
}

fn growth_bytes(keys: &Value, steps: &[Step]) -> f64 {
    stat(&after_clone(keys, steps), "fs", "used_bytes") - stat(&after_clone(keys, &[]), "fs", "used_bytes")
}

#[test]
fn a_write_to_a_clone_copies_the_chosen_amount() {
    let write = [step(Op::Write, "b", MIB + 8192, 16)];
    for copy_bytes in [4 * KIB, 128 * KIB, 4 * MIB] {
        let keys = json!({ "model": "cow-fs", "copy_size": copy_bytes });
        let outcome = after_clone(&keys, &write);
        assert_eq!(outcome.layers["fs"].outgoing.traffic.read_bytes, copy_bytes);
        assert_eq!(written(&outcome, "fs", "copy"), copy_bytes - 4096);
        assert_eq!(growth_bytes(&keys, &write), copy_bytes as f64);
    }
}

#[test]
fn shared_data_is_freed_with_its_last_user() {
    for keys in ["cow-fs", "betrfs"].map(|model| json!({ "model": model })) {
        assert_near(stat(&after_clone(&keys, &[]), "fs", "used_bytes"), 4.0 * MIB as f64, 0.02);
        assert!(growth_bytes(&keys, &[on(Op::Delete, "a")]).abs() <= 8192.0);
    }
    let both = [on(Op::Delete, "a"), on(Op::Delete, "b")];
    assert_eq!(growth_bytes(&json!({ "model": "cow-fs" }), &both), -4.0 * MIB as f64);
}

#[test]
fn only_in_place_overwrites_leave_a_file_whole() {
    let steps = [whole_file("a", 1, MIB), vec![step(Op::Write, "a", 8192, 4096)]].concat();
    let extents =
        |in_place| stat(&run(json!({ "model": "cow-fs", "in_place": in_place }), steps.clone()), "fs", "extents");
    assert_eq!([extents(true), extents(false)], [1.0, 3.0]);
}

#[test]
fn each_copied_block_adds_two_jumps_to_a_scan() {
    let writes = (1..=3).map(|part| step(Op::Write, "b", part * MIB, 16));
    let steps = Vec::from_iter(writes.chain([step(Op::Read, "b", 0, 4 * MIB).doing("scan")]));
    let outcome = after_clone(&json!({ "model": "cow-fs" }), &steps);
    assert_eq!(stat(&outcome, "layout-score", "score_scan"), 1.0 - 7.0 / 1024.0);
}

#[test]
fn betrfs_copies_a_clone_only_once_half_of_it_is_written() {
    let keys = json!({ "model": "betrfs", "node_size": "8 MiB" });
    let write = |bytes| [control(Control::Settle), control(Control::DropCaches), step(Op::Write, "b", 0, bytes)];
    assert!(growth_bytes(&keys, &write(16)) <= 8192.0);
    // Each block has a header of 48 bytes.
    assert_near(growth_bytes(&keys, &write(MIB)), MIB as f64 * 4144.0 / 4096.0, 0.01);
    assert_near(growth_bytes(&keys, &write(2 * MIB)), 4.0 * MIB as f64 * 4144.0 / 4096.0, 0.01);
}

#[test]
fn betrfs_logs_small_writes_without_reading() {
    let writes = (0..100).map(|index| step(Op::Write, "old", index * 2048, 16));
    let before = [whole_file("a", 1, MIB), vec![control(Control::Settle), step(Op::Write, "a", 0, 16)]].concat();
    let steps = before.into_iter().chain(writes).chain([on(Op::Fsync, "old")]);
    let outcome = run(json!({ "model": "betrfs" }), steps.collect());
    // Each of 101 writes is a message of 48 + 16 bytes, and one of 48 + 144 for its attributes.
    assert_eq!(written(&outcome, "fs", "log"), (101 * 256u64).next_multiple_of(4096));
    assert_eq!(outcome.layers["fs"].outgoing.traffic.read_bytes, 0);
}

#[test]
fn betrfs_scans_in_large_reads_whatever_the_order_of_writing() {
    let path = |number: u64| format!("{number:04}");
    let writes = (0..2000).flat_map(|index| whole_file(&path(index * 777 % 2000), 1, 4 * KIB));
    let scan = (0..2000).map(|number| step(Op::Read, &path(number), 0, 4 * KIB).doing("scan"));
    let steps = Vec::from_iter(writes.chain([control(Control::Settle), control(Control::DropCaches)]).chain(scan));
    let score = |keys| stat(&run(keys, steps.clone()), "layout-score", "score_scan");
    assert!(score(json!({ "model": "betrfs", "node_size": "1 MiB" })) > 0.99);
    assert!(score(json!({ "model": "cow-fs" })) < 0.1);
}
