use proptest::prelude::*;
use serde_json::{Value, json};
use stacksim_core::*;

use crate::{files::*, harness::*, random_stacks::seeded};

const BLOCK: u64 = 4 * KIB;

fn on_ideal(ext4: Value) -> Run {
    Run::closed(1, json!({ "ext4": ext4, "ideal": { "capacity": "32 GiB" } }))
}

/// As the real runs were made: under a page cache, with a pause of 1 ms where a step says so.
fn like_linux(ext4: Value) -> Run {
    let tables = json!({
        "cache": { "size": "3 GiB", "write": "back" },
        "ext4": with(json!({ "journal_size": "1 GiB" }), ext4),
        "ideal": { "capacity": "32 GiB" },
    });
    Run { pace: Pace::Think { depth: 1 }, ..Run::closed(1, tables) }
}

fn directory(number: u64) -> String {
    if number == 0 { "dir".into() } else { format!("{}/dir{}", directory((number - 1) / 10), (number - 1) % 10) }
}

fn each_directory(op: Op, count: u64) -> Vec<Step> {
    (0..count).map(|number| on(op, &directory(number)).at_ms(1)).collect()
}

fn sync() -> Vec<Step> {
    vec![on(Op::Control(Control::Sync), "")]
}

/// Runs `steps` with cold caches, after `preparation`.
fn cold(run: Run, preparation: Vec<Step>, steps: Vec<Step>) -> Outcome {
    let preparation = [preparation, sync(), vec![on(Op::Control(Control::DropCaches), "")]].concat();
    run.after(preparation.len() as u64).of_files([preparation, steps].concat())
}

fn blocks(outcome: &Outcome, cause: &str) -> u64 {
    written(outcome, "ext4", cause) / BLOCK
}

fn read_blocks(outcome: &Outcome) -> u64 {
    outcome.layers["ext4"].outgoing.traffic.read_bytes / BLOCK
}

fn synced_appends(count: u64) -> Vec<Step> {
    let appends = (0..count).flat_map(|index| [step(Op::Write, "f", index * BLOCK, BLOCK), on(Op::Fsync, "f")]);
    [on(Op::Create, "f")].into_iter().chain(appends).collect()
}

#[test]
fn making_and_listing_directories_costs_what_it_did_on_linux() {
    let made = like_linux(json!({})).of_files([each_directory(Op::Mkdir, 50_000), sync()].concat());
    assert_near(written(&made, "ext4", "journal") as f64, 238_923_776.0, 0.02);
    assert_near(written(&made, "ext4", "metadata") as f64, 235_429_888.0, 0.06);
    assert_eq!(stat(&made, "ext4", "commits"), 11.0);
    let listed = cold(
        like_linux(json!({ "atime": "noatime" })),
        each_directory(Op::Mkdir, 50_000),
        each_directory(Op::List, 50_000),
    );
    assert_near((read_blocks(&listed) * BLOCK) as f64, 217_706_496.0, 0.002);
    assert_eq!(listed.media_write_bytes, 0);
}

#[test]
fn an_append_and_an_fsync_cost_five_journal_blocks() {
    let outcome = on_ideal(json!({})).after(3).of_files(synced_appends(101));
    assert_eq!((blocks(&outcome, "journal"), stat(&outcome, "ext4", "commits")), (500, 100.0));
}

#[test]
fn an_fsync_waits_for_the_log_a_flush_and_the_commit_block() {
    let tables = json!({ "ext4": { "cpu_time": "0 s" }, "ideal": { "latency": "1 ms" } });
    let outcome = Run::closed(1, tables).after(4).of_files(synced_appends(2));
    assert_eq!(max_ms(&outcome), 3.0);
}

#[test]
fn on_a_fast_device_a_commit_waits_for_the_journals_thread() {
    let tables = json!({ "ext4": { "cpu_time": "0 s" }, "ideal": {} });
    assert_eq!(max_ms(&Run::closed(1, tables).after(4).of_files(synced_appends(2))), 5.0 * 0.003);
}

#[test]
fn with_journaled_data_a_cache_holds_no_write_back() {
    let steps = [whole_file("a", 1, 400 * KIB), vec![on(Op::Delete, "a").at_ms(10_000)]].concat();
    let journaled_blocks = |data: &str| {
        let tables = json!({ "cache": {}, "ext4": { "data": data }, "ideal": {} });
        blocks(&Run::timed(tables).of_files(steps.clone()), "journal")
    };
    assert!(journaled_blocks("ordered") < 30 && journaled_blocks("journal") > 100);
}

