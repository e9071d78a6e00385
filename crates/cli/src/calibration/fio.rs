//! Reads fio's JSON output.

use std::path::Path;

use serde_json::Value;
use stacksim_core::Bytes;

use crate::{Error, files, import};

/// One job of fio's.
pub(crate) struct Measurement {
    pub name: String,
    pub is_read: bool,
    pub is_random: bool,
    pub request_bytes: u64,
    pub depth: u64,
    pub iops: f64,
    /// Its `size` or `filesize`.
    size: Option<String>,
}

/// How much of a device the random jobs of the file at `path` used.
pub(crate) fn span_of(jobs: &[Measurement], capacity: Bytes, path: &Path) -> Result<Bytes, Error> {
    let bytes = |size: &str| match size.strip_suffix('%') {
        Some(percent) => percent.parse().ok().map(|percent: u64| (capacity.0 / 100).saturating_mul(percent)),
        None => import::size(size.trim_end_matches(['b', 'B'])),
    };
    let random = jobs.iter().filter(|job| job.is_random);
    let mut spans = Vec::from_iter(random.map(|job| job.size.as_deref().map_or(Some(capacity.0), bytes)));
    spans.dedup();
    match spans[..] {
        [] => Ok(capacity),
        [Some(span_bytes)] => Ok(Bytes(span_bytes.min(capacity.0))),
        _ => Err(Error::Input(format!("{}: its random jobs have no one plain `size`: give --span", path.display()))),
    }
}

pub(crate) fn read_measurements(path: &Path) -> Result<Vec<Measurement>, Error> {
    let (text, refuse) =
        (files::read_text(path)?, |cause: String| Error::Input(format!("{}: {cause}", path.display())));
    // fio may print notes before and after it.
    let start = text.find('{').unwrap_or(0);
    let padded = "\n".repeat(text[..start].matches('\n').count()) + &text[start..];
    let output = serde_json::Deserializer::from_str(&padded).into_iter::<Value>().next().unwrap_or(Ok(Value::Null));
    let output =
        output.map_err(|error| refuse(format!("it is not the output of `fio --output-format=json`: {error}")))?;
    let jobs = output["jobs"]
        .as_array()
        .filter(|jobs| !jobs.is_empty())
        .ok_or_else(|| refuse("it holds no fio jobs".into()))?;
    let read = |job: &Value| {
        let name = job["jobname"].as_str().unwrap_or_default();
        measurement(name, job, &output["global options"]).map_err(|cause| refuse(format!("job `{name}`: {cause}")))
    };
    jobs.iter().map(read).collect()
}

fn measurement(name: &str, job: &Value, global: &Value) -> Result<Measurement, String> {
    let option = |names: &[&str]| {
        [&job["job options"], global]
            .into_iter()
            .find_map(|options| names.iter().find_map(|&name| options[name].as_str()))
    };
    let number = |names: &[&str], default: u64| {
        let parse = |text: &str| {
            import::size(text.trim_end_matches(['b', 'B'])).filter(|number| (1..=1 << 30).contains(number))
        };
        option(names).map_or(Ok(default), |text| {
            parse(text).ok_or_else(|| format!("{}={text} is not one plain number", names[0]))
        })
    };
    let mode = option(&["rw", "readwrite"]).unwrap_or("read");
    let direction = mode.trim_start_matches("rand");
    let engine = option(&["ioengine"]).unwrap_or("psync");
    if let Some(code) = job["error"].as_u64().filter(|&code| code != 0) {
        return Err(format!("it failed with error {code}"));
    } else if !["read", "write"].contains(&direction) {
        return Err(format!("rw={mode} is not plain reading or writing"));
    } else if option(&["direct"]) != Some("1") {
        return Err("without direct=1 it measured the page cache".into());
    } else if number(&["numjobs"], 1)? != 1 {
        return Err("it must have numjobs=1".into());
    }
    Ok(Measurement {
        name: name.into(),
        is_read: direction == "read",
        is_random: direction != mode,
        request_bytes: number(&["bs", "blocksize"], 4096)?,
        depth: if engine.contains("sync") { 1 } else { number(&["iodepth"], 1)? },
        iops: job[direction]["iops"].as_f64().filter(|iops| (0.01..1e9).contains(iops)).ok_or("it did no I/O")?,
        size: option(&["size", "filesize"]).map(String::from),
    })
}
