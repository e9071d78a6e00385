//! One level of a cache: a directory of pages, kept to size by an eviction policy.

use std::ops::Range;

use super::{
    Directory, Eviction, Pages,
    directory::{CHUNK_PAGES, ChunkKey, Span, lowest_run},
    lookahead::Lookahead,
};

pub(super) struct Tier {
    directory: Directory,
    policy: Box<dyn Eviction>,
    victims: Vec<Pages>,
    /// Only the top layer of a block stack has one.
    lookahead: Option<Box<Lookahead>>,
    pub held_pages: u64,
    pub capacity_pages: u64,
    pub has_filled: bool,
    pub inserted_pages: u64,
}

/// Pages that have left a tier, and the number that their chunk had there.
pub(super) type Gone = (Span, u32);

/// Neighbouring pages that are all held, or all not.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub span: Span,
    pub is_held: bool,
    pub chunk: Option<u32>,
}

impl Tier {
    pub fn new(policy: Box<dyn Eviction>, capacity_pages: u64) -> Self {
        Self {
            directory: Directory::default(),
            policy,
            victims: Vec::new(),
            lookahead: None,
            held_pages: 0,
            capacity_pages,
            has_filled: capacity_pages == 0,
            inserted_pages: 0,
        }
    }

    #[inline]
    pub fn look_ahead(&mut self, device_page: u64) {
        self.lookahead.get_or_insert_with(|| Box::new(Lookahead::new())).add(
            device_page,
            &mut self.directory,
            self.policy.as_ref(),
        );
    }

    /// The first step of warming the processor's caches for a lookup.
    #[inline]
    pub fn prefetch_bucket(&self, key: ChunkKey) {
        self.directory.prefetch_bucket(key);
    }

    /// The second step. Returns the chunk that the key probably has.
    #[inline]
    pub fn prefetch_chunk(&self, key: ChunkKey) -> u32 {
        self.directory.prefetch_first(self.directory.bucket(key))
    }

    /// Takes each of the next evictions a step further into the processor's caches. Returns a distant victim's chunk,
    /// and the keys that are due for each step of a lookup.
    #[inline]
    pub fn prefetch_victims(&self) -> Option<(u32, [ChunkKey; 2])> {
        let [_, near, _, middle, _, distant] = self.policy.likely_victims()?;
        let keys = [middle, near].map(|chunk| self.directory.key_of(chunk));
        self.directory.prefetch_chunk(distant);
        self.prefetch_bucket(keys[0]);
        self.prefetch_chunk(keys[1]);
        Some((distant, keys))
    }

    #[inline(always)]
    fn find(&self, key: ChunkKey) -> Option<Pages> {
        let foreseen = self.lookahead.as_ref().and_then(|ahead| self.directory.find_at(ahead.likely_chunk(), key));
        if foreseen.is_some() { foreseen } else { self.directory.find(key) }
    }

    /// Touches one page if it is held, and returns whether it is.
    #[inline(always)]
    pub fn touch_page(&mut self, object: u64, page: u64) -> bool {
        let mask = 1 << (page % CHUNK_PAGES);
        let held = self.find(ChunkKey { object, index: page / CHUNK_PAGES }).filter(|held| held.mask & mask != 0);
        held.map(|held| self.policy.touch(Pages { mask, ..held }, &mut self.directory)).is_some()
    }

    /// The first run of `span`. Deal with it before asking for the next: making room for it may evict later pages.
    #[inline]
    pub fn first_run(&self, span: Span) -> Run {
        let found = self.find(span.key);
        let held = found.map_or(0, |pages| pages.mask);
        let is_held = held & span.mask & span.mask.wrapping_neg() != 0;
        let mask = lowest_run(span.mask & if is_held { held } else { !held });
        Run { span: Span { mask, ..span }, is_held, chunk: found.map(|pages| pages.chunk) }
    }

    /// Touches a held run, or inserts another and adds what that evicts to `evicted`. Returns the run's chunk.
    #[inline(always)]
    pub fn access(&mut self, run: Run, evicted: &mut Vec<Gone>) -> u32 {
        if let (true, Some(chunk)) = (run.is_held, run.chunk) {
            self.policy.touch(Pages { chunk, mask: run.span.mask }, &mut self.directory);
            return chunk;
        }
        let pages = self.directory.add(run.span, run.chunk);
        self.held_pages += pages.count();
        self.inserted_pages += pages.count();
        self.has_filled |= self.held_pages >= self.capacity_pages;
        self.policy.insert(pages, &mut self.directory, &mut self.victims);
        for victim in self.victims.drain(..) {
            self.held_pages -= victim.count();
            evicted.push((self.directory.remove(victim), victim.chunk));
        }
        pages.chunk
    }

    /// Those of `span` that are held, if any are.
    #[inline]
    pub fn held(&self, span: Span) -> Option<Pages> {
        self.directory
            .find(span.key)
            .map(|held| Pages { mask: held.mask & span.mask, ..held })
            .filter(|pages| pages.mask != 0)
    }

    pub fn span_of(&self, pages: Pages) -> Span {
        self.directory.span_of(pages)
    }

    /// Drops whichever pages of `span` are held, and returns them.
    pub fn remove(&mut self, span: Span) -> Option<Gone> {
        let pages = self.held(span)?;
        self.policy.remove(pages, &mut self.directory);
        self.held_pages -= pages.count();
        Some((self.directory.remove(pages), pages.chunk))
    }

    /// Drops a range of pages, in no more time than a scan of the tier takes. Returns how many were held.
    pub fn remove_range(&mut self, object: u64, pages: Range<u64>, mut on_gone: impl FnMut(Gone)) -> u64 {
        let held_before = self.held_pages;
        if (pages.end - pages.start) / CHUNK_PAGES <= self.directory.chunk_count() {
            Span::cover(object, pages).filter_map(|span| self.remove(span)).for_each(&mut on_gone);
        } else {
            let spans = self.spans().into_iter().filter(|span| span.key.object == object);
            spans.filter_map(|span| self.remove(Span::within(span.key, &pages))).for_each(&mut on_gone);
        }
        held_before - self.held_pages
    }

    pub fn fill_share(&self) -> f64 {
        self.held_pages as f64 / self.capacity_pages.max(1) as f64
    }

    pub fn turnovers(&self) -> f64 {
        if self.capacity_pages == 0 { 0.0 } else { self.inserted_pages as f64 / self.capacity_pages as f64 }
    }

    pub fn spans(&self) -> Vec<Span> {
        self.directory.spans().collect()
    }

    pub fn audit(&self) -> Result<(), String> {
        let listed: u64 = self.directory.spans().map(|span| u64::from(span.mask.count_ones())).sum();
        if listed == self.held_pages && listed <= self.capacity_pages {
            return Ok(());
        }
        Err(format!("a tier of {} pages lists {listed} and counts {}", self.capacity_pages, self.held_pages))
    }
}
