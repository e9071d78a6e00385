//! What the real systems do by default, and what a sweep may choose.

use serde_json::{Value, json};

use crate::program::{Folder, assert_has, assert_near, figure, run, run_in};

/// A scenario that is measured from its first request.
fn cold(stack: &str, workload: &str, layers: &str) -> String {
    format!("stack = [{stack}]\nworkload = {{ warmup = 0, {workload} }}\n[layers]\n{layers}\n")
}

fn with_trace(stack: &str, layers: &str, trace: String) -> Value {
    let folder = Folder::with_scenario(cold(stack, "trace = 't.csv'", layers));
    folder.write("t.csv", trace);
    run_in(&folder, &[])
}

fn rows(header: &str, count: u64, row: impl Fn(u64) -> String) -> String {
    format!("{header}\n{}", String::from_iter((0..count).map(|index| row(index) + "\n")))
}

const SMALL_ROCKSDB: &str = "rocksdb = { write_buffer_size = '256 KiB', target_file_size_base = '256 KiB', max_bytes_for_level_base = '1 MiB' }";

#[test]
fn a_cache_of_files_is_linuxs_and_hbase_runs_on_every_node() {
    let result =
        run(&cold("'hbase', 'hdfs', 'cache', 'ideal'", "generator = 'kv', requests = 10", "hdfs.nodes = 5"), &[]);
    let layers = &result["scenario"]["layers"];
    assert_eq!(
        [&layers["hbase"]["servers"], &layers["cache"]["write"], &layers["cache"]["read_ahead"]],
        [&json!(5), &json!("back"), &json!(131_072)]
    );
}

#[test]
fn a_get_is_one_read_of_a_disk() {
    let workload = "generator = 'kv', keys = 10_000_000, preload = true, read_share = 1, requests = 500, rate = 10";
    let result = run(&cold("'hbase', 'hdfs', 'ideal'", workload, ""), &[]);
    assert_near(&result, "layers.ideal.in.reads", figure(&result, "layers.hdfs.in.reads"), 0.01);
}

#[test]
fn obsolete_files_outlast_the_page_cache_and_compactions_leave_nothing_in_it() {
    let layers = "hbase = { memstore_flush_size = '1 MiB', split_policy = 'disabled' }\ncache.size = '4 GiB'";
    let scenario = cold(
        "'hbase', 'hdfs', 'cache', 'ideal'",
        "generator = 'kv', requests = 30_000, rate = 10_000, batch = 50",
        layers,
    );
    let (result, keeping) = (run(&scenario, &[]), run(&scenario, &["layers.hbase.compaction_drops_cache=false"]));
    assert_near(&result, "layers.ideal.in.write_bytes", figure(&result, "layers.hdfs.out.write_bytes"), 0.02);
    assert!(figure(&result, "layers.ideal.in.read_bytes") > 1e7 + figure(&keeping, "layers.ideal.in.read_bytes"));
}

#[test]
fn ascending_keys_of_a_trace_are_never_compacted_even_in_the_long_run() {
    let folder = Folder::with_scenario(cold("'rocksdb', 'ideal'", "trace = 't.csv'", SMALL_ROCKSDB));
    folder.write("t.csv", rows("time,op,key,size", 8000, |index| format!("{index},put,event{index:09},1000")));
    folder.stacksim(0, &["trace", "convert", "t.csv", "--out", "t.sstrace"]);
    for settings in [&[][..], &["workload.trace=t.sstrace"], &["workload.warmup=auto", "effort=0.05"]] {
        // Once to the log, and once to a file.
        assert_near(&run_in(&folder, settings), "write_amplification", 2.0, 0.05);
    }
}

#[test]
fn rows_that_a_trace_only_reads_exist() {
    let result = with_trace("'rocksdb', 'ideal'", "", rows("op,key,size", 100, |index| format!("get,row{index},8000")));
    assert_near(&result, "layers.ideal.in.reads", 100.0, 0.05);
}

