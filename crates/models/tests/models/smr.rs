use serde_json::{Value, json};
use stacksim_core::*;

use crate::harness::*;

const BAND: u64 = 10 * MIB;
const CAPACITY: u64 = 10_000 * BAND;

/// A track holds 1 MiB and passes in 10 ms, so a band passes in 0.1 s. Every seek takes 2 ms.
fn disk(changes: Value) -> Value {
    let keys = json!({
        "capacity": CAPACITY, "rpm": 6000, "seek_min": "2 ms", "seek_avg": "2 ms", "seek_max": "2 ms",
        "rate_outer": "100 MiB/s", "rate_inner": "100 MiB/s", "overhead": "0.1 ms", "write_back": false,
        "band_size": BAND, "persistent_cache": "100 MiB", "log_entry_min": "512 KiB", "map_save_time": "0 s",
        "clean_from": 1,
    });
    json!({ "smr": with(keys, changes) })
}

fn small_write(offset: u64) -> Arrival {
    request(Op::Write, offset, 4 * KIB)
}

fn one_write_a_band(bands: u64) -> Vec<Arrival> {
    (0..bands).map(|band| small_write(band * BAND)).collect()
}

fn figure(outcome: &Outcome, name: &str) -> f64 {
    stat(outcome, "smr", name)
}

fn by_cause(outcome: &Outcome) -> [u64; 3] {
    ["forwarded", "persistent-cache", "cleaning"].map(|cause| written(outcome, "smr", cause))
}

fn warns(outcome: &Outcome, words: &str) -> bool {
    outcome.warnings.iter().any(|warning| warning.contains(words))
}

#[test]
fn cleaning_reads_a_band_and_writes_it_twice() {
    let outcome = Run::closed(1, disk(json!({}))).of(vec![small_write(BAND + MIB / 2)]);
    assert_eq!(by_cause(&outcome), [0, 4 * KIB, 2 * BAND]);
    assert_eq!(outcome.layers["smr"].outgoing.read_bytes_by_cause["cleaning"], BAND + 4 * KIB);
    // From half a turn, the band is 5 ms away. The log, the scratch band and the band again each take a turn to reach.
    assert_near(figure(&outcome, "settle_cleaning_s"), 0.005 + 3.0 * 0.1 + 3.0 * 0.01, 1e-4);
    assert_eq!((figure(&outcome, "stalls"), outcome.layers["smr"].stats["first_stall_s"].value()), (0.0, None));
}

#[test]
fn the_disk_stalls_at_whichever_limit_comes_first() {
    for (keys, room) in [(json!({}), 200), (json!({ "map_entries": 50 }), 50)] {
        let run = Run::closed(1, disk(keys));
        let full = run.of(one_write_a_band(room));
        assert_eq!((figure(&full, "stalls"), figure(&full, "peak_cache_share")), (0.0, 1.0));
        assert!(warns(&full, "still filling") && !warns(&full, "smr stalled"));

        let over = run.of(one_write_a_band(room + 10));
        assert_eq!((figure(&over, "stalls"), figure(&over, "first_stall_s")), (10.0, full.elapsed_s));
        assert_near(figure(&over, "longest_stall_s"), 0.335, 0.03);
        assert_near(figure(&over, "forced_cleaning_s"), 3.35, 0.03);
        assert_near(figure(&over, "settle_cleaning_s"), room as f64 * 0.335, 0.03);
        assert!(warns(&over, "smr stalled"));
    }
}

#[test]
fn overwritten_data_keeps_its_room_until_the_tail_passes() {
    let run = Run::closed(1, disk(json!({})));
    let rewrites = vec![small_write(BAND); 300];
    assert_eq!(figure(&run.of(rewrites.clone()), "stalls"), 0.0);
    assert_eq!(figure(&run.of([vec![small_write(0)], rewrites].concat()), "stalls"), 1.0);
}

#[test]
fn a_stream_bypasses_the_cache_once_it_is_recognised() {
    let outcome = Run::closed(1, disk(json!({}))).of(sequential(Op::Write, 100, MIB, 0));
    assert_eq!(by_cause(&outcome), [93 * MIB, 7 * MIB, 2 * BAND]);
}

#[test]
fn a_stream_that_stops_within_a_band_leaves_it_to_clean() {
    let run = Run::closed(1, disk(json!({})));
    let writes = |length| (0..100).map(|index| request(Op::Write, 2 * index * BAND, length)).collect();
    assert_eq!(by_cause(&run.of(writes(BAND))), [100 * BAND, 0, 0]);
    let short = run.of(writes(BAND - MIB));
    assert_eq!(by_cause(&short), [900 * MIB, 0, 200 * BAND]);
    // 8 streams are open and 8 bands may wait.
    assert_eq!(figure(&short, "stalls"), 84.0);
}

