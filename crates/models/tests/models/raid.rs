use serde_json::{Value, json};
use stacksim_core::*;

use crate::harness::*;

const CHUNK: u64 = 64 * KIB;

/// Each disk holds 64 MiB, and takes 10 ms for one request at a time.
fn array(level: u32, count: u32, changes: Value) -> Value {
    let disk = json!({ "model": "ideal", "capacity": 64 * MIB, "latency": "10 ms", "parallelism": 1 });
    let raid = with(json!({ "level": level, "count": count, "chunk": CHUNK }), changes);
    let spare = raid.get("spare").map(|_| json!({ "extra": disk.clone() }));
    with(json!({ "raid": raid, "disk": disk }), spare.unwrap_or(json!({})))
}

fn disk_kib(outcome: &Outcome) -> (u64, u64) {
    let traffic = outcome.layers["disk"].incoming.traffic;
    (traffic.read_bytes / KIB, traffic.write_bytes / KIB)
}

#[test]
fn a_small_write_pays_the_textbook_penalty() {
    for (level, count, reads, writes, ms) in [
        (0, 4, 0, 1, 10.0),
        (1, 3, 0, 3, 10.0),
        (10, 4, 0, 2, 10.0),
        (5, 8, 2, 2, 20.0),
        (6, 8, 3, 3, 20.0),
        (5, 3, 1, 2, 20.0),
    ] {
        let outcome = Run::closed(1, array(level, count, json!({}))).of(vec![request(Op::Write, 5 * CHUNK, KIB)]);
        assert_eq!((disk_kib(&outcome), max_ms(&outcome)), ((reads, writes), ms), "level {level}");
    }
}

#[test]
fn a_wider_write_reads_what_it_leaves_and_a_full_stripe_nothing() {
    let run = Run::closed(1, array(5, 6, json!({})));
    assert_eq!(disk_kib(&run.of(vec![request(Op::Write, 0, 4 * CHUNK)])), (64, 5 * 64));
    let full = run.of(sequential(Op::Write, 3, 5 * CHUNK, 0));
    assert_eq!((disk_kib(&full), stat(&full, "raid", "full_stripe_writes")), ((0, 18 * 64), 3.0));
}

#[test]
fn writes_that_share_parity_take_turns() {
    let writes = vec![request(Op::Write, 0, KIB), request(Op::Write, CHUNK, KIB)];
    assert_eq!(max_ms(&Run::closed(2, array(5, 8, json!({}))).of(writes)), 40.0);
}

#[test]
fn reads_use_every_disk() {
    for (level, count) in [(1, 4), (5, 4), (10, 4)] {
        let reads =
            sequential(Op::Read, 240, CHUNK, 0).into_iter().map(|read| request(Op::Read, read.request.offset, KIB));
        assert_near(Run::closed(240, array(level, count, json!({}))).of(reads.collect()).elapsed_s, 0.6, 0.01);
    }
}

#[test]
fn a_lost_chunk_is_read_from_all_the_others_until_too_many_are_lost() {
    let run = |level, failed| {
        Run::closed(1, array(level, 5, json!({ "failed_disks": failed }))).of(sequential(Op::Read, 60, CHUNK, 0))
    };
    assert_eq!(disk_kib(&run(5, vec![2])), ((48 + 12 * 4) * 64, 0));
    assert_eq!(disk_kib(&run(6, vec![0, 3])), ((36 + 24 * 3) * 64, 0));
    assert_eq!(run(5, vec![0, 3]).workload.failed.values().sum::<u64>(), 24);
}

#[test]
fn a_rebuild_reads_every_survivor_and_competes_with_the_workload() {
    let tables = array(5, 4, json!({ "failed_disks": [1], "spare": "extra", "rebuild_request": MIB }));
    let alone = Run::closed(1, tables.clone()).of(vec![request(Op::Flush, 0, 0)]);
    assert_eq!((disk_kib(&alone).0, alone.layers["extra"].incoming.traffic.write_bytes), (3 * 64 * KIB, 64 * MIB));
    assert_near(stat(&alone, "raid", "rebuild_s"), 0.66, 0.001);
    let busy = Run::closed(16, tables).of(uniform(Op::Read, 3000, KIB, 192 * MIB));
    assert!(stat(&busy, "raid", "rebuild_s") > 1.0 && busy.layers["extra"].incoming.traffic.reads > 500);
}

#[test]
fn no_disk_fails_once_the_workload_has_ended() {
    let raid = json!({ "level": 1, "count": 2, "failed_disks": [0], "fail_at": "1 ms" });
    let outcome = Run::closed(1, json!({ "cache": { "write": "back", "max_write": 4096 }, "raid": raid, "ideal": { "latency": "5 ms", "parallelism": 1, "capacity": 64 * MIB } }))
        .of(sequential(Op::Write, 8, 4096, 0));
    assert_eq!(outcome.media_write_bytes, 2 * 8 * 4096);
}
