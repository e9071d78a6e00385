//! Where on the flash device each page lies, and where the next one goes.

use std::ops::Range;

use prefetch_index::prefetch_index;

use super::{Pages, directory::CHUNK_PAGES};
use crate::shared::push_merged;

const NO_SLOT: u32 = u32::MAX;

enum Layout {
    /// The free slots. The last are used first, so that an evicted run's slots go to the run that evicts it.
    InPlace(Vec<Range<u64>>),
    Log(Log),
}

/// Regions that are filled in turn. Its places count on from lap to lap.
struct Log {
    region_slots: u64,
    /// The chunks that have written to each region.
    writers: Vec<Vec<u32>>,
    head: u64,
    empty_until: u64,
}

pub(super) struct Slots {
    pub count: u64,
    /// By the tier's chunk number.
    by_chunk: Vec<[u32; CHUNK_PAGES as usize]>,
    layout: Layout,
}

impl Slots {
    pub fn in_place(count: u64) -> Self {
        Self { count, by_chunk: Vec::new(), layout: Layout::InPlace(Vec::from([0..count; 1])) }
    }

    pub fn log(region_slots: u64, regions: u64) -> Self {
        let count = region_slots * regions;
        let log = Log { region_slots, writers: vec![Vec::new(); regions as usize], head: 0, empty_until: count };
        Self { count, by_chunk: Vec::new(), layout: Layout::Log(log) }
    }

    #[inline]
    pub fn prefetch(&self, chunk: u32) {
        prefetch_index(self.by_chunk.as_flattened(), chunk as usize * CHUNK_PAGES as usize);
        prefetch_index(self.by_chunk.as_flattened(), (chunk as usize + 1) * CHUNK_PAGES as usize - 1);
    }

    /// Adds the slots of held pages to `slots`.
    #[inline]
    pub fn find(&self, pages: Pages, slots: &mut Vec<Range<u64>>) {
        for slot in pages.places().map(|place| u64::from(self.by_chunk[pages.chunk as usize][place])) {
            push_merged(slots, slot..slot + 1);
        }
    }

    /// Gives each page a slot, and adds those to `slots`.
    pub fn assign(&mut self, pages: Pages, slots: &mut Vec<Range<u64>>) {
        if self.by_chunk.len() <= pages.chunk as usize {
            self.by_chunk.resize(pages.chunk as usize + 1, [NO_SLOT; CHUNK_PAGES as usize]);
        }
        for place in pages.places() {
            let slot = match &mut self.layout {
                Layout::InPlace(free) => {
                    let slot = free
                        .last_mut()
                        .and_then(Range::next)
                        .expect("the tier holds no more pages than there are slots");
                    free.pop_if(|slots| slots.is_empty());
                    slot
                }
                Layout::Log(log) => {
                    let slot = log.head % self.count;
                    log.head += 1;
                    let writers = &mut log.writers[(slot / log.region_slots) as usize];
                    writers.extend((writers.last() != Some(&pages.chunk)).then_some(pages.chunk));
                    slot
                }
            };
            self.by_chunk[pages.chunk as usize][place] = slot as u32;
            push_merged(slots, slot..slot + 1);
        }
    }

    /// In a log, that leaves holes.
    pub fn release(&mut self, pages: Pages) {
        let Some(slots) = self.by_chunk.get_mut(pages.chunk as usize) else { return };
        for slot in pages.places().map(|place| std::mem::replace(&mut slots[place], NO_SLOT)) {
            if let (Layout::InPlace(free), true) = (&mut self.layout, slot != NO_SLOT) {
                push_merged(free, slot.into()..u64::from(slot) + 1);
            }
        }
    }

    /// If a log has no room for `wanted` more, the pages of its oldest region, which must then go.
    pub fn reclaim_for(&mut self, wanted: u64) -> Option<Vec<Pages>> {
        let Layout::Log(log) = &mut self.layout else { return None };
        let first = (log.head + wanted > log.empty_until).then(|| log.empty_until % self.count)?;
        log.empty_until += log.region_slots;
        let mut writers = std::mem::take(&mut log.writers[(first / log.region_slots) as usize]);
        writers.sort_unstable();
        writers.dedup();
        let is_inside = |slot: u32| (first..first + log.region_slots).contains(&slot.into());
        let mask = |chunk: u32| {
            self.by_chunk[chunk as usize].iter().rfold(0, |mask, &slot| mask << 1 | u16::from(is_inside(slot)))
        };
        Some(
            writers
                .into_iter()
                .map(|chunk| Pages { chunk, mask: mask(chunk) })
                .filter(|pages| pages.mask != 0)
                .collect(),
        )
    }

    /// Each held page has a slot of its own, and no slot is lost.
    pub fn audit(&self, held_pages: u64) -> Result<(), String> {
        let mut slots: Vec<_> =
            self.by_chunk.iter().flatten().filter(|&&slot| slot != NO_SLOT).map(|&slot| u64::from(slot)).collect();
        let used = slots.len() as u64;
        let expected = match &self.layout {
            Layout::InPlace(free) => {
                slots.extend(free.iter().cloned().flatten());
                self.count
            }
            Layout::Log(_) => used,
        };
        slots.sort_unstable();
        let is_sound = used == held_pages && slots.len() as u64 == expected && slots.is_sorted_by(|a, b| a < b);
        if is_sound { Ok(()) } else { Err(format!("{held_pages} pages lie in {used} flash slots, or slots are lost")) }
    }
}
