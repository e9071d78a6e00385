//! `init --from` on the files of real systems, and `trace fit`.

use crate::program::*;

/// The twin of these files in `samples`, started new and run for `requests`.
fn twin(files: &[&str], requests: u64) -> serde_json::Value {
    let folder = Folder::with_scenario("");
    let paths = Vec::from_iter(files.iter().map(|name| repository().join("crates/cli/tests/samples").join(name)));
    let arguments = ["init", "--force", "--from"].into_iter().chain(paths.iter().map(|path| path.to_str().unwrap()));
    folder.stacksim(0, &Vec::from_iter(arguments));
    run_in(&folder, &["workload.warmup=0", &format!("workload.requests={requests}")])
}

/// The rig's run `lz4`: 620,000 puts of 1,000 bytes to 300,000 keys.
#[test]
fn a_log_gives_rocksdbs_workload() {
    let result = twin(&["rocksdb/OPTIONS", "rocksdb/LOG.gz"], 620_000);
    assert_near(&result, "scenario.workload.keys", 300_000.0, 0.1);
    assert_near(&result, "layers.rocksdb.out.write_bytes_by_cause.compaction", 2_240_703_483.0, 0.1);
}

/// The rig's run `memory-pressure`: 150,000 new rows of 1,000 bytes in 20 regions.
#[test]
fn two_dumps_give_a_region_servers_workload() {
    let files = ["hbase/describe.txt", "hbase/hbase-site.xml", "hbase/jmx-start.json.gz", "hbase/jmx-end.json.gz"];
    let result = twin(&files, 150_000);
    assert_near(&result, "layers.hbase.out.write_bytes_by_cause.flush", 144_706_823.0, 0.1);
}

#[test]
fn iostat_and_smartctl_give_a_drive_and_its_load() {
    let folder = Folder::with_scenario("");
    let report = |reads: u32| {
        format!(
            "Device r/s rkB/s r_await w/s wkB/s w_await %util\nnvme0n1 {reads},00 2400,00 0,10 100,00 1600,00 0,03 9,00\n\
                 dm-0 900,00 900,00 0,10 900,00 900,00 0,03 9,00\n\n"
        )
    };
    // The first report is of the time since the machine started.
    folder.write("iostat.txt", [5, 200, 400].map(report).concat());
    folder.write(
        "smart.txt",
        "smartctl 7.3\nModel Number: SAMSUNG MZQL23T8HCLS-00A07\nTotal NVM Capacity: 3,840,755,982,336 [3.84 TB]\n",
    );
    folder.stacksim(0, &["init", "--force", "--from", "iostat.txt", "smart.txt"]);
    assert_has(&folder.read("scenario.toml"), &["samsung-pm9a3", "read from iostat", "a guess"]);
    let result = run_in(&folder, &["workload.warmup=0", "workload.requests=20000"]);
    assert_near(&result, "scenario.workload.rate", 400.0, 0.0);
    assert_near(&result, "workload.write_bytes", 50.0 * 1600.0 * 1024.0, 0.05);
}

#[test]
fn a_disk_takes_its_own_load_and_leaves_no_key_that_would_spoil_another_preset() {
    let folder = Folder::with_scenario("");
    folder.write("iostat.txt", "Device r/s rkB/s w/s wkB/s\nnvme0n1 2000 8000 800 3200\nsda 50 200 20 80\n");
    folder.write("smart.txt", "smartctl 7.3\nUser Capacity: 16,000,900,661,248 bytes\nRotation Rate: 7200 rpm\n");
    assert_has(&folder.stacksim(0, &["init", "--force", "--from", "iostat.txt", "smart.txt"]).1, &["nvme0n1"]);
    let result = run_in(&folder, &["workload.warmup=0", "workload.requests=100", "layers.drive.preset=exos-x20"]);
    assert_near(&result, "scenario.workload.rate", 70.0, 0.0);
    assert_near(&result, "scenario.layers.drive.capacity", 20e12, 0.001);
}

#[test]
fn a_fitted_workload_caches_as_its_trace_does() {
    let stack =
        "stack = ['cache', 'ideal']\nlayers.cache.size = '8 MiB'\nworkload.warmup = 0\nworkload.requests = 50000\n";
    let folder = Folder::with_scenario(format!(
        "{stack}workload.generator = 'synthetic'\nworkload.pattern = 'zipf'\nworkload.span = '1 GiB'"
    ));
    folder.stacksim(0, &["trace", "generate", "scenario.toml", "--out", "t.csv"]);
    let real = run_in(&folder, &[]);
    folder.stacksim(0, &["trace", "fit", "t.csv", "--out", "profile.toml"]);
    folder.write("scenario.toml", format!("{stack}workload.generator = 'fitted'\nworkload.profile = 'profile.toml'"));
    for path in ["layers.cache.stats.hits", "workload.write_bytes"] {
        assert_near(&run_in(&folder, &[]), path, figure(&real, path), 0.05);
    }
}

#[test]
fn a_fitted_workloads_new_data_runs_out_as_its_traces_does() {
    let stack = "stack = ['cache', 'ideal']\nlayers.cache.size = '256 MiB'\n";
    let folder = Folder::with_scenario(format!(
        "{stack}workload = {{ generator = 'synthetic', pattern = 'zipf', span = '4 GiB', requests = 10000, warmup = 0 }}"
    ));
    folder.stacksim(0, &["trace", "generate", "scenario.toml", "--out", "t.csv"]);
    folder.stacksim(0, &["trace", "fit", "t.csv", "--out", "profile.toml"]);
    let [traced, fitted] = ["trace = 't.csv'", "generator = 'fitted', profile = 'profile.toml'"].map(|source| {
        folder.write("scenario.toml", format!("{stack}workload = {{ {source} }}"));
        let [hits, misses] = {
            let result = run_in(&folder, &[]);
            ["hits", "misses"].map(|name| figure(&result, &format!("layers.cache.stats.{name}")))
        };
        hits / (hits + misses)
    });
    assert!((traced - fitted).abs() < 0.05, "the trace hits {traced} of the time, and its profile {fitted}");
}
