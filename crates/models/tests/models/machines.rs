//! Cores, links, and a machine that stops.

use serde_json::{Value, json};
use stacksim_core::{random::mix, *};

use crate::{files::on, harness::*, hbase::keyed};

fn on_machines(mut run: Run, machine: Value) -> Run {
    run.demand.machine = serde_json::from_value(machine).unwrap();
    run
}

fn machines(outcome: &Outcome) -> &MachinesOutcome {
    outcome.machines.as_ref().unwrap()
}

fn store(run: Run) -> Run {
    let mut run = run.taking(Interface::KeyValue);
    run.demand.preload = Some(Preload { rows: 1000, key_bytes: 16, value_bytes: 984 });
    run
}

fn rows(count: u64, op_of: fn(u64) -> Op) -> Vec<Arrival> {
    (0..count).map(|index| keyed(op_of(index), spread_key(mix(index) % 1000, 1000), 16, 984)).collect()
}

fn every_10_ms(arrivals: Vec<Arrival>) -> Vec<Arrival> {
    (0..).zip(arrivals).map(|(index, arrival)| at_ms(10 * index, arrival)).collect()
}

fn gets_and_puts(index: u64) -> Op {
    [Op::Get, Op::Put][index as usize % 2]
}

#[test]
fn names_in_one_directory_are_made_in_turn_however_many_cores_there_are() {
    for model in ["ext4", "xfs", "cow-fs", "betrfs", "nova"] {
        let whole_ms = |directories: u64| {
            let makings = (0..directories).map(|number| on(Op::Mkdir, &format!("dir{number}")));
            let creates =
                (0..8).map(|number| on(Op::Create, &format!("dir{}/f{number}", number % directories)).at_ms(100));
            let tables = json!({ model: { "cpu_time": "1 ms" }, "ideal": { "capacity": "32 GiB" } });
            max_ms(&Run::timed(tables).after(directories).of_files(makings.chain(creates).collect())).round()
        };
        assert_eq!([1, 2, 8].map(whole_ms), [8.0, 4.0, 1.0], "{model}");
    }
}

#[test]
fn throughput_is_the_cores_over_the_time_of_a_request() {
    let tables = json!({ "cache": { "cpu_time": "1 ms", "cpu_rate": "4096 kB/s" }, "ideal": {} });
    for cores in [1, 4] {
        let run = on_machines(Run::closed(16, tables.clone()), json!({ "cores": cores }));
        let outcome = run.of(vec![request(Op::Read, 0, 4096); 2000]);
        assert_near(outcome.elapsed_s, 2000.0 * 0.002 / f64::from(cores), 1e-6);
        assert_near(machines(&outcome).busy_cores_by_layer["cache"], cores.into(), 1e-6);
        assert_eq!(machines(&outcome).bottleneck, Some(Resource::Cores));
        assert_near(outcome.workload.time_by_layer.all["cache"] * 1e3, mean_ms(&outcome), 1e-9);
    }
}

#[test]
fn a_flush_takes_the_core_that_puts_need() {
    let tables = json!({ "rocksdb": { "write_buffer_size": "1 MB", "flush_rate": "10 MB/s" }, "ideal": {} });
    let longest_ms = |cores: u32| {
        let run = on_machines(Run::timed(tables.clone()).taking(Interface::KeyValue), json!({ "cores": cores }));
        max_ms(&run.of(every_10_ms((0..1500).map(|index| keyed(Op::Put, mix(index), 16, 984)).collect())))
    };
    assert!(longest_ms(1) > 1.0 && longest_ms(2) < 0.01, "{} and {}", longest_ms(1), longest_ms(2));
}

#[test]
fn answers_leave_at_the_rate_of_the_servers_link() {
    let run = store(Run::closed(16, json!({ "hbase": {}, "ideal": {} })));
    let outcome = on_machines(run, json!({ "link_rate": "1 MB/s" })).of(rows(2000, |_| Op::Get));
    assert_near(outcome.elapsed_s, 2000.0 * 1000.0 / 1e6, 0.01);
    assert_eq!(machines(&outcome).bottleneck, Some(Resource::Links));
}

#[test]
fn each_node_is_a_machine_with_a_price() {
    let run = store(Run::closed(1, json!({ "hbase": {}, "hdfs": { "nodes": 5 }, "ideal": {} })));
    let outcome = on_machines(run, json!({ "price": 100 })).of(rows(10, gets_and_puts));
    assert_eq!((machines(&outcome).count, machines(&outcome).cost_usd), (5, 500.0));
}

#[test]
fn a_stopped_region_servers_requests_wait_for_its_session_and_none_is_lost() {
    let tables = json!({ "hbase": { "session_timeout": "5 s" }, "hdfs": { "nodes": 4 }, "ideal": {} });
    let run = on_machines(store(Run::timed(tables)), json!({ "fail_at": "10 s", "fail_machine": 2 }));
    let outcome = run.of(every_10_ms(rows(2000, gets_and_puts)));
    assert_eq!((outcome.workload.requests, outcome.workload.failed.len()), (2000, 0));
    assert_near(max_ms(&outcome), 5000.0, 0.05);
    // A quarter of the requests of 5 s in 20 wait half of that on average.
    assert_near(mean_ms(&outcome), 2500.0 / 16.0, 0.2);
    // The server had logged a quarter of 500 puts.
    assert_near(written(&outcome, "hbase", "recovery") as f64, 125.0 * 1075.0, 0.2);
    assert!(stat(&outcome, "hdfs", "recovered_bytes") > 0.0);
}

#[test]
fn ceph_and_replicate_hold_requests_until_they_notice() {
    let stop = json!({ "fail_at": "1 s" });
    let ceph = Run::timed(json!({ "ceph": { "nodes": 4, "heartbeat_grace": "2 s" }, "ideal": {} }));
    let replicate = store(Run::timed(json!({ "replicate": { "failover": "2 s" }, "rocksdb": {}, "ideal": {} })));
    for (run, requests) in [(ceph, uniform(Op::Write, 500, 4096, 1 << 30)), (replicate, rows(500, gets_and_puts))] {
        let outcome = on_machines(run, stop.clone()).of(every_10_ms(requests));
        assert!(outcome.workload.failed.is_empty());
        assert_near(max_ms(&outcome), 2000.0, 0.02);
    }
}

#[test]
fn a_lone_machine_that_stops_fails_all_that_comes_later() {
    let run = on_machines(Run::timed(json!({ "cache": {}, "hdd": {} })), json!({ "fail_at": "505 ms" }));
    let outcome = run.of(every_10_ms(vec![request(Op::Read, 0, 4096); 100]));
    assert_eq!(outcome.workload.failed[&Status::IoError], 49);
}
