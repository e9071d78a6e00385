//! The sizes of things in HBase's memory and files. The overheads were measured on HBase 2.6.1.

use crate::shared::prefetch;
use std::{f64::consts::LN_2, ops::Range};

use stacksim_core::{Bytes, ObjectId};

use super::{Encoding, HBase};
use crate::database::lsm::{Block, BlockKind, Totals};

/// The lengths, timestamp and type around a cell's row, column and value.
const KEY_VALUE_OVERHEAD_BYTES: u64 = 20;
pub(super) const WAL_CELL_OVERHEAD_BYTES: u64 = 4;
pub(super) const WAL_ENTRY_OVERHEAD_BYTES: u64 = 51;
const HEAP_CELL_OVERHEAD_BYTES: u64 = 72;
pub(super) const EMPTY_MEMSTORE_BYTES: u64 = 240;
const BLOCK_HEADER_BYTES: u64 = 33;
const CHECKSUM_BYTES: u64 = 4;
const CHECKSUMMED_BYTES: u64 = 16 << 10;
const INDEX_ENTRY_BYTES: u64 = 29;
/// The trailer, file information and empty indexes.
const FILE_OVERHEAD: Bytes = Bytes(5000);
/// The size of a block of a Bloom filter, and of an index.
const CHUNK_BYTES: u64 = 128 << 10;
/// How often the last block of a filter may be halved.
const MAX_BLOOM_FOLDS: u32 = 7;
/// A major compaction zeroes the sequence ids of old cells.
const OLD_SEQUENCE_ID: u64 = 0;

/// What a row's columns in one family take together, each with its key.
#[derive(Clone, Copy)]
pub(super) struct Columns {
    pub count: u64,
    /// Of one, without its sequence id.
    pub each_bytes: u64,
    /// What does not divide evenly among them.
    pub rest_bytes: u64,
}

impl Columns {
    /// Some of a row's columns, if the put is for only a part of it.
    #[inline]
    pub fn of_put(config: &HBase, key_bytes: u64, value_bytes: u64, is_patch: bool) -> Self {
        let (all, overhead_bytes) = (u64::from(config.rows.family.columns), cell_overhead_bytes(config) + key_bytes);
        if all == 1 {
            return Self { count: 1, each_bytes: overhead_bytes + value_bytes, rest_bytes: 0 };
        }
        let count =
            if is_patch { (all * value_bytes).div_ceil(config.rows.value_bytes().max(1)).clamp(1, all) } else { all };
        Self { count, each_bytes: overhead_bytes + value_bytes / count, rest_bytes: value_bytes % count }
    }

    /// One marker, with no qualifier, hides them all.
    pub fn of_delete(config: &HBase, key_bytes: u64) -> Self {
        let name_bytes = (config.rows.family.name.len() as u64).max(1);
        Self { count: 1, each_bytes: KEY_VALUE_OVERHEAD_BYTES + name_bytes + key_bytes, rest_bytes: 0 }
    }

    /// With `extra_bytes` for each.
    #[inline]
    pub fn bytes(&self, extra_bytes: u64) -> u64 {
        self.count * (self.each_bytes + extra_bytes) + self.rest_bytes
    }

    #[inline]
    pub fn heap_bytes(&self) -> u64 {
        self.count * (self.each_bytes.next_multiple_of(8) + HEAP_CELL_OVERHEAD_BYTES) + self.rest_bytes
    }
}

#[inline]
fn cell_overhead_bytes(config: &HBase) -> u64 {
    KEY_VALUE_OVERHEAD_BYTES + config.column_size.unwrap_or_default().0
}

/// What a row takes in a file besides its key and its values.
pub(super) fn row_overhead_bytes(config: &HBase) -> u64 {
    preloaded_bytes(config) - config.rows.family.key_bytes - config.rows.value_bytes()
}

/// What the encoding saves of each row. A cell has lengths, the part of its key that differs, and a timestamp.
fn encoding_saves_bytes(config: &HBase) -> u64 {
    let (family, plain_bytes) = (&config.rows.family, cell_overhead_bytes(config));
    let own_key_bytes = family.key_bytes.saturating_sub(config.shared_key_size.0);
    let column_bytes = plain_bytes - KEY_VALUE_OVERHEAD_BYTES;
    let qualifier_bytes = column_bytes.saturating_sub(family.name.len().max(1) as u64);
    let [first_bytes, later_bytes] = match config.data_block_encoding {
        Encoding::None => return 0,
        Encoding::Prefix => [13 + own_key_bytes + column_bytes, 12 + qualifier_bytes],
        Encoding::Diff | Encoding::FastDiff => [4 + own_key_bytes + qualifier_bytes, 3 + qualifier_bytes],
    };
    let columns = u64::from(family.columns);
    (columns * (plain_bytes + family.key_bytes)).saturating_sub(first_bytes + (columns - 1) * later_bytes)
}

