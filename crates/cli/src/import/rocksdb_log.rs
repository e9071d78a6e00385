//! Sums up what RocksDB's LOG says it did: its events, and the last dump of its statistics.

use std::{
    collections::HashMap,
    io::{BufRead, Read},
    path::Path,
};

use indexmap::IndexMap;
use serde_json::Value;

use crate::{Error, files};

/// A longer line is no event, and is read in pieces.
const MAX_LINE_BYTES: u64 = 1 << 20;
/// A table file counts these with each key.
const SEQUENCE_BYTES: f64 = 8.0;

/// Sums over table files.
#[derive(Clone, Copy, Default)]
pub(super) struct Tables {
    pub count: f64,
    pub bytes: f64,
    pub entries: f64,
    pub key_bytes: f64,
    pub value_bytes: f64,
    /// Of their data blocks, as stored.
    pub data_bytes: f64,
}

impl Tables {
    fn add(&mut self, event: &Value) {
        let of = |name: &str| number(&event["table_properties"], &[name]);
        (self.count, self.bytes) = (self.count + 1.0, self.bytes + number(event, &["file_size"]));
        (self.entries, self.key_bytes) = (self.entries + of("num_entries"), self.key_bytes + of("raw_key_size"));
        (self.value_bytes, self.data_bytes) =
            (self.value_bytes + of("raw_value_size"), self.data_bytes + of("data_size"));
    }

    pub fn compression_ratio(&self) -> Option<f64> {
        (self.data_bytes > 0.0).then(|| (self.key_bytes + self.value_bytes) / self.data_bytes)
    }

    pub fn mean_key_bytes(&self) -> f64 {
        (self.key_bytes / self.entries - SEQUENCE_BYTES).max(1.0)
    }
}

#[derive(Default)]
pub(super) struct Family {
    /// Each flush's time, the hour of the day then, and the puts and deletes in its memtables.
    pub flushes: Vec<(f64, usize, f64)>,
    pub deletes: f64,
    pub memtable_bytes: f64,
    pub flushed: Tables,
    pub compacted: Tables,
    /// Of all files that are compressed.
    pub compressed: Tables,
    /// The blobs that flushes wrote and their bytes, and the bytes of those that compactions wrote.
    pub blobs: [f64; 3],
    /// By level, as last seen.
    pub level_files: Vec<f64>,
    pub level_bytes: Vec<f64>,
    pub blob_bytes: f64,
}

impl Family {
    pub fn writes(&self) -> f64 {
        self.flushes.iter().map(|flush| flush.2).sum()
    }
}

#[derive(Default)]
pub(super) struct Log {
    pub families: IndexMap<String, Family>,
    /// Of the first and the last event.
    pub times_s: Option<[f64; 2]>,
    pub compactions: f64,
    pub trivial_moves: f64,
    /// The entries that compactions dropped.
    pub dropped: f64,
    /// The statistics' counters since the database opened, if it keeps them.
    pub tickers: HashMap<String, f64>,
    /// Since then too: calls that wrote, keys in them, and syncs of the log.
    pub writes: Option<[f64; 3]>,
    /// By job, the event that began each flush whose family is not known yet, with its hour; and the family of each other job.
    flushing: HashMap<u64, (Value, usize)>,
    jobs: HashMap<u64, (String, bool)>,
    dumped_family: String,
}

fn number(table: &Value, names: &[&str]) -> f64 {
    names.iter().find_map(|&name| table[name].as_f64()).unwrap_or(0.0)
}

/// As in `830K` or `14.14 MB`.
fn scaled(number: &str, unit: &str, base: f64) -> Option<f64> {
    let power = unit.chars().next().and_then(|letter| "KMGT".find(letter)).map_or(0, |index| index as i32 + 1);
    Some(number.parse::<f64>().ok().filter(|number| number.is_finite())? * base.powi(power))
}

