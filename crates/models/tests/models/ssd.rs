use serde_json::{Value, json};
use stacksim_core::*;

use crate::harness::*;

const PAGE: u64 = 4 * KIB;

/// One plane. A page takes 4 us on the channel and 1 us on the bus.
fn drive(changes: Value) -> Value {
    let keys = json!({
        "capacity": "64 MiB", "spare": 0.2, "channels": 1, "dies_per_channel": 1, "planes": 1, "pages_per_block": 32,
        "write_buffer": 0, "read_time": "50 us", "program_time": "500 us", "erase_time": "3 ms", "overhead": "10 us",
        "channel_rate": "1024 MB/s", "bus_rate": "4096 MB/s",
    });
    json!({ "ssd": with(keys, changes) })
}

fn amplification(changes: Value, writes: Vec<Arrival>, warm_up: u64) -> f64 {
    Run::closed(1, drive(changes)).after(warm_up).of(writes).write_amplification.unwrap()
}

/// FIFO's amplification under uniform writes, with `ratio` physical pages to a logical one. A victim's valid share
/// is the root of u = exp(-ratio (1 - u)).
fn fifo_theory(ratio: f64) -> f64 {
    1.0 / (1.0 - (0..10_000).fold(0.0, |valid: f64, _| (-ratio * (1.0 - valid)).exp()))
}

pub fn greedy_theory(ratio: f64, pages_per_block: f64) -> f64 {
    let correction = 1.0 + 1.0 / (2.0 * pages_per_block);
    fifo_theory(correction * ratio) / correction
}

/// Nine writes in ten go to the first tenth.
fn skewed_writes(count: u64) -> Vec<Arrival> {
    let (hot, all) = (uniform(Op::Write, count, PAGE, 64 * MIB / 10), uniform(Op::Write, count, PAGE, 64 * MIB));
    (0..count as usize).map(|index| if index % 10 == 0 { all[index] } else { hot[index] }).collect()
}

#[test]
fn garbage_collection_agrees_with_theory() {
    for (gc, spare, planes, expected) in [
        ("greedy", 0.1, 1, greedy_theory(1.0 / 0.9, 32.0)),
        ("greedy", 0.25, 2, greedy_theory(1.0 / 0.75, 32.0)),
        ("fifo", 0.2, 1, fifo_theory(1.0 / 0.8)),
    ] {
        let keys = json!({ "capacity": "512 MiB", "gc": gc, "spare": spare, "planes": planes });
        assert_near(amplification(keys, uniform(Op::Write, 500_000, PAGE, 512 * MIB), 300_000), expected, 0.015);
    }
}

#[test]
fn a_steady_drive_amplifies_as_theory_says_from_its_first_writes() {
    let keys = json!({ "capacity": "8 GiB", "precondition": "steady", "gc": "fifo", "channels": 4 });
    assert_near(amplification(keys, uniform(Op::Write, 5000, PAGE, 8192 * MIB), 0), fifo_theory(1.0 / 0.8), 0.02);
}

#[test]
fn cost_benefit_beats_greedy_and_fifo_on_skewed_writes() {
    let [cost_benefit, greedy, fifo] = ["cost-benefit", "greedy", "fifo"]
        .map(|gc| amplification(json!({ "gc": gc, "wear_spread": 0 }), skewed_writes(300_000), 200_000));
    assert!(cost_benefit < greedy && greedy < fifo, "{cost_benefit} {greedy} {fifo}");
}

#[test]
fn overwriting_in_order_moves_nothing() {
    assert_eq!(amplification(json!({}), [(); 3].map(|()| sequential(Op::Write, 512, 128 * KIB, 0)).concat(), 0), 1.0);
}

#[test]
fn discarded_pages_become_spare() {
    for precondition in ["full", "steady"] {
        let writes =
            [vec![request(Op::Discard, 32 * MIB, 32 * MIB)], uniform(Op::Write, 150_000, PAGE, 32 * MIB)].concat();
        assert_near(
            amplification(json!({ "precondition": precondition }), writes, 100_000),
            greedy_theory(2.5, 32.0),
            0.03,
        );
    }
}

#[test]
fn a_page_takes_the_sum_of_its_steps() {
    let run = Run::closed(1, drive(json!({})));
    assert_eq!(max_ms(&run.of(vec![request(Op::Read, 0, PAGE)])), 0.065);
    assert_eq!(max_ms(&run.of(vec![request(Op::Write, 0, PAGE)])), 0.515);
    assert_eq!(
        max_ms(&Run::closed(1, drive(json!({ "precondition": "none" }))).of(vec![request(Op::Read, 0, PAGE)])),
        0.011
    );
}

