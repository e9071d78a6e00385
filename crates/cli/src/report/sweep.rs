//! The report of a sweep.

use serde_json::{Value, json};
use stacksim_core::units::three_digits;

use super::{
    charts,
    csv::{results_csv, to_csv, value_cell},
    document::{Body, Document},
    labels::{design_label, metric_name, point_label},
    recommendation,
    text::{duration, figure, with_interval},
};
use crate::{
    Error, files,
    sweep::{
        analysis::{Analysis, Design, Flaw, MEAN_LATENCY, TAIL_LATENCY},
        estimate::Estimate,
        fields::{Basis, is_total},
        folder::Folder,
        points::Manifest,
        quantity::Unit,
    },
};

/// Longer tables are left to the CSV files.
const MAX_TERMINAL_ROWS: usize = 40;
const MAX_PAGE_ROWS: usize = 2000;
const MAX_EVEN_MARGIN_SHARE: f64 = 0.5;

/// A row for each of `points`, which ends in its note.
pub(crate) fn point_table(manifest: &Manifest, points: impl Iterator<Item = (usize, String)>) -> Body {
    let header: Vec<_> =
        ["point"].into_iter().chain(manifest.axes.iter().map(|axis| axis.short_name())).chain(["status"]).collect();
    let row = |(index, note): (usize, String)| {
        [
            vec![(index + 1).to_string()],
            point_label(manifest, &manifest.points[index], 0..manifest.axes.len()),
            vec![note],
        ]
        .concat()
    };
    Body::table(&header, header.len(), points.map(row))
}

fn estimate_text(field: &str, estimate: Option<Estimate>) -> String {
    let text = |number| figure(Unit::of_field(field), number);
    estimate.map_or(text(None), |Estimate { mean, margin, bounds }| match margin.filter(|&margin| margin > 0.0) {
        Some(margin) if bounds.is_none() => format!("{} ± {}", text(Some(mean)), text(Some(margin))),
        _ => with_interval(|number| text(Some(number)), mean, bounds),
    })
}

fn verdict(design: &Design) -> String {
    match (&design.failure, &design.flaw) {
        (Some(status), _) => status.clone(),
        (_, Some(Flaw::Inconclusive)) => "inconclusive".into(),
        (_, Some(Flaw::FailsRequests)) => "fails requests".into(),
        (_, Some(Flaw::Saturated(layer))) => format!("{layer} cannot keep up"),
        (_, Some(Flaw::Fills(layer, seconds))) => format!("{layer} is full after {}", duration(*seconds)),
        _ if !design.misses.is_empty() => format!("misses {}", design.misses.join(", ")),
        _ if design.misses_other_load => "will not do under another load".into(),
        _ => "ok".into(),
    }
}

/// The metrics that some design has a figure for. Those that pool reads and writes are shown only if the study needs them.
pub(super) fn shown_metrics(analysis: &Analysis) -> Vec<usize> {
    let named = analysis.manifest.study.named_fields();
    let is_wanted = |&metric: &usize| {
        let field = &*analysis.metrics[metric];
        ![MEAN_LATENCY, TAIL_LATENCY].contains(&field)
            || metric == analysis.latency
            || named.iter().any(|own| own.1 == field)
    };
    let has_figure =
        |&metric: &usize| analysis.designs.iter().any(|design| design.mean(metric).is_some_and(f64::is_finite));
    (0..analysis.metrics.len())
        .filter(|&metric| analysis.is_priced || metric != analysis.cost)
        .filter(has_figure)
        .filter(is_wanted)
        .collect()
}

fn design_table<'a>(
    analysis: &Analysis,
    designs: impl Iterator<Item = &'a Design>,
    cell: impl Fn(&Design, usize) -> String,
) -> Body {
    let (metrics, names) = (
        shown_metrics(analysis),
        analysis.axes.iter().map(|&axis| analysis.manifest.axes[axis].short_name().to_owned()),
    );
    let header: Vec<_> = names
        .chain(["verdict".into()])
        .chain(metrics.iter().map(|&metric| metric_name(&analysis.metrics[metric])))
        .collect();
    let row = |design: &Design| {
        let missed =
            analysis.manifest.study.requirement_fields(&design.misses).map(metric_name).collect::<Vec<_>>().join(", ");
        let short = match design.failure.as_deref() {
            Some(status) if status != crate::sweep::folder::NOT_RUN => "failed".into(),
            None if design.flaw.is_none() && !missed.is_empty() => format!("misses {missed}"),
            _ => verdict(design),
        } + if design.has_idle_seeds { " (seeds changed nothing)" } else { "" };
        design_label(analysis, design)
            .into_iter()
            .chain([short])
            .chain(metrics.iter().map(|&metric| cell(design, metric)))
            .collect()
    };
    Body::table(&header, analysis.axes.len() + 1, designs.map(row))
}

