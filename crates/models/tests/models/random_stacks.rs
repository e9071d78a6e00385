use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use serde_json::{Value, json};
use stacksim_core::*;

use crate::{
    eviction::POLICIES,
    harness::*,
    random_clusters::{file_system, tables_of},
    watchdog::ending,
};

const CAPACITY: u64 = MIB;

pub const SIDE_LAYERS: [&str; 4] = ["fast", "extra", "log", "wal"];

pub fn seeded(cases: u32) -> ProptestConfig {
    let number = |name| std::env::var(name).ok().map(|number| number.parse::<u32>().unwrap());
    let (cases, seed) = (number("PROPTEST_CASES").unwrap_or(cases), number("PROPTEST_RNG_SEED").unwrap_or(1));
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(seed.into()),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

fn word(words: &'static [&'static str]) -> impl Strategy<Value = &'static str> {
    select(words)
}

pub fn cache() -> impl Strategy<Value = Value> {
    (prop_oneof![0..4u64, 0..300u64], select(&[512u64, 4096, 4608][..]), word(&["through", "around", "back", "back"]), 0..=10u8, 0..50u8, word(&POLICIES[..8]))
        .prop_map(|(pages, page, write, limit, expire_ms, policy)| {
            json!({
                "model": "cache", "policy": policy, "size": pages * page, "page": page, "write": write, "dirty_limit": f64::from(limit) / 10.0,
                "dirty_expire": format!("{expire_ms} ms"), "dirty_check": "7 ms", "max_write": 32 * KIB,
            })
        })
}

/// The keys that make a disk of `keys` a shingled one, with a cache little larger than it must be.
fn shingled(keys: Value) -> impl Strategy<Value = Value> {
    let segment_bytes = keys["buffer_size"].as_u64().unwrap() / keys["buffer_segments"].as_u64().unwrap();
    let sizes_kib = [16..100u64, 0..120, 0..40, 4..200];
    (sizes_kib, 0..20u64, 1..3u8, 0..20u8, 1..200u8).prop_map(move |(sizes_kib, spare_entries, streams, idle_ms, window_ms)| {
        let [band, threshold, entry, spare] = sizes_kib.map(|kib| kib * KIB);
        let largest_write = threshold.max(segment_bytes);
        with(keys.clone(), json!({
            "model": "smr", "band_size": band, "persistent_cache": largest_write.max(entry) + spare,
            "map_entries": largest_write / (band / 2 - 4096) + 2 + spare_entries, "log_entry_min": entry,
            "log_entry_max": 2 * entry, "stream_threshold": threshold, "streams": streams,
            "stream_window": format!("{window_ms} ms"), "idle_delay": format!("{idle_ms} ms"), "map_save_entries": 7,
        }))
    })
}

pub fn device(capacity: u64) -> impl Strategy<Value = Value> {
    let ideal = (0..3u8, 1..4u8).prop_map(move |(ms, parallelism)| {
        json!({ "model": "ideal", "capacity": capacity, "latency": format!("{ms} ms"), "parallelism": parallelism })
    });
    let hdd = (any::<[bool; 2]>(), 0..200u64, 1..5u8, 1..5u8, 0..30u8).prop_map(move |(flags, buffer_kib, segments, depth, wait_ms)| {
        json!({
            "model": "hdd", "capacity": capacity, "read_ahead": flags[0], "write_back": flags[1], "rate_outer": "4 MB/s",
            "rate_inner": "2 MB/s", "buffer_size": buffer_kib * KIB, "buffer_segments": segments, "queue_depth": depth,
            "max_wait": format!("{wait_ms} ms"),
        })
    });
    let policies = (word(&["greedy", "fifo", "cost-benefit"]), word(&["none", "full", "steady"]));
    let ssd = ([1..3u8, 1..3, 1..3], 2..5u8, policies, prop_oneof![0..3u64, 0..40u64], 1..3u8, 0..3u8, any::<bool>()).prop_map(
        move |(counts, block_pages, (gc, precondition), buffer_pages, reserve, spread, is_safe)| {
            json!({
                "model": "ssd", "capacity": capacity, "channels": counts[0], "dies_per_channel": counts[1], "planes": counts[2],
                "pages_per_block": block_pages, "spare": if counts == [1; 3] { 0.11 } else { 0.5 }, "gc": gc, "precondition": precondition,
                "write_buffer": buffer_pages * 4096, "gc_reserve": reserve, "wear_spread": spread, "power_loss_protection": is_safe,
            })
        },
    );
    let extras = ([0..3u64, 0..40, 1..3], word(&["none", "erase", "program-and-erase"]));
    let ssd = (ssd, extras).prop_map(|(keys, ([map_pages, slc_pages, streams], suspend))| {
        with(keys.clone(), json!({
            "mapping_cache": (map_pages > 0).then_some(map_pages * 4096), "slc_cache": slc_pages.saturating_sub(15) * 4096, "slc_idle_delay": "2 ms",
            "streams": if keys["spare"] == 0.5 && keys["planes"] == 1 { streams } else { 1 }, "suspend": suspend, "max_iops": 50_000,
        }))
    });
    let pmem = (1..4u8, 1..9u64, 1..12u8, any::<bool>()).prop_map(move |(dimms, blocks, lines, remote)| {
        json!({ "model": "pmem", "capacity": capacity, "dimms": dimms, "buffer": blocks * 256, "lines_in_flight": lines, "remote": remote })
    });
    let hdd = hdd.boxed();
    prop_oneof![1 => pmem, 2 => ideal, 2 => Just(json!({ "model": "simple-disk", "capacity": capacity })), 6 => hdd.clone(), 8 => hdd.prop_flat_map(shingled), 8 => ssd]
}

