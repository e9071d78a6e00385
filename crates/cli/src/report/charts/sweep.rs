//! The charts of a sweep.

use indexmap::IndexMap;

use super::{
    Chart, GREY, Look,
    plot::{Marks, Plot, Point, Series},
    scale::Scale,
};
use crate::{
    report::{
        labels::{design_name, metric_name},
        sweep::shown_metrics,
        text::figure,
    },
    sweep::{
        analysis::{Analysis, Design},
        quantity::{Unit, label},
    },
};

/// With more lines than this, only their points are drawn.
const MAX_LINES: usize = 40;
/// With more designs than this, only the best and the runners-up are named.
const MAX_NAMES: usize = 12;

pub(crate) fn of_sweep(analysis: &Analysis) -> Vec<Chart> {
    let varied: Vec<_> =
        analysis.axes.iter().copied().filter(|&axis| analysis.manifest.axes[axis].values.len() > 1).collect();
    // Axes that move together make one chart, along the first of them.
    let is_follower = |axis: usize| varied.iter().any(|&other| other < axis && move_together(analysis, axis, other));
    let varied = Vec::from_iter(varied.iter().copied().filter(|&axis| !is_follower(axis)));
    let metrics = shown_metrics(analysis).into_iter().filter(|&metric| metric != analysis.cost);
    let pairs = metrics.flat_map(|metric| varied.iter().map(move |&axis| (metric, axis)));
    front(analysis)
        .into_iter()
        .chain(pairs.filter_map(|(metric, axis)| against_axis(analysis, metric, axis, &varied)))
        .collect()
}

fn move_together(analysis: &Analysis, axis: usize, other: usize) -> bool {
    analysis.manifest.points.iter().all(|point| point.choices[axis] == point.choices[other])
}

/// The line of the study's first requirement on a metric.
fn limit(analysis: &Analysis, metric: usize) -> Option<(f64, String)> {
    let field = &analysis.metrics[metric];
    let limit = analysis.manifest.study.requirements().find(|own| own.1.left == field)?.1.limit().ok()?;
    (limit > 0.0).then(|| (limit, format!("required: {}", figure(Unit::of_field(field), Some(limit)))))
}

/// The heights that a point's marker and error bar reach.
fn heights(&(_, y, ends): &Point) -> [f64; 2] {
    [y, ends.map_or(y, |ends| ends[1])]
}

fn metric_scale(
    analysis: &Analysis,
    metric: usize,
    values: impl Iterator<Item = f64> + Clone,
    needs_zero: bool,
) -> Scale {
    let field = &analysis.metrics[metric];
    let values = values.chain(limit(analysis, metric).map(|limit| limit.0));
    Scale::of(&metric_name(field), Unit::of_field(field), values, [needs_zero, true])
}

