//! The trace formats, and how a file's is found.

pub(crate) mod added;
mod alibaba;
mod apitrace;
mod audit;
mod backdating;
pub(crate) mod binary;
mod biosnoop;
mod blkparse;
pub(crate) mod blktrace;
mod block_events;
mod byte_reader;
mod cachelib;
mod csv;
mod disksim;
mod file_tree;
mod fio;
mod fiu;
pub(crate) mod hadoop;
mod msr;
pub(crate) mod native;
mod oracle_general;
mod rocksdb;
mod spc;
pub(crate) mod spreading;
pub(crate) mod sstrace;
mod strace;
mod swim;
mod systor;
mod table;
mod tectonic;
mod tencent;
mod thesios;
mod twitter;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{Interface, Time};

pub(crate) use self::csv::CsvLayout;
use crate::{
    Timing,
    input::Input,
    record::{Names, Record},
    text::{Lines, is_blank, is_comment},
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
    pub path: &'a Input,
    pub lines: &'a [Vec<u8>],
    pub events: Events,
    pub csv: Option<&'a CsvLayout>,
}

impl Head<'_> {
    /// The lines that a parser would be given, with their indexes.
    fn content(&self) -> impl Iterator<Item = (usize, &[u8])> {
        self.lines.iter().map(Vec::as_slice).enumerate().filter(|(_, line)| !is_blank(line) && !is_comment(line))
    }

    /// The first line that `fits`, if at least half of the lines from there on do.
    fn first_of_most(&self, mut fits: impl FnMut(&[u8]) -> bool) -> Option<usize> {
        let verdicts = self.content().map(|(index, line)| (index, fits(line)));
        let verdicts: Vec<_> = verdicts.skip_while(|(_, fits)| !fits).collect();
        let fitting = verdicts.iter().filter(|(_, fits)| *fits).count();
        verdicts.first().filter(|_| 2 * fitting >= verdicts.len()).map(|(index, _)| *index)
    }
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

impl Recognised {
    fn new(parser: impl Parser + 'static, interface: Interface, timing: Timing, first_line: usize) -> Self {
        Self { parser: Box::new(parser), interface, timing, first_line, warnings: Vec::new() }
    }
}

pub(crate) trait Parser {
    /// Adds the requests of a line, which is not blank or a comment. Adding none counts the line as not I/O.
    fn parse(&mut self, line: &[u8], names: &mut Names, records: &mut Vec<Record>) -> Result<(), String>;

    /// Does as [`Parser::parse`] for up to `limit` lines at once, and checks and numbers the requests. It stops before
    /// any line that is out of the ordinary, and returns how many held no request.
    fn parse_plain(&mut self, _lines: &mut Lines, _limit: u64, _names: &mut Names, _records: &mut Vec<Record>) -> u64 {
        0
    }

    /// The file has ended: adds the requests that were held back.
    fn finish(&mut self, _names: &mut Names, _records: &mut Vec<Record>) -> Result<(), String> {
        Ok(())
    }

    /// How many lines added nothing only because their requests were held back. They are I/O all the same.
    fn held_lines(&self) -> u64 {
        0
    }

    /// See [`Feed::stop_spreading`](crate::record::Feed::stop_spreading).
    fn stop_spreading(&mut self) -> bool {
        false
    }

    /// What the user should know about what the file turned out to hold. Asked once, after the last line that is read.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }

    /// Whether a line that begins like a comment is a request all the same.
    fn is_request(&mut self, _line: &[u8]) -> bool {
        false
    }

    /// Which of the block layer's events it takes, if the format has several.
    fn events(&self) -> Option<&'static str> {
        None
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
    Binary(binary::Binary),
    /// All together, because no one of Hadoop's logs tells a whole request.
    HadoopLogs,
}

impl Choice {
    pub fn named(name: &str) -> Option<Self> {
        let format = WHEN_NAMED.iter().chain(added::formats()).find(|format| format.name.eq_ignore_ascii_case(name));
        let binary = binary::Binary::ALL.into_iter().find(|binary| binary.name().eq_ignore_ascii_case(name));
        format
            .map(Self::LineByLine)
            .or(binary.map(Self::Binary))
            .or(name.eq_ignore_ascii_case(hadoop::NAME).then_some(Self::HadoopLogs))
    }
}

const BUILT_IN: &[Format] = &[
    Format { recognise: recognise_native, ..native::FORMAT },
    msr::FORMAT,
    spc::FORMAT,
    blkparse::FORMAT,
    block_events::FORMAT,
    biosnoop::FORMAT,
    fio::FORMAT,
    alibaba::FORMAT,
    tencent::FORMAT,
    systor::FORMAT,
    fiu::FORMAT,
    disksim::MQSIM,
    disksim::DISKSIM,
    thesios::FORMAT,
    tectonic::TECTONIC,
    tectonic::BALEEN,
    swim::FORMAT,
    strace::FORMAT,
    apitrace::FORMAT,
    audit::FORMAT,
    twitter::FORMAT,
    cachelib::FORMAT,
    csv::FORMAT,
];

/// Formats that detection tells from others by what is likely. Whoever names one has settled that.
const WHEN_NAMED: &[Format] = &[native::FORMAT, disksim::NAMED_MQSIM, disksim::NAMED_DISKSIM, tectonic::NAMED_BALEEN];

/// A header with `op` is the native format's, unless its other names are those of a published one.
fn recognise_native(head: &Head<'_>) -> Option<Result<Recognised, HeadError>> {
    let is_published =
        || [spc::FORMAT, twitter::FORMAT, cachelib::FORMAT].iter().any(|format| (format.recognise)(head).is_some());
    (native::FORMAT.recognise)(head).filter(|_| !is_published())
}

const SECTOR_BYTES: u64 = 512;

/// The warning of a block format that has only reads and writes.
fn no_flushes_warning(format: &str) -> String {
    format!(
        "The {format} format records no flushes or discards, so writes never wait to be durable and deleted data \
         stays valid on flash. Record with blktrace if those matter."
    )
}

/// The names that `format` takes.
pub fn format_names() -> Vec<&'static str> {
    added::formats()
        .into_iter()
        .map(|format| format.name)
        .chain([hadoop::NAME])
        .chain(binary::Binary::ALL.map(binary::Binary::name))
        .collect()
}

/// Keeps what a plain row has added, if all of it is ordinary and at the `time` given. Else the row is parsed again.
#[inline(always)]
fn keep_if_plain(records: &mut Vec<Record>, first_new: usize, line: u64, time: Option<Time>) -> bool {
    let is_plain = records[first_new..].iter_mut().all(|record| {
        record.line = line;
        record.is_ordinary() && time.is_none_or(|time| record.time == time)
    });
    if !is_plain {
        records.truncate(first_new);
    }
    is_plain
}
