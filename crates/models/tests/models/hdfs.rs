use serde_json::{Value, json};
use stacksim_core::*;

use crate::{files::*, harness::*};

fn cluster(hdfs: Value) -> Value {
    json!({ "hdfs": with(json!({ "nodes": 9, "checksums": false, "block_size": 4 * MIB }), hdfs), "ideal": {} })
}

fn written_by_instance(outcome: &Outcome, layer: &str) -> Vec<u64> {
    outcome.instances.iter().filter(|instance| instance.layer == layer).map(|node| node.incoming.write_bytes).collect()
}

fn write_ms(outcome: &Outcome) -> f64 {
    outcome.workload.latency.write.mean_s.unwrap() * 1e3
}

#[test]
fn each_replica_has_the_bytes_and_the_checksum_file_that_real_hdfs_has() {
    let outcome = Run::closed(1, cluster(json!({ "checksums": true }))).of_files(whole_file("f", 1, 100_000));
    let causes = ["forwarded", "replica", "checksum"].map(|cause| written(&outcome, "hdfs", cause));
    assert_eq!(causes, [100_000, 200_000, 3 * (7 + 4 * 196)]);
}

#[test]
fn the_first_replica_is_local_and_the_other_two_share_another_rack() {
    let steps = whole_file("f", 200, MIB).into_iter().map(|step| step.on_node(4)).collect();
    let outcome = Run::closed(1, cluster(json!({ "racks": 3 }))).of_files(steps);
    let by_node = written_by_instance(&outcome, "ideal");
    assert_eq!([by_node[4], by_node[1], by_node[7]], [200 * MIB, 0, 0]);
    assert_eq!(
        ["network_bytes", "cross_rack_bytes"].map(|name| stat(&outcome, "hdfs", name) as u64),
        [400 * MIB, 200 * MIB]
    );
}

#[test]
fn a_pipeline_costs_two_hops_each_way_and_a_fan_out_two_sends_and_one_hop() {
    let tables = cluster(json!({ "link_rate": "1 MB/s", "link_latency": "10 ms" }));
    let append = |flags| Run::closed(1, tables.clone()).of_files(vec![step(Op::Write, "log", 0, 1000).with(flags)]);
    // The client's trip to the first node and back, and a DataNode's 20 us and 1 us for the bytes.
    let client_ms = 1.0 + 20.0 + 0.021;
    assert_near(write_ms(&append(Flags::NONE)), client_ms + 2.0 * (1.0 + 10.0) + 20.0, 1e-6);
    assert_near(write_ms(&append(Flags::FAN_OUT)), client_ms + 2.0 + 10.0 + 10.0, 1e-6);
}

#[test]
fn a_long_write_goes_at_the_rate_of_one_link() {
    let outcome =
        Run::closed(1, cluster(json!({ "link_rate": "100 MB/s" }))).of_files(whole_file("f", 1, 1_000_000_000));
    assert_near(write_ms(&outcome), 10_000.0, 0.02);
}

#[test]
fn only_an_hsync_reaches_the_disks_through_a_write_back_cache() {
    let tables = json!({
        "hdfs": { "link_latency": "0 s", "checksums": false }, "cache": { "write": "back" }, "ideal": { "latency": "10 ms" },
    });
    let steps =
        vec![on(Op::Create, "log"), step(Op::Write, "log", 0, 10).doing("hflush"), on(Op::Fsync, "log").doing("hsync")];
    let latency = Run::closed(1, tables).of_files(steps).workload.latency.by_activity;
    assert!(latency["hflush"].max_s < Some(30e-6));
    assert_near(latency["hsync"].max_s.unwrap(), 0.020, 1e-6);
}

#[test]
fn a_read_crosses_the_network_only_from_a_node_without_a_copy() {
    let reads = (0..9).map(|node| step(Op::Read, "f", 0, MIB).on_node(node));
    let outcome =
        Run::closed(1, cluster(json!({}))).of_files(whole_file("f", 1, MIB).into_iter().chain(reads).collect());
    assert_eq!(
        (stat(&outcome, "hdfs", "remote_read_bytes") as u64, outcome.layers["ideal"].incoming.traffic.read_bytes),
        (6 * MIB, 9 * MIB)
    );
}

