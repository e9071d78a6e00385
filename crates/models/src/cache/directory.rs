//! Which pages a tier holds. Neighbouring pages share a hash entry, so a long request costs a lookup for each 16.

use std::ops::Range;

use prefetch_index::prefetch_index;
use stacksim_core::random::mix;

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
        let chunks = crate::shared::Unit::new(CHUNK_PAGES).touched(pages.start, pages.end - pages.start);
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

/// The fields that a lookup reads stand together, so that they usually share a line of the processor's cache.
#[repr(C)]
struct Chunk {
    key: ChunkKey,
    /// The next chunk of its bucket.
    next: u32,
    held: u16,
    words: [u32; CHUNK_PAGES as usize],
}

/// The chunk that ends every bucket, and never holds a page.
const END: u32 = 0;

/// The pages that a tier holds, each with a word for its eviction policy's own use.
///
/// It is a chained hash table, and not a library's, because that takes one dependent memory access fewer and can be
/// prefetched step by step.
pub struct Directory {
    buckets: Vec<u32>,
    chunks: Vec<Chunk>,
    vacant: Vec<u32>,
}

impl Chunk {
    fn new(key: ChunkKey) -> Self {
        Self { key, next: END, held: 0, words: Default::default() }
    }
}

impl Default for Directory {
    fn default() -> Self {
        Self { buckets: vec![END; 2], chunks: vec![Chunk::new(ChunkKey { object: 0, index: 0 })], vacant: Vec::new() }
    }
}

impl Directory {
    /// The policy's words for the pages of a chunk.
    #[inline]
    pub fn words(&mut self, chunk: u32) -> &mut [u32; CHUNK_PAGES as usize] {
        &mut self.chunks[chunk as usize].words
    }

    /// A file and a page number, which identify the page even after its eviction.
    pub fn identity(&self, chunk: u32, place: usize) -> (u64, u64) {
        let key = self.key_of(chunk);
        (key.object, key.index * CHUNK_PAGES + place as u64)
    }

    #[inline]
    pub(super) fn bucket(&self, key: ChunkKey) -> usize {
        mix(key.index.wrapping_add(key.object.wrapping_mul(0x9e37_79b9_7f4a_7c15))) as usize & (self.buckets.len() - 1)
    }

    /// The pages held in a chunk, if there are any.
    #[inline]
    pub(super) fn find(&self, key: ChunkKey) -> Option<Pages> {
        let mut number = self.buckets[self.bucket(key)];
        while number != END {
            let chunk = &self.chunks[number as usize];
            if chunk.key == key {
                return Some(Pages { chunk: number, mask: chunk.held });
            }
            number = chunk.next;
        }
        None
    }

    /// As [`Directory::find`], if the key has this chunk.
    #[inline]
    pub(super) fn find_at(&self, chunk: u32, key: ChunkKey) -> Option<Pages> {
        let Chunk { key: found, held, .. } = self.chunks[chunk as usize];
        (found == key && held != 0).then_some(Pages { chunk, mask: held })
    }

    /// Starts to fetch a key's bucket into the processor's cache, and returns it.
    #[inline]
    pub(super) fn prefetch_bucket(&self, key: ChunkKey) -> usize {
        prefetch_index(&self.buckets, self.bucket(key));
        self.bucket(key)
    }

    /// Starts to fetch a bucket's first chunk, and returns it.
    #[inline]
    pub(super) fn prefetch_first(&self, bucket: usize) -> u32 {
        self.prefetch_chunk(self.buckets[bucket])
    }

    /// Starts to fetch `chunk` if it has `key`, or else the next of its bucket, and returns that one.
    #[inline]
    pub(super) fn prefetch_match(&self, chunk: u32, key: ChunkKey) -> u32 {
        let Chunk { key: found, next, .. } = self.chunks[chunk as usize];
        self.prefetch_chunk(std::hint::select_unpredictable(found.index == key.index, chunk, next))
    }

    #[inline]
    pub(super) fn prefetch_chunk(&self, chunk: u32) -> u32 {
        // It lies in up to three lines of the processor's cache.
        prefetch_index(&self.chunks, chunk as usize);
        [7, 15].into_iter().for_each(|place| prefetch_index(self.chunks[chunk as usize].words.as_slice(), place));
        chunk
    }

    #[inline]
    pub(super) fn key_of(&self, chunk: u32) -> ChunkKey {
        self.chunks[chunk as usize].key
    }

    /// Adds pages. `chunk` is what [`Directory::find`] gave for their key.
    #[inline]
    pub(super) fn add(&mut self, span: Span, chunk: Option<u32>) -> Pages {
        let chunk = chunk.unwrap_or_else(|| self.add_chunk(span.key));
        self.chunks[chunk as usize].held |= span.mask;
        Pages { chunk, mask: span.mask }
    }

    fn add_chunk(&mut self, key: ChunkKey) -> u32 {
        let number = self.vacant.pop().unwrap_or_else(|| {
            if 2 * self.chunks.len() > self.buckets.len() {
                self.buckets = vec![END; 2 * self.buckets.len()];
                (1..self.chunks.len() as u32).for_each(|number| self.link(number));
            }
            self.chunks.push(Chunk::new(key));
            self.chunks.len() as u32 - 1
        });
        self.chunks[number as usize].key = key;
        self.link(number);
        number
    }

    #[inline]
    fn link(&mut self, number: u32) {
        let bucket = self.bucket(self.key_of(number));
        self.chunks[number as usize].next = std::mem::replace(&mut self.buckets[bucket], number);
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, pages: Pages) -> Span {
        let chunk = &mut self.chunks[pages.chunk as usize];
        chunk.held &= !pages.mask;
        let (key, next) = (chunk.key, chunk.next);
        if chunk.held == 0 {
            let bucket = self.bucket(key);
            let mut before = self.buckets[bucket];
            if before == pages.chunk {
                self.buckets[bucket] = next;
            } else {
                while self.chunks[before as usize].next != pages.chunk {
                    before = self.chunks[before as usize].next;
                }
                self.chunks[before as usize].next = next;
            }
            self.vacant.push(pages.chunk);
        }
        Span { key, mask: pages.mask }
    }

    pub(super) fn span_of(&self, pages: Pages) -> Span {
        Span { key: self.key_of(pages.chunk), mask: pages.mask }
    }

    pub(super) fn chunk_count(&self) -> u64 {
        self.chunks.len() as u64
    }

    /// Everything that is held.
    pub(super) fn spans(&self) -> impl Iterator<Item = Span> {
        self.chunks.iter().filter(|chunk| chunk.held != 0).map(|chunk| Span { key: chunk.key, mask: chunk.held })
    }
}
