use serde_json::json;

use crate::program::*;

fn site(properties: &[(&str, &str)]) -> String {
    let lines = properties
        .iter()
        .map(|(name, value)| format!("<property><name>{name}</name><value> {value} </value></property>\n"));
    format!("\n<?xml version=\"1.0\"?>\n<configuration>\n{}</configuration>\n", lines.collect::<String>())
}

#[test]
fn every_template_runs_and_none_replaces_a_scenario_unasked() {
    let folder = Folder::with_scenario("mine");
    assert_has(&folder.stacksim(2, &["init"]).1, &["scenario.toml exists", "--force"]);
    assert_eq!(folder.read("scenario.toml"), "mine");
    for template in ["hbase", "rocksdb", "cache", "ssd"] {
        folder.stacksim(0, &["init", template, "--force"]);
        let result =
            folder.json(&["run", "scenario.toml", "--set", "workload.requests=500", "--set", "workload.warmup=0"]);
        assert_eq!(result["workload"]["requests"], 500);
    }
}

#[test]
fn a_clusters_settings_are_carried_over_and_the_rest_are_listed() {
    let folder = Folder::with_scenario("");
    let hbase = [
        ("hbase.hstore.compaction.min", "5"),
        ("hbase.hstore.compactionThreshold", "4"),
        ("hbase.hregion.memstore.flush.size", "67108865"),
        ("hbase.hregion.majorcompaction", "0"),
        ("hbase.wal.provider", "multiwal"),
        ("hbase.hstore.flusher.count", "0"),
        ("ssl.server.keystore.password", "secret"),
    ];
    folder.write("hbase-site.xml", format!("\u{feff}{}", site(&hbase).replace('\n', "\r\n")));
    folder.write(
        "hdfs-site.xml",
        site(&[("dfs.replication", "5"), ("dfs.blocksize", "256m"), ("dfs.datanode.data.dir", "/a,\n/b,")]),
    );
    let listed = folder.stacksim(0, &["init", "--force", "--from", "hbase-site.xml", "hdfs-site.xml"]).1;
    assert_has(&listed, &["compactionThreshold (hbase-site.xml:5)", "multiwal", "flusher.count"]);
    assert!(!listed.contains("keystore"), "it does not change I/O");
    assert!(!(listed + &folder.read("scenario.toml")).contains("secret"));

    let layers = &folder.json(&["run", "scenario.toml", "--set=workload.requests=100", "--set=workload.warmup=0"])["scenario"]
        ["layers"];
    let keys = [
        ("hbase", "compaction_min"),
        ("hbase", "memstore_flush_size"),
        ("hbase", "wal_roll_size"),
        ("hdfs", "replicas"),
        ("volumes", "count"),
    ];
    assert_eq!(keys.map(|(layer, key)| layers[layer][key].as_u64().unwrap()), [5, 67_108_865, 256 << 20, 5, 2]);
}

#[test]
fn a_broken_configuration_file_is_refused_at_its_line() {
    let folder = Folder::with_scenario("");
    folder.write("hbase-site.xml", site(&[("a", "1")]).replace("</value>", ""));
    assert_has(&folder.stacksim(2, &["init", "--force", "--from", "hbase-site.xml"]).1, &["hbase-site.xml:4"]);
}

#[test]
fn a_rocksdb_options_file_is_carried_over() {
    let folder = Folder::with_scenario("");
    let options = "# A comment\n[DBOptions]\n  max_background_jobs=8\n  paranoid_checks=true\n[CFOptions \"default\"]\n  write_buffer_size=2097152\n  \
        compaction_style=kCompactionStyleUniversal\n  compaction_pri=kOldestSmallestSeqFirst\n  compression=kSnappyCompression\n  \
        max_bytes_for_level_multiplier=8.000000\n  compaction_options_universal={incremental=false;size_ratio=20;}\n\
        [TableOptions/BlockBasedTable \"default\"]\n  filter_policy=bloomfilter:7.5:false\n[CFOptions \"other\"]\n  write_buffer_size=1\n";
    folder.write("OPTIONS-000007", options.replace('\n', "\r\n"));
    let said = folder.stacksim(0, &["init", "--force", "--from", "OPTIONS-000007"]).1;
    assert_has(&said, &["rocksdb.compression_ratio", "line 15", "workload.families"]);
    let keys = &folder.json(&["run", "scenario.toml", "--set=workload.requests=100", "--set=workload.warmup=0"])["scenario"]
        ["layers"]["rocksdb"];
    let values = [
        "max_background_jobs",
        "write_buffer_size",
        "compaction_style",
        "compaction_pri",
        "max_bytes_for_level_multiplier",
        "bloom_bits",
    ]
    .map(|key| keys[key].clone());
    assert_eq!(json!(values), json!([8, 2_097_152, "universal", "oldest-smallest-seq-first", 8.0, 7.5]));
    assert_eq!(keys["compaction_options_universal"]["size_ratio"], 20);
}