/// Nothing is written back, so only the file's times keep the journal busy.
#[test]
fn a_file_that_is_written_all_the_time_is_in_a_commit_every_five_seconds() {
    let appends = (0..1000).map(|number| step(Op::Write, "log", number * 100, 100).at_ms(number * 100));
    let tables = json!({ "cache": { "dirty_expire": "1 h" }, "ext4": {}, "ideal": {} });
    let outcome = Run::timed(tables).of_files([on(Op::Create, "log")].into_iter().chain(appends).collect());
    assert!((20.0..=21.0).contains(&stat(&outcome, "ext4", "commits")));
}

#[test]
fn an_ordered_commit_waits_for_other_files_new_data() {
    let fsync_ms = |data: &str| {
        let ext4 = json!({ "data": data, "journal": ["log"] });
        let tables = json!({ "ext4": ext4, "log": { "model": "ideal" }, "hdd": { "write_back": false } });
        let steps = vec![
            on(Op::Create, "big"),
            step(Op::Write, "big", 0, 285_000_000).at_ms(1000),
            on(Op::Create, "f").at_ms(1001),
            on(Op::Fsync, "f").at_ms(1002).doing("fsync"),
        ];
        let outcome = Run::timed(tables).of_files(steps);
        assert_eq!(written(&outcome, "ext4", "journal"), 0, "the journal is on its own device");
        outcome.workload.latency.by_activity["fsync"].max_s.unwrap() * 1e3
    };
    assert!(fsync_ms("ordered") > 990.0 && fsync_ms("writeback") < 10.0);
}

#[test]
fn journaled_data_is_written_twice() {
    let outcome = on_ideal(json!({ "data": "journal" })).of_files(whole_file("f", 10, MIB));
    assert_eq!(blocks(&outcome, "forwarded"), 2560);
    assert_near(blocks(&outcome, "journal") as f64, 2560.0, 0.01);
}

#[test]
fn delayed_allocation_journals_an_inode_twice_and_a_short_lived_file_never_reaches_the_disk() {
    let files = || (0..1600).flat_map(|file| whole_file(&format!("dir/f{file}"), 1, BLOCK));
    let pause = on(Op::Stat, "dir").at_ms(6000);
    let kept = like_linux(json!({})).of_files(files().chain([pause]).chain(sync()).collect());
    assert_eq!(blocks(&kept, "forwarded"), 1600);
    assert!((2 * 100..2 * 100 + 30).contains(&blocks(&kept, "journal")));
    let deletes = (0..1600).map(|file| on(Op::Delete, &format!("dir/f{file}")));
    assert_eq!(blocks(&like_linux(json!({})).of_files(files().chain(deletes).collect()), "forwarded"), 0);
}

#[test]
fn blocks_of_removed_directories_are_revoked_and_never_written_back() {
    let removals = each_directory(Op::Delete, 5000).into_iter().rev().collect();
    let outcome = like_linux(json!({})).of_files([each_directory(Op::Mkdir, 5000), removals].concat());
    assert!(blocks(&outcome, "journal") > 5000 && blocks(&outcome, "metadata") < 5000 / 16 + 15);
}

#[test]
fn under_relatime_only_the_first_listing_dirties_an_inode() {
    let listings = [each_directory(Op::List, 1600), sync(), each_directory(Op::List, 1600), sync()].concat();
    assert_eq!(blocks(&cold(on_ideal(json!({})), each_directory(Op::Mkdir, 1600), listings), "metadata"), 100);
}

#[test]
fn a_lookup_in_a_large_directory_reads_three_of_its_blocks() {
    let files = (0..150_000).map(|file| on(Op::Create, &format!("dir/f{file:07}"))).collect();
    let outcome = cold(on_ideal(json!({})), files, vec![on(Op::Stat, "dir/f0070000")]);
    // The root's inode and block, the directory's inode, its root, node and leaf, and the file's inode.
    assert_eq!(stat(&outcome, "ext4", "metadata_misses"), 7.0);
}

#[test]
fn a_small_metadata_cache_reads_a_tree_again() {
    let read = |cache: &str| {
        let twice = [each_directory(Op::List, 2000), each_directory(Op::List, 2000)].concat();
        read_blocks(&cold(
            on_ideal(json!({ "metadata_cache": cache, "atime": "noatime" })),
            each_directory(Op::Mkdir, 2000),
            twice,
        ))
    };
    assert_near(read("4 MiB") as f64 / read("1 GiB") as f64, 2.0, 0.01);
}

#[test]
fn a_small_journal_stalls_for_checkpoints() {
    let run = |journal_size: &str| {
        Run::closed(1, json!({ "ext4": { "journal_size": journal_size }, "hdd": {} }))
            .of_files(each_directory(Op::Mkdir, 20_000))
    };
    let (small, large) = (run("8 MiB"), run("1 GiB"));
    assert!(
        stat(&small, "ext4", "checkpoints") > 30.0 && stat(&small, "ext4", "journal_stall_s") > 0.5 * small.elapsed_s
    );
    assert_eq!([stat(&large, "ext4", "checkpoints"), stat(&large, "ext4", "journal_stall_s")], [0.0; 2]);
}

