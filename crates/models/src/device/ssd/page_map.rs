//! The physical page of each logical page that the run has written or moved.

use std::ops::Range;

use rustc_hash::FxHashMap;

/// About what a hash table spends on an entry, with its empty slots.
const SPARSE_ENTRY_BYTES: u64 = 32;

/// Pages that are written in order get an array for each this many, which takes a quarter of the memory.
const RUN_PAGES: u64 = 512;

/// Starts as a hash table, and becomes an array once that is smaller. In an array, 0 is no entry and `n + 1` is `n`.
enum Entries {
    Sparse(FxHashMap<u64, u64>),
    Narrow(Vec<u32>),
    Wide(Vec<u64>),
}

pub(super) struct PageMap {
    entries: Entries,
    /// They come before `entries`, while those are sparse.
    runs: FxHashMap<u64, Box<[u64]>>,
    logical_pages: u64,
    is_narrow: bool,
}

impl PageMap {
    pub fn new(logical_pages: u64, physical_pages: u64) -> Self {
        Self {
            entries: Entries::Sparse(FxHashMap::default()),
            runs: FxHashMap::default(),
            logical_pages,
            is_narrow: physical_pages < u32::MAX.into(),
        }
    }

    #[inline]
    pub fn get(&self, page: u64) -> Option<u64> {
        match &self.entries {
            Entries::Sparse(table) => {
                let in_run =
                    self.runs.get(&(page / RUN_PAGES)).and_then(|run| run[(page % RUN_PAGES) as usize].checked_sub(1));
                in_run.or_else(|| table.get(&page).copied())
            }
            Entries::Narrow(array) => u64::from(array[page as usize]).checked_sub(1),
            Entries::Wide(array) => array[page as usize].checked_sub(1),
        }
    }

    #[inline]
    pub fn set(&mut self, page: u64, physical: Option<u64>) {
        let stored = physical.map_or(0, |physical| physical + 1);
        match (&mut self.entries, physical) {
            (Entries::Narrow(array), _) => array[page as usize] = stored as u32,
            (Entries::Wide(array), _) => array[page as usize] = stored,
            (Entries::Sparse(table), _) if self.runs.contains_key(&(page / RUN_PAGES)) => {
                table.remove(&page);
                self.runs.entry(page / RUN_PAGES).and_modify(|run| run[(page % RUN_PAGES) as usize] = stored);
            }
            (Entries::Sparse(table), None) => _ = table.remove(&page),
            (Entries::Sparse(table), Some(physical)) => {
                table.insert(page, physical);
                if page % RUN_PAGES == 7 && (1..4).all(|back| table.contains_key(&(page - back))) {
                    self.runs.insert(page / RUN_PAGES, vec![0; RUN_PAGES as usize].into());
                }
                let held_bytes = table.len() as u64 * SPARSE_ENTRY_BYTES + self.runs.len() as u64 * RUN_PAGES * 8;
                if held_bytes > self.logical_pages * if self.is_narrow { 4 } else { 8 } {
                    self.make_dense();
                }
            }
        }
    }

    #[cold]
    fn make_dense(&mut self) {
        let pages = self.logical_pages as usize;
        let dense = if self.is_narrow { Entries::Narrow(vec![0; pages]) } else { Entries::Wide(vec![0; pages]) };
        if let Entries::Sparse(table) = std::mem::replace(&mut self.entries, dense) {
            table
                .into_iter()
                .chain(entries_of(&std::mem::take(&mut self.runs)))
                .for_each(|(page, physical)| self.set(page, Some(physical)));
        }
    }

    /// The pages of a range that have an entry, in ascending order.
    pub fn pages_in(&self, pages: Range<u64>) -> Vec<u64> {
        match &self.entries {
            Entries::Sparse(table)
                if table.len() as u64 + self.runs.len() as u64 * RUN_PAGES < pages.end - pages.start =>
            {
                let mut found: Vec<_> = table
                    .keys()
                    .copied()
                    .chain(entries_of(&self.runs).map(|entry| entry.0))
                    .filter(|page| pages.contains(page))
                    .collect();
                found.sort_unstable();
                found
            }
            _ => pages.filter(|&page| self.get(page).is_some()).collect(),
        }
    }
}

fn entries_of(runs: &FxHashMap<u64, Box<[u64]>>) -> impl Iterator<Item = (u64, u64)> {
    let stored = runs.iter().flat_map(|(number, run)| (number * RUN_PAGES..).zip(run));
    stored.filter_map(|(page, stored)| Some((page, stored.checked_sub(1)?)))
}