#[test]
fn an_update_of_one_field_rewrites_a_row_of_rocksdb_and_shrinks_none_of_hbase() {
    let workload = "generator = 'kv', keys = 2000, preload = true, update_size = 100, requests = 40_000, rate = 1000";
    let rocksdb = run(&cold("'rocksdb', 'ideal'", workload, ""), &[]);
    assert_near(&rocksdb, "layers.rocksdb.out.write_bytes_by_cause.wal", 40_000.0 * 1024.0, 0.05);
    assert!(figure(&rocksdb, "layers.rocksdb.out.read_bytes") > 2e6);
    let hbase = run(
        &cold("'hbase', 'ideal'", workload, "hbase = { memstore_flush_size = '256 KiB', split_policy = 'disabled' }"),
        &[],
    );
    assert!(
        figure(&hbase, "layers.hbase.stats.compactions") > 3.0
            && figure(&hbase, "layers.hbase.stats.store_bytes") > 2e6
    );
}

#[test]
fn preloaded_rows_take_their_room_and_must_fit() {
    let scenario = cold(
        "'hbase', 'hdfs', 'volumes', 'extent-fs', 'ideal'",
        "generator = 'kv', keys = 1_000_000, preload = true, requests = 1",
        "",
    );
    let result = run(&scenario, &[]);
    assert_near(
        &result,
        "layers.extent-fs.stats.used_bytes",
        3.0 * figure(&result, "layers.hbase.stats.store_bytes"),
        0.02,
    );
    let small = ["run", "scenario.toml", "--set=layers.volumes.count=2", "--set=layers.ideal.capacity=500 MB"];
    assert_has(&Folder::with_scenario(scenario).stacksim(2, &small).1, &["500 MB", "lower `keys`"]);
}

#[test]
fn a_warranty_that_ends_first_is_the_lifetime_and_follows_the_capacity() {
    let workload = "generator = 'synthetic', read_share = 0, rate = 1000, arrivals = 'fixed', requests = 2000";
    let result = run(&cold("'ssd'", workload, "ssd = { rated_endurance = '100 TB', price = 10 }"), &[]);
    assert_near(&result, "flash_lifetime_years", 100e12 / 4_096_000.0 / 31_557_600.0, 0.01);
    assert_eq!(result["service_cost_usd"], 70.0);
    let rated = |capacity: &str| {
        let result = run(
            &cold("'ssd'", workload, &format!("ssd = {{ preset = 'samsung-pm9a3', capacity = '{capacity}' }}")),
            &[],
        );
        figure(&result, "scenario.layers.ssd.rated_endurance")
    };
    assert!((rated("2 TB") / rated("1 TB") - 2.0).abs() < 1e-6);
}

#[test]
fn a_small_drive_has_a_small_buffer_and_unused_streams_cost_nothing() {
    let workload = "generator = 'synthetic', read_share = 0, requests = 60_000";
    let scenario = cold("'ssd'", workload, "ssd = { capacity = '64 MiB', spare = 0.2, pages_per_block = 64 }");
    let result = run(&scenario, &[]);
    assert_eq!(result["scenario"]["layers"]["ssd"]["write_buffer"], (64 << 20) / 320);
    assert_near(
        &run(&scenario, &["layers.ssd.streams=16"]),
        "write_amplification",
        figure(&result, "write_amplification"),
        0.01,
    );
}

#[test]
fn raid_recovers_from_one_disks_errors() {
    for (level, kind) in [1, 5, 6, 10].into_iter().flat_map(|level| [(level, "read-error"), (level, "write-error")]) {
        let layers = format!("raid.level = {level}\nfaults = {{ kind = '{kind}', count = 20 }}");
        let result = run(
            &cold("'raid', 'faults', 'ideal'", "generator = 'synthetic', requests = 500, span = '1 GiB'", &layers),
            &[],
        );
        assert_eq!(
            (&result["workload"]["failed"], &result["layers"]["raid"]["stats"]["recovered_errors"]),
            (&json!({}), &json!(20)),
            "{level} {kind}"
        );
    }
}

