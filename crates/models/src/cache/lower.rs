//! The files or device below a cache, seen as pages.

use std::{num::NonZeroU64, ops::Range};

use rustc_hash::FxHashMap;
use slab::Slab;
use stacksim_core::{Chain, Context, Interface, Op, Port, Request, Time, config::Site};

use super::directory::CHUNK_PAGES;
use crate::shared::Unit;

/// Files that are made together have neighbouring ids, so a few places keep the logs that are in use apart.
const WRITTEN_PLACES: usize = 64;

/// The file system hears this often of a file that is being written, for as long as its commits may come at any time.
const TOUCH_PERIOD: Time = Time::from_s(1);

/// A file this long that grows by small writes has its new pages listed a chunk at a time. It is much quicker, and the
/// few that are not listed yet are little beside those that are.
const LEAST_LOG_PAGES: u64 = 256;

#[repr(C)]
pub(super) struct Lower {
    pub page: Unit,
    /// Each file that has been read or written through the cache.
    files: Slab<File>,
    pub port: Port,
    /// For blocks, the size of the one object.
    device_bytes: Option<u64>,
    commit_interval: Option<Time>,
    /// When a request last made the file system commit.
    pub last_sync: Time,
    index_of: FxHashMap<u64, usize>,
    /// The index of the last file that was written among those whose ids end alike.
    written: [u32; WRITTEN_PLACES],
}

#[derive(Default)]
#[repr(align(64))]
struct File {
    object: u64,
    bytes: u64,
    /// Whether any of its pages can be in the cache.
    may_be_held: bool,
    /// When a write must next be made known to the file system.
    touch_due: Time,
    /// Since when it has been written in every transaction.
    written_since: Time,
    tail: Tail,
    /// From this page to its end it has been appended to, and the cache has yet to list those pages.
    first_unlisted: Option<NonZeroU64>,
}

/// The page that was written last. Most writes of a log fall within it, and then change nothing but the file's size.
#[derive(Clone, Copy)]
#[repr(Rust, packed(4))]
pub(super) struct Tail {
    /// Where it begins.
    pub offset: u64,
    pub chain: Chain,
    /// It is dirty, and needs no new place among the pages to evict, until this many have been inserted.
    pub fresh_until: u64,
}

impl Default for Tail {
    fn default() -> Self {
        Self { offset: 0, chain: Chain::USER, fresh_until: 0 }
    }
}

#[inline(always)]
fn place_of(object: u64) -> usize {
    object as usize % WRITTEN_PLACES
}

impl Lower {
    pub fn new(site: &Site<'_>, page_bytes: u64) -> Self {
        let (port, shape) = site.children()[0];
        let device_bytes = (site.interface() == Interface::Block).then(|| shape.capacity_bytes.unwrap_or(u64::MAX));
        Self {
            port,
            page: Unit::new(page_bytes),
            device_bytes,
            commit_interval: shape.commit_interval,
            last_sync: Time::ZERO,
            files: Slab::new(),
            index_of: FxHashMap::default(),
            written: [0; WRITTEN_PLACES],
        }
    }

    #[inline]
    pub fn is_device(&self) -> bool {
        self.device_bytes.is_some()
    }

    #[inline]
    pub fn pages_touched(&self, request: &Request) -> Range<u64> {
        self.page.touched(request.offset, request.length)
    }

    pub fn pages_covered(&self, request: &Request) -> Range<u64> {
        self.page.covered(request.offset, request.length)
    }

    #[inline]
    pub fn size_bytes(&self, object: u64) -> u64 {
        self.device_bytes.unwrap_or_else(|| self.find(object).map_or(0, |file| file.bytes))
    }

    /// Lets the target of a read or write reach at least to that request's end. Returns its size before.
    #[inline]
    pub fn extend(&mut self, ctx: &mut Context<'_>, request: &Request) -> u64 {
        self.device_bytes.unwrap_or_else(|| {
            let file = self.file(ctx, request);
            file.may_be_held = true;
            let old_bytes = file.bytes;
            file.bytes = request.end().max(old_bytes);
            old_bytes
        })
    }

    /// As [`Lower::extend`], for a write that is not kept. Returns whether the cache can hold pages of its target.
    #[inline]
    pub fn extend_unheld(&mut self, ctx: &mut Context<'_>, write: &Request) -> bool {
        self.is_device() || {
            let file = self.file(ctx, write);
            file.bytes = file.bytes.max(write.end());
            file.may_be_held
        }
    }

    #[inline]
    fn find(&self, object: u64) -> Option<&File> {
        self.index_of.get(&object).map(|&index| &self.files[index])
    }

