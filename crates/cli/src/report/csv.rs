//! CSV files.

use std::path::Path;

use indexmap::IndexSet;
use serde_json::Value;
use stacksim_core::{DeviceRequest, InstanceOutcome, Timeline};

use crate::{
    Error, files,
    sweep::{fields::Fields, folder::Folder, points::Manifest, quantity::label},
};

/// Keeps a spreadsheet from running a user's text as a formula.
pub(super) fn text_cell(text: &str) -> String {
    if text.starts_with(['=', '+', '-', '@', '\t', '\r']) { format!("'{text}") } else { text.to_owned() }
}

fn number_cell(number: Option<f64>) -> String {
    number.map(|number| number.to_string()).unwrap_or_default()
}

pub(crate) fn value_cell(value: &Value) -> String {
    if value.is_number() { value.to_string() } else { text_cell(&label(value)) }
}

pub(crate) fn to_csv(header: Vec<String>, rows: impl Iterator<Item = Vec<String>>) -> Vec<u8> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    std::iter::once(header.iter().map(|name| text_cell(name)).collect())
        .chain(rows)
        .for_each(|row| writer.write_record(row).expect("rows are as wide as their header"));
    writer.into_inner().expect("memory takes every write")
}

pub(crate) fn timeline_csv(timeline: &Timeline) -> Vec<u8> {
    to_csv(timeline.columns.clone(), timeline.rows.iter().map(|row| row.iter().copied().map(number_cell).collect()))
}

pub(crate) fn read_timeline(path: &Path) -> Result<Timeline, Error> {
    let text = files::read_text(path)?;
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let refuse = |error: csv::Error| Error::Input(format!("{}: {error}", path.display()));
    let columns = reader.headers().map_err(refuse)?.iter().map(String::from).collect();
    Ok(Timeline { columns, rows: reader.deserialize().collect::<Result<_, _>>().map_err(refuse)? })
}

pub(crate) fn requests_csv(requests: &[DeviceRequest]) -> Vec<u8> {
    let header = ["time_s", "instance", "op", "offset_bytes", "size_bytes", "causes", "weight"];
    let row = |request: &DeviceRequest| {
        vec![
            request.time_s.to_string(),
            text_cell(&request.instance),
            format!("{:?}", request.op).to_lowercase(),
            request.offset_bytes.to_string(),
            request.size_bytes.to_string(),
            text_cell(&super::text::causes(&request.causes)),
            request.weight.to_string(),
        ]
    };
    to_csv(header.map(String::from).into(), requests.iter().map(row))
}

pub(crate) fn instances_csv(instances: &[InstanceOutcome]) -> Vec<u8> {
    let traffic_columns =
        ["in", "out"].map(|side| ["reads", "writes", "read_bytes", "write_bytes"].map(|name| format!("{side}.{name}")));
    let header = ["instance", "layer"].map(String::from).into_iter().chain(traffic_columns.into_iter().flatten());
    let header = header.chain(["utilisation", "latency.mean_s", "latency.max_s"].map(String::from));
    let row = |instance: &InstanceOutcome| {
        let mut row = vec![text_cell(&instance.path), text_cell(&instance.layer)];
        for traffic in [instance.incoming, instance.outgoing] {
            row.extend(
                [traffic.reads, traffic.writes, traffic.read_bytes, traffic.write_bytes].map(|count| count.to_string()),
            );
        }
        row.extend([instance.utilisation, instance.mean_latency_s, instance.max_latency_s].map(number_cell));
        row
    };
    to_csv(header.collect(), instances.iter().map(row))
}

/// A row for each point. The results are read twice, so that they need not all be in memory.
pub(crate) fn results_csv(folder: &Folder<'_>, manifest: &Manifest) -> Vec<u8> {
    let axes: IndexSet<_> = manifest.axes.iter().map(|axis| format!("scenario.{}", axis.key)).collect();
    let results = manifest.points.iter().filter_map(|point| folder.load(point).ok());
    let mut columns: IndexSet<_> =
        results.flat_map(|result| Fields::of(&result).0.into_keys()).filter(|path| !axes.contains(path)).collect();
    columns.sort_by_key(|path| path.starts_with("scenario."));
    let rows = manifest.points.iter().map(|point| {
        let (fields, status) =
            folder.load(point).map_or_else(|status| (None, status), |result| (Some(Fields::of(&result)), "ok".into()));
        let figures = columns.iter().map(|path| fields.as_ref().map(|fields| fields.get(path)).unwrap_or_default());
        point.values.iter().cloned().chain([status.into()]).chain(figures).map(|value| value_cell(&value)).collect()
    });
    to_csv(axes.iter().cloned().chain(["status".into()]).chain(columns.iter().cloned()).collect(), rows)
}
