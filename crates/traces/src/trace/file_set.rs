//! The files of a trace, and how to read them.

use std::path::PathBuf;

use crate::formats::{Choice, CsvLayout, Events};

#[derive(Debug)]
pub(crate) struct FileSet {
    pub paths: Vec<PathBuf>,
    pub format: Choice,
    pub events: Events,
    pub csv: Option<CsvLayout>,
    pub skips_malformed: bool,
    pub sorts: bool,
}