    #[inline]
    fn file(&mut self, ctx: &mut Context<'_>, request: &Request) -> &mut File {
        let index = *self.index_of.entry(request.target).or_insert_with(|| {
            let bytes = ctx.objects().get(request.object()).and_then(|file| file.initial_bytes).unwrap_or(0);
            self.files.insert(File { object: request.target, bytes, ..File::default() })
        });
        &mut self.files[index]
    }

    pub fn set_tail(&mut self, object: u64, tail: Tail) {
        if let Some(&index) = self.index_of.get(&object) {
            (self.files[index].tail, self.written[place_of(object)]) = (tail, index as u32);
        }
    }

    pub fn drop_tail(&mut self, object: u64) {
        if let Some(&index) = self.index_of.get(&object) {
            self.files[index].tail = Tail::default();
        }
    }

    /// Whether the file system is to hear of a write to a file `now`.
    pub fn begin_touch(&mut self, object: u64, now: Time) -> bool {
        let Some(file) = self.index_of.get(&object).map(|&index| &mut self.files[index]) else { return false };
        let Some(interval) = self.commit_interval.filter(|_| file.touch_due <= now) else {
            file.touch_due = if self.commit_interval.is_some() { file.touch_due } else { Time::MAX };
            return false;
        };
        if file.touch_due == Time::ZERO || now >= file.touch_due + interval {
            file.written_since = now;
        }
        // Once a file's own writes set the pace of the commits, one touch for each of those says all there is to say.
        let is_steady = now >= file.written_since.max(self.last_sync) + interval;
        file.touch_due = now + if is_steady { interval } else { interval.min(TOUCH_PERIOD) };
        true
    }

    /// A file that has been written lately: its size and its tail.
    #[inline(always)]
    pub fn tail(&mut self, object: u64, now: Time) -> Option<(&mut u64, Tail)> {
        let index = &mut self.written[place_of(object)];
        if self.files.get(*index as usize).is_none_or(|file| file.object != object) {
            *index = *self.index_of.get(&object)? as u32;
        }
        let file = &mut self.files[*index as usize];
        (now < file.touch_due).then_some((&mut file.bytes, file.tail))
    }

    /// Lets a file whose [tail](Lower::tail) has just been looked up grow by `new_pages`. Returns the pages to list now.
    #[inline]
    pub fn append(&mut self, write: &Request, new_pages: &Range<u64>, tail: Tail) -> Range<u64> {
        let file = &mut self.files[self.written[place_of(write.target)] as usize];
        let first = file.first_unlisted.map_or(new_pages.start, u64::from);
        let can_wait = first >= LEAST_LOG_PAGES && first / CHUNK_PAGES == new_pages.end / CHUNK_PAGES;
        (file.bytes, file.tail) = (write.end(), tail);
        file.first_unlisted = NonZeroU64::new(first).filter(|_| can_wait);
        first..if can_wait { first } else { new_pages.end }
    }

    /// The pages that [`Lower::append`] has held back, which must now be listed.
    #[inline]
    pub fn take_unlisted(&mut self, object: u64) -> Option<Range<u64>> {
        let file = &mut self.files[*self.index_of.get(&object)?];
        Some(file.first_unlisted.take()?.get()..file.bytes.div_ceil(self.page.bytes()))
    }

    pub fn objects(&self) -> Vec<u64> {
        self.files.iter().map(|(_, file)| file.object).collect()
    }

    /// The pages of a file that can be in the cache.
    pub fn held_pages(&self, object: u64) -> Range<u64> {
        let file = self.find(object).filter(|file| file.may_be_held);
        0..file.map_or(0, |file| file.bytes.div_ceil(self.page.bytes()))
    }

    /// None of the file's pages may be in the cache.
    pub fn set_size(&mut self, object: u64, bytes: u64) {
        self.forget(object);
        self.index_of.insert(object, self.files.insert(File { object, bytes, ..File::default() }));
    }

    /// Returns the pages that are cut off.
    pub fn truncate(&mut self, ctx: &mut Context<'_>, request: &Request) -> Range<u64> {
        let (page_bytes, file) = (self.page.bytes(), self.file(ctx, request));
        let old_bytes = std::mem::replace(&mut file.bytes, request.end());
        file.tail = Tail::default();
        request.end().div_ceil(page_bytes)..old_bytes.max(request.end()).div_ceil(page_bytes)
    }

    pub fn forget(&mut self, object: u64) {
        self.index_of.remove(&object).map(|index| self.files.remove(index));
    }

    /// A request for whole pages, but for the last of a file or device.
    #[inline]
    pub fn request(&self, op: Op, object: u64, pages: &Range<u64>, chain: Chain) -> Request {
        let (offset, end) = (pages.start * self.page.bytes(), pages.end * self.page.bytes());
        let end = Some(self.size_bytes(object))
            .filter(|&size| size > end - self.page.bytes())
            .map_or(end, |size| end.min(size));
        Request::new(op, offset, end - offset, chain).on(object.into())
    }
}
