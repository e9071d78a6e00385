//! The stores' and file systems' settings that `stacksim validate` has no real run for, on hand-worked cases.

use serde_json::Value;

use crate::program::*;

/// A cell takes 1,000 bytes in a file, and a memstore is flushed after 1,000 of them: every 10 s.
const TABLE: &str = r#"stack = ["hbase", "ideal"]
workload = { generator = "kv", warmup = 0, requests = 24000, rate = 100, arrivals = "fixed", pattern = "unique", key_size = 16, value_size = 962 }
layers.hbase = { memstore_flush_size = 1072000, split_policy = "disabled" }
"#;

const STORE: &str = r#"stack = ["rocksdb", "ideal"]
workload = { generator = "kv", warmup = 0, requests = 60000, keys = 30000, preload = true, rate = 1000, key_size = 16, value_size = 400 }
layers.rocksdb = { write_buffer_size = "1 MiB", target_file_size_base = "512 KiB", max_bytes_for_level_base = "4 MiB" }
"#;

fn written(result: &Value, layer: &str, cause: &str) -> f64 {
    result["layers"][layer]["out"]["write_bytes_by_cause"][cause].as_f64().unwrap_or(0.0)
}

#[test]
fn a_flush_keeps_as_many_versions_as_the_family_does() {
    for versions in [1, 3] {
        let versions_key = format!("layers.hbase.versions={versions}");
        let result =
            run(TABLE, &["workload.pattern=sequential", "workload.keys=200", "workload.requests=1000", &versions_key]);
        // A file's trailer, indexes and filter take about 6 KB.
        assert_near(&result, "layers.hbase.out.write_bytes_by_cause.flush", f64::from(versions) * 200e3 + 6e3, 0.01);
    }
}

#[test]
fn fifo_compaction_rewrites_nothing_and_holds_a_ttl_of_data() {
    let result = run(TABLE, &["layers.hbase.compaction_policy=fifo", "layers.hbase.ttl=55s"]);
    assert_eq!(written(&result, "hbase", "compaction"), 0.0);
    assert_near(&result, "layers.hbase.stats.store_bytes", 6e6, 0.02);
}

#[test]
fn date_tiered_compaction_leaves_old_windows_alone() {
    // Each window of a minute has six files, which are merged once.
    let policy = "layers.hbase.compaction_policy={name=\"date-tiered\",base_window=\"1 min\",max_age=\"1 min\"}";
    let [tiered, exploring] = [&[policy][..], &[]].map(|settings| run(TABLE, settings));
    let rewrites = |result: &Value| written(result, "hbase", "compaction") / written(result, "hbase", "flush");
    assert!((0.7..=1.0).contains(&rewrites(&tiered)) && rewrites(&exploring) > 3.0, "{}", rewrites(&tiered));
}

#[test]
fn a_store_with_a_ttl_has_a_long_run_though_every_key_is_new() {
    let result =
        run(&TABLE.replace("warmup = 0, ", ""), &["layers.hbase.compaction_policy=fifo", "layers.hbase.ttl=10min"]);
    assert_eq!(result["long_run"]["reached"], true);
    assert_near(&result, "layers.hbase.stats.store_bytes", 60e6, 0.05);
}

#[test]
fn a_block_cache_that_never_fills_is_warm_once_every_file_is_new() {
    let settings = [
        "effort=0.05",
        "workload.pattern=uniform",
        "workload.keys=5000",
        "workload.read_share=0.5",
        "workload.sample=1",
    ];
    let result = run(&TABLE.replace("warmup = 0, ", ""), &settings);
    assert_eq!(result["long_run"]["shortfall"], Value::Null);
    // The cache has gigabytes, and the table is rewritten every few minutes.
    assert!(figure(&result, "long_run.warmup_s") < 7200.0, "{}", result["long_run"]);
}

#[test]
fn a_bucket_cache_that_holds_the_table_loads_each_block_once() {
    let gets = [
        "workload.pattern=uniform",
        "workload.keys=5000",
        "workload.preload=true",
        "workload.read_share=1",
        "layers.hbase.block_cache_share=0.0001",
        "layers.hbase.bucket_cache_size=64MiB",
    ];
    let off_heap = run(TABLE, &gets);
    let on_flash = run(TABLE, &[&gets[..], &["layers.hbase.bucket_cache=flash", "layers.flash.model=ideal"]].concat());
    for result in [&off_heap, &on_flash] {
        assert_near(result, "layers.hbase.out.read_bytes_by_cause.get", 5e6, 0.05);
    }
    assert_eq!(off_heap["media_write_bytes"], 0);
    assert_near(&on_flash, "layers.flash.in.write_bytes", 5e6, 0.03);
}

#[test]
fn a_storage_policy_sends_that_many_copies_of_the_log_to_flash() {
    let scenario = TABLE.replace("\"ideal\"]", "\"hdfs\", \"volumes\", \"ideal\"]")
        + "layers.volumes.logs = \"flash\"\nlayers.flash.model = \"ideal\"";
    for (policy, copies) in [("all-ssd", 3.0), ("one-ssd", 1.0)] {
        let result = run(&scenario, &[&format!("layers.hdfs.log_storage_policy={policy}"), "workload.requests=2000"]);
        assert_near(&result, "layers.flash.in.write_bytes", copies * written(&result, "hbase", "wal"), 0.03);
    }
}

