//! The charts of one run, and of several side by side.

use std::collections::BTreeMap;

use stacksim_core::{Latency, Outcome, Timeline};

use super::{
    Chart, GREY, Look,
    bars::{self, Bar},
    plot::{Plot, Point, Series},
    scale::Scale,
};
use crate::{
    RunResult,
    report::present,
    sweep::{fields::Basis, quantity::Unit},
};

/// More points than this make a line too jagged to read.
const MAX_INTERVALS: usize = 256;

pub(crate) fn of_run(outcome: &Outcome) -> Vec<Chart> {
    let latencies = &outcome.workload.latency;
    let activities = latencies
        .by_activity
        .iter()
        .filter(|_| latencies.by_activity.len() > 1)
        .map(|(name, latency)| (name.as_str(), latency));
    let kinds = [("all", &latencies.all), ("reads", &latencies.read), ("writes", &latencies.write)];
    let kinds = kinds.into_iter().filter(|kind| kind.0 == "all" || kind.1.count < latencies.all.count);
    let times = &outcome.workload.time_by_layer;
    let time_bars = [("all requests", &times.all), ("slowest 1%", &times.slowest)].map(|(name, by_layer)| {
        let total_s: f64 = by_layer.values().sum();
        let parts = by_layer
            .iter()
            .map(|(layer, time_s)| (layer.clone(), 100.0 * time_s / total_s))
            .filter(|part| part.1 > 0.0)
            .collect();
        Bar { name: format!("{name}: {}", crate::report::text::duration(total_s)), parts }
    });
    let mut charts: Vec<_> =
        [true, false].into_iter().filter_map(|is_write| bytes_by_cause(outcome, is_write)).collect();
    charts.push(percentiles(kinds.chain(activities)));
    charts.push(bars::draw(
        "time-by-layer",
        "Where the time went",
        ("Share of mean latency (%)", Unit::None),
        "Layer",
        &time_bars,
    ));
    charts.extend(timelines(outcome));
    charts
}

pub(crate) fn of_comparison(runs: &[(String, RunResult)]) -> Vec<Chart> {
    let bars_of = |parts: &dyn Fn(&RunResult) -> Vec<(String, f64)>| {
        runs.iter().map(|(name, run)| Bar { name: name.clone(), parts: parts(run) }).collect::<Vec<_>>()
    };
    let written = bars_of(&|run| {
        let (rows, factor) = (run.outcome.media_writes.iter(), Basis::of(run).map_or(1.0, |basis| basis.factor));
        rows.map(|row| (crate::report::text::causes(&row.causes), factor * row.bytes as f64)).collect()
    });
    let times = bars_of(&|run| run.outcome.workload.time_by_layer.all.clone().into_iter().collect());
    vec![
        bars::draw("written", "Bytes written to the media", ("Written", Unit::Bytes), "Causes", &written),
        percentiles(runs.iter().map(|(name, run)| (name.as_str(), &run.outcome.workload.latency.all))),
        bars::draw("time-by-layer", "Where the time went", ("Mean latency", Unit::Seconds), "Layer", &times),
    ]
}

fn bytes_by_cause(outcome: &Outcome, is_write: bool) -> Option<Chart> {
    let parts =
        |causes: &BTreeMap<String, u64>| causes.iter().map(|(cause, &bytes)| (cause.clone(), bytes as f64)).collect();
    let top = &outcome.layers.first()?.1.incoming;
    let mut bars = vec![Bar {
        name: "workload".into(),
        parts: parts(if is_write { &top.write_bytes_by_activity } else { &top.read_bytes_by_activity }),
    }];
    bars.extend(present(outcome).map(|(name, layer)| Bar {
        name: if layer.is_device { format!("{name} media") } else { format!("below {name}") },
        parts: parts(if is_write { &layer.outgoing.write_bytes_by_cause } else { &layer.outgoing.read_bytes_by_cause }),
    }));
    let (name, title, quantity) = if is_write {
        ("written", "Bytes written, layer by layer", "Written")
    } else {
        ("read", "Bytes read, layer by layer", "Read")
    };
    bars.iter()
        .any(|bar| !bar.parts.is_empty())
        .then(|| bars::draw(name, title, (quantity, Unit::Bytes), "The layer's own cause", &bars))
}

