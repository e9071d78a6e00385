//! Notices reads that follow one another, and says what to read ahead of them.

use std::{collections::VecDeque, ops::Range};

use stacksim_core::Request;

/// A run is forgotten after this many other reads that continue none. An estimate.
const MAX_STREAMS: usize = 64;

#[derive(Clone, Copy)]
struct Stream {
    object: u64,
    next_offset: u64,
    /// The first page that has not been read ahead.
    ahead_page: u64,
}

pub(super) struct Streams {
    /// Least recently used first.
    streams: VecDeque<Stream>,
    window_pages: u64,
}

impl Streams {
    pub fn new(window_pages: u64) -> Self {
        Self { streams: VecDeque::new(), window_pages }
    }

    /// Takes note of a read that ends before `end_page`. Once half the window has been used, returns what refills it.
    pub fn follow(&mut self, read: &Request, end_page: u64) -> Option<Range<u64>> {
        let continued =
            self.streams.iter().rposition(|stream| stream.next_offset == read.offset && stream.object == read.target);
        let ahead_page =
            continued.and_then(|index| self.streams.remove(index)).map(|stream| stream.ahead_page.max(end_page));
        let refill = ahead_page
            .filter(|&page| page - end_page <= self.window_pages / 2)
            .map(|page| page..end_page + self.window_pages);
        if self.streams.len() == MAX_STREAMS {
            self.streams.pop_front();
        }
        let ahead_page = refill.as_ref().map(|pages| pages.end).or(ahead_page).unwrap_or(end_page);
        self.streams.push_back(Stream { object: read.target, next_offset: read.end(), ahead_page });
        refill
    }
}