/// Hadoop's variable-length integer: one byte up to 127, else a length and the significant bytes.
#[inline]
pub(super) fn sequence_id_bytes(id: u64) -> u64 {
    if id <= 127 { 1 } else { 2 + u64::from(id.ilog2() / 8) }
}

/// One version of a row.
pub(super) fn preloaded_bytes(config: &HBase) -> u64 {
    let columns = Columns::of_put(config, config.rows.family.key_bytes, config.rows.value_bytes(), false);
    columns.bytes(sequence_id_bytes(OLD_SEQUENCE_ID))
}

fn framed_bytes(content_bytes: u64) -> u64 {
    let bytes = BLOCK_HEADER_BYTES + content_bytes;
    bytes + CHECKSUM_BYTES * bytes.div_ceil(CHECKSUMMED_BYTES)
}

/// Blocks of one kind, side by side. All but the last are full.
#[derive(Debug, Clone, Copy, Default)]
struct Section {
    offset: u64,
    items: u64,
    items_per_block: u64,
    full_block_bytes: u64,
    last_block_bytes: u64,
    last_rounds: u32,
}

impl Section {
    fn new(offset: u64, items: u64, items_per_block: u64, block_bytes: impl Fn(u64) -> u64) -> Self {
        let last_block_bytes = items.checked_sub(1).map_or(0, |last| block_bytes(last % items_per_block + 1));
        let full_block_bytes = block_bytes(items_per_block);
        Self { offset, items, items_per_block, full_block_bytes, last_block_bytes, last_rounds: 1 }
    }

    /// In a file that stands for one `divisor` times as large, the last block is a part of a real one.
    fn of_metadata(
        offset: u64,
        [items, items_per_block]: [u64; 2],
        divisor: f64,
        real_block_bytes: impl Fn(u64) -> u64,
    ) -> Self {
        let times_larger = |items: u64| divisor.min(items_per_block as f64 / items as f64);
        let block_bytes = |items: u64| {
            let real_items = (items as f64 * times_larger(items)).round() as u64;
            (real_block_bytes(real_items) as f64 / times_larger(items)).ceil() as u64
        };
        let section = Self::new(offset, items, items_per_block, block_bytes);
        Self { last_rounds: times_larger(section.last_items()).ceil() as u32, ..section }
    }

    fn last_items(&self) -> u64 {
        self.items.saturating_sub(1) % self.items_per_block + 1
    }

    fn blocks(&self) -> u64 {
        self.items.div_ceil(self.items_per_block)
    }

    fn is_last(&self, number: u64) -> bool {
        (number + 1) * self.items_per_block >= self.items
    }

    fn end(&self) -> u64 {
        self.offset + self.blocks().saturating_sub(1) * self.full_block_bytes + self.last_block_bytes
    }

    /// The block of the item that has `share` of them before it.
    fn number_at(&self, share: f64) -> u64 {
        ((share * self.items as f64).round() as u64).min(self.items.saturating_sub(1)) / self.items_per_block
    }

    fn block(&self, file: ObjectId, number: u64) -> Block {
        let (bytes, rounds) =
            if self.is_last(number) { (self.last_block_bytes, self.last_rounds) } else { (self.full_block_bytes, 1) };
        let offset = self.offset + number * self.full_block_bytes;
        Block { file, offset, stored_bytes: bytes, cached_bytes: bytes, kind: BlockKind::Meta, rounds }
    }
}

/// Where the blocks of an HFile are. A place in it is given as the share of its cells that come before.
#[derive(Debug, Clone, Copy)]
pub(super) struct Layout {
    data: Section,
    index: Section,
    bloom: Section,
    /// How often a full block of the filter lets an absent key through, and how often the last does.
    bloom_error_rates: [f64; 2],
    /// An index of one block is its own root, which stays in memory while the file is open.
    has_index_leaves: bool,
    compression_ratio: f64,
    overhead_bytes: u64,
}

