//! stacksim's own binary trace.
//!
//! After [`MAGIC`] and a version of 32 bits come frames: a length of 32 bits, an XXH3 hash of 64 bits, and that many
//! bytes, all little-endian. Each hash is seeded with the one before, so frames cannot be lost or moved unnoticed. The
//! first frame is a [`Header`] in JSON, the next hold [records](crate::record::codec), and an empty one ends the file.

use std::io::{self, Write};

use serde::{Deserialize, Serialize};
use stacksim_core::{Interface, Op};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{byte_reader::ByteReader, native};
use crate::{
    Timing, TraceError,
    record::{Feed, Names, Reading, Record, codec},
};

pub(super) const NAME: &str = "sstrace";
const MAGIC: &[u8; 8] = b"SSTRACE\0";
const VERSION: u32 = 1;
const FRAME_BYTES: usize = 1 << 12;
const MAX_FRAME_BYTES: usize = 1 << 28;

#[derive(Serialize, Deserialize)]
struct Header {
    interface: Interface,
    timing: Timing,
    events: Option<String>,
    /// Those of the trace that it was made from.
    warnings: Vec<String>,
    /// The volumes, clients and activities, by number.
    labels: [Vec<String>; 3],
}

pub(super) fn fits(start: &[u8]) -> bool {
    start.starts_with(MAGIC)
}

pub(crate) struct Writer<W> {
    out: W,
    frame: Vec<u8>,
    hash: u64,
    previous: Record,
}

impl<W: Write> Writer<W> {
    pub fn new(mut out: W, reading: &Reading, names: &Names) -> io::Result<Self> {
        out.write_all(MAGIC)?;
        out.write_all(&VERSION.to_le_bytes())?;
        let Reading { interface, timing, events, warnings, .. } = reading.clone();
        let labels = [&names.volumes, &names.clients, &names.activities].map(|table| table.names().to_vec());
        let frame = serde_json::to_vec(&Header { interface, timing, events, warnings, labels })?;
        let mut writer = Self { out, frame, hash: 0, previous: Record::default() };
        writer.end_frame().map(|()| writer)
    }

    fn end_frame(&mut self) -> io::Result<()> {
        self.hash = xxh3_64_with_seed(&self.frame, self.hash);
        [&(self.frame.len() as u32).to_le_bytes()[..], &self.hash.to_le_bytes(), &self.frame]
            .iter()
            .try_for_each(|part| self.out.write_all(part))?;
        self.frame.clear();
        Ok(())
    }

