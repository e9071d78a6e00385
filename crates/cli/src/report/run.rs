//! The report of a run.

use stacksim_core::{Latency, LayerOutcome, LongRun, Method, Outcome, Resource, units::three_digits};

use super::{
    charts,
    document::{Body, Document},
    labels::statistic,
    notes::Notes,
    present,
    text::{bytes, count, duration, factor, figure, percent, with_interval, years},
};
use crate::{
    Error, RunResult,
    service_cost::LIFETIMES,
    sweep::quantity::{Unit, label},
};

/// Smaller sources of writes than this many are summed in one row.
const MAX_SOURCE_ROWS: usize = 12;

pub(crate) fn write_page(folder: &std::path::Path, result: &RunResult) -> Result<(), Error> {
    let title = label(&result.scenario["stack"]).replace(' ', " / ");
    document(result).write_page(
        folder,
        &title,
        &Notes::ranked(&result.outcome.warnings),
        &charts::run::of_run(&result.outcome),
    )
}

pub(crate) fn document(result: &RunResult) -> Document {
    let outcome = &result.outcome;
    Document::new([
        (if outcome.partial { "Answers so far (interrupted)" } else { "Answers" }, answers(result)),
        ("Layers", layers(outcome)),
        ("Where the written bytes came from", write_sources(outcome)),
        ("Where the time went", time_by_layer(outcome)),
        ("Latency", latencies(outcome)),
        ("Details", details(result)),
    ])
}

fn answers(result: &RunResult) -> Body {
    let outcome = &result.outcome;
    let (asked_bytes, latency) = (outcome.workload.traffic.write_bytes, &outcome.workload.latency);
    let shown = |path: &str, text: &dyn Fn(f64) -> String, value: f64| {
        with_interval(text, value, outcome.long_run.as_ref().and_then(|run| run.intervals.get(path).copied()))
    };
    let mut rows = Vec::from_iter(outcome.long_run.iter().flat_map(long_run_rows));
    rows.push((
        "Write amplification".to_owned(),
        match outcome.write_amplification {
            Some(amplification) => format!(
                "{}: {} reached the media for the workload's {}",
                shown("write_amplification", &|value| factor(Some(value)), amplification),
                bytes(outcome.media_write_bytes),
                bytes(asked_bytes)
            ),
            None => format!(
                "none, since the workload wrote nothing; {} reached the media",
                bytes(outcome.media_write_bytes)
            ),
        },
    ));
    for (name, device) in present(outcome).filter(|(_, layer)| layer.is_device && layer.write_amplification.is_some()) {
        let written_bytes = device.outgoing.traffic.write_bytes;
        let of_workload = (asked_bytes > 0)
            .then(|| format!("{} the workload's bytes, ", factor(Some(written_bytes as f64 / asked_bytes as f64))));
        let inside = factor(device.write_amplification);
        rows.push((
            format!("  on {name}"),
            format!("{}: {}{inside} inside the device", bytes(written_bytes), of_workload.unwrap_or_default()),
        ));
    }
    let worst_hour = outcome.workload.worst_hour.as_ref();
    let kinds = [
        ("Read latency", "read", &latency.read, worst_hour.map(|worst| &worst.read)),
        ("Write latency", "write", &latency.write, worst_hour.map(|worst| &worst.write)),
        ("Latency", "all", &latency.all, worst_hour.map(|worst| &worst.all)),
    ];
    // All requests are pooled only where most are neither reads nor writes.
    let is_shown = |kind: &str, own: &Latency| {
        own.count > 0 && (kind != "all" || 2 * (latency.read.count + latency.write.count) < own.count)
    };
    for (title, kind, own, worst) in kinds.into_iter().filter(|kind| is_shown(kind.1, kind.2)) {
        let [mean, p50, p99, max] = [("mean", own.mean_s), ("p50", own.p50_s), ("p99", own.p99_s), ("max", own.max_s)]
            .map(|(name, seconds)| {
                seconds.map_or(duration(None), |seconds| {
                    shown(&format!("workload.latency.{kind}.{name}_s"), &duration, seconds)
                })
            });
        rows.push((title.into(), format!("mean {mean}, p50 {p50}, p99 {p99}, max {max}")));
        rows.extend(worst.zip(worst_hour).map(|(own, worst)| {
            let [mean, p50, p99] = [own.mean_s, own.p50_s, own.p99_s].map(duration);
            let times = own.p99_s.map(|_| format!("mean {mean}, p50 {p50}, p99 {p99}"));
            let times = times.unwrap_or("unknown, since the stack cannot keep up then".into());
            ("  in the worst hour".into(), format!("{times} (from {:02}:00)", worst.hour))
        }));
    }
    rows.push((
        "Flash lifetime".into(),
        match outcome.flash_lifetime_years {
            Some(lifetime) => shown("flash_lifetime_years", &years, lifetime),
            None if result.service_cost_usd.is_none() => "unknown, since the long run was not reached".into(),
            None => "no device that models wear was written".into(),
        },
    ));
    for (name, drive) in present(outcome) {
        let own =
            |stat: &str| Some(shown(&format!("layers.{name}.stats.{stat}"), &years, drive.stats.get(stat)?.value()?));
        if let [Some(wear), Some(rated)] = LIFETIMES.map(own) {
            rows.push((format!("  of {name}"), format!("{wear} by wear, and {rated} by its rated endurance")));
        }
    }
    rows.extend((outcome.power_w > 0.0).then(|| ("Power".into(), figure(Unit::Watts, Some(outcome.power_w)))));
    if outcome.cost_usd > 0.0 {
        let priced = present(outcome).filter(|(_, layer)| layer.cost_usd > 0.0);
        let machines =
            outcome.machines.iter().map(|machines| ("machines", machines.cost_usd)).filter(|part| part.1 > 0.0);
        let parts = priced.map(|(name, layer)| (name.as_str(), layer.cost_usd)).chain(machines);
        let parts: Vec<_> = parts.map(|(name, usd)| format!("{name} {}", dollars(usd))).collect();
        rows.push(("Cost".into(), format!("{}: {}", dollars(outcome.cost_usd), parts.join(", "))));
    }
    let life = years(result.scenario["service_life"].as_f64().unwrap_or(0.0) / stacksim_core::Time::YEAR.s());
    rows.extend(cost_parts(result).map(|parts| (format!("Cost over {life}"), parts)));
    for (name, disk) in present(outcome).filter(|(_, layer)| layer.stats.contains_key("first_stall_s")) {
        rows.push((format!("Stalls of {name}"), stalls(disk, outcome)));
    }
    rows.extend(machine_rows(outcome));
    let lag = (outcome.max_lag_s > 0.0).then(|| format!(", up to {} behind", duration(outcome.max_lag_s)));
    rows.extend(outcome.saturated.clone().map(|layer| ("Saturated".into(), layer + &lag.unwrap_or_default())));
    Body::List(rows)
}

