//! The reports on a trace.

use stacksim_core::{Bytes, units::three_digits};
use stacksim_traces::{MissRatioCurve, Sizes, TraceInfo, TraceProfile};

use super::{
    csv::to_csv,
    document::{Body, Document},
    text::{bytes, count, duration, percent},
};

pub(super) fn how_it_was_read(info: &TraceInfo) -> String {
    let events = info.events.as_ref().map(|events| format!(", from its {events} events")).unwrap_or_default();
    let skipped = if info.skipped_lines > 0 {
        format!(", and {} malformed ones were skipped", count(info.skipped_lines))
    } else {
        String::new()
    };
    let others = match info.non_io_lines {
        1 => "1 line, such as a header, was".into(),
        lines => format!("{} lines were", count(lines)),
    };
    format!("read as {}{events}; {others} not I/O{skipped}", info.format)
}

fn sample_note(sample: f64) -> String {
    if sample < 1.0 { format!(", from a sample of 1 in {}", count((1.0 / sample) as u64)) } else { String::new() }
}

pub(crate) fn profile(profile: &TraceProfile, lists_volumes: bool) -> Document {
    let info = &profile.info;
    let transfers = |number: u64, total_bytes: u64, sizes: Option<Sizes>| {
        let sizes = sizes.map(|sizes| {
            let [median, tail, most] = [sizes.p50_bytes, sizes.p99_bytes, sizes.max_bytes].map(Bytes);
            format!(
                ", {}; sizes: median {median}, mean {}, p99 {tail}, max {most}",
                bytes(total_bytes),
                bytes(sizes.mean_bytes as u64)
            )
        });
        format!(
            "{} ({}){}",
            count(number),
            percent(Some(number as f64 / info.requests as f64)),
            sizes.unwrap_or_default()
        )
    };
    let contents = [
        ("trace", how_it_was_read(info)),
        ("requests", format!("{}, for {}", count(info.requests), info.interface)),
        ("reads", transfers(info.reads, info.read_bytes, profile.read_sizes)),
        ("writes", transfers(info.writes, info.write_bytes, profile.write_sizes)),
        ("discards", count(info.discards)),
        ("flushes", count(info.flushes)),
        ("volumes", count(info.volumes)),
        ("duration", info.duration_s.map_or("no arrival times".into(), duration)),
    ];
    let rate = |per_s: f64, bytes_per_s: f64| {
        format!("{} requests and {} a second", three_digits(per_s), bytes(bytes_per_s as u64))
    };
    let mean_rate = |seconds: f64| {
        rate((info.reads + info.writes) as f64 / seconds, (info.read_bytes as f64 + info.write_bytes as f64) / seconds)
    };
    let footprint =
        profile.footprint_bytes.map(bytes).or(profile.distinct_keys.map(|keys| format!("{} keys", count(keys))));
    let catches_half = profile
        .median_reuse_bytes
        .map(|size| format!("; an LRU cache of {} catches half of those", bytes(size)))
        .unwrap_or_default();
    let behaviour = [
        ("mean rate", info.duration_s.filter(|&seconds| seconds > 0.0).map(mean_rate)),
        (
            "peak rate",
            profile
                .peak_requests_per_s
                .zip(profile.peak_bytes_per_s)
                .map(|(requests, moved)| rate(requests as f64, moved as f64)),
        ),
        ("footprint", footprint.map(|footprint| footprint + &sample_note(profile.sample))),
        (
            "sequential",
            profile.mean_run_bytes.map(|run| {
                format!("{} of requests; the mean run is {}", percent(profile.sequential_share), bytes(run as u64))
            }),
        ),
        (
            "reuse",
            profile
                .reuse_share
                .map(|share| format!("{} of accesses are to data used before{catches_half}", percent(Some(share)))),
        ),
    ];
    let volumes = profile.by_volume.iter().filter(|_| lists_volumes).map(|volume| {
        let sizes = [volume.read_bytes, volume.write_bytes, volume.reach_bytes].map(bytes);
        [volume.name.clone(), count(volume.reads), count(volume.writes)].into_iter().chain(sizes).collect()
    });
    Document::new([
        ("Contents", Body::List(contents.map(|(name, text)| (name.into(), text)).into())),
        (
            "Behaviour",
            Body::List(behaviour.into_iter().filter_map(|(name, text)| Some((name.into(), text?))).collect()),
        ),
        ("Volumes", Body::table(&["volume", "reads", "writes", "read", "written", "highest address"], 1, volumes)),
    ])
}

pub(crate) fn curve(curve: &MissRatioCurve) -> Document {
    let facts = [
        ("accesses", format!("{} pages of {}", count(curve.accesses), Bytes(curve.page_bytes))),
        ("footprint", bytes(curve.footprint_bytes) + &sample_note(curve.sample)),
    ];
    let rows = curve.points.iter().map(|point| {
        vec![Bytes(point.size_bytes).to_string(), percent(Some(point.miss_ratio)), percent(point.read_miss_ratio)]
    });
    Document::new([
        ("Trace", Body::List(facts.map(|(name, text)| (name.into(), text)).into())),
        ("Misses of an LRU cache that starts empty", Body::table(&["size", "all accesses", "reads"], 0, rows)),
    ])
}

pub(crate) fn curve_csv(curve: &MissRatioCurve) -> Vec<u8> {
    let rows = curve.points.iter().map(|point| {
        vec![
            point.size_bytes.to_string(),
            point.miss_ratio.to_string(),
            point.read_miss_ratio.map(|ratio| ratio.to_string()).unwrap_or_default(),
        ]
    });
    to_csv(["size_bytes", "miss_ratio", "read_miss_ratio"].map(String::from).into(), rows)
}
