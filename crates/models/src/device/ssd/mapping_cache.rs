//! The part of the map that is in memory, as in DFTL (Gupta et al., 2009). The rest lies in pages of flash.

use hashlink::LinkedHashMap;
use rustc_hash::FxBuildHasher;

const ENTRY_BYTES: u64 = 4;

pub(super) struct MappingCache {
    /// Whether each page of the map is dirty, least recently used first.
    pages: LinkedHashMap<u64, bool, FxBuildHasher>,
    capacity_pages: usize,
    entries_per_page: u64,
    pub hits: u64,
    pub misses: u64,
}

/// A page of the map must be read.
pub(super) struct Miss {
    pub map_page: u64,
    pub evicts_dirty_page: bool,
}

impl MappingCache {
    pub fn new(bytes: u64, page_bytes: u64) -> Self {
        let capacity_pages = (bytes / page_bytes).max(1) as usize;
        Self {
            pages: LinkedHashMap::default(),
            capacity_pages,
            entries_per_page: page_bytes / ENTRY_BYTES,
            hits: 0,
            misses: 0,
        }
    }

    pub fn look_up(&mut self, page: u64, changes_it: bool) -> Option<Miss> {
        let map_page = page / self.entries_per_page;
        if let Some(is_dirty) = self.pages.to_back(&map_page) {
            *is_dirty |= changes_it;
            self.hits += 1;
            return None;
        }
        self.misses += 1;
        self.pages.insert(map_page, changes_it);
        let evicts_dirty_page =
            self.pages.len() > self.capacity_pages && self.pages.pop_front().is_some_and(|oldest| oldest.1);
        Some(Miss { map_page, evicts_dirty_page })
    }
}
