//! Writes and the other changes: what they do to the cached pages, and their way down.

use std::ops::Range;

use stacksim_core::{Chain, Context, Flags, Op, Reply, Request, RequestId};

use super::{CacheLayer, WriteBack, stats::Counts, tiers::Use};
use crate::{cache::lower::Tail, shared::length};

/// A page that is being appended to counts as used again once one part in this many of the cache has been replaced.
const TAIL_USES_PER_TURNOVER: u64 = 8;

#[inline(always)]
fn stays_dirty(request: &Request) -> bool {
    request.op == Op::Write
        && request.length > 0
        && request.flags.without(Flags::FUA | Flags::DROP_BEHIND | Flags::DIRECT) == request.flags
}

impl CacheLayer {
    /// Serves anything but a read.
    #[inline]
    pub(super) fn change(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        if self.write_back.is_none() {
            self.apply(ctx, id, &request);
            ctx.forward(self.lower.port, id, request);
            return self.drop_behind(ctx, &request);
        }
        if self.write_at_once(ctx, &request) {
            return ctx.complete(id);
        }
        if request.op == Op::Fsync || request.flags.contains(Flags::FUA) {
            self.lower.last_sync = ctx.now();
        }
        self.list_appended_pages(ctx, request.target);
        let keeps_tails = self.foresight.is_none() && self.flash_write_back.is_none();
        let tail = (keeps_tails && stays_dirty(&request)).then(|| self.tail_after(&request));
        self.apply(ctx, id, &request);
        // The file system hears of a create by itself, and that is as good as hearing of a write.
        if matches!(request.op, Op::Write | Op::Create)
            && self.write_back.as_ref().is_some_and(WriteBack::is_open)
            && self.lower.begin_touch(request.target, ctx.now())
            && request.op == Op::Write
        {
            ctx.send(self.lower.port, Request::new(Op::Touch, 0, 0, request.chain).on(request.object()), Reply::Ignore);
        }
        self.write_back.iter_mut().for_each(|write_back| write_back.accept(ctx, &self.lower, id, request));
        self.drop_behind(ctx, &request);
        tail.into_iter().for_each(|tail| self.lower.set_tail(request.target, tail));
    }

    /// Direct I/O leaves no pages behind, and a direct write takes the place of those that it covers.
    #[cold]
    pub(super) fn pass_by(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        self.list_appended_pages(ctx, request.target);
        if request.op == Op::Write && self.lower.extend_unheld(ctx, &request) {
            self.drop_pages(request.target, self.lower.pages_touched(&request));
        }
        match self.write_back.as_mut().filter(|_| request.op != Op::Read) {
            Some(write_back) => write_back.accept(ctx, &self.lower, id, request),
            None => ctx.forward(self.lower.port, id, request),
        }
    }

    /// Ends each input that can have cleaned pages or stalled a request, so that an append need not look for either.
    #[inline]
    pub(super) fn review_tails(&mut self) {
        if let Some(write_back) = &mut self.write_back {
            write_back.dirty.cleaned.drain(..).for_each(|object| self.lower.drop_tail(object));
            self.tails_clock = if write_back.is_open() { self.dram.inserted_pages } else { u64::MAX };
        }
        self.flash.iter_mut().for_each(|flash| flash.dirty.cleaned.clear());
    }

    #[inline]
    fn tail_after(&self, write: &Request) -> Tail {
        Tail {
            offset: self.lower.page.index(write.end().saturating_sub(1)) * self.lower.page.bytes(),
            chain: write.chain,
            fresh_until: self.dram.inserted_pages + self.dram.capacity_pages / TAIL_USES_PER_TURNOVER,
        }
    }

    /// Takes a write that begins in its file's tail, if it has nothing to wait for. Returns whether it did.
    #[inline(always)]
    pub(super) fn write_at_once(&mut self, ctx: &mut Context<'_>, write: &Request) -> bool {
        let page_bytes = self.lower.page.bytes();
        if !stays_dirty(write) {
            return false;
        }
        let Some((file_bytes, tail)) = self.lower.tail(write.target, ctx.now()) else { return false };
        if self.tails_clock >= tail.fresh_until || tail.chain != write.chain || write.offset < tail.offset {
            return false;
        }
        let tail_end = tail.offset + page_bytes;
        if write.end() > tail_end {
            return write.offset <= tail_end && *file_bytes <= tail_end && self.add_pages_at_once(ctx, write, tail_end);
        }
        *file_bytes = write.end().max(*file_bytes);
        self.count(write, Counts { all: 1, ..Counts::default() });
        true
    }

    /// New pages at the end of a file wait only for flash, or for room among the dirty pages.
    #[inline(never)]
    fn add_pages_at_once(&mut self, ctx: &mut Context<'_>, write: &Request, tail_end: u64) -> bool {
        let (pages, new_tail) = (self.lower.page.touched(tail_end, write.end() - tail_end), self.tail_after(write));
        if self.flash.is_some() || !self.write_back.as_ref().is_some_and(|own| own.has_room_for(length(&pages))) {
            return false;
        }
        let due_pages = self.lower.append(write, &pages, new_tail);
        if !due_pages.is_empty() {
            self.list_new_pages(ctx, write.target, due_pages);
        }
        let misses = length(&pages);
        self.count(write, Counts { all: misses + u64::from(write.offset < tail_end), flash_hits: 0, misses });
        if let Some(write_back) = &mut self.write_back {
            write_back.dirty.add(write.target, self.lower.pages_touched(write), write.chain, ctx.now());
            write_back.advance(ctx, &self.lower);
        }
        self.review_tails();
        true
    }

    #[inline(never)]
    fn list_new_pages(&mut self, ctx: &mut Context<'_>, object: u64, pages: Range<u64>) {
        let write = Request::new(Op::Write, 0, 0, Chain::USER).on(object.into());
        self.access(ctx, None, &write, pages, Use::Write { partial: [None; 2], goes_to_flash: false });
    }

    /// Comes before anything but an append looks at a file's pages.
    #[inline]
    pub(super) fn list_appended_pages(&mut self, ctx: &mut Context<'_>, object: u64) {
        if let Some(pages) = self.write_back.as_ref().and_then(|_| self.lower.take_unlisted(object)) {
            self.list_new_pages(ctx, object, pages);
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
        let counts = self.access(ctx, Some(id), request, pages, Use::Write { partial: [head, tail], goes_to_flash });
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
                    if !self.keeps_deleted {
                        self.drop_file(removed.into());
                    }
                    self.write_back.iter_mut().for_each(|own| own.round_end_before_delete(&self.lower, removed.into()));
                    self.lower.forget(removed.into());
                }
            }
            Op::Truncate => {
                let cut_off = self.lower.truncate(ctx, request);
                self.drop_pages(object, cut_off);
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
