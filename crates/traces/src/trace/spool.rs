//! Keeps a trace's decoded records in a temporary file, so that its text is parsed only once.
//!
//! A record is a byte for its op, a byte that says which fields follow, then those fields as variable-length integers.
//! A field that follows is one that differs from the record before. The form is private to one process.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    sync::Mutex,
};

use stacksim_core::{Flags, Op, Time};

use xxhash_rust::xxh3::Xxh3Default;

use super::{Paths, Record};

/// Records are written and read in blocks of about this size. A trace that fits in one needs no file.
const BLOCK_BYTES: usize = 1 << 16;

/// Follows a block that is being read, so that a whole word can be loaded at any field.
const PADDING: [u8; 8] = [0; 8];

const HAS_LENGTH: u8 = 1;
const HAS_LABELS: u8 = 2;
const HAS_KEY: u8 = 4;
const HAS_PATHS: u8 = 8;
/// The offset is given in sectors.
const IS_ALIGNED: u8 = 16;
const SECTOR_SHIFT: u32 = 9;

#[derive(Default)]
pub(super) struct Spool {
    file: Option<Mutex<File>>,
    /// Where each block in the file ends.
    block_ends: Vec<u64>,
    last_block: Vec<u8>,
    /// The pairs that the first byte of a record numbers.
    kinds: Vec<(Op, Flags)>,
    previous: Record,
    /// Of the blocks in the file.
    hasher: Xxh3Default,
}

/// A count of bytes, then that many of the value's low bytes. Moving a whole word and cutting it needs no loop.
#[inline]
fn put(block: &mut Vec<u8>, value: u64) {
    let unused = value.leading_zeros() as usize / 8;
    let mut field = [8 - unused as u8; 9];
    field[1..].copy_from_slice(&value.to_le_bytes());
    block.extend_from_slice(&field);
    block.truncate(block.len() - unused);
}

/// `rest` ends in [`PADDING`].
#[inline]
fn take(rest: &mut &[u8]) -> u64 {
    let &[used, word @ ..] = rest.first_chunk::<9>().unwrap_or(&[0; 9]);
    *rest = &rest[1 + used as usize..];
    u64::from_le_bytes(word) & ((1u128 << (8 * used)) - 1) as u64
}

fn take_bytes(rest: &mut &[u8]) -> Box<[u8]> {
    let length = take(rest) as usize;
    rest.split_off(..length).unwrap_or_default().into()
}

impl Spool {
    #[inline]
    pub fn push(&mut self, record: &Record) -> io::Result<()> {
        let kind = self.kinds.iter().position(|&kind| kind == (record.op, record.flags)).unwrap_or_else(|| {
            self.kinds.push((record.op, record.flags));
            self.kinds.len() - 1
        });
        let (block, previous) = (&mut self.last_block, &mut self.previous);
        let labels = |record: &Record| [record.volume, record.client, record.activity];
        let mark = |mark: u8, is_set: bool| mark * u8::from(is_set);
        let marks = mark(HAS_LENGTH, record.length != previous.length)
            | mark(
                HAS_LABELS,
                record.volume != previous.volume
                    || (record.client, record.activity) != (previous.client, previous.activity),
            )
            | mark(HAS_KEY, (record.key, record.argument) != (previous.key, previous.argument))
            | mark(HAS_PATHS, record.paths.is_some())
            | mark(IS_ALIGNED, record.offset.trailing_zeros() >= SECTOR_SHIFT);
        block.extend_from_slice(&[kind as u8, marks]);
        put(block, record.time.ns().wrapping_sub(std::mem::replace(&mut previous.time, record.time).ns()));
        put(block, if marks & IS_ALIGNED != 0 { record.offset >> SECTOR_SHIFT } else { record.offset });
        if marks & HAS_LENGTH != 0 {
            previous.length = record.length;
            put(block, record.length);
        }
        if marks & HAS_LABELS != 0 {
            [previous.volume, previous.client, previous.activity] = labels(record);
            labels(record).into_iter().for_each(|label| put(block, label.into()));
        }
        if marks & HAS_KEY != 0 {
            (previous.key, previous.argument) = (record.key, record.argument);
            [record.key, record.argument].into_iter().for_each(|value| put(block, value));
        }
        if let Some(paths) = &record.paths {
            for path in [&paths.path, &paths.to] {
                put(block, path.len() as u64);
                block.extend_from_slice(path);
            }
        }
        if block.len() >= BLOCK_BYTES { self.write_block() } else { Ok(()) }
    }