#[test]
fn raid_5_gathers_queued_writes_into_stripes_in_a_sample_too() {
    let workload = "generator = 'synthetic', pattern = 'sequential', read_share = 0, size = '128 KiB', span = '10 GiB', requests = 6000, depth = 32";
    for settings in [
        &[][..],
        &["workload.sample=0.25"],
        &["stack=['cache', 'raid', 'hdd']", "layers.cache={ write = 'back', size = '100 MB' }"],
    ] {
        let result = run(&cold("'raid', 'hdd'", workload, ""), settings);
        assert_near(&result, "write_amplification", 4.0 / 3.0, 0.03);
        assert!(figure(&result, "layers.raid.out.read_bytes") < 0.05 * figure(&result, "workload.write_bytes"));
    }
}

fn synced_overwrites(sync: &str) -> String {
    rows("op,path,offset,size", 50, |_| format!("write,/f,0,4096\n{sync},/f,,")) + "read,/f,0,4096\n"
}

#[test]
fn fdatasync_of_an_overwrite_commits_nothing() {
    let commits = |sync| {
        figure(&with_trace("'cache', 'ext4', 'ideal'", "", synced_overwrites(sync)), "layers.ext4.stats.commits")
    };
    assert!(commits("fsync") >= 50.0 && commits("fdatasync") <= 2.0);
}

#[test]
fn a_failed_write_of_data_or_of_the_journal_fails_its_fsync() {
    // The first write to the device is the data's, and the second the journal's.
    for (count, failures) in [(1, 1), (2, 1), (4, 2)] {
        let layers = format!("faults = {{ kind = 'write-error', count = {count} }}");
        let result = with_trace("'cache', 'ext4', 'faults', 'ideal'", &layers, synced_overwrites("fsync"));
        assert_eq!(result["workload"]["failed"]["io_error"], failures, "{count}");
    }
    let layers = "ext4.journal = ['faults', 'log']\nlog.model = 'ideal'\nfaults.kind = 'write-error'";
    assert_eq!(with_trace("'ext4', 'ideal'", layers, synced_overwrites("fsync"))["workload"]["failed"]["io_error"], 1);
}

#[test]
fn a_recorded_flush_waits_for_the_writes_before_it_and_a_preflush_for_the_flush() {
    let trace = rows("time,op,offset,size", 20, |index| format!("{index},write,{},4096\n{index},flush,,", index << 30));
    let direct = figure(&with_trace("'hdd'", "", trace.clone()), "workload.latency.all.mean_s");
    assert_near(&with_trace("'scheduler', 'hdd'", "", trace), "workload.latency.all.mean_s", direct, 0.2);
    let preflush = with_trace("'ideal'", "ideal.latency = '1 ms'", "8,0 0 1 0.0 1 Q FWS 8 + 8 [a]\n".into());
    assert_near(&preflush, "workload.latency.write.mean_s", 2e-3, 0.001);
}

#[test]
fn a_stack_beyond_any_memory_is_refused() {
    let layers =
        "hdfs.nodes = 10_000\nvolumes.count = 100\nssd = { capacity = '400 TB', channels = 64, dies_per_channel = 64 }";
    let folder = Folder::with_scenario(cold("'hdfs', 'volumes', 'extent-fs', 'ssd'", "generator = 'lookups'", layers));
    assert_has(&folder.stacksim(2, &["run", "scenario.toml"]).1, &["of memory"]);
}

fn verdicts(scenario: String) -> Vec<(String, bool)> {
    let designs = Folder::with_scenario(scenario).json(&["sweep", "scenario.toml", "--out", "out"])["designs"].clone();
    designs
        .as_array()
        .unwrap()
        .iter()
        .map(|design| (design["verdict"].as_str().unwrap().into(), design["best"] == true))
        .collect()
}

