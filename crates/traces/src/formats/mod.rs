//! The trace formats, and how a file's is found.

mod blkparse;
pub(crate) mod hadoop;
mod msr;
mod native;

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::Interface;

use crate::{
    source::Timing,
    trace::{Names, Record},
};

/// Which of the block layer's events stand for the requests.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Events {
    #[default]
    Queued,
    Issued,
}

/// The start of a file, from which its format is found.
pub(crate) struct Head<'a> {
    pub path: &'a Path,
    pub lines: &'a [Vec<u8>],
    pub events: Events,
}

/// A file that a format has recognised.
pub(crate) struct Recognised {
    pub parser: Box<dyn Parser>,
    pub interface: Interface,
    pub timing: Timing,
    /// The index of its header or first record. The lines before that are a title.
    pub first_line: usize,
    /// Anything that the user should know about how it is read.
    pub warnings: Vec<String>,
}

pub(crate) trait Parser {
    /// Adds the requests of a line, which is not blank or a comment. Adding none counts the line as not I/O.
    fn parse(&mut self, line: &[u8], names: &mut Names, records: &mut Vec<Record>) -> Result<(), String>;

    /// Whether a line that begins like a comment is a request all the same.
    fn is_request(&mut self, _line: &[u8]) -> bool {
        false
    }
}

/// What is wrong with the line at an index of the head.
pub(crate) type HeadError = (usize, String);

#[derive(Debug)]
pub(crate) struct Format {
    pub name: &'static str,
    /// What its lines look like.
    pub layout: &'static str,
    /// `None` if the file is not of this format.
    pub recognise: fn(&Head<'_>) -> Option<Result<Recognised, HeadError>>,
}

/// How a trace's files are to be read.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Choice {
    Detect,
    LineByLine(&'static Format),
    /// All together, because no one of Hadoop's logs tells a whole request.
    HadoopLogs,
}

impl Choice {
    pub fn named(name: &str) -> Option<Self> {
        let format = FORMATS.iter().find(|format| format.name.eq_ignore_ascii_case(name));
        format.map(Self::LineByLine).or(name.eq_ignore_ascii_case(hadoop::NAME).then_some(Self::HadoopLogs))
    }
}

/// The formats that are read line by line.
pub(crate) const FORMATS: &[Format] = &[native::FORMAT, msr::FORMAT, blkparse::FORMAT];

/// The names that `format` takes.
pub fn format_names() -> Vec<&'static str> {
    FORMATS.iter().map(|format| format.name).chain([hadoop::NAME]).collect()
}