#[test]
fn both_stores_block_caches_take_an_eviction_policy() {
    // A loop over twice the cache's size never hits under LRU or FIFO.
    let gets = [
        "workload.pattern=sequential",
        "workload.keys=2000",
        "workload.preload=true",
        "workload.read_share=1",
        "workload.requests=8000",
        "workload.value_size=70000",
    ];
    for (scenario, store, size) in [(TABLE, "hbase", "heap_size=175MB"), (STORE, "rocksdb", "block_cache=70MB")] {
        let keys = [size, "block_cache_policy=fifo"].map(|key| format!("layers.{store}.{key}"));
        let result = run(scenario, &[&gets[..], &[&keys[0], &keys[1]]].concat());
        assert!(figure(&result, &format!("layers.{store}.stats.block_cache_misses")) >= 8000.0, "{store}");
        let result = run(scenario, &[&gets[..], &[&keys[0], &keys[1], "workload.keys=500"]].concat());
        assert!(figure(&result, &format!("layers.{store}.stats.block_cache_misses")) < 600.0, "{store}");
    }
}

#[test]
fn a_familys_own_keys_are_checked() {
    let folder = Folder::with_scenario(STORE);
    for (setting, words) in [
        ("families.nobody.bloom_bits=1", "nobody"),
        ("families.default.sync=true", "same for all families"),
        ("families.default.num_levels=99", "families.default.num_levels"),
    ] {
        assert_has(
            &folder.stacksim(2, &["run", "scenario.toml", &format!("--set=layers.rocksdb.{setting}")]).1,
            &[words],
        );
    }
}

#[test]
fn the_rate_limiter_sets_the_pace_of_flushes_and_compactions() {
    let result = run(STORE, &["layers.rocksdb.rate_limiter=200kB/s"]);
    let bytes = written(&result, "rocksdb", "flush") + written(&result, "rocksdb", "compaction");
    let time_s = figure(&result, "elapsed_s") + figure(&result, "settle_s");
    assert!((0.95..=1.01).contains(&(bytes / time_s / 200e3)), "{bytes} in {time_s}");
}

#[test]
fn subcompactions_shorten_the_stalls_of_a_store_that_is_short_of_merging() {
    let slow = [
        "layers.rocksdb.merge_rate=500kB/s",
        "workload.keys=8000",
        "layers.rocksdb.level0_stop_writes_trigger=6",
        "layers.rocksdb.level0_slowdown_writes_trigger=6",
    ];
    let [one, four] =
        [1, 4].map(|count| run(STORE, &[&slow[..], &[&format!("layers.rocksdb.max_subcompactions={count}")]].concat()));
    let stall_s = |result| figure(result, "layers.rocksdb.stats.stall_s");
    assert!(stall_s(&four) < 0.5 * stall_s(&one), "{} and {}", stall_s(&four), stall_s(&one));
}

#[test]
fn periodic_compaction_rewrites_an_idle_store_once_in_each_period() {
    let result = run(
        STORE,
        &[
            "workload.read_share=1",
            "workload.requests=3500",
            "workload.rate=1",
            "workload.arrivals=fixed",
            "layers.rocksdb.periodic_compaction_seconds=1000s",
        ],
    );
    assert_near(
        &result,
        "layers.rocksdb.out.write_bytes_by_cause.compaction",
        3.0 * figure(&result, "layers.rocksdb.stats.store_bytes"),
        0.02,
    );
}

#[test]
fn direct_reads_go_past_the_page_cache() {
    let scenario = STORE.replace("\"ideal\"]", "\"cache\", \"xfs\", \"ideal\"]");
    let gets = ["workload.read_share=1", "layers.rocksdb.block_cache=0", "workload.requests=30000"];
    assert_near(&run(&scenario, &gets), "layers.ideal.in.read_bytes", 30e3 * 420.0, 0.1);
    let direct = run(&scenario, &[&gets[..], &["layers.rocksdb.use_direct_reads=true"]].concat());
    assert_near(&direct, "layers.ideal.in.reads", 30e3, 0.01);
}

#[test]
fn a_synced_append_logs_five_blocks_on_ext4_and_an_inode_on_xfs() {
    for (file_system, log_bytes) in [("ext4", 5.0 * 4096.0), ("xfs", 1024.0)] {
        let result = run(
            &format!("stack = [\"cache\", \"{file_system}\", \"ideal\"]\nworkload.generator = \"synced-writes\""),
            &[],
        );
        assert_near(
            &result,
            &format!("layers.{file_system}.out.write_bytes_by_cause.journal"),
            2000.0 * log_bytes,
            0.01,
        );
    }
}

#[test]
fn a_fast_writer_is_slowed_to_its_disks_pace_and_seldom_stalls() {
    let scenario = r#"stack = ["cache", "ideal"]
workload = { generator = "synthetic", pattern = "sequential", size = "4 KiB", span = "8 GiB", read_share = 0, warmup = 50000, requests = 150000 }
layers.cache = { size = "256 MiB", write = "back" }
layers.ideal = { latency = "5 ms", parallelism = 1 }
"#;
    let result = run(scenario, &[]);
    assert_near(&result, "elapsed_s", 100e3 / 128.0 * 0.005, 0.05);
    assert!(figure(&result, "layers.cache.stats.write_pauses") > 100.0);
    assert_eq!(result["layers"]["cache"]["stats"]["write_stalls"], 0);
}
