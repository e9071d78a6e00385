use proptest::prelude::*;
use serde_json::{Value, json};
use stacksim_core::*;

use crate::{files::*, harness::*, random_stacks::seeded};

const PAGE: u64 = 4 * KIB;

fn tiers(dram_pages: u64, flash_pages: u64, cache: Value) -> Run {
    let cache = with(json!({ "size": dram_pages * PAGE, "flash": "fast" }), cache);
    let fast = json!({ "model": "ideal", "capacity": flash_pages * PAGE, "latency": "1 ms" });
    Run::closed(1, json!({ "cache": cache, "fast": fast, "ideal": { "latency": "10 ms" } }))
}

fn reads(pages: &[u64]) -> Vec<Arrival> {
    pages.iter().map(|page| request(Op::Read, page * PAGE, PAGE)).collect()
}

proptest! {
    #![proptest_config(seeded(300))]
    #[test]
    fn promoting_tiers_miss_as_one_lru_of_their_total_size(
        dram_pages in 1..40u64,
        flash_pages in 1..60u64,
        runs in prop::collection::vec((0..150u64, prop_oneof![1..3u64, 1..60u64]), 1..200),
    ) {
        let reads: Vec<_> = runs.iter().map(|(first, count)| request(Op::Read, first * PAGE, count * PAGE)).collect();
        let misses = |run: Run| stat(&run.of(reads.clone()), "cache", "misses");
        prop_assert_eq!(misses(tiers(dram_pages, flash_pages, json!({}))), misses(tiers(dram_pages + flash_pages, 0, json!({}))));
    }
}

#[test]
fn promoting_rewrites_flash_on_every_hit_and_keeping_does_not() {
    for (flash_hit, flash_hits, admitted_pages) in [("promote", 4, 5), ("keep", 2, 1)] {
        let outcome = tiers(1, 4, json!({ "flash_hit": flash_hit })).of(reads(&[0, 1, 0, 1, 0, 1]));
        assert_eq!(stat(&outcome, "cache", "flash_read_hits") as u64, flash_hits);
        assert_eq!(outcome.layers["fast"].incoming.traffic.write_bytes, admitted_pages * PAGE);
        assert_near(mean_ms(&outcome), (20 + flash_hits) as f64 / 6.0 + cache_cpu_ms(PAGE), 1e-9);
    }
}

#[test]
fn a_cache_of_flash_alone_still_hits() {
    assert_eq!(stat(&tiers(0, 4, json!({})).of(reads(&[0, 1, 0, 1])), "cache", "flash_read_hits"), 2.0);
}

#[test]
fn a_deleted_files_pages_make_room_in_both_tiers() {
    let read = |path| step(Op::Read, path, 0, 2 * PAGE);
    let steps = vec![read("old1"), read("old2"), on(Op::Delete, "old2"), read("old3"), read("old1")];
    assert_eq!(stat(&tiers(2, 2, json!({})).of_files(steps), "cache", "hits"), 2.0);
}

#[test]
fn reading_ahead_serves_a_sequential_run_and_leaves_random_reads_alone() {
    let run = tiers(1000, 0, json!({ "read_ahead": 32 * PAGE }));
    assert_eq!(stat(&run.of(sequential(Op::Read, 200, PAGE, 0)), "cache", "misses"), 2.0);
    assert_eq!(run.of(reads(&[5, 90, 20, 300])).layers["ideal"].incoming.traffic.read_bytes, 4 * PAGE);
}

fn admitted_pages(outcome: &Outcome) -> u64 {
    outcome.layers["fast"].incoming.traffic.write_bytes / PAGE
}

#[test]
fn admission_by_chance_and_on_the_second_miss() {
    let by_chance = tiers(0, 10_000, json!({ "flash_admission": { "name": "probability", "probability": 0.3 } }));
    assert_near(admitted_pages(&by_chance.of(sequential(Op::Read, 10_000, PAGE, 0))) as f64, 3000.0, 0.05);
    let outcome = tiers(0, 4, json!({ "flash_admission": "second-miss" })).of(reads(&[0, 1, 2, 0, 0, 3]));
    assert_eq!((admitted_pages(&outcome), stat(&outcome, "cache", "hits")), (1, 1.0));
}

