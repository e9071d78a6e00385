//! Hadoop's logs, from their lines to the requests that they give.

use std::collections::BTreeMap;

use serde_json::json;
use stacksim_core::*;
use stacksim_workloads::WorkloadPlan;

const REGION: &str = "/hbase/data/default/t/21aa9d14a7848fe3afa02cb47a272f90";
const KIB: u64 = 1024;

/// A request, with what was true of its file when it was given.
#[derive(Debug, PartialEq)]
struct Row {
    ms: u64,
    request: Request,
    activity: &'static str,
    file: Object,
}

struct Replayed {
    rows: Vec<Row>,
    nodes: u32,
    warnings: String,
    non_io_lines: u64,
}

impl Replayed {
    fn of(&self, op: Op) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(move |row| row.request.op == op)
    }

    fn bytes(&self, op: Op) -> BTreeMap<&'static str, u64> {
        self.of(op).fold(BTreeMap::new(), |mut bytes, row| {
            *bytes.entry(row.activity).or_default() += row.request.length;
            bytes
        })
    }

    fn steps(&self) -> Vec<(Op, &str)> {
        self.rows.iter().map(|row| (row.request.op, &*row.file.name)).collect()
    }

    fn extents(&self, op: Op) -> Vec<(u64, u64)> {
        self.of(op).map(|row| (row.request.offset, row.request.length)).collect()
    }
}

/// The logs are called `0.log`, `1.log` and so on.
fn try_replay(logs: &[&str]) -> Result<Replayed, String> {
    let folder = tempfile::tempdir().unwrap();
    for (index, log) in logs.iter().enumerate() {
        std::fs::write(folder.path().join(format!("{index}.log")), log).unwrap();
    }
    let table = json!({"trace": "*.log"});
    let plan = WorkloadPlan::new(table.as_object().unwrap(), &|_| folder.path().into()).map_err(|e| e.to_string())?;
    let (mut workload, mut objects, mut chains) = (plan.start(1), Objects::default(), Chains::default());
    let labels = ["wal", "flush", "compaction", "flush-or-compaction", "get"].map(|name| (chains.activity(name), name));
    let mut rows = Vec::new();
    while let Some(Arrival { request, time }) = workload.next_arrival(&mut objects, &mut chains).unwrap() {
        let activity = labels.iter().find(|label| label.0 == request.chain).map_or("", |label| label.1);
        let file = objects.get(request.object()).expect("every request has its file").clone();
        rows.push(Row { ms: time.ns() / 1_000_000, request, activity, file });
    }
    assert!(rows.is_sorted_by_key(|row| row.ms));
    let non_io_lines = plan.trace_info().unwrap().non_io_lines;
    Ok(Replayed { rows, nodes: plan.demand().nodes, warnings: plan.warnings().join("\n"), non_io_lines })
}

fn replay(logs: &[&str]) -> Replayed {
    try_replay(logs).unwrap()
}

fn logged(ms: u64, message: &str) -> String {
    format!("2025-01-31 12:{:02}:{:02},{:03} INFO Logger: {message}\n", ms / 60_000, ms / 1000 % 60, ms % 1000)
}

/// DataNode `n` is `dn<n>`, on host 10.0.0.`n`.
fn write(period_ms: (u64, u64), from: u32, node: u32, block: &str, bytes: u64) -> String {
    transfer(period_ms, &format!("/10.0.0.{from}:4000, dest: /10.0.0.{node}:9866"), "WRITE", node, block, (0, bytes))
}

fn read(period_ms: (u64, u64), node: u32, to: u32, block: &str, extent: (u64, u64)) -> String {
    transfer(period_ms, &format!("/10.0.0.{node}:9866, dest: /10.0.0.{to}:4000"), "READ", node, block, extent)
}

fn transfer(period_ms: (u64, u64), ends: &str, op: &str, node: u32, block: &str, extent: (u64, u64)) -> String {
    let ((offset, bytes), ns) = (extent, (period_ms.1 - period_ms.0) * 1_000_000);
    let what = format!("bytes: {bytes}, op: HDFS_{op}, cliID: DFSClient_1, offset: {offset}, srvID: dn{node}");
    logged(period_ms.1, &format!("src: {ends}, {what}, blockid: BP-1-10.0.0.9-1:blk_{block}, duration(ns): {ns}"))
}