/// A long run has no first stall, and a miniature's stalls are shorter than the real ones.
fn stalls(disk: &LayerOutcome, outcome: &Outcome) -> String {
    let stat = |name: &str| disk.stats.get(name).and_then(|stat| stat.value());
    let [first, all, longest] = ["first_stall_s", "stalled_s", "longest_stall_s"].map(|name| duration(stat(name)));
    let share = percent(stat("stalled_s").map(|stalled_s| stalled_s / outcome.elapsed_s));
    match (stat("first_stall_s"), &outcome.long_run) {
        (None, _) => format!("none; its persistent cache was at most {} full", percent(stat("peak_cache_share"))),
        (_, None) => format!("first after {first}, {all} in all, the longest {longest}"),
        (_, Some(run)) if run.scale < 1.0 => format!("{share} of the time, the longest at least {longest}"),
        (_, Some(_)) => format!("{share} of the time, the longest {longest}"),
    }
}

fn dollars(usd: f64) -> String {
    figure(Unit::Dollars, Some(usd))
}

/// The cost over the service life, with its parts. Results from before those were kept have only the sum.
pub(super) fn cost_parts(result: &RunResult) -> Option<String> {
    let interval = result.outcome.long_run.as_ref().and_then(|run| run.intervals.get("service_cost_usd").copied());
    let total = with_interval(dollars, result.service_cost_usd.filter(|&usd| usd > 0.0)?, interval);
    let Some(cost) = result.service_cost else { return Some(total) };
    let parts = [
        ("machines", cost.machines_usd),
        ("drives and memory", cost.layers_usd),
        ("replacements", cost.replacements_usd),
        ("rent", cost.rent_usd),
        ("power", cost.power_usd),
    ];
    let parts = Vec::from_iter(
        parts.into_iter().filter(|part| part.1 > 0.0).map(|(name, usd)| format!("{name} {}", dollars(usd))),
    );
    let usable = cost.per_usable_tb_usd.zip(cost.usable_bytes);
    let usable = usable.map(|(usd, usable_bytes)| {
        format!(". That is {} for each TB of {} usable", dollars(usd), bytes(usable_bytes as u64))
    });
    Some(format!("{total}: {}{}", parts.join(", "), usable.unwrap_or_default()))
}

