//! The long run, against formulae and cases worked by hand.

use serde_json::{Value, json};

use crate::program::{Folder, assert_has, assert_near, figure, run, run_in};

const AMPLIFICATION: &str = "write_amplification";
const MEAN_LATENCY: &str = "workload.latency.all.mean_s";

/// A 2 TB drive whose blocks are small, so that its miniature can be.
const DRIVE: &str = "stack = ['ssd']\neffort = 0.2\n\
    workload = { generator = 'synthetic', read_share = 0, rate = 100 }\n\
    [layers.ssd]\ncapacity = '2 TB'\nspare = 0.25\ngc = 'fifo'\npages_per_block = 32\nchannels = 1\nprice = 100\n";

/// A queue with fixed service, at half its load.
const QUEUE: &str = "stack = ['ideal']\neffort = 0.1\nworkload = { generator = 'synthetic', rate = 500 }\n\
    layers.ideal = { latency = '1 ms', parallelism = 1 }\n";

fn interval(result: &Value, path: &str) -> [f64; 2] {
    serde_json::from_value(result["long_run"]["intervals"][path].clone()).unwrap()
}

/// Under FIFO cleaning a victim's valid share `v` solves v = exp(-(1 - v) flash / data).
fn fifo_amplification(flash_per_data: f64) -> f64 {
    1.0 / (1.0 - (0..1000).fold(0.5, |valid: f64, _| (-(1.0 - valid) * flash_per_data).exp()))
}

#[test]
fn a_full_size_drive_has_the_amplification_and_lifetime_of_theory() {
    let result = run(DRIVE, &[]);
    let (expected, [low, high]) = (fifo_amplification(1.0 / 0.75), interval(&result, AMPLIFICATION));
    assert_near(&result, AMPLIFICATION, expected, 0.03);
    assert!(figure(&result, "long_run.scale") < 0.01 && low < high && high < 1.2 * low);
    assert_near(&result, "workload.requests", 100.0 * figure(&result, "elapsed_s"), 0.02);
    let programs_bytes = figure(&result, "scenario.layers.ssd.pe_cycles") * 2e12 / 0.75;
    assert_near(&result, "flash_lifetime_years", programs_bytes / (expected * 409_600.0 * 31_557_600.0), 0.04);
    assert_near(&run(DRIVE, &["workload.pattern=sequential"]), AMPLIFICATION, 1.0, 0.01);
}

#[test]
fn an_explicit_warm_up_measures_a_new_drive_and_keeps_its_lifetime() {
    let result = run(DRIVE, &["workload.warmup=0", "workload.requests=1000"]);
    assert_eq!((&result["long_run"], &result["workload"]["requests"]), (&Value::Null, &json!(1000)));
    assert_near(&result, AMPLIFICATION, 1.0, 0.001);
    assert!(result["flash_lifetime_years"].is_number());
}

#[test]
fn a_large_cache_hits_as_often_as_it_holds_of_the_data() {
    let scenario = "stack = ['cache', 'ideal']\neffort = 0.1\nlayers.cache.size = '256 GiB'\n\
                    workload = { generator = 'synthetic', read_share = 1, span = '1 TiB', rate = 100 }";
    let result = run(scenario, &[]);
    assert_near(&result, "layers.ideal.in.reads", 0.75 * figure(&result, "workload.reads"), 0.02);
}

#[test]
fn the_interval_holds_a_queues_true_latency_for_most_seeds() {
    let holds = |seed: &u32| {
        let [low, high] = interval(&run(QUEUE, &[&format!("seed={seed}")]), MEAN_LATENCY);
        (low..=high).contains(&1.5e-3) && high < 1.1 * low
    };
    assert!((1..=10).filter(holds).count() >= 8);
}

#[test]
fn saturation_is_a_backlog_without_end() {
    assert_eq!(run(QUEUE, &["workload.rate=1015", "effort=1"])["saturated"], "ideal");
    assert_eq!(run(QUEUE, &["workload.rate=950"])["saturated"], Value::Null);
    let hidden =
        ["stack=['cache', 'ideal']", "layers.cache={ write = 'back', size = '64 GiB' }", "workload.read_share=0"];
    assert_eq!(
        run(QUEUE, &[&hidden[..], &["workload.rate=1500", "workload.span=1 TB"]].concat())["saturated"],
        "ideal"
    );
}

#[test]
fn a_burst_that_queues_for_seconds_is_not_saturation() {
    let folder = Folder::with_scenario(QUEUE);
    folder.write("t.csv", format!("time,op,offset,size\n{}60,read,0,4096\n", "0,read,0,4096\n".repeat(3000)));
    for workload in ["workload={ trace = 't.csv' }", "workload={ trace = 't.csv', warmup = 0 }"] {
        let result = run_in(&folder, &[workload]);
        assert_near(&result, "workload.latency.all.max_s", 3.0, 0.01);
        assert_eq!((&result["saturated"], &result["workload"]["requests"]), (&Value::Null, &json!(3001)));
    }
}

