use serde_json::json;

use crate::program::*;

#[test]
fn the_recording_has_the_totals_of_blkparses_own_summary() {
    let info = Folder::with_scenario("").json(&[
        "trace",
        "info",
        repository().join("traces/ext4/vda.blkparse.txt").to_str().unwrap(),
    ]);
    // Its 927 queued writes include 7 flushes without data.
    assert_eq!(
        [&info["reads"], &info["writes"], &info["read_bytes"], &info["write_bytes"]],
        [43, 920, 16_489 * 1024, 20_056 * 1024]
    );
}

#[test]
fn the_report_leads_with_the_answers_and_warnings_go_to_standard_error() {
    let (report, warnings) =
        Folder::with_scenario(SMALL).stacksim(0, &["run", "scenario.toml", "--set", "stack=[\"ssd\"]"]);
    assert_has(&report.lines().take(6).collect::<String>(), &["Write amplification  1.00x", "on ssd", "p99", "years"]);
    assert_has(&warnings, &["less than a day", "has not begun garbage collection"]);
}

#[test]
fn out_writes_the_result_the_timeline_and_the_instances() {
    let folder = Folder::with_scenario(SMALL);
    let (printed, _) = folder.stacksim(0, &["run", "scenario.toml", "--json", "--out", "new/results"]);
    assert_eq!(printed, folder.read("new/results/result.json"));
    let timeline = folder.read("new/results/timeline.csv");
    assert_eq!(
        timeline.lines().skip(1).map(|row| row.split(',').nth(2).unwrap().parse::<u64>().unwrap()).sum::<u64>(),
        2000
    );
    assert_has(&folder.read("new/results/instances.csv"), &["utilisation", "\ncache,cache,", "\nhdd,hdd,"]);
}

#[test]
fn the_seed_alone_decides_the_result() {
    let result = |seed| Folder::with_scenario(SMALL).json(&["run", "scenario.toml", "--set", seed]);
    assert_eq!(result("seed=2"), result("seed=2"));
    assert_ne!(result("seed=2")["workload"], result("seed=3")["workload"]);
}

#[test]
fn keys_override_a_preset_and_the_result_shows_every_value() {
    let folder = Folder::with_scenario(format!(
        "{SMALL}[layers.hdd]\npreset = \"wd5000ys\"\nrpm = 5400\nprice = 100\n[layers.spare]\n"
    ));
    let result = folder.json(&[
        "run",
        "scenario.toml",
        "--set",
        "layers.cache.size=2 GB",
        "--set",
        "layers.cache.price_per_gb=5",
    ]);
    let (hdd, cache) = (&result["scenario"]["layers"]["hdd"], &result["scenario"]["layers"]["cache"]);
    assert_eq!(
        json!([hdd["rpm"], hdd["seek_avg"], cache["size"], cache["policy"], result["cost_usd"]]),
        json!([5400.0, 0.0087, 2_000_000_000, "lru", 110.0])
    );
    assert_has(&result["warnings"].to_string(), &["[layers.spare]", "estimates of seek_min"]);
}

#[test]
fn paths_are_relative_to_the_scenario_or_in_a_setting_to_the_working_directory() {
    let folder = Folder::with_scenario("");
    folder.write("inner/scenario.toml", "stack = [\"ideal\"]\nworkload.trace = \"trace.csv\"\n");
    folder.write("inner/trace.csv", "op,offset,size\nwrite,0,1\n");
    folder.write("trace.csv", "op,offset,size\nwrite,0,2\n");
    assert_eq!(folder.json(&["run", "inner/scenario.toml"])["media_write_bytes"], 1);
    assert_eq!(
        folder.json(&["run", "inner/scenario.toml", "--set", "workload.trace=trace.csv"])["media_write_bytes"],
        2
    );
}

#[test]
fn a_scenario_saved_on_windows_gives_the_same_result() {
    let windows = format!("\u{feff}{}", SMALL.replace('\n', "\r\n"));
    let clean = Folder::with_scenario(SMALL).json(&["run", "scenario.toml"]);
    for bytes in [windows.clone().into_bytes(), windows.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        assert_eq!(Folder::with_scenario(bytes).json(&["run", "scenario.toml"]), clean);
    }
}

#[test]
fn an_activity_cannot_control_the_terminal() {
    let folder = Folder::with_scenario("stack = [\"ideal\"]\nworkload.trace = \"trace.csv\"\n");
    folder.write("trace.csv", "op,offset,size,activity\nwrite,0,1,\x1b[2Jlog\n");
    let (report, _) = folder.stacksim(0, &["run", "scenario.toml"]);
    assert!(report.contains("[2Jlog") && !report.contains('\x1b'));
}

#[test]
fn models_describes_each_key_with_its_unit_and_default() {
    let folder = Folder::with_scenario("");
    assert_has(&folder.stacksim(0, &["models"]).0, &["cache", "hdd", "ssd", "ideal", "wd5000ys", "synthetic"]);
    assert_has(
        &folder.stacksim(0, &["models", "ssd"]).0,
        &["[duration, default 60 us]", "[greedy | fifo | cost-benefit, default greedy]"],
    );
    assert_has(&folder.stacksim(2, &["models", "sdd"]).1, &["`ssd`"]);
}

#[test]
fn the_quick_comparisons_are_as_recorded() {
    let folder = Folder::with_scenario("");
    let figures = folder.json(&["validate", "--quick"]);
    let figures = figures.as_array().unwrap();
    assert!(figures.len() > 20 && figures.iter().all(|figure| figure["is_as_recorded"] == true));
    assert_has(&folder.stacksim(0, &["validate", "raid-5"]).0, &["formulae/raid-5", "holds", "1 of 1"]);
    assert_has(&folder.stacksim(2, &["validate", "nothing"]).1, &["The topics are"]);
}

#[test]
fn a_saved_workload_replays_as_its_scenario_does() {
    let folder = Folder::with_scenario(
        "stack = ['hdd']\nworkload = { generator = 'synthetic', warmup = 0, requests = 200, depth = 8, zipf_exponent = 2 }",
    );
    let notes = folder.stacksim(0, &["trace", "generate", "scenario.toml", "--out", "t.csv"]).1;
    assert_has(&notes, &["`depth = 8`", "`zipf_exponent` changes nothing"]);
    let replayed =
        folder.json(&["run", "scenario.toml", "--set", "workload={ trace = 't.csv', warmup = 0, depth = 8 }"]);
    assert_eq!(replayed["fingerprint"], folder.json(&["run", "scenario.toml"])["fingerprint"]);
}
