//! Turns a YCSB workload file, which holds Java properties, into the keys of the `kv` generator.

use std::path::Path;

use rustc_hash::FxHashMap;
use serde_json::json;
use stacksim_core::config::Keys;

use crate::{TraceError, input::Input, text::Lines};

const OPS: [(&str, f64); 5] =
    [("read", 0.95), ("update", 0.05), ("insert", 0.0), ("scan", 0.0), ("readmodifywrite", 0.0)];
const DISTRIBUTIONS: [(&str, &str); 6] = [
    ("uniform", "uniform"),
    ("zipfian", "zipf"),
    ("latest", "latest"),
    ("sequential", "sequential"),
    ("hotspot", "hot-cold"),
    ("exponential", "exponential"),
];
/// Properties that change nothing here.
const HARMLESS: [&str; 6] = ["workload", "readallfields", "table", "columnfamily", "measurementtype", "insertstart"];

struct Properties<'a> {
    path: &'a Path,
    /// Each with its line. Those that have been used are gone.
    values: FxHashMap<String, (String, u64)>,
}

impl<'a> Properties<'a> {
    fn read(path: &'a Path) -> Result<Self, TraceError> {
        let input = Input::all_in(path, &mut Vec::new())?.swap_remove(0);
        let (mut lines, mut values) =
            (Lines::open(&input).map_err(|error| input.unreadable(error))?, FxHashMap::default());
        while let Some(line) = lines.next_line().map_err(|error| input.unreadable(error))? {
            let line = String::from_utf8_lossy(line).trim().to_lowercase();
            if !line.is_empty() && !line.starts_with(['#', '!']) {
                let (name, value) = line.split_once(['=', ':', ' ', '\t']).unwrap_or((&line, ""));
                values.insert(
                    name.to_owned(),
                    (value.trim_start_matches(['=', ':', ' ', '\t']).to_owned(), lines.number),
                );
            }
        }
        let is_workload =
            values.keys().any(|name| name == "recordcount" || name == "workload" || name.ends_with("proportion"));
        if is_workload { Ok(Self { path, values }) } else { Err(input.refuse("it is not a YCSB workload file")) }
    }

    fn take<T>(
        &mut self,
        name: &str,
        expected: &str,
        read: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>, TraceError> {
        let Some((text, line)) = self.values.remove(name) else { return Ok(None) };
        read(&text)
            .map(Some)
            .ok_or_else(|| TraceError::new(self.path, Some(line), format!("{name} must be {expected}, not `{text}`")))
    }

    fn count(&mut self, name: &str) -> Result<Option<u64>, TraceError> {
        self.take(name, "a whole number", |text| text.parse().ok())
    }

    /// A number of which `whole` is all.
    fn share(&mut self, name: &str, whole: f64, default: f64) -> Result<f64, TraceError> {
        let read = |text: &str| text.parse().ok().filter(|number| (0.0..=whole).contains(number));
        Ok(self.take(name, &format!("a number from 0 to {whole}"), read)?.map_or(default, |number: f64| number / whole))
    }

    fn choice(&mut self, name: &str, choices: &[(&str, &'static str)]) -> Result<&'static str, TraceError> {
        let expected = choices.iter().map(|choice| choice.0).collect::<Vec<_>>().join(" or ");
        let chosen = self.take(name, &expected, |text| choices.iter().find(|choice| choice.0 == text))?;
        Ok(chosen.unwrap_or(&choices[0]).1)
    }
}

/// The keys of the `kv` generator that a YCSB workload file stands for. What it leaves out takes YCSB's defaults.
pub fn read_ycsb(path: &Path, warnings: &mut Vec<String>) -> Result<Keys, TraceError> {
    let (mut file, mut weights) = (Properties::read(path)?, [0.0; OPS.len()]);
    for (weight, (op, default)) in weights.iter_mut().zip(OPS) {
        let read = |text: &str| text.parse().ok().filter(|weight| (0.0..1e12).contains(weight));
        *weight = file.take(&format!("{op}proportion"), "a number from 0 up", read)?.unwrap_or(default);
    }
    let [reads, _updates, inserts, scans, both] = weights;
    let (operations, requests) = (weights.iter().sum::<f64>(), weights.iter().sum::<f64>() + both);
    if operations == 0.0 {
        return Err(TraceError::new(path, None, "all its proportions are 0".into()));
    }
    let (field_bytes, fields) = (file.count("fieldlength")?.unwrap_or(100), file.count("fieldcount")?.unwrap_or(10));
    file.choice("fieldlengthdistribution", &[("constant", "")])?;
    let writes_one_field = file.choice("writeallfields", &[("false", "one"), ("true", "all")])? == "one" && fields > 1;
    let per_operation = |count: u64| (count > 0).then(|| (count as f64 * requests / operations).round() as u64);
    let pattern = file.choice("requestdistribution", &DISTRIBUTIONS)?;
    let [hot_share, hot_request_share] = match pattern {
        "hot-cold" => {
            [file.share("hotspotdatafraction", 1.0, 0.2)?, file.share("hotspotopnfraction", 1.0, 0.8)?].map(Some)
        }
        "exponential" => {
            [file.share("exponential.frac", 1.0, 6.0 / 7.0)?, file.share("exponential.percentile", 100.0, 0.95)?]
                .map(Some)
        }
        _ => [None; 2],
    };
    let keys = json!({
        "keys": file.count("recordcount")?.filter(|&count| count > 0),
        "requests": file.count("operationcount")?.and_then(per_operation),
        "rate": file.count("target")?.and_then(per_operation),
        "depth": file.count("threadcount")?,
        "preload": true,
        "value_size": field_bytes.saturating_mul(fields),
        "update_size": writes_one_field.then_some(field_bytes),
        "read_share": (reads + both) / requests,
        "scan_share": scans / requests,
        "insert_share": inserts / requests,
        "pattern": pattern,
        "hot_share": hot_share,
        "hot_request_share": hot_request_share,
        "scan_rows": file.count("maxscanlength")?.unwrap_or(1000),
        "scan_lengths": file.choice("scanlengthdistribution", &[("uniform", "uniform")])?,
    });
    warnings.extend((both > 0.0).then(|| "A read-modify-write of YCSB's became a get and a put that choose their keys apart, and count as two requests.".into()));
    if file.choice("insertorder", &[("hashed", "hashed"), ("ordered", "ordered")])? == "ordered" {
        warnings.push(
            "YCSB's `insertorder=ordered` is not modelled. Inserts are scattered, which overstates compaction.".into(),
        );
    }
    let mut unused: Vec<_> = file.values.into_keys().filter(|name| !HARMLESS.contains(&name.as_str())).collect();
    unused.sort_unstable();
    warnings.extend(
        (!unused.is_empty())
            .then(|| format!("These properties of the YCSB file were not used: {}.", unused.join(", "))),
    );
    Ok(stacksim_core::config::to_keys(&keys).into_iter().filter(|(_, value)| !value.is_null()).collect())
}