#[test]
fn a_design_that_fails_requests_or_has_no_price_is_never_best() {
    let workload = "generator = 'synthetic', requests = 200, rate = 10";
    let failing = cold("'raid', 'hdd'", workload, "raid.failed_disks = [0]\n[sweep]\n'layers.raid.level' = [0, 5]");
    assert_eq!(verdicts(failing), [("fails requests".into(), false), ("ok".into(), true)]);
    for study in ["", "[study]\nminimize = 'cost_usd'"] {
        let folder = Folder::with_scenario(cold(
            "'hdd'",
            workload,
            &format!("hdd.price = 1\n[sweep]\nstack = ['hdd', 'ssd']\n{study}"),
        ));
        assert_has(&folder.stacksim(2, &["sweep", "scenario.toml", "--list"]).1, &["ssd has no price"]);
    }
}

#[test]
fn the_best_design_bears_every_load_unless_the_load_is_the_goal() {
    let tables = "ideal.latency = '1 ms'\n[sweep]\n'layers.ideal.parallelism' = [1, 2]\n'layers.ideal.price' = [1, 2]\n'workload.rate' = [100, 1500]\n\
                  [study]\nlockstep = ['layers.ideal.parallelism', 'layers.ideal.price']\n";
    let scenario = cold("'ideal'", "generator = 'synthetic', requests = 2000", tables);
    let best = |scenario| verdicts(scenario).iter().position(|design| design.1);
    assert_eq!(verdicts(scenario.clone())[0].0, "will not do under another load");
    assert_eq!(best(scenario.clone()), Some(3));
    assert_eq!(best(scenario + "maximize = 'scenario.workload.rate'\nrequire = ['cost_usd < 2']"), Some(0));
}

#[test]
fn an_import_keeps_no_value_of_the_template_unmarked() {
    let folder = Folder::with_scenario("");
    folder.write("OPTIONS", "[DBOptions]\nuse_direct_reads=true\nstats_dump_period_sec=600\n");
    folder.write("LOG", "2025/01/01 1 Options.write_buffer_size: 1048576\n2025/01/01 1 Options.level_compaction_dynamic_level_bytes: 0\n    capacity : 4194304\n");
    let said = folder.stacksim(0, &["init", "--force", "--from", "OPTIONS", "LOG"]).1;
    assert_has(&said, &["guesses", "layers.ssd.preset", "workload.rate"]);
    assert!(!said.contains("stats_dump") && !said.contains("block_cache"));
    let keys = &run_in(&folder, &["workload.warmup=0", "workload.requests=10"])["scenario"]["layers"]["rocksdb"];
    assert_eq!(keys["use_direct_reads"], true);
    let values = ["bloom_bits", "write_buffer_size", "block_cache", "level_compaction_dynamic_level_bytes"]
        .map(|key| keys[key].clone());
    assert_eq!(values, [json!(0.0), json!(1 << 20), json!(4 << 20), json!(false)]);

    let property = |name, value| format!("<property><name>{name}</name><value>{value}</value></property>");
    let properties = [
        ("dfs.datanode.data.dir", "[SSD]/s,/a,[DISK]/b"),
        ("hbase.regionserver.global.memstore.lowerLimit", "0.3"),
        ("hbase.zookeeper.quorum", "z"),
    ];
    folder.write(
        "site.xml",
        format!("<configuration>{}</configuration>", properties.map(|(name, value)| property(name, value)).concat()),
    );
    let said = folder.stacksim(0, &["init", "--force", "--from", "site.xml"]).1;
    assert!(said.contains("[SSD]") && !said.contains("zookeeper"));
    assert_has(&folder.read("scenario.toml"), &["count = 2", "global_memstore_lower_limit = 0.75"]);
}
