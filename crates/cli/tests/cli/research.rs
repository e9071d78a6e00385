//! What a paper needs of a result.

use crate::program::*;

#[test]
fn the_file_of_latencies_has_every_measured_request() {
    let folder = Folder::with_scenario(SMALL);
    let result = folder.json(&["run", "scenario.toml", "--out=out", "--latencies", "--set=workload.warmup=500"]);
    let text = folder.read("out/latencies.csv");
    let rows =
        csv::Reader::from_reader(text.as_bytes()).into_deserialize::<std::collections::HashMap<String, String>>();
    let latencies = Vec::from_iter(rows.map(|row| row.unwrap()["latency_s"].parse::<f64>().unwrap()));
    assert_eq!(latencies.len(), 1500);
    assert_near(&result, "workload.latency.all.mean_s", latencies.iter().sum::<f64>() / 1500.0, 1e-6);
}

#[test]
fn a_saved_result_runs_again_and_a_changed_trace_is_noticed() {
    let folder = Folder::with_scenario("stack = ['hdd']\nworkload = { trace = 't.csv', warmup = 0 }");
    folder.write("t.csv", "op,offset,size\nread,0,4096\nwrite,81920000,4096\n");
    let first = folder.json(&["run", "scenario.toml", "--out=first", "--set=layers.hdd.rpm=5400"]);
    folder.write("scenario.toml", "");
    assert_eq!(folder.json(&["run", "first/result.json"])["fingerprint"], first["fingerprint"]);
    folder.write("t.csv", "op,offset,size\nread,0,4096\n");
    assert_has(&folder.stacksim(0, &["run", "first/result.json", "--out=second"]).1, &["trace"]);
    assert_has(&folder.stacksim(0, &["compare", "first", "second"]).0, &["trace_hash"]);
}

#[test]
fn a_closed_loop_mixes_its_parts_by_weight() {
    let part = |name, share, weight| {
        format!(
            "{{ name = '{name}', generator = 'synthetic', read_share = {share}, weight = {weight}, requests = {} }}",
            1000 * weight
        )
    };
    let result = run(
        &format!(
            "stack = ['ideal']\nlayers.ideal.latency = '1 ms'\nworkload = {{ warmup = 2000, depth = 4, mix = [{}, {}] }}",
            part("a", 1, 3),
            part("b", 0, 1)
        ),
        &[],
    );
    assert_near(&result, "workload.reads", 1500.0, 0.05);
    assert_near(&result, "elapsed_s", 0.5, 0.01);
}
