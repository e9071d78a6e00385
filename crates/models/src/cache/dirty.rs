//! Dirty pages, and which to write next. As in Linux, a file expires as a whole, and a block device is one file.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
};

use rustc_hash::FxHashMap;
use stacksim_core::{Chain, Time};

use super::{Cache, directory::Span, extents::Extents};
use crate::shared::{Barriers, Epoch, length};

const ALL_PAGES: Range<u64> = 0..u64::MAX;

/// Neighbouring dirty pages to send down as one request.
pub(super) struct Write {
    pub object: u64,
    pub pages: Range<u64>,
    pub chain: Chain,
    pub epoch: Epoch,
    /// Whether something waits for it, unlike the writes of the background sweep.
    pub is_urgent: bool,
}

struct DirtyFile<T> {
    extents: Extents,
    /// Its key in `by_age`, while it has extents.
    age_key: Option<(Time, u64)>,
    /// The pages that the current pass over the file has yet to reach.
    sweep: Range<u64>,
    writes: Barriers<T>,
}

/// `T` is something that waits for a file's writes.
pub(super) struct DirtyPages<T> {
    files: FxHashMap<u64, DirtyFile<T>>,
    /// By when it became dirty, then in order of arrival.
    by_age: BTreeMap<(Time, u64), u64>,
    /// The time of its first, which every write asks for.
    oldest: Option<Time>,
    arrivals: u64,
    /// The files of which pages have stopped being dirty, until the owner takes note of them.
    pub cleaned: Vec<u64>,
    urgent: VecDeque<Write>,
    /// Files that were dirty by this time have expired.
    expired_until: Option<Time>,
    dirty_pages: u64,
    /// Pages that are being written, or are queued in `urgent`.
    leaving_pages: u64,
    background_pages: u64,
    pub limit_pages: u64,
    max_write_pages: u64,
}

impl<T> DirtyPages<T> {
    pub fn new(config: &Cache, background_pages: u64, limit_pages: u64) -> Self {
        Self {
            files: FxHashMap::default(),
            by_age: BTreeMap::new(),
            oldest: None,
            arrivals: 0,
            cleaned: Vec::new(),
            urgent: VecDeque::new(),
            expired_until: None,
            dirty_pages: 0,
            leaving_pages: 0,
            background_pages,
            limit_pages,
            max_write_pages: (config.max_write.0 / config.page.0).max(1),
        }
    }

    pub fn unwritten_pages(&self) -> u64 {
        self.dirty_pages + self.leaving_pages
    }

    #[inline]
    pub fn has_dirty_pages(&self) -> bool {
        self.dirty_pages > 0
    }

    #[inline]
    pub fn oldest(&self) -> Option<Time> {
        self.oldest
    }

    /// Whether no write is called for, unless writers are stalled.
    #[inline]
    pub fn is_resting(&self) -> bool {
        self.urgent.is_empty() && self.dirty_pages <= self.background_pages && self.oldest() > self.expired_until
    }

    pub fn expire_until(&mut self, time: Time) {
        self.expired_until = Some(time);
    }

    /// The files that have anything unwritten, in a fixed order.
    pub fn objects(&self) -> Vec<u64> {
        let mut objects: Vec<_> = self.files.keys().copied().collect();
        objects.sort_unstable();
        objects
    }

    /// Since when a file has been dirty, and its pages from the first dirty one to the last.
    pub fn age_and_span(&self, object: u64) -> Option<(Time, Range<u64>)> {
        let file = self.files.get(&object)?;
        Some((file.age_key?.0, file.extents.overlapping(ALL_PAGES).next()?.0.start..file.extents.end()?))
    }

    pub fn has_any_of(&self, object: u64, pages: &Range<u64>) -> bool {
        self.files.get(&object).is_some_and(|file| file.extents.overlaps(pages))
    }

    /// The pages of `span` that are not dirty.
    pub fn clean_part(&self, span: Span) -> Span {
        let extents = self.files.get(&span.key.object).map(|file| &file.extents);
        let dirty = extents.into_iter().flat_map(|extents| span.runs().flat_map(|run| extents.overlapping(run)));
        Span { mask: dirty.fold(span.mask, |mask, (pages, _)| mask & !Span::within(span.key, pages).mask), ..span }
    }

    pub fn add(&mut self, object: u64, pages: Range<u64>, chain: Chain, now: Time) {
        if pages.is_empty() {
            return;
        }
        let new_file =
            || DirtyFile { extents: Extents::default(), age_key: None, sweep: 0..0, writes: Barriers::default() };
        let file = self.files.entry(object).or_insert_with(new_file);
        self.dirty_pages += file.extents.insert(pages, chain);
        if file.age_key.is_none() {
            self.mark_dirty_since(object, now);
        }
    }