fn allocate(ms: u64, block: &str, path: &str) -> String {
    logged(ms, &format!("BLOCK* allocate blk_{block}, replicas=10.0.0.0:9866 for {path}"))
}

fn audit(ms: u64, command: &str, src: &str, dst: &str) -> String {
    logged(
        ms,
        &format!("allowed=true\tugi=hbase (auth:SIMPLE)\tip=/10.0.0.0\tcmd={command}\tsrc={src}\tdst={dst}\tperm=null"),
    )
}

fn recorded_logs() -> [String; 4] {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../traces/hbase-on-hdfs");
    ["datanode-clienttrace", "namenode", "hdfs-audit", "regionserver"]
        .map(|name| std::fs::read_to_string(format!("{folder}/{name}.log")).unwrap())
}

#[test]
fn a_real_cluster_gives_its_activities_and_copies() {
    let replayed = replay(&recorded_logs().each_ref().map(String::as_str));
    let written = replayed.bytes(Op::Write);
    assert_eq!(written, [("wal", 64_801_738), ("flush", 64_708_382), ("compaction", 102_695_202), ("", 3356)].into());
    let copies = replayed.of(Op::Write).map(|row| row.request.length * row.request.nodes().count() as u64);
    // The sum of `bytes` over the log's HDFS_WRITE lines.
    assert_eq!((copies.sum::<u64>(), replayed.nodes), (696_579_068, 3));
    assert_eq!(replayed.of(Op::Create).count(), replayed.of(Op::Close).count());
    let is_deleted_store_file = |row: &&Row| row.file.name.len() == 32 && row.file.group.is_some();
    assert_eq!(replayed.of(Op::Delete).filter(is_deleted_store_file).count(), 17);
    let mut sizes = BTreeMap::new();
    for Row { request, .. } in &replayed.rows {
        let size = sizes.entry(request.target).or_insert(0);
        match request.op {
            Op::Write => assert_eq!(std::mem::replace(size, request.end()), request.offset),
            Op::Read => assert!(request.end() <= *size),
            _ => {}
        }
    }
}

#[test]
fn logs_may_be_reordered_split_joined_or_overlap() {
    let [data, name, audit, region] = recorded_logs();
    let expected = replay(&[&data, &name, &audit, &region]).rows;
    let (older, newer) = data.split_at(data[..700_000].rfind('\n').unwrap() + 1);
    assert!(replay(&[&region, newer, "", &(audit.clone() + &name), older]).rows == expected);
    assert!(replay(&[&data, newer, &name, &name, &audit, &audit, &region]).rows == expected);
}

#[test]
fn each_missing_log_is_named() {
    let [data, name, audit, region] = recorded_logs();
    let total = |replayed: &Replayed| replayed.bytes(Op::Write).values().sum::<u64>();
    let whole = replay(&[&data, &name, &audit, &region]);
    for (logs, words) in [
        ([&data, &audit, &region], "Without the NameNode log"),
        ([&data, &name, &region], "Without the audit log"),
        ([&data, &name, &audit], "No RegionServer log"),
    ] {
        let partial = replay(&logs.map(String::as_str));
        assert!(partial.warnings.contains(words) && !whole.warnings.contains(words), "{words}");
        assert_eq!(total(&partial), total(&whole));
    }
    assert!(try_replay(&[&name, &audit, &region]).err().unwrap().contains("DataNode.clienttrace"));
}

#[test]
fn a_block_is_written_once_along_its_pipeline_and_spread_over_its_duration() {
    // The first DataNode's clock is behind, so only the addresses give the order.
    let logs = [(3000, 2, 0), (3500, 0, 1), (3200, 7, 2)]
        .map(|(start, from, node)| write((start, start + 4000), from, node, "1_1", 256 * KIB));
    let early_read = read((5300, 5301), 3, 1, "9_1", (512, 516));
    let replayed = replay(&[&logs[0], &logs[1], &logs[2], &early_read]);
    let rows =
        replayed.rows.iter().map(|row| (row.ms, row.request.op, row.request.origin, row.request.nodes().collect()));
    let piece = |ms| (ms, Op::Write, 2, vec![2, 0, 1]);
    let (create, read, close) =
        ((0, Op::Create, 2, vec![]), (2100, Op::Read, 1, vec![3]), (4000, Op::Close, 2, vec![]));
    assert_eq!(rows.collect::<Vec<_>>(), [create, piece(0), piece(1000), piece(2000), read, piece(3000), close]);
    assert_eq!((replayed.nodes, replayed.rows[4].file.initial_bytes), (4, Some(1024)));
}