    #[cold]
    fn write_block(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(Mutex::new(tempfile::tempfile()?)),
        };
        file.get_mut().expect("no reader exists yet").write_all(&self.last_block)?;
        self.block_ends.push(self.block_ends.last().unwrap_or(&0) + self.last_block.len() as u64);
        self.hasher.update(&self.last_block);
        self.last_block.clear();
        Ok(())
    }

    pub fn digest(&self) -> u128 {
        let mut hasher = self.hasher.clone();
        hasher.update(&self.last_block);
        hasher.update(format!("{:?}", self.kinds).as_bytes());
        hasher.digest128()
    }

    /// A reader of the records that are pushed from now on.
    pub fn start_run(&mut self) -> io::Result<SpoolReader> {
        if !self.last_block.is_empty() {
            self.write_block()?;
        }
        self.previous = Record::default();
        Ok(SpoolReader { next_block: self.block_ends.len(), ..SpoolReader::default() })
    }
}

/// A place in a spool; by default its start.
#[derive(Default)]
pub(super) struct SpoolReader {
    block: Vec<u8>,
    position: usize,
    next_block: usize,
    record: Record,
}

impl SpoolReader {
    /// The next record. The caller knows how many there are.
    #[inline]
    pub fn next_record(&mut self, spool: &Spool) -> io::Result<&Record> {
        if self.position + PADDING.len() >= self.block.len() {
            self.read_block(spool)?;
            self.block.extend(PADDING);
        }
        let (record, bytes) = (&mut self.record, &self.block[self.position..]);
        let (kind, marks, rest) = (bytes[0], bytes[1], &mut &bytes[2..]);
        (record.op, record.flags) = spool.kinds[kind as usize];
        record.time = Time::from_ns(record.time.ns().wrapping_add(take(rest)));
        record.offset = take(rest) << if marks & IS_ALIGNED != 0 { SECTOR_SHIFT } else { 0 };
        if marks & HAS_LENGTH != 0 {
            record.length = take(rest);
        }
        if marks & HAS_LABELS != 0 {
            [record.volume, record.client, record.activity] = std::array::from_fn(|_| take(rest) as u32);
        }
        if marks & HAS_KEY != 0 {
            (record.key, record.argument) = (take(rest), take(rest));
        }
        record.paths =
            (marks & HAS_PATHS != 0).then(|| Box::new(Paths { path: take_bytes(rest), to: take_bytes(rest) }));
        self.position = self.block.len() - rest.len();
        Ok(record)
    }

    #[cold]
    fn read_block(&mut self, spool: &Spool) -> io::Result<()> {
        let (ends, index) = (&spool.block_ends, self.next_block);
        (self.position, self.next_block) = (0, index + 1);
        let (Some(file), Some(&end)) = (&spool.file, ends.get(index)) else {
            self.block.clone_from(&spool.last_block);
            return Ok(());
        };
        let start = index.checked_sub(1).map_or(0, |before| ends[before]);
        self.block.resize((end - start) as usize, 0);
        let mut file = file.lock().expect("no reader panics with the lock held");
        file.seek(SeekFrom::Start(start))?;
        file.read_exact(&mut self.block)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 16, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn records_come_back_as_they_went_in(fields in prop::collection::vec((any::<[u64; 3]>(), 0..64u32, 0..3u32), 1..8000)) {
            let records: Vec<_> = fields.iter().map(|&([time, offset, key], shift, label)| Record {
                key: key * u64::from(label == 1),
                client: label,
                paths: (label == 2).then(|| Box::new(Paths { path: key.to_le_bytes().into(), to: [].into() })),
                ..Record::new([Op::Read, Op::Write, Op::Flush][label as usize], offset << shift, label.into(), Time::from_ns(time >> shift))
            }).collect();
            let mut spool = Spool::default();
            records.iter().for_each(|record| spool.push(record).unwrap());
            let mut reader = SpoolReader::default();
            for record in &records {
                prop_assert_eq!(reader.next_record(&spool).unwrap(), record);
            }
        }
    }
}
