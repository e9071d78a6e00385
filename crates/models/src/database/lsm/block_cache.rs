//! A database's own cache of file blocks. Blocks used once cannot push out all of those used again.

use rustc_hash::FxHashMap;
use slab::Slab;
use stacksim_core::ObjectId;

/// The unit in which a sorted file is read.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Block {
    pub file: ObjectId,
    pub offset: u64,
    pub stored_bytes: u64,
    /// Its size once it is decompressed.
    pub cached_bytes: u64,
}

/// The first two entries each join the ends of one list, and give it its number. The lists share one table, so that a
/// block is found with one lookup and changes list without another.
const USED_ONCE: usize = 0;
const USED_AGAIN: usize = 1;

#[derive(Clone, Copy)]
struct Entry {
    key: (ObjectId, u64),
    bytes: u64,
    list: usize,
    older: usize,
    newer: usize,
}

pub(crate) struct BlockCache {
    capacity_bytes: u64,
    /// What each list keeps when the other needs room.
    reserved_bytes: [u64; 2],
    held_bytes: [u64; 2],
    inserted_bytes: u64,
    entries: Slab<Entry>,
    by_key: FxHashMap<(ObjectId, u64), usize>,
}

impl BlockCache {
    /// `reserved_shares` are for blocks used once, and for those used again.
    pub fn new(capacity_bytes: u64, reserved_shares: [f64; 2]) -> Self {
        let ends = |list| (list, Entry { key: (ObjectId::MISSING, 0), bytes: 0, list, older: list, newer: list });
        Self {
            capacity_bytes,
            reserved_bytes: reserved_shares.map(|share| (capacity_bytes as f64 * share) as u64),
            held_bytes: [0; 2],
            inserted_bytes: 0,
            entries: [USED_ONCE, USED_AGAIN].map(ends).into_iter().collect(),
            by_key: FxHashMap::default(),
        }
    }

    pub fn held_bytes(&self) -> u64 {
        self.held_bytes.iter().sum()
    }

    pub fn turnovers(&self) -> f64 {
        if self.capacity_bytes == 0 { 0.0 } else { self.inserted_bytes as f64 / self.capacity_bytes as f64 }
    }

    /// Uses the block, and says whether it was there.
    pub fn touch(&mut self, block: &Block) -> bool {
        let Some(&index) = self.by_key.get(&(block.file, block.offset)) else { return false };
        self.unlink(index);
        self.link(index, USED_AGAIN);
        true
    }

    /// Adds a block that is not there.
    pub fn insert(&mut self, block: &Block) {
        let key = (block.file, block.offset);
        let index = self.entries.insert(Entry { key, bytes: block.cached_bytes, list: USED_ONCE, older: 0, newer: 0 });
        self.by_key.insert(key, index);
        self.inserted_bytes += block.cached_bytes;
        self.link(index, USED_ONCE);
        while self.held_bytes() > self.capacity_bytes {
            let excess = |list: usize| self.held_bytes[list].saturating_sub(self.reserved_bytes[list]);
            let list = if excess(USED_ONCE) >= excess(USED_AGAIN) { USED_ONCE } else { USED_AGAIN };
            self.remove(self.entries[list].newer);
        }
    }

    pub fn evict_files(&mut self, should_go: impl Fn(ObjectId) -> bool) {
        let blocks = self.entries.iter().skip(2);
        let leaving: Vec<_> = blocks.filter(|(_, entry)| should_go(entry.key.0)).map(|(index, _)| index).collect();
        leaving.into_iter().for_each(|index| self.remove(index));
    }

    fn remove(&mut self, index: usize) {
        self.unlink(index);
        self.by_key.remove(&self.entries.remove(index).key);
    }

    fn unlink(&mut self, index: usize) {
        let Entry { bytes, list, older, newer, .. } = self.entries[index];
        self.entries[older].newer = newer;
        self.entries[newer].older = older;
        self.held_bytes[list] -= bytes;
    }

    fn link(&mut self, index: usize, list: usize) {
        let older = std::mem::replace(&mut self.entries[list].older, index);
        self.entries[older].newer = index;
        self.entries[index] = Entry { list, older, newer: list, ..self.entries[index] };
        self.held_bytes[list] += self.entries[index].bytes;
    }
}
