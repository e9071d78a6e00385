//! How much faster a sweep is on two cores than on one. The two alternate, since a shared machine's speed drifts.

use std::{process::Command, time::Instant};

const ROUNDS: usize = 5;
const SCENARIO: &str = "stack = ['cache', 'hdd']\n[workload]\ngenerator = 'synthetic'\nwarmup = 0\nrequests = 500_000\nrate = 50\n\
                        pattern = 'zipf'\n[sweep]\n'layers.cache.size' = { from = '10 MB', to = '160 MB', count = 16 }";

fn sweep_s(jobs: &str) -> f64 {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("scenario.toml"), SCENARIO).unwrap();
    let (mut sweep, start) = (Command::new(env!("CARGO_BIN_EXE_stacksim")), Instant::now());
    let done =
        sweep.current_dir(&folder).args(["sweep", "scenario.toml", "--out", "out", "--jobs", jobs]).output().unwrap();
    assert!(done.status.success());
    start.elapsed().as_secs_f64()
}

fn main() {
    let mut ratios: Vec<_> = (0..ROUNDS).map(|_| sweep_s("1") / sweep_s("2")).collect();
    ratios.sort_by(f64::total_cmp);
    println!("two jobs against one: median {:.2}, of {ratios:.2?}", ratios[ROUNDS / 2]);
}
