//! The query traces that RocksDB writes after `DB::StartTrace`.
//!
//! A record is a time in microseconds, a kind, and a payload with its length. From version 0.2 a payload begins with a
//! mask of the fields that follow. A write's payload is a whole write batch.

use stacksim_core::{Flags, Interface, Op, Time};

use super::{byte_reader::ByteReader, twitter::with_key};
use crate::{
    Timing, TraceError,
    record::{Feed, Names, Reading, Record},
};

pub(super) const NAME: &str = "rocksdb";
const MAGIC: &[u8] = b"feedcafedeadbeef";
const HEADER_BYTES: usize = 13;
/// A payload is read in pieces, so that a damaged length cannot take more memory than the file has bytes.
const PIECE_BYTES: usize = 1 << 20;

pub(super) fn fits(start: &[u8]) -> bool {
    start.get(HEADER_BYTES..).is_some_and(|payload| payload.starts_with(MAGIC))
}

struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn fixed(&mut self) -> Option<u32> {
        Some(u32::from_le_bytes(*self.0.split_off(..4)?.first_chunk()?))
    }

    fn varint(&mut self) -> Option<u32> {
        let digits = self.0.split_off(..=self.0.iter().take(5).position(|byte| byte & 0x80 == 0)?)?;
        Some(digits.iter().rfold(0, |value, byte| value << 7 | u32::from(byte & 0x7f)))
    }

    fn text(&mut self) -> Option<&'a [u8]> {
        let length = self.varint()? as usize;
        self.0.split_off(..length)
    }
}

/// An op, a family, a key and the length of a value.
type Query<'a> = (Op, u32, &'a [u8], usize);

#[derive(Default)]
struct Seen {
    seeks: bool,
    merges: bool,
    range_deletes: bool,
}

impl Seen {
    fn queries<'a>(&mut self, kind: u8, mut fields: Fields<'a>) -> Option<Vec<Query<'a>>> {
        match kind {
            4..=6 => {
                self.seeks |= kind != 4;
                Some(vec![(if kind == 4 { Op::Get } else { Op::Scan }, fields.fixed()?, fields.text()?, 0)])
            }
            13 => {
                let (count, mut families, mut keys) = (fields.fixed()?, Fields(fields.text()?), Fields(fields.text()?));
                (0..count).map(|_| Some((Op::Get, families.fixed()?, keys.text()?, 0))).collect()
            }
            _ => self.batch(fields),
        }
    }

    /// After a sequence number and a count, each entry is a tag and its fields.
    fn batch<'a>(&mut self, mut fields: Fields<'a>) -> Option<Vec<Query<'a>>> {
        let mut queries = Vec::new();
        fields.0.split_off(..12)?;
        while let Some(&tag) = fields.0.split_off_first() {
            let family = if matches!(tag, 4..=6 | 8 | 14 | 16 | 23 | 25) { fields.varint()? } else { 0 };
            self.merges |= matches!(tag, 2 | 6);
            self.range_deletes |= matches!(tag, 14 | 15);
            match tag {
                1 | 2 | 5 | 6 | 16 | 17 | 22..=25 => {
                    queries.push((Op::Put, family, fields.text()?, fields.text()?.len()))
                }
                0 | 4 | 7 | 8 => queries.push((Op::Delete, family, fields.text()?, 0)),
                14 | 15 => queries.push((Op::Delete, family, fields.text()?, fields.text().map(|_| 0)?)),
                // Marks of transactions, and data for the log alone.
                9 | 13 | 18 | 19 => {}
                3 | 10..=12 => _ = fields.text()?,
                21 => _ = fields.text().and(fields.text())?,
                _ => return None,
            }
        }
        Some(queries)
    }
}

pub(super) struct Reader {
    bytes: ByteReader,
    payload: Vec<u8>,
    has_masks: bool,
    seen: Seen,
}

impl Reader {
    pub fn new(bytes: ByteReader) -> Self {
        Self { bytes, payload: Vec::new(), has_masks: true, seen: Seen::default() }
    }

    /// Returns the next record's time and kind.
    fn read_payload(&mut self) -> Result<(Time, u8), TraceError> {
        let (time_us, [kind]) = (u64::from_le_bytes(self.bytes.take()?), self.bytes.take()?);
        let length = u32::from_le_bytes(self.bytes.take()?) as usize;
        self.payload.clear();
        while self.payload.len() < length {
            let start = self.payload.len();
            self.payload.resize(length.min(start + PIECE_BYTES), 0);
            self.bytes.fill(&mut self.payload[start..])?;
        }
        let time_ns = time_us.checked_mul(1000).ok_or_else(|| self.bytes.refuse("its time is impossible"))?;
        Ok((Time::from_ns(time_ns), kind))
    }

    fn unwrapped(&self, kind: u8) -> Option<Fields<'_>> {
        let mut fields = Fields(self.payload.get(if self.has_masks { 8 } else { 0 }..)?);
        Some(if kind == 3 && self.has_masks { Fields(fields.text()?) } else { fields })
    }
}

impl Feed for Reader {
    fn add_next(&mut self, names: &mut Names, records: &mut Vec<Record>) -> Result<bool, TraceError> {
        if !self.bytes.begin_record()? {
            return Ok(false);
        }
        let (time, kind) = self.read_payload()?;
        match kind {
            1 => self.has_masks = memchr::memmem::find(&self.payload, b"Trace Version: 0.1\t").is_none(),
            2 => {}
            3..=6 | 13 => {
                let mut seen = std::mem::take(&mut self.seen);
                let queries = self.unwrapped(kind).and_then(|fields| seen.queries(kind, fields));
                let queries = queries.ok_or_else(|| self.bytes.refuse("the record is damaged"))?;
                for (number, &(op, family, key, value_bytes)) in (1..).zip(&queries) {
                    let mut record =
                        with_key(Record::new(op, 0, value_bytes as u64, time), key, key.len() as u64, names);
                    record.set_family(family);
                    record.flags = if number < queries.len() { Flags::BATCH_CONTINUES } else { Flags::NONE };
                    records.push(record);
                }
                self.seen = seen;
            }
            7..=12 => {
                return Err(self.bytes.refuse("it is a trace of the block cache or of I/O. Record with `StartTrace`"));
            }
            _ => return Err(self.bytes.refuse(format!("{kind} is no kind of record in a RocksDB query trace"))),
        }
        Ok(true)
    }

    fn reading(&self) -> Reading {
        let warnings = [
            (
                true,
                "RocksDB does not record what a get found, so a key that is read before it is put is taken to exist.",
            ),
            (self.seen.seeks, "RocksDB does not record how far an iterator went, so each seek reads one row."),
            (self.seen.merges, "Each merge was replayed as a put of its operand."),
            (self.seen.range_deletes, "Each range delete was replayed as a delete of its first key."),
        ];
        let warnings = warnings.into_iter().filter(|entry| entry.0).map(|entry| entry.1.into()).collect();
        Reading { warnings, ..Reading::new(NAME, Interface::KeyValue, Timing::Arrivals) }
    }
}
