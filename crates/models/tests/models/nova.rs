use serde_json::{Value, json};
use stacksim_core::*;

use crate::{files::*, harness::*};

fn run(keys: Value, steps: Vec<Step>) -> Outcome {
    Run::closed(1, json!({ "nova": keys, "ideal": { "latency": "1 us", "capacity": 64 * MIB } })).of_files(steps)
}

fn pages(numbers: impl Iterator<Item = u64>) -> Vec<Step> {
    [on(Op::Create, "a")].into_iter().chain(numbers.map(|page| step(Op::Write, "a", page * 4096, 4096))).collect()
}

#[test]
fn only_a_change_of_two_inodes_is_journaled() {
    // The create writes its inode, a name, two records, two journal pointers and two tails. The write, an entry and a tail.
    let outcome = run(json!({}), pages(0..1));
    let bytes = ["forwarded", "log", "journal", "metadata"].map(|cause| written(&outcome, "nova", cause));
    assert_eq!(bytes, [4096, 2 * 64, 2 * 16 + 2 * 8, 128 + 3 * 8]);
}

#[test]
fn a_small_write_copies_its_page() {
    let outcome = run(json!({}), vec![step(Op::Write, "old", 1000, 100)]);
    assert_eq!(
        (outcome.layers["nova"].outgoing.traffic.read_bytes, written(&outcome, "nova", "forwarded")),
        (3996, 4096)
    );
}

#[test]
fn fast_cleaning_alone_keeps_the_log_of_an_overwritten_page_short() {
    let outcome = run(json!({}), pages((0..6300).map(|_| 0)));
    assert_eq!(stat(&outcome, "nova", "thoroughly_cleaned_pages"), 0.0);
    // The file's log has taken 100 pages, and its directory's one.
    assert_eq!(stat(&outcome, "nova", "fast_cleaned_pages") + stat(&outcome, "nova", "log_pages"), 101.0);
    assert!(stat(&outcome, "nova", "log_pages") <= 4.0);
}

#[test]
fn thorough_cleaning_packs_entries_that_stay_live() {
    // Three entries of every log page stay live, so no page dies, and 300 of them need five pages.
    let outcome = run(json!({}), pages((0..6300).map(|index| if index % 21 == 0 { 1 + index } else { 0 })));
    assert_eq!(stat(&outcome, "nova", "fast_cleaned_pages"), 0.0);
    assert_eq!(stat(&outcome, "nova", "thoroughly_cleaned_pages") + stat(&outcome, "nova", "log_pages"), 101.0);
    assert!(stat(&outcome, "nova", "log_pages") <= 15.0);
}

#[test]
fn recovery_reads_every_inode_and_log_entry() {
    // Two inodes, a name and 50 writes, and then 1 ms for the free lists.
    let mount_s = |cpus: u32| {
        let keys = json!({ "remount": "crash", "cpus": cpus, "rebuild_rate": "64000 MiB/s" });
        stat(&run(keys, pages(0..50)), "nova", "mount_s")
    };
    assert_near(mount_s(1), 53e-6 + 1e-3, 1e-9);
    assert_near(mount_s(2), 51e-6 + 1e-3, 1e-9);
}
