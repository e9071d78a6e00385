//! Reads the JMX dumps of one HBase region server, as its page `/jmx` gives them.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::{Error, files};

const MAX_DUMP_BYTES: u64 = 256 << 20;
const SERVER: &str = "name=RegionServer,sub=Server";

struct Dump(Vec<Value>);

impl Dump {
    fn read(path: &Path) -> Result<Self, Error> {
        let refuse = |cause: String| Error::Input(format!("{}: {cause}", path.display()));
        let text = files::read_start(path, MAX_DUMP_BYTES)?;
        // curl may have saved the page's headers too.
        let start = text.find('{').unwrap_or(0);
        let mut page: Value =
            serde_json::from_str(&("\n".repeat(text[..start].matches('\n').count()) + &text[start..]))
                .map_err(|error| refuse(format!("it is not a whole JMX dump of up to 256 MiB: {error}")))?;
        let dump = Self(serde_json::from_value(page["beans"].take()).unwrap_or_default());
        let whole = "Save the whole of a region server's page /jmx, without a query";
        dump.bean(SERVER).ok_or_else(|| refuse(format!("it has no metrics of a region server. {whole}")))?;
        dump.uptime_s().ok_or_else(|| refuse(format!("it does not say how long the server has run. {whole}")))?;
        Ok(dump)
    }

    fn bean(&self, name: &str) -> Option<&Value> {
        self.0.iter().find(|bean| bean["name"].as_str().is_some_and(|own| own.ends_with(name)))
    }

    fn uptime_s(&self) -> Option<f64> {
        Some(self.bean("type=Runtime")?["Uptime"].as_f64()? / 1e3)
    }

    fn server(&self, metric: &str) -> f64 {
        self.bean(SERVER).and_then(|bean| bean[metric].as_f64()).unwrap_or(0.0)
    }

    /// Over the users' tables, or where tables have no metrics of their own, over the whole server.
    fn tables(&self, metric: &str) -> f64 {
        let (ending, bean) =
            (format!("_metric_{metric}"), self.bean("name=RegionServer,sub=Tables").and_then(Value::as_object));
        let is_users = |name: &str| name.ends_with(&ending) && !name.to_lowercase().starts_with("namespace_hbase_");
        let own = bean.into_iter().flatten().filter(|entry| is_users(entry.0)).filter_map(|entry| entry.1.as_f64());
        own.reduce(|a, b| a + b).unwrap_or_else(|| self.server(metric))
    }
}

/// The time between two dumps, or with one the time since the server started.
pub(super) struct Window {
    start: Option<Dump>,
    end: Dump,
    pub seconds: f64,
}

impl Window {
    pub fn read(paths: &[PathBuf]) -> Result<Self, Error> {
        let mut dumps = paths.iter().map(|path| Dump::read(path)).collect::<Result<Vec<_>, _>>()?;
        dumps.sort_by(|a, b| a.uptime_s().unwrap_or(0.0).total_cmp(&b.uptime_s().unwrap_or(0.0)));
        let refuse = |cause: &str| Error::Input(format!("{}: {cause}", paths[paths.len() - 1].display()));
        let end = dumps.pop().ok_or_else(|| refuse("there is no dump"))?;
        if dumps.iter().any(|other| other.server("regionServerStartTime") != end.server("regionServerStartTime")) {
            return Err(refuse(
                "the dumps are of different servers, or it restarted between them: give those of one run",
            ));
        }
        let start = dumps.into_iter().next();
        let seconds = end.uptime_s().unwrap_or(0.0) - start.as_ref().and_then(Dump::uptime_s).unwrap_or(0.0);
        if seconds < 1.0 {
            Err(refuse("the dumps were taken at the same time"))
        } else {
            Ok(Self { start, end, seconds })
        }
    }

    /// A metric of the server, at the start and at the end.
    pub fn server(&self, metric: &str) -> [f64; 2] {
        [self.start.as_ref().map_or(0.0, |dump| dump.server(metric)), self.end.server(metric)]
    }

    /// The same for a metric of the tables.
    pub fn tables(&self, metric: &str) -> [f64; 2] {
        [self.start.as_ref().map_or(0.0, |dump| dump.tables(metric)), self.end.tables(metric)]
    }

    /// How much some counters of the server rose.
    pub fn rise(&self, metrics: &[&str]) -> f64 {
        metrics.iter().map(|metric| self.server(metric)).map(|[start, end]| (end - start).max(0.0)).sum()
    }

    pub fn has_start(&self) -> bool {
        self.start.is_some()
    }

    pub fn logged_bytes(&self) -> f64 {
        let of = |dump: &Dump| dump.bean("sub=WAL").and_then(|bean| bean["writtenBytes"].as_f64()).unwrap_or(0.0);
        of(&self.end) - self.start.as_ref().map_or(0.0, of)
    }

    /// One of the JVM's figures, by its bean and its path there.
    pub fn java(&self, bean: &str, pointer: &str) -> Option<f64> {
        self.end.bean(bean)?.pointer(pointer)?.as_f64().filter(|&number| number > 0.0)
    }
}
