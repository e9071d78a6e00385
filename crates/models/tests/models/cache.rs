use proptest::prelude::*;
use serde_json::{Value, json};
use stacksim_core::*;

use crate::{
    files::{on, step},
    harness::*,
    random_stacks::seeded,
};

const PAGE: u64 = 4 * KIB;

fn over_slow_device(cache: Value) -> Run {
    Run::timed(json!({ "cache": with(json!({ "size": 100 * PAGE }), cache), "ideal": { "latency": "10 ms" } }))
}

fn write_back() -> Run {
    over_slow_device(json!({ "write": "back" }))
}

/// A list of pages, one by one.
fn plain_lru_misses(capacity: usize, requests: &[(u8, u64, u64)]) -> u64 {
    let (mut pages, mut misses) = (Vec::new(), 0);
    for &(kind, first, count) in requests {
        for page in first..first + count {
            let was_held = pages.iter().position(|&held| held == page).map(|place| pages.remove(place)).is_some();
            if kind > 0 {
                misses += u64::from(!was_held);
                pages.push(page);
                pages.drain(..pages.len().saturating_sub(capacity));
            }
        }
    }
    misses
}

proptest! {
    #![proptest_config(seeded(300))]
    #[test]
    fn runs_of_pages_miss_exactly_as_single_pages_do(
        capacity in 1..120usize,
        requests in prop::collection::vec((0..12u8, 0..150u64, prop_oneof![1..3u64, 1..60u64]), 1..200),
        write in prop::sample::select(["through", "back"].as_slice()),
    ) {
        let op = |kind| [Op::Discard, Op::Write, Op::Write].get(kind as usize).copied().unwrap_or(Op::Read);
        let arrivals = requests.iter().map(|&(kind, first, count)| request(op(kind), first * PAGE, count * PAGE));
        let outcome = over_slow_device(json!({ "size": capacity as u64 * PAGE, "write": write })).of(arrivals.collect());
        prop_assert_eq!(stat(&outcome, "cache", "misses") as u64, plain_lru_misses(capacity, &requests));
    }
}

#[test]
fn concurrent_misses_share_one_fetch() {
    let reads = vec![
        request(Op::Read, PAGE, PAGE),
        at_ms(4, request(Op::Read, PAGE, 512)),
        at_ms(5, request(Op::Read, 0, 3 * PAGE)),
    ];
    let outcome = over_slow_device(json!({})).of(reads);
    assert_eq!(outcome.layers["ideal"].incoming.traffic.read_bytes, 3 * PAGE);
    let cpu_ms = cache_cpu_ms(PAGE) + cache_cpu_ms(512) + cache_cpu_ms(3 * PAGE);
    assert_near(mean_ms(&outcome), (10.0 + 6.0 + 10.0 + cpu_ms) / 3.0, 1e-9);
    assert_near(outcome.workload.time_by_layer.all["cache"] * 1e3, cpu_ms / 3.0, 1e-9);
}

#[test]
fn a_page_evicted_while_it_is_being_fetched_is_not_fetched_twice() {
    let reads = [0, 1, 0].map(|page| request(Op::Read, page * PAGE, PAGE));
    let outcome = over_slow_device(json!({ "size": PAGE })).of(reads.into());
    assert_eq!((stat(&outcome, "cache", "misses"), outcome.layers["ideal"].incoming.traffic.reads), (3.0, 2));
}

#[test]
fn writing_through_keeps_the_page_and_writing_around_drops_it() {
    for (write, fetches) in [("through", 1), ("around", 2)] {
        let steps = [Op::Read, Op::Write, Op::Read]
            .into_iter()
            .zip([0, 100, 200])
            .map(|(op, ms)| at_ms(ms, request(op, 0, PAGE)));
        let outcome = over_slow_device(json!({ "write": write })).of(steps.collect());
        assert_eq!(
            (outcome.layers["ideal"].incoming.traffic.reads, written(&outcome, "cache", "forwarded")),
            (fetches, PAGE)
        );
    }
}

#[test]
fn a_write_to_part_of_an_absent_page_reads_it_first() {
    let outcome = write_back().of(vec![request(Op::Write, 512, 2 * PAGE)]);
    assert_eq!(outcome.layers["cache"].outgoing.read_bytes_by_cause["fill"], 2 * PAGE);
    assert_eq!(outcome.media_write_bytes, 3 * PAGE);
    assert_near(max_ms(&outcome), 10.0 + cache_cpu_ms(2 * PAGE), 1e-9);
}

#[test]
fn a_page_dirtied_all_the_time_is_written_at_each_expiry() {
    // Dirty from 0.5 s, it has expired by the check at 35 s, and so on at 70 and 105 s. Settling writes it once more.
    let outcome = write_back().of((0..120).map(|s| at_ms(1000 * s + 500, request(Op::Write, 0, PAGE))).collect());
    assert_eq!((written(&outcome, "cache", "write-back"), max_ms(&outcome)), (4 * PAGE, cache_cpu_ms(PAGE)));
}

