//! One inode's log: a linked list of pages, and its cleaning.

use std::ops::Range;

use slab::Slab;
use stacksim_core::{Abort, Op};

use super::memory::{ENTRY_BYTES, Memory, PAGE, POINTER_BYTES, Reason};

/// The last line of a page points to the next.
const PAGE_ENTRIES: u64 = 63;

/// A log is cleaned each time that it has doubled, or grown by this many pages. An estimate.
const MAX_GROWTH_PAGES: usize = 256;

/// A live entry.
struct Entry {
    page: usize,
    /// The data pages that it still describes, or 1 for a name.
    references: u64,
}

#[derive(Default)]
pub(super) struct Log {
    /// The device's pages, head first.
    pages: Vec<u64>,
    tail_entries: u64,
    entries: Slab<Entry>,
    pages_at_cleaning: usize,
}

impl Log {
    /// Returns the entry's number. One without `references` is dead from the start.
    pub fn append(&mut self, memory: &mut Memory, references: u64) -> Result<usize, Abort> {
        if self.pages.is_empty() || self.tail_entries == PAGE_ENTRIES {
            if self.pages.len() > self.pages_at_cleaning + self.pages_at_cleaning.min(MAX_GROWTH_PAGES) {
                self.clean(memory)?;
            }
            self.pages.last().inspect(|&&tail| link(memory, tail, Reason::Log));
            self.pages.push(memory.space.allocate_one()?);
            self.tail_entries = 0;
        }
        let page = self.pages.len() - 1;
        memory.store(self.pages[page] * PAGE.bytes() + self.tail_entries * ENTRY_BYTES, ENTRY_BYTES, Reason::Log);
        self.tail_entries += 1;
        let entry = self.entries.insert(Entry { page, references });
        self.release(entry, 0);
        Ok(entry)
    }

    pub fn release(&mut self, entry: usize, references: u64) {
        self.entries[entry].references -= references;
        if self.entries[entry].references == 0 {
            self.entries.remove(entry);
        }
    }

    /// Fast cleaning unlinks the pages that hold nothing live. Thorough cleaning follows if the rest, but for the tail,
    /// are less than half live, and copies their live entries to new pages.
    fn clean(&mut self, memory: &mut Memory) -> Result<(), Abort> {
        let (old, mut live) = (std::mem::take(&mut self.pages), Vec::new());
        live.resize(old.len(), 0);
        self.entries.iter().for_each(|(_, entry)| live[entry.page] += 1);
        let tail = old.len() - 1;
        let (kept, dead): (Vec<_>, Vec<_>) = (0..tail).partition(|&page| live[page] > 0);
        dead.iter().for_each(|&page| link(memory, old[page.saturating_sub(1)], Reason::Cleaning));
        memory.fast_cleaned_pages += dead.len() as u64;
        dead.iter().for_each(|&page| memory.space.give_back(old[page]..old[page] + 1));

        let live_entries: u64 = live[..tail].iter().sum();
        let new_pages = live_entries.div_ceil(PAGE_ENTRIES);
        let is_thorough = 2 * live_entries < kept.len() as u64 * PAGE_ENTRIES && new_pages < kept.len() as u64;
        if is_thorough {
            let chain = memory.chain(Reason::Cleaning);
            kept.iter().for_each(|&page| memory.transfer(Op::Read, old[page] * PAGE.bytes(), PAGE.bytes(), chain));
            memory.fence();
            for first in (0..live_entries).step_by(PAGE_ENTRIES as usize) {
                let (page, entries) = (memory.space.allocate_one()?, PAGE_ENTRIES.min(live_entries - first));
                memory.store(page * PAGE.bytes(), entries * ENTRY_BYTES, Reason::Cleaning);
                link(memory, page, Reason::Cleaning);
                self.pages.push(page);
            }
            memory.fence();
            kept.iter().for_each(|&page| memory.space.give_back(old[page]..old[page] + 1));
            memory.thoroughly_cleaned_pages += kept.len() as u64 - new_pages;
        } else {
            self.pages.extend(kept.iter().map(|&page| old[page]));
        }
        let mut places = (0..).map(|copied| copied / PAGE_ENTRIES as usize);
        for (_, entry) in &mut self.entries {
            entry.page = match kept.binary_search(&entry.page) {
                Ok(_) if is_thorough => places.next().unwrap_or(0),
                Ok(place) => place,
                Err(_) => self.pages.len(),
            };
        }
        self.pages.push(old[tail]);
        self.pages_at_cleaning = self.pages.len();
        Ok(())
    }

    /// Reads every entry, live or not.
    pub fn scan(&self, memory: &mut Memory, reason: Reason) {
        for (place, &page) in (1..).zip(&self.pages) {
            let entries = if place == self.pages.len() { self.tail_entries } else { PAGE_ENTRIES };
            memory.scan(page * PAGE.bytes(), entries, reason);
        }
    }

    pub fn pages(&self) -> impl Iterator<Item = Range<u64>> {
        self.pages.iter().map(|&page| page..page + 1)
    }
}

fn link(memory: &mut Memory, page: u64, reason: Reason) {
    memory.store((page + 1) * PAGE.bytes() - POINTER_BYTES, POINTER_BYTES, reason);
}
