//! The text that blkparse makes of a Linux blktrace recording.

use stacksim_core::{Flags, Interface, Op};

use super::{Format, Head, HeadError, Parser, Recognised, SECTOR_BYTES, blktrace::Action};
use crate::{
    Timing,
    record::{Names, Record},
    text::{Lines, Splitter, integer, quote, seconds},
};

pub(super) const FORMAT: Format =
    Format { name: "blkparse", layout: "major,minor cpu sequence seconds pid action RWBS sector + count", recognise };

/// How the lines of blkparse's summary begin, in lower case.
const SUMMARY_STARTS: [&str; 16] = [
    "cpu",
    "total",
    "read",
    "write",
    "pc read",
    "pc write",
    "io unplugs",
    "throughput",
    "events",
    "skips",
    "input file",
    "allocation wait",
    "dispatch wait",
    "completion wait",
    "discarded",
    "trace started",
];

struct Blkparse {
    action: Action,
    splitter: Splitter,
}

/// A line as far as its RWBS field.
struct Event<'a> {
    device: &'a [u8],
    time: &'a [u8],
    action: &'a [u8],
    rwbs: &'a [u8],
    rest: [&'a [u8]; 3],
}

#[inline(always)]
fn event<'a>(splitter: &'a mut Splitter, line: &'a [u8]) -> Option<Event<'a>> {
    let row = splitter.split(line).ok()?;
    let (device, cpu, time, action, rwbs) = (row.cell(0), row.cell(1), row.cell(3), row.cell(5), row.cell(6));
    let is_number = |word: &[u8]| !word.is_empty() && word.iter().all(u8::is_ascii_digit);
    let is_device = device
        .iter()
        .position(|&byte| byte == b',')
        .is_some_and(|at| is_number(&device[..at]) && is_number(&device[at + 1..]));
    let is_action = matches!(action.len(), 1 | 2) && action.iter().all(u8::is_ascii_alphabetic);
    let rest = [row.cell(7), row.cell(8), row.cell(9)];
    (is_device && is_number(cpu) && is_action && !rwbs.is_empty()).then_some(Event { device, time, action, rwbs, rest })
}

fn is_summary(line: &[u8]) -> bool {
    let text = String::from_utf8_lossy(line).trim().to_lowercase();
    let is_process_heading = text.ends_with(')')
        && text.rsplit_once(" (").is_some_and(|(_, pid)| pid.starts_with(|c: char| c.is_ascii_digit()));
    is_process_heading || SUMMARY_STARTS.iter().any(|start| text.starts_with(start))
}

fn recognise(head: &Head<'_>) -> Option<Result<Recognised, HeadError>> {
    let mut splitter = Splitter::of_words();
    let first_event = head.lines.iter().position(|line| event(&mut splitter, line).is_some())?;
    let first_line = head.lines[..first_event].iter().position(|line| is_summary(line)).unwrap_or(first_event);
    let mut warnings = Vec::new();
    let action = Action::choose(head.events, |action| has_requests(head, action.letter()), &mut warnings);
    let parser = Box::new(Blkparse { action, splitter });
    Some(Ok(Recognised { parser, interface: Interface::Block, timing: Timing::Arrivals, first_line, warnings }))
}

/// A file that cannot be read is reported by the replay.
fn has_requests(head: &Head<'_>, action: u8) -> bool {
    let Ok(mut lines) = Lines::open(head.path) else { return false };
    let mut splitter = Splitter::of_words();
    while let Ok(Some(line)) = lines.next_line() {
        if event(&mut splitter, line)
            .is_some_and(|event| event.action.eq_ignore_ascii_case(&[action]) && event.rest[1] == b"+")
        {
            return true;
        }
    }
    false
}

/// An RWBS field: an optional F for a flush first, the operation, then marks, among which F is FUA.
#[inline(always)]
pub(super) fn read_rwbs(rwbs: &[u8]) -> Result<(bool, Option<Op>, Flags), String> {
    let flushes_first = rwbs[0].eq_ignore_ascii_case(&b'F');
    let rest = &rwbs[usize::from(flushes_first)..];
    let op = match rest.first().map(u8::to_ascii_uppercase) {
        Some(b'R') => Some(Op::Read),
        Some(b'W') => Some(Op::Write),
        Some(b'D') => Some(Op::Discard),
        Some(b'N') => None,
        _ if flushes_first => None,
        _ => return Err(format!("the RWBS field {} names no operation", quote(rwbs))),
    };
    let is_fua = op == Some(Op::Write) && rest.iter().any(|mark| mark.eq_ignore_ascii_case(&b'F'));
    Ok((flushes_first, op, if is_fua { Flags::FUA } else { Flags::NONE }))
}

impl Parser for Blkparse {
    fn parse(&mut self, line: &[u8], names: &mut Names, records: &mut Vec<Record>) -> Result<(), String> {
        let Some(event) = event(&mut self.splitter, line) else {
            return if is_summary(line) {
                Ok(())
            } else {
                Err("it is neither an event nor part of blkparse's summary".into())
            };
        };
        if !event.action.eq_ignore_ascii_case(&[self.action.letter()]) {
            return Ok(());
        }
        let (flushes_first, op, flags) = read_rwbs(event.rwbs)?;
        let bytes = |word, what| {
            integer(word, what)?.checked_mul(SECTOR_BYTES).ok_or_else(|| format!("the {what} is too large"))
        };
        let is_process_or_command = |word: &[u8]| word.starts_with(b"[") || word.starts_with(b"(");
        let (offset, length) = match event.rest {
            [sector, b"+", count] => (bytes(sector, "sector")?, bytes(count, "sector count")?),
            // Flushes and commands that are passed through to the device have no `sector + count`.
            [first, second, _] if is_process_or_command(first) || is_process_or_command(second) => (0, 0),
            _ if flushes_first || op.is_none() => (0, 0),
            _ => return Err("`sector + count` is missing".into()),
        };
        let (time, volume) = (seconds(event.time, "time")?, names.volumes.number(event.device)?);
        let request =
            Record { volume, flags, ..Record::new(op.unwrap_or(Op::Read), offset, op.map_or(0, |_| length), time) };
        self.action.add_requests(records, flushes_first, request);
        Ok(())
    }

    fn events(&self) -> Option<&'static str> {
        Some(self.action.name())
    }
}