fn best_figures(analysis: &Analysis) -> Body {
    let Some(best) = analysis.best.map(|best| &analysis.designs[best]) else { return Body::List(Vec::new()) };
    let row = |metric: usize| {
        (metric_name(&analysis.metrics[metric]), estimate_text(&analysis.metrics[metric], best.figures[metric]))
    };
    let has_figure = |&metric: &usize| best.mean(metric).is_some_and(f64::is_finite);
    let mut rows = Vec::from_iter(shown_metrics(analysis).into_iter().filter(has_figure).map(row));
    let is_long_run =
        analysis.designs.iter().flat_map(|design| design.figures.iter().flatten()).any(|own| own.bounds.is_some());
    let meaning = match analysis.designs.iter().map(|design| design.points.len()).max() {
        Some(runs @ 2..) if is_long_run => Some(format!("Means of {runs} long runs, with their 95% intervals")),
        Some(runs @ 2..) => Some(format!("Means of {runs} runs, ± their 95% confidence intervals")),
        _ => is_long_run.then(|| "The long run, with 95% intervals".to_owned()),
    };
    let with_totals =
        analysis.best_result.as_ref().filter(|result| analysis.metrics.iter().any(|field| is_total(field, result)));
    let length = with_totals.and_then(Basis::of).map(|basis| format!(". Totals are for {}", basis.length));
    rows.extend(meaning.map(|meaning| ("basis".into(), meaning + &length.unwrap_or_default())));
    Body::List(rows)
}

fn document(analysis: &Analysis, most_rows: usize) -> Document {
    // A whole interval in each cell would make the tables too wide to read, but a wide one is far from even.
    let figure = |design: &Design, metric: usize| {
        let (field, estimate) = (&analysis.metrics[metric], design.figures[metric]);
        match estimate.and_then(|own| Some((own, own.bounds.and(own.margin)? / own.mean))) {
            Some((_, share)) if share > MAX_EVEN_MARGIN_SHARE && share.is_finite() => estimate_text(field, estimate),
            Some((own, share)) if share >= 0.005 && share.is_finite() => {
                format!("{} ± {:.0}%", figure(Unit::of_field(field), Some(own.mean)), 100.0 * share)
            }
            Some((own, _)) => figure(Unit::of_field(field), Some(own.mean)),
            None => estimate_text(field, estimate),
        }
    };
    let change = |design: &Design, metric: usize| {
        let Some((change, mean)) = design.changes[metric].zip(design.mean(metric)) else { return "-".into() };
        let (reference, sign) = (mean - change.mean, if change.mean < 0.0 { "-" } else { "+" });
        if reference == 0.0 {
            return sign.to_owned() + &estimate_text(&analysis.metrics[metric], Some(change));
        }
        let percent = |number: f64| three_digits((100.0 * number / reference).abs());
        let margin =
            change.margin.filter(|&margin| margin > 0.0).map(|margin| format!(" ± {} points", percent(margin)));
        format!("{sign}{}%{}", percent(change.mean), margin.unwrap_or_default())
    };
    let mut front: Vec<_> = analysis.designs.iter().filter(|design| design.is_on_front).collect();
    front.sort_by(|a, b| a.mean(analysis.cost).unwrap_or(0.0).total_cmp(&b.mean(analysis.cost).unwrap_or(0.0)));
    let was_tried = |design: &&Design| {
        !analysis.manifest.study.search || design.failure.as_deref() != Some(crate::sweep::folder::NOT_RUN)
    };
    let is_short = analysis.designs.iter().filter(was_tried).count() <= most_rows;
    let all = analysis.designs.iter().filter(was_tried).filter(|_| is_short);
    let compared = all.clone().filter(|design| design.changes.iter().any(Option::is_some));
    recommendation::document(analysis, best_figures(analysis)).followed_by(Document::new([
        ("Pareto front of cost against latency", design_table(analysis, front.into_iter(), figure)),
        ("All designs", design_table(analysis, all, figure)),
        ("Change from the baseline", design_table(analysis, compared, change)),
        ("Failed points", point_table(&analysis.manifest, analysis.failures().take(most_rows).cloned())),
    ]))
}

