//! Blob files, which hold large values. A table's cell for such a value has its file's number as its stamp.

use std::{collections::BTreeMap, ops::Range};

use stacksim_core::{ObjectId, random::mix};

use super::{
    RocksDb,
    format::{self, OldRows},
    tree::Table,
};
use crate::database::lsm::{Block, BlockKind, Cell, Kind, MAX_STAMP, Run, chance};

/// The stamp of a cell in a memtable whose value a flush will take out. Its size is that of the blob.
pub(super) const NOT_YET_APART: u32 = MAX_STAMP;

pub(super) struct BlobFile {
    pub object: ObjectId,
    pub bytes: u64,
    /// Its blobs are taken to be equally large.
    blob_bytes: u64,
    /// The tables that point into it. All preloaded tables count as one.
    users: u32,
}

/// A blob file that a flush or compaction is to write.
pub(super) struct NewBlobs {
    pub number: u32,
    pub file: BlobFile,
    /// What is read of older ones to make it.
    pub reads: Vec<(ObjectId, Range<u64>)>,
}

#[derive(Default)]
pub(super) struct Blobs {
    pub files: BTreeMap<u32, BlobFile>,
    pub stored_bytes: u64,
    pub written_bytes: u64,
    last_number: u32,
    /// Preloaded rows point into the first files by the hash of their key.
    preloaded_files: u32,
    preloaded_tables: u64,
}

impl Blobs {
    /// `add_file` makes the object for a file of a given size.
    pub fn preload(&mut self, config: &RocksDb, tables: u64, mut add_file: impl FnMut(u64) -> ObjectId) {
        let old = OldRows::of(config);
        let files = old.blob_files(config);
        (self.last_number, self.preloaded_files, self.preloaded_tables) = (files as u32, files as u32, tables);
        for number in 1..=files as u32 {
            let bytes = (old.count * old.blob_bytes() / files).max(old.mean_blob_bytes);
            self.add(number, BlobFile { object: add_file(bytes), bytes, blob_bytes: old.mean_blob_bytes, users: 1 });
        }
        self.written_bytes = 0;
    }

    pub fn has_numbers_left(&self) -> bool {
        self.last_number < NOT_YET_APART / 4 * 3
    }

    fn preloaded_cell(&self, config: &RocksDb, key: u64) -> Cell {
        let (bytes, blob) = OldRows::sizes_of(config, key);
        let number = blob.and(mix(!key).checked_rem(self.preloaded_files.into())).map_or(0, |index| index as u32 + 1);
        Cell::new(key, bytes as u32, Kind::Value, number)
    }

    /// A compaction must know where each row of a preloaded table points.
    pub fn spell_out(&self, config: &RocksDb, table: &Table) -> Option<Run> {
        let interval = || (2 * config.rows.preloaded_count()).div_ceil(config.tracked_keys).next_power_of_two();
        (self.preloaded_files > 0)
            .then(|| table.run.spelled_out(interval().ilog2(), |key| self.preloaded_cell(config, key)))?
    }

    /// The read of a key's value, if that is a blob. `cell` is the table's, unless the table is a preloaded one.
    pub fn block_of(&self, config: &RocksDb, key: u64, cell: Option<Cell>) -> Option<Block> {
        let file = self.files.get(&cell.unwrap_or_else(|| self.preloaded_cell(config, key)).stamp())?;
        let offset = mix(key) % (file.bytes / file.blob_bytes).max(1) * file.blob_bytes;
        let cached_bytes = (file.blob_bytes as f64 * config.blob_compression_ratio) as u64;
        Some(Block {
            file: file.object,
            offset,
            stored_bytes: file.blob_bytes.min(file.bytes),
            cached_bytes,
            kind: BlockKind::Blob,
            rounds: 1,
        })
    }

