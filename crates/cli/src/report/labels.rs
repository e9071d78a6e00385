//! What tables and charts call a result's fields and a sweep's points.

use super::text::figure;
use crate::sweep::{
    analysis::{Analysis, Design},
    condition::Condition,
    points::{DESIGN, Manifest, Point},
    quantity::{Unit, label},
};

pub(crate) fn metric_name(field: &str) -> String {
    let without_unit =
        ["_s", "_usd", "_years", "_w"].iter().find_map(|ending| field.strip_suffix(ending)).unwrap_or(field);
    if let Some(kind) = without_unit.strip_prefix("workload.worst_hour.") {
        return metric_name(&format!("workload.latency.{kind}")) + " in the worst hour";
    }
    match without_unit.strip_prefix("workload.latency.") {
        Some(kind) => {
            format!("{} latency", kind.trim_start_matches("all.").trim_start_matches("by_activity.").replace('.', " "))
        }
        None => without_unit.trim_start_matches("layers.").replace(".stats.", " ").replace(['_', '.'], " "),
    }
}

pub(super) fn point_label(manifest: &Manifest, point: &Point, axes: impl Iterator<Item = usize>) -> Vec<String> {
    let text = |axis: usize| label(&manifest.axes[axis].values[point.choices[axis]]);
    axes.map(|axis| if point.values[axis].is_null() { "-".into() } else { text(axis) }).collect()
}

pub(super) fn design_label(analysis: &Analysis, design: &Design) -> Vec<String> {
    point_label(&analysis.manifest, &analysis.manifest.points[design.points[0]], analysis.axes.iter().copied())
}

/// Its own name if it has one, and then each other axis of the hardware in words.
pub(super) fn design_name(analysis: &Analysis, design: &Design) -> String {
    let (manifest, axes) = (&analysis.manifest, Some(analysis.hardware_axes()).filter(|axes| !axes.is_empty()));
    let (point, mut name, mut settings) = (&manifest.points[design.points[0]], None, Vec::new());
    for axis in axes.unwrap_or(analysis.axes.clone()).into_iter().filter(|&axis| !point.values[axis].is_null()) {
        let (key, value) = (manifest.axes[axis].short_name(), label(&manifest.axes[axis].values[point.choices[axis]]));
        match key.strip_suffix(".preset") {
            _ if key == DESIGN => name = Some(value),
            _ if key == "volumes.count" => {
                settings.push(format!("{value} drive{}", if value == "1" { "" } else { "s" }))
            }
            Some(layer) => settings.push(format!("{layer} {value}")),
            None => settings.push(format!("{} {value}", key.replace(['.', '_'], " "))),
        }
    }
    match (name, settings.join(", ")) {
        (Some(name), settings) if !settings.is_empty() => format!("{name} ({settings})"),
        (name, settings) => name.or(Some(settings).filter(|text| !text.is_empty())).unwrap_or("the only design".into()),
    }
}

/// As in `read p99 latency under 50 ms`.
pub(crate) fn requirement_in_words(condition: &Condition<'_>) -> String {
    let relation = match (condition.is_equality(), condition.is_ceiling()) {
        (true, _) if condition.holds_for(0.0, 0.0) => "of",
        (true, _) => "other than",
        (_, true) => {
            if condition.holds_for(0.0, 0.0) {
                "of at most"
            } else {
                "under"
            }
        }
        _ => {
            if condition.holds_for(0.0, 0.0) {
                "of at least"
            } else {
                "over"
            }
        }
    };
    format!(
        "{} {relation} {}",
        metric_name(condition.left),
        figure(Unit::of_field(condition.left), condition.limit().ok())
    )
}

/// A statistic's name without its unit, and its value with it.
pub(super) fn statistic(name: &str, value: f64) -> String {
    let text = match name {
        "journal_bytes" => return format!("journal size: {}", figure(Unit::Bytes, Some(value))),
        "peak_used_bytes" => return format!("peak of the fullest: {}", figure(Unit::Bytes, Some(value))),
        _ if name.ends_with("_share") => super::text::percent(Some(value)),
        _ if name.ends_with("bytes_per_s") => figure(Unit::BytesPerSecond, Some(value)),
        _ if name.ends_with("_per_s") => {
            return format!(
                "{} a second: {}",
                metric_name(name.trim_end_matches("_per_s")),
                figure(Unit::None, Some(value))
            );
        }
        _ => figure(Unit::of_field(name), Some(value)),
    };
    format!("{}: {text}", metric_name(name.trim_end_matches("_per_s")))
}