#[test]
fn a_stream_supersedes_cached_data() {
    let outcome = Run::closed(1, disk(json!({}))).of(vec![small_write(MIB), request(Op::Write, 0, BAND)]);
    assert_eq!(by_cause(&outcome), [BAND, 4 * KIB, 0]);
}

/// A commit every 5 s, with `scattered` small writes after each.
fn journal(commit_mib: u64, scattered: u64) -> Vec<Arrival> {
    let mut elsewhere = uniform(Op::Write, 40 * scattered, 4 * KIB, 10 * BAND).into_iter();
    let commits = (0..40).flat_map(|commit| {
        let start = CAPACITY / 2 + commit * (commit_mib * MIB + 4 * KIB);
        let last = small_write(start + commit_mib * MIB);
        let mut requests = sequential(Op::Write, commit_mib, MIB, start);
        requests.extend([request(Op::Flush, 0, 0), Arrival { request: last.request.with(Flags::FUA), ..last }]);
        requests.extend(elsewhere.by_ref().take(scattered as usize));
        requests.into_iter().map(move |arrival| at_ms(5000 * commit, arrival))
    });
    commits.collect()
}

#[test]
fn a_busy_journal_stays_a_stream_among_scattered_writes_and_a_quiet_one_is_cached() {
    let run = Run::timed(json!({ "smr": {} }));
    assert_eq!(written(&run.of(journal(20, 500)), "smr", "forwarded"), 40 * (20 * MIB + 4 * KIB) - 7 * MIB);
    assert_eq!(written(&run.of(journal(1, 0)), "smr", "forwarded"), 0);
}

#[test]
fn reads_follow_data_into_the_cache() {
    let run = Run::closed(1, disk(json!({ "read_ahead": false }))).after(2);
    let read_ms = |written| {
        let drop_caches = request(Op::Control(Control::DropCaches), 0, 0);
        mean_ms(&run.of(vec![small_write(written), drop_caches, request(Op::Read, BAND, MIB)]))
    };
    // The log's first sector comes round half a turn after the head leaves the band, and the band half a turn later.
    assert_near(read_ms(BAND + MIB / 2) - read_ms(0), 10.0, 0.001);
}

#[test]
fn read_ahead_follows_cached_data_and_stops_where_it_ends() {
    let mut requests = vec![request(Op::Write, BAND, MIB), request(Op::Control(Control::DropCaches), 0, 0)];
    requests.extend(sequential(Op::Read, 17, 64 * KIB, BAND));
    let spaced = (0..).zip(requests).map(|(index, arrival)| at_ms(100 * index, arrival));
    assert_eq!(figure(&Run::timed(disk(json!({}))).of(spaced.collect()), "buffer_read_hits"), 15.0);
}

#[test]
fn the_cleaning_that_ends_a_set_up_is_not_the_workloads() {
    let set_up = [one_write_a_band(20), vec![request(Op::Control(Control::Settle), 0, 0)]].concat();
    let outcome = Run::closed(1, disk(json!({}))).after(21).of([set_up, vec![request(Op::Read, 0, 4 * KIB)]].concat());
    assert_eq!((figure(&outcome, "settle_cleaning_s"), figure(&outcome, "idle_cleaning_s")), (0.0, 0.0));
}

#[test]
fn idle_time_cleans_the_cache_and_a_sync_does_not() {
    let run = Run::timed(disk(json!({})));
    let ending_in = |last| run.of([one_write_a_band(20), vec![last]].concat());
    // These writes share an entry that begins at half a turn, so reaching it and leaving it take one turn together.
    let rested = ending_in(at_ms(365 * 86_400_000, request(Op::Read, 0, 4 * KIB)));
    assert_near(figure(&rested, "idle_cleaning_s"), 20.0 * 0.32, 0.01);
    assert_eq!((figure(&rested, "settle_cleaning_s"), figure(&rested, "stalls")), (0.0, 0.0));
    for op in [Op::Flush, Op::Control(Control::Sync)] {
        assert_near(figure(&ending_in(request(op, 0, 0)), "settle_cleaning_s"), 20.0 * 0.32, 0.01);
    }
}

#[test]
fn a_read_waits_for_one_step_of_idle_cleaning() {
    // Cleaning begins at 0.525 s, and its first step takes 0.115 s.
    let requests = vec![small_write(0), at_ms(540, request(Op::Read, 5 * BAND, 4 * KIB))];
    let waited_ms = max_ms(&Run::timed(disk(json!({}))).of(requests));
    assert!((100.0..115.0).contains(&waited_ms), "{waited_ms}");
}

