//! Reads a text trace: finds its format from its first lines, and parses the rest one by one.

use std::path::Path;

use stacksim_core::Interface;

use super::{
    file_set::FileSet,
    sectors::{SECTORS_ADVICE, Sizes},
};
use crate::{
    TraceError,
    formats::{Choice, Format, Head, Parser, Recognised, added, binary::Binary, hadoop},
    input::Input,
    record::{Feed, Malformed, Names, Reading, Record},
    text::{Lines, integer, is_blank, is_comment, quote, with_line},
};

/// The lines that the format is found from.
const HEAD_LINES: usize = 200;
const LINES_AT_ONCE: u64 = 256;

pub(super) struct TextFeed {
    input: Input,
    lines: Lines,
    parser: Box<dyn Parser>,
    reading: Reading,
    malformed: Malformed,
    has_ended: bool,
    has_requests: bool,
}

impl TextFeed {
    pub fn open(input: &Input, files: &FileSet) -> Result<Self, TraceError> {
        let refuse = |line: Option<u64>, cause: String| TraceError::new(input, line, cause);
        let open = || Lines::open(input).map_err(|error| input.unreadable(error));
        let (mut lines, mut head) = (open()?, Vec::new());
        while head.len() < HEAD_LINES
            && let Some(line) =
                lines.next_line().map_err(|error| refuse(Some(head.len() as u64 + 1), error.to_string()))?
        {
            head.push(line.to_vec());
        }
        let named = if let Choice::LineByLine(format) = files.format { Some(format) } else { None };
        let (format, recognised) =
            recognise(&Head { path: input, lines: &head, events: files.events, csv: files.csv.as_ref() }, named)
                .map_err(|(line, cause)| refuse(line, cause))?;
        let Recognised { parser, interface, timing, first_line, warnings } = recognised;
        let reading =
            Reading { warnings, has_assumed_sizes: files.csv.is_none(), ..Reading::new(format, interface, timing) };
        let mut feed = Self {
            input: input.clone(),
            lines: open()?,
            parser,
            reading,
            malformed: Malformed::new(files.skips_malformed),
            has_ended: false,
            has_requests: false,
        };
        for title in &head[..first_line] {
            _ = feed.lines.next_line();
            feed.pass_title(title)?;
        }
        Ok(feed)
    }

    fn pass_title(&mut self, line: &[u8]) -> Result<(), TraceError> {
        if !is_blank(line) && !is_comment(line) {
            if looks_like_data(line) {
                let cause = self.parser.parse(line, &mut Names::default(), &mut Vec::new()).err();
                return self.malformed(with_line(cause.as_deref().unwrap_or("it stands before the header"), line));
            }
            let (number, file) = (self.lines.number, file_name(&self.input));
            self.reading.warnings.push(format!("Line {number} of {file} was taken for a title: {}.", quote(line)));
        }
        self.reading.non_io_lines += 1;
        Ok(())
    }

    fn malformed(&mut self, cause: String) -> Result<(), TraceError> {
        let line = self.lines.number;
        self.malformed.is_hopeless = !self.malformed.are_skipped && !self.has_requests && !self.finds_request();
        self.malformed.skip_or_refuse(&self.input, line, cause)
    }

    /// Reads on for a while, which leaves the feed of no further use.
    fn finds_request(&mut self) -> bool {
        let (mut names, mut records, interface) = (Names::default(), Vec::new(), self.reading.interface);
        (0..HEAD_LINES).any(|_| {
            let Ok(Some(line)) = self.lines.next_line() else { return false };
            records.clear();
            let is_sound = self
                .parser
                .parse(line, &mut names, &mut records)
                .and_then(|()| check(&mut records, interface, 0))
                .is_ok();
            is_sound && (!records.is_empty() || self.parser.held_lines() > 0)
        })
    }
}

#[inline]
fn check(records: &mut [Record], interface: Interface, line: u64) -> Result<(), String> {
    records.iter_mut().try_for_each(|record| {
        record.line = line;
        record.check(interface)
    })
}

