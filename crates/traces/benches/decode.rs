//! Decodes each kind of trace, alternating with Python's `csv` module, which only splits the same text.

use std::{
    fmt::Write,
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use serde_json::json;
use stacksim_core::{config::to_keys, random::mix};
use stacksim_traces::TraceFiles;

const ROWS: u64 = 2_000_000;
const ROUNDS: usize = 5;
const SPLIT: &str = "import csv, sys, time
start = time.perf_counter()
for row in csv.reader(open(sys.argv[1], newline=''), delimiter=sys.argv[2]): pass
print(time.perf_counter() - start)";

fn row(format: &str, index: u64) -> String {
    let (us, sector, is_read, volume) =
        (index * 137, mix(index) % 100_000_000 * 8, !mix(!index).is_multiple_of(3), index / 64 % 4);
    let (offset, seconds) = (sector * 512, format!("{}.{:06}", us / 1_000_000, us % 1_000_000));
    let [letter, word] = if is_read { ["R", "Read"] } else { ["W", "Write"] };
    match format {
        "native" => format!("{seconds},{word},{offset},8192"),
        "msr" => format!("{},web,{volume},{word},{offset},8192,{}", 128_166_372_000_000_000 + us * 10, us % 9999),
        "spc" => format!("{volume},{sector},8192,{letter},{seconds}"),
        "alibaba" => format!("{volume},{letter},{offset},8192,{}", 1_577_808_000_000_000 + us),
        "tencent" => format!("{},{sector},16,{},{volume}", 1_538_323_199 + us / 1_000_000, u8::from(!is_read)),
        "mqsim" => format!("{} {volume} {sector} 16 {}", us * 1000, u8::from(is_read)),
        _ => format!("  8,0    1 {index:8} {seconds:>12}000   697  Q   {letter} {sector} + 16 [mysqld]"),
    }
}

fn files(path: &Path) -> TraceFiles {
    TraceFiles::new(&to_keys(&json!({"trace": path}))).unwrap()
}

fn decode(path: &Path) -> Duration {
    let start = Instant::now();
    assert_eq!(files(path).count().unwrap().requests, ROWS);
    start.elapsed()
}

fn split(path: &Path, delimiter: &str) -> Duration {
    let output = Command::new("python3").args(["-c", SPLIT]).arg(path).arg(delimiter).output().unwrap();
    Duration::from_secs_f64(String::from_utf8_lossy(&output.stdout).trim().parse().unwrap())
}

fn main() {
    let folder = tempfile::tempdir().unwrap();
    let [text, binary] = ["trace.txt", "trace.sstrace"].map(|name| folder.path().join(name));
    for format in ["native", "msr", "spc", "alibaba", "tencent", "mqsim", "blkparse"] {
        let mut rows = String::from(if format == "native" { "time,op,offset,size\n" } else { "" });
        (0..ROWS).for_each(|index| writeln!(rows, "{}", row(format, index)).unwrap());
        std::fs::write(&text, &rows).unwrap();
        files(&text).convert(&binary, false).unwrap();
        let delimiter = if rows.contains(' ') { " " } else { "," };
        let rounds = [(); ROUNDS].map(|()| [split(&text, delimiter), decode(&text), decode(&binary)]);
        let [python, ours, packed] = [0, 1, 2].map(|kind| rounds.iter().map(|round| round[kind]).min().unwrap());
        println!(
            "{format:9} {:3} ns a row; {:.1} times as fast as Python, and the binary form {:.1} times again",
            ours.as_nanos() / u128::from(ROWS),
            python.div_duration_f64(ours),
            ours.div_duration_f64(packed)
        );
    }
}