/// Each bucket's end, by the nines in the share of requests that were no slower. Older results have only percentiles.
fn tail_points(latency: &Latency) -> Vec<Point> {
    let Some(histogram) = &latency.histogram else {
        let known = [(0.5_f64, latency.p50_s), (0.1, latency.p90_s), (0.01, latency.p99_s), (0.001, latency.p999_s)];
        return known.into_iter().filter_map(|(slower, time_s)| Some((-slower.log10(), time_s?, None))).collect();
    };
    let all: f64 = histogram.counts.iter().map(|&count| count as f64).sum();
    let (mut left, last) = (all, histogram.counts.last().map_or(1.0, |&count| count as f64));
    let steps = histogram.upper_s.iter().zip(&histogram.counts).flat_map(|(&time_s, &count)| {
        let before = left;
        left -= count as f64;
        [before, left.max(last / 2.0)].map(|slower| ((all / slower).log10(), time_s, None))
    });
    steps.collect()
}

fn percentiles<'a>(latencies: impl Iterator<Item = (&'a str, &'a Latency)>) -> Chart {
    let series = latencies.filter(|(_, latency)| latency.count > 0).zip(0..=GREY);
    let series = Vec::from_iter(series.map(|((name, latency), colour)| Series {
        name: name.into(),
        colour,
        look: Look::Line,
        points: tail_points(latency),
    }));
    let nines = series.iter().flat_map(|series| &series.points).map(|point| point.0).fold(1.0, f64::max).round() as i32;
    let names =
        (0..=nines).map(|nines| format!("{:.*}%", (nines - 2).max(0) as usize, 100.0 - 100.0 / 10f64.powi(nines)));
    let x = Scale::of_names("Share of requests that were at least this fast", &Vec::from_iter(names), 7, 14);
    let y = Scale::of(
        "Latency",
        Unit::Seconds,
        series.iter().flat_map(|series| &series.points).map(|point| point.1),
        [true, true],
    );
    Plot { title: "Latency distribution".into(), x, y, legend: String::new(), series, marks: Default::default() }
        .draw("latency")
}

/// How a column's cells make one point of a longer interval.
#[derive(Clone, Copy)]
enum Merge {
    Rate,
    Level(f64),
    Largest,
    ByRequests,
}

