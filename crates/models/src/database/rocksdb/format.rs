//! The sizes of things in RocksDB's memory and files.

use std::{f64::consts::LN_2, ops::Range};

use stacksim_core::{Bytes, ObjectId};

use super::RocksDb;
use crate::database::lsm::{Block, BlockKind, Run, Totals, chance};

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
/// A blob's lengths and checksums, and what a table has in place of its value.
const BLOB_HEADER_BYTES: u64 = 32;
const BLOB_POINTER_BYTES: u64 = 10;
/// Where cells differ in size, this many are packed to see what blocks they make.
const PACKED_CELLS: u64 = 512;
/// The index leads a key that lies just after a block's last cell to that block first. Measured with random keys.
const SECOND_BLOCK_GAP_SHARE: f64 = 0.34;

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

pub(super) fn blob_bytes(config: &RocksDb, key_bytes: u64, value_bytes: u64) -> u64 {
    BLOB_HEADER_BYTES + key_bytes + (value_bytes as f64 / config.blob_compression_ratio) as u64
}

pub(super) fn pointer_bytes(config: &RocksDb, key_bytes: u64) -> u64 {
    cell_bytes(config, key_bytes, BLOB_POINTER_BYTES)
}

/// A family's usual row, and how many there are before the run.
#[derive(Clone, Copy, Default)]
pub(super) struct OldRows {
    pub count: u64,
    /// The mean in a table.
    pub cell_bytes: u64,
    /// The share that have a blob, and the mean size of those.
    blob_share: f64,
    pub mean_blob_bytes: u64,
}

impl OldRows {
    pub fn of(config: &RocksDb) -> Self {
        let (family, [mut cells, mut blob_share, mut blobs]) = (&config.rows.family, [0.0; 3]);
        for (bytes, share) in family.value_sizes.shares() {
            let (cell_bytes, blob_bytes) = Self::sizes(config, bytes);
            cells += share * cell_bytes as f64;
            (blob_share, blobs) =
                blob_bytes.map_or((blob_share, blobs), |bytes| (blob_share + share, blobs + share * bytes as f64));
        }
        let mean_blob_bytes = (blobs / blob_share).round() as u64;
        Self { count: config.rows.preloaded_count(), cell_bytes: cells.round() as u64, blob_share, mean_blob_bytes }
    }

    /// What the row with this key takes in a table, and in a blob file if it has a blob.
    pub fn sizes_of(config: &RocksDb, key: u64) -> (u64, Option<u64>) {
        Self::sizes(config, config.rows.family.value_sizes.at(chance(key, u64::MAX)))
    }

    fn sizes(config: &RocksDb, column_bytes: u64) -> (u64, Option<u64>) {
        let (key_bytes, value_bytes) =
            (config.rows.family.key_bytes, column_bytes * u64::from(config.rows.family.columns));
        match config.is_blob(value_bytes) {
            true => (pointer_bytes(config, key_bytes), Some(blob_bytes(config, key_bytes, value_bytes))),
            false => (cell_bytes(config, key_bytes, value_bytes), None),
        }
    }

    /// Before compression.
    pub fn table_bytes(&self) -> u64 {
        self.count.saturating_mul(self.cell_bytes)
    }

    /// The mean over all rows.
    pub fn blob_bytes(&self) -> u64 {
        (self.blob_share * self.mean_blob_bytes as f64) as u64
    }

    /// Each flush has made one.
    pub fn blob_files(&self, config: &RocksDb) -> u64 {
        let flushed_share = self.blob_bytes() as f64 / (self.blob_bytes() + self.cell_bytes).max(1) as f64;
        let file_bytes = (memtable_limit_bytes(config) * flushed_share).min(config.blob_file_size.0 as f64);
        (self.count as f64 * self.blob_bytes() as f64 / file_bytes.max(self.mean_blob_bytes as f64)).ceil() as u64
    }

    /// That of the deepest level, where they lie.
    pub fn compression_ratio(&self, config: &RocksDb) -> f64 {
        let rank = if config.is_leveled() { config.levels_for(self.table_bytes()) } else { usize::MAX };
        config.compression_ratio_at(rank, true)
    }

    pub fn stored_bytes(&self, config: &RocksDb) -> u64 {
        let table_bytes = (self.table_bytes() as f64 / self.compression_ratio(config)) as u64;
        table_bytes.saturating_add(self.count.saturating_mul(self.blob_bytes()))
    }
}

/// The mean cells in a block, and how many times larger than the mean the block is that a given cell lies in.
#[derive(Clone, Copy)]
struct Packing(f64, f64);

impl Packing {
    /// A block ends when it is full, or when it is over 90% full and the next cell does not fit.
    fn of_equal(config: &RocksDb, totals: Totals) -> Self {
        let (cell_bytes, limit) = ((totals.bytes / totals.cells.max(1)).max(1), config.block_size.0);
        let fitting = limit / cell_bytes;
        Self(if 10 * fitting * cell_bytes >= 9 * limit { fitting } else { fitting + 1 } as f64, 1.0)
    }

