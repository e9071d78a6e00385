//! Hadoop's and HBase's own logs, read together as one file trace.
//!
//! Each line is read by its content, so the logs may be split, joined or ordered in any way. What they say about blocks
//! and paths is gathered in memory, and the reads on disk. Then blocks are laid out in files, and every transfer is cut
//! into pieces, which are sorted on disk by their start.

pub(super) mod audit;
mod blocks;
mod client_trace;
mod files;
mod hbase_paths;
mod line;
mod logs;
mod name_node;
mod nodes;
mod reads;
mod region_server;
mod requests;
mod warnings;

use requests::Requests;
use stacksim_core::Interface;

use crate::{
    Timing, TraceError,
    input::Input,
    record::{Feed, Malformed, Names, Reading, Record},
    text::{Lines, is_comment},
};

pub(crate) const NAME: &str = "hdfs";
pub(crate) const LAYOUT: &str =
    "a DataNode's log, with lines such as `2025-01-31 12:00:00,000 ... op: HDFS_WRITE, ...`";

/// A rotated log may begin in the middle of a long stack trace.
const HEAD_LINES: usize = 1000;

struct Prepared {
    requests: Requests,
    reading: Reading,
}

impl Feed for Prepared {
    fn add_next(&mut self, _: &mut Names, records: &mut Vec<Record>) -> Result<bool, TraceError> {
        self.requests.add_next(records)
    }

    fn reading(&self) -> Reading {
        self.reading.clone()
    }
}

/// Whether a file begins like a Java program's log. One that cannot be read is reported by whatever reads it next.
pub(crate) fn is_log(path: &Input) -> bool {
    let Ok(mut lines) = Lines::open(path).map(Lines::cutting_long_lines) else { return false };
    for _ in 0..HEAD_LINES {
        let Ok(Some(line)) = lines.next_line() else { break };
        let text = String::from_utf8_lossy(line);
        let is_known = || client_trace::is_its_line(&text) || audit::is_its_line(&text);
        if !is_comment(line) && (is_known() || line::has_level(&text) && line::time(&text).is_ok()) {
            return true;
        }
    }
    false
}

/// `paths` is not empty.
pub(crate) fn open(paths: &[Input], mut malformed: Malformed, names: &mut Names) -> Result<Box<dyn Feed>, TraceError> {
    let logs = logs::Logs::read(paths, &mut malformed)?;
    let non_io_lines = logs.non_io_lines;
    let (requests, gaps) = Requests::of(logs, names, &paths[0])?;
    let mut reading =
        Reading { warnings: gaps.warnings(), non_io_lines, ..Reading::new(NAME, Interface::File, Timing::Arrivals) };
    malformed.report(&mut reading);
    Ok(Box::new(Prepared { requests, reading }))
}
