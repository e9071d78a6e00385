//! The generators of the ext4-lazy article's benchmarks.

use serde_json::{Value, json};
use stacksim_core::*;
use stacksim_traces::WorkloadPlan;

/// The requests after the warm-up, and the depth of the deepest object.
fn measured(table: Value) -> (Vec<Request>, usize) {
    let plan = WorkloadPlan::new(table.as_object().unwrap(), &|_| Default::default()).unwrap();
    let (mut objects, mut chains, mut workload) = (Objects::default(), Chains::default(), plan.start(1));
    let all: Vec<_> = std::iter::from_fn(|| workload.next_arrival(&mut objects, &mut chains).unwrap())
        .map(|arrival| arrival.request)
        .collect();
    assert!(plan.requests().is_none_or(|count| count == all.len() as u64));
    assert_eq!(all.last().unwrap().op, Op::Control(Control::Sync));
    let depth = |id| {
        std::iter::successors(Some(id), |&id| Some(objects.get(id)?.parent))
            .take_while(|&id| id != ObjectId::ROOT)
            .count()
    };
    let WarmUp::Requests(warm_up) = plan.warm_up(1) else { panic!() };
    assert!(warm_up == 0 || all[warm_up as usize - 1].op == Op::Control(Control::DropCaches));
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
    assert_eq!(count(&measured(json!({ "generator": "makedirs", "directories": 1 })).0, Op::Mkdir), 1);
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
    assert_eq!(count(&requests, Op::Delete), count(&requests, Op::Create) + 25_000);
}
