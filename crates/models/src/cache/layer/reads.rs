//! Reads: what is fetched for them, ahead of them, and dropped behind them.

use std::ops::Range;

use stacksim_core::{Cause, Context, Flags, Op, Request, RequestId};

use super::{CacheLayer, Topic, stats::Counts, tiers::Use};

impl CacheLayer {
    #[inline]
    pub(super) fn read(&mut self, ctx: &mut Context<'_>, id: RequestId, request: &Request) {
        let pages = self.lower.pages_touched(request);
        if !self.lower.is_device() {
            self.list_appended_pages(ctx, request.target);
            self.prefetch_while_extending(ctx, request, &pages);
        }
        let counts = self.access(ctx, Some(id), request, pages.clone(), Use::Read);
        self.count(request, counts);
        self.fetch_missed(ctx, request, self.fill_cause);
        self.fetches.join(ctx, id, request.target, &pages);
        if let Some(ahead) = self.streams.as_mut().and_then(|streams| streams.follow(request, pages.end)) {
            let end_page = self.lower.size_bytes(request.target).div_ceil(self.lower.page.bytes());
            self.read_ahead(ctx, id, request, ahead.start.min(end_page)..ahead.end.min(end_page));
        }
        self.drop_behind(ctx, request);
        ctx.complete(id);
    }

    /// Serves the commonest read, of one page of a device that memory holds. Returns whether it was that.
    #[inline(always)]
    pub(super) fn read_at_once(&mut self, read: &Request) -> bool {
        let pages = self.lower.pages_touched(read);
        let is_plain = self.flash.is_none() && self.foresight.is_none() && self.streams.is_none();
        let is_hit = is_plain
            && self.lower.is_device()
            && pages.end == pages.start + 1
            && self.fetches.is_empty()
            && self.dram.touch_page(read.target, pages.start);
        if is_hit {
            self.count(read, Counts { all: 1, ..Counts::default() });
        }
        is_hit
    }

    /// As `posix_fadvise`, it starts the writing of dirty pages. A last page that the next request shares is kept.
    #[inline]
    pub(super) fn drop_behind(&mut self, ctx: &mut Context<'_>, request: &Request) {
        if !request.flags.contains(Flags::DROP_BEHIND) || self.lower.is_device() {
            return;
        }
        let pages = self.lower.page.index(request.offset)..self.lower.page.index(request.end());
        if pages.is_empty() {
            return;
        }
        self.dram.remove_range(request.target, pages.clone(), |_| {});
        if let Some(write_back) = &mut self.write_back {
            write_back.dirty.write_soon(request.target, pages);
            write_back.advance(ctx, &self.lower);
        }
    }

    #[inline(never)]
    fn read_ahead(&mut self, ctx: &mut Context<'_>, id: RequestId, request: &Request, pages: Range<u64>) {
        self.access(ctx, Some(id), request, pages, Use::ReadAhead);
        self.fetch_missed(ctx, &request.with(Flags::BACKGROUND), self.prefetch_cause);
    }

    #[inline]
    fn fetch_missed(&mut self, ctx: &mut Context<'_>, wanted_by: &Request, cause: Cause) {
        for index in 0..self.missed.len() {
            self.fetch(ctx, wanted_by, self.missed[index].clone(), cause);
        }
    }

    /// Reads those of `pages` that are not on their way already.
    #[inline]
    pub(super) fn fetch(&mut self, ctx: &mut Context<'_>, wanted_by: &Request, mut pages: Range<u64>, cause: Cause) {
        while let Some(gap) = self.fetches.begin(wanted_by.target, &mut pages) {
            let mut fill = self.lower.request(Op::Read, wanted_by.target, &gap, ctx.because(wanted_by.chain, cause));
            (fill.origin, fill.flags, fill.argument) = (wanted_by.origin, wanted_by.flags, wanted_by.argument);
            ctx.send(self.lower.port, fill, Topic::Fetch.reply());
        }
    }
}
