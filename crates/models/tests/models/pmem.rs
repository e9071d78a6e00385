use serde_json::{Value, json};
use stacksim_core::*;

use crate::harness::*;

fn run(keys: Value, arrivals: Vec<Arrival>) -> Outcome {
    Run::closed(1, json!({ "pmem": keys })).of(arrivals)
}

#[test]
fn one_stored_line_costs_the_read_and_the_write_of_its_block() {
    let outcome = run(json!({}), sequential(Op::Write, 1, 64, 0));
    assert_eq!((outcome.media_write_bytes, written(&outcome, "pmem", "partial-block")), (256, 192));
    assert_eq!(outcome.layers["pmem"].outgoing.traffic.read_bytes, 256);
}

#[test]
fn the_lines_of_a_block_combine() {
    let outcome = run(json!({}), sequential(Op::Write, 400, 64, 0));
    assert_eq!((outcome.media_write_bytes, outcome.layers["pmem"].outgoing.traffic.read_bytes), (400 * 64, 0));
}

#[test]
fn only_the_first_line_of_a_block_waits_for_the_media() {
    // A miss is 39 ns of transfer, 140 of the media and 120 of the bus. A hit is 3 ns on the channel and that 120.
    let outcome = run(json!({}), sequential(Op::Read, 4, 64, 0));
    assert_near(max_ms(&outcome), 299e-6, 0.005);
    assert_near(mean_ms(&outcome), (299e-6 + 3.0 * 123e-6) / 4.0, 0.005);
    assert_near(max_ms(&run(json!({ "remote": true }), sequential(Op::Read, 1, 64, 0))), 419e-6, 0.005);
}

#[test]
fn half_blocks_combine_only_within_the_buffer() {
    let amplification = |span: u64| {
        let halves = [0, 128].into_iter().flat_map(|half| (0..span / 256).map(move |block| block * 256 + half));
        let outcome = run(json!({ "dimms": 1 }), halves.map(|offset| request(Op::Write, offset, 128)).collect());
        outcome.media_write_bytes as f64 / span as f64
    };
    assert_eq!(amplification(16 * KIB), 1.0);
    assert_near(amplification(MIB), 2.0, 0.01);
}

#[test]
fn addresses_a_whole_stripe_apart_share_one_dimm() {
    let elapsed_s = |stride: u64| {
        let reads = (0..1200).map(|index| request(Op::Read, index * stride, 4 * KIB));
        // Threads that load whole blocks at once lose none of them to one another.
        Run::closed(24, json!({ "pmem": { "lines_in_flight": 8 } })).of(reads.collect()).elapsed_s
    };
    assert_near(elapsed_s(24 * KIB), 1200.0 * 4096.0 / 6.6e9, 0.02);
    assert_near(elapsed_s(4 * KIB), 1200.0 * 4096.0 / 6.6e9 / 6.0, 0.1);
}