#[test]
fn an_append_adds_only_its_new_bytes_and_a_recovery_none() {
    let log =
        write((0, 9), 0, 0, "-5_1", 1000) + &write((20, 29), 0, 0, "-5_2", 1234) + &write((40, 49), 0, 0, "-5_3", 1234);
    let replayed = replay(&[&log]);
    assert_eq!(replayed.extents(Op::Write), [(0, 1000), (1000, 234)]);
    assert!(replayed.warnings.contains("no reads"));
}

#[test]
fn checksums_are_taken_out_only_where_they_were_sent() {
    let length = |extents: &[(u64, u64)]| {
        let reads: String = (10..).zip(extents).map(|(ms, &extent)| read((ms, ms), 0, 0, "1_1", extent)).collect();
        replay(&[&write((0, 1), 0, 0, "1_1", 100_000), &reads]).extents(Op::Read).pop().unwrap().1
    };
    assert_eq!(length(&[(0, 1032)]), 1024);
    assert_eq!(length(&[(0, 1024)]), 1024);
    assert_eq!(length(&[(99_840, 164)]), 160);
    assert_eq!(length(&[(99_840, 160)]), 160);
    assert_eq!(length(&[(0, 1032), (0, 66_048)]), 65_536);
    assert_eq!(length(&[(0, 1024), (0, 66_048)]), 66_048);
}

#[test]
fn files_follow_the_namespace_whatever_the_data_nodes_clocks_say() {
    let data = write((90, 200), 0, 0, "1_1", 100)
        + &write((190, 300), 0, 0, "2_2", 50)
        + &read((900, 901), 0, 0, "2_2", (0, 54));
    let name = allocate(100, "1_1", "/in/a, k=v") + &allocate(201, "2_2", "/in/a, k=v");
    let changes = [
        audit(50, "mkdirs", "/out", "null"),
        audit(100, "create", "/in/a, k=v", "null"),
        audit(400, "rename", "/in/a, k=v", "/out"),
        audit(500, "delete", "/out", "null").replace("=true", "=false"),
        audit(600, "rename (options=[OVERWRITE])", "/out/a, k=v", "/old/b"),
        audit(700, "delete", "/old", "null"),
    ]
    .concat();
    for changes in [changes.clone(), changes.replace('\t', "    ")] {
        let (replayed, a) = (replay(&[&data, &name, &changes]), "a, k=v");
        let before = [Op::Create, Op::Write, Op::Write, Op::Close, Op::Rename].map(|op| (op, a));
        assert_eq!(replayed.steps(), [&before[..], &[Op::Rename, Op::Read, Op::Delete].map(|op| (op, "b"))].concat());
        assert_eq!(replayed.extents(Op::Write), [(0, 100), (100, 50)]);
        assert_eq!(replayed.extents(Op::Read), [(100, 50)]);
    }
}

#[test]
fn a_compactions_reads_are_told_from_the_gets_beside_them() {
    let (input, output) = (format!("{REGION}/.tmp/aa"), format!("{REGION}/.tmp/bb"));
    let name = allocate(0, "1_1", &input) + &allocate(10_000, "2_2", &output);
    let data = [
        write((0, 100), 0, 0, "1_1", 1024 * KIB),
        read((10_000, 11_000), 0, 0, "1_1", (0, 1024 * KIB)),
        read((10_500, 10_501), 0, 0, "1_1", (0, 64 * KIB)),
        write((10_000, 11_000), 0, 0, "2_2", 900 * KIB),
        read((20_000, 21_000), 0, 0, "1_1", (0, 512 * KIB)),
    ];
    let store = "in f of t,,1.21aa9d14a7848fe3afa02cb47a272f90.";
    let region = [
        logged(200, &format!("Flushed, sequenceid=4, memsize=1 M, hasBloomFilter=true, into tmp file hdfs://n{input}")),
        logged(
            9900,
            &format!("Starting compaction of 1 file(s) {store} into tmpdir=hdfs://n{REGION}/.tmp, totalSize=1 M"),
        ),
        logged(
            11_100,
            &format!("Completed major compaction of 1 (all) file(s) {store} into bb(size=900 K), total size"),
        ),
    ];
    let replayed = replay(&[&data.concat(), &name, &region.concat()]);
    assert_eq!(replayed.bytes(Op::Write), [("flush", 1024 * KIB), ("compaction", 900 * KIB)].into());
    assert_eq!(replayed.bytes(Op::Read), [("compaction", 1024 * KIB), ("get", 64 * KIB), ("", 512 * KIB)].into());
    assert!(replayed.rows.iter().all(|row| row.file.group == Some(0)));
}