#[test]
fn a_store_holds_its_keys_beforehand() {
    for store in ["hbase", "rocksdb"] {
        let scenario = format!(
            "stack = ['{store}', 'ideal']\neffort = 0.1\nlayers.ideal.latency = '1 ms'\n\
             workload = {{ generator = 'kv', keys = 100_000_000, read_share = 1, rate = 10 }}"
        );
        assert!(figure(&run(&scenario, &[]), MEAN_LATENCY) > 0.9e-3, "{store}");
    }
}

#[test]
fn a_store_that_only_grows_says_when_its_disk_is_full() {
    let scenario = "stack = ['rocksdb', 'extent-fs', 'ideal']\neffort = 0.2\nlayers.ideal.capacity = '100 GB'\n\
                    workload = { generator = 'kv', pattern = 'unique', key_size = 24, value_size = 976, read_share = 0, rate = 10 }";
    let folder = Folder::with_scenario(scenario);
    let result = run_in(&folder, &[]);
    assert_near(&result, "long_run.fills_after_s", 100e9 / 10_000.0, 0.15);
    assert_has(&folder.stacksim(0, &["run", "scenario.toml"]).0, &["Full", "extent-fs, after 11"]);
    let brief = run_in(&folder, &["service_life=30 days"]);
    assert_eq!((&brief["long_run"]["method"], &brief["long_run"]["fills"]), (&json!("service-life"), &Value::Null));
    assert_near(&brief, "elapsed_s", 30.0 * 86_400.0, 0.02);
}

#[test]
fn a_trace_goes_on_at_its_own_rate_of_new_addresses() {
    let folder = Folder::with_scenario(
        "stack = ['cache', 'ideal']\neffort = 0.1\nworkload.trace = 't.csv'\nlayers.cache.size = '64 MiB'",
    );
    let miss_share = |pages: u64| {
        let row = |index: u64| format!("{index},read,{},4096\n", stacksim_core::random::mix(index) % pages * 4096);
        folder.write("t.csv", String::from("time,op,offset,size\n") + &String::from_iter((0..4000).map(row)));
        let result = run_in(&folder, &[]);
        assert_eq!(result["workload"]["requests"], 4000);
        figure(&result, "layers.ideal.in.reads") / 4000.0
    };
    // Both footprints fit in the cache. Played again as it is, each would always hit, and played once, often miss.
    assert!(miss_share(1 << 28) > 0.98);
    assert!(miss_share(1000) < 0.02);
}

#[test]
fn a_failure_counts_from_the_start_of_measuring() {
    let scenario = "stack = ['raid', 'ideal']\neffort = 0.1\nworkload = { generator = 'synthetic', read_share = 1, rate = 100, requests = 20_000 }\n\
                    layers.raid = { level = 5, count = 4, failed_disks = [0], fail_at = '100 s' }\nlayers.ideal.capacity = '1 GB'";
    let result = run(scenario, &[]);
    // For the second half, a quarter of the reads become three.
    assert_near(&result, "layers.ideal.in.reads", 1.25 * figure(&result, "workload.reads"), 0.03);
}

#[test]
fn a_miniatures_disk_buffer_holds_no_more_of_the_data() {
    let scenario = "stack = ['hdd']\neffort = 0.05\nlayers.hdd = { capacity = '1 TB', buffer_segments = 1024 }\n\
                    workload = { generator = 'synthetic', read_share = 1, rate = 20, span = '10 GB', sample = 0.001 }";
    let result = run(scenario, &[]);
    let hit_share = figure(&result, "layers.hdd.stats.buffer_read_hits") / figure(&result, "workload.reads");
    // The buffer of 128 MiB holds 1.3% of those 10 GB, and would hold all of the miniature.
    assert!(hit_share < 0.05, "{hit_share}");
}

/// A miniature has as many filters and indexes as the real store, and a block cache that holds far fewer blocks.
#[test]
fn a_miniature_finds_filters_and_indexes_in_its_block_cache_as_often() {
    let hbase = "regions = 16, heap_size = '128 MiB', block_cache_share = 0.1, memstore_flush_size = '2 MiB', \
                 major_compaction_period = 0";
    let rocksdb = "write_buffer_size = '4 MiB', target_file_size_base = '4 MiB', max_bytes_for_level_base = '16 MiB', \
                   block_cache = '6 MiB', cache_index_and_filter_blocks = true, bloom_bits = 10";
    for (store, keys, value_bytes) in [("hbase", hbase, 1000), ("rocksdb", rocksdb, 400)] {
        let scenario = format!(
            "stack = ['{store}', 'ideal']\neffort = 0.05\nlayers.{store} = {{ {keys} }}\n\
             workload = {{ generator = 'kv', rate = 1000, read_share = 0.6, keys = 1_000_000, value_size = {value_bytes} }}"
        );
        let [large, small] = ["workload.sample=0.5", "workload.sample=0.02"].map(|scale| {
            let result = run(&scenario, &[scale]);
            figure(&result, &format!("layers.{store}.stats.block_cache_misses")) / figure(&result, "workload.reads")
        });
        assert!(
            (small / large - 1.0).abs() < 0.05,
            "{store}: {small} misses for each get, and {large} in a larger one"
        );
    }
}

