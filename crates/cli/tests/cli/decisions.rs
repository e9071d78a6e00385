//! Costs, headroom, searches and named designs, on queues whose answers can be worked out.

use crate::program::*;

const QUEUE: &str = "stack = ['ideal']\nworkload = { generator = 'synthetic', warmup = 0, requests = 100000, rate = 500 }\n\
                     layers.ideal = { latency = '1 ms', parallelism = 1, capacity = '2 TB', price = 100 }\n";

#[test]
fn the_cost_has_machines_failures_and_power() {
    let costs = "machine = { price = 1000, idle_power = '100 W' }\n\
                 costs = { electricity_per_kwh = 0.1, pue = 1.5, annual_failure_rate = '2%' }";
    let result = run(&format!("{QUEUE}{costs}"), &["layers.ideal.idle_power=5W", "layers.ideal.active_power=9W"]);
    let total_usd = 1000.0 + 100.0 * (1.0 + 5.0 * 0.02) + 0.107 * 1.5 * 5.0 * 8766.0 * 0.1;
    assert_near(&result, "power_w", 107.0, 0.001);
    assert_near(&result, "service_cost_usd", total_usd, 0.001);
    assert_near(&result, "service_cost.per_usable_tb_usd", total_usd / 2.0, 0.001);
}

/// An M/D/1 queue has a mean of 2.167 service times at 70% load.
#[test]
fn headroom_agrees_with_queueing_theory() {
    let folder = Folder::with_scenario(format!("{QUEUE}study.require = ['workload.latency.all.mean_s < 2.167 ms']"));
    let answer = folder.json(&["headroom", "scenario.toml"]);
    assert_near(&answer, "factor", 1.4, 0.04);
    assert_eq!(answer["busiest"], "ideal");
}

/// Each node's disk serves 1,000 reads a second, so three bear three quarters of what four do.
#[test]
fn a_machine_that_is_down_takes_its_share_of_the_headroom() {
    let folder = Folder::with_scenario(
        "stack = ['hbase', 'hdfs', 'ideal']\nstudy.require = ['workload.latency.all.mean_s < 10 ms']\n\
         layers.hbase = { regions = 48, block_cache_share = 0, bloom_filter = false }\n\
         layers.hdfs = { nodes = 4, checksums = false }\nlayers.ideal = { latency = '1 ms', parallelism = 1 }\n\
         [workload]\ngenerator = 'kv'\nkeys = 1_000_000\npattern = 'uniform'\npreload = true\nread_share = 1\nrate = 500\n\
         requests = 20000\nwarmup = 0",
    );
    let answer = folder.json(&["headroom", "scenario.toml"]);
    assert_near(&answer, "machine_down.factor", 0.75 * figure(&answer, "factor"), 0.06);
}

/// 3,500 requests a second of 1 ms each need four devices.
#[test]
fn a_search_finds_the_fewest_devices_in_a_few_runs() {
    let study = "[sweep]\n'layers.raid.count' = { from = 2, to = 33, step = 1 }\n\
                 [study]\nsearch = true\nrequire = ['workload.latency.all.mean_s < 20 ms']";
    let folder = Folder::with_scenario(
        format!("{QUEUE}layers.raid.level = 0\n{study}").replace("['ideal']", "['raid', 'ideal']"),
    );
    let answer = folder.json(&[
        "sweep",
        "scenario.toml",
        "--out=out",
        "--set=workload.rate=3500",
        "--set=workload.requests=20000",
    ]);
    assert_eq!(answer["best"]["cost_usd"], 400.0);
    assert!(folder.0.path().join("out/points").read_dir().unwrap().count() <= 7);
}

#[test]
fn an_estimate_that_moves_all_designs_alike_is_not_the_one_to_find_out() {
    let designs = "[machine]\nprice = 10000\n[designs.plain]\n\
                   [designs.cached]\nstack = ['cache', 'ideal']\nlayers.cache = { size = '1 GB', price = 10 }\n\
                   [study]\nuncertainty = '25%'";
    let folder =
        Folder::with_scenario(format!("estimates = ['machine.price', 'layers.cache.price']\n{QUEUE}{designs}"));
    let report = folder.json(&["sweep", "scenario.toml", "--out=out", "--set=workload.requests=2000"]);
    let margins = [0, 1].map(|rank| report["estimates"][rank]["lost_margin_share"].as_f64().unwrap());
    assert_eq!(report["estimates"][0]["estimate"], "`layers.cache.price`");
    // At $8 the cache leaves a lead of $8 in place of $10.
    assert!((margins[0] - 0.2).abs() < 1e-9 && margins[1] < 1e-9, "{margins:?}");
}