impl Log {
    pub fn add_file(&mut self, path: &Path) -> Result<(), Error> {
        let mut text = stacksim_traces::open_text(path).map_err(|error| files::unreadable(path, &error))?;
        let mut bytes = Vec::new();
        for line_number in 1.. {
            bytes.clear();
            let read = text.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes);
            if read.map_err(|error| files::unreadable(path, &error))? == 0 {
                break;
            }
            let line = String::from_utf8_lossy(&bytes);
            match line.split_once("EVENT_LOG_v1 ").map(|(start, event)| (start, serde_json::from_str(event))) {
                Some((start, Ok(event))) => self.add_event(event, start.get(11..13).and_then(|hour| hour.parse().ok())),
                // A LOG that is copied while it is written ends within a line, and RocksDB cuts very long ones short.
                Some((_, Err(error))) if error.is_eof() || !line.trim_end().ends_with('}') => {}
                Some((_, Err(error))) => {
                    return Err(Error::Input(format!(
                        "{}:{line_number}: this event is damaged: {error}",
                        path.display()
                    )));
                }
                None => self.add_statistic(&line),
            }
        }
        Ok(())
    }

    fn add_event(&mut self, event: Value, hour: Option<usize>) {
        let (job, time_s) = (event["job"].as_u64().unwrap_or(0), number(&event, &["time_micros"]) / 1e6);
        self.times_s = Some(self.times_s.map_or([time_s; 2], |[first, last]| [first.min(time_s), last.max(time_s)]));
        match event["event"].as_str().unwrap_or_default() {
            "flush_started" => _ = self.flushing.insert(job, (event, hour.unwrap_or(0) % 24)),
            "compaction_started" => _ = self.jobs.insert(job, (String::new(), false)),
            "trivial_move" => self.trivial_moves += 1.0,
            kind @ ("table_file_creation" | "blob_file_creation") => {
                self.add_file_event(job, kind.starts_with("blob"), &event)
            }
            "flush_finished" | "compaction_finished" => {
                self.compactions += f64::from(event["event"] == "compaction_finished");
                self.dropped += number(&event, &["num_input_records"]) - number(&event, &["num_output_records"]);
                if let Some(family) = self.jobs.remove(&job).and_then(|job| self.families.get_mut(&job.0)) {
                    family.level_files =
                        event["lsm_state"].as_array().into_iter().flatten().filter_map(Value::as_f64).collect();
                }
            }
            _ => {}
        }
    }

    /// Only a job's files name its family. Those of a recovery belong to no job.
    fn add_file_event(&mut self, job: u64, is_blob: bool, event: &Value) {
        let name = event["cf_name"].as_str().unwrap_or("default");
        let family = self.families.entry(name.into()).or_default();
        if let Some((flush, hour)) = self.flushing.remove(&job) {
            let writes = number(&flush, &["total_num_input_entries", "num_entries"]);
            family.flushes.push((number(&flush, &["time_micros"]) / 1e6, hour, writes));
            family.deletes += number(&flush, &["num_deletes"]);
            family.memtable_bytes += number(&flush, &["total_data_size"]);
            self.jobs.insert(job, (String::new(), true));
        }
        let Some((job_family, is_flush)) = self.jobs.get_mut(&job) else { return };
        *job_family = name.into();
        if is_blob {
            family.blobs[0] += if *is_flush { number(event, &["total_blob_count"]) } else { 0.0 };
            family.blobs[if *is_flush { 1 } else { 2 }] += number(event, &["total_blob_bytes"]);
            return;
        }
        if *is_flush { &mut family.flushed } else { &mut family.compacted }.add(event);
        let mut own = Tables::default();
        own.add(event);
        let codec = event["table_properties"]["compression"].as_str();
        if codec.map_or(own.compression_ratio() > Some(1.2), |codec| codec != "NoCompression" && !codec.ends_with(";;"))
        {
            family.compressed.add(event);
        }
    }

    fn add_statistic(&mut self, line: &str) {
        let words = Vec::from_iter(line.split_whitespace().take(12));
        let count = |word: &str| {
            scaled(
                word.trim_end_matches(char::is_alphabetic),
                word.trim_start_matches(|letter: char| !letter.is_alphabetic()),
                1000.0,
            )
        };
        match words[..] {
            ["**", "Compaction", "Stats", ..] => {
                self.dumped_family =
                    line.split_once('[').and_then(|rest| rest.1.rsplit_once(']')).map_or("", |name| name.0).into();
            }
            ["Level", "Files", ..] => self.dumped().level_bytes.clear(),
            [level, files, size, unit, ..]
                if files.contains('/') && level.starts_with('L') && level[1..].parse::<u8>().is_ok() =>
            {
                self.dumped().level_bytes.extend(scaled(size, unit, 1024.0));
            }
            ["Blob", "file", "count:", _, "total", "size:", size, unit, ..] => {
                self.dumped().blob_bytes = scaled(size, unit, 1024.0).unwrap_or(0.0)
            }
            ["Cumulative", "writes:", calls, _, keys, ..] => {
                self.writes = count(calls).zip(count(keys)).map(|(calls, keys)| [calls, keys, 0.0])
            }
            ["Cumulative", "WAL:", _, _, syncs, ..] => {
                self.writes.iter_mut().for_each(|writes| writes[2] = count(syncs).unwrap_or(0.0))
            }
            [name, "COUNT", ":", total] if name.starts_with("rocksdb.") => {
                self.tickers.extend(scaled(total, "", 1.0).map(|total| (name["rocksdb.".len()..].to_owned(), total)));
            }
            _ => {}
        }
    }

    fn dumped(&mut self) -> &mut Family {
        self.families.entry(self.dumped_family.clone()).or_default()
    }

    pub fn ticker(&self, names: &[&str]) -> f64 {
        names.iter().filter_map(|&name| self.tickers.get(name)).sum()
    }

    pub fn sum(&self, of: impl Fn(&Family) -> f64) -> f64 {
        self.families.values().map(of).sum()
    }
}