#[test]
fn a_page_that_only_compaction_has_used_stays_out() {
    let steps = [
        ("compaction", 0),
        ("compaction", 1),
        ("get", 1),
        ("compaction", 2),
        ("get", 3),
        ("compaction", 1),
        ("get", 4),
    ];
    let mut workload =
        Labelled(Vec::from_iter(steps.map(|(activity, page)| (activity, reads(&[page])[0]))).into_iter());
    let outcome = tiers(1, 8, json!({ "flash_admission": "activity" })).try_of(&mut workload).unwrap();
    // Pages 1, 3 and 1 again go in; 0 and 2 do not.
    assert_eq!((admitted_pages(&outcome), stat(&outcome, "cache", "flash_rejected_bytes") as u64), (3, 2 * PAGE));
}

#[test]
fn a_budget_holds_the_drive_writes_a_day() {
    let run = tiers(0, 1000, json!({ "flash_admission": { "name": "budget", "drive_writes_per_day": 2 } }));
    let day = (0..8640).map(|index| at_ms(index * 10_000, request(Op::Read, index * PAGE, PAGE)));
    assert_near(admitted_pages(&Run::timed(run.tables).of(day.collect())) as f64, 2000.0, 0.001);
}

#[test]
fn a_log_spares_the_ssd_its_garbage_collection() {
    let [in_place, log] = ["in-place", "log"].map(|layout| {
        let cache = json!({ "size": 0, "flash": "ssd", "flash_layout": layout, "flash_region": MIB });
        let run =
            Run::closed(1, json!({ "cache": cache, "ideal": {}, "ssd": { "capacity": 64 * MIB, "write_buffer": 0 } }));
        run.after(100_000).of(uniform(Op::Read, 150_000, PAGE, 100 * MIB)).layers["ssd"].write_amplification.unwrap()
    });
    assert!(in_place > 2.0 && log < 1.01, "{in_place} {log}");
}

#[test]
fn a_log_drops_its_oldest_region_whole() {
    let run = tiers(0, 32, json!({ "flash_layout": "log", "flash_region": 16 * PAGE }));
    let pages = Vec::from_iter((0..33).chain([16, 15]));
    assert_eq!(stat(&run.of(reads(&pages)), "cache", "hits"), 1.0);
}

#[test]
fn dirty_data_stays_on_flash_until_the_threshold() {
    let run = tiers(0, 100, json!({ "flash_write": "back" }));
    let rewrites =
        |pages: u64| Vec::from_iter((0..1000).map(|index| request(Op::Write, index % pages * 2 * PAGE, PAGE)));
    let below = run.of(rewrites(10));
    assert_eq!(written(&below, "cache", "write-back"), 10 * PAGE);
    assert_near(max_ms(&below), 1.0 + cache_cpu_ms(PAGE), 1e-9);
    assert_eq!(below.layers["fast"].incoming.traffic.read_bytes, 10 * PAGE);
    assert!(written(&run.of(rewrites(20)), "cache", "write-back") > 50 * PAGE);
}

#[test]
fn writes_go_past_a_flash_tier_that_is_too_dirty() {
    let mut tables = tiers(0, 100, json!({ "flash_write": "back" })).tables;
    tables["ideal"] = json!({ "latency": "1000 s", "parallelism": 1 });
    let outcome =
        Run::timed(tables).of((0..100).map(|page| at_ms(page * 2, request(Op::Write, page * PAGE, PAGE))).collect());
    assert_eq!(stat(&outcome, "cache", "flash_bypassed_writes"), 30.0);
    assert_eq!(outcome.layers["ideal"].incoming.traffic.write_bytes, 100 * PAGE);
}

#[test]
fn a_write_that_bypasses_the_flash_does_not_wear_it() {
    let cache = json!({ "size": 0, "flash": "fast", "flash_write": "back" });
    let tables =
        json!({ "cache": cache, "fast": { "model": "ideal", "capacity": MIB }, "ideal": { "latency": "1 s" } });
    let outcome = Run::timed(tables).of((0..1000).map(|page| request(Op::Write, 2 * page * 4096, 4096)).collect());
    let bypassed = stat(&outcome, "cache", "flash_bypassed_writes") as u64;
    assert!(bypassed > 0);
    assert_eq!(outcome.layers["fast"].incoming.traffic.write_bytes, (1000 - bypassed) * 4096);
}
