//! The new layer and policy work with every command.

use serde_json::Value;

fn output(arguments: &[&str]) -> String {
    let done = assert_cmd::cargo_bin_cmd!("stacksim-extension").args(arguments).assert().success();
    String::from_utf8(done.get_output().stdout.clone()).unwrap()
}

#[test]
fn run_applies_both() {
    let run = |setting| {
        serde_json::from_str::<Value>(&output(&["run", "scenario.toml", "--json", "--set", setting])).unwrap()
    };
    let barred = run("layers.cache.flash_admission.max_pages=4");
    assert_eq!(barred["layers"]["cache"]["stats"]["flash_admitted_bytes"], 0);
    let rate = barred["layers"]["ideal"]["in"]["reads"].as_f64().unwrap() / barred["elapsed_s"].as_f64().unwrap();
    assert_eq!((rate / 10.0).round(), 300.0);
    assert!(run("layers.cache.flash_admission.max_pages=8")["media_write_bytes"].as_u64() > Some(100 << 20));
}

#[test]
fn models_sweep_and_the_reports_know_them() {
    assert!(output(&["models", "throttle"]).contains("[count, default 3000]"));
    assert!(output(&["models", "cache"]).contains("short-runs"));
    assert!(output(&["models", "short-runs"]).contains("max_pages  [count, default 4]"));
    let folder = tempfile::tempdir().unwrap();
    output(&["sweep", "scenario.toml", "--out", folder.path().to_str().unwrap()]);
    let read = |name| std::fs::read_to_string(folder.path().join(name)).unwrap();
    assert!(read("results.csv").contains("layers.throttle.stats.delayed_requests"));
    assert_eq!(read("results.csv").matches(",ok,").count(), 4);
    assert!(read("report.html").contains("throttle.iops"));
}

#[test]
fn the_generator_and_the_format_give_their_requests() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("trace"), "put 0..4096\nget 512..1024\nget 0..512\n").unwrap();
    for (workload, read_bytes) in [("generator = 'backup', span = '3 MiB'", 3 << 20), ("trace = 'trace'", 1024)] {
        let scenario = folder.path().join("scenario.toml");
        std::fs::write(&scenario, format!("stack = ['ideal']\nworkload = {{ {workload}, warmup = 0 }}")).unwrap();
        let result: Value = serde_json::from_str(&output(&["run", scenario.to_str().unwrap(), "--json"])).unwrap();
        assert_eq!(result["workload"]["read_bytes"], read_bytes);
    }
}
