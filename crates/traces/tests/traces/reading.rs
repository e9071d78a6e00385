//! What all formats share, and the simple generators.

use std::io::Write;

use proptest::prelude::*;
use serde_json::json;
use stacksim_core::*;

use crate::harness::*;

const MSR: &str = "128166372000000000,web,0,Read,4096,512,10\n128166372010000001,web,0,Write,8192,1024,20\n";
const NATIVE: &str = "time,op,offset,size\n0,read,4096,512\n1.0000001,write,8192,1024\n";

#[test]
fn files_as_people_save_them_give_the_same_requests() {
    let quoted =
        |text: &str| text.lines().map(|line| format!("\"{}\"\n", line.replace(',', "\", \""))).collect::<String>();
    let gzip = |text: &str| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    for text in [MSR, NATIVE] {
        let forms: [Vec<u8>; 13] = [
            text.into(),
            text.replace('\n', "\r\n").into(),
            text.replace('\n', "\r").into(),
            format!("\u{feff}{text}").into(),
            format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
            format!("Web server, March\n\n# a comment\n{}", text.replace('\n', "\n\n,,,\n")).into(),
            text.replace(',', ";").replace('.', ",").into(),
            text.replace(',', "\t").into(),
            text.replace(',', " , ").into(),
            text.to_uppercase().into(),
            text.trim_end().into(),
            quoted(text).into(),
            [gzip(&text[..30]), gzip(&text[30..])].concat(),
        ];
        for form in forms {
            let rows = replay(&[&form], json!({}), None).unwrap().rows();
            assert_eq!(
                rows,
                [(0, Op::Read, 4096, 512), (1_000_000_100, Op::Write, 8192, 1024)],
                "{}",
                String::from_utf8_lossy(&form)
            );
        }
    }
}

#[test]
fn a_header_gives_the_order_of_msr_columns() {
    let text = "Size,Offset,Type,Disk Number,Hostname,Timestamp\n512,4096,Read,0,web,7\n";
    assert_eq!(read(text, json!({})).rows(), [(0, Op::Read, 4096, 512)]);
}

#[test]
fn a_bad_line_is_refused_with_its_file_number_and_cause() {
    for (text, words) in [
        (format!("{MSR}garbage\n"), ["0.txt, line 3", "garbage"]),
        (format!("{MSR}128166372020000000,web,0,Write,8192,10"), ["line 3", "6 of 7"]),
        (MSR.replace("Read", "Raed"), ["line 1", "`Raed`"]),
        (MSR.replace("128166372010000001", "#VALUE!"), ["line 2", "timestamp"]),
        (MSR.replace("128166372010000001", "1.28166E+17"), ["line 2", "spreadsheets"]),
        (NATIVE.replace("write", "wirte"), ["line 3", "`write`"]),
        (NATIVE.replace("time", "time_ms"), ["line 1", "`time`"]),
        (NATIVE.replace("8192", "18446744073709551615"), ["line 3", "offset"]),
        (NATIVE.replace("8192", "8192,9"), ["line 3", "5 cells"]),
        (NATIVE.replace("8192", "\"8192"), ["line 3", "quote"]),
        (NATIVE.replace("8192", "1048576"), ["line 3", "capacity of disk"]),
        ("op,offset,size\n".into(), ["0.txt", "no requests"]),
        ("Dear reader,\nthis is no trace.\n".into(), ["line 1", "known format"]),
    ] {
        assert_refused(&text, json!({}), &words);
    }
}

const BLKPARSE: &str = "\
8,0 0 1 0.000000000 7 Q FWFS 8 + 16 [jbd2/sda 8]
8,0 0 2 0.000000001 7 G FWFS 8 + 16 [jbd2/sda 8]
8,0 0 3 0.000000002 7 D FN [kworker]
8,0 0 4 0.000000003 7 D WFS 8 + 16 [kworker]
8,0 0 5 0.000000004 0 C WFS 8 + 16 [0]
8,0 0 6 0.000000005 0 C WFS 8 [0]
8,0 0 7 0.000000006 9 Q DS 64 + 8 [fstrim]
8,0 0 8 0.000000007 9 D R 36 (12 01 00 ..) [smartd]
CPU0 (sda):
 Reads Queued:           0,        0KiB\t Writes Queued:           1,        8KiB
";

#[test]
fn blkparse_replays_one_kind_of_event() {
    let queued = read(BLKPARSE, json!({}));
    assert_eq!(queued.rows(), [(0, Op::Flush, 0, 0), (0, Op::Write, 4096, 8192), (6, Op::Discard, 32_768, 4096)]);
    assert!(queued.arrivals[1].request.flags.contains(Flags::FUA) && queued.plan.warnings().is_empty());
    assert_eq!(queued.plan.trace_info().unwrap().non_io_lines, 8);
    assert_eq!(
        read(BLKPARSE, json!({ "events": "issued" })).rows(),
        [(0, Op::Flush, 0, 0), (1, Op::Write, 4096, 8192)]
    );
    assert_refused(&format!("{BLKPARSE}8,0 0 9 0.1 9 Q W 64"), json!({}), &["line 11", "sector + count"]);
    assert_refused(&format!("{BLKPARSE}garbage"), json!({}), &["line 11"]);
}

