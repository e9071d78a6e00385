//! Several results side by side.

use indexmap::IndexSet;
use stacksim_core::units::three_digits;

use super::{
    document::{Body, Document},
    labels::metric_name,
    text::{figure, percent, with_interval},
};
use crate::{
    RunResult,
    sweep::{
        fields::{Basis, Fields},
        quantity::{Unit, label},
    },
};

const ANSWERS: [&str; 12] = [
    "write_amplification",
    "media_write_bytes",
    "workload.latency.all.mean_s",
    "workload.latency.all.p50_s",
    "workload.latency.all.p99_s",
    "workload.latency.read.p99_s",
    "workload.latency.write.p99_s",
    "flash_lifetime_years",
    "cost_usd",
    "service_cost_usd",
    "elapsed_s",
    "settle_s",
];
const LAYER_FIGURES: [&str; 4] = [".out.read_bytes", ".out.write_bytes", ".latency.all.mean_s", ".utilisation"];

pub(crate) fn document(runs: &[(String, RunResult)]) -> Document {
    let fields: Vec<_> = runs.iter().map(|run| Fields::comparable(&run.1)).collect();
    let paths: IndexSet<_> = fields.iter().flat_map(|fields| fields.0.keys().map(String::as_str)).collect();
    let header: Vec<_> = [""].into_iter().chain(runs.iter().map(|run| run.0.as_str())).collect();
    let figure_row = |path: &str| {
        let numbers: Vec<_> = fields.iter().map(|fields| fields.0.get(path).and_then(|value| value.as_f64())).collect();
        let cells = numbers.iter().enumerate().map(|(index, &number)| {
            let ratio =
                number.zip(numbers[0]).map(|(own, first)| own / first).filter(|ratio| index > 0 && ratio.is_finite());
            let text = |number| {
                if path.ends_with(".utilisation") { percent(number) } else { figure(Unit::of_field(path), number) }
            };
            let interval = fields[index].interval(path);
            let own = number.map_or(text(None), |number| with_interval(|bound| text(Some(bound)), number, interval));
            let ratio = ratio.map(three_digits);
            own + &ratio.map_or(String::new(), |ratio| {
                if interval.is_some() { format!(", {ratio}x") } else { format!(" ({ratio}x)") }
            })
        });
        numbers.iter().any(|&number| number > Some(0.0)).then(|| [metric_name(path)].into_iter().chain(cells).collect())
    };
    // The keys of a layer that only some have would bury the rest, and the stack's row shows that difference.
    let text_row = |path: &str| {
        let cells: Vec<_> = fields.iter().filter_map(|fields| fields.0.get(path).map(label)).collect();
        let differs = cells.len() == runs.len() && cells.iter().any(|cell| *cell != cells[0]);
        differs.then(|| [vec![path.trim_start_matches("scenario.").to_owned()], cells].concat())
    };
    let of_layers = paths
        .iter()
        .filter(|path| path.starts_with("layers.") && LAYER_FIGURES.iter().any(|ending| path.ends_with(ending)));
    let settings =
        paths.iter().filter(|path| path.starts_with("scenario.") || ["version", "commit", "trace_hash"].contains(path));
    let state = |run: &(String, RunResult)| match &run.1.outcome.long_run {
        Some(long_run) if long_run.reached => "reached, with 95% intervals".to_owned(),
        Some(_) => "NOT REACHED".to_owned(),
        None => "not sought".to_owned(),
    };
    let long_run_row = (runs.iter().any(|run| run.1.outcome.long_run.is_some()))
        .then(|| std::iter::once("long run".to_owned()).chain(runs.iter().map(state)).collect());
    let lengths = Vec::from_iter(runs.iter().map(|run| Some(Basis::of(&run.1)?.length)));
    let basis_row = lengths.iter().any(Option::is_some).then(|| {
        let lengths = lengths.into_iter().map(|length| length.unwrap_or("the whole run".into()));
        std::iter::once("totals are for".to_owned()).chain(lengths).collect()
    });
    Document::new([
        (
            "Answers",
            Body::table(
                &header,
                1,
                long_run_row
                    .into_iter()
                    .chain(basis_row)
                    .chain(ANSWERS.into_iter().filter_map(figure_row))
                    .chain(text_row("saturated")),
            ),
        ),
        ("Layers", Body::table(&header, 1, of_layers.copied().filter_map(figure_row))),
        ("Settings that differ", Body::table(&header, 1, settings.copied().filter_map(text_row))),
    ])
}