/// A stack of devices alone uses neither cores nor links.
fn machine_rows(outcome: &Outcome) -> Vec<(String, String)> {
    let Some(machines) = outcome
        .machines
        .as_ref()
        .filter(|machines| !machines.busy_cores_by_layer.is_empty() || machines.link_utilisation > Some(0.0))
    else {
        return Vec::new();
    };
    let (cores, links) = (percent(machines.core_utilisation), percent(machines.link_utilisation));
    let usage = match machines.count {
        1 => format!("1, which used {cores} of its {} cores and {links} of its link", machines.cores),
        count => format!(
            "{count}, of which the busiest used {cores} of its {} cores and {links} of its link",
            machines.cores
        ),
    };
    let mut rows = vec![("Machines".to_owned(), usage)];
    rows.extend(machines.bottleneck.map(|resource| {
        let text = match resource {
            Resource::Cores => "the cores. Raise `cores` in [machine]",
            Resource::Links => "the network links. Raise `link_rate` in [machine]",
        };
        ("Bottleneck".to_owned(), text.to_owned())
    }));
    for (name, layer) in present(outcome) {
        let outage_s = layer.stats.get("outage_s").and_then(|stat| stat.value());
        rows.extend(outage_s.map(|seconds| {
            (
                format!("Outage of {name}"),
                format!("{} until the stopped machine's regions were served again", duration(seconds)),
            )
        }));
    }
    rows
}

fn long_run_rows(long_run: &LongRun) -> Vec<(String, String)> {
    let state = match (&long_run.shortfall, long_run.method) {
        (Some(shortfall), _) => format!("NOT REACHED: {shortfall}. The figures below may be far from the lasting ones"),
        (None, Method::SteadyState) => "reached. In brackets are 95% intervals".to_owned(),
        (None, Method::ServiceLife) => {
            format!(
                "the data only grows, so the figures are of its first {}. In brackets are 95% intervals",
                duration(long_run.measured_s)
            )
        }
    };
    let fills = long_run
        .fills
        .as_ref()
        .map(|layer| ("Full".to_owned(), format!("{layer}, after {}", duration(long_run.fills_after_s))));
    let incident = long_run.has_incident.then(|| {
        let span = duration(long_run.measured_s);
        let text = format!("the {span} around a failure or scrub. Lifetimes are those without it");
        ("Measured".to_owned(), text)
    });
    [("Long run".to_owned(), state)].into_iter().chain(incident).chain(fills).collect()
}

fn how_it_was_reached(long_run: &LongRun) -> String {
    let size = if long_run.scale < 1.0 {
        format!("1/{:.0} of the data", long_run.scale.recip())
    } else {
        "full size".to_owned()
    };
    let machines = (long_run.machine_share < 1.0)
        .then(|| format!(" on {} of the machines", percent(Some(long_run.machine_share))));
    format!(
        "the run covered {} after a warm-up of {}, by simulating {} requests at {size}{}",
        duration(long_run.measured_s),
        duration(long_run.warmup_s),
        count(long_run.simulated_requests),
        machines.unwrap_or_default()
    )
}

fn layers(outcome: &Outcome) -> Body {
    let row = |(name, layer): (&String, &LayerOutcome)| {
        let (incoming, outgoing) = (layer.incoming.traffic, layer.outgoing.traffic);
        let mut row = vec![if layer.instances > 1 { format!("{name} x{}", layer.instances) } else { name.clone() }];
        row.extend([incoming.read_bytes, incoming.write_bytes, outgoing.read_bytes, outgoing.write_bytes].map(bytes));
        row.extend([
            factor(layer.write_amplification),
            duration(layer.latency.all.mean_s),
            duration(layer.latency.all.p99_s),
        ]);
        let cores = outcome.machines.as_ref().and_then(|machines| machines.busy_cores_by_layer.get(name));
        row.extend([percent(layer.utilisation), cores.map_or("-".into(), |&cores| three_digits(cores))]);
        row
    };
    let header = [
        "layer",
        "read in",
        "write in",
        "read out",
        "write out",
        "amplification",
        "mean",
        "p99",
        "utilisation",
        "cores",
    ];
    Body::table(&header, 1, present(outcome).map(row))
}

