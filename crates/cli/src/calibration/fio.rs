//! Reads fio's JSON output.

use std::path::Path;

use serde_json::Value;
use stacksim_core::Bytes;

use super::Job;
use crate::{Error, files, import};

/// A deeper queue only waits longer, and takes longer to simulate.
const MAX_DEPTH: u64 = 2048;

/// The jobs of several files.
#[derive(Default)]
pub(crate) struct FioJobs {
    pub jobs: Vec<Job>,
    /// Why each of the others cannot serve.
    pub skipped: Vec<String>,
}

impl FioJobs {
    pub fn add_file(&mut self, path: &Path, capacity: Bytes) -> Result<(), Error> {
        let (text, refuse) =
            (files::read_text(path)?, |cause: String| Error::Input(format!("{}: {cause}", path.display())));
        // fio may print notes before and after it.
        let start = text.find('{').unwrap_or(0);
        let padded = "\n".repeat(text[..start].matches('\n').count()) + &text[start..];
        let output = serde_json::Deserializer::from_str(&padded).into_iter::<Value>().next().unwrap_or(Ok(Value::Null));
        let output = output.map_err(|error| {
            refuse(format!(
                "it is not the output of `fio --output-format=json`: {error}. For a datasheet, use --datasheet"
            ))
        })?;
        let entries = output["jobs"].as_array().filter(|jobs| !jobs.is_empty());
        let entries = entries.ok_or_else(|| refuse("it holds no fio jobs".into()))?;
        // The jobs of one group ran at the same time.
        for group in entries.chunk_by(|a, b| a["groupid"].is_u64() && a["groupid"] == b["groupid"]) {
            let read = |entry: &Value| {
                let copies = group.iter().filter(|other| other["jobname"] == entry["jobname"]).count() as u64;
                Entry { entry, global: &output["global options"] }.job(copies, capacity)
            };
            match group.iter().map(read).reduce(|all, next| together(all?, next?)) {
                Some(Err(cause)) => {
                    let name = group[0]["jobname"].as_str().unwrap_or_default();
                    self.skipped.push(format!("{}: job `{name}`: {cause}", path.display()));
                }
                job => self.jobs.extend(job.and_then(Result::ok)),
            }
        }
        Ok(())
    }
}

fn together(first: Job, second: Job) -> Result<Job, String> {
    let shape = |job: &Job| (job.is_random, job.request_bytes, job.flush_every, job.is_paced);
    if shape(&first) != shape(&second) {
        return Err("it ran at the same time as a job of another size, pattern or pace".into());
    }
    let iops = first.iops + second.iops;
    Ok(Job {
        read_share: (first.read_share * first.iops + second.read_share * second.iops) / iops,
        depth: (first.depth + second.depth).min(MAX_DEPTH),
        span_bytes: first.span_bytes.zip(second.span_bytes).map(|(a, b)| a.max(b)),
        read_p99_s: first.read_p99_s.into_iter().chain(second.read_p99_s).reduce(f64::max),
        iops,
        ..first
    })
}

/// One of a file's `jobs`.
struct Entry<'a> {
    entry: &'a Value,
    global: &'a Value,
}

impl Entry<'_> {
    fn option(&self, names: &[&str]) -> Option<&str> {
        [&self.entry["job options"], self.global]
            .into_iter()
            .find_map(|options| names.iter().find_map(|&name| options[name].as_str()))
    }

    fn number(&self, names: &[&str], default: u64) -> Result<u64, String> {
        let Some(text) = self.option(names) else { return Ok(default) };
        let number = plain_size(text).filter(|&number| number <= 1 << 30);
        number.ok_or_else(|| format!("{}={text} is not one plain number", names[0]))
    }

    /// Its group has `copies` entries of its name. One alone holds the sums of all its `numjobs`.
    fn job(&self, copies: u64, capacity: Bytes) -> Result<Job, String> {
        let mode = self.option(&["rw", "readwrite"]).unwrap_or("read");
        let [reads_per_s, writes_per_s] =
            ["read", "write"].map(|side| self.entry[side]["iops"].as_f64().unwrap_or(0.0));
        let iops = reads_per_s + writes_per_s;
        if let Some(code) = self.entry["error"].as_u64().filter(|&code| code != 0) {
            return Err(format!("it failed with error {code}"));
        } else if !["read", "write", "rw", "readwrite"].contains(&mode.trim_start_matches("rand")) {
            return Err(format!("rw={mode} is not plain reading or writing"));
        } else if self.option(&["direct"]) != Some("1") && self.option(&["buffered"]) != Some("0") {
            return Err("without direct=1 it measured the page cache".into());
        } else if !(0.01..1e9).contains(&iops) || reads_per_s.min(writes_per_s) < 0.0 {
            return Err("it did no I/O".into());
        } else if self.option(&["bssplit", "bsrange", "blocksize_range", "random_distribution"]).is_some() {
            return Err("it has requests of several sizes, or addresses that are not uniform".into());
        }
        let is_queued = !self.option(&["ioengine"]).unwrap_or("psync").contains("sync");
        let threads = if copies == 1 { self.number(&["numjobs"], 1)?.max(1) } else { 1 };
        let depth = threads * if is_queued { self.number(&["iodepth"], 1)?.max(1) } else { 1 };
        let is_synced = self.option(&["sync"]).is_some_and(|sync| !["0", "none"].contains(&sync));
        let flush_every = self.number(&["fsync", "fdatasync"], is_synced.into())?;
        let (name, request_bytes) =
            (self.entry["jobname"].as_str().unwrap_or_default(), self.number(&["bs", "blocksize"], 4096)?);
        Ok(Job {
            is_paced: self.option(&["rate", "rate_iops", "thinktime"]).is_some(),
            flush_every: (flush_every > 0 && writes_per_s > 0.0).then_some(flush_every),
            span_bytes: self.span_bytes(capacity)?,
            read_p99_s: self.read_p99_s(),
            ..Job::new(
                name,
                reads_per_s / iops,
                mode.starts_with("rand"),
                request_bytes.max(512),
                depth.min(MAX_DEPTH),
                iops,
            )
        })
    }

    fn span_bytes(&self, capacity: Bytes) -> Result<Option<u64>, String> {
        let Some(size) = self.option(&["size", "filesize"]) else { return Ok(None) };
        let bytes = match size.strip_suffix('%') {
            Some(percent) => percent.parse().ok().map(|percent: u64| (capacity.0 / 100).saturating_mul(percent)),
            None => plain_size(size),
        };
        Ok(Some(bytes.ok_or_else(|| format!("size={size} is not one plain size"))?).filter(|&bytes| bytes < capacity.0))
    }

    /// Before version 3, fio gave microseconds.
    fn read_p99_s(&self) -> Option<f64> {
        let of = |(table, unit_s): (&str, f64)| {
            Some(self.entry["read"][table]["percentile"]["99.000000"].as_f64()? * unit_s)
        };
        [("clat_ns", 1e-9), ("lat_ns", 1e-9), ("clat", 1e-6)].into_iter().filter_map(of).find(|&seconds| seconds > 0.0)
    }
}

fn plain_size(text: &str) -> Option<u64> {
    import::size(text.trim_end_matches(['b', 'B']).trim_end_matches('i'))
}