#[test]
fn a_filtered_blkparse_file_falls_back_and_says_so() {
    let completions: String = BLKPARSE.split_inclusive('\n').filter(|line| line.contains(" C ")).collect();
    let replayed = read(&completions, json!({}));
    assert_eq!(replayed.rows(), [(0, Op::Write, 4096, 8192)]);
    assert!(replayed.plan.warnings()[0].contains("completion (C)"));
}

fn reads_at(seconds: impl IntoIterator<Item = u64>) -> String {
    seconds.into_iter().fold("time,op,offset,size\n".to_owned(), |text, s| text + &format!("{s},read,{s},1\n"))
}

#[test]
fn slightly_unsorted_times_are_put_in_order_and_badly_unsorted_ones_refused() {
    let reversed_in_stretches = (0..10).flat_map(|stretch| (0..4000).rev().map(move |s| 4000 * stretch + s));
    assert!(read(&reads_at(reversed_in_stretches), json!({})).offsets().into_iter().eq(0..40_000));
    assert_refused(&reads_at((1..30_000).chain([0])), json!({}), &["line 30001", "Sort the file"]);
}

#[test]
fn files_are_merged_by_time() {
    let files = [reads_at([1, 4, 5]), reads_at([0, 2, 6]), reads_at([3])];
    assert_eq!(
        replay(&files.each_ref().map(|text| text.as_bytes()), json!({}), None).unwrap().offsets(),
        [0, 1, 2, 3, 4, 5, 6]
    );
}

#[test]
fn a_window_is_cut_sped_up_looped_and_limited() {
    let replayed =
        read(&reads_at(100..110), json!({ "start": "2 s", "end": "5 s", "speed": 2, "repeat": 3, "limit": 5 }));
    assert_eq!(replayed.offsets(), [102, 103, 104, 102, 103]);
    assert!(replayed.arrivals.iter().map(|arrival| arrival.time).eq((0..5).map(|index| Time::from_ms(500 * index))));
}

#[test]
fn volumes_lie_end_to_end_unless_one_is_chosen() {
    let text = "op,offset,size,volume\nread,0,512,7\nread,0,512,8\nread,1048576,512,7\n";
    assert_eq!(read(text, json!({})).offsets(), [0, 2 << 20, 1 << 20]);
    assert_eq!(read(text, json!({ "volume": 8 })).offsets(), [0]);
    assert_refused(text, json!({ "volume": "web" }), &["volume", "7, 8"]);
    let wrapped = replay(&[text.as_bytes()], json!({ "fit": "wrap" }), Some(3 << 19)).unwrap();
    assert_eq!(wrapped.offsets(), [0, 1 << 19, 1 << 20]);
    assert!(wrapped.plan.warnings()[0].contains("wrapped"));
}

#[test]
fn the_replay_follows_from_the_columns() {
    let think = "op,offset,size,think\nread,0,1,0.5\n";
    assert_eq!(read(think, json!({})).plan.pace(), Pace::Think { depth: 1 });
    assert_eq!(read("op,offset,size\nread,0,1\n", json!({ "depth": 4 })).plan.pace(), Pace::Closed { depth: 4 });
    assert_refused(think, json!({ "replay": "timed" }), &["replay", "arrival times"]);
}

#[test]
fn paths_become_objects() {
    let text = "op,path,offset,size,to\nread,/old/a,100,50,\ncreate,/b,,,\nrename,/b,,,/old/a\nread,//old/./a,0,900,\n\
                delete,/old,,,\ndelete,/b,,,\n";
    let replayed = read(text, json!({}));
    let [old, created, renamed, again, full_directory, gone] =
        std::array::from_fn(|index| replayed.arrivals[index].request);
    assert_eq!(replayed.objects.get(old.object()).unwrap().initial_bytes, Some(150));
    assert_eq!([renamed.object(), again.object()], [created.object(); 2]);
    assert_eq!(renamed.removed_object(), Some(old.object()));
    assert_eq!([full_directory.object(), gone.object()], [ObjectId::MISSING; 2]);
}

#[test]
fn a_put_counts_its_key_and_its_value() {
    let replayed = read("key,op,size\n#tag1,put,100\n# a comment\n#tag1,get,\nuser2,get,\n", json!({}));
    let [put, same, other] = std::array::from_fn(|index| replayed.arrivals[index].request);
    assert!((put.length, put.key_bytes()) == (105, 5) && put.target == same.target && put.target != other.target);
}