fn write_sources(outcome: &Outcome) -> Body {
    let row = |causes: String, device: &str, written_bytes: u64| {
        vec![
            causes,
            device.to_owned(),
            bytes(written_bytes),
            percent(Some(written_bytes as f64 / outcome.media_write_bytes as f64)),
        ]
    };
    let (largest, others) = outcome.media_writes.split_at(outcome.media_writes.len().min(MAX_SOURCE_ROWS));
    let rows = largest.iter().map(|source| row(super::text::causes(&source.causes), &source.device, source.bytes));
    let rest = (!others.is_empty())
        .then(|| row(format!("{} others", others.len()), "", others.iter().map(|source| source.bytes).sum()));
    Body::table(&["causes", "device", "bytes", "share"], 2, rows.chain(rest))
}

fn time_by_layer(outcome: &Outcome) -> Body {
    let times = &outcome.workload.time_by_layer;
    let row = |(name, _): (&String, _)| {
        let cells = [&times.all, &times.slowest]
            .map(|by_layer| [duration(by_layer[name]), percent(Some(by_layer[name] / by_layer.values().sum::<f64>()))]);
        std::iter::once(name.clone()).chain(cells.into_iter().flatten()).collect()
    };
    Body::table(&["layer", "all requests", "share", "slowest 1%", "share"], 1, present(outcome).map(row))
}

fn latencies(outcome: &Outcome) -> Body {
    let latencies = &outcome.workload.latency;
    let activities = latencies.by_activity.iter().filter(|_| latencies.by_activity.len() > 1);
    let kinds = [("reads", &latencies.read), ("writes", &latencies.write)].into_iter();
    let row = |(name, latency): (&str, &Latency)| {
        let times = [latency.mean_s, latency.p50_s, latency.p90_s, latency.p99_s, latency.p999_s, latency.max_s];
        [name.to_owned(), count(latency.count)].into_iter().chain(times.map(duration)).collect()
    };
    let rows: Vec<_> = kinds
        .chain(activities.map(|(name, latency)| (name.as_str(), latency)))
        .filter(|(_, latency)| latency.count > 0)
        .map(row)
        .collect();
    Body::table(&["requests", "count", "mean", "p50", "p90", "p99", "p99.9", "max"], 1, rows)
}

fn details(result: &RunResult) -> Body {
    let outcome = &result.outcome;
    let replay = result.scenario["workload"]["replay"].as_str().unwrap_or_default();
    let (requests, elapsed, settle) =
        (count(outcome.workload.requests), duration(outcome.elapsed_s), duration(outcome.settle_s));
    let settling = match (&outcome.long_run, &result.trace) {
        (None, _) => format!(", then {settle} to settle"),
        (_, Some(_)) => ", for each pass over the trace".to_owned(),
        _ => String::new(),
    };
    let mut rows =
        vec![("workload".to_owned(), format!("{requests} requests in {elapsed} ({replay} replay){settling}"))];
    rows.extend((outcome.elapsed_s > 0.0).then(|| {
        let traffic = outcome.workload.traffic;
        let rate = |unit, total: u64| super::text::figure(unit, Some((total as f64 / outcome.elapsed_s).round()));
        let [read, written] = [traffic.read_bytes, traffic.write_bytes].map(|bytes| rate(Unit::BytesPerSecond, bytes));
        let requests = stacksim_core::units::three_digits(outcome.workload.requests as f64 / outcome.elapsed_s);
        ("throughput".into(), format!("{requests} requests a second, reading {read} and writing {written}"))
    }));
    rows.extend(outcome.long_run.as_ref().map(|long_run| ("long run".into(), how_it_was_reached(long_run))));
    rows.extend(result.trace.as_ref().map(|trace| ("trace".into(), super::trace::how_it_was_read(trace))));
    for (name, layer) in present(outcome).filter(|(_, layer)| !layer.stats.is_empty()) {
        let stats = layer.stats.iter().filter_map(|(name, stat)| Some(statistic(name, stat.value()?)));
        rows.push((name.clone(), Vec::from_iter(stats).join("; ")));
    }
    Body::List(rows)
}
