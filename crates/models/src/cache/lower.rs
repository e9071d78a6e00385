//! The files or device below a cache, seen as pages.

use std::ops::Range;

use rustc_hash::FxHashMap;
use stacksim_core::{Chain, Context, Interface, Op, Port, Request, config::Site};

use crate::shared::Unit;

pub(super) struct Lower {
    pub port: Port,
    pub page: Unit,
    /// For blocks, the size of the one object.
    device_bytes: Option<u64>,
    /// Each file that has been read or written through the cache.
    files: FxHashMap<u64, File>,
}

#[derive(Default)]
struct File {
    bytes: u64,
    /// Whether any of its pages can be in the cache.
    may_be_held: bool,
    tail: Option<Tail>,
}

/// The page that was written last. Most writes of a log fall within it, and then change nothing but the file's size.
#[derive(Clone, Copy)]
pub(super) struct Tail {
    /// Where it begins.
    pub offset: u64,
    pub chain: Chain,
    /// It is dirty for as long as this many cleanings have been made,
    pub cleanings: u64,
    /// and needs no new place among the pages to evict until this many have been inserted.
    pub fresh_until: u64,
}

impl Lower {
    pub fn new(site: &Site<'_>, page_bytes: u64) -> Self {
        let (port, shape) = site.children()[0];
        let device_bytes = (site.interface() == Interface::Block).then(|| shape.capacity_bytes.unwrap_or(u64::MAX));
        Self { port, page: Unit::new(page_bytes), device_bytes, files: FxHashMap::default() }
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
        self.device_bytes.unwrap_or_else(|| self.files.get(&object).map_or(0, |file| file.bytes))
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
    fn file(&mut self, ctx: &mut Context<'_>, request: &Request) -> &mut File {
        let initial_bytes = |ctx: &mut Context<'_>| ctx.objects().get(request.object())?.initial_bytes;
        self.files
            .entry(request.target)
            .or_insert_with(|| File { bytes: initial_bytes(ctx).unwrap_or(0), ..File::default() })
    }

    /// Lets a file that the cache knows reach to the end of a write.
    #[inline]
    pub fn append(&mut self, write: &Request, tail: Tail) {
        self.files.insert(write.target, File { bytes: write.end(), may_be_held: true, tail: Some(tail) });
    }

    pub fn set_tail(&mut self, object: u64, tail: Tail) {
        self.files.get_mut(&object).into_iter().for_each(|file| file.tail = Some(tail));
    }

    /// Lets a file reach to the end of a write, if that lies within a tail which `is_current`. Returns whether it does.
    #[inline(always)]
    pub fn extend_tail(&mut self, write: &Request, is_current: impl Fn(&Tail) -> bool) -> bool {
        let holds_write = |tail: &Tail| {
            write.offset >= tail.offset && write.end() - tail.offset <= self.page.bytes() && tail.chain == write.chain
        };
        let Some(file) = self.files.get_mut(&write.target) else { return false };
        let is_within = file.tail.as_ref().is_some_and(|tail| holds_write(tail) && is_current(tail));
        if is_within {
            file.bytes = file.bytes.max(write.end());
        }
        is_within
    }

    /// The pages of a file that can be in the cache.
    pub fn held_pages(&self, object: u64) -> Range<u64> {
        let file = self.files.get(&object).filter(|file| file.may_be_held);
        0..file.map_or(0, |file| file.bytes.div_ceil(self.page.bytes()))
    }

    /// None of the file's pages may be in the cache.
    pub fn set_size(&mut self, object: u64, bytes: u64) {
        self.files.insert(object, File { bytes, ..File::default() });
    }

    pub fn forget(&mut self, object: u64) {
        self.files.remove(&object);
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