#[test]
fn a_read_waits_for_one_band_of_a_long_stall() {
    // The oldest entry of the log holds about 30 bands, and all must be cleaned before it frees any room.
    let mut requests = one_write_a_band(31);
    requests.extend((1..=3).map(|index| at_ms(100 * index, request(Op::Write, 40 * index * BAND, 4 * MIB))));
    requests.push(at_ms(1000, request(Op::Read, CAPACITY / 2, 4 * KIB)));
    let outcome = Run::timed(disk(json!({ "persistent_cache": "12 MiB" }))).of(requests);
    assert!(figure(&outcome, "longest_stall_s") > 9.0);
    assert!(outcome.workload.latency.read.max_s.unwrap() < 0.36);
}

#[test]
fn cleaning_is_shared_by_bytes_and_the_warm_ups_share_is_left_out() {
    let writes = vec![request(Op::Write, 0, 12 * KIB), small_write(MIB)];
    assert_eq!(by_cause(&Run::closed(1, disk(json!({}))).after(1).of(writes)), [0, 4 * KIB, 2 * BAND / 4]);
}

#[test]
fn stalls_of_the_warm_up_are_left_out() {
    let outcome = Run::closed(1, disk(json!({ "map_entries": 50 }))).after(60).of(one_write_a_band(65));
    assert_eq!((figure(&outcome, "stalls"), figure(&outcome, "first_stall_s")), (5.0, 0.0));
}

fn skylight(depth: u32, writes: u64) -> Outcome {
    let run = Run::closed(depth, json!({ "smr": { "preset": "st5000as0011", "write_back": false } }));
    run.of(uniform(Op::Write, writes, 4 * KIB, 5_000_000_000_000))
}

#[test]
fn the_st5000as0011_takes_23_000_unqueued_writes() {
    let outcome = skylight(1, 24_000);
    assert_near(outcome.workload.latency.write.p50_s.unwrap(), 0.0248, 0.02);
    assert_near(figure(&outcome, "first_stall_s"), 23_000.0 * (0.0248 + 0.3 / 240.0), 0.02);
    let band_s = figure(&outcome, "settle_cleaning_s") / figure(&outcome, "cleaned_bands");
    // The real drive takes 0.6 to 1.6 s. With one cached write a band, the model is at the fast end.
    assert_near(band_s, 0.6, 0.05);
}

#[test]
fn queued_writes_share_entries_until_the_map_is_full() {
    let outcome = skylight(31, 182_000);
    assert_eq!(figure(&outcome, "stalls"), 0.0);
    assert!(figure(&outcome, "peak_cache_map_share") > 0.9 && figure(&outcome, "peak_cache_bytes_share") < 0.6);
}

#[test]
fn the_defaults_are_the_st8000as0002() {
    let of = |keys: Value| Run::closed(8, json!({ "smr": keys })).of(uniform(Op::Write, 2000, MIB, 8_000_000_000_000));
    assert_eq!(json!(of(json!({})).layers), json!(of(json!({ "preset": "st8000as0002" })).layers));
}

#[test]
fn impossible_keys_are_refused_by_name() {
    let keys = json!({
        "band_size": "4 KiB", "persistent_cache": "1 MiB", "map_entries": 1, "log_entry_min": "1 GiB", "streams": 0,
        "map_save_entries": 0, "stream_window": "0 s", "log_entry_turns": 1000, "rpm": 0, "capacity": 0,
        "seek_avg": "x",
    });
    for (key, value) in keys.as_object().unwrap() {
        let error = Run::closed(1, disk(json!({ key: value }))).try_of(&mut Vec::new().into_iter()).unwrap_err();
        assert!(error.contains(&format!("smr.{key}: ")), "{error}");
    }
}

#[test]
fn long_cleaning_leaves_the_workload_its_rows_of_the_timeline() {
    let outcome = Run::closed(8, json!({ "disk": { "preset": "st8000as0002" } })).of(uniform(
        Op::Write,
        5000,
        4096,
        8_000_000_000_000,
    ));
    assert!(outcome.settle_s > 100.0 * outcome.elapsed_s);
    assert!(outcome.timeline.rows.iter().filter(|row| row[0] < Some(outcome.elapsed_s)).count() >= 512);
}

/// Each write dirties a band of its own, which takes 0.335 s to clean.
#[test]
fn a_paced_disk_takes_writes_as_fast_as_it_cleans_and_keeps_none_waiting_for_long() {
    let run = Run::closed(1, disk(json!({ "clean_from": 0.5, "map_entries": 50 }))).after(100);
    let outcome = run.of(one_write_a_band(200));
    assert_near(mean_ms(&outcome), 335.0, 0.2);
    assert!(max_ms(&outcome) < 1000.0 && figure(&outcome, "peak_cache_share") < 0.7);
}
