use std::collections::HashMap;

use serde_json::{Value, json};

use crate::program::*;

/// A device whose latency is its only property, and whose price is an axis too.
const IDEAL: &str = "stack = ['ideal']\n[workload]\ngenerator = 'synthetic'\nwarmup = 0\nrequests = 100\n";
const PRICED: &str = "[sweep]\n'layers.ideal.latency' = ['9 ms', '4 ms', '5 ms', '1 ms']\n'layers.ideal.price' = [10, 20, 30, 40]\n\
                      [study]\nlockstep = ['layers.ideal.latency', 'layers.ideal.price']\n";
const SWEEP: [&str; 4] = ["sweep", "scenario.toml", "--out", "out"];

fn sweep(folder: &Folder, status: i32, more: &[&str]) -> (String, String) {
    folder.stacksim(status, &[&SWEEP[..], more].concat())
}

fn column(folder: &Folder, file: &str, name: &str) -> Vec<String> {
    let text = folder.read(&format!("out/{file}.csv"));
    csv::Reader::from_reader(text.as_bytes())
        .deserialize()
        .map(|row: Result<HashMap<String, String>, _>| row.unwrap()[name].clone())
        .collect()
}

fn listed(tables: &str) -> Vec<Value> {
    let points = Folder::with_scenario(format!("{IDEAL}{tables}")).json(&["sweep", "scenario.toml", "--list"]);
    points
        .as_array()
        .unwrap()
        .iter()
        .map(|point| point["values"].as_object().unwrap().values().cloned().collect())
        .collect()
}

#[test]
fn ranges_and_rules_give_the_points() {
    let sizes = listed("[sweep]\nworkload.size = { from = '4 KiB', to = '20 KiB', factor = 2 }");
    assert_eq!(json!(sizes), json!([[4096], [8192], [16384]]));
    assert_eq!(
        json!(listed("[sweep]\n'workload.read_share' = { from = 0.1, to = 0.3, step = 0.1 }")),
        json!([[0.1], [0.2], [0.3]])
    );
    assert_eq!(
        json!(listed("[sweep]\n'layers.ideal.latency' = { from = 0, to = '1 ms', count = 3 }")),
        json!([[0], [0.0005], [0.001]])
    );
    let rules = "[sweep]\nseed = [1, 2, 3]\n'workload.depth' = [1, 2]\n[study]\nskip = ['seed < workload.depth', 'seed = 3 and workload.depth != 2']";
    assert_eq!(json!(listed(rules)), json!([[1, 1], [2, 1], [2, 2], [3, 2]]));
}

#[test]
fn the_front_and_the_cheapest_design_that_meets_the_requirements() {
    let folder = Folder::with_scenario(format!(
        "{IDEAL}{PRICED}require = ['workload.latency.all.p99_s < 6 ms', 'flash_lifetime_years > 5']"
    ));
    assert_eq!(folder.json(&SWEEP)["best"]["cost_usd"], 20.0);
    assert_eq!(column(&folder, "summary", "on_front"), ["true", "true", "false", "true"]);
    assert_has(&folder.read("out/charts/front.svg"), &["the best design", "4 ms", "p99 latency (ms)"]);
    let (report, notes) = sweep(&folder, 0, &["--set", "study.require=workload.latency.all.p99_s < 0.0001"]);
    assert_has(&(report + &notes), &["no design meets the requirements", "Ran 0 of 4"]);
}

#[test]
fn only_what_is_missing_or_changed_runs_again() {
    let folder = Folder::with_scenario(format!("stack = ['ideal']\nworkload.trace = 't.csv'\n{PRICED}"));
    folder.write("t.csv", "op,offset,size\nread,0,512\n");
    assert_has(&sweep(&folder, 0, &["--shard", "2/3"]).1, &["Ran 1 of 1"]);
    assert_eq!(column(&folder, "results", "status"), ["not run", "ok", "not run", "not run"]);
    assert_has(&sweep(&folder, 0, &[]).1, &["Ran 3 of 4"]);
    let key = folder.json(&["sweep", "scenario.toml", "--list"])[0]["key"].clone();
    folder.write(&format!("out/points/{}.json", key.as_str().unwrap()), "{");
    assert_has(&sweep(&folder, 0, &[]).1, &["Ran 1 of 4"]);
    folder.write("t.csv", "op,offset,size\nread,1,512\n");
    assert_has(&sweep(&folder, 0, &[]).1, &["Ran 4 of 4"]);
}

#[test]
fn another_build_of_the_program_inherits_nothing() {
    let folder = Folder::with_scenario(format!("{IDEAL}{PRICED}"));
    sweep(&folder, 0, &[]);
    let (program, rebuilt) = (assert_cmd::cargo::cargo_bin!("stacksim"), folder.0.path().join("rebuilt"));
    // Another process makes the copy, so that no fork of this one holds it open for writing.
    let script = r#"cp "$0" "$1" && echo >> "$1" && "$1" sweep scenario.toml --out out"#;
    let done = std::process::Command::new("sh")
        .current_dir(&folder.0)
        .args(["-c", script])
        .args([program, &rebuilt])
        .output()
        .unwrap();
    assert_has(&String::from_utf8_lossy(&done.stderr), &["Ran 4 of 4"]);
}