fn timelines(outcome: &Outcome) -> Vec<Chart> {
    let timeline = &outcome.timeline;
    let traffic = |at: &str, name: &str| {
        ["read", "write"].map(|op| (format!("{at}.{op}_bytes"), format!("{name} {op}s"), Merge::Rate))
    };
    let devices = present(outcome)
        .filter(|(_, layer)| layer.is_device)
        .flat_map(|(name, _)| traffic(&format!("layers.{name}.in"), name));
    let gauges = |ending: &str, scale: f64| -> Vec<_> {
        let named = timeline.columns.iter().filter(|column| column.ends_with(ending));
        named
            .map(|column| {
                (
                    column.clone(),
                    column.trim_start_matches("layers.").trim_end_matches("_share").replace(['.', '_'], " "),
                    Merge::Level(scale),
                )
            })
            .collect()
    };
    let latency = [("mean", Merge::ByRequests), ("max", Merge::Largest)]
        .map(|(name, merge)| (format!("workload.latency.{name}_s"), name.to_owned(), merge));
    let tails = ["read", "write"].map(|op| (format!("workload.latency.{op}.p99_s"), format!("{op}s"), Merge::Largest));
    let shingled = present(outcome).filter(|(_, layer)| layer.stats.contains_key("settle_cleaning_s"));
    let media = shingled.flat_map(|(name, _)| {
        [("in", "from the host"), ("out", "with cleaning")]
            .map(|(side, what)| (format!("layers.{name}.{side}.write_bytes"), format!("{name}, {what}"), Merge::Rate))
    });
    let charts = [
        (
            "throughput",
            "Throughput",
            Unit::BytesPerSecond,
            traffic("workload", "workload").into_iter().chain(devices).collect(),
        ),
        ("latency-over-time", "Latency", Unit::Seconds, latency.into()),
        ("p99-over-time", "p99 latency", Unit::Seconds, tails.into()),
        ("fill", "Fill of caches and journals (%)", Unit::None, gauges("_share", 100.0)),
        ("cleaning", "Writes on shingled disks", Unit::BytesPerSecond, media.collect()),
        ("dirty-bands", "Dirty bands on a shingled disk", Unit::None, gauges(".dirty_bands", 1.0)),
    ];
    // A disk may clean for far longer than its workload ran, and would squeeze that into a corner.
    let end_s = if outcome.elapsed_s > 0.0 {
        outcome.elapsed_s + outcome.settle_s.min(outcome.elapsed_s)
    } else {
        outcome.settle_s
    };
    let note = match outcome.settle_s > 0.02 * outcome.elapsed_s {
        true => format!(" (the workload ends at {})", crate::report::text::duration(outcome.elapsed_s)),
        false => String::new(),
    };
    let draw = |(name, quantity, unit, columns): (&str, &str, Unit, Vec<(String, String, Merge)>)| {
        let lines = columns.into_iter().map(|(column, name, merge)| (name, points(timeline, &column, merge, end_s)));
        let lines = lines.filter(|(_, points)| points.iter().any(|point| point.1 > 0.0)).zip(0..=GREY);
        let series: Vec<_> =
            lines.map(|((name, points), colour)| Series { name, colour, look: Look::Line, points }).collect();
        let x = Scale::of("Time since measuring began", Unit::Seconds, [0.0, end_s].into_iter(), [true, false]);
        let y = Scale::of(
            quantity,
            unit,
            series.iter().flat_map(|series| &series.points).map(|point| point.1),
            [true, unit == Unit::Seconds],
        );
        let title = format!("{} over time{note}", quantity.trim_end_matches(" (%)"));
        (!series.is_empty())
            .then(|| Plot { title, x, y, legend: String::new(), series, marks: Default::default() }.draw(name))
    };
    charts.into_iter().filter_map(draw).collect()
}

fn points(timeline: &Timeline, column: &str, merge: Merge, end_s: f64) -> Vec<Point> {
    let cell = |name: &str| {
        let index = timeline.columns.iter().position(|column| column == name);
        move |row: &Vec<Option<f64>>| *row.get(index?)?
    };
    let [time_s, interval_s, requests, own] = ["time_s", "interval_s", "workload.requests", column].map(cell);
    let rows = &timeline.rows[..timeline.rows.partition_point(|row| time_s(row) < Some(end_s))];
    let (rows_per_point, full_s) =
        (rows.len().div_ceil(MAX_INTERVALS).max(1), rows.first().and_then(interval_s).unwrap_or(0.0));
    let point = |rows: &[Vec<Option<f64>>]| {
        let (span_s, cells) = (rows.iter().filter_map(interval_s).sum::<f64>(), rows.iter().filter_map(own));
        let value = match merge {
            // A sliver of an interval at the end would show as a spike.
            Merge::Rate => {
                Some(cells.sum::<f64>() / span_s).filter(|_| span_s >= full_s * rows_per_point as f64 / 2.0)?
            }
            Merge::Level(scale) => scale * own(rows.last()?)?,
            Merge::Largest => cells.reduce(f64::max)?,
            Merge::ByRequests => {
                rows.iter().filter_map(|row| Some(own(row)? * requests(row)?)).sum::<f64>()
                    / rows.iter().filter_map(requests).sum::<f64>()
            }
        };
        Some((time_s(&rows[0])? + span_s / 2.0, value, None)).filter(|_| value.is_finite())
    };
    rows.chunks(rows_per_point).filter_map(point).collect()
}
