//! Pulls what the coming requests for blocks will look up into the processor's caches.
//!
//! A lookup is a chain of reads, each of which waits for memory. Here a request takes one step of it, and its next
//! only some requests later, when the data has come.

use stacksim_core::PREFETCH_AHEAD_REQUESTS;

use super::{
    Directory, Eviction,
    directory::{CHUNK_PAGES, ChunkKey},
};

const TRACKED_REQUESTS: usize = 2 * PREFETCH_AHEAD_REQUESTS;
const REQUESTS_PER_STEP: usize = PREFETCH_AHEAD_REQUESTS / 5;

/// What has been found out about a request so far. Any of it may be stale.
#[derive(Clone, Copy, Default)]
struct Lookup {
    page: u64,
    bucket: usize,
    chunk: u32,
    word: u32,
}

pub(super) struct Lookahead {
    lookups: [Lookup; TRACKED_REQUESTS],
    newest: usize,
}

impl Lookahead {
    pub fn new() -> Self {
        Self { lookups: [Lookup::default(); TRACKED_REQUESTS], newest: 0 }
    }

    /// The chunk that the request in hand probably begins in.
    #[inline]
    pub fn likely_chunk(&self) -> u32 {
        self.lookups[self.newest.wrapping_sub(PREFETCH_AHEAD_REQUESTS) % TRACKED_REQUESTS].chunk
    }

    #[inline]
    pub fn add(&mut self, page: u64, directory: &mut Directory, policy: &dyn Eviction) {
        self.newest = self.newest.wrapping_add(1);
        let at_step = |step: usize| self.newest.wrapping_sub(step * REQUESTS_PER_STEP) % TRACKED_REQUESTS;
        let key = |page: u64| ChunkKey { object: 0, index: page / CHUNK_PAGES };

        let lookup = &mut self.lookups[at_step(0)];
        (lookup.page, lookup.bucket) = (page, directory.prefetch_bucket(key(page)));
        let lookup = &mut self.lookups[at_step(1)];
        lookup.chunk = directory.prefetch_first(lookup.bucket);
        let lookup = &mut self.lookups[at_step(2)];
        lookup.chunk = directory.prefetch_match(lookup.chunk, key(lookup.page));
        let lookup = &mut self.lookups[at_step(3)];
        lookup.word = directory.words(lookup.chunk)[(lookup.page % CHUNK_PAGES) as usize];
        policy.prefetch([3, 4].map(|step| self.lookups[at_step(step)].word));
    }
}
