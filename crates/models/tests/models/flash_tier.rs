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
        assert_near(mean_ms(&outcome), (20 + flash_hits) as f64 / 6.0, 1e-9);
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