impl Layout {
    pub fn new(config: &HBase, contents: Totals) -> Self {
        let cell_bytes = contents.bytes.max(1) as f64 / contents.cells.max(1) as f64;
        // A block ends with the cell that fills it, as that is before it is encoded.
        let cells_per_block = (config.block_size.0 as f64 / cell_bytes).ceil() as u64;
        // Delete markers and patches have less to save than whole rows.
        let saved_bytes = encoding_saves_bytes(config) as f64;
        let encoded_bytes =
            (cell_bytes - saved_bytes).max(cell_bytes * (1.0 - saved_bytes / preloaded_bytes(config) as f64).min(0.5));
        let data = Section::new(0, contents.cells, cells_per_block, |cells| {
            framed_bytes((cells as f64 * encoded_bytes / config.compression_ratio).round() as u64)
        });
        let index = Section::of_metadata(
            data.end(),
            [data.blocks(), CHUNK_BYTES / INDEX_ENTRY_BYTES],
            config.file_divisor,
            |entries| entries * INDEX_ENTRY_BYTES,
        );
        let bits_per_key = -config.bloom_error_rate.get().ln() / (LN_2 * LN_2);
        let keys_per_chunk = ((8 * CHUNK_BYTES) as f64 / bits_per_key) as u64;
        let filtered_keys = if config.bloom_filter { contents.cells } else { 0 };
        let bloom = Section::of_metadata(index.end(), [filtered_keys, keys_per_chunk], config.file_divisor, |keys| {
            framed_bytes(CHUNK_BYTES >> (keys_per_chunk / keys).ilog2().min(MAX_BLOOM_FOLDS))
        });
        let hashes = (bits_per_key * LN_2).ceil();
        let error_rate =
            |keys: u64, bytes: u64| (1.0 - (-hashes * keys as f64 / (8 * bytes) as f64).exp()).powf(hashes);
        let bloom_error_rates = [
            error_rate(keys_per_chunk, bloom.full_block_bytes),
            error_rate(bloom.last_items(), bloom.last_block_bytes),
        ];
        let overhead_bytes = FILE_OVERHEAD.divided(config.file_divisor).0;
        // A miniature's file stands for a larger one, whose index competes for the cache.
        let has_index_leaves = index.items as f64 * config.file_divisor > index.items_per_block as f64;
        Self {
            data,
            index,
            bloom,
            bloom_error_rates,
            has_index_leaves,
            compression_ratio: config.compression_ratio,
            overhead_bytes,
        }
    }

    /// That of a family's file in each of `regions`, if it has preloaded rows.
    pub fn preloaded(config: &HBase, regions: u64) -> Option<Self> {
        let cells = config.rows.preloaded_count().div_ceil(regions) * config.preloaded_versions;
        (cells > 0).then(|| Self::new(config, Totals { cells, bytes: cells.saturating_mul(preloaded_bytes(config)) }))
    }

    #[inline]
    pub fn prefetch(&self) {
        prefetch(&self.data);
        prefetch(&self.index);
        prefetch(&self.bloom);
        prefetch(&self.bloom_error_rates);
    }

    /// From one cell's place to the next.
    pub fn cell_share(&self) -> f64 {
        1.0 / self.data.items.max(1) as f64
    }

    pub fn file_bytes(&self) -> u64 {
        self.bloom.end() + self.overhead_bytes
    }

    /// The part of the filter that covers a place, and how often it lets an absent key through.
    pub fn bloom_block(&self, file: ObjectId, place: f64) -> Option<(Block, f64)> {
        let bloom = Some(&self.bloom).filter(|bloom| bloom.items > 0)?;
        let number = bloom.number_at(place);
        Some((bloom.block(file, number), self.bloom_error_rates[usize::from(bloom.is_last(number))]))
    }

    /// The blocks that a reader needs for the cells from one place to another, both included.
    pub fn blocks(&self, file: ObjectId, places: Range<f64>) -> impl Iterator<Item = Block> {
        let first = self.data.number_at(places.start);
        let leaf = self.has_index_leaves.then(|| self.index.block(file, first / self.index.items_per_block));
        let data = (first..self.data.blocks().min(self.data.number_at(places.end) + 1)).map(move |number| {
            let block = self.data.block(file, number);
            Block {
                cached_bytes: (block.stored_bytes as f64 * self.compression_ratio) as u64,
                kind: BlockKind::Data,
                ..block
            }
        });
        leaf.into_iter().chain(data)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One block of the index covers 4,519 data blocks of 64 KiB, which is 296 MB.
    #[test]
    fn a_get_reads_a_leaf_of_the_index_if_the_full_size_file_has_one() {
        let blocks_read = |bytes: u64, file_divisor| {
            let layout =
                Layout::new(&HBase { file_divisor, ..HBase::default() }, Totals { cells: bytes / 1024, bytes });
            layout.blocks(ObjectId::ROOT, 0.5..0.5).count()
        };
        assert_eq!([blocks_read(290_000_000, 1.0), blocks_read(300_000_000, 1.0)], [1, 2]);
        assert_eq!([blocks_read(2_900_000, 100.0), blocks_read(3_000_000, 100.0)], [1, 2]);
    }
}
