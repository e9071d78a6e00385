//! The sizes of things in RocksDB's memory and files.

use std::{f64::consts::LN_2, ops::Range};

use stacksim_core::{Bytes, ObjectId};

use super::RocksDb;
use crate::database::lsm::{Block, Totals};

/// A sequence number and a type follow each key.
const KEY_TRAILER_BYTES: u64 = 8;
const BATCH_HEADER_BYTES: u64 = 12;
const RECORD_HEADER_BYTES: u64 = 7;
const LOG_BLOCK_BYTES: u64 = 32 << 10;
/// A checksum and a type, the count of restart points, and the first of those.
const BLOCK_OVERHEAD_BYTES: u64 = 13;
const RESTART_INTERVAL: u64 = 16;
const RESTART_BYTES: u64 = 4;
/// A shortened key, a block's place and a restart point.
const INDEX_ENTRY_BYTES: u64 = 20;
/// The properties and the footer.
const FILE_OVERHEAD: Bytes = Bytes(950);

fn varint_bytes(value: u64) -> u64 {
    u64::from(value.max(1).ilog2() / 7 + 1)
}

pub(super) fn batch_entry_bytes(key_bytes: u64, value_bytes: Option<u64>) -> u64 {
    1 + varint_bytes(key_bytes) + key_bytes + value_bytes.map_or(0, |bytes| varint_bytes(bytes) + bytes)
}

/// A record takes another header in each block that it runs into. `logged_bytes` came before it.
pub(super) fn record_bytes(entries_bytes: u64, logged_bytes: u64) -> u64 {
    let bytes = RECORD_HEADER_BYTES + BATCH_HEADER_BYTES + entries_bytes;
    bytes + (logged_bytes % LOG_BLOCK_BYTES + bytes) / LOG_BLOCK_BYTES * RECORD_HEADER_BYTES
}

/// The mean over the heights of a skip list's node, each a quarter as likely as the one before.
pub(super) fn memtable_entry_bytes(key_bytes: u64, value_bytes: u64) -> f64 {
    let key_bytes = key_bytes + KEY_TRAILER_BYTES;
    let entry_bytes = varint_bytes(key_bytes) + key_bytes + varint_bytes(value_bytes) + value_bytes;
    let [odd, even] = [8, 16].map(|link_bytes| (entry_bytes + link_bytes).next_multiple_of(16) as f64);
    0.8 * odd + 0.2 * even + 16.0 / 15.0
}

/// A memtable takes memory in blocks, and is full when a quarter of its last one is left.
pub(super) fn memtable_limit_bytes(config: &RocksDb) -> f64 {
    let block_bytes = (config.write_buffer_size.0 / 8).min(1 << 20).next_multiple_of(4096) as f64;
    let blocks = (config.write_buffer_size.0 as f64 / block_bytes + 0.6).floor();
    (blocks - 0.25) * block_bytes / config.divisor
}

pub(super) fn cell_bytes(config: &RocksDb, key_bytes: u64, value_bytes: u64) -> u64 {
    let shared_bytes = config.shared_key_size.0.min(key_bytes.saturating_sub(1));
    let own_bytes = key_bytes + KEY_TRAILER_BYTES - shared_bytes;
    varint_bytes(shared_bytes) + varint_bytes(own_bytes) + varint_bytes(value_bytes) + own_bytes + value_bytes
}

pub(super) fn false_positive_rate(config: &RocksDb) -> f64 {
    (-config.bloom_bits * LN_2 * LN_2).exp()
}

/// A table file: its data blocks, then its filter and index.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub file_bytes: u64,
    pub data_bytes: u64,
    blocks: u64,
    block_bytes: u64,
}

impl Layout {
    pub fn new(config: &RocksDb, totals: Totals) -> Self {
        let (cell_bytes, limit) = ((totals.bytes / totals.cells.max(1)).max(1), config.block_size.0);
        // A block ends early if it is 90% full and the next cell does not fit.
        let fitting = limit / cell_bytes;
        let cells_per_block = if 10 * fitting * cell_bytes >= 9 * limit { fitting } else { fitting + 1 };
        let (blocks, restarts) =
            (totals.cells.div_ceil(cells_per_block).max(1), cells_per_block.div_ceil(RESTART_INTERVAL));
        let overhead_bytes =
            BLOCK_OVERHEAD_BYTES + (restarts - 1) * RESTART_BYTES + restarts * config.shared_key_size.0.min(cell_bytes);
        let plain_bytes = totals.bytes + blocks * overhead_bytes;
        let data_bytes = (plain_bytes as f64 / config.compression_ratio) as u64;
        let filter_bytes = (totals.cells as f64 * config.bloom_bits / 8.0) as u64;
        Self {
            file_bytes: data_bytes
                + filter_bytes
                + blocks * INDEX_ENTRY_BYTES
                + FILE_OVERHEAD.divided(config.divisor).0,
            data_bytes,
            blocks,
            block_bytes: plain_bytes / blocks,
        }
    }

    /// The blocks of the cells with these shares of the file before them, both included.
    pub fn blocks(self, file: ObjectId, shares: Range<f64>) -> impl Iterator<Item = Block> {
        let [first, last] =
            [shares.start, shares.end].map(|share| ((share * self.blocks as f64) as u64).min(self.blocks - 1));
        let stored_bytes = (self.data_bytes / self.blocks).max(1);
        (first..=last).map(move |number| Block {
            file,
            offset: number * stored_bytes,
            stored_bytes,
            cached_bytes: self.block_bytes,
        })
    }
}
