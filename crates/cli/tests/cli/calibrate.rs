use serde_json::json;

use crate::program::*;

fn fio_output(jobs: &[(&str, &str, u32, f64)]) -> String {
    let jobs = jobs.iter().map(|&(mode, size, depth, iops)| {
        json!({ "jobname": format!("{mode}-{depth}"), "job options": { "rw": mode, "bs": size, "iodepth": depth.to_string() }, mode.trim_start_matches("rand"): { "iops": iops } })
    });
    format!(
        "note: a remark\n{:#}",
        json!({ "global options": { "direct": "1", "ioengine": "libaio" }, "jobs": Vec::from_iter(jobs) })
    )
}

#[test]
fn the_fitted_preset_runs_at_the_measured_speed() {
    let disk = [("read", "128k", 32, 1500.0), ("randread", "4k", 1, 80.0), ("randwrite", "4k", 1, 78.0)];
    let ssd = [
        ("read", "32k", 32, 16e3),
        ("write", "32k", 32, 9e3),
        ("randread", "4k", 1, 9e3),
        ("randread", "4k", 32, 90e3),
        ("randwrite", "4k", 1, 25e3),
    ];
    for (jobs, model, iops) in [(&disk[..], "hdd", 80.0), (&ssd, "ssd", 9e3)] {
        let folder = Folder::with_scenario(
            "stack = ['mine']\nlayers.mine.preset = 'device.toml'\nworkload = { generator = 'synthetic', warmup = 0, requests = 3000, read_share = 1 }",
        );
        folder.write("fio.json", fio_output(jobs));
        assert_has(&folder.stacksim(0, &["calibrate", "fio.json", "--capacity", "4TB"]).0, &["randread-1", "fitted"]);
        let result = folder.json(&["run", "scenario.toml"]);
        assert_eq!(result["layers"]["mine"]["model"], model);
        assert!((3000.0 / result["elapsed_s"].as_f64().unwrap() / iops - 1.0).abs() < 0.02);
        assert_has(&result["warnings"].to_string(), &["device.toml rests on estimates"]);
    }
}

#[test]
fn measurements_that_cannot_serve_are_refused() {
    let folder = Folder::with_scenario("");
    let reads = fio_output(&[("randread", "4k", 1, 80.0)]);
    for (text, words) in
        [(reads.replace("\"direct\": \"1\"", "\"direct\": \"0\""), "page cache"), (reads[..90].into(), "line 7")]
    {
        folder.write("fio.json", text);
        assert_has(&folder.stacksim(2, &["calibrate", "fio.json"]).1, &[words]);
    }
}

#[test]
fn fios_size_is_the_span() {
    let whole = fio_output(&[("read", "128k", 32, 1500.0), ("randread", "4k", 1, 150.0)]);
    let preset = |output: String, span: &[&str]| {
        let folder = Folder::with_scenario("");
        folder.write("fio.json", output);
        folder.stacksim(0, &[&["calibrate", "fio.json", "--capacity", "4TB"], span].concat());
        folder.read("device.toml")
    };
    assert_eq!(
        preset(whole.replace("\"direct\"", "\"size\": \"1G\", \"direct\""), &[]),
        preset(whole, &["--span", "1GiB"])
    );
}

#[test]
fn a_datasheet_gives_a_drive_of_its_speed_and_lists_what_it_lacked() {
    let folder = Folder::with_scenario(
        "stack = ['mine']\nlayers.mine.preset = 'device.toml'\n\
         workload = { generator = 'synthetic', warmup = 500, requests = 4500, read_share = 1, depth = 16 }",
    );
    folder.write("sheet.toml", "capacity = '16 TB'\nrpm = 7200\nsequential_read = '260 MB/s'\nrandom_read_iops = 170");
    assert_has(&folder.stacksim(0, &["calibrate", "--datasheet", "sheet.toml"]).0, &["estimates", "buffer_size"]);
    assert_near(&run_in(&folder, &[]), "elapsed_s", 4000.0 / 170.0, 0.04);
    folder.write("sheet.toml", "capacity = '2 TB'\nsequential_read = '7000 MB/s'\nrandom_read_iops = 900");
    let refusal = folder.stacksim(2, &["calibrate", "--datasheet", "sheet.toml", "--force"]).1;
    assert_has(&refusal, &["sheet.toml:3", "thousands"]);
}

#[test]
fn presets_are_chosen_by_kind_and_size_for_a_sweep() {
    let names = Folder::with_scenario("").stacksim(0, &["presets", "qlc", "--min-capacity", "30TB", "--names"]).0;
    assert_eq!(
        serde_json::from_str::<Vec<String>>(&names).unwrap(),
        ["solidigm-d5-p5336-30.72tb", "solidigm-d5-p5336-61.44tb"]
    );
}