pub(crate) fn terminal(analysis: &Analysis) -> String {
    document(analysis, MAX_TERMINAL_ROWS).text()
}

/// A design's row of `summary.csv`.
fn summary_row(analysis: &Analysis, index: usize) -> serde_json::Map<String, Value> {
    let (design, manifest) = (&analysis.designs[index], &analysis.manifest);
    let mut row: serde_json::Map<_, _> = analysis
        .axes
        .iter()
        .map(|&axis| {
            (format!("scenario.{}", manifest.axes[axis].key), manifest.points[design.points[0]].values[axis].clone())
        })
        .collect();
    let facts = [
        ("verdict", json!(verdict(design))),
        ("runs", json!(design.points.len())),
        ("seeds_changed_nothing", json!(design.has_idle_seeds)),
        ("on_front", json!(design.is_on_front)),
        ("best", json!(analysis.best == Some(index))),
    ];
    row.extend(facts.map(|(name, value)| (name.to_owned(), value)));
    for (metric, field) in analysis.metrics.iter().enumerate() {
        let change = (!manifest.study.baseline.is_empty()).then(|| (format!("{field}.change"), design.changes[metric]));
        for (name, estimate) in [(field.clone(), design.figures[metric])].into_iter().chain(change) {
            row.entry(&name).or_insert(json!(estimate.map(|estimate| estimate.mean)));
            row.insert(format!("{name}.ci95"), json!(estimate.and_then(|estimate| estimate.margin)));
            for (end, bound) in ["low", "high"].into_iter().enumerate() {
                row.insert(
                    format!("{name}.{bound}"),
                    json!(estimate.and_then(Estimate::interval).map(|bounds| bounds[end])),
                );
            }
        }
    }
    row
}

pub(crate) fn json(analysis: &Analysis) -> Value {
    let rows: Vec<_> = (0..analysis.designs.len()).map(|index| summary_row(analysis, index)).collect();
    let (failed, points) = (analysis.failures().count(), analysis.manifest.points.len());
    json!({
        "points": points,
        "failed": failed,
        "not_run": analysis.unfinished.len() - failed,
        "answer": recommendation::verdict(analysis),
        "best": analysis.best.map(|best| &rows[best]),
        "designs": rows,
        "estimates": Vec::from_iter(analysis.effects.iter().map(|effect| json!({
            "estimate": effect.what,
            "changes_best": effect.winners != [analysis.best; 2],
            "lost_margin_share": effect.lost_margin_share,
            "goal_shift": effect.shifts[0],
            "latency_shift": effect.shifts[1],
        }))),
        "warnings": analysis.notes.all(),
    })
}

/// Writes the tables and the page from what the folder holds, and again if another shard has added to it meanwhile.
pub(crate) fn write_files(folder: &Folder<'_>, manifest: &Manifest) -> Result<Analysis, Error> {
    loop {
        let (saved_count, analysis) = (folder.saved_count(), Analysis::new(folder, manifest.clone()));
        files::write_whole(&folder.0.join("results.csv"), &results_csv(folder, manifest))?;
        let rows: Vec<_> = (0..analysis.designs.len()).map(|index| summary_row(&analysis, index)).collect();
        let header = rows.first().map(|row| row.keys().cloned().collect()).unwrap_or_default();
        files::write_whole(
            &folder.0.join("summary.csv"),
            &to_csv(header, rows.iter().map(|row| row.values().map(value_cell).collect())),
        )?;
        let (title, charts) = (format!("Sweep of {}", manifest.name), charts::sweep::of_sweep(&analysis));
        document(&analysis, MAX_PAGE_ROWS).write_page(folder.0, &title, &analysis.notes, &charts)?;
        // While points are missing, the shard that runs them will write again.
        let is_whole = || {
            manifest
                .points
                .iter()
                .all(|point| folder.load(point).err().is_none_or(|status| status != crate::sweep::folder::NOT_RUN))
        };
        if folder.saved_count() == saved_count || analysis.unfinished.is_empty() || !is_whole() {
            return Ok(analysis);
        }
    }
}
