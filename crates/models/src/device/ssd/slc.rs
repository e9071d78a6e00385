//! Fast flash that takes the host's pages first. They are folded into the main flash later, oldest first.

use std::{collections::VecDeque, ops::Range};

use rustc_hash::FxHashMap;

use super::plane::Content;

/// A page in the cache. Its number tells it from the other versions there.
#[derive(Debug, Clone, Copy)]
pub(super) struct Cached {
    pub content: Content,
    number: u64,
}

#[derive(Default)]
pub(super) struct SlcCache {
    pub capacity_pages: u64,
    /// Overwritten pages keep their room until their turn comes.
    unfolded: VecDeque<Content>,
    pub folding_pages: u64,
    first_number: u64,
    /// The number and plane of each logical page's valid version.
    latest: FxHashMap<u64, (u64, u32)>,
}

impl SlcCache {
    pub fn new(capacity_pages: u64) -> Self {
        Self { capacity_pages, ..Self::default() }
    }

    #[inline]
    pub fn used_pages(&self) -> u64 {
        self.unfolded.len() as u64 + self.folding_pages
    }

    pub fn turnovers(&self) -> f64 {
        (self.first_number + self.unfolded.len() as u64) as f64 / self.capacity_pages as f64
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        self.used_pages() < self.capacity_pages
    }

    pub fn add(&mut self, content: Content, plane: usize) {
        self.latest.insert(content.page(), (self.first_number + self.unfolded.len() as u64, plane as u32));
        self.unfolded.push_back(content);
    }

    #[inline]
    pub fn plane_of(&self, page: u64) -> Option<usize> {
        if self.latest.is_empty() { None } else { self.latest.get(&page).map(|latest| latest.1 as usize) }
    }

    #[inline]
    pub fn forget(&mut self, page: u64) {
        if !self.latest.is_empty() {
            self.latest.remove(&page);
        }
    }

    pub fn discard(&mut self, pages: &Range<u64>) {
        if pages.end - pages.start < self.latest.len() as u64 {
            pages.clone().for_each(|page| self.forget(page));
        } else {
            self.latest.retain(|page, _| !pages.contains(page));
        }
    }

    /// The oldest valid page, and its plane.
    pub fn begin_folding(&mut self) -> Option<(Cached, usize)> {
        loop {
            let cached = Cached { content: self.unfolded.pop_front()?, number: self.first_number };
            self.first_number += 1;
            if let Some(&(_, plane)) =
                self.latest.get(&cached.content.page()).filter(|latest| latest.0 == cached.number)
            {
                self.folding_pages += 1;
                return Some((cached, plane as usize));
            }
        }
    }

    /// Says whether the page is still valid.
    pub fn end_folding(&mut self, cached: Cached) -> bool {
        self.folding_pages -= 1;
        let is_valid = self.latest.get(&cached.content.page()).is_some_and(|latest| latest.0 == cached.number);
        is_valid && self.latest.remove(&cached.content.page()).is_some()
    }
}
