//! Writes and the other changes: what they do to the cached pages, and their way down.

use stacksim_core::{Chain, Context, Flags, Op, Request, RequestId};

use super::{CacheLayer, stats::Counts, tiers::Use};
use crate::{cache::lower::Tail, shared::length};

/// A page that is being appended to counts as used again once one part in this many of the cache has been replaced.
const TAIL_USES_PER_TURNOVER: u64 = 8;

impl CacheLayer {
    /// Serves anything but a read.
    #[inline]
    pub(super) fn change(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        let Some(write_back) = &self.write_back else {
            self.apply(ctx, id, &request);
            ctx.forward(self.lower.port, id, request);
            return self.drop_behind(ctx, &request);
        };
        let stays_dirty = request.op == Op::Write
            && !request.flags.contains(Flags::FUA)
            && !request.flags.contains(Flags::DROP_BEHIND)
            && write_back.is_open()
            && self.foresight.is_none();
        let (cleanings, inserted_pages) = (write_back.dirty.cleanings, self.dram.inserted_pages);
        let is_current = |tail: &Tail| tail.cleanings == cleanings && inserted_pages < tail.fresh_until;
        if stays_dirty && self.lower.extend_tail(&request, is_current) {
            self.count(&request, Counts { all: 1, ..Counts::default() });
            return ctx.complete(id);
        }
        self.apply(ctx, id, &request);
        self.write_back.iter_mut().for_each(|write_back| write_back.accept(ctx, &self.lower, id, request));
        self.drop_behind(ctx, &request);
        if stays_dirty && request.length > 0 {
            let fresh_until = inserted_pages + self.dram.capacity_pages / TAIL_USES_PER_TURNOVER;
            let page = self.lower.page.index(request.end() - 1);
            self.lower.set_tail(request.target, Tail { page, chain: request.chain, cleanings, fresh_until });
        }
    }

    pub(super) fn keep_written_pages(
        &mut self,
        ctx: &mut Context<'_>,
        id: RequestId,
        request: &Request,
        goes_to_flash: bool,
    ) {
        let (pages, page_bytes) = (self.lower.pages_touched(request), self.lower.page.bytes());
        let old_bytes = self.lower.extend(ctx, request);
        // A page that the write covers in part needs the old data around it.
        let has_old_head = (pages.start * page_bytes) < request.offset.min(old_bytes);
        let has_old_tail = request.end() < (pages.end * page_bytes).min(old_bytes);
        let head = (has_old_head && !pages.is_empty()).then_some(pages.start);
        let tail = (has_old_tail && !pages.is_empty()).then(|| pages.end - 1).filter(|&tail| head != Some(tail));
        let counts = self.access(ctx, id, request, pages, Use::Write { partial: [head, tail], goes_to_flash });
        self.count(request, counts);
        for page in head.into_iter().chain(tail) {
            if self.missed.iter().any(|missed| missed.contains(&page)) {
                self.fetch(ctx, request, page..page + 1, self.fill_cause);
            }
            self.fetches.join(ctx, id, request.target, &(page..page + 1));
        }
    }

    fn drop_file(&mut self, object: u64) {
        self.drop_pages(object, self.lower.held_pages(object));
    }

    #[inline]
    pub(super) fn write_around(&mut self, ctx: &mut Context<'_>, write: &Request) {
        let pages = self.lower.pages_touched(write);
        let counts = match self.lower.extend_unheld(ctx, write) {
            true => self.drop_pages(write.target, pages),
            false => Counts { all: length(&pages), flash_hits: 0, misses: length(&pages) },
        };
        self.count(write, counts);
    }

    /// Brings the cached pages in line with a request that is about to go down.
    pub(super) fn apply(&mut self, ctx: &mut Context<'_>, id: RequestId, request: &Request) {
        let object = request.target;
        match request.op {
            Op::Write if self.keeps_writes => self.keep_written_pages(ctx, id, request, false),
            Op::Write => self.write_around(ctx, request),
            Op::Discard => {
                self.flash.iter_mut().for_each(|flash| flash.dirty.remove(object, self.lower.pages_covered(request)));
                self.drop_pages(object, self.lower.pages_covered(request));
            }
            Op::Delete | Op::Rename => {
                if let Some(removed) = request.removed_object() {
                    self.drop_file(removed.into());
                    self.lower.forget(removed.into());
                }
            }
            Op::Create => {
                self.drop_file(object);
                self.lower.set_size(object, 0);
            }
            Op::Clone => {
                self.drop_file(object);
                let source = Request::new(Op::Read, 0, 0, Chain::USER).on(request.source());
                let source_bytes = self.lower.extend(ctx, &source);
                self.lower.set_size(object, source_bytes);
            }
            _ => {}
        }
    }
}