#[test]
fn dies_and_planes_work_at_once_until_the_channel_is_full() {
    let pages_per_ms = |op, changes| {
        let tables = drive(with(json!({ "capacity": "8 GiB" }), changes));
        65_536.0 / Run::closed(8, tables).of(sequential(op, 256, MIB, 0)).elapsed_s / 1e3
    };
    assert_near(pages_per_ms(Op::Write, json!({ "channels": 4, "planes": 2 })), 8.0 / 0.508, 0.01);
    assert_near(pages_per_ms(Op::Read, json!({ "dies_per_channel": 4 })), 4.0 / 0.054, 0.01);
    assert_near(pages_per_ms(Op::Read, json!({ "dies_per_channel": 32 })), 1.0 / 0.004, 0.01);
}

#[test]
fn part_of_a_page_costs_a_read_and_a_whole_program_unless_the_buffer_completes_it() {
    let sectors = || sequential(Op::Write, 80, 512, 0);
    let unbuffered = Run::closed(1, drive(json!({}))).of(sectors());
    assert_eq!((unbuffered.write_amplification, written(&unbuffered, "ssd", "partial-page")), (Some(8.0), 80 * 3584));
    assert_eq!(unbuffered.layers["ssd"].outgoing.traffic.read_bytes, 80 * PAGE);
    let buffered = Run::closed(1, drive(json!({ "write_buffer": "1 MiB" }))).of(sectors());
    assert_eq!((buffered.write_amplification, buffered.layers["ssd"].outgoing.traffic.reads), (Some(1.0), 0));
}

#[test]
fn a_flush_waits_for_flash_unless_the_buffer_is_safe() {
    for (is_safe, flush_ms) in [(false, 0.514), (true, 0.011)] {
        let run = Run::closed(1, drive(json!({ "write_buffer": "1 MiB", "power_loss_protection": is_safe })));
        assert_near(max_ms(&run.of(vec![request(Op::Write, 0, PAGE), request(Op::Flush, 0, 0)])), flush_ms, 1e-9);
    }
}

#[test]
fn collection_takes_the_hosts_time() {
    let outcome =
        Run::closed(1, drive(json!({ "precondition": "steady" }))).of(uniform(Op::Write, 20_000, PAGE, 64 * MIB));
    let programs = outcome.write_amplification.unwrap();
    assert_near(mean_ms(&outcome), programs * 0.504 + (programs - 1.0) * 0.054 + programs / 32.0 * 3.0, 0.01);
    assert_near(stat(&outcome, "ssd", "erases"), 20_000.0 * programs / 32.0, 0.01);
}

#[test]
fn wear_levelling_spreads_the_erases_of_a_hot_spot() {
    let run =
        |spread| Run::closed(1, drive(json!({ "wear_spread": spread }))).of(uniform(Op::Write, 400_000, PAGE, MIB));
    let (plain, levelled) = (run(0), run(8));
    assert!(written(&plain, "ssd", "wear-leveling") == 0 && written(&levelled, "ssd", "wear-leveling") >= 63 * MIB);
    let mean_erases = stat(&levelled, "ssd", "erases") / 640.0;
    assert!(stat(&levelled, "ssd", "max_block_erases") < mean_erases + 10.0);
    assert!(stat(&plain, "ssd", "max_block_erases") > 3.0 * mean_erases);
}

#[test]
fn lifetime_is_endurance_over_the_rate_of_media_writes() {
    let daily = sequential(Op::Write, 2, MIB, 0).into_iter().zip([0, 86_400_000]).map(|(write, ms)| at_ms(ms, write));
    let outcome = Run::timed(drive(json!({ "pe_cycles": 1000, "rated_endurance": "1461 MiB" }))).of(daily.collect());
    assert_near(stat(&outcome, "ssd", "lifetime_years"), 1000.0 * 80.0 / 2.0 / 365.25, 1e-5);
    assert_near(outcome.flash_lifetime_years.unwrap(), 2.0, 1e-5);
    assert_near(stat(&outcome, "ssd", "rated_lifetime_years"), 2.0, 1e-5);
    assert_near(stat(&outcome, "ssd", "drive_writes_per_day"), 2.0 / 64.0, 1e-5);
    assert!(matches!(&outcome.warnings[..], [warning] if warning.contains("has not begun garbage collection")));
}

