//! Requests simulated a second, for each model alone and for reading a trace.

use std::{fmt::Write, path::Path};

use criterion::{Criterion, SamplingMode, Throughput};
use stacksim::Scenario;

const REQUESTS: u64 = 500_000;

fn measure(criterion: &mut Criterion, name: &str, requests: u64, scenario: &str, folder: &Path) {
    measure_with(criterion, name, requests, (scenario, &[]), folder);
}

fn measure_with(
    criterion: &mut Criterion,
    name: &str,
    requests: u64,
    (text, settings): (&str, &[&str]),
    folder: &Path,
) {
    let (registry, mut scenario) =
        (stacksim_models::registry(), Scenario::parse(text, &folder.join("scenario.toml")).unwrap());
    settings.iter().for_each(|setting| scenario.set(setting).unwrap());
    let mut group = criterion.benchmark_group("replay");
    group.sample_size(10).sampling_mode(SamplingMode::Flat).throughput(Throughput::Elements(requests));
    group.bench_function(name, |bencher| bencher.iter(|| stacksim::run(&registry, &scenario, &mut |_, _| {}).unwrap()));
}

fn main() {
    let (mut criterion, folder) = (Criterion::default().configure_from_args(), tempfile::tempdir().unwrap());
    let zipf = "pattern = 'zipf'\nspan = 8_192_000_000";
    for (name, stack, workload, layers) in [
        ("ideal", "'ideal'", "", ""),
        ("cache-zipf", "'cache', 'ideal'", &*format!("{zipf}\nread_share = 1"), "cache.size = 819_200_000"),
        ("cache-long-reads", "'cache', 'ideal'", "size = '1 MiB'\nspan = '64 GiB'\nread_share = 1", ""),
        ("cache-write-back", "'cache', 'ideal'", zipf, "cache = { size = 819_200_000, write = 'back' }"),
        ("hdd", "'hdd'", "rate = 50", ""),
        ("hdd-queued", "'hdd'", "depth = 32", ""),
        ("ssd", "'ssd'", "rate = 10_000\nread_share = 0.7", "ssd.preset = 'mqsim-default'"),
        (
            "ssd-collecting",
            "'ssd'",
            "depth = 32\nread_share = 0",
            "ssd = { capacity = '4 GB', spare = 0.2, precondition = 'steady' }",
        ),
    ] {
        let scenario = format!(
            "stack = [{stack}]\n[workload]\ngenerator = 'synthetic'\nwarmup = 0\nrequests = {REQUESTS}\n{workload}\n[layers]\n{layers}"
        );
        measure(&mut criterion, name, REQUESTS, &scenario, folder.path());
    }

    for policy in ["fifo", "clock", "sieve", "arc", "2q", "s3-fifo", "lfu", "lru"] {
        let scenario = format!(
            "stack = ['cache', 'ideal']\nlayers.cache = {{ size = 819_200_000, policy = '{policy}' }}\n\
             [workload]\ngenerator = 'synthetic'\nwarmup = 0\nrequests = {}\nread_share = 1\n{zipf}",
            10 * REQUESTS
        );
        measure(&mut criterion, &format!("policy-{policy}"), 10 * REQUESTS, &scenario, folder.path());
    }

    // An hour of nine machines is about nine million requests.
    let messages = include_str!("../../../examples/facebook-messages.toml");
    let hour = ["workload.nodes=9", "workload.duration=1h", "workload.warmup=0"];
    measure_with(&mut criterion, "messages-hour", 9_350_000, (messages, &hour), folder.path());
    measure(&mut criterion, "hbase", 1_250_000, include_str!("../../../examples/hbase.toml"), folder.path());

    measure(&mut criterion, "makedirs", 800_000, include_str!("../../../examples/ext4-lazy.toml"), folder.path());

    let mut trace = String::from("time,op,offset,size\n");
    for index in 0..REQUESTS {
        writeln!(trace, "{:.4},read,{},4096", index as f64 / 1e4, stacksim_core::random::mix(index) % 2_000_000 * 4096)
            .unwrap();
    }
    std::fs::write(folder.path().join("trace.csv"), trace).unwrap();
    measure(
        &mut criterion,
        "csv",
        REQUESTS,
        "stack = ['ideal']\nworkload = { trace = 'trace.csv', warmup = 0 }",
        folder.path(),
    );
    criterion.final_summary();
}