/// A cache, and its flash tier, which is called `fast`.
fn flash_cache() -> impl Strategy<Value = Value> {
    let admissions = word(&["all", "all", "probability", "second-miss", "activity", "budget"]);
    (cache(), word(&POLICIES), admissions, word(&["in-place", "log"]), any::<bool>(), device(CAPACITY), 32..90u64).prop_map(|(cache, policy, admission, layout, writes_back, device, pages)| {
        let writes_back = writes_back && (cache["write"] != "back" || cache["size"] == 0);
        let small = json!({ "model": "ideal", "capacity": pages * cache["page"].as_u64().unwrap(), "latency": "1 ms" });
        let flash = json!({
            "flash": "fast", "flash_policy": policy, "flash_admission": admission, "flash_layout": layout, "flash_region": 64 * KIB,
            "flash_write": if writes_back { "back" } else { "through" }, "flash_hit": if pages % 2 == 0 { "keep" } else { "promote" },
        });
        json!({ "tiers": with(cache, flash), "fast": if pages % 4 == 0 { device } else { small } })
    })
}

/// Layers that give what they take, be it files or blocks: a guard, and copies that have faults.
pub fn integrity_layers() -> impl Strategy<Value = Value> {
    let guard = (0..3u8, 0..4u8).prop_map(|(reads, lists)| {
        json!({ "guard": { "lookup_reads": reads, "cached_lists": lists, "extent": 64 * KIB, "table_size": 16 * KIB } })
    });
    let set = (1..4u8, word(&["repair", "crash", "ignore"]), any::<[bool; 3]>()).prop_map(|(replicas, on_fault, flags)| {
        let keys = json!({ "replicas": replicas, "on_fault": on_fault, "checksums": flags[0], "resync": flags[1], "failover": flags[2].then_some("5 ms") });
        json!({ "replica-set": keys })
    });
    let faults = (word(&["corrupt", "read-error", "write-error"]), 1..6u8, 0..100u8, 0..3u8).prop_map(|(kind, count, at_ms, other)| {
        json!({ "faults": { "kind": kind, "count": count, "at": format!("{at_ms} ms"), "instances": [0, other] } })
    });
    let rarely = |layer: BoxedStrategy<Value>| prop_oneof![7 => Just(json!({})), 1 => layer];
    (rarely(guard.boxed()), rarely(set.boxed()), rarely(faults.boxed()))
        .prop_map(|(guard, set, faults)| with(with(guard, set), faults))
}

