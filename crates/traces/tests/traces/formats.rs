//! Each format's sample in `tests/samples`, read by hand; then saved in other ways, and damaged.

use std::io::Write;

use proptest::{prelude::*, sample::Index};
use serde_json::{Value, json};
use stacksim_core::*;

use crate::harness::*;

const BLOCK_FORMATS: [&str; 15] = [
    "native", "msr", "spc", "blkparse", "blktrace", "fio", "alibaba", "tencent", "systor", "fiu", "mqsim", "disksim",
    "csv", "ftrace", "biosnoop",
];
const BINARY_FORMATS: [&str; 4] = ["blktrace", "rocksdb", "oracle-general", "sstrace"];

fn keys(format: &str) -> Value {
    let layout = json!({
        "time": "when_ms", "time_unit": "ms", "op": 2, "read": "rd", "write": "wr", "skip": "barrier",
        "offset": "lba", "offset_unit": "sector", "size": "sectors", "size_unit": 512,
    });
    if format == "csv" { json!({"csv": layout}) } else { json!({}) }
}

fn read_sample(format: &str) -> Replayed {
    let replayed = replay(&[&sample(format)], keys(format), None).unwrap();
    assert_eq!(replayed.plan.trace_info().unwrap().format, format);
    replayed
}

/// Hadoop's logs have tests of their own.
fn formats() -> Vec<&'static str> {
    stacksim_traces::format_names().into_iter().filter(|&format| format != "hdfs").collect()
}

#[test]
fn each_block_format_is_found_and_has_its_own_units() {
    // The binary sample was written by version 1, and must open for good.
    for format in BLOCK_FORMATS.into_iter().chain(["sstrace"]) {
        assert_eq!(
            read_sample(format).rows(),
            [(0, Op::Read, 4096, 512), (2_000_000_000, Op::Write, 8192, 1024)],
            "{format}"
        );
    }
}

#[test]
fn each_file_format_gives_its_requests() {
    for (format, expected) in [
        ("thesios", &["read a1 4096+512", "write b2 0+1024"][..]),
        ("tectonic", &["read 77 4096+512", "read 77 4096+512", "write 78 0+1024"]),
        ("baleen", &["read 77 4096+512", "write 78 0+1024"]),
        ("swim", &["read job0 0+512", "create job1", "write job1 0+1024", "close job1"]),
        (
            "strace",
            &[
                "create log",
                "write log 0+1000",
                "write log 1000+24",
                "fsync log",
                "stat old",
                "read old 4096+512",
                "close log",
            ],
        ),
        ("apitrace", &["create log", "write log 0+1024", "fsync log", "stat old", "read old 4096+512", "close log"]),
        ("audit", &["mkdir t", "create a b", "list t"]),
    ] {
        let replayed = read_sample(format);
        assert_eq!(replayed.file_rows(), expected, "{format}");
        assert_eq!(replayed.plan.trace_info().unwrap().duration_s, Some(2.0), "{format}");
    }
}

#[test]
fn a_caches_keys_count_at_their_stated_size_and_twitters_may_hold_commas() {
    for format in ["twitter", "cachelib"] {
        assert_eq!(read_sample(format).rows(), [(0, Op::Get, 0, 512), (2_000_000_000, Op::Put, 0, 1024)], "{format}");
    }
}

#[test]
fn objects_get_whole_pages_of_their_own() {
    assert_eq!(read_sample("oracle-general").offsets(), [0, 4096, 0]);
}

#[test]
fn whole_seconds_are_spread_after_sorting() {
    let volume = |volume| format!("1538323199,8,8,0,{volume}\n1538323200,8,8,0,{volume}\n");
    let replayed = read(&(volume(1) + &volume(2)), json!({"sort": true}));
    assert_eq!(replayed.rows().iter().map(|row| row.0 / 1_000_000).collect::<Vec<_>>(), [0, 500, 1000, 1500]);
    assert!(replayed.plan.warnings().iter().any(|warning| warning.contains("spread evenly")));
}

#[test]
fn whole_seconds_are_spread() {
    let rows = read(&"1538323199,8,8,0,1\n".repeat(4), json!({})).rows();
    assert_eq!(rows.iter().map(|row| row.0 / 1_000_000).collect::<Vec<_>>(), [0, 250, 500, 750]);
}

#[test]
fn a_second_fio_run_follows_the_first() {
    let run = "fio version 3 iolog\n0 f read 0 512\n1000 f sync 77 0\n";
    let rows = read(&run.repeat(2), json!({})).rows();
    assert_eq!(rows[1..], [(1_000_000, Op::Flush, 0, 0), (1_000_000, Op::Read, 0, 512), (2_000_000, Op::Flush, 0, 0)]);
}

#[test]
fn a_processors_files_are_merged_and_may_be_empty_or_big_endian() {
    let whole = sample("blktrace");
    let mut swapped = whole[96..].to_vec();
    [0..4, 4..8, 8..16, 16..24, 24..28, 28..32, 32..36, 36..40].into_iter().for_each(|field| swapped[field].reverse());
    let merged = replay(&[&swapped, b"", &whole[..96]], json!({}), None).unwrap();
    assert_eq!(merged.rows(), read_sample("blktrace").rows());
    assert_eq!(replay(&[&whole], json!({"events": "issued"}), None).unwrap().rows().len(), 1);
}

