//! The kernel's own block events, as ftrace, `trace-cmd report` and `perf script` print them.

use stacksim_core::{Interface, Op};

use super::{Format, Head, HeadError, Parser, Recognised, SECTOR_BYTES, blkparse::read_rwbs, blktrace::Action};
use crate::{
    Timing,
    record::{Names, Record},
    text::{Lines, scaled, seconds},
};

pub(super) const FORMAT: Format = Format {
    name: "ftrace",
    layout: "task [cpu] seconds: block_rq_issue: major,minor RWBS bytes () sector + count",
    recognise,
};

const EVENTS: [(&str, Action); 3] = [
    ("block_bio_queue:", Action::Queued),
    ("block_rq_issue:", Action::Issued),
    ("block_rq_complete:", Action::Completed),
];

struct BlockEvents {
    action: Action,
}

/// Any of the kernel's events.
struct Event<'a> {
    time: &'a [u8],
    /// None for an event of another kind.
    action: Option<Action>,
    fields: Vec<&'a [u8]>,
}

/// A task's name may hold anything, so the event is found as the two words that end in a colon.
fn event(line: &[u8]) -> Option<Event<'_>> {
    let mut words = Vec::from_iter(line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()));
    let is_time = |word: &[u8]| word.ends_with(b":") && word.contains(&b'.') && word[0].is_ascii_digit();
    let at = words.windows(2).position(|pair| is_time(pair[0]) && pair[1].ends_with(b":"))?;
    let action = EVENTS.iter().find(|known| words[at + 1].ends_with(known.0.as_bytes())).map(|known| known.1);
    Some(Event { time: words[at].strip_suffix(b":")?, action, fields: words.split_off(at + 2) })
}

fn recognise(head: &Head<'_>) -> Option<Result<Recognised, HeadError>> {
    head.content().find(|(_, line)| event(line).is_some_and(|event| event.action.is_some()))?;
    let (first_line, _) = head.content().find(|(_, line)| event(line).is_some())?;
    let is_there = |action| {
        let Ok(mut lines) = Lines::open(head.path) else { return false };
        std::iter::from_fn(|| lines.next_line().ok()?.map(|line| event(line)?.action)).any(|own| own == Some(action))
    };
    let mut warnings = Vec::new();
    let parser = Box::new(BlockEvents { action: Action::choose(head.events, is_there, &mut warnings) });
    Some(Ok(Recognised { parser, interface: Interface::Block, timing: Timing::Arrivals, first_line, warnings }))
}

impl Parser for BlockEvents {
    fn parse(&mut self, line: &[u8], names: &mut Names, records: &mut Vec<Record>) -> Result<(), String> {
        let Event { time, action, fields } = event(line).ok_or("it is not one of the kernel's events")?;
        if action != Some(self.action) {
            return Ok(());
        }
        let [device, rwbs, rest @ ..] = &fields[..] else {
            return Err("the device or the RWBS field is missing".into());
        };
        let range = rest.windows(3).find(|words| words[1] == b"+").ok_or("`sector + count` is missing")?;
        let (flushes_first, op, flags) = read_rwbs(rwbs)?;
        let length = op.map_or(Ok(0), |_| scaled(range[2], SECTOR_BYTES, "sector count"))?;
        // A flush has the largest number there is for its sector.
        let offset = if length == 0 { 0 } else { scaled(range[0], SECTOR_BYTES, "sector")? };
        let request = Record::new(op.unwrap_or(Op::Read), offset, length, seconds(time, "time")?);
        self.action.add_requests(
            records,
            flushes_first,
            Record { volume: names.volumes.number(device)?, flags, ..request },
        );
        Ok(())
    }

    fn events(&self) -> Option<&'static str> {
        Some(self.action.name())
    }
}