#[test]
fn volumes_are_averaged_and_paired_with_the_baseline() {
    let tables = "[sweep]\n'layers.ideal.latency' = ['1 s', '2 s']\n'workload.volume' = ['a', 'b', 'c']\n\
                  [study]\naverage_over = 'workload.volume'\nbaseline = { 'layers.ideal.latency' = '1000 ms' }";
    let folder = Folder::with_scenario(format!(
        "stack = ['ideal']\nworkload = {{ trace = 't.csv', warmup = 0 }}\nlayers.ideal.bandwidth = '1 kB/s'\n{tables}"
    ));
    folder.write("t.csv", "op,offset,size,volume\nread,0,1000,a\nread,0,2000,b\nread,0,3000,c\n");
    let slower = &folder.json(&SWEEP)["designs"][1];
    let figure = |ending: &str| slower[format!("workload.latency.all.mean_s{ending}")].as_f64().unwrap();
    // The volumes differ by a second each, but every one is slower by exactly a second.
    assert_eq!(
        [figure(""), (figure(".ci95") * 100.0).round(), figure(".change"), figure(".change.ci95")],
        [4.0, 248.0, 1.0, 0.0]
    );
}

#[test]
fn seeds_that_change_nothing_are_pointed_out() {
    let warns = |stack: &str| {
        let folder = Folder::with_scenario(format!("{}[study]\nrepeats = 3", IDEAL.replace("ideal", stack)));
        sweep(&folder, 0, &[]).1.contains("seeds changed nothing")
    };
    assert_eq!([warns("ideal"), warns("hdd")], [true, false]);
}

#[test]
fn stacks_and_presets_are_axes_and_a_bad_point_is_a_row() {
    let tables = "[sweep]\nstack = [['disk'], ['cache', 'disk']]\n'layers.disk.preset' = ['wd5000ys', '=nothing', 'mqsim-default']";
    let folder = Folder::with_scenario(format!("{IDEAL}{tables}"));
    assert_has(&sweep(&folder, 1, &["--memory", "1", "--jobs", "3"]).1, &["2 of 6 points failed"]);
    assert_eq!(column(&folder, "results", "layers.disk.model"), ["hdd", "", "ssd", "hdd", "", "ssd"]);
    assert_eq!(column(&folder, "results", "scenario.layers.disk.preset")[1], "'=nothing");
}

#[test]
fn mistakes_are_refused_before_anything_runs() {
    for (tables, words) in [
        ("[sweep]\n'layers.ideal.latncy' = ['1 ms']", &["scenario.toml:7", "`latency`"][..]),
        ("[sweep]\n'layers.idael.latency' = ['1 ms']", &["scenario.toml:7", "`ideal`"]),
        ("[sweep]\nseed = []", &["empty"]),
        ("[sweep]\nseed = { from = 3, to = 1 }", &["empty"]),
        ("[sweep]\nseed = [1]\n[study]\nminimize = 'cost'", &["scenario.toml:9", "cost_usd"]),
        ("[sweep]\nseed = [1]\n[study]\nrequire = ['cost_usd < 5 ms']", &["unit"]),
        ("[sweep]\nseed = [1]\n'workload.depth' = [1, 2]\n[study]\nlockstep = ['seed', 'workload.depth']", &["has 2"]),
        ("", &["no axis"]),
    ] {
        let folder = Folder::with_scenario(format!("{IDEAL}{tables}"));
        assert_has(&sweep(&folder, 2, &[]).1, words);
        assert!(!folder.0.path().join("out").exists());
    }
}

#[test]
fn flash_that_wears_out_is_bought_again() {
    let scenario = "stack = ['ssd']\n[workload]\ngenerator = 'synthetic'\nwarmup = 0\nrequests = 1000\nrate = 50_000\n[layers.ssd]\nprice = 100";
    let folder = Folder::with_scenario(scenario);
    let years = folder.json(&["run", "scenario.toml"])["flash_lifetime_years"].as_f64().unwrap();
    let cost = |lives: f64| {
        folder.json(&["run", "scenario.toml", "--set", &format!("service_life={:.6} years", lives * years)])["service_cost_usd"].clone()
    };
    assert_eq!([cost(0.9), cost(2.1)], [100.0, 300.0]);
}

#[test]
fn a_saved_run_is_reported_again_and_compared() {
    let folder = Folder::with_scenario(
        "stack = ['ideal']\nrequest_samples = 10\nworkload = { trace = 't.csv', warmup = 0 }\nlayers.ideal.latency = '1 ms'",
    );
    folder.write("t.csv", "op,offset,size,activity\nwrite,512,512,=<b>\u{1}\n");
    let printed = folder.stacksim(0, &["run", "scenario.toml", "--out", "out"]).0;
    let page = folder.read("out/report.html");
    assert!(page.contains("=&lt;b&gt;") && !page.contains("<b>") && !page.contains('\u{1}'));
    assert_has(&folder.read("out/requests.csv"), &["0,ideal,write,512,512,'=<b>"]);
    assert_eq!((folder.stacksim(0, &["report", "out"]).0, folder.read("out/report.html")), (printed, page));

    folder.write("slow.toml", folder.read("scenario.toml").replace("1 ms", "3 ms"));
    assert_has(&folder.stacksim(0, &["compare", "out", "slow.toml"]).0, &["3 ms (3x)", "layers.ideal.latency"]);
    folder.write("out/result.json", folder.read("out/result.json").replacen("\"format\": 1", "\"format\": 2", 1));
    assert_has(&folder.stacksim(2, &["report", "out"]).1, &["newer"]);
}

