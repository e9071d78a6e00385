use serde_json::{Value, json};
use stacksim_core::*;

use crate::{files::*, harness::*};

fn run(keys: Value, arrivals: Vec<Arrival>) -> Outcome {
    Run::timed(json!({ "ceph": keys, "ideal": { "latency": "1 ms" } })).of(arrivals)
}

#[test]
fn a_write_goes_through_the_primary_and_a_read_only_to_it() {
    // Each hop takes 0.1 ms and each OSD 0.8, and the data 0.1 on a link and 0.125 on a core.
    let keys = json!({ "replicas": 2, "op_time": "0.8 ms" });
    let write = run(keys.clone(), sequential(Op::Write, 1, 125_000, 0));
    assert_near(mean_ms(&write), 4.0 * 0.1 + 2.0 * (0.8 + 0.1 + 0.125) + 1.0, 1e-6);
    assert_eq!(["forwarded", "replica"].map(|cause| written(&write, "ceph", cause)), [125_000; 2]);
    assert_eq!(stat(&write, "ceph", "network_bytes"), 250_000.0);
    assert_near(mean_ms(&run(keys, sequential(Op::Read, 1, 125_000, 0))), 2.0 * 0.1 + 0.8 + 0.1 + 0.125 + 1.0, 1e-6);
}

#[test]
fn a_request_is_cut_at_its_objects() {
    let outcome = run(json!({}), sequential(Op::Read, 1, 6 * MIB, 3 * MIB));
    assert_eq!(outcome.layers["ideal"].incoming.traffic.reads, 3);
}

#[test]
fn a_thin_clone_copies_an_object_on_its_first_write() {
    let outcome = run(json!({ "image_size": "8 MiB", "replicas": 1 }), sequential(Op::Write, 5, 4 * KIB, 0));
    assert_eq!((stat(&outcome, "ceph", "copied_objects"), written(&outcome, "ceph", "copy-up")), (1.0, 4 * MIB));
    assert_eq!(outcome.layers["ideal"].incoming.traffic.read_bytes, 4 * MIB);
}

#[test]
fn a_scrub_reads_every_copy_once() {
    let reads = [0, 10_000].map(|ms| at_ms(ms, request(Op::Read, 0, 4 * KIB)));
    let outcome = run(json!({ "size": "40 MiB", "scrub_at": 0 }), reads.into());
    assert_eq!(outcome.layers["ideal"].incoming.traffic.read_bytes, 3 * 40 * MIB + 8 * KIB);
    assert_eq!(stat(&outcome, "ceph", "scrubbed_share"), 1.0);
}

#[test]
fn a_write_waits_for_the_journal_alone_and_is_then_written_again() {
    let log = json!({ "model": "ideal", "latency": "1 ms" });
    let tables = json!({ "filestore": { "journal": ["log"] }, "log": log, "ideal": { "latency": "50 ms" } });
    let outcome = Run::timed(tables).of_files(vec![step(Op::Write, "old", 0, 5000)]);
    assert_eq!(max_ms(&outcome), 1.0);
    assert_eq!(["log", "ideal"].map(|name| outcome.layers[name].incoming.traffic.write_bytes), [4096 + 8192, 5000]);
}

#[test]
fn a_shared_journal_halves_the_rate() {
    let elapsed_s = |journal: Value, log: Value| {
        let disk = json!({ "model": "ideal", "bandwidth": "100 MB/s", "parallelism": 1 });
        let mut tables = json!({ "filestore": { "journal": journal, "journal_size": "16 MiB" }, "disk": disk });
        if !log.is_null() {
            tables["log"] = with(disk, log);
        }
        Run::closed(4, tables).of_files(whole_file("a", 400, MIB)).elapsed_s
    };
    assert_near(elapsed_s(json!(["log"]), json!({})), 400.0 * MIB as f64 / 1e8, 0.02);
    assert_near(elapsed_s(json!([]), Value::Null), 800.0 * MIB as f64 / 1e8, 0.02);
}
