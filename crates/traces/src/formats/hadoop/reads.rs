//! Keeps the reads on disk until their blocks are known, and takes the checksums out of their sizes.

use rustc_hash::FxHashMap;
use stacksim_core::{Op, Time};

use super::nodes::Numbering;
use crate::{
    TraceError,
    record::{Record, Sorter},
};

/// HDFS's defaults: a CRC for each chunk.
const CHUNK_BYTES: u64 = 512;
const CHECKSUM_BYTES: u64 = 4;

/// On disk, the index of a read's log stands above its offset, which is far smaller.
const LOG_SHIFT: u32 = 40;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Read {
    pub start: Time,
    pub end: Time,
    pub block: i64,
    pub offset: u64,
    /// As logged: whole chunks, but for a block's last, and with their checksums if the client asked for them.
    pub sent_bytes: u64,
    pub server: u32,
    pub client_host: u32,
    pub client: u32,
}

#[derive(Default)]
pub(super) struct Reads(Sorter);

/// Learns which clients ask for checksums. HBase verifies its own, and mostly does not.
#[derive(Default)]
pub(super) struct Clients {
    ids: Numbering,
    /// By client: its reads that plainly had checksums, less those that plainly had none.
    balance: Vec<i64>,
}

/// Whether a size has checksums in it, if only one answer makes whole chunks.
fn has_checksums(sent_bytes: u64) -> Option<bool> {
    let fits_with = sent_bytes.is_multiple_of(CHUNK_BYTES + CHECKSUM_BYTES);
    (fits_with != sent_bytes.is_multiple_of(CHUNK_BYTES)).then_some(fits_with)
}

impl Clients {
    /// The number of the client that was sent these bytes.
    pub fn add(&mut self, id: &str, sent_bytes: u64) -> u32 {
        let client = self.ids.number(id);
        self.balance.resize(self.balance.len().max(client as usize + 1), 0);
        self.balance[client as usize] += has_checksums(sent_bytes).map_or(0, |has| if has { 1 } else { -1 });
        client
    }

    /// The bytes of the block that `read` covers.
    pub fn data_bytes(&self, read: &Read, block_bytes: Option<u64>) -> u64 {
        let sent = read.sent_bytes;
        let stripped = sent.saturating_sub(CHECKSUM_BYTES * sent.div_ceil(CHUNK_BYTES + CHECKSUM_BYTES));
        let rest = block_bytes.map_or(u64::MAX, |bytes| bytes.saturating_sub(read.offset));
        let has = has_checksums(sent).unwrap_or(self.balance[read.client as usize] >= 0);
        if rest == sent || rest == stripped { rest } else { rest.min(if has { stripped } else { sent }) }
    }
}

impl Reads {
    /// `log` is the index of the file that tells of it.
    pub fn push(&mut self, read: Read, log: u32) -> Result<(), TraceError> {
        self.0.push(Record {
            key: read.block as u64,
            argument: (read.end - read.start).ns(),
            volume: read.server,
            client: read.client,
            activity: read.client_host,
            ..Record::new(Op::Read, read.offset | u64::from(log) << LOG_SHIFT, read.sent_bytes, read.end)
        })
    }

    /// Visits each read, once if logs overlap, and counts the repeats.
    pub fn for_each(self, mut visit: impl FnMut(Read) -> Result<(), TraceError>) -> Result<u64, TraceError> {
        let (mut sorted, mut repeats) = (self.0.finish()?, 0);
        let (mut now, mut logs_now) = (Time::ZERO, FxHashMap::default());
        while let Some(record) = sorted.next_record()? {
            if std::mem::replace(&mut now, record.time) != record.time {
                logs_now.clear();
            }
            let (log, offset) = (record.offset >> LOG_SHIFT, record.offset % (1 << LOG_SHIFT));
            let read = Read {
                start: now - Time::from_ns(record.argument),
                end: now,
                block: record.key as i64,
                offset,
                sent_bytes: record.length,
                server: record.volume,
                client_host: record.activity,
                client: record.client,
            };
            if *logs_now.entry(read).or_insert(log) == log { visit(read)? } else { repeats += 1 }
        }
        Ok(repeats)
    }
}
