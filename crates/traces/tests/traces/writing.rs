//! Traces that stacksim writes.

use serde_json::json;

use crate::harness::*;

#[test]
fn every_format_survives_both_native_forms() {
    for format in stacksim_traces::format_names().into_iter().filter(|format| !["hdfs", "csv"].contains(format)) {
        let (original, (files, folder)) =
            (replay(&[&sample(format)], json!({}), None).unwrap(), files_of(&sample(format)));
        for name in ["copy.csv", "copy.sstrace"] {
            files.convert(&folder.path().join(name), false).unwrap();
            let copy = replay(&[&std::fs::read(folder.path().join(name)).unwrap()], json!({}), None).unwrap();
            assert_eq!((copy.rows(), copy.file_rows()), (original.rows(), original.file_rows()), "{format} as {name}");
        }
    }
}

#[test]
fn a_generated_workload_replays_as_it_was_made() {
    for keys in [
        json!({"generator": "synthetic", "requests": 5000, "rate": 100}),
        json!({"generator": "kv", "requests": 500, "rate": 100, "batch": 5, "read_share": 0.3}),
        json!({"generator": "makedirs", "directories": 50}),
    ] {
        let (made, folder) = (replay(&[], keys, None).unwrap(), tempfile::tempdir().unwrap());
        for path in ["copy.csv", "copy.sstrace"].map(|name| folder.path().join(name)) {
            made.plan.save(1, &path).unwrap();
            let copy = replay(&[&std::fs::read(path).unwrap()], json!({}), None).unwrap();
            let from_zero = |replayed: &Replayed| {
                let rows = replayed.rows();
                Vec::from_iter(
                    rows.iter()
                        .zip(&replayed.arrivals)
                        .map(|(row, arrival)| (row.0 - rows[0].0, row.1, row.2, row.3, arrival.request.flags)),
                )
            };
            assert_eq!(from_zero(&copy), from_zero(&made));
        }
    }
}

#[test]
fn volumes_are_split_into_files_of_their_own() {
    let (files, folder) =
        files_of(b"time,op,offset,size,volume\n0,read,0,512,../a\n1,read,512,512,b\n2,read,1024,512,../a\n");
    let written = files.convert(&folder.path().join("part.csv"), true).unwrap().0;
    assert!(written.iter().all(|path| path.parent() == Some(folder.path())));
    let offsets = written.iter().map(|path| read(&std::fs::read_to_string(path).unwrap(), json!({})).offsets());
    assert_eq!(offsets.collect::<Vec<_>>(), [vec![0, 1024], vec![512]]);
}

#[test]
fn a_refused_trace_leaves_no_file() {
    let (files, folder) = files_of(b"op,offset,size\nread,0,512\nread,x,512\n");
    assert!(files.convert(&folder.path().join("copy.csv"), false).is_err());
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[test]
fn a_newer_binary_trace_is_refused() {
    let mut bytes = sample("sstrace");
    bytes[8] += 1;
    assert!(replay(&[&bytes], json!({}), None).err().unwrap().contains("its version is 2"));
}
