//! Several results side by side.

use indexmap::IndexSet;
use stacksim_core::units::three_digits;

use super::{
    document::{Body, Document},
    labels::metric_name,
    text::{figure, percent},
};
use crate::{
    RunResult,
    sweep::{
        fields::Fields,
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
    let fields: Vec<_> = runs.iter().map(|run| Fields::of(&run.1)).collect();
    let paths: IndexSet<_> = fields.iter().flat_map(|fields| fields.0.keys().map(String::as_str)).collect();
    let header: Vec<_> = [""].into_iter().chain(runs.iter().map(|run| run.0.as_str())).collect();
    let figure_row = |path: &str| {
        let numbers: Vec<_> = fields.iter().map(|fields| fields.0.get(path).and_then(|value| value.as_f64())).collect();
        let cells = numbers.iter().enumerate().map(|(index, &number)| {
            let ratio =
                number.zip(numbers[0]).map(|(own, first)| own / first).filter(|ratio| index > 0 && ratio.is_finite());
            let own =
                if path.ends_with(".utilisation") { percent(number) } else { figure(Unit::of_field(path), number) };
            own + &ratio.map(|ratio| format!(" ({}x)", three_digits(ratio))).unwrap_or_default()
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
    let settings = paths.iter().filter(|path| path.starts_with("scenario.") || **path == "version");
    Document::new([
        ("Answers", Body::table(&header, 1, ANSWERS.into_iter().filter_map(figure_row).chain(text_row("saturated")))),
        ("Layers", Body::table(&header, 1, of_layers.copied().filter_map(figure_row))),
        ("Settings that differ", Body::table(&header, 1, settings.copied().filter_map(text_row))),
    ])
}
