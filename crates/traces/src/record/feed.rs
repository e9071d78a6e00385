//! What every kind of trace file gives.

use std::path::Path;

use stacksim_core::Interface;

use super::{Names, Record};
use crate::{Timing, TraceError};

/// One file's requests, in the file's own order.
pub(crate) trait Feed {
    /// Adds some requests, or none. Returns false at the end.
    fn add_next(&mut self, names: &mut Names, records: &mut Vec<Record>) -> Result<bool, TraceError>;

    fn reading(&self) -> Reading;

    /// Whether its writer has put it in order of time.
    fn is_sorted(&self) -> bool {
        false
    }

    /// Leaves times that are whole seconds as they are, for a caller that sorts them first. Returns whether its format
    /// has such times.
    fn stop_spreading(&mut self) -> bool {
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
    /// Whether nothing but its format says that its sizes are bytes.
    pub has_assumed_sizes: bool,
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
            has_assumed_sizes: false,
        }
    }
}

/// What becomes of the lines that cannot be read.
#[derive(Default)]
pub(crate) struct Malformed {
    pub are_skipped: bool,
    /// Whether leaving them out would leave nothing.
    pub is_hopeless: bool,
    count: u64,
    first: Option<TraceError>,
}

impl Malformed {
    pub fn new(are_skipped: bool) -> Self {
        Self { are_skipped, ..Self::default() }
    }

    #[cold]
    pub fn skip_or_refuse(&mut self, path: &Path, line: u64, cause: String) -> Result<(), TraceError> {
        if !self.are_skipped {
            let way_out = match self.is_hopeless {
                true => "None of the first rows can be read, so check the format and the columns.",
                false => {
                    "To leave such lines out, set `skip_malformed = true` in [workload], or give --skip-malformed."
                }
            };
            return Err(TraceError::new(path, Some(line), format!("{cause}\n{way_out}")));
        }
        let name = path.file_name().map_or(path, Path::new);
        self.first.get_or_insert_with(|| TraceError::new(name, Some(line), cause.replace("\n  ", " ")));
        self.count += 1;
        Ok(())
    }

    pub fn report(&self, reading: &mut Reading) {
        reading.skipped_lines = self.count;
        let warning = |first| format!("{} malformed lines were skipped. The first: {first}", self.count);
        reading.warnings.extend(self.first.as_ref().map(warning));
    }
}
