//! Host pages on their way to flash.

use std::{collections::VecDeque, ops::Range};

use rustc_hash::FxHashMap;
use slab::Slab;
use stacksim_core::{Chain, RequestId, Time};

use crate::shared::{Barriers, Epoch};

pub(super) struct BufferedPage {
    pub page: u64,
    pub chain: Chain,
    /// A bit for each 64th of the page that the host has written.
    pub written: u64,
    /// The write that waits for it to reach flash.
    pub waiter: Option<RequestId>,
    /// Whether its program has begun, after which it can no longer change.
    pub is_programming: bool,
    pub is_discarded: bool,
    epoch: Epoch,
}

pub(super) struct WriteBuffer {
    pub pages: Slab<BufferedPage>,
    /// The latest entry for each logical page.
    latest: FxHashMap<u64, usize>,
    /// Entries that wait for more writes, each with the time to stop waiting.
    held: VecDeque<(usize, Time)>,
    /// Entries that have been let go, and that the controller has yet to look at.
    pub released: VecDeque<usize>,
    pub flushes: Barriers<RequestId>,
    capacity_pages: usize,
    hold: Time,
}

impl WriteBuffer {
    pub fn new(capacity_pages: usize, hold: Time) -> Self {
        Self {
            pages: Slab::new(),
            latest: FxHashMap::default(),
            held: VecDeque::new(),
            released: VecDeque::new(),
            flushes: Barriers::default(),
            capacity_pages,
            hold,
        }
    }

    #[inline]
    pub fn holds_whole(&self, page: u64) -> bool {
        !self.latest.is_empty() && self.latest.get(&page).is_some_and(|&entry| self.pages[entry].written == u64::MAX)
    }

    /// Takes part of a write, unless there is no room. With a `waiter` it goes to flash at once.
    #[inline]
    pub fn add(&mut self, page: u64, written: u64, chain: Chain, waiter: Option<RequestId>, now: Time) -> bool {
        let earlier = self.latest.get(&page).map(|&entry| &mut self.pages[entry]);
        if let Some(earlier) = earlier.filter(|earlier| !earlier.is_programming && waiter.is_none()) {
            (earlier.written, earlier.chain) = (earlier.written | written, chain);
            return true;
        }
        if self.pages.len() >= self.capacity_pages {
            return false;
        }
        let epoch = self.flushes.begin_work();
        let entry = self.pages.insert(BufferedPage {
            page,
            chain,
            written,
            waiter,
            is_programming: false,
            is_discarded: false,
            epoch,
        });
        self.latest.insert(page, entry);
        match waiter {
            Some(_) => self.released.push_back(entry),
            None => self.held.push_back((entry, now + self.hold)),
        }
        true
    }

    /// Lets go of the pages whose time is up by `time`, and of those that fill the buffer beyond half.
    /// Returns when the next one's time is up.
    #[inline]
    pub fn release_until(&mut self, time: Time) -> Option<Time> {
        while let Some(&(entry, until)) = self.held.front() {
            if until > time && self.held.len() <= self.capacity_pages / 2 {
                return Some(until);
            }
            self.held.pop_front();
            self.released.push_back(entry);
        }
        None
    }

    pub fn discard(&mut self, pages: &Range<u64>) {
        for (_, entry) in self.pages.iter_mut().filter(|(_, entry)| pages.contains(&entry.page)) {
            entry.is_discarded = true;
            self.latest.remove(&entry.page);
        }
    }

    #[inline]
    pub fn remove(&mut self, entry: usize) -> BufferedPage {
        let removed = self.pages.remove(entry);
        if self.latest.get(&removed.page) == Some(&entry) {
            self.latest.remove(&removed.page);
        }
        self.flushes.end_work(removed.epoch);
        removed
    }
}