fn front(analysis: &Analysis) -> Option<Chart> {
    let place = |design: &Design| {
        let latency = design.figures[analysis.latency]?;
        Some((design.mean(analysis.cost)?, latency.mean, latency.interval()))
    };
    let has_requirements = !analysis.manifest.study.require.0.is_empty();
    type Filter<'a> = &'a dyn Fn(&Design) -> bool;
    let kinds: [(&str, usize, Look, Filter<'_>); 4] = [
        ("Pareto front", GREY - 1, Look::Stairs, &|design| design.is_on_front),
        (if has_requirements { "meets the requirements" } else { "design" }, 0, Look::Points, &Design::is_acceptable),
        ("misses a requirement", 1, Look::Points, &|design| !design.misses.is_empty() && design.flaw.is_none()),
        ("overloaded, full or inconclusive", 3, Look::Points, &|design| design.flaw.is_some()),
    ];
    let series = kinds.map(|(name, colour, look, is_of_kind)| {
        let mut points: Vec<_> =
            analysis.designs.iter().filter(|design| is_of_kind(design)).filter_map(place).collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        Series { name: name.into(), colour, look, points }
    });
    let all = || series.iter().flat_map(|series| &series.points);
    all().next().filter(|_| analysis.is_priced)?;
    let x = metric_scale(analysis, analysis.cost, all().map(|point| point.0), false);
    let y = metric_scale(analysis, analysis.latency, all().flat_map(heights), true);
    let named = |index: usize| {
        place(&analysis.designs[index]).map(|(x, y, _)| (x, y, design_name(analysis, &analysis.designs[index])))
    };
    let few = analysis.ranking.iter().copied().filter(|_| analysis.ranking.len() <= MAX_NAMES);
    let worth_naming =
        indexmap::IndexSet::<_>::from_iter(analysis.best.into_iter().chain(analysis.runners_up()).chain(few));
    let marks = Marks {
        highlight: analysis.best.and_then(named).map(|(x, y, _)| (x, y, "the best design".into())),
        limit: limit(analysis, analysis.latency),
        names: worth_naming.into_iter().filter_map(named).collect(),
    };
    Some(
        Plot { title: "Cost against latency".into(), x, y, legend: String::new(), series: series.into(), marks }
            .draw("front"),
    )
}

/// A line for each combination of the other axes, coloured by one of them.
fn against_axis(analysis: &Analysis, metric: usize, along: usize, varied: &[usize]) -> Option<Chart> {
    let (axes, points) = (&analysis.manifest.axes, &analysis.manifest.points);
    let others: Vec<_> = varied.iter().copied().filter(|&axis| axis != along).collect();
    let coloured_by = others.iter().copied().rfind(|&axis| axes[axis].values.len() <= GREY);
    let is_numeric = points.iter().all(|point| point.values[along].is_number() || point.values[along].is_null());
    let mut lines = IndexMap::<Vec<usize>, Series>::new();
    for design in analysis.designs.iter().filter(|design| !points[design.points[0]].values[along].is_null()) {
        let (point, Some(figure)) =
            (&points[design.points[0]], design.figures[metric].filter(|figure| figure.mean.is_finite()))
        else {
            continue;
        };
        let (name, colour) = coloured_by
            .map_or((String::new(), 0), |axis| (label(&axes[axis].values[point.choices[axis]]), point.choices[axis]));
        let line = lines.entry(others.iter().map(|&axis| point.choices[axis]).collect());
        let x = point.values[along].as_f64().filter(|_| is_numeric).unwrap_or(point.choices[along] as f64);
        line.or_insert(Series { name, colour, look: Look::LineWithPoints, points: Vec::new() }).points.push((
            x,
            figure.mean,
            figure.interval(),
        ));
    }
    let (count, mut series) = (lines.len(), lines.into_values().collect::<Vec<_>>());
    // Nothing lies between two names.
    let is_joined = count <= MAX_LINES && is_numeric;
    for line in &mut series {
        line.points.sort_by(|a, b| a.0.total_cmp(&b.0));
        line.look = if is_joined { line.look } else { Look::Points };
    }
    series.sort_by_key(|line| line.colour);
    let (all, axis) = (|| series.iter().flat_map(|series| &series.points), &axes[along]);
    let first = all().next()?.1;
    all().find(|point| point.1 != first)?;
    let x = match is_numeric {
        true => {
            Scale::of(axis.short_name(), axis.unit().unwrap_or_default(), all().map(|point| point.0), [false, true])
        }
        false => Scale::of_names(
            axis.short_name(),
            &axis.values.iter().map(label).collect::<Vec<_>>(),
            8,
            84 / axis.values.len().min(8),
        ),
    };
    let y = metric_scale(analysis, metric, all().flat_map(heights), true);
    let unshown: Vec<_> =
        others.iter().filter(|&&other| Some(other) != coloured_by).map(|&other| axes[other].short_name()).collect();
    let note = if unshown.is_empty() { String::new() } else { format!(", for each {}", unshown.join(" and ")) };
    let moving = analysis
        .axes
        .iter()
        .filter(|&&other| move_together(analysis, other, along))
        .map(|&other| axes[other].short_name());
    let title =
        format!("{} against {}{note}", metric_name(&analysis.metrics[metric]), Vec::from_iter(moving).join(" and "));
    let legend = coloured_by.map_or("", |axis| axes[axis].short_name()).into();
    Some(
        Plot { title, x, y, legend, series, marks: Marks { limit: limit(analysis, metric), ..Marks::default() } }
            .draw(&format!("{}-by-{}", analysis.metrics[metric], axis.key)),
    )
}
