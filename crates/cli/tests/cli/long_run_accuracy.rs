//! The long run against brute force, on random small stacks. `--nocapture` shows the errors and the intervals' coverage.

use std::path::Path;

use rand::{Rng, RngExt, seq::IndexedRandom};
use rayon::prelude::*;
use serde_json::{Value, json};
use stacksim::Scenario;
use stacksim_core::random::stream;

/// Each figure, and its largest error.
const FIGURES: [(&str, f64); 4] = [
    ("write_amplification", 0.07),
    ("flash_lifetime_years", 0.07),
    ("workload.latency.all.mean_s", 0.07),
    ("workload.latency.all.p99_s", 0.15),
];

/// Brute force warms up for this many requests, and measures as many. That turns each stack over ten times or more.
const BRUTE_REQUESTS: u64 = 1_000_000;

const KINDS: usize = 7;

fn pick<T: Clone>(random: &mut impl Rng, choices: &[T]) -> T {
    choices.choose(random).unwrap().clone()
}

fn ssd(random: &mut impl Rng, capacity_mib: u64) -> Value {
    json!({
        "capacity": capacity_mib << 20, "pages_per_block": pick(random, &[16, 32]), "channels": 2, "dies_per_channel": 1,
        "planes": 1, "spare": pick(random, &[0.12, 0.2, 0.28]), "gc": pick(random, &["greedy", "fifo", "cost-benefit"]),
        "write_buffer": "256 KiB",
    })
}

fn cache(random: &mut impl Rng, size_mib: u64) -> Value {
    json!({
        "size": size_mib << 20, "policy": pick(random, &["lru", "clock", "arc", "s3-fifo"]),
        "write": pick(random, &["through", "around", "back"]),
    })
}

fn blocks(random: &mut impl Rng, span_mib: u64, rate: u32) -> Value {
    json!({
        "generator": "synthetic", "span": span_mib << 20, "pattern": pick(random, &["uniform", "zipf"]),
        "read_share": pick(random, &[0.0, 0.3, 0.7]), "rate": rate,
    })
}

fn rows(random: &mut impl Rng) -> Value {
    json!({
        "generator": "kv", "keys": random.random_range(30_000..80_000), "value_size": pick(random, &[500, 1000]),
        "pattern": pick(random, &["uniform", "zipf"]), "read_share": pick(random, &[0.0, 0.2]), "rate": 100, "preload": true,
    })
}

fn random_scenario(kind: usize, random: &mut impl Rng) -> Value {
    let mib = random.random_range(192..320);
    let disk = json!({ "model": pick(random, &["hdd", "simple-disk"]) });
    let rocksdb = json!({
        "write_buffer_size": "1 MiB", "target_file_size_base": "1 MiB", "max_bytes_for_level_base": "4 MiB",
        "compaction_style": pick(random, &["level", "level", "universal"]),
    });
    let hbase = json!({ "heap_size": "32 MiB", "memstore_flush_size": "2 MiB", "compaction_min_size": "2 MiB", "regions": pick(random, &[1, 4]) });
    let (stack, workload, layers) = match kind {
        0 => {
            let span_mib = pick(random, &[mib, mib * 3 / 4]);
            (json!(["ssd"]), blocks(random, span_mib, 200), json!({ "ssd": ssd(random, mib) }))
        }
        1 => (
            json!(["cache", "disk"]),
            blocks(random, 8 * mib, 40),
            json!({ "cache": cache(random, mib / 2), "disk": disk }),
        ),
        2 => {
            let mut tiers = cache(random, 16);
            (tiers["flash"], tiers["flash_hit"]) = ("ssd".into(), pick(random, &["keep", "promote"]).into());
            (
                json!(["cache", "disk"]),
                blocks(random, 8 * mib, 40),
                json!({ "cache": tiers, "ssd": ssd(random, mib / 2), "disk": disk }),
            )
        }
        3 => (
            json!(["cache", "ssd"]),
            blocks(random, mib, 200),
            json!({ "cache": cache(random, 16), "ssd": ssd(random, mib) }),
        ),
        4 => (json!(["rocksdb", "extent-fs", "disk"]), rows(random), json!({ "rocksdb": rocksdb, "disk": disk })),
        5 => (json!(["hbase", "hdfs", "extent-fs", "ideal"]), rows(random), json!({ "hbase": hbase })),
        _ => {
            let layers = json!({ "rocksdb": rocksdb, "cache": { "size": "16 MiB", "write": "back" }, "ext4": { "journal_size": "8 MiB" }, "ssd": ssd(random, 2 * mib) });
            (json!(["rocksdb", "cache", "ext4", "ssd"]), rows(random), layers)
        }
    };
    json!({ "stack": stack, "seed": random.random_range(1..1000), "workload": workload, "layers": layers })
}