#[test]
fn a_miniature_leaves_enough_requests_to_show_an_outage() {
    let scenario = "stack = ['hbase', 'hdfs', 'ideal']\neffort = 0.02\nmachine.fail_at = '1 min'\nlayers.hdfs.nodes = 4\n\
                    workload = { generator = 'kv', keys = 1_000_000, read_share = 0.5, rate = 100 }";
    let result = run(scenario, &[]);
    assert_near(&result, "workload.latency.read.max_s", 90.0, 0.15);
    assert_near(&result, "workload.latency.write.max_s", 90.0, 0.15);
}

#[test]
fn a_rebuild_does_not_pass_for_the_daily_wear() {
    let mirror = DRIVE.replace("['ssd']", "['raid', 'ssd']") + "[layers.raid]\nlevel = 1\ncount = 2\n";
    let failure = "failed_disks = [0]\nfail_at = '1 min'\nspare = 'new'\n\
                   [layers.new]\nmodel = 'ssd'\ncapacity = '2 TB'\npages_per_block = 32\nchannels = 1\n";
    let (healthy, failed) = (run(&mirror, &[]), run(&format!("{mirror}{failure}"), &[]));
    assert!(figure(&failed, "layers.new.in.write_bytes") > 1e11 && failed["long_run"]["has_incident"] == true);
    assert_near(&failed, "flash_lifetime_years", figure(&healthy, "flash_lifetime_years"), 0.03);
    let [low, high] = interval(&failed, "flash_lifetime_years");
    assert!((low..high).contains(&figure(&healthy, "flash_lifetime_years")));
}

/// Files of 128 MiB shrink to a few pages, and each has a file of checksums that is far less than a page.
#[test]
fn a_miniatures_small_files_are_hardly_padded() {
    let table = "stack = ['hbase', 'hdfs', 'cache', 'extent-fs', 'ideal']\neffort = 0.1\n\
        workload = { generator = 'kv', rate = 3000, keys = 10_000_000, value_size = 1000, sample = 0.0004 }\n\
        layers.hbase = { regions = 12, compression_ratio = 2.5 }\nlayers.cache.size = '16 GiB'\n";
    let result = run(table, &[]);
    assert!(figure(&result, "long_run.scale") < 0.001);
    assert_near(&result, "layers.ideal.in.write_bytes", figure(&result, "layers.hdfs.out.write_bytes"), 0.05);
}

/// The smallest miniature takes nearly all the work that is allowed, and the next takes more.
#[test]
fn a_second_scale_is_not_cut_short_where_the_first_was_reached() {
    let result = run(DRIVE, &["effort=0.001"]);
    assert_eq!(result["long_run"]["shortfall"], Value::Null);
}

#[test]
fn a_long_run_that_is_not_reached_gives_no_lifetime_and_is_never_best() {
    let drive = DRIVE.replace("channels = 1", "channels = 4");
    let folder = Folder::with_scenario(format!("{drive}[sweep]\neffort = [0.001, 0.2]\n"));
    let result = run_in(&folder, &["effort=0.001"]);
    assert_eq!(result["long_run"]["reached"], false);
    assert_eq!((&result["flash_lifetime_years"], &result["service_cost_usd"]), (&Value::Null, &Value::Null));
    let report = folder.stacksim(0, &["run", "scenario.toml", "--set", "effort=0.001"]).0;
    assert_has(&String::from_iter(report.lines().take(3)), &["NOT REACHED"]);
    let designs = &folder.json(&["sweep", "scenario.toml", "--out", "swept"])["designs"];
    assert_has(&designs[0]["verdict"].to_string(), &["inconclusive"]);
    assert_eq!((&designs[0]["best"], &designs[1]["best"]), (&json!(false), &json!(true)));
}

#[test]
fn each_phase_is_logged_and_each_report_has_the_intervals() {
    let folder = Folder::with_scenario(QUEUE);
    let (report, log) = folder.stacksim(0, &["run", "scenario.toml", "--out", "half"]);
    assert_has(&log, &["warming up at full size", "measuring at full size"]);
    assert_has(&report, &["95%"]);
    assert_has(&folder.stacksim(0, &["compare", "half", "scenario.toml"]).0, &["95%"]);
}
