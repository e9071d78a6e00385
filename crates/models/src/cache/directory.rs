//! Which pages a tier holds. Neighbouring pages share a hash entry, so a long request costs a lookup for each 16.

use std::{hash::BuildHasher, ops::Range};

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

pub(super) const CHUNK_PAGES: u64 = u16::BITS as u64;

/// An aligned group of pages of one file or device.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct ChunkKey {
    pub object: u64,
    pub index: u64,
}

/// Some pages of one chunk, whether or not they are held.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Span {
    pub key: ChunkKey,
    pub mask: u16,
}

impl Span {
    /// A range of pages, chunk by chunk.
    #[inline]
    pub fn cover(object: u64, pages: Range<u64>) -> impl Iterator<Item = Self> {
        let chunks = crate::shared::units_touched(pages.start, pages.end - pages.start, CHUNK_PAGES);
        chunks.map(move |index| Self::within(ChunkKey { object, index }, &pages))
    }

    /// The pages of one chunk that lie in a range.
    #[inline]
    pub fn within(key: ChunkKey, pages: &Range<u64>) -> Self {
        let below = |page: u64| (1u32 << page.saturating_sub(key.index * CHUNK_PAGES).min(CHUNK_PAGES)) - 1;
        Self { key, mask: (below(pages.end) & !below(pages.start)) as u16 }
    }

    /// Its runs of neighbouring pages, in ascending order.
    #[inline]
    pub fn runs(mut self) -> impl Iterator<Item = Range<u64>> {
        std::iter::from_fn(move || {
            let run = lowest_run(self.mask);
            self.mask &= !run;
            let first = self.key.index * CHUNK_PAGES + u64::from(run.trailing_zeros());
            (run != 0).then(|| first..first + u64::from(run.count_ones()))
        })
    }
}

/// The lowest stretch of set bits.
#[inline]
pub(super) fn lowest_run(mask: u16) -> u16 {
    mask & !mask.wrapping_add(mask & mask.wrapping_neg())
}

/// Some pages of one chunk of a [`Directory`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pages {
    /// The chunk's number, which is fixed while any of its pages is held.
    pub chunk: u32,
    /// A bit for each page; lower bits are lower addresses.
    pub mask: u16,
}

impl Pages {
    /// How many there are.
    #[inline]
    pub fn count(self) -> u64 {
        self.mask.count_ones().into()
    }

    /// Their places in the chunk, in ascending order.
    #[inline]
    pub fn places(mut self) -> impl Iterator<Item = usize> {
        std::iter::from_fn(move || {
            let place = (self.mask != 0).then_some(self.mask.trailing_zeros() as usize);
            self.mask &= self.mask.wrapping_sub(1);
            place
        })
    }
}

struct Chunk {
    key: ChunkKey,
    held: u16,
    words: [u32; CHUNK_PAGES as usize],
}

/// The pages that a tier holds, each with a word for its eviction policy's own use.
#[derive(Default)]
pub struct Directory {
    by_key: HashTable<u32>,
    chunks: Vec<Chunk>,
    vacant: Vec<u32>,
}

#[inline]
fn hash(key: ChunkKey) -> u64 {
    FxBuildHasher.hash_one(key)
}

impl Directory {
    /// The policy's words for the pages of a chunk.
    #[inline]
    pub fn words(&mut self, chunk: u32) -> &mut [u32; CHUNK_PAGES as usize] {
        &mut self.chunks[chunk as usize].words
    }

    /// A file and a page number, which identify the page even after its eviction.
    pub fn identity(&self, chunk: u32, place: usize) -> (u64, u64) {
        let key = self.chunks[chunk as usize].key;
        (key.object, key.index * CHUNK_PAGES + place as u64)
    }

    /// The pages held in a chunk, if there are any.
    #[inline]
    pub(super) fn find(&self, key: ChunkKey) -> Option<Pages> {
        let &chunk = self.by_key.find(hash(key), |&chunk| self.chunks[chunk as usize].key == key)?;
        Some(Pages { chunk, mask: self.chunks[chunk as usize].held })
    }

    /// Adds pages. `chunk` is what [`Directory::find`] gave for their key.
    #[inline]
    pub(super) fn add(&mut self, span: Span, chunk: Option<u32>) -> Pages {
        let chunk = chunk.unwrap_or_else(|| self.add_chunk(span.key));
        self.chunks[chunk as usize].held |= span.mask;
        Pages { chunk, mask: span.mask }
    }

    fn add_chunk(&mut self, key: ChunkKey) -> u32 {
        let chunk = self.vacant.pop().unwrap_or_else(|| {
            self.chunks.push(Chunk { key, held: 0, words: Default::default() });
            self.chunks.len() as u32 - 1
        });
        self.chunks[chunk as usize].key = key;
        self.by_key.insert_unique(hash(key), chunk, |&chunk| hash(self.chunks[chunk as usize].key));
        chunk
    }

    #[inline]
    pub(super) fn remove(&mut self, pages: Pages) -> Span {
        let chunk = &mut self.chunks[pages.chunk as usize];
        chunk.held &= !pages.mask;
        if chunk.held == 0
            && let Ok(entry) = self.by_key.find_entry(hash(chunk.key), |&other| other == pages.chunk)
        {
            entry.remove();
            self.vacant.push(pages.chunk);
        }
        Span { key: chunk.key, mask: pages.mask }
    }

    pub(super) fn chunk_count(&self) -> u64 {
        self.chunks.len() as u64
    }

    /// Everything that is held.
    pub(super) fn spans(&self) -> impl Iterator<Item = Span> {
        self.chunks.iter().filter(|chunk| chunk.held != 0).map(|chunk| Span { key: chunk.key, mask: chunk.held })
    }
}