#[test]
fn the_default_geometry_fits_any_capacity() {
    for capacity in ["8 MiB", "1 GB", "60 GB", "30 TB"] {
        let outcome = Run::closed(1, json!({ "ssd": { "capacity": capacity } })).of(sequential(Op::Write, 10, PAGE, 0));
        assert_eq!(outcome.write_amplification, Some(1.0));
    }
}

#[test]
fn wear_levelling_moves_a_block_of_cold_data_once_for_each_spread_of_erases() {
    let run = |spread| {
        let tables = json!({ "ssd": { "capacity": "256 MiB", "write_buffer": 0, "wear_spread": spread } });
        Run::closed(1, tables).after(300_000).of(uniform(Op::Write, 3_000_000, PAGE, 12 * MIB))
    };
    let (plain, levelled) = (run(0), run(32));
    let moved_blocks = written(&levelled, "ssd", "wear-leveling") as f64 / (64 * PAGE) as f64;
    assert_near(moved_blocks, stat(&levelled, "ssd", "erases") / 33.0, 0.15);
    assert_near(levelled.write_amplification.unwrap(), plain.write_amplification.unwrap() * 33.0 / 32.0, 0.05);
    assert!(stat(&levelled, "ssd", "max_block_erases") <= 2.0 * 33.0 + 4.0);
}

#[test]
fn wear_levelling_reaches_cold_blocks_on_both_sides_of_a_wide_hot_span() {
    let writes = vec![sequential(Op::Write, 256, 128 * KIB, 16 * MIB); 80].concat();
    let outcome = Run::closed(1, drive(json!({ "pages_per_block": 4, "wear_spread": 2 }))).of(writes);
    assert!(stat(&outcome, "ssd", "max_block_erases") < stat(&outcome, "ssd", "erases") / 5120.0 + 4.0);
}

#[test]
fn collection_that_begins_well_after_measuring_is_warned_of() {
    let is_warned = |precondition, writes, warm_up| {
        let run = Run::closed(1, json!({ "ssd": { "capacity": "512 MiB", "precondition": precondition } }));
        warns(&run.after(warm_up).of(uniform(Op::Write, writes, PAGE, 512 * MIB)), "had not begun garbage collection")
    };
    assert!(is_warned("full", 10_500, 0) && is_warned("full", 20_000, 5000));
    assert!(!is_warned("full", 20_000, 12_000) && !is_warned("steady", 10, 0));
}

#[test]
fn a_run_that_takes_no_time_has_no_rates_and_says_so() {
    let tables = drive(json!({ "write_buffer": "1 MiB", "overhead": "0 s", "bus_rate": "100000 GB/s" }));
    let outcome = Run::closed(1, tables).of(vec![request(Op::Write, 0, PAGE)]);
    assert_eq!((outcome.elapsed_s, outcome.flash_lifetime_years), (0.0, None));
    assert_eq!(outcome.layers["ssd"].stats["drive_writes_per_day"].value(), None);
    assert!(warns(&outcome, "no time passed"));
}

#[test]
fn a_geometry_that_shrank_to_fit_is_warned_of() {
    let run = |keys| Run::closed(1, json!({ "ssd": keys })).of(vec![request(Op::Read, 0, PAGE)]);
    assert!(warns(&run(json!({ "capacity": "60 GB" })), "was given `pages_per_block = 64`, which"));
    assert!(run(json!({ "capacity": "60 GB", "pages_per_block": 64 })).warnings.is_empty());
    assert!(run(json!({ "capacity": "2 TB" })).warnings.is_empty());
}

#[test]
fn a_discard_of_any_share_of_a_steady_drive_frees_exactly_its_pages() {
    // The run's audit checks every block's count against the map.
    for mib in [1, 20, 50, 63] {
        let writes = uniform(Op::Write, 500, PAGE, 64 * MIB);
        let requests = [writes.clone(), vec![request(Op::Discard, MIB / 2, mib * MIB)], writes].concat();
        Run::closed(1, drive(json!({ "precondition": "steady", "planes": 2 }))).of(requests);
    }
    let requests = [vec![request(Op::Discard, 0, 64 * MIB)], uniform(Op::Write, 10_000, PAGE, 64 * MIB)].concat();
    assert_eq!(amplification(json!({ "precondition": "steady" }), requests, 0), 1.0);
}

