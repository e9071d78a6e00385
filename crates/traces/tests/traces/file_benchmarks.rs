//! The generators of file benchmarks.

use serde_json::{Value, json};
use stacksim_core::*;
use stacksim_workloads::WorkloadPlan;

use crate::harness::replay;

/// The requests after the warm-up, and the depth of the deepest object.
fn measured(table: Value) -> (Vec<Request>, usize) {
    let plan = WorkloadPlan::new(table.as_object().unwrap(), &|_| Default::default()).unwrap();
    let (mut objects, mut chains, mut workload) = (Objects::default(), Chains::default(), plan.start(1));
    let all: Vec<_> = std::iter::from_fn(|| workload.next_arrival(&mut objects, &mut chains).unwrap())
        .map(|arrival| arrival.request)
        .collect();
    assert!(plan.requests().is_none_or(|count| count == all.len() as u64));
    let is_filebench = table.get("loops").is_some();
    assert_eq!(all.last().unwrap().op == Op::Control(Control::Sync), !is_filebench);
    let depth = |id| {
        std::iter::successors(Some(id), |&id| Some(objects.get(id)?.parent))
            .take_while(|&id| id != ObjectId::ROOT)
            .count()
    };
    let WarmUp::Requests(warm_up) = plan.warm_up(1) else { panic!() };
    let last_of_set_up = if is_filebench { Control::Sync } else { Control::DropCaches };
    assert!(
        warm_up == 0 || table["generator"] == "postmark" || all[warm_up as usize - 1].op == Op::Control(last_of_set_up)
    );
    (all[warm_up as usize..].into(), all.iter().map(|request| depth(request.object())).max().unwrap())
}

fn count(requests: &[Request], op: Op) -> usize {
    requests.iter().filter(|request| request.op == op).count()
}

#[test]
fn each_directory_is_made_listed_or_removed_once() {
    for order in ["depth-first", "breadth-first", "random"] {
        for (generator, op) in
            [("makedirs", Op::Mkdir), ("listdirs", Op::List), ("tardirs", Op::List), ("removedirs", Op::Delete)]
        {
            let (requests, depth) = measured(json!({ "generator": generator, "directories": 5000, "order": order }));
            assert_eq!((count(&requests, op), depth), (5000, 11));
        }
    }
    assert_eq!(count(&measured(json!({ "generator": "makedirs", "directories": 1, "shape": "even" })).0, Op::Mkdir), 1);
}

/// A width with a mean of 5 is rounded up to about 5.5, so there is one interior directory for each 4.5 leaves.
#[test]
fn filebench_counts_only_the_leaves() {
    let requests = measured(json!({ "generator": "makedirs", "directories": 78_125, "levels": 7 })).0;
    let interior = count(&requests, Op::Mkdir) - 78_125;
    assert!((interior as f64 * 4.5 / 78_125.0 - 1.0).abs() < 0.03, "{interior}");
}

#[test]
fn each_file_is_made_read_or_removed_once() {
    let run = |generator: &str| measured(json!({ "generator": generator, "files": 3000 })).0;
    let directories = count(&run("createfiles"), Op::Mkdir);
    assert_eq!([count(&run("createfiles"), Op::Write), count(&run("tarfiles"), Op::Read)], [3000; 2]);
    assert_eq!(
        [count(&run("findfiles"), Op::List), count(&run("removefiles"), Op::Delete)],
        [directories, directories + 3000]
    );
}

#[test]
fn the_file_server_moves_the_articles_bytes() {
    let requests = measured(json!({ "generator": "postmark" })).0;
    let gib = |op| {
        requests.iter().filter(|request| request.op == op).map(|request| request.length).sum::<u64>() as f64
            / f64::from(1 << 30)
    };
    assert!(
        (gib(Op::Write) / 37.89 - 1.0).abs() < 0.03 && (gib(Op::Read) / 31.54 - 1.0).abs() < 0.03,
        "{} {}",
        gib(Op::Write),
        gib(Op::Read)
    );
    assert_eq!([Op::Mkdir, Op::Control(Control::Sync)].map(|op| count(&requests, op)), [0, 2]);
    assert!((count(&requests, Op::Create) - count(&requests, Op::Delete)).abs_diff(10_000) < 1000);
}

#[test]
fn each_of_filebenchs_loops_has_its_personalitys_operations() {
    let cases = [
        ("fileserver", [1, 1, 0, 3]),
        ("webproxy", [1, 1, 0, 6]),
        ("webserver", [0, 0, 0, 10]),
        ("varmail", [1, 1, 2, 3]),
    ];
    for (generator, each_loop) in cases {
        let requests = measured(json!({ "generator": generator, "files": 500, "loops": 300 })).0;
        assert_eq!(
            [Op::Create, Op::Delete, Op::Fsync, Op::Close].map(|op| count(&requests, op)),
            each_loop.map(|ops| 300 * ops)
        );
    }
}

#[test]
fn each_round_clones_writes_and_reads_every_file() {
    let requests = measured(json!({ "generator": "clones", "rounds": 3 })).0;
    assert_eq!([Op::Clone, Op::Write, Op::Read].map(|op| count(&requests, op)), [3 * 64, 3 * 64, 4 * 64 * 32]);
}

#[test]
fn a_cold_lookup_drops_the_caches_first() {
    let keys = json!({ "generator": "lookups", "requests": 2, "open": true, "cold": true });
    let ops = Vec::from_iter(replay(&[], keys, None).unwrap().rows().iter().map(|row| row.1));
    assert_eq!(ops, [Op::Control(Control::DropCaches), Op::Stat, Op::Close].repeat(2));
}

#[test]
fn streams_take_turns_and_a_stride_leaves_gaps_for_the_next_pass() {
    let keys = json!({ "generator": "synthetic", "pattern": "sequential", "requests": 8, "size": 1, "span": 8, "streams": 2, "stride": 2 });
    assert_eq!(replay(&[], keys, None).unwrap().offsets(), [0, 4, 2, 6, 1, 5, 3, 7]);
}

#[test]
fn a_repositorys_commits_become_pulls() {
    let folder = tempfile::tempdir().unwrap();
    let history = "git init -q; commit() { git add -A; git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m a; }
        mkdir d; printf 12345 > 'd/é x'; printf 1 > b; commit
        printf 123 > b; commit; commit
        rm -r d; printf 12 > d; commit";
    assert!(std::process::Command::new("sh").args(["-ec", history]).current_dir(&folder).status().unwrap().success());
    let changes = |skip: u32| {
        let keys = json!({ "generator": "git", "repository": folder.path(), "skip": skip });
        let rows = replay(&[], keys, None).unwrap().file_rows();
        Vec::from_iter(rows.into_iter().filter(|row| row.starts_with("write") || row.starts_with("delete"))).join(", ")
    };
    // The first and the last tree are copied for a fresh scan.
    let copy = |writes: &str, deletes: &str| format!("{writes}, {writes}, {deletes}, delete copy");
    let first = copy("write b 0+1, write é x 0+5", "delete b, delete é x, delete d");
    let pulls = "delete b, write b 0+3, delete é x, delete d, write d 0+2";
    assert_eq!(changes(0), format!("{first}, {pulls}, write b 0+3, write d 0+2, delete b, delete d, delete copy"));
    assert_eq!(changes(3), copy("write b 0+3, write d 0+2", "delete b, delete d"));
    let refusal = replay(&[], json!({ "generator": "git", "repository": "absent" }), None).err().unwrap();
    assert!(refusal.contains("repository") && refusal.contains("absent"), "{refusal}");
}