#[test]
fn synthetic_requests_have_the_asked_mix_rate_and_skew() {
    let keys = json!({ "generator": "synthetic", "requests": 100_000, "read_share": 0.3, "rate": 1000, "pattern": "zipf", "zipf_exponent": 1 });
    let replayed = replay(&[], keys, Some(4096 * 1000)).unwrap();
    let reads = replayed.arrivals.iter().filter(|arrival| arrival.request.op == Op::Read).count();
    let mut counts = [0; 1000];
    replayed.offsets().iter().for_each(|offset| counts[*offset as usize / 4096] += 1);
    let harmonic: f64 = (1..=1000).map(|rank| 1.0 / f64::from(rank)).sum();
    assert!(reads.abs_diff(30_000) < 500 && (replayed.arrivals[99_999].time.s() - 100.0).abs() < 1.0);
    assert!((f64::from(*counts.iter().max().unwrap()) * harmonic / 100_000.0 - 1.0).abs() < 0.03);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(600) })]
    #[test]
    fn a_damaged_file_is_refused_by_name_or_has_every_line_accounted_for(
        text in prop::sample::select([MSR, NATIVE].as_slice()),
        damage in prop::collection::vec((any::<prop::sample::Index>(), prop::sample::select(b",;\"#.-+e9 \n\0\xff".as_slice())), 1..4),
    ) {
        let mut bytes = text.as_bytes().to_vec();
        damage.iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = *byte);
        match replay(&[&bytes], json!({}), None) {
            Ok(replayed) => {
                let lines = bytes.split_inclusive(|&byte| byte == b'\n').count();
                prop_assert_eq!(replayed.arrivals.len() + replayed.plan.trace_info().unwrap().non_io_lines as usize, lines);
            }
            Err(message) => prop_assert!(message.contains("0.txt"), "{}", message),
        }
    }
}

#[test]
fn kv_puts_come_in_batches_at_the_rate_of_single_requests() {
    let keys = json!({ "generator": "kv", "requests": 25, "pattern": "unique", "batch": 10, "rate": 100, "arrivals": "fixed" });
    let arrivals = replay(&[], keys, None).unwrap().arrivals;
    let call_ends = arrivals.iter().enumerate().filter(|(_, put)| !put.request.flags.contains(Flags::BATCH_CONTINUES));
    assert!(call_ends.map(|(index, put)| (index, put.time.s())).eq([(9, 0.0), (19, 0.1), (24, 0.2)]));
    let mut keys: Vec<_> = arrivals.iter().map(|put| put.request.target).collect();
    assert!(!keys.is_sorted());
    keys.sort_unstable();
    assert!(keys.into_iter().eq((0..25).map(|index| spread_key(index, 25))));
}

#[test]
fn kv_shares_count_single_requests_and_latest_reads_what_was_just_put() {
    let keys = json!({ "generator": "kv", "requests": 50_000, "keys": 1000, "pattern": "latest", "preload": true, "batch": 4, "read_share": 0.5, "delete_share": 0.1 });
    let requests: Vec<_> = replay(&[], keys, None).unwrap().arrivals.iter().map(|arrival| arrival.request).collect();
    let keys_of = |op| requests.iter().filter(move |request| request.op == op).map(|request| request.target);
    assert!(keys_of(Op::Get).count().abs_diff(25_000) < 600 && keys_of(Op::Delete).count().abs_diff(5000) < 300);
    assert_eq!(keys_of(Op::Put).collect::<std::collections::BTreeSet<_>>().len(), keys_of(Op::Put).count());
    let after_put: Vec<_> = requests.windows(2).filter(|pair| (pair[0].op, pair[1].op) == (Op::Put, Op::Get)).collect();
    assert!(after_put.iter().filter(|pair| pair[0].target == pair[1].target).count() > after_put.len() / 15);
}

#[test]
fn a_cut_line_of_a_hadoop_log_is_skipped_when_asked() {
    let line = "2025-01-31 12:00:00,000 INFO clienttrace: src: /10.0.0.1:1, dest: /10.0.0.2:9866, bytes: 512, \
                op: HDFS_WRITE, cliID: c, offset: 0, srvID: s, blockid: BP-1:blk_1_1, duration(ns): 1000";
    let text = format!("{line}\n");
    let cut = format!("{text}{}\n", &line[..line.find("cliID").unwrap()]);
    assert_refused(&cut, json!({}), &["skip_malformed"]);
    let replayed = read(&cut, json!({ "skip_malformed": true }));
    assert_eq!(replayed.plan.trace_info().unwrap().skipped_lines, 1);
    assert_eq!(replayed.rows(), read(&text, json!({})).rows());
}
