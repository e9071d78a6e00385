//! Infers a drive from `smartctl`, and its load from `iostat`.

use std::path::PathBuf;

use serde::Deserialize;
use stacksim_core::{
    Bytes, Time,
    config::{Preset, Registry},
};

use super::{
    Basis::{Guessed, Read},
    Draft, WORKLOAD,
    iostat::{self, Load, Rates},
    rounded, size_value,
    smartctl::{self, Drive},
    twin::Observations,
    whole,
};
use crate::Error;

/// How the model numbers of some presets' drives begin, or what they hold.
const MODELS: [(&str, &str); 12] = [
    ("MZQL2", "samsung-pm9a3"),
    ("MZ7L3", "samsung-pm893-960gb"),
    ("870 EVO", "samsung-870-evo"),
    ("990 PRO", "samsung-990-pro"),
    ("KCMY", "kioxia-cm7-r-3.84tb"),
    ("SBFPF2BV", "solidigm-d5-p5336-15.36tb"),
    ("SBFPF2BU", "solidigm-d5-p5430-7.68tb"),
    ("ST20000NM", "exos-x20"),
    ("ST8000AS0002", "st8000as0002"),
    ("ST5000AS0011", "st5000as0011"),
    ("ST8000DM004", "barracuda-8tb"),
    ("WD60EFAX", "wd-red-6tb"),
];
/// Makers round their capacities by less than this.
const SAME_CAPACITY_SHARE: f64 = 0.01;
const PAGE_BYTES: f64 = 4096.0;
/// Requests of this mean size are guessed to be sequential.
const STREAM_BYTES: f64 = 262_144.0;
/// Reads that take longer than this on average are guessed to come from a disk.
const SLOWEST_FLASH_S: f64 = 0.002;
/// SMART counts bytes and not requests, which are guessed to be of this size.
const USUAL_REQUEST_BYTES: f64 = 32_768.0;

pub(super) fn infer(
    iostat_paths: &[PathBuf],
    smartctl_paths: &[PathBuf],
    registry: &Registry,
    draft: &mut Draft,
) -> Result<(), Error> {
    for path in [iostat_paths, smartctl_paths].into_iter().flat_map(|paths| paths.iter().skip(1)) {
        draft.omit(
            &path.display().to_string(),
            "the drives are taken to be alike, so only the first file of a kind is read",
        );
    }
    let drive = smartctl_paths.first().map(|path| smartctl::read(path)).transpose()?;
    let is_nvme = drive.as_ref().map(|drive| drive.is_nvme);
    let load = iostat_paths.first().map(|path| iostat::read(path, is_nvme)).transpose()?;
    if let Some(Load { names, left_out, .. }) = load.as_ref().filter(|load| !load.left_out.is_empty()) {
        let reason = format!("the twin is of {}. For another drive, run iostat on it alone", names.join(", "));
        draft.omit(&format!("the load of {}", left_out.join(", ")), &reason);
    }
    let Some(layer) = ["drive", "hdd", "ssd"].into_iter().find(|layer| draft.has_layer(layer)) else { return Ok(()) };
    match (&drive, &load) {
        (Some(drive), _) => infer_drive(layer, drive, registry, draft),
        (None, Some(Load { names, rates, .. })) => {
            let is_disk = rates.waiting[0] > SLOWEST_FLASH_S * rates.requests_per_s[0];
            let flash = if names[0].starts_with("nvme") { "samsung-pm9a3" } else { "samsung-pm893-3.84tb" };
            let preset = if is_disk && !names[0].starts_with("nvme") { "exos-x18-12tb" } else { flash };
            draft.infer(
                layer,
                "preset",
                preset,
                Guessed("its name and latency suggest such a drive, and smartctl would tell"),
            );
        }
        (None, None) if layer == "hdd" && draft.observations.is_some() => {
            draft.infer(layer, "preset", "exos-x18-16tb", Guessed("smartctl would tell"));
        }
        (None, None) => return Ok(()),
    }
    if layer == "drive" {
        infer_load(load.as_ref(), drive.as_ref(), draft);
    } else if let Some(Load { names, .. }) =
        load.filter(|_| draft.has_layer("volumes") && draft.value("volumes", None, "count").is_none())
    {
        draft.infer("volumes", "count", names.len() as i64, Read("the busy drives of iostat"));
    }
    Ok(())
}

