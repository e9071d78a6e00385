//! The binary files of Linux's blktrace, one for each processor, and the choice of events that blkparse's text shares.

use stacksim_core::{Flags, Interface, Op, Time};

use super::{Events, SECTOR_BYTES, byte_reader::ByteReader};
use crate::{
    Timing, TraceError,
    input::Input,
    record::{Feed, Names, Reading, Record},
};

pub(super) const NAME: &str = "blktrace";
const MAGIC: u64 = 0x65_6174;

/// The bits of an action's upper half.
const WRITE: u64 = 1 << 1;
const FLUSH: u64 = 1 << 2;
const PASSED_THROUGH: u64 = 1 << 9;
const NOTE: u64 = 1 << 10;
const DISCARD: u64 = 1 << 13;
const FUA: u64 = 1 << 15;

/// One request causes many events, of which one kind is replayed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    Queued = 1,
    Issued = 7,
    Completed = 8,
}

impl Action {
    /// Many recordings are filtered to some kinds of event, so this is the first that `is_there`.
    pub fn choose(wanted: Events, is_there: impl Fn(Self) -> bool, warnings: &mut Vec<String>) -> Self {
        let order = match wanted {
            Events::Queued => [Self::Queued, Self::Issued, Self::Completed],
            Events::Issued => [Self::Issued, Self::Completed, Self::Queued],
        };
        let chosen = order.into_iter().find(|&action| is_there(action)).unwrap_or(order[0]);
        let meaning = match chosen {
            Self::Queued => "queued (Q) events, which come before the kernel merges requests",
            Self::Issued => "issued (D) events, which come after the recorded system's merging and queueing",
            Self::Completed => "completion (C) events, whose times are those of the recorded device",
        };
        let missing = char::from(order[0].letter());
        warnings.extend(
            (chosen != order[0])
                .then(|| format!("The trace has no {missing} events, so it was replayed from its {meaning}.")),
        );
        chosen
    }

    pub fn letter(self) -> u8 {
        match self {
            Self::Queued => b'Q',
            Self::Issued => b'D',
            Self::Completed => b'C',
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Issued => "issued",
            Self::Completed => "completed",
        }
    }

    /// Adds the requests that an event stands for. After the queue, a flush has an event of its own, whatever marks
    /// the write still carries.
    pub fn add_requests(self, records: &mut Vec<Record>, flushes_first: bool, mut request: Record) {
        if flushes_first && (self == Self::Queued || request.length == 0) {
            request.flags = request.flags | Flags::AFTER_FLUSH;
            records.push(Record { volume: request.volume, ..Record::new(Op::Flush, 0, 0, request.time) });
        }
        records.extend((request.length > 0).then_some(request));
    }
}

struct Event {
    time: Time,
    sector: u64,
    bytes: u64,
    action: u8,
    kinds: u64,
    device: u64,
}

impl Event {
    fn is(&self, action: Action) -> bool {
        self.kinds & (NOTE | PASSED_THROUGH) == 0 && self.action == action as u8
    }
}

pub(super) fn fits(start: &[u8]) -> bool {
    matches!(start, [7 | 8, 0x74, 0x61, 0x65, ..] | [0x65, 0x61, 0x74, 7 | 8, ..]) && start.contains(&0)
}

