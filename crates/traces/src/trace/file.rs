//! Reads one trace file: finds its format, parses its lines, and puts slightly unsorted times in order.

use std::{
    collections::VecDeque,
    path::{Path, PathBuf},
};

use stacksim_core::{Interface, Time};

use super::{Names, Record, TraceError};
use crate::{
    formats::{Events, FORMATS, Format, Head, Parser, Recognised},
    source::Timing,
    text::{Lines, is_blank_or_comment, quote},
};

/// The lines that the format is found from.
const HEAD_LINES: usize = 200;

/// A request may stand this many requests later in its file than its time says.
const ORDER_WINDOW: usize = 8192;

pub(super) struct TraceFile {
    pub path: PathBuf,
    pub format: &'static str,
    pub interface: Interface,
    pub timing: Timing,
    pub warnings: Vec<String>,
    pub non_io_lines: u64,
    index: u32,
    lines: Lines,
    parser: Box<dyn Parser>,
    parsed: Vec<Record>,
    /// In order of time.
    window: VecDeque<Record>,
    last_given: Time,
}

impl TraceFile {
    pub fn open(path: &Path, index: u32, format: Option<&'static Format>, events: Events) -> Result<Self, TraceError> {
        let refuse = |line: Option<u64>, cause: String| TraceError { path: path.into(), line, cause };
        let open = || Lines::open(path).map_err(|error| refuse(None, format!("cannot be read: {error}")));
        let (mut lines, mut head) = (open()?, Vec::new());
        while head.len() < HEAD_LINES {
            let Some(line) =
                lines.next_line().map_err(|error| refuse(Some(head.len() as u64 + 1), error.to_string()))?
            else {
                break;
            };
            head.push(line.to_vec());
        }
        let (format, recognised) =
            recognise(&Head { path, lines: &head, events }, format).map_err(|(line, cause)| refuse(line, cause))?;
        let Recognised { parser, interface, timing, first_line, mut warnings } = recognised;

        let mut lines = open()?;
        for (number, title) in (1..).zip(&head[..first_line]) {
            _ = lines.next_line();
            if is_blank_or_comment(title) {
                continue;
            }
            if looks_like_data(title) {
                return Err(refuse(
                    Some(number),
                    format!("it does not fit the {format} format. The line is {}", quote(title)),
                ));
            }
            warnings.push(format!("Line {number} of {} was taken for a title: {}.", file_name(path), quote(title)));
        }
        Ok(Self {
            path: path.into(),
            format,
            interface,
            timing,
            warnings,
            non_io_lines: first_line as u64,
            index,
            lines,
            parser,
            parsed: Vec::new(),
            window: VecDeque::new(),
            last_given: Time::ZERO,
        })
    }

    /// The next request's time, without taking it.
    #[inline]
    pub fn peek(&mut self, names: &mut Names) -> Result<Option<Time>, TraceError> {
        let wanted = if self.timing == Timing::Arrivals { ORDER_WINDOW } else { 0 };
        while self.window.len() <= wanted && self.read_line(names)? {}
        Ok(self.window.front().map(|record| record.time))
    }

    /// Takes the request that [`TraceFile::peek`] saw.
    #[inline]
    pub fn take(&mut self) -> Option<Record> {
        self.window.pop_front().inspect(|record| self.last_given = record.time)
    }

    #[inline]
    fn read_line(&mut self, names: &mut Names) -> Result<bool, TraceError> {
        let number = self.lines.number + 1;
        let refuse = |cause: String| TraceError { path: self.path.clone(), line: Some(number), cause };
        let Some(line) = self.lines.next_line().map_err(|error| refuse(format!("cannot be read: {error}")))? else {
            return Ok(false);
        };
        let refuse_line = |cause: String| refuse(format!("{cause}. The line is {}", quote(line)));
        if !is_blank_or_comment(line) {
            self.parser.parse(line, names, &mut self.parsed).map_err(refuse_line)?;
        }
        self.non_io_lines += u64::from(self.parsed.is_empty());
        for mut record in self.parsed.drain(..) {
            record.check(self.interface).map_err(refuse_line)?;
            (record.file, record.line) = (self.index, number);
            if self.timing != Timing::Arrivals || self.window.back().is_none_or(|last| last.time <= record.time) {
                self.window.push_back(record);
            } else if record.time >= self.last_given {
                self.window.insert(self.window.partition_point(|other| other.time <= record.time), record);
            } else {
                return Err(refuse(format!(
                    "its time belongs more than {ORDER_WINDOW} requests earlier. Sort the file by time; \
                     or, if it is several recordings joined, give them as separate files"
                )));
            }
        }
        Ok(true)
    }
}

pub(super) fn file_name(path: &Path) -> std::borrow::Cow<'_, str> {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy()
}

/// A damaged first record must not pass for a title. It has several cells, and most of them are numbers.
fn looks_like_data(line: &[u8]) -> bool {
    let cells: Vec<_> = line.split(|byte| b",;|\t \"".contains(byte)).filter(|cell| !cell.is_empty()).collect();
    let numbers = cells.iter().filter(|cell| cell.iter().all(|byte| byte.is_ascii_digit() || *byte == b'.')).count();
    numbers >= 2 && 2 * numbers >= cells.len()
}

fn recognise(
    head: &Head<'_>,
    named: Option<&'static Format>,
) -> Result<(&'static str, Recognised), (Option<u64>, String)> {
    let Some((first_line, first_text)) = (1..).zip(head.lines).find(|(_, line)| !is_blank_or_comment(line)) else {
        return Err((None, "it holds no requests".into()));
    };
    let formats = named.map_or(FORMATS, std::slice::from_ref);
    let mut fitting: Vec<_> =
        formats.iter().filter_map(|format| Some((format.name, (format.recognise)(head)?))).collect();
    if fitting.len() > 1 {
        let names = fitting.iter().map(|fit| fit.0).collect::<Vec<_>>().join(" and ");
        return Err((
            None,
            format!("it fits the formats {names}: choose one with `format` in [workload], or `--format`"),
        ));
    }
    match fitting.pop() {
        Some((name, Ok(recognised))) => Ok((name, recognised)),
        Some((_, Err((index, cause)))) => Err((Some(index as u64 + 1), cause)),
        None => {
            let layouts: String =
                formats.iter().map(|format| format!("\n  {}: {}", format.name, format.layout)).collect();
            Err((
                Some(first_line),
                format!("this is not a trace in a known format. The line is {}\nExpected:{layouts}", quote(first_text)),
            ))
        }
    }
}
