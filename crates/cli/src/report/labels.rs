//! What tables and charts call a result's fields and a sweep's points.

use crate::sweep::{
    analysis::{Analysis, Design},
    points::{Manifest, Point},
    quantity::label,
};

pub(super) fn metric_name(field: &str) -> String {
    let without_unit = ["_s", "_usd", "_years"].iter().find_map(|ending| field.strip_suffix(ending)).unwrap_or(field);
    match without_unit.strip_prefix("workload.latency.") {
        Some(kind) => {
            format!("{} latency", kind.trim_start_matches("all.").trim_start_matches("by_activity.").replace('.', " "))
        }
        None => without_unit.trim_start_matches("layers.").replace(".stats.", " ").replace(['_', '.'], " "),
    }
}

pub(super) fn point_label(manifest: &Manifest, point: &Point, axes: impl Iterator<Item = usize>) -> Vec<String> {
    axes.map(|axis| label(&manifest.axes[axis].values[point.choices[axis]])).collect()
}

pub(super) fn design_label(analysis: &Analysis, design: &Design) -> Vec<String> {
    point_label(&analysis.manifest, &analysis.manifest.points[design.point], analysis.axes.iter().copied())
}
