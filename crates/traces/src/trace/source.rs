//! A scenario's trace: its keys, checked against the files and against the stack.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use stacksim_core::{
    Bytes, Demand, Interface, Time, Workload,
    config::{ConfigError, Keys, OneOrMany, require, require_within, to_keys, unknown_name},
};

use super::{MAX_ADDRESS, TraceCache, TraceInfo, feed::FileSet, replay::Replay, selection::Selection, survey::Survey};
use crate::{
    WorkloadError,
    formats::{Choice, CsvLayout, Events, format_names},
    source::{Capacity, Source, Timing},
};

/// Wrapped addresses keep their alignment to this.
const WRAP_ALIGNMENT_BYTES: u64 = 1 << 16;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct TraceKeys {
    /// A path, a glob or a list of them; `-` is standard input. Files with arrival times are merged by time; others follow one another.
    trace: OneOrMany,
    /// The files' format. Left out, it is found from their content.
    format: Option<String>,
    /// For blktrace and blkparse: whether requests are taken as `queued`, before merging, or as `issued` to the device.
    events: Events,
    /// For a table in no known format: its columns, units and op words.
    csv: Option<CsvLayout>,
    /// Leaves malformed lines out and counts them, in place of refusing the trace.
    skip_malformed: bool,
    /// Sorts each file by time in the temporary folder, however disordered it is.
    sort: bool,
    /// Replays this volume, or list of volumes, alone. Left out, all volumes lie end to end on the one stack.
    volume: Option<Volumes>,
    /// Skips the requests of this much time from the trace's first.
    pub(super) start: Time,
    /// Stops this long after the trace's first request.
    pub(super) end: Option<Time>,
    /// Stops after this many requests.
    pub(super) limit: Option<u64>,
    /// How many times the trace is played.
    pub(super) repeat: u64,
    /// What to do about addresses beyond the stack's capacity.
    fit: Fit,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Fit {
    Refuse,
    Wrap,
}

/// One name or several. A scenario may give a name as a number.
#[derive(JsonSchema)]
#[schemars(with = "Value", extend("x-unit" = "text or list"))]
struct Volumes(Vec<String>);

impl<'de> Deserialize<'de> for Volumes {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (value, name) = (Value::deserialize(deserializer)?, |name: &Value| {
            name.as_str().map_or_else(|| name.to_string(), str::to_owned)
        });
        Ok(Self(value.as_array().map_or_else(|| vec![name(&value)], |names| names.iter().map(name).collect())))
    }
}

impl Serialize for Volumes {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if let [only] = &self.0[..] { only.serialize(serializer) } else { self.0.serialize(serializer) }
    }
}

impl Default for TraceKeys {
    fn default() -> Self {
        Self {
            trace: OneOrMany::default(),
            format: None,
            events: Events::default(),
            csv: None,
            skip_malformed: false,
            sort: false,
            volume: None,
            start: Time::ZERO,
            end: None,
            limit: None,
            repeat: 1,
            fit: Fit::Refuse,
        }
    }
}

impl TraceKeys {
    pub(super) fn selection(&self) -> Selection {
        Selection {
            volumes: self.volume.as_ref().map(|volumes| volumes.0.clone()).unwrap_or_default(),
            start: self.start,
            end: self.end,
            limit: self.limit,
        }
    }

    pub(super) fn files(&self, folder: &Path) -> Result<FileSet, ConfigError> {
        require(!self.trace.0.is_empty(), "trace", "is missing: a workload needs a `trace` or a `generator`")?;
        require_within("repeat", self.repeat, 1..=1_000_000_000)?;
        require(self.limit != Some(0), "limit", "must be above zero")?;
        require(self.end.is_none_or(|end| end > self.start), "end", "must come after `start`")?;
        require(self.volume.as_ref().is_none_or(|volumes| !volumes.0.is_empty()), "volume", "names no volume")?;
        let mut paths = Vec::new();
        for pattern in &self.trace.0 {
            for path in expand(folder, pattern).map_err(|message| ConfigError::new("trace", message))? {
                require(!paths.contains(&path), "trace", format!("names {} twice", path.display()))?;
                paths.push(path);
            }
        }
        let name = self.format.as_deref();
        let name = self.csv.as_ref().map_or(Ok(name), |csv| csv.format_name(name).map(Some))?;
        let format = name.map(|name| {
            Choice::named(name).ok_or_else(|| ConfigError::new("format", unknown_name("format", name, format_names())))
        });
        Ok(FileSet {
            paths,
            format: format.transpose()?.unwrap_or(Choice::Detect),
            events: self.events,
            csv: self.csv.clone(),
            skips_malformed: self.skip_malformed,
            sorts: self.sort,
        })
    }

    pub(super) fn check_against(&self, survey: &Survey) -> Result<(), ConfigError> {
        let (has_window, has_times) =
            (self.start > Time::ZERO || self.end.is_some(), survey.reading.timing == Timing::Arrivals);
        require(
            has_times || !has_window,
            if self.end.is_some() { "end" } else { "start" },
            "needs a trace with arrival times",
        )?;
        for wanted in self.volume.iter().flat_map(|volumes| &volumes.0) {
            let known = survey.names.volumes.names()[1..].iter().map(String::as_str);
            require(
                known.clone().any(|name| name.eq_ignore_ascii_case(wanted)),
                "volume",
                unknown_name("volume", wanted, known.take(20)),
            )?;
        }
        require(survey.info.requests > 0, "start", "leaves no request of the trace")
    }
}