fn imported(folder: &Folder, files: &[&str]) -> serde_json::Value {
    folder.stacksim(0, &[&["init", "--force", "--from"], files].concat());
    run_in(folder, &["workload.requests=100", "workload.warmup=0"])["scenario"].take()
}

#[test]
fn rocksdbs_families_and_blobs_are_carried_from_a_log() {
    let folder = Folder::with_scenario("");
    let family = |name: &str, blobs: bool| {
        format!(
            "t --- Options for column family [{name}]:\nt Options.compression[0]: NoCompression\nt Options.compression[1]: ZSTD\nt Options.ttl: 3600\nt Options.enable_blob_files: {blobs}\n"
        )
    };
    folder.write("LOG", format!("t Options.use_direct_reads: 1\n{}{}", family("default", false), family("a.b", true)));
    let keys = &imported(&folder, &["LOG"])["layers"]["rocksdb"];
    assert_eq!(
        json!(
            ["use_direct_reads", "ttl", "compression_per_level", "compression_ratio", "families"].map(|key| &keys[key])
        ),
        json!([true, 3600.0, [false, true], 3.0, { "a.b": { "enable_blob_files": true } }])
    );
}

#[test]
fn a_tables_description_gives_its_families_even_where_the_shell_broke_its_lines() {
    let folder = Folder::with_scenario("");
    folder.write(
        "describe.txt",
        "Table t is ENABLED\nt, {TABLE_ATTRIBUTES => {MAX_FILESIZE => '21474836480 B (20GB)'}}\nCOLUMN FAMILIES DESCRIPTION\n\
         {NAME => 'd', VERSIONS => '3', TTL => '86400 SECONDS (1 DAY)', DATA_BLOCK_ENC   \nODING => 'FAST_DIFF', IN_MEMORY => 'false'}\n\
         {NAME => 'm', TTL => 'FOREVER', BLOOMFILTER => 'NONE', CONFIGURATION => {'hbase.hstore.engine.class' => \
         'org.apache.hadoop.hbase.regionserver.DateTieredStoreEngine', 'hbase.hstore.compaction.date.tiered.windows.per.tier' => '2'}}\n",
    );
    let scenario = imported(&folder, &["describe.txt"]);
    assert_eq!(scenario["workload"]["families"], json!([{ "name": "d" }, { "name": "m" }]));
    assert_eq!(scenario["layers"]["hbase"]["region_max_size"], 20u64 << 30);
    let policy = json!({ "name": "date-tiered", "windows_per_tier": 2 });
    assert_eq!(
        scenario["layers"]["hbase"]["families"],
        json!({
            "d": { "versions": 3, "ttl": "86400 s", "data_block_encoding": "fast-diff" },
            "m": { "bloom_filter": false, "compaction_policy": policy },
        })
    );
}

#[test]
fn a_bucket_cache_and_a_storage_policy_bring_their_devices() {
    let folder = Folder::with_scenario("");
    let settings = [
        ("hbase.bucketcache.ioengine", "file:/flash/bucket"),
        ("hbase.bucketcache.size", "1024"),
        ("hbase.wal.storage.policy", "ONE_SSD"),
        ("dfs.datanode.data.dir", "[SSD]/s,/a,[DISK]/b"),
    ];
    folder.write("hbase-site.xml", site(&settings));
    let layers = &imported(&folder, &["hbase-site.xml"])["layers"];
    let keys = [
        ("hbase", "bucket_cache_size"),
        ("hdfs", "log_storage_policy"),
        ("volumes", "count"),
        ("log-ssd", "model"),
        ("bucket-ssd", "model"),
    ];
    assert_eq!(json!(keys.map(|(layer, key)| &layers[layer][key])), json!([1 << 30, "one-ssd", 2, "ssd", "ssd"]));
}
