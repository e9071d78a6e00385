//! Keeps a trace's decoded records in a temporary file, so that its text is parsed only once.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    sync::Mutex,
};

use xxhash_rust::xxh3::Xxh3Default;

use super::{
    Record,
    codec::{PADDING, decode, encode},
};

/// Records are written and read in blocks of about this size. A trace that fits in one needs no file.
const BLOCK_BYTES: usize = 1 << 16;

#[derive(Default)]
pub(crate) struct Spool {
    file: Option<Mutex<File>>,
    /// Where each block in the file ends.
    block_ends: Vec<u64>,
    last_block: Vec<u8>,
    previous: Record,
    /// Of the blocks in the file.
    hasher: Xxh3Default,
}

impl Spool {
    #[inline]
    pub fn push(&mut self, record: &Record) -> io::Result<()> {
        encode(record, &mut self.previous, &mut self.last_block);
        if self.last_block.len() >= BLOCK_BYTES { self.write_block() } else { Ok(()) }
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
        hasher.digest128()
    }

    /// A reader of the records that are pushed from now on.
    pub(super) fn start_run(&mut self) -> io::Result<SpoolReader> {
        if !self.last_block.is_empty() {
            self.write_block()?;
        }
        self.previous = Record::default();
        Ok(SpoolReader { next_block: self.block_ends.len(), ..SpoolReader::default() })
    }
}

/// A place in a spool; by default its start.
#[derive(Default)]
pub(crate) struct SpoolReader {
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
        let rest = &mut &self.block[self.position..];
        decode(rest, &mut self.record).ok_or(io::ErrorKind::InvalidData)?;
        self.position = self.block.len() - rest.len();
        Ok(&self.record)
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

    use stacksim_core::{Op, Time};

    use super::{super::Paths, *};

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