#[test]
fn a_steady_drive_of_more_blocks_than_memory_holds_runs_but_refuses_to_discard_them_all() {
    let capacity = 500_000_000_000_000;
    let keys =
        json!({ "capacity": capacity, "precondition": "steady", "gc": "fifo", "channels": 16, "pages_per_block": 4 });
    let run = Run::closed(1, drive(keys));
    let outcome = run.of(uniform(Op::Write, 20_000, PAGE, capacity));
    assert_near(outcome.write_amplification.unwrap(), fifo_theory(1.0 / 0.8), 0.02);
    let error = run.try_of(&mut vec![request(Op::Discard, 0, capacity)].into_iter()).unwrap_err();
    assert!(error.contains("too much memory"), "{error}");
}

#[test]
fn the_slc_cache_is_fast_until_it_is_full_and_each_page_is_then_written_again() {
    let run = Run::closed(1, drive(json!({ "slc_cache": 100 * PAGE, "slc_program_time": "100 us" })));
    let outcome = run.of(sequential(Op::Write, 400, PAGE, 0));
    assert_near(mean_ms(&outcome), (100.0 * 0.115 + 300.0 * 0.515) / 400.0, 1e-9);
    assert_eq!(written(&outcome, "ssd", "slc-folding"), 100 * PAGE);
    // Only the last version of a page is folded.
    assert_eq!(written(&run.of(vec![request(Op::Write, 0, PAGE); 50]), "ssd", "slc-folding"), PAGE);
}

#[test]
fn idle_time_empties_the_slc_cache() {
    let run = Run { pace: Pace::Paced { depth: 1 }, ..Run::timed(drive(json!({ "slc_cache": 10 * PAGE }))) };
    let bursts =
        |gap_ms: u64| (0..30).map(|page| at_ms(page / 10 * gap_ms, request(Op::Write, page * PAGE, PAGE))).collect();
    assert_eq!(
        [500, 2000].map(|gap_ms| stat(&run.of(bursts(gap_ms)), "ssd", "slc_write_bytes") as u64 / PAGE),
        [10, 30]
    );
}

#[test]
fn a_miss_in_the_mapping_cache_costs_a_read_and_a_dirty_one_a_program() {
    // The map has 16 pages, and a quarter of them are in memory.
    let run = Run::closed(1, drive(json!({ "mapping_cache": 4 * PAGE })));
    assert_near(mean_ms(&run.of(uniform(Op::Read, 20_000, PAGE, 64 * MIB))), 0.065 + 0.75 * 0.054, 0.01);
    assert_near(
        written(&run.of(uniform(Op::Write, 2000, PAGE, 64 * MIB)), "ssd", "mapping") as f64,
        0.75 * 2000.0 * PAGE as f64,
        0.04,
    );
}

#[test]
fn a_read_suspends_a_program_and_delays_it() {
    for (suspend, read_us, write_us) in
        [("none", 469.0, 515.0), ("erase", 469.0, 515.0), ("program-and-erase", 85.0, 569.0)]
    {
        let read = Arrival { time: Time::from_us(100), ..request(Op::Read, MIB, PAGE) };
        let latency = Run::timed(drive(json!({ "suspend": suspend })))
            .of(vec![request(Op::Write, 0, PAGE), read])
            .workload
            .latency;
        assert_near(latency.read.max_s.unwrap() * 1e6, read_us, 1e-6);
        assert_near(latency.write.max_s.unwrap() * 1e6, write_us, 1e-6);
    }
}

#[test]
fn suspending_erases_cuts_the_tail_of_reads() {
    let slowest_read_ms = |suspend| {
        let (writes, reads) = (uniform(Op::Write, 2000, PAGE, 64 * MIB), uniform(Op::Read, 2000, PAGE, 32 * MIB));
        let both =
            (0..4000).map(|index| at_ms(index * 5 / 2, [&writes, &reads][index as usize % 2][index as usize / 2]));
        let run = Run::timed(drive(json!({ "suspend": suspend, "precondition": "steady" })));
        run.of(both.collect()).workload.latency.read.max_s.unwrap() * 1e3
    };
    assert!(slowest_read_ms("none") > 2.0 && slowest_read_ms("erase") < 0.6);
}

