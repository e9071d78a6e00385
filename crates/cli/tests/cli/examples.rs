use std::path::Path;

use crate::program::*;

fn fingerprint(example: &Path) -> String {
    let text = std::fs::read_to_string(example).unwrap();
    let shortenings = [
        ("\"makedirs\"", "workload.directories=2000"),
        ("\"messages\"", "workload.duration=1min"),
        ("\"synthetic\"", "workload.requests=20000"),
        ("\"kv\"", "workload.requests=20000"),
        ("stack = ", "workload.warmup=0"),
        ("loops = ", "workload.loops=500"),
        ("pulls = ", "workload.pulls=20"),
    ];
    let requests = text
        .lines()
        .find_map(|line| line.strip_prefix("requests = ")?.split(' ').next()?.replace('_', "").parse().ok());
    let is_long = requests.is_none_or(|requests: u64| requests > 20_000);
    let applies = |&(key, setting): &(&str, &str)| text.contains(key) && (is_long || !setting.contains("requests"));
    let settings = shortenings.into_iter().filter(applies).flat_map(|(_, setting)| ["--set", setting]);
    let arguments: Vec<_> = ["run", example.to_str().unwrap()].into_iter().chain(settings).collect();
    let result = Folder::with_scenario("").json(&arguments);
    let (name, fingerprint) = (example.file_name().unwrap().display(), result["fingerprint"].as_str().unwrap());
    format!("{name} {fingerprint} {} {}\n", result["workload"]["requests"], result["media_write_bytes"])
}

/// Work on speed must leave these alone. After a change to a model, `UPDATE_DOCS=1` rewrites them.
#[test]
fn every_example_completes_its_requests_as_on_record() {
    let examples = std::fs::read_dir(repository().join("examples")).unwrap().map(|entry| entry.unwrap().path());
    let mut lines: Vec<_> = examples.filter(|path| path.is_file()).map(|path| fingerprint(&path)).collect();
    lines.sort();
    assert_on_record("crates/cli/tests/fingerprints.txt", &lines.concat());
}
