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
    /// The size of each file that has been read or written through the cache.
    file_bytes: FxHashMap<u64, u64>,
}

impl Lower {
    pub fn new(site: &Site<'_>, page_bytes: u64) -> Self {
        let (port, shape) = site.children()[0];
        let device_bytes = (site.interface() == Interface::Block).then(|| shape.capacity_bytes.unwrap_or(u64::MAX));
        Self { port, page: Unit::new(page_bytes), device_bytes, file_bytes: FxHashMap::default() }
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
        self.device_bytes.unwrap_or_else(|| self.file_bytes.get(&object).copied().unwrap_or(0))
    }

    /// Lets the target of a read or write reach at least to that request's end. Returns its size before.
    #[inline]
    pub fn extend(&mut self, ctx: &mut Context<'_>, request: &Request) -> u64 {
        self.device_bytes.unwrap_or_else(|| {
            let initial_bytes = || ctx.objects().get(request.object()).and_then(|file| file.initial_bytes).unwrap_or(0);
            let size = self.file_bytes.entry(request.target).or_insert_with(initial_bytes);
            std::mem::replace(size, request.end().max(*size))
        })
    }

    pub fn set_size(&mut self, object: u64, bytes: u64) {
        self.file_bytes.insert(object, bytes);
    }

    pub fn forget(&mut self, object: u64) {
        self.file_bytes.remove(&object);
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