    /// Forgets dirty pages whose data is no longer wanted.
    pub fn remove(&mut self, object: u64, pages: Range<u64>) {
        let Some(file) = self.files.get_mut(&object).filter(|_| !pages.is_empty()) else { return };
        self.dirty_pages -= file.extents.count_within(&pages);
        file.extents.remove(pages);
        self.cleaned.push(object);
        self.tidy(object);
    }

    /// Queues the dirty pages in a range ahead of the background sweep.
    pub fn write_now(&mut self, object: u64, pages: Range<u64>) {
        while let Some(write) = self.take(object, &pages, true) {
            self.urgent.push_back(write);
        }
    }

    /// As [`DirtyPages::write_now`], but nothing will wait for them.
    pub fn write_soon(&mut self, object: u64, pages: Range<u64>) {
        while let Some(write) = self.take(object, &pages, false) {
            self.urgent.push_back(write);
        }
    }

    /// Writes a file's dirty pages. Gives `waiter` back if it has nothing to wait for.
    pub fn write_and_wait(&mut self, object: u64, waiter: T) -> Option<T> {
        self.write_now(object, ALL_PAGES);
        let Some(file) = self.files.get_mut(&object) else { return Some(waiter) };
        file.writes.wait(waiter);
        None
    }

    /// The next write to send, if any is called for. `is_pressed` says that writers are stalled.
    pub fn next_write(&mut self, now: Time, is_pressed: bool) -> Option<Write> {
        if let Some(write) = self.urgent.pop_front() {
            return Some(write);
        }
        loop {
            let (&(since, _), &object) = self.by_age.first_key_value()?;
            if !is_pressed && self.dirty_pages <= self.background_pages && Some(since) > self.expired_until {
                return None;
            }
            let file = self.files.get_mut(&object)?;
            if file.sweep.is_empty() {
                file.sweep = 0..file.extents.end()?;
            }
            let sweep = file.sweep.clone();
            let write = self.take(object, &sweep, false);
            if let Some(file) = self.files.get_mut(&object).filter(|file| file.age_key.is_some()) {
                file.sweep.start = write.as_ref().map_or(sweep.end, |write| write.pages.end.min(sweep.end));
                if file.sweep.is_empty() || !file.extents.overlaps(&file.sweep) {
                    // What is left was dirtied during the pass.
                    file.sweep = 0..0;
                    self.mark_dirty_since(object, now);
                }
            }
            if write.is_some() {
                return write;
            }
        }
    }

    /// Some pages of a write will not be sent after all.
    pub fn leave_unwritten(&mut self, pages: u64) {
        self.leaving_pages -= pages;
    }

    /// Counts a write as done, and returns the waiters that it frees.
    pub fn end_write(&mut self, object: u64, pages: u64, epoch: Epoch) -> Vec<T> {
        let mut ready = Vec::new();
        self.leaving_pages -= pages;
        if let Some(file) = self.files.get_mut(&object) {
            file.writes.end_work(epoch);
            ready.extend(std::iter::from_fn(|| file.writes.pop_ready()));
        }
        self.tidy(object);
        ready
    }

    /// Takes a write's worth from the first dirty page in `pages` on. It may run past their end.
    fn take(&mut self, object: u64, pages: &Range<u64>, is_urgent: bool) -> Option<Write> {
        let file = self.files.get_mut(&object)?;
        let (extent, &chain) = file.extents.overlapping(pages.clone()).next()?;
        let first = extent.start.max(pages.start);
        let pages = first..extent.end.min(first + self.max_write_pages);
        file.extents.remove(pages.clone());
        self.cleaned.push(object);
        self.dirty_pages -= length(&pages);
        self.leaving_pages += length(&pages);
        let epoch = file.writes.begin_work();
        self.tidy(object);
        Some(Write { object, pages, chain, epoch, is_urgent })
    }

    fn mark_dirty_since(&mut self, object: u64, now: Time) {
        self.arrivals += 1;
        let key = (now, self.arrivals);
        if let Some(old_key) = self.files.get_mut(&object).and_then(|file| file.age_key.replace(key)) {
            self.by_age.remove(&old_key);
        }
        self.by_age.insert(key, object);
        self.find_oldest();
    }

    fn find_oldest(&mut self) {
        self.oldest = self.by_age.first_key_value().map(|(key, _)| key.0);
    }

    fn tidy(&mut self, object: u64) {
        let Some(file) = self.files.get_mut(&object).filter(|file| file.extents.is_empty()) else { return };
        file.sweep = 0..0;
        if let Some(key) = file.age_key.take() {
            self.by_age.remove(&key);
        }
        if file.writes.is_idle() {
            self.files.remove(&object);
        }
        self.find_oldest();
    }

    pub fn audit(&self) -> Result<(), String> {
        let listed: u64 = self.files.values().map(|file| file.extents.count_within(&ALL_PAGES)).sum();
        if listed == self.dirty_pages {
            Ok(())
        } else {
            Err(format!("{listed} dirty pages count as {}", self.dirty_pages))
        }
    }
}