#[test]
fn writers_stall_at_the_dirty_limit_and_then_go_at_the_devices_pace() {
    let tables =
        json!({ "cache": { "size": 100 * PAGE, "write": "back" }, "ideal": { "latency": "10 ms", "parallelism": 1 } });
    let scattered = |count| (0..count).map(|index| request(Op::Write, 2 * index * PAGE, PAGE)).collect();
    assert_near(Run::closed(1, tables.clone()).of(scattered(20)).elapsed_s * 1e3, 20.0 * cache_cpu_ms(PAGE), 1e-9);
    let outcome = Run::closed(1, tables).of(scattered(1020));
    assert_eq!(stat(&outcome, "cache", "write_stalls"), 1000.0);
    assert_near(outcome.elapsed_s, 10.0, 1e-5);
    assert_near(outcome.settle_s, 0.2, 1e-4);
}

#[test]
fn a_flush_waits_for_dirty_pages_and_then_for_the_device() {
    let outcome = write_back().of([sequential(Op::Write, 3, PAGE, 0), vec![request(Op::Flush, 0, 0)]].concat());
    assert_eq!((max_ms(&outcome), outcome.layers["ideal"].incoming.traffic.writes), (20.0, 1));
}

#[test]
fn dirty_pages_that_are_evicted_are_written_and_those_discarded_are_not() {
    let evicting = vec![request(Op::Write, 0, PAGE), request(Op::Read, PAGE, 100 * PAGE), request(Op::Write, 0, PAGE)];
    assert_eq!(write_back().of(evicting).media_write_bytes, 2 * PAGE);
    assert_eq!(
        write_back().of(vec![request(Op::Write, 0, 2 * PAGE), request(Op::Discard, 0, PAGE)]).media_write_bytes,
        PAGE
    );
}

#[test]
fn what_the_warm_up_left_dirty_is_not_charged_to_the_measured_writes() {
    assert_eq!(write_back().after(4).of(sequential(Op::Write, 8, PAGE, 0)).write_amplification, Some(1.0));
}

#[test]
fn dropping_caches_keeps_only_dirty_pages() {
    let drop_caches = at_ms(50, request(Op::Control(Control::DropCaches), 0, 0));
    let steps = vec![
        request(Op::Read, 0, PAGE),
        request(Op::Write, PAGE, PAGE),
        drop_caches,
        at_ms(60, request(Op::Read, 0, 2 * PAGE)),
    ];
    assert_eq!(stat(&write_back().of(steps), "cache", "hits"), 1.0);
}

#[test]
fn a_last_page_that_has_been_written_back_is_dirtied_again_by_the_next_append() {
    let append = |number: u64| step(Op::Write, "log", number * 100, 100).at_ms(number);
    let steps = vec![on(Op::Create, "log"), append(0), append(1), on(Op::WriteBack, "log").at_ms(2), append(3)];
    let outcome = Run::timed(json!({ "cache": {}, "extent-fs": {}, "ideal": {} })).of_files(steps);
    assert_eq!(outcome.layers["cache"].outgoing.traffic.write_bytes, 200 + 400);
}

/// 1,200 appends of a quarter of a page end in the middle of a chunk.
#[test]
fn a_log_is_held_to_its_last_page_until_the_caches_are_dropped() {
    let read_misses = |control| {
        let appends = (0..1200).map(|number| step(Op::Write, "log", number * KIB, KIB));
        let mut steps = Vec::from_iter([on(Op::Create, "log")].into_iter().chain(appends));
        steps.extend([
            on(Op::Control(control), "log").at_ms(100_000),
            step(Op::Read, "log", 0, 300 * PAGE).at_ms(101_000),
        ]);
        let tables = json!({ "cache": { "size": "100 MiB" }, "extent-fs": {}, "ideal": {} });
        let outcome = Run::timed(tables).of_files(steps);
        let read_misses = stat(&outcome, "cache", "read_misses");
        assert_eq!(stat(&outcome, "cache", "misses") - read_misses, 300.0);
        read_misses
    };
    assert_eq!([Control::Sync, Control::DropCaches].map(read_misses), [0.0, 300.0]);
}

#[test]
fn only_a_cache_that_filled_during_the_warm_up_goes_without_a_warning() {
    let reads = || (0..200).map(|page| at_ms(page, request(Op::Read, page * PAGE, PAGE))).collect();
    assert!(over_slow_device(json!({})).after(50).of(reads()).warnings[0].contains("had not filled"));
    assert!(over_slow_device(json!({})).after(100).of(reads()).warnings.is_empty());
}

#[test]
fn an_overload_that_the_cache_hides_is_reported() {
    let tables = json!({ "cache": { "write": "back" }, "ideal": { "latency": "10 ms", "parallelism": 1 } });
    let writes = |gap_ms: u64| {
        (0..1000).map(|index| at_ms(index * gap_ms, request(Op::Write, 2 * index * PAGE, PAGE))).collect()
    };
    let is_reported =
        |gap_ms| Run::timed(tables.clone()).of(writes(gap_ms)).warnings[0].contains("ideal had 10 s of work");
    assert_eq!([is_reported(5), is_reported(20)], [true, false]);
}

#[test]
fn a_page_of_decimal_kilobytes_is_refused() {
    let error = over_slow_device(json!({ "page": "4 KB" })).try_of(&mut Vec::new().into_iter()).unwrap_err();
    assert!(error.contains("4 KiB is 4096"));
}