/// The file that `pattern` names, or else those that it matches, in order.
fn expand(folder: &Path, pattern: &str) -> Result<Vec<PathBuf>, String> {
    let path = folder.join(pattern);
    if pattern == crate::input::STANDARD_INPUT {
        return Ok(vec![pattern.into()]);
    } else if path.exists() {
        return Ok(vec![path]);
    }
    let full_pattern = Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join(pattern);
    let matches = glob::glob(&full_pattern.to_string_lossy())
        .map_err(|error| format!("`{pattern}` is no file or glob: {error}"))?;
    let paths: Vec<_> = matches.collect::<Result<_, _>>().map_err(|error| error.to_string())?;
    if paths.is_empty() && folder.join(format!("{pattern}.blktrace.0")).exists() {
        // As blkparse does, given a device's name.
        return expand(folder, &format!("{pattern}.blktrace.*"));
    }
    if paths.is_empty() { Err(format!("there is no file {}", path.display())) } else { Ok(paths) }
}

pub(crate) struct TraceSource {
    pub(super) keys: TraceKeys,
    pub(super) survey: Arc<Survey>,
    /// The size that addresses wrap at, if any reaches beyond it.
    pub(super) wrap_bytes: Option<u64>,
}

impl TraceSource {
    pub fn new(keys: TraceKeys, folder: &Path, traces: &TraceCache) -> Result<Self, WorkloadError> {
        let survey = traces.survey(&keys.files(folder)?, &keys)?;
        keys.check_against(&survey)?;
        require(survey.reach.bytes <= MAX_ADDRESS.0, "trace", format!("its volumes together exceed {MAX_ADDRESS}"))?;
        Ok(Self { keys, survey, wrap_bytes: None })
    }
}

impl Source for TraceSource {
    fn demand(&self) -> Demand {
        let mut demand = Demand::new(self.survey.info.interface);
        demand.nodes = self.survey.nodes.iter().max().map_or(1, |&last| u32::from(last) + 1);
        demand
    }

    fn timing(&self) -> Timing {
        self.survey.reading.timing
    }

    fn requests(&self) -> Option<u64> {
        Some(self.survey.info.requests.saturating_mul(self.keys.repeat).min(self.keys.limit.unwrap_or(u64::MAX)))
    }

    fn fit(&mut self, capacity: Option<Capacity<'_>>) -> Result<(), ConfigError> {
        let (info, reach) = (&self.survey.info, self.survey.reach);
        let is_exceeded = |capacity: &Capacity<'_>| info.interface == Interface::Block && reach.bytes > capacity.bytes;
        let Some(Capacity { bytes, layer }) = capacity.filter(is_exceeded) else { return Ok(()) };
        let (what, alone) = match info.volumes {
            1 if reach.line == 0 => ("it reaches".into(), ""),
            1 => (format!("line {} of {} reaches", reach.line, self.survey.file_names[reach.file as usize]), ""),
            volumes => (format!("its {volumes} volumes, laid end to end, reach"), "choose one `volume`, "),
        };
        let message = format!(
            "{what} {} ({} bytes), beyond the capacity of {layer}, {}. Raise that capacity, {alone}or set `fit = \"wrap\"`",
            Bytes(reach.bytes),
            reach.bytes,
            Bytes(bytes)
        );
        require(self.keys.fit == Fit::Wrap, "trace", message)?;
        let wrap_bytes = if bytes >= WRAP_ALIGNMENT_BYTES { bytes - bytes % WRAP_ALIGNMENT_BYTES } else { bytes };
        let largest = Bytes(self.survey.largest_request_bytes);
        require(
            largest.0 <= wrap_bytes,
            "fit",
            format!("a request of {largest} exceeds the whole capacity of {layer}"),
        )?;
        self.wrap_bytes = Some(wrap_bytes);
        Ok(())
    }

    fn reach_bytes(&self) -> u64 {
        if self.survey.info.interface == Interface::Block { self.survey.reach.bytes } else { 0 }
    }

    fn start(&self, _: u64) -> Box<dyn Workload + '_> {
        Box::new(Replay::new(self))
    }

    fn keys(&self) -> Keys {
        to_keys(&self.keys)
    }

    fn warnings(&self) -> Vec<String> {
        let mut warnings = self.survey.reading.warnings.clone();
        warnings.extend(self.wrap_bytes.map(|bytes| {
            format!(
                "Addresses were wrapped at {}, so distinct data shares addresses and locality is overstated. \
                 A capacity of {} avoids that.",
                Bytes(bytes),
                Bytes(self.survey.reach.bytes)
            )
        }));
        warnings
    }

    fn digest(&self) -> u128 {
        self.survey.digest()
    }

    fn trace_info(&self) -> Option<&TraceInfo> {
        Some(&self.survey.info)
    }
}