#[test]
fn a_rival_that_must_cost_more_is_not_run_again_for_an_estimate() {
    let designs = "[designs.plain]\n[designs.dear]\nlayers.ideal.price = 500\n[study]\nminimize = 'cost_usd'\nuncertainty = '25%'";
    let folder = Folder::with_scenario(format!("estimates = ['workload.rate']\n{QUEUE}{designs}"));
    let arguments = ["sweep", "scenario.toml", "--out=out", "--set=workload.requests=2000"];
    assert_has(&folder.stacksim(0, &arguments).1, &["Ran 4 of 4 points"]);
}

#[test]
fn the_report_names_the_winner_and_the_estimate_that_could_unseat_it() {
    let designs = "[designs.plain]\n[designs.dear]\nlayers.ideal.price = 500\n[designs.slow]\nlayers.ideal = { latency = '1.9 ms', price = 50 }\n\
                   [designs.cached]\nstack = ['cache', 'ideal']\nlayers.cache = { size = '1 GB', price = 10 }\nlayers.ideal.price = 100.5\n\
                   [study]\nrequire = ['workload.latency.all.mean_s < 2 ms']\nuncertainty = '50%'";
    let folder = Folder::with_scenario(format!("estimates = ['workload.rate']\n{QUEUE}{designs}"));
    let arguments = ["sweep", "scenario.toml", "--out=out", "--set=workload.requests=20000"];
    assert_has(folder.json(&arguments)["answer"].as_str().unwrap(), &["plain", "$100"]);
    assert_has(&folder.stacksim(0, &arguments).0, &["slow", "dear", "cached", "workload.rate"]);
    assert_eq!(run_in(&folder, &["workload.requests=10"])["scenario"]["design"], "plain");
}

#[test]
fn an_estimate_can_hand_the_choice_to_more_of_the_same_design() {
    // An M/D/1 queue has a mean of 1.5 service times at half load, and of 2.5 at three quarters.
    let folder = Folder::with_scenario(
        "estimates = ['workload.rate']\nstack = ['raid', 'ideal']\n\
         workload = { generator = 'synthetic', rate = 1000, requests = 20000, warmup = 0 }\n\
         layers = { raid.level = 0, ideal = { latency = '1 ms', parallelism = 1, capacity = '1 TB', price = 100 } }\n\
         sweep = { 'layers.raid.count' = [2, 4] }\ndesigns = { plain = {}, slow.layers.ideal.latency = '3 ms' }\n\
         study = { require = ['workload.latency.all.mean_s < 2 ms'], uncertainty = '50%' }",
    );
    let report = folder.stacksim(0, &["sweep", "scenario.toml", "--out=out"]).0;
    let row = report.lines().find(|line| line.trim_start().starts_with("workload.rate")).unwrap();
    assert_has(row, &["the same", "plain (raid count 4)"]);
    assert_has(&report, &["it costs $200.00 more, and its"]);
}

#[test]
fn a_load_that_fills_the_disk_limits_the_headroom() {
    // Old logs are kept for ten minutes, which is 60 MB of these puts. So 1 GiB cannot hold 18 times as many.
    let folder = Folder::with_scenario(
        "stack = ['hbase', 'extent-fs', 'ideal']\n\
         layers = { hbase = { memstore_flush_size = '4 MiB', wal_roll_size = '4 MiB' }, ideal.capacity = '1 GiB' }\n\
         [workload]\ngenerator = 'kv'\nkeys = 1000\nread_share = 0\nvalue_size = 100000\nrate = 1\nrequests = 20000\nwarmup = 0",
    );
    let answer = folder.json(&["headroom", "scenario.toml"]);
    assert!((1.0..18.0).contains(&figure(&answer, "factor")), "{answer}");
    assert_eq!(answer["limit"], "extent-fs runs out of room");
}