#[test]
fn deleted_files_free_their_space_and_a_full_disk_is_named() {
    let tables = json!({ "hdfs": {}, "extent-fs": {}, "ideal": { "capacity": 10 * MIB } });
    let twice = |between: Vec<Step>| [whole_file("a", 6, MIB), between, whole_file("b", 6, MIB)].concat();
    assert!(Run::closed(1, tables.clone()).try_files(twice(vec![on(Op::Delete, "a")])).is_ok());
    assert!(Run::closed(1, tables).try_files(twice(vec![])).unwrap_err().contains("hdfs[0]/extent-fs failed"));
}

#[test]
fn local_compaction_reads_and_writes_on_every_replica_without_the_network() {
    let compaction =
        [step(Op::Read, "in", 0, 8 * MIB), step(Op::Write, "out", 0, 8 * MIB)].map(|step| step.with(Flags::REWRITE));
    let steps = [whole_file("in", 8, MIB), compaction.into()].concat();
    for (is_local, network_mib, read_mib) in [(false, 32, 8), (true, 16, 24)] {
        let outcome = Run::closed(1, cluster(json!({ "local_compaction": is_local }))).of_files(steps.clone());
        let disks = outcome.layers["ideal"].incoming.traffic;
        assert_eq!(
            [stat(&outcome, "hdfs", "network_bytes") as u64, disks.read_bytes, disks.write_bytes],
            [network_mib * MIB, read_mib * MIB, 48 * MIB]
        );
    }
}

#[test]
fn six_plus_three_adds_half_and_a_short_stripe_has_whole_parity() {
    let parity = |mib| {
        written(&Run::closed(1, cluster(json!({ "ec_data": 6 }))).of_files(whole_file("f", mib, MIB)), "hdfs", "parity")
    };
    assert_eq!([parity(60), parity(1), parity(7)], [30 * MIB, 3 * MIB, 6 * MIB]);
}

fn failing(hdfs: Value) -> Value {
    cluster(with(json!({ "fail_at": "1 s", "dead_after": "10 s" }), hdfs))
}

fn write_then_read_at_ms(ms: u64, mib: u64) -> Vec<Step> {
    [whole_file("f", mib, MIB), vec![step(Op::Read, "f", 0, mib * MIB).at_ms(ms).on_node(1)]].concat()
}

#[test]
fn a_dead_nodes_blocks_are_copied_once_at_the_namenodes_pace() {
    // The writer's node has all 40 blocks. From 11 s on, 8 nodes get one each every 3 s.
    let outcome = Run::timed(failing(json!({ "recovery_blocks": 1, "recovery_streams": 8 })))
        .of_files(write_then_read_at_ms(2000, 160));
    assert!(outcome.workload.failed.is_empty());
    assert_eq!((written(&outcome, "hdfs", "recovery"), stat(&outcome, "hdfs", "lost_blocks")), (160 * MIB, 0.0));
    assert_near(stat(&outcome, "hdfs", "recovery_s"), 10.0 + 4.0 * 3.0, 0.01);
}

#[test]
fn a_lost_stripe_unit_is_read_and_rebuilt_from_six_others() {
    let outcome = Run::timed(failing(json!({ "ec_data": 6, "nodes": 10 }))).of_files(write_then_read_at_ms(2000, 24));
    let read = &outcome.layers["hdfs"].outgoing.read_bytes_by_cause;
    assert_eq!(
        [read["degraded-read"], read["recovery"], written(&outcome, "hdfs", "recovery")],
        [24 * MIB, 24 * MIB, 4 * MIB]
    );
}