#[test]
fn rows_that_fit_two_formats_are_refused_with_both_names() {
    let text = "10 0 8 8 1\n20 0 16 8 0\n";
    assert_refused(text, json!({}), &["mqsim and disksim", "--format"]);
    let gap_ns = |format| read(text, json!({"format": format})).rows()[1].0;
    assert_eq!((gap_ns("mqsim"), gap_ns("disksim")), (10, 10_000_000));
}

#[test]
fn a_row_of_totals_is_not_a_job() {
    let job = "job0\t1\t1\t512\t0\t0\n";
    let with_totals = read(&format!("{job}Total\t1\t1\t512\t0\t0\n"), json!({"format": "swim"}));
    assert_eq!(with_totals.file_rows(), ["read job0 0+512"]);
}

#[test]
fn malformed_lines_are_skipped_only_when_asked_and_then_counted() {
    let text = "0,8,512,R,0.5\n0,8,512,R,0.6\n0,x,512,R,0.7\n0,8,512,R,0.8\n";
    assert_refused(text, json!({}), &["line 3", "skip_malformed"]);
    let replayed = read(text, json!({"skip_malformed": true}));
    assert_eq!((replayed.arrivals.len(), replayed.plan.trace_info().unwrap().skipped_lines), (3, 1));
}

#[test]
fn every_text_format_may_be_saved_as_windows_saves_it() {
    for format in formats().into_iter().filter(|format| !BINARY_FORMATS.contains(format)) {
        let text =
            format!("\u{feff}# a comment\n{}", String::from_utf8(sample(format)).unwrap()).replace('\n', "\r\n\r\n");
        for form in [text.encode_utf16().flat_map(u16::to_be_bytes).collect(), text.into_bytes()] {
            assert_eq!(replay(&[&form], keys(format), None).unwrap().rows(), read_sample(format).rows(), "{format}");
        }
    }
}

#[test]
fn a_rocksdb_query_trace_has_what_its_program_asked_for() {
    // RocksDB 11.8.1 wrote the sample, and the counts are those of the program that drove it.
    let requests = Vec::from_iter(read_sample("rocksdb").arrivals.iter().map(|arrival| arrival.request));
    let of = |op: Op| requests.iter().filter(move |request| request.op == op);
    assert_eq!([Op::Get, Op::Put, Op::Delete, Op::Scan].map(|op| of(op).count()), [8, 7, 4, 1]);
    let in_second_family = of(Op::Put).filter(|put| put.family() == Some(1));
    assert_eq!(in_second_family.map(|put| put.length - put.key_bytes()).sum::<u64>(), 180);
}

#[test]
fn a_compressed_file_is_read_whole_or_refused() {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, contents) in [("set/README", b"About these".to_vec()), ("set/1.csv", sample("spc"))] {
        let mut header = tar::Header::new_gnu();
        header.set_size(contents.len() as u64);
        archive.append_data(&mut header, name, &contents[..]).unwrap();
    }
    for plain in [sample("spc"), archive.into_inner().unwrap()] {
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        let mut bzip2 = bzip2::write::BzEncoder::new(Vec::new(), Default::default());
        gzip.write_all(&plain).and(bzip2.write_all(&plain)).unwrap();
        for packed in [
            gzip.finish().unwrap(),
            bzip2.finish().unwrap(),
            zstd::encode_all(&plain[..], 0).unwrap(),
            sample("spc.xz"),
        ] {
            assert_eq!(replay(&[&packed], json!({}), None).unwrap().rows(), read_sample("spc").rows());
            assert!(replay(&[&packed[..packed.len() - 3]], json!({}), None).is_err());
        }
    }
}

#[test]
fn a_ycsb_file_sets_the_generators_keys_unless_they_are_given() {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/ycsb");
    let generated = replay(&[], json!({"generator": "kv", "ycsb": file, "keys": 77}), None).unwrap();
    let table = generated.plan.resolved_table();
    let values =
        ["requests", "keys", "read_share", "pattern", "value_size", "update_size"].map(|key| table[key].clone());
    assert_eq!(values, [json!(4000), json!(77), json!(0.5), json!("zipf"), json!(1000), json!(100)]);
}

fn damaged(format: &str, damage: &[(Index, u8)], cut: Option<Index>) -> Vec<u8> {
    let mut bytes = sample(format);
    damage.iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = *byte);
    bytes.truncate(cut.map_or(usize::MAX, |cut| cut.index(bytes.len())));
    bytes
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(100) })]
    #[test]
    fn every_parser_refuses_damage_by_name_or_replays_what_it_counted(
        damage in prop::collection::vec((any::<Index>(), prop::sample::select(b",;\"#.-+e90 \t(<=\n\0\xff".as_slice())), 0..4),
        cut in any::<Option<Index>>(),
    ) {
        for format in formats() {
            let bytes = damaged(format, &damage, cut);
            match replay(&[&bytes], keys(format), None) {
                Ok(replayed) => {
                    prop_assert_eq!(replayed.arrivals.len() as u64, replayed.plan.trace_info().unwrap().requests);
                    prop_assert!(!replayed.arrivals.is_empty() && replayed.arrivals.is_sorted_by_key(|arrival| arrival.time));
                    prop_assert!(format != "sstrace" || bytes == sample(format), "the checksum must notice");
                }
                Err(message) => prop_assert!(message.contains("0.txt"), "{}", message),
            }
        }
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("workload"), damaged("ycsb", &damage, cut)).unwrap();
        if let Err(message) = replay(&[], json!({"generator": "kv", "ycsb": folder.path().join("workload")}), None) {
            prop_assert!(message.contains("workload") || message.contains("must"), "{}", message);
        }
    }
}