impl Feed for TextFeed {
    fn add_next(&mut self, names: &mut Names, records: &mut Vec<Record>) -> Result<bool, TraceError> {
        let interface = self.reading.interface;
        let before = self.lines.number;
        self.reading.non_io_lines += self.parser.parse_plain(&mut self.lines, LINES_AT_ONCE, names, records);
        self.has_requests |= self.lines.number > before;
        // After plain rows, one odd line is likely all that stands before more of them.
        let odd_lines = if self.lines.number > before { 1 } else { LINES_AT_ONCE / 16 };
        for _ in 0..if self.has_ended { 0 } else { odd_lines } {
            let (number, first_new) = (self.lines.number + 1, records.len());
            let refuse = |cause: String| TraceError::new(&self.input, Some(number), cause);
            let Some(line) = self.lines.next_line().map_err(|error| refuse(format!("cannot be read: {error}")))? else {
                self.has_ended = true;
                let finished = self
                    .parser
                    .finish(names, records)
                    .and_then(|()| check(&mut records[first_new..], interface, number - 1));
                return finished.map(|()| true).map_err(|cause| TraceError::new(&self.input, Some(number - 1), cause));
            };
            if is_blank(line) || is_comment(line) && !self.parser.is_request(line) {
                self.reading.non_io_lines += 1;
            } else if let Err(cause) = self
                .parser
                .parse(line, names, records)
                .and_then(|()| check(&mut records[first_new..], interface, number))
            {
                records.truncate(first_new);
                let cause = with_line(&cause, line);
                self.malformed(cause)?;
            } else {
                self.has_requests |= records.len() > first_new || self.parser.held_lines() > 0;
                self.reading.non_io_lines += u64::from(records.len() == first_new);
            }
        }
        Ok(!self.has_ended)
    }

    fn stop_spreading(&mut self) -> bool {
        self.parser.stop_spreading()
    }

    fn reading(&self) -> Reading {
        let mut reading = Reading {
            events: self.parser.events().map(String::from),
            non_io_lines: self.reading.non_io_lines.saturating_sub(self.parser.held_lines()),
            ..self.reading.clone()
        };
        self.malformed.report(&mut reading);
        reading.warnings.extend(self.parser.warnings());
        reading
    }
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

fn has_column_of_sectors(head: &Head<'_>) -> bool {
    let cells = |line: &[u8]| {
        Vec::from_iter(line.split(|byte| b",;\t".contains(byte)).map(|cell| integer(cell.trim_ascii(), "").ok()))
    };
    let rows = Vec::from_iter(head.lines.iter().skip(1).filter(|line| !is_blank(line)).map(|line| cells(line)));
    (0..rows.first().map_or(0, Vec::len)).any(|column| {
        let mut sizes = Sizes::default();
        rows.iter().for_each(|row| sizes.add(row.get(column).copied().flatten().unwrap_or(1)));
        sizes.are_sectors()
    })
}

fn recognise(
    head: &Head<'_>,
    named: Option<&'static Format>,
) -> Result<(&'static str, Recognised), (Option<u64>, String)> {
    let Some((first_line, first_text)) = (1..).zip(head.lines).find(|(_, line)| !is_blank(line) && !is_comment(line))
    else {
        return Err((None, "it holds no requests".into()));
    };
    let formats = named.map_or_else(added::formats, |format| vec![format]);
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
            let layouts = layouts.chain(
                [(hadoop::NAME, hadoop::LAYOUT)]
                    .into_iter()
                    .chain(Binary::ALL.map(|binary| (binary.name(), "binary")))
                    .filter(|_| named.is_none()),
            );
            let hint = if has_column_of_sectors(head) { format!("{SECTORS_ADVICE}\n") } else { String::new() };
            let layouts: String = layouts.map(|(name, layout)| format!("\n  {name}: {layout}")).collect();
            Err((
                Some(first_line),
                format!(
                    "this is not a trace in a known format\n  in {}\n{hint}The formats are:{layouts}",
                    quote(first_text)
                ),
            ))
        }
    }
}