#[test]
fn lazy_metadata_is_read_from_the_journal_and_mounting_reads_its_descriptors() {
    let ext4 = json!({ "lazy": true, "remount": true, "atime": "noatime", "journal": ["log"] });
    let tables = json!({ "ext4": ext4, "log": { "model": "ideal", "latency": "1 ms" }, "ideal": {} });
    let outcome = cold(Run::closed(1, tables), each_directory(Op::Mkdir, 2540), each_directory(Op::List, 2540));
    assert_eq!(read_blocks(&outcome), 0);
    // With their inodes they take 11 descriptors, and the commit block ends the search.
    assert_eq!(stat(&outcome, "ext4", "mount_s"), 0.012);
}

#[test]
fn the_lazy_cleaner_logs_live_blocks_again_unless_they_crowd_the_journal() {
    let run = |directories| {
        on_ideal(json!({ "lazy": true, "journal_size": "16 MiB" }))
            .of_files([each_directory(Op::Mkdir, directories), synced_appends(3000)].concat())
    };
    let (roomy, crowded) = (run(1000), run(6000));
    assert!(blocks(&roomy, "metadata") == 0 && stat(&roomy, "ext4", "relogged_bytes") > 4.0 * 1000.0 * BLOCK as f64);
    assert!(blocks(&crowded, "metadata") > 4000 && stat(&crowded, "ext4", "mapped_blocks") < 4096.0);
}

#[test]
fn files_from_before_the_run_cost_no_writes_and_discards_follow_deletes() {
    let outcome = on_ideal(json!({ "atime": "noatime" })).of_files(vec![step(Op::Read, "dir/old", 0, OLD_BYTES)]);
    assert_eq!(
        (outcome.layers["ext4"].outgoing.read_bytes_by_cause["forwarded"], outcome.media_write_bytes),
        (OLD_BYTES, 0)
    );
    let device_requests = |discard: bool| {
        on_ideal(json!({ "discard": discard })).of_files(vec![on(Op::Delete, "old")]).layers["ideal"].latency.all.count
    };
    assert_eq!(device_requests(true), device_requests(false) + 1);
}

#[test]
fn impossible_sizes_are_refused_and_running_out_ends_the_run() {
    let error = |ext4: Value, steps| on_ideal(ext4).try_files(steps).unwrap_err();
    assert!(error(json!({ "size": "33 GiB" }), sync()).contains("ext4.size"));
    assert!(error(json!({ "size": "1 GiB", "journal_size": "2 GiB" }), sync()).contains("ext4.journal_size"));
    assert!(on_ideal(json!({ "size": "1 GiB" })).try_files(whole_file("f", 600, MIB)).is_ok());
    assert!(error(json!({ "size": "1 GiB", "initial_fill": 0.5 }), whole_file("f", 600, MIB)).contains("are full"));
    assert!(
        error(json!({ "size": "1 GiB", "inodes_per_group": 16 }), each_directory(Op::Mkdir, 200)).contains("no inode")
    );
}

proptest! {
    #![proptest_config(seeded(40))]
    #[test]
    fn the_smallest_journal_never_overflows_or_hangs(
        bursts in prop::collection::vec((0..5u8, 1..700u64), 1..12),
        mode in prop::sample::select(&[("ordered", true), ("ordered", true), ("ordered", false), ("journal", false)][..]),
        depth in 1..20u32,
    ) {
        let (mut steps, mut directories) = (Vec::new(), 0);
        for (kind, count) in bursts {
            let names = directories..directories + count;
            steps.extend(match kind {
                0 | 1 => names.map(|name| on(Op::Mkdir, &format!("dir/dir{name}"))).inspect(|_| directories += 1).collect(),
                2 => (0..count.min(directories)).map(|_| { directories -= 1; on(Op::Delete, &format!("dir/dir{directories}")) }).collect(),
                3 => synced_appends(count / 2),
                _ => sync(),
            });
        }
        steps.extend(sync());
        let ext4 = json!({ "size": "1 GiB", "journal_size": "4 MiB", "metadata_cache": "256 KiB", "data": mode.0, "lazy": mode.1 });
        let outcome = Run::closed(depth, json!({ "ext4": ext4, "hdd": {} })).of_files(steps);
        prop_assert!(outcome.workload.failed.is_empty() && blocks(&outcome, "journal") + 1 >= directories.min(1));
        prop_assert!(mode.1 || blocks(&outcome, "metadata") >= directories);
    }
}