/// The byte order is the recording host's. Version 8 puts the process before an action of 64 bits.
fn next_event(bytes: &mut ByteReader) -> Result<Option<Event>, TraceError> {
    if !bytes.begin_record()? {
        return Ok(None);
    }
    let mut record = [0; 64];
    bytes.fill(&mut record[..48])?;
    let is_big_endian = record[0] == 0x65;
    let field = |record: &[u8], start: usize, length: usize| {
        let digits = record[start..start + length].iter().map(|&byte| u64::from(byte));
        if is_big_endian {
            digits.fold(0, |number, byte| number << 8 | byte)
        } else {
            digits.rfold(0, |number, byte| number << 8 | byte)
        }
    };
    let (action, device, extra_bytes) = match (field(&record, 0, 4) >> 8, field(&record, 0, 4) & 0xff) {
        (MAGIC, 7) => (field(&record, 28, 4), field(&record, 36, 4), field(&record, 46, 2)),
        (MAGIC, 8) => {
            bytes.fill(&mut record[48..])?;
            (field(&record, 32, 8), field(&record, 40, 4), field(&record, 50, 2))
        }
        _ => return Err(bytes.refuse("this is no blktrace record of version 7 or 8")),
    };
    bytes.fill(&mut vec![0; extra_bytes as usize])?;
    let (time, sector) = (Time::from_ns(field(&record, 8, 8)), field(&record, 16, 8));
    Ok(Some(Event { time, sector, bytes: field(&record, 24, 4), action: action as u8, kinds: action >> 16, device }))
}

/// One choice serves all files, since a processor may have seen nothing but completions.
pub(crate) fn choose_action(inputs: &[&Input], wanted: Events, warnings: &mut Vec<String>) -> Action {
    let has = |input: &Input, action| {
        let Ok(mut bytes) = ByteReader::open(input) else { return false };
        std::iter::from_fn(|| next_event(&mut bytes).ok()?).any(|event| event.is(action) && event.bytes > 0)
    };
    if let [only] = inputs
        && only.extension().is_some_and(|cpu| cpu.to_string_lossy().parse::<u32>().is_ok())
        && ["0", "1"].iter().map(|cpu| only.with_extension(cpu)).any(|other| other != ***only && other.exists())
    {
        warnings.push(
            "blktrace writes a file for each processor, and only one was read. Name them all, as in sda.blktrace.*"
                .into(),
        );
    }
    Action::choose(wanted, |action| inputs.iter().any(|input| has(input, action)), warnings)
}

pub(super) struct Reader {
    bytes: ByteReader,
    action: Action,
    other_events: u64,
    /// The last device, and its volume.
    device: Option<(u64, u32)>,
}

impl Reader {
    pub fn new(bytes: ByteReader, action: Action) -> Self {
        Self { bytes, action, other_events: 0, device: None }
    }
}

impl Feed for Reader {
    fn add_next(&mut self, names: &mut Names, records: &mut Vec<Record>) -> Result<bool, TraceError> {
        let (Some(event), before) = (next_event(&mut self.bytes)?, records.len()) else { return Ok(false) };
        if event.is(self.action) {
            let op = [(DISCARD, Op::Discard), (WRITE, Op::Write)]
                .into_iter()
                .find(|(bit, _)| event.kinds & bit != 0)
                .map_or(Op::Read, |kind| kind.1);
            let mut request = Record::new(
                op,
                event.sector.saturating_mul(SECTOR_BYTES) * u64::from(event.bytes > 0),
                event.bytes,
                event.time,
            );
            request.check(Interface::Block).map_err(|cause| self.bytes.refuse(cause))?;
            request.flags = if op == Op::Write && event.kinds & FUA != 0 { Flags::FUA } else { Flags::NONE };
            request.volume = match self.device.filter(|last| last.0 == event.device) {
                Some((_, volume)) => volume,
                None => {
                    let name = format!("{},{}", event.device >> 20, event.device & 0xf_ffff);
                    self.device
                        .insert((
                            event.device,
                            names.volumes.number(name.as_bytes()).map_err(|cause| self.bytes.refuse(cause))?,
                        ))
                        .1
                }
            };
            self.action.add_requests(records, event.kinds & FLUSH != 0, request);
        }
        self.other_events += u64::from(records.len() == before);
        Ok(true)
    }

    fn reading(&self) -> Reading {
        let reading = Reading::new(NAME, Interface::Block, Timing::Arrivals);
        Reading { non_io_lines: self.other_events, events: Some(self.action.name().into()), ..reading }
    }

    fn may_be_empty(&self) -> bool {
        true
    }
}