    /// Gives new files the values that a flush takes out of `run`, or that a compaction finds in the oldest files.
    pub fn fill(&mut self, config: &RocksDb, run: &mut Run, is_compaction: bool) -> Vec<NewBlobs> {
        if !config.enable_blob_files || is_compaction && !config.enable_blob_garbage_collection {
            return Vec::new();
        }
        let old_files = config.blob_garbage_collection_age_cutoff.of(self.files.len() as u64) as usize;
        let first_young = self.files.keys().nth(old_files).copied().unwrap_or(NOT_YET_APART);
        let (scale, pointer_bytes) =
            (run.cells_per_sampled(), format::pointer_bytes(config, config.rows.family.key_bytes));
        // Each file's bytes and blobs, and by source the first key and the bytes taken.
        let mut filled = Vec::<(f64, f64, BTreeMap<u32, (u64, f64)>)>::new();
        run.rewrite(|cell| {
            let source = self.files.get(&cell.stamp()).filter(|_| cell.stamp() < first_young);
            let Some(blob_bytes) =
                source.map(|file| file.blob_bytes).or((cell.stamp() == NOT_YET_APART).then_some(cell.bytes.into()))
            else {
                return;
            };
            if filled.last().is_none_or(|file| file.0 >= config.blob_file_size.0 as f64) {
                filled.push(Default::default());
            }
            let (number, bytes) = (self.last_number + filled.len() as u32, scale * blob_bytes as f64);
            let Some(file) = filled.last_mut() else { return };
            (file.0, file.1) = (file.0 + bytes, file.1 + scale);
            if source.is_some() {
                file.2.entry(cell.stamp()).or_insert((cell.key, 0.0)).1 += bytes;
            }
            *cell = Cell::new(
                cell.key,
                if source.is_some() { cell.bytes } else { pointer_bytes as u32 },
                cell.kind,
                number,
            );
        });
        let new_file = |(bytes, blobs, sources): (f64, f64, BTreeMap<u32, (u64, f64)>)| {
            let read = |(source, (key, bytes)): (u32, (u64, f64))| {
                let file = &self.files[&source];
                let bytes = (bytes as u64).clamp(1, file.bytes);
                let offset = (chance(key, 0) * (file.bytes - bytes) as f64) as u64;
                (file.object, offset..offset + bytes)
            };
            let reads = sources.into_iter().map(read).collect();
            self.last_number += 1;
            let (bytes, blob_bytes) = ((bytes as u64).max(1), ((bytes / blobs) as u64).max(1));
            NewBlobs {
                number: self.last_number,
                file: BlobFile { object: ObjectId::MISSING, bytes, blob_bytes, users: 0 },
                reads,
            }
        };
        filled.into_iter().map(new_file).collect()
    }

    pub fn numbers_in(config: &RocksDb, run: &Run) -> Vec<u32> {
        let cells = run.cells().take_while(|_| config.enable_blob_files);
        let mut numbers = Vec::from_iter(cells.map(Cell::stamp).filter(|&number| number > 0));
        numbers.sort_unstable();
        numbers.dedup();
        numbers.shrink_to_fit();
        numbers
    }

    pub fn add(&mut self, number: u32, file: BlobFile) {
        (self.stored_bytes, self.written_bytes) = (self.stored_bytes + file.bytes, self.written_bytes + file.bytes);
        self.files.insert(number, file);
    }

    pub fn retain(&mut self, table: &Table) {
        table
            .blob_files
            .iter()
            .for_each(|number| self.files.get_mut(number).into_iter().for_each(|file| file.users += 1));
    }

    /// A table is gone. Returns the files that nothing points into any more.
    pub fn release(&mut self, table: &Table) -> Vec<ObjectId> {
        let is_preloaded = self.preloaded_files > 0 && table.run.untouched_share() > 0.0;
        self.preloaded_tables -= u64::from(is_preloaded);
        let preloaded = 1..=if is_preloaded && self.preloaded_tables == 0 { self.preloaded_files } else { 0 };
        let mut gone = Vec::new();
        for number in table.blob_files.iter().copied().chain(preloaded) {
            let file = self.files.get_mut(&number).expect("a file is kept while a table points into it");
            file.users -= 1;
            if file.users == 0 {
                self.stored_bytes -= file.bytes;
                gone.extend(self.files.remove(&number).map(|file| file.object));
            }
        }
        gone
    }
}
