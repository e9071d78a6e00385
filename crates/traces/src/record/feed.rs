//! What every kind of trace file gives.

use stacksim_core::Interface;

use super::{Names, Record};
use crate::{TraceError, source::Timing};

/// One file's requests, in the file's own order.
pub(crate) trait Feed {
    /// Adds some requests, or none. Returns false at the end.
    fn add_next(&mut self, names: &mut Names, records: &mut Vec<Record>) -> Result<bool, TraceError>;

    fn reading(&self) -> Reading;

    /// Whether its writer has put it in order of time.
    fn is_sorted(&self) -> bool {
        false
    }

    /// Whether it is usual for one such file of several to hold no requests.
    fn may_be_empty(&self) -> bool {
        false
    }
}

/// What is known of how a trace was read.
#[derive(Clone)]
pub(crate) struct Reading {
    pub format: String,
    pub interface: Interface,
    pub timing: Timing,
    pub non_io_lines: u64,
    pub skipped_lines: u64,
    pub events: Option<String>,
    pub warnings: Vec<String>,
}

impl Reading {
    pub fn new(format: &str, interface: Interface, timing: Timing) -> Self {
        Self {
            format: format.into(),
            interface,
            timing,
            non_io_lines: 0,
            skipped_lines: 0,
            events: None,
            warnings: Vec::new(),
        }
    }
}