fn infer_drive(layer: &'static str, drive: &Drive, registry: &Registry, draft: &mut Draft) {
    let like = match (drive.rpm, drive.is_nvme) {
        (Some(_), _) if drive.capacity_bytes > 10_000_000_000_000 => "exos-x18-16tb",
        (Some(_), _) => "exos-7e10-8tb",
        (None, true) => "samsung-pm9a3",
        (None, false) => "samsung-pm893-3.84tb",
    };
    let (name, basis) = match MODELS.iter().find(|model| drive.model.to_uppercase().contains(model.0)) {
        Some((_, name)) => (*name, Read("the model number")),
        None => (like, Guessed("a drive of the same kind. `stacksim calibrate` makes one of your own")),
    };
    let table = [("capacity".to_owned(), drive.capacity_bytes.into())].into_iter().collect();
    let (name, preset) = registry.preset_for(name, &table).expect("these presets are built in");
    draft.infer(layer, "preset", name, basis);
    // A key that repeats the preset's would stay behind when the user tries another.
    if !has_capacity(preset, drive.capacity_bytes) {
        draft.infer(layer, "capacity", size_value(drive.capacity_bytes), Read("smartctl"));
    }
    if let Some(rpm) = drive.rpm.filter(|&rpm| preset.keys.get("rpm").and_then(|own| own.as_f64()) != Some(rpm)) {
        draft.infer(layer, "rpm", whole(rpm), Read("smartctl"));
    }
}

fn has_capacity(preset: &Preset, capacity_bytes: u64) -> bool {
    let own = preset.keys.get("capacity").and_then(|own| Bytes::deserialize(own).ok());
    own.is_some_and(|own| (own.0 as f64 / capacity_bytes as f64 - 1.0).abs() < SAME_CAPACITY_SHARE)
}

/// The two multiples of a page on either side of a mean size, weighted to give that mean.
fn sizes_around(mean_bytes: f64) -> toml::Value {
    let pages = (mean_bytes / PAGE_BYTES).clamp(0.125, 65_536.0);
    let (low, high_percent) = (pages.floor(), (100.0 * pages.fract()).round());
    if low == 0.0 {
        return whole((pages * 8.0).round() * 512.0);
    }
    let weighted = [(low, 100.0 - high_percent), (low + 1.0, high_percent)].into_iter().filter(|size| size.1 > 0.0);
    Vec::from_iter(weighted.map(|(pages, weight)| vec![whole(pages * PAGE_BYTES), whole(weight)])).into()
}

fn infer_load(load: Option<&Load>, drive: Option<&Drive>, draft: &mut Draft) {
    let lifelong = drive.and_then(|drive| {
        let bytes_per_s = [drive.bytes[0].unwrap_or(0.0) / drive.powered_s?, drive.bytes[1]? / drive.powered_s?];
        Some(Rates {
            requests_per_s: bytes_per_s.map(|bytes| bytes / USUAL_REQUEST_BYTES),
            bytes_per_s,
            ..Rates::default()
        })
    });
    let Some(rates) = load.map(|load| load.rates).or(lifelong).filter(|rates| rates.all_per_s() > 0.0) else { return };
    let source = load.map(|load| match &load.names[..] {
        [name] => format!("iostat, for {name}"),
        names => format!("iostat, as the mean of {}", names.join(", ")),
    });
    let basis = source.as_deref().map_or(Guessed("the bytes of its life so far, in requests of a usual size"), Read);
    draft.infer(WORKLOAD, "rate", rounded(rates.all_per_s()), basis);
    draft.infer(WORKLOAD, "read_share", rounded(rates.requests_per_s[0] / rates.all_per_s()), basis);
    let mean_bytes = (rates.bytes_per_s[0] + rates.bytes_per_s[1]) / rates.all_per_s();
    for (op, key) in ["size", "write_size"].into_iter().enumerate() {
        let own_bytes = Some(rates.bytes_per_s[op] / rates.requests_per_s[op]).filter(|bytes| bytes.is_normal());
        draft.infer(WORKLOAD, key, sizes_around(own_bytes.unwrap_or(mean_bytes)), basis);
    }
    let pattern = if mean_bytes >= STREAM_BYTES { "sequential" } else { "uniform" };
    draft.infer(WORKLOAD, "pattern", pattern, Guessed("only a trace shows addresses"));
    let mut seen = Observations::default();
    seen.add("Bytes read a second", "workload.read_bytes".into(), rates.bytes_per_s[0], true);
    seen.add("Bytes written a second", "workload.write_bytes".into(), rates.bytes_per_s[1], true);
    seen.add(
        "Mean latency of reads",
        "workload.latency.read.mean_s".into(),
        rates.waiting[0] / rates.requests_per_s[0],
        false,
    );
    seen.add(
        "Mean latency of writes",
        "workload.latency.write.mean_s".into(),
        rates.waiting[1] / rates.requests_per_s[1],
        false,
    );
    // iostat calls flash busy while any one of its dies is.
    if drive.is_some_and(|drive| drive.rpm.is_some()) {
        seen.add("Utilisation", "layers.drive.utilisation".into(), rates.busy_share, false);
    }
    if let Some((used_share, powered_s)) = drive.and_then(|drive| drive.used_share.zip(drive.powered_s)) {
        seen.add(
            "Lifetime at its wear so far",
            "flash_lifetime_years".into(),
            powered_s / Time::YEAR.s() / used_share,
            false,
        );
    }
    draft.observations = Some(seen);
}
