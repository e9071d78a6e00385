//! The totals of a trace, as results show them.

use serde::{Deserialize, Serialize};
use stacksim_core::Interface;

/// What a trace holds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TraceInfo {
    /// The format that it was read as; several are joined by `+`.
    pub format: String,
    /// The kind of its requests.
    pub interface: Interface,
    /// Requests of every kind.
    pub requests: u64,
    /// Reads, gets and scans.
    pub reads: u64,
    /// Writes and puts.
    pub writes: u64,
    /// Discards.
    pub discards: u64,
    /// Flushes and fsyncs.
    pub flushes: u64,
    /// The bytes of the reads.
    pub read_bytes: u64,
    /// The bytes of the writes.
    pub write_bytes: u64,
    /// The separate address spaces.
    pub volumes: u64,
    /// From the first request to the last, if it has arrival times.
    pub duration_s: Option<f64>,
    /// The lines that hold no request: headers, comments, summaries, and events of other kinds.
    pub non_io_lines: u64,
    /// The malformed lines that were left out, as asked.
    pub skipped_lines: u64,
    /// For a recording of Linux's block layer, the events that stand for requests: `queued`, `issued` or `completed`.
    pub events: Option<String>,
}

impl TraceInfo {
    pub(crate) fn new(interface: Interface) -> Self {
        Self {
            format: String::new(),
            interface,
            requests: 0,
            reads: 0,
            writes: 0,
            discards: 0,
            flushes: 0,
            read_bytes: 0,
            write_bytes: 0,
            volumes: 0,
            duration_s: None,
            non_io_lines: 0,
            skipped_lines: 0,
            events: None,
        }
    }
}
