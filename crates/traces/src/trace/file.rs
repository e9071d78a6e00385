//! Reads one trace file: finds its format, parses its lines, and puts slightly unsorted times in order.

use std::path::{Path, PathBuf};

use stacksim_core::Interface;

use super::{Names, Record, TraceError};
use crate::{
    formats::{Events, FORMATS, Format, Head, Parser, Recognised, hadoop},
    source::Timing,
    text::{Lines, is_blank, is_comment, quote},
};

/// The lines that the format is found from.
const HEAD_LINES: usize = 200;

/// A request may stand this many requests later in its file than its time says.
const ORDER_WINDOW: usize = 4096;

pub(super) struct TraceFile {
    pub path: PathBuf,
    pub format: &'static str,
    pub interface: Interface,
    pub timing: Timing,
    pub warnings: Vec<String>,
    pub non_io_lines: u64,
    input: Input,
    /// In order of time. Those before `next` have been given.
    records: Vec<Record>,
    next: usize,
    /// Those before this are far enough from the end that no later line may go before them.
    settled: usize,
}

enum Input {
    Text(Text),
    Prepared(hadoop::Requests),
}

struct Text {
    /// Its place among the trace's files.
    index: u32,
    lines: Lines,
    parser: Box<dyn Parser>,
}

impl TraceFile {
    /// A cluster's logs, as if they were one sorted file.
    pub fn of_hadoop_logs(paths: &[PathBuf], names: &mut Names) -> Result<Self, TraceError> {
        let hadoop::Prepared { requests, warnings, non_io_lines } = hadoop::prepare(paths, names)?;
        Ok(Self {
            path: paths[0].clone(),
            format: hadoop::NAME,
            interface: Interface::File,
            timing: Timing::Arrivals,
            warnings,
            non_io_lines,
            input: Input::Prepared(requests),
            records: Vec::new(),
            next: 0,
            settled: 0,
        })
    }

    pub fn open(path: &Path, index: u32, format: Option<&'static Format>, events: Events) -> Result<Self, TraceError> {
        let refuse = |line: Option<u64>, cause: String| TraceError::new(path, line, cause);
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
        let Recognised { mut parser, interface, timing, first_line, mut warnings } = recognised;

        let mut lines = open()?;
        for (number, title) in (1..).zip(&head[..first_line]) {
            _ = lines.next_line();
            if is_blank(title) || is_comment(title) {
                continue;
            }
            if looks_like_data(title) {
                let cause = parser.parse(title, &mut Names::default(), &mut Vec::new()).err();
                return Err(refuse(
                    Some(number),
                    with_line(cause.as_deref().unwrap_or("it stands before the header"), title),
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
            input: Input::Text(Text { index, lines, parser }),
            records: Vec::new(),
            next: 0,
            settled: 0,
        })
    }

    /// Makes [`TraceFile::front`] the next request, if there is one.
    #[inline]
    pub fn fill(&mut self, names: &mut Names) -> Result<(), TraceError> {
        if self.next < self.settled { Ok(()) } else { self.read_batch(names) }
    }

    #[inline]
    pub fn front(&mut self) -> Option<&mut Record> {
        self.records.get_mut(self.next)
    }

    #[inline]
    pub fn advance(&mut self) {
        self.next = self.records.len().min(self.next + 1);
    }

    fn read_batch(&mut self, names: &mut Names) -> Result<(), TraceError> {
        self.records.drain(..std::mem::take(&mut self.next));
        while self.records.len() < 3 * ORDER_WINDOW {
            if !self.read_line(names)? {
                self.settled = self.records.len();
                return Ok(());
            }
        }
        self.settled = self.records.len() - ORDER_WINDOW - 1;
        Ok(())
    }

    #[inline]
    fn read_line(&mut self, names: &mut Names) -> Result<bool, TraceError> {
        let text = match &mut self.input {
            Input::Text(text) => text,
            Input::Prepared(requests) => return requests.add_next(&mut self.records),
        };
        let (number, first_new) = (text.lines.number + 1, self.records.len());
        let refuse = |cause: String| TraceError::new(&self.path, Some(number), cause);
        let Some(line) = text.lines.next_line().map_err(|error| refuse(format!("cannot be read: {error}")))? else {
            return Ok(false);
        };
        let refuse_line = |cause: String| refuse(with_line(&cause, line));
        if !is_blank(line) && (!is_comment(line) || text.parser.is_request(line)) {
            text.parser.parse(line, names, &mut self.records).map_err(refuse_line)?;
        }
        self.non_io_lines += u64::from(self.records.len() == first_new);
        for index in first_new..self.records.len() {
            let record = &mut self.records[index];
            record.check(self.interface).map_err(refuse_line)?;
            (record.file, record.line) = (text.index, number);
            let time = record.time;
            if self.timing == Timing::Arrivals && index > 0 && self.records[index - 1].time > time {
                let place = self.records[..index].partition_point(|earlier| earlier.time <= time);
                if index - place > ORDER_WINDOW {
                    return Err(refuse(format!(
                        "its time belongs more than {ORDER_WINDOW} requests earlier. Sort the file by time; \
                         or, if it is several recordings joined, give them as separate files"
                    )));
                }
                self.records[place..=index].rotate_right(1);
            }
        }
        Ok(true)
    }
}

pub(crate) fn with_line(cause: &str, line: &[u8]) -> String {
    format!("{cause}\n  in {}", quote(line))
}

pub(super) fn file_name(path: &Path) -> std::borrow::Cow<'_, str> {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy()
}

/// A damaged first record must not pass for a title. It has many numbers, or little else.
fn looks_like_data(line: &[u8]) -> bool {
    let cells: Vec<_> = line.split(|byte| b",;|\t \"".contains(byte)).filter(|cell| !cell.is_empty()).collect();
    let numbers = cells.iter().filter(|cell| cell.iter().all(|byte| byte.is_ascii_digit() || *byte == b'.')).count();
    numbers >= 5 || numbers >= 2 && 2 * numbers >= cells.len()
}

fn recognise(
    head: &Head<'_>,
    named: Option<&'static Format>,
) -> Result<(&'static str, Recognised), (Option<u64>, String)> {
    let Some((first_line, first_text)) = (1..).zip(head.lines).find(|(_, line)| !is_blank(line) && !is_comment(line))
    else {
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
            let layouts = formats.iter().map(|format| (format.name, format.layout));
            let layouts = layouts.chain(named.is_none().then_some((hadoop::NAME, hadoop::LAYOUT)));
            let layouts: String = layouts.map(|(name, layout)| format!("\n  {name}: {layout}")).collect();
            Err((
                Some(first_line),
                format!("this is not a trace in a known format\n  in {}\nThe formats are:{layouts}", quote(first_text)),
            ))
        }
    }
}
