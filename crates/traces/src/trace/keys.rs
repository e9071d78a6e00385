//! A trace's keys in `[workload]`, checked against its files.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use stacksim_core::{
    Time,
    config::{ConfigError, OneOrMany, require, require_within, unknown_name},
};

use super::{file_set::FileSet, selection::Selection, survey::Survey};
use crate::{
    Timing,
    formats::{Choice, CsvLayout, Events, format_names},
};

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
    start: Time,
    /// Stops this long after the trace's first request.
    end: Option<Time>,
    /// Stops after this many requests.
    pub(super) limit: Option<u64>,
    /// How many times the trace is played.
    pub(super) repeat: u64,
    /// What to do about addresses beyond the stack's capacity.
    pub(super) fit: Fit,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Fit {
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
    pub fn selection(&self) -> Selection {
        Selection {
            volumes: self.volume.as_ref().map(|volumes| volumes.0.clone()).unwrap_or_default(),
            start: self.start,
            end: self.end,
            limit: self.limit,
        }
    }

    pub fn files(&self, folder: &Path) -> Result<FileSet, ConfigError> {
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

    pub fn check_against(&self, survey: &Survey) -> Result<(), ConfigError> {
        let (has_window, has_times) =
            (self.start > Time::ZERO || self.end.is_some(), survey.reading.timing == Timing::Arrivals);
        require(
            has_times || !has_window,
            if self.end.is_some() { "end" } else { "start" },
            "needs a trace with arrival times",
        )?;
        let has_events = self.events == Events::default() || survey.info.events.is_some();
        require(has_events, "events", "applies only to the traces of blktrace and blkparse")?;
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