#[test]
fn more_metrics_do_not_change_the_answer() {
    let folder = Folder::with_scenario(format!("{IDEAL}[sweep]\n'layers.ideal.latency' = ['2 ms', '1 ms']"));
    sweep(&folder, 0, &["--set", "study.metrics=['workload.latency.all.count', 'layers.ideal.cost_usd']"]);
    assert_eq!(column(&folder, "summary", "best"), ["false", "true"]);
    assert_has(&sweep(&folder, 2, &["--set", "study.require=workload.failed.mising = 0"]).1, &["failed.missing"]);
}

#[test]
fn a_part_of_a_mix_is_an_axis() {
    let part = "[[workload.mix]]\ngenerator = 'synthetic'\nrequests = 10\nrate = 1\n";
    let folder = Folder::with_scenario(format!(
        "stack = ['ideal']\n[workload]\nwarmup = 0\n{part}{part}[sweep]\n'workload.mix.1.requests' = [1, 2]"
    ));
    sweep(&folder, 0, &[]);
    assert_eq!(column(&folder, "results", "workload.requests"), ["11", "12"]);
    assert_has(&sweep(&folder, 2, &["--set", "workload.mix.2.rate=1"]).1, &["by its place"]);
}

#[test]
fn a_folder_holds_one_commands_results() {
    let folder = Folder::with_scenario(format!("request_samples = 5\n{IDEAL}{PRICED}"));
    sweep(&folder, 0, &[]);
    assert_has(&folder.stacksim(2, &["run", "scenario.toml", "--out", "out"]).1, &["results of a sweep"]);
    for samples in [5, 0] {
        folder.stacksim(0, &["run", "scenario.toml", "--out", "one", "--set", &format!("request_samples={samples}")]);
        assert_eq!(folder.0.path().join("one/requests.csv").exists(), samples > 0);
    }
    assert_has(&folder.stacksim(2, &["sweep", "scenario.toml", "--out", "one"]).1, &["results of a run"]);
}

/// The long runs measure for different times, as the larger drive takes longer to go round.
#[test]
fn totals_of_long_runs_are_compared_for_the_same_requests() {
    let folder = Folder::with_scenario(
        "stack = ['ssd']\neffort = 0.05\nworkload = { generator = 'synthetic', requests = 1000, read_share = 0, span = '32 MiB' }\n\
         [sweep]\n'layers.ssd.capacity' = ['32 MiB', '256 MiB']\n\
         [study]\nminimize = 'media_write_bytes'\nmetrics = ['workload.write_bytes', 'layers.ssd.stats.erases', 'write_amplification']",
    );
    sweep(&folder, 0, &[]);
    let numbers =
        |file, name| Vec::from_iter(column(&folder, file, name).iter().map(|own| own.parse::<f64>().unwrap()));
    let (measured, erases) = (numbers("results", "workload.requests"), numbers("results", "layers.ssd.stats.erases"));
    assert!(measured[1] > 2.0 * measured[0], "{measured:?}");
    for point in 0..2 {
        let is_near = |name, expected: f64| (numbers("summary", name)[point] / expected - 1.0).abs() < 1e-3;
        assert!(is_near("workload.write_bytes", 4_096_000.0));
        assert!(is_near("media_write_bytes", 4_096_000.0 * numbers("summary", "write_amplification")[point]));
        assert!(is_near("layers.ssd.stats.erases", erases[point] * 1000.0 / measured[point]));
    }
    assert_eq!(column(&folder, "summary", "best"), ["false", "true"]);

    let report = folder.stacksim(0, &["compare", "scenario.toml", "scenario.toml"]).0;
    let row = |name: &str| report.lines().find(|line| line.contains(name)).unwrap().to_owned();
    assert!(row("totals are for").contains("1,000 requests") && row("media write bytes").contains(" MB"), "{report}");
}

#[test]
fn a_drive_without_a_price_is_not_shown_as_free() {
    let folder = Folder::with_scenario(
        "stack = ['disk']\nworkload = { generator = 'synthetic', warmup = 0, requests = 100, rate = 10 }\n\
         [sweep]\n'layers.disk.preset' = ['exos-x20', 'wd5000ys']\n[study]\nminimize = 'workload.latency.all.p99_s'",
    );
    assert!(!sweep(&folder, 0, &[]).0.contains("$0.00"));
    assert_eq!(column(&folder, "summary", "cost_usd")[1], "");
    assert_eq!(column(&folder, "summary", "on_front"), ["true", "false"]);
}