#[test]
fn old_versions_and_other_lines_are_read() {
    let ends = "src: /10.0.0.1:50010, dest: /10.0.0.1:36825";
    let server = "srvID: DS-82-10.0.0.1-50010-12";
    let log = [
        &format!("STARTUP_MSG:   classpath = {}\n", "/lib/a.jar:".repeat(30_000)),
        "09/07/24 07:59:10 INFO StateChange: BLOCK* NameSystem.allocateBlock: /hbase/.logs/rs/hlog.1. blk_-29_7\n",
        "java.io.IOException: Broken pipe\n\tat sun.nio.ch.FileChannelImpl.transferTo0(Native Method)\n",
        &format!(
            "09/07/24 07:59:11 INFO x: {ends}, bytes: 700, op: HDFS_WRITE, cliID: c, {server}, blockid: blk_-29_7\n"
        ),
        &format!("09/07/24 07:59:12 INFO x: {ends}, bytes: 99, op: MAPRED_SHUFFLE, cliID: attempt_1\n"),
        "09/07/24 07:59:13 INFO x: Receiving block blk_31_8 src: /10.0.0.1:1 dest: /10.0.0.1:50010\n",
        &format!(
            "09/07/24 07:59:14 INFO x: {ends}, op: REQUEST_SHORT_CIRCUIT_FDS, blockid: 5, {server}, success: true\n"
        ),
    ];
    let replayed = replay(&[&log.concat()]);
    assert_eq!((replayed.bytes(Op::Write), replayed.non_io_lines), ([("wal", 700)].into(), 7));
    for words in ["READS ARE MISSING", "no DataNode's log finishes: 1.", "no believable duration: 1."] {
        assert!(replayed.warnings.contains(words), "{words}");
    }
}

#[test]
fn a_path_that_looks_like_a_log_line_does_not_make_a_log() {
    let replayed = replay(&["op,path,offset,size\nwrite,/INFO/2025-01-31T12:00:00,0,10\n"]);
    assert_eq!(replayed.extents(Op::Write), [(0, 10)]);
}

#[test]
fn a_clock_in_another_zone_and_an_append_to_an_older_file_are_warned_of() {
    let data = write((600_000, 600_100), 0, 0, "1_1", 100);
    let warnings = |ms| replay(&[&data, &allocate(ms, "1_1", "/a"), &audit(ms + 1, "append", "/b", "null")]).warnings;
    assert!(warnings(0).contains("time zones") && !warnings(600_000).contains("time zones"));
    assert!(warnings(600_000).contains("older than the logs: 1."));
}

#[test]
fn a_damaged_line_is_refused_by_file_and_number() {
    let good = write((0, 9), 0, 0, "1_1", 1000);
    for (bad, cause) in [
        (good.replace("1000", "1x00"), "not a number"),
        (good.replace("1000", "99999999999999"), "impossible"),
        (good.replace("01-31", "02-31"), "does not exist"),
        (good.replace("2025-01-31", ""), "no time"),
        (good.replace("blk_1_1", "blk_x"), "names no block"),
        (good.replace("BP-1", "BP-2"), "another block pool"),
        (good.split(", op").next().unwrap().into(), "`op` is missing"),
        (good.split(", duration").next().unwrap().into(), "has been cut"),
        (audit(0, "rename", "/a", "null"), "`dst=`"),
    ] {
        let message = try_replay(&[&good, &(good.clone() + &bad)]).err().unwrap();
        assert!(message.contains("1.log, line 2") && message.contains(cause), "{message}");
    }
    assert!(try_replay(&[&good, "op,offset,size\nread,0,1\n"]).err().unwrap().contains("1.log: no line has a date"));
}