fn ceph_layers() -> impl Strategy<Value = Value> {
    let ceph = (1..3u8, 1..3u8, any::<[bool; 2]>()).prop_map(|(replicas, osds, flags)| {
        json!({ "ceph": {
            "replicas": replicas, "osds_per_node": osds, "object_size": 64 * KIB, "size": 2 * CAPACITY, "scrub_stride": 16 * KIB,
            "image_size": flags[0].then_some(256 * KIB), "scrub_at": flags[1].then_some("20 ms"),
        } })
    });
    let journal = (64..200u64, 1..50u8, 1..5u8, any::<bool>()).prop_map(|(size_kib, sync_ms, queue_size, is_apart)| {
        let keys = json!({ "journal_size": size_kib * KIB, "sync_interval": format!("{sync_ms} ms"), "queue_size": queue_size });
        let apart = json!({ "filestore": with(keys.clone(), json!({ "journal": ["wal"] })), "wal": { "model": "ideal", "latency": "1 ms" } });
        if is_apart { apart } else { json!({ "filestore": keys }) }
    });
    (ceph, prop_oneof![1 => Just(json!({})), 3 => journal], file_system())
        .prop_map(|(ceph, journal, layers)| with(with(ceph, journal), tables_of(&layers)))
}

/// The tables of the layers from a scheduler, if there is one, down to the devices.
fn block_layers() -> impl Strategy<Value = Value> {
    let scheduler = (word(&["none", "deadline", "foreground-first"]), 1..4u8, 1..9u8, 0..200u64, 0..3u8).prop_map(|(policy, depth, size, kib, plug_ms)| {
        json!({ "scheduler": { "policy": policy, "queue_depth": depth, "queue_size": size, "max_request": kib * KIB, "plug": format!("{plug_ms} ms") } })
    });
    let scheduler = prop_oneof![Just(json!({})), scheduler].boxed();
    let raid = (select(&[0, 1, 5, 6, 10][..]), 1..40u64, prop::option::of(0..4u8), 0..300u16, device(CAPACITY)).prop_map(|(level, chunk_kib, failed, fail_ms, device)| {
        let raid = json!({
            "level": level, "count": 4, "chunk": chunk_kib * KIB, "failed_disks": Vec::from_iter(failed.filter(|_| level > 0)),
            "fail_at": format!("{fail_ms} ms"), "rebuild_request": 50_000, "rebuild_rate": "5 MB/s",
        });
        let spare = if level > 0 { json!({ "raid": with(raid.clone(), json!({ "spare": "extra" })), "extra": device }) } else { json!({}) };
        with(json!({ "raid": raid, "device": device }), spare)
    });
    let zoned = (word(&["hdd", "ssd"]), 1..17u64, any::<bool>(), scheduler.clone()).prop_map(|(model, zone_pages, starts_full, scheduler)| {
        let log = json!({ "zone-log": { "spare": 0.2, "starts_full": starts_full, "cleaning_request": 10_000, "cleaning_window": 2 } });
        let device = json!({ "model": model, "capacity": 2 * CAPACITY, "zone_size": zone_pages * 4096, "max_open_zones": 2 });
        with(with(log, scheduler), json!({ "device": if model == "ssd" { with(device, json!({ "spare": 0.5 })) } else { device } }))
    });
    let plain =
        (scheduler, device(CAPACITY)).prop_map(|(scheduler, device)| with(scheduler, json!({ "device": device })));
    prop_oneof![8 => plain, 2 => raid, 2 => zoned, 1 => ceph_layers()]
}

pub fn block_requests() -> impl Strategy<Value = Vec<Arrival>> {
    let others = [
        Op::Discard,
        Op::Flush,
        Op::Control(Control::Sync),
        Op::Control(Control::DropCaches),
        Op::Control(Control::Settle),
    ];
    let op = prop_oneof![4 => Just(Op::Write), 2 => Just(Op::Read), 1 => select(others.to_vec())];
    let one =
        (op, 0..CAPACITY, prop_oneof![0..9000u64, 0..100_000u64], select(&[1, 512, 4096][..]), 0..10u8, 0..5000u64);
    prop::collection::vec(one, 1..200).prop_map(|requests| {
        let mut time = Time::ZERO;
        let arrivals = requests.into_iter().map(|(op, offset, length, unit, fua, gap_us)| {
            time += Time::from_us(gap_us);
            let range = (offset / unit * unit, length.min(CAPACITY - offset) / unit * unit);
            let (offset, length) = if matches!(op, Op::Flush | Op::Control(_)) { (0, 0) } else { range };
            let flags = if fua == 0 { Flags::FUA } else { Flags::NONE };
            Arrival { request: Request::new(op, offset, length, Chain::USER).with(flags), time }
        });
        arrivals.collect()
    })
}