    pub fn push(&mut self, record: &Record) -> io::Result<()> {
        if self.frame.len() >= FRAME_BYTES {
            self.end_frame()?;
        }
        codec::encode(record, &mut self.previous, &mut self.frame);
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<W> {
        if !self.frame.is_empty() {
            self.end_frame()?;
        }
        self.end_frame().map(|()| self.out)
    }
}

pub(super) struct Reader {
    frames: Frames,
    header: Header,
    /// The numbers that the file's labels have in this trace.
    numbers: Option<[Vec<u32>; 3]>,
    previous: Record,
    has_ended: bool,
}

struct Frames {
    bytes: ByteReader,
    frame: Vec<u8>,
    hash: u64,
}

impl Frames {
    fn advance(&mut self) -> Result<(), TraceError> {
        self.bytes.begin_record()?;
        let (length, hash) = (u32::from_le_bytes(self.bytes.take()?) as usize, u64::from_le_bytes(self.bytes.take()?));
        self.frame.clear();
        // Growing step by step, a damaged length costs no more memory than the file has bytes.
        while self.frame.len() < length.min(MAX_FRAME_BYTES) {
            let start = self.frame.len();
            self.frame.resize(length.min(start + 2 * FRAME_BYTES), 0);
            self.bytes.fill(&mut self.frame[start..])?;
        }
        self.hash = xxh3_64_with_seed(&self.frame, self.hash);
        if self.hash == hash || cfg!(fuzzing) {
            Ok(())
        } else {
            Err(self.bytes.refuse("the checksum is wrong, so the file is damaged"))
        }
    }
}

impl Reader {
    pub fn new(mut bytes: ByteReader) -> Result<Self, TraceError> {
        if bytes.take()? != *MAGIC {
            return Err(bytes.refuse("it is not an sstrace file"));
        }
        let version = u32::from_le_bytes(bytes.take()?);
        if version != VERSION {
            return Err(
                bytes.refuse(format!("its version is {version}, and this stacksim reads {VERSION}: use a newer one"))
            );
        }
        let mut frames = Frames { bytes, frame: Vec::new(), hash: 0 };
        frames.advance()?;
        let header = serde_json::from_slice(&frames.frame).map_err(|error| frames.bytes.refuse(error))?;
        Ok(Self { frames, header, numbers: None, previous: Record::default(), has_ended: false })
    }
}

impl Feed for Reader {
    fn add_next(&mut self, names: &mut Names, records: &mut Vec<Record>) -> Result<bool, TraceError> {
        let (frames, interface) = (&mut self.frames, self.header.interface);
        if self.has_ended {
            return Ok(false);
        }
        frames.advance()?;
        if frames.frame.is_empty() {
            self.has_ended = true;
            return if frames.bytes.begin_record()? {
                Err(frames.bytes.refuse("more follows the trace's end: give each file by itself"))
            } else {
                Ok(false)
            };
        }
        let [volumes, clients, activities] = match &self.numbers {
            Some(numbers) => numbers,
            None => {
                self.numbers.insert(number_labels(&self.header, names).map_err(|cause| frames.bytes.refuse(cause))?)
            }
        };
        frames.frame.extend(codec::PADDING);
        // As a local, its fields stay in registers.
        let (mut rest, mut previous) = (&frames.frame[..], std::mem::take(&mut self.previous));
        while rest.len() > codec::PADDING.len() {
            let senseless = || frames.bytes.refuse("a record makes no sense");
            codec::decode(&mut rest, &mut previous).ok_or_else(senseless)?;
            let number = |numbers: &[u32], label: u32| numbers.get(label as usize).copied().ok_or_else(senseless);
            let (volume, client, activity) = (
                number(volumes, previous.volume)?,
                number(clients, previous.client)?,
                number(activities, previous.activity)?,
            );
            let is_usual = matches!(previous.op, Op::Read | Op::Write)
                && interface == Interface::Block
                && previous.paths.is_none();
            if !is_usual && !native::allows(interface, previous.op, previous.paths.is_some()) {
                return Err(senseless());
            }
            records.push(Record { volume, client, activity, paths: previous.paths.take(), ..previous });
            records[records.len() - 1].check(interface).map_err(|cause| frames.bytes.refuse(cause))?;
            while is_usual && let Some((op, time, offset)) = codec::decode_usual(&mut rest, previous.time) {
                previous.time = time;
                // Built where it will lie: a copy would wait for the narrow stores before it.
                let record = || Record { op, offset, volume, client, activity, paths: None, ..previous };
                records.extend(std::iter::once_with(record));
                records[records.len() - 1].check(interface).map_err(|cause| frames.bytes.refuse(cause))?;
            }
        }
        self.previous = previous;
        Ok(true)
    }

    fn is_sorted(&self) -> bool {
        true
    }

    fn reading(&self) -> Reading {
        let Header { interface, timing, events, warnings, .. } = &self.header;
        Reading { events: events.clone(), warnings: warnings.clone(), ..Reading::new(NAME, *interface, *timing) }
    }
}

fn number_labels(header: &Header, names: &mut Names) -> Result<[Vec<u32>; 3], String> {
    let mut numbers = [Vec::new(), Vec::new(), Vec::new()];
    for ((numbers, labels), table) in
        numbers.iter_mut().zip(&header.labels).zip([&mut names.volumes, &mut names.clients, &mut names.activities])
    {
        *numbers = labels.iter().map(|label| table.number(label.as_bytes())).collect::<Result<_, _>>()?;
    }
    Ok(numbers)
}