#[test]
fn with_streams_short_lived_data_leaves_nothing_to_move() {
    let moved_mib = |streams| {
        let pages =
            |activity, start| sequential(Op::Write, 8192, PAGE, start).into_iter().map(move |write| (activity, write));
        let mixed = pages("data", 0).zip(pages("log", 32 * MIB)).flat_map(<[_; 2]>::from);
        let requests = mixed.chain([("log", request(Op::Discard, 32 * MIB, 32 * MIB))]).chain(pages("log", 32 * MIB));
        let run = Run::closed(1, drive(json!({ "streams": streams, "precondition": "none" })));
        written(&run.try_of(&mut Labelled(Vec::from_iter(requests).into_iter())).unwrap(), "ssd", "gc") / MIB
    };
    // In one stream every block is half valid, so the 16 MiB that the spare lacks cost as many in moves.
    assert_eq!([1, 2].map(moved_mib), [16, 0]);
}

#[test]
fn a_drive_with_too_little_spare_to_collect_is_refused() {
    let error =
        Run::closed(1, drive(json!({ "spare": 0.02, "streams": 8 }))).try_of(&mut Vec::new().into_iter()).unwrap_err();
    assert!(error.contains("garbage collection needs"), "{error}");
}

#[test]
fn reads_and_writes_have_their_own_limits() {
    let keys = json!({ "write_buffer": "32 MiB", "max_read_iops": 5000, "max_write_iops": 1000 });
    for (op, per_s) in [(Op::Read, 5000.0), (Op::Write, 1000.0)] {
        let outcome = Run::closed(8, drive(keys.clone())).of(uniform(op, 2000, PAGE, 64 * MIB));
        assert_near(2000.0 / outcome.elapsed_s, per_s, 0.01);
    }
}

#[test]
fn only_a_drive_without_capacitors_saves_its_map_for_a_flush() {
    let elapsed_ms = |is_protected: bool, flush_time: &str| {
        let keys = json!({ "write_buffer": "1 MiB", "power_loss_protection": is_protected, "flush_time": flush_time });
        Run::closed(1, drive(keys)).of(vec![request(Op::Write, 0, PAGE), request(Op::Flush, 0, 0)]).elapsed_s * 1e3
    };
    assert_near(elapsed_ms(false, "2 ms") - elapsed_ms(false, "0 s"), 2.0, 1e-6);
    assert_eq!(elapsed_ms(true, "2 ms"), elapsed_ms(true, "0 s"));
}

#[test]
fn a_cells_pages_are_unequal_about_their_mean() {
    let keys = json!({ "cell_bits": 3, "read_spread": 0.4 });
    let outcome = Run::closed(1, drive(keys)).of(uniform(Op::Read, 6000, PAGE, 64 * MIB));
    assert_near(mean_ms(&outcome), 0.050 + 0.015, 0.01);
    assert_near(max_ms(&outcome), 1.4 * 0.050 + 0.015, 0.001);
}

#[test]
fn the_better_that_placement_parts_hot_data_from_cold_the_less_is_moved() {
    let [mixed, apart, sepbit] = ["mixed", "gc-apart", "sepbit"]
        .map(|name| amplification(json!({ "placement": name, "wear_spread": 0 }), skewed_writes(200_000), 120_000));
    assert!(sepbit < 0.95 * apart && apart < mixed, "{mixed} {apart} {sepbit}");
}

/// A log never needs collecting, and the random writes have all the spare: over twice their own size.
#[test]
fn a_handle_keeps_a_log_apart_from_random_writes() {
    let of = |placement: Value| {
        let random = uniform(Op::Write, 100_000, PAGE, 4 * MIB).into_iter().map(|write| ("index", write));
        let log = (0..100_000).map(|page| ("log", request(Op::Write, 4 * MIB + page * PAGE % (60 * MIB), PAGE)));
        let writes = Vec::from_iter(random.zip(log).flat_map(<[_; 2]>::from));
        let run = Run::closed(1, drive(json!({ "placement": placement, "wear_spread": 0 }))).after(100_000);
        run.try_of(&mut Labelled(writes.into_iter())).unwrap()
    };
    let (shared, apart) = (of(json!("mixed")), of(json!({ "name": "fdp", "handles": { "log": 1 } })));
    assert!(shared.write_amplification > Some(2.0) && apart.write_amplification < Some(1.05));
    assert_eq!(stat(&apart, "ssd", "stream_1_host_bytes"), (50_000 * PAGE) as f64);
}