fn simulate(tables: &Value, settings: &[String]) -> Value {
    let mut scenario = Scenario::parse(&toml::to_string(tables).unwrap(), Path::new("random.toml")).unwrap();
    settings.iter().for_each(|setting| scenario.set(setting).unwrap());
    let result = stacksim::run(&stacksim_models::registry(), &scenario, &mut |_, _| {});
    serde_json::to_value(result.unwrap_or_else(|error| panic!("{tables}: {error}"))).unwrap()
}

struct Comparison {
    figure: &'static str,
    error: f64,
    is_covered: bool,
    is_miniature: bool,
}

/// A stack this small may be run at full size, so every other case is made to use a miniature.
fn compare(case: usize) -> Vec<Comparison> {
    let tables = random_scenario(case % KINDS, &mut stream(case as u64, "long run"));
    let sample = Vec::from_iter((case % 2 == 1).then(|| "workload.sample=0.25".to_owned()));
    let long = simulate(&tables, &sample);
    let by_force = [format!("workload.warmup={BRUTE_REQUESTS}"), format!("workload.requests={}", 2 * BRUTE_REQUESTS)];
    let brute = simulate(&tables, &[&by_force[..], &["seed=0".to_owned()]].concat());
    assert_eq!((&long["long_run"]["reached"], &long["saturated"]), (&true.into(), &brute["saturated"]), "{tables}");
    let compare_figure = |&(figure, limit): &(&'static str, f64)| {
        let read = |result: &Value| figure.split('.').fold(result, |value, key| &value[key]).as_f64();
        let truth = read(&brute).filter(|&truth| truth > 0.0 && brute["saturated"].is_null())?;
        let error = read(&long).unwrap() / truth - 1.0;
        let [low, high] = [0, 1].map(|end| long["long_run"]["intervals"][figure][end].as_f64().unwrap());
        // Percentiles are kept to a thousandth.
        let is_covered = (0.999 * low..=1.001 * high).contains(&truth);
        if error.abs() > limit || !is_covered {
            println!(
                "case {case}: {figure} is off by {error:+.3}, {truth:.3e} against [{low:.3e}, {high:.3e}]: {tables}"
            );
        }
        Some(Comparison { figure, error: error.abs(), is_covered, is_miniature: long["long_run"]["scale"] != 1.0 })
    };
    FIGURES.iter().filter_map(compare_figure).collect()
}

#[test]
fn the_long_run_is_close_to_brute_force() {
    let cases = std::env::var("PROPTEST_CASES").map_or(KINDS, |cases| cases.parse().unwrap());
    let comparisons: Vec<_> = (0..cases).into_par_iter().flat_map(compare).collect();
    let mut misses = 0;
    println!("| Figure | Scale | Cases | Median error | 9 in 10 | Worst | Within the interval |");
    for ((figure, limit), is_miniature) in FIGURES.into_iter().flat_map(|figure| [(figure, false), (figure, true)]) {
        let mut own =
            Vec::from_iter(comparisons.iter().filter(|one| (one.figure, one.is_miniature) == (figure, is_miniature)));
        own.sort_by(|a, b| a.error.total_cmp(&b.error));
        let percent =
            |tenths: usize| own.get((own.len() * tenths).div_ceil(10).max(1) - 1).map_or(0.0, |one| 100.0 * one.error);
        let covered = own.iter().filter(|one| one.is_covered).count();
        let scale = if is_miniature { "miniature" } else { "full" };
        println!(
            "| {figure} | {scale} | {} | {:.1}% | {:.1}% | {:.1}% | {covered} |",
            own.len(),
            percent(5),
            percent(9),
            percent(10)
        );
        misses += own.iter().filter(|one| one.error > limit).count();
    }
    assert!(comparisons.len() >= 2 * cases);
    assert!(misses <= comparisons.len() / 7, "{misses} of {} figures are too far off", comparisons.len());
    assert!(comparisons.iter().filter(|one| !one.is_covered).count() <= comparisons.len() / 10);
}
