//! Files as people have them.

use serde_json::{Value, json};

use crate::program::{Folder, assert_has, figure, run_in};

fn info(text: &str) -> Value {
    let folder = Folder::with_scenario("");
    folder.write("trace", text);
    folder.json(&["trace", "info", "trace"])
}

fn refusal(text: &str) -> String {
    let folder = Folder::with_scenario("");
    folder.write("trace", text);
    folder.stacksim(2, &["trace", "info", "trace"]).1
}

#[test]
fn each_has_the_totals_that_it_holds() {
    let perf = "  my app 12 [000] 5.000001: block:block_rq_issue: 8,0 RA 8192 () 64 + 16 [my app]\n\
                swapper 0 [000] 5.000900: block:block_rq_complete: 8,0 RA () 64 + 16 [0]\n\
                swapper 0 [000] 5.001000: sched:sched_switch: a => b\n\
                jbd2 7 [001] 6.000001: block:block_rq_issue: 8,0 FF 0 () 18446744073709551615 + 0 [jbd2]\n\
                jbd2 7 [001] 7.000001: block:block_rq_issue: 8,0 WS 4096 () 8 + 8 be,0,4 [jbd2]\n";
    let biosnoop =
        "TIME(s) COMM PID DISK T SECTOR BYTES LAT(ms)\n0.0 a 1 sda R 64 8192 0.5\n2.0 Web Content 1 sda W 8 4096 0.5\n";
    for (text, format, totals, duration_s) in [
        (perf, "ftrace", [1, 8192, 4096], json!(2.0)),
        (biosnoop, "biosnoop", [1, 8192, 4096], json!(2.0)),
        ("key,op,size,op_count,key_size\na,SET,90,2,10\na,GET,90,3,10\n", "cachelib", [3, 300, 200], Value::Null),
        (
            "op_time,key,key_size,op,op_count,size,cache_hits,ttl\n1660000000,a,10,GET,1,90,1,0\n1660000002,a,10,SET,1,90,0,0\n",
            "cachelib",
            [1, 100, 100],
            json!(2.0),
        ),
        ("time,offset,size\n0,0,4096\n2,8192,4096\n", "native", [2, 8192, 0], json!(2.0)),
        (
            "time,op,offset,size\n2026-03-01T10:00:00+01:00,R,0,512\n2026-03-01 09:00:02Z,w,0,512\n",
            "native",
            [1, 512, 512],
            json!(2.0),
        ),
        (
            "time,op,offset,size\n1772359200000,read,0,512\n1772359202000,write,0,512\n",
            "native",
            [1, 512, 512],
            json!(2.0),
        ),
        (
            "job0\t1\t1\t21000000000000\t0\t5\njob1\t3\t2\t0\t0\t5\nTotal:\t4\t3\t21000000000000\t0\t10\n",
            "swim",
            [2, 21_000_000_000_000u64, 10],
            json!(2.0),
        ),
    ] {
        let info = info(text);
        let found = ["format", "reads", "read_bytes", "write_bytes", "duration_s"].map(|field| info[field].clone());
        assert_eq!(found, [json!(format), json!(totals[0]), json!(totals[1]), json!(totals[2]), duration_s], "{text}");
    }
}

#[test]
fn a_refusal_names_sectors_and_offers_skipping_only_if_something_would_be_left() {
    assert_has(&refusal("time,op,offset,size\n0,read,64,8\n1,write,72,16\n2,read,8,256\n"), &["sectors"]);
    assert_has(&refusal("when,kind,lba,length\n0,in,641,8\n1,out,721,16\n2,in,81,256\n"), &["look like sectors"]);
    assert!(!refusal("op,offset,size\nin,0,4096\nout,0,4096\n").contains("skip_malformed"));
    assert_has(&refusal("op,offset,size\nin,0,4096\nread,0,4096\n"), &["skip_malformed"]);
}

#[test]
fn ycsbs_hot_keys_get_their_share_of_the_reads() {
    let folder = Folder::with_scenario(
        "stack = ['rocksdb', 'ideal']\nworkload = { generator = 'kv', ycsb = 'w', warmup = 0 }\nlayers.rocksdb.block_cache = '1 GiB'",
    );
    for (distribution, rows) in [
        // All 100 hot rows, and 1,000 draws among 9,900 others.
        ("hotspot\nhotspotdatafraction=0.01\nhotspotopnfraction=0.9", 100.0 + 951.0),
        // With a mean of m = 100 / ln 20, n draws find about m (ln(n / m) + 0.577) rows.
        ("exponential\nexponential.frac=0.01", 33.4 * (5.70 + 0.577)),
    ] {
        folder.write("w", format!("recordcount=10000\noperationcount=10000\nfieldlength=500\nreadproportion=1\nupdateproportion=0\nrequestdistribution={distribution}"));
        let reads = figure(&run_in(&folder, &[]), "layers.ideal.in.reads");
        assert!((reads / rows - 1.0).abs() < 0.1, "{reads}");
    }
}
