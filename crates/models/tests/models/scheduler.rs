use serde_json::{Value, json};
use stacksim_core::*;

use crate::harness::*;

fn queue(keys: Value) -> Run {
    Run::timed(
        json!({ "scheduler": with(json!({ "plug": 0 }), keys), "ideal": { "latency": "10 ms", "parallelism": 1 } }),
    )
}

#[test]
fn neighbours_merge_at_either_end_up_to_the_limit() {
    let writes = Vec::from_iter([5, 6, 4, 7, 8].map(|page| request(Op::Write, page * 4096, 4096)));
    let sent = |keys| queue(keys).of(writes.clone()).layers["ideal"].incoming.traffic.writes;
    // Without a plug, the first finds the device idle and goes alone.
    assert_eq!(
        [
            json!({}),
            json!({ "plug": "1 us" }),
            json!({ "plug": "1 us", "max_request": 12_288 }),
            json!({ "max_request": 0 })
        ]
        .map(sent),
        [3, 1, 2, 5]
    );
}

#[test]
fn deadline_serves_two_batches_of_reads_before_a_write() {
    let reads = (1..=60).map(|index| request(Op::Read, index * MIB, 512));
    let requests =
        Vec::from_iter([request(Op::Discard, 900 * MIB, 512), request(Op::Write, 0, 512)].into_iter().chain(reads));
    let write_ms =
        |policy| queue(json!({ "policy": policy })).of(requests.clone()).workload.latency.write.max_s.unwrap() * 1e3;
    assert_near(write_ms("none"), 20.0, 1e-9);
    assert_near(write_ms("deadline"), 10.0 * (1.0 + 32.0 + 1.0), 1e-9);
}

#[test]
fn deadline_shortens_a_disks_seeks() {
    let elapsed_s = |policy| {
        Run::closed(128, json!({ "scheduler": { "policy": policy, "queue_depth": 1 }, "hdd": {} }))
            .of(uniform(Op::Read, 1000, 4096, 20_000_000_000_000))
            .elapsed_s
    };
    assert!(elapsed_s("deadline") < 0.7 * elapsed_s("none"));
}

#[test]
fn foreground_goes_first_until_the_background_is_overdue() {
    let background = |index| Arrival {
        request: request(Op::Write, index * MIB, 512).request.with(Flags::BACKGROUND),
        time: Time::ZERO,
    };
    let requests = Vec::from_iter((0..5).map(background).chain([request(Op::Read, 0, 512)]));
    let read_ms = |max_wait| {
        queue(json!({ "policy": { "name": "foreground-first", "max_wait": max_wait } }))
            .of(requests.clone())
            .workload
            .latency
            .read
            .max_s
            .unwrap()
            * 1e3
    };
    assert_near(read_ms("1 s"), 20.0, 1e-9);
    assert_near(read_ms("5 ms"), 60.0, 1e-9);
}

#[test]
fn background_writes_stay_so_below_a_scripted_file_system() {
    use crate::files::step;
    let read_s = |policy| {
        let scheduler = json!({ "policy": policy, "queue_depth": 1, "max_request": 4096 });
        let tables = json!({ "cow-fs": {}, "scheduler": scheduler, "ideal": { "latency": "1 ms", "parallelism": 1 } });
        let writes = (0..20).map(|file| step(Op::Write, &format!("f{file}"), 0, 4096).with(Flags::BACKGROUND));
        let outcome = Run::timed(tables).of_files(writes.chain([step(Op::Read, "old", 0, 4096).at_ms(5)]).collect());
        outcome.workload.latency.read.mean_s.unwrap()
    };
    assert!(2.0 * read_s("foreground-first") < read_s("none"));
}