    fn of_varied(config: &RocksDb, run: &Run) -> Option<Self> {
        let (mut sizes, untouched_share) = (run.cells().map(|cell| u64::from(cell.bytes)), run.untouched_share());
        let [least, most] = sizes
            .clone()
            .take(PACKED_CELLS as usize)
            .fold([u64::MAX, 0], |[least, most], size| [least.min(size), most.max(size)]);
        if least >= most && (untouched_share == 0.0 || config.rows.family.value_sizes.is_fixed()) {
            return None;
        }
        let (limit, [mut cells, mut bytes]) = (config.block_size.0, [0; 2]);
        let [mut blocks, mut all_cells, mut all_bytes, mut seen_bytes] = [0.0; 4];
        for draw in (0..PACKED_CELLS).map(|index| index ^ run.keys().start()) {
            let is_untouched = chance(draw, 0) < untouched_share;
            let Some(size) = (if is_untouched { Some(OldRows::sizes_of(config, draw).0) } else { sizes.next() }) else {
                break;
            };
            if bytes >= limit || 10 * bytes >= 9 * limit && bytes + size > limit {
                let [own_cells, own_bytes] = [std::mem::take(&mut cells) as f64, std::mem::take(&mut bytes) as f64];
                (blocks, all_cells, all_bytes) = (blocks + 1.0, all_cells + own_cells, all_bytes + own_bytes);
                seen_bytes += own_cells * own_bytes;
            }
            (cells, bytes) = (cells + 1, bytes + size);
        }
        (blocks > 0.0).then(|| Self(all_cells / blocks, seen_bytes / all_cells / (all_bytes / blocks)))
    }
}

/// A table file: its data blocks, then its filter and index.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub file_bytes: u64,
    pub data_bytes: u64,
    pub compression_ratio: f64,
    filter_bytes: u64,
    index_bytes: u64,
    /// For reading, all blocks are as large as the one that a cell lies in on average.
    blocks: u64,
    block_bytes: u64,
}

impl Layout {
    pub fn new(config: &RocksDb, run: &Run, compression_ratio: f64) -> Self {
        let totals = run.totals();
        let Packing(cells_per_block, spread) =
            Packing::of_varied(config, run).unwrap_or_else(|| Packing::of_equal(config, totals));
        let blocks = ((totals.cells as f64 / cells_per_block).ceil() as u64).max(1);
        let (restarts, cell_bytes) =
            ((cells_per_block as u64).div_ceil(RESTART_INTERVAL), totals.bytes / totals.cells.max(1));
        let overhead_bytes =
            BLOCK_OVERHEAD_BYTES + (restarts - 1) * RESTART_BYTES + restarts * config.shared_key_size.0.min(cell_bytes);
        let plain_bytes = totals.bytes + blocks * overhead_bytes;
        let data_bytes = (plain_bytes as f64 / compression_ratio) as u64;
        let (filter_bytes, index_bytes) =
            ((totals.cells as f64 * config.bloom_bits / 8.0) as u64, blocks * INDEX_ENTRY_BYTES);
        let blocks = ((blocks as f64 / spread).round() as u64).max(1);
        Self {
            file_bytes: data_bytes + filter_bytes + index_bytes + FILE_OVERHEAD.divided(config.divisor).0,
            data_bytes,
            compression_ratio,
            filter_bytes,
            index_bytes,
            blocks,
            block_bytes: plain_bytes / blocks,
        }
    }

    pub fn stored_block_bytes(&self) -> u64 {
        (self.data_bytes / self.blocks).max(1)
    }

    /// The blocks of the cells with these shares of the file before them, both included.
    pub fn blocks(self, file: ObjectId, shares: Range<f64>) -> impl Iterator<Item = Block> {
        let [first, last] =
            [shares.start, shares.end].map(|share| ((share * self.blocks as f64) as u64).min(self.blocks - 1));
        let (stored_bytes, cached_bytes) = (self.stored_block_bytes(), self.block_bytes);
        (first..=last).map(move |number| Block {
            file,
            offset: number * stored_bytes,
            stored_bytes,
            cached_bytes,
            kind: BlockKind::Data,
            rounds: 1,
        })
    }

    /// How far before its place a search for a key that a file of `cells` lacks may begin, as a share of the file.
    pub fn overshoot(cells: u64, key: u64) -> f64 {
        if chance(key, cells) < SECOND_BLOCK_GAP_SHARE { 1.0 / cells.max(1) as f64 } else { 0.0 }
    }

    /// Its filter, if it has one, and its index. Those of a real file are `divisor` times as large.
    pub fn filter_and_index(&self, file: ObjectId, divisor: f64) -> [Option<Block>; 2] {
        let block = |offset: u64, bytes: u64| {
            (bytes > 0).then_some(Block {
                file,
                offset,
                stored_bytes: bytes,
                cached_bytes: bytes,
                kind: BlockKind::Meta,
                rounds: divisor.ceil() as u32,
            })
        };
        [block(self.data_bytes, self.filter_bytes), block(self.data_bytes + self.filter_bytes, self.index_bytes)]
    }
}