pub fn pace() -> impl Strategy<Value = Pace> {
    (0..4usize, 1..9u32).prop_map(|(kind, depth)| {
        [Pace::Timed, Pace::Paced { depth }, Pace::Think { depth }, Pace::Closed { depth }][kind]
    })
}

/// The books balance at every boundary of `stack`, and the times add up.
pub fn assert_books_balance(outcome: &Outcome, stack: &[&str]) {
    let workload = &outcome.workload;
    assert_eq!(workload.latency.all.count, workload.requests);
    assert_eq!(outcome.layers[stack[0]].incoming.traffic, workload.traffic);
    for pair in stack.windows(2) {
        assert_eq!(outcome.layers[pair[0]].outgoing.traffic, outcome.layers[pair[1]].incoming.traffic);
    }
    let devices = outcome.layers.values().filter(|layer| layer.is_device);
    assert_eq!(devices.map(|device| device.outgoing.traffic.write_bytes).sum::<u64>(), outcome.media_write_bytes);
    assert_eq!(outcome.media_writes.iter().map(|row| row.bytes).sum::<u64>(), outcome.media_write_bytes);
    assert_near(workload.time_by_layer.all.values().sum(), workload.latency.all.mean_s.unwrap(), 1e-9);
}

proptest! {
    #![proptest_config(seeded(400))]
    #[test]
    fn random_block_stacks_keep_the_kernels_invariants(
        caches in prop::collection::vec(cache(), 0..3),
        flash in prop_oneof![Just(json!({})), flash_cache()],
        mut integrity in integrity_layers(),
        lower in block_layers(),
        requests in block_requests(),
        pace in pace(),
        warm_up_share in prop_oneof![Just(0.0), 0.0..0.9],
    ) {
        let upper = ["upper", "lower"].map(String::from).into_iter().zip(caches).collect();
        // A guard's table would take the end of the device.
        integrity.as_object_mut().unwrap().retain(|name, keys| name != "guard" || keys["lookup_reads"] == 0 || lower.get("ceph").is_some());
        let tables = with(with(with(Value::Object(upper), flash), integrity), lower);
        let names = tables.as_object().unwrap().keys().map(String::as_str);
        let stack = &Vec::from_iter(names.filter(|name| !SIDE_LAYERS.contains(name)));
        let warm_up = (requests.len() as f64 * warm_up_share) as u64;
        let run = Run { pace, ..Run::timed(tables.clone()).after(warm_up) };
        let outcome = ending((tables.to_string(), pace, warm_up, &requests), || run.of(requests.clone()));
        prop_assert_eq!(outcome.workload.requests, requests.len() as u64 - warm_up);
        prop_assert!(outcome.workload.failed.is_empty() || tables.get("extra").or(tables.get("faults")).is_some());
        assert_books_balance(&outcome, stack);

        // Caches and buffers may absorb overwrites, but every byte that is written and kept must reach the media.
        let mut kept = rangemap::RangeSet::new();
        for request in requests.iter().map(|arrival| arrival.request).filter(|request| request.length > 0) {
            match request.op {
                Op::Write => kept.insert(request.offset..request.end()),
                Op::Discard => kept.remove(request.offset..request.end()),
                _ => {}
            }
        }
        prop_assert!(warm_up > 0 || tables.get("faults").is_some() || !outcome.workload.failed.is_empty() || outcome.media_write_bytes >= kept.iter().map(|bytes| bytes.end - bytes.start).sum());
        prop_assert_eq!(json!(outcome), json!(run.of(requests)));
    }
}

#[test]
fn every_preset_builds_and_marks_only_keys_that_it_has() {
    let registry = stacksim_models::registry();
    for (name, preset) in registry.presets() {
        let of_model = (registry.model(&preset.model).unwrap().keys)();
        let has = |key: &String| preset.keys.contains_key(key) || of_model.iter().any(|own| own.name == *key);
        assert!(preset.estimates.iter().chain(&preset.fitted).all(has), "{name}");
        let outcome = Run::closed(1, json!({ "drive": { "preset": name } })).of(sequential(Op::Read, 1, MIB, 0));
        assert_eq!(outcome.warnings.iter().any(|warning| warning.contains("estimates")), !preset.estimates.is_empty());
    }
}
