use serde_json::{Value, json};
use stacksim_core::*;

use crate::harness::*;

const CAPACITY: u64 = 100_000_000_000;

/// A turn takes 10 ms.
fn disk(changes: Value) -> Value {
    let keys = json!({
        "capacity": CAPACITY, "rpm": 6000, "seek_min": "1 ms", "seek_avg": "8 ms", "seek_max": "16 ms",
        "rate_outer": "100 MB/s", "rate_inner": "100 MB/s", "bus_rate": "400 MB/s", "overhead": "0.1 ms",
    });
    json!({ "hdd": with(keys, changes) })
}

fn mb_per_s(outcome: &Outcome) -> f64 {
    let traffic = outcome.workload.traffic;
    (traffic.read_bytes + traffic.write_bytes) as f64 / (outcome.elapsed_s + outcome.settle_s) / 1e6
}

#[test]
fn a_random_access_takes_a_mean_seek_and_half_a_turn() {
    for op in [Op::Read, Op::Write] {
        let outcome = Run::closed(1, disk(json!({ "write_back": false }))).of(uniform(op, 50_000, 4 * KIB, CAPACITY));
        assert_near(mean_ms(&outcome), 0.1 + 8.0 + 5.0 + 0.041, 0.01);
    }
}

#[test]
fn a_stream_runs_at_the_rate_of_its_zone() {
    let run = Run::closed(1, disk(json!({ "rate_inner": "50 MB/s" })));
    for op in [Op::Read, Op::Write] {
        assert_near(mb_per_s(&run.of(sequential(op, 4000, 128 * KIB, 0))), 100.0, 0.01);
        assert_near(mb_per_s(&run.of(sequential(op, 4000, 128 * KIB, CAPACITY - 500 * MIB))), 50.0, 0.01);
    }
}

#[test]
fn without_its_buffer_a_stream_misses_a_turn_at_each_request() {
    let run = Run::closed(1, disk(json!({ "read_ahead": false, "write_back": false })));
    for op in [Op::Read, Op::Write] {
        assert_near(mean_ms(&run.of(sequential(op, 1000, 100_000, 0))), 11.0, 0.01);
    }
}

#[test]
fn read_ahead_serves_a_slow_reader_from_the_buffer() {
    let reads = sequential(Op::Read, 1000, 40_000, 0).into_iter().zip(0..).map(|(read, index)| at_ms(50 * index, read));
    let outcome = Run::timed(disk(json!({}))).after(1).of(reads.collect());
    assert_eq!((stat(&outcome, "hdd", "buffer_read_hits"), max_ms(&outcome)), (999.0, 0.2));
}

/// A track holds 1 MB. The head is at 10 kB when the first read has been decoded, and waits for 900 kB.
#[test]
fn reading_on_arrival_keeps_what_passes_before_the_first_sector() {
    let hits = |read_on_arrival: bool| {
        let reads = [900_000, 800_000, 20_000, 5_000].map(|offset| request(Op::Read, offset, 1000));
        let keys = json!({ "read_ahead": false, "read_on_arrival": read_on_arrival });
        stat(&Run::closed(1, disk(keys)).of(reads.into()), "hdd", "buffer_read_hits")
    };
    assert_eq!([false, true].map(hits), [0.0, 2.0]);
}

#[test]
fn a_write_waits_for_the_platter_only_if_it_must_be_durable() {
    let (run, write) = (Run::closed(1, disk(json!({}))), request(Op::Write, 500_000, 40_000));
    assert_eq!(max_ms(&run.of(vec![write])), 0.2);
    // The sector lies half a turn on, and the data takes 0.4 ms to pass.
    assert_near(run.of(vec![write, request(Op::Flush, 0, 0)]).elapsed_s, 0.0054, 1e-4);
    assert_near(run.of(vec![Arrival { request: write.request.with(Flags::FUA), ..write }]).elapsed_s, 0.0054, 1e-4);
}

#[test]
fn a_full_buffer_holds_writers_to_the_pace_of_the_arm() {
    let outcome =
        Run::closed(1, disk(json!({ "buffer_segments": 1 }))).of(uniform(Op::Write, 20_000, 4 * KIB, CAPACITY));
    assert_near(mean_ms(&outcome), 13.05, 0.01);
}

#[test]
fn the_queue_is_served_by_positioning_time() {
    // On one track of 1 MB, in order of arrival these would take 1.2 turns; in order of angle they take 0.8.
    let reads = [10_000, 800_000, 200_000].map(|offset| request(Op::Read, offset + 10_000, 1000));
    assert_near(Run::closed(3, disk(json!({ "read_ahead": false }))).of(reads.into()).elapsed_s, 0.00811, 0.001);
    let iops = |depth| {
        20_000.0 / Run::closed(depth, disk(json!({}))).of(uniform(Op::Read, 20_000, 4 * KIB, CAPACITY)).elapsed_s
    };
    assert!(iops(32) > 2.0 * iops(1));
}

#[test]
fn a_stream_does_not_starve_a_distant_request() {
    let mut reads = sequential(Op::Read, 2000, MIB, 0);
    reads.insert(10, request(Op::Read, CAPACITY - MIB, 4 * KIB));
    let longest_ms = |max_wait| max_ms(&Run::closed(4, disk(json!({ "max_wait": max_wait }))).of(reads.clone()));
    assert!(longest_ms("1 h") > 20_000.0);
    assert!((200.0..240.0).contains(&longest_ms("200 ms")));
}

#[test]
fn a_queued_stream_runs_at_the_pace_of_the_controller_or_the_platter() {
    for depth in [2, 3, 8, 32, 100] {
        for (length, expected_mb_per_s) in [(4 * KIB, 40.96), (16 * KIB, 100.0), (MIB, 100.0)] {
            let outcome = Run::closed(depth, disk(json!({}))).of(sequential(Op::Read, 20_000, length, 0));
            assert_near(mb_per_s(&outcome), expected_mb_per_s, 0.02);
        }
    }
}

#[test]
fn queued_reads_of_the_same_data_share_one_media_read() {
    let reads = vec![request(Op::Read, CAPACITY / 2, 4 * KIB); 32];
    let outcome = Run::closed(32, disk(json!({ "read_ahead": false }))).of(reads);
    assert_eq!((outcome.layers["hdd"].outgoing.traffic.reads, stat(&outcome, "hdd", "buffer_read_hits")), (1, 31.0));
}

#[test]
fn a_slow_bus_sets_the_pace() {
    for (op, write_back) in [(Op::Read, true), (Op::Write, true), (Op::Write, false)] {
        let run = Run::closed(8, disk(json!({ "bus_rate": "50 MB/s", "write_back": write_back })));
        let rate = mb_per_s(&run.of(uniform(op, 500, 16 * MIB, CAPACITY)));
        assert!((49.0..=50.0).contains(&rate), "{rate}");
    }
}

#[test]
fn the_simple_disk_sweeps_upwards_and_reads_through_short_gaps() {
    let reads = [500, 100, 502, 900].map(|mb| request(Op::Read, mb * 500_000, 500_000));
    let outcome = Run::closed(4, json!({ "simple-disk": {} })).of(reads.into());
    // Each transfer takes 5 ms, and so does the gap before the third. They end at 15, 25, 40 and 55 ms.
    assert_near(mean_ms(&outcome), (15.0 + 25.0 + 40.0 + 55.0) / 4.0, 1e-9);
}