#[test]
fn a_failed_disk_loses_only_its_own_blocks() {
    let mut tables = failing(json!({ "fail_disk": 2 }));
    tables = json!({ "hdfs": tables["hdfs"], "volumes": { "count": 4 }, "ideal": {} });
    let outcome = Run::timed(tables).of_files(write_then_read_at_ms(2000, 160));
    assert_eq!((written(&outcome, "hdfs", "recovery"), outcome.workload.failed.len()), (40 * MIB, 0));
}

#[test]
fn the_only_copy_is_lost_for_good() {
    let outcome = Run::timed(failing(json!({ "replicas": 1 }))).of_files(write_then_read_at_ms(2000, 8));
    assert_eq!((stat(&outcome, "hdfs", "lost_blocks"), outcome.workload.failed[&Status::IoError]), (2.0, 1));
}

#[test]
fn recovery_slows_the_reads_that_share_its_disks() {
    let read_ms = |idle_data: &str| {
        let hdfs = json!({ "nodes": 4, "fail_at": "1 s", "dead_after": "0 s", "fail_node": 3, "idle_data": idle_data });
        let reads = (0..600).map(|index| step(Op::Read, "old", 0, 4096).at_ms(100 * index));
        let tables = json!({ "hdfs": hdfs, "ideal": { "latency": "1 ms", "parallelism": 1, "bandwidth": "100 MB/s" } });
        mean_ms(&Run::timed(tables).of_files(reads.collect()))
    };
    assert!(read_ms("20 GB") > 5.0 * read_ms("0 B"));
}

#[test]
fn volumes_deal_files_out_in_turn() {
    let steps = (1..=6).flat_map(|file| whole_file(&format!("f{file}"), 1, file)).collect();
    let outcome = Run::closed(1, json!({ "volumes": { "count": 3 }, "ideal": {} })).of_files(steps);
    assert_eq!(written_by_instance(&outcome, "ideal"), [1 + 4, 2 + 5, 3 + 6]);
}

#[test]
fn combined_logs_have_a_disk_to_themselves_and_need_no_seeks() {
    let run = |is_combined: bool| {
        let disk = json!({ "write_back": false, "capacity": "1 GB" });
        let appends =
            (0..3000).map(|index| step(Op::Write, &format!("log{}", index % 30), index / 30 * 64 * KIB, 64 * KIB));
        let creates = (0..30).map(|log| on(Op::Create, &format!("log{log}")));
        let tables =
            json!({ "volumes": { "count": 2, "combined_logging": is_combined }, "extent-fs": {}, "hdd": disk });
        Run::closed(4, tables).of_files(creates.chain(appends).chain(whole_file("f", 1, MIB)).collect())
    };
    let (apart, combined) = (run(false), run(true));
    assert_eq!(written_by_instance(&combined, "hdd"), [3000 * 64 * KIB, MIB]);
    assert!(combined.elapsed_s < apart.elapsed_s / 3.0, "{} {}", combined.elapsed_s, apart.elapsed_s);
}

#[test]
fn extent_fs_rounds_small_appends_out_to_blocks() {
    // Of 100 appends of 1,000 bytes, 24 cross into a second block.
    let outcome = Run::closed(1, json!({ "extent-fs": {}, "ideal": {} })).of_files(whole_file("f", 100, 1000));
    assert_eq!(outcome.media_write_bytes, 124 * 4096);
}

#[test]
fn a_last_stripe_gets_its_parity_without_a_close() {
    let tables = json!({ "hdfs": { "nodes": 9, "ec_data": 6, "checksums": false }, "ideal": {} });
    assert_eq!(Run::closed(1, tables).of_files(vec![step(Op::Write, "a", 0, 4096)]).media_write_bytes, 4 * 4096);
}

#[test]
fn a_file_that_is_written_after_its_close_reserves_nothing() {
    let tables = json!({ "cache": { "write": "back" }, "extent-fs": {}, "ideal": {} });
    let outcome =
        Run::closed(1, tables).of_files([whole_file("a", 1, 64 * KIB), whole_file("b", 1, 64 * KIB)].concat());
    assert_eq!(stat(&outcome, "extent-fs", "used_bytes"), (128 * KIB) as f64);
}
