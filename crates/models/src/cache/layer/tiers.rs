//! Looks pages up in memory and on flash, and moves them between the two.

use std::ops::Range;

use stacksim_core::{Context, Request, RequestId};

use super::{CacheLayer, Span, stats::Counts};
use crate::{
    cache::{Pages, tier::Run},
    shared::{length, push_merged},
};

/// What a request wants of the pages that it uses.
#[derive(Clone, Copy)]
pub(super) enum Use {
    Read,
    /// It needs the old data of the `partial` pages only, which it covers in part.
    Write {
        partial: [Option<u64>; 2],
        goes_to_flash: bool,
    },
    /// Pages that are held are left as they are.
    ReadAhead,
}

impl CacheLayer {
    /// Uses `pages` in ascending order, and lists those that neither tier held in `missed`. `id` waits for the
    /// flash, so a cache without one needs none.
    #[inline(always)]
    pub(super) fn access(
        &mut self,
        ctx: &mut Context<'_>,
        id: Option<RequestId>,
        request: &Request,
        pages: Range<u64>,
        usage: Use,
    ) -> Counts {
        let mut counts = Counts { all: length(&pages), ..Counts::default() };
        self.missed.clear();
        self.is_barred = self.flash.as_ref().is_some_and(|flash| flash.bars(ctx, request.chain));
        if let Some(foresight) = self.foresight.as_ref().filter(|_| !matches!(usage, Use::ReadAhead)) {
            foresight.note_use(ctx, request.target, pages.clone());
        }
        for mut span in Span::cover(request.target, pages) {
            while span.mask != 0 {
                let mut run = self.dram.first_run(span);
                if !run.is_held {
                    self.bring_in(ctx, id, request, &mut run, usage, &mut counts);
                } else if !matches!(usage, Use::ReadAhead) {
                    let chunk = self.dram.access(run, &mut self.evicted);
                    if let (Some(flash), false) = (&mut self.flash, self.is_barred) {
                        flash.set_barred(Pages { chunk, mask: run.span.mask }, false);
                    }
                }
                span.mask &= !run.span.mask;
            }
        }
        if let (Some(flash), Some(id)) = (&mut self.flash, id) {
            flash.send_pending(ctx, id, request);
        }
        if self.filled_at.is_none()
            && self.dram.has_filled
            && self.flash.as_ref().is_none_or(|flash| flash.tier.has_filled)
        {
            self.filled_at = Some(ctx.now());
        }
        counts
    }

    /// Deals with a run that is not in memory, or with as much of it as lies in the same place, to which it is cut.
    #[inline(never)]
    fn bring_in(
        &mut self,
        ctx: &mut Context<'_>,
        id: Option<RequestId>,
        request: &Request,
        run: &mut Run,
        usage: Use,
        counts: &mut Counts,
    ) {
        let in_flash = self.flash.as_ref().map(|flash| flash.tier.first_run(run.span));
        run.span = in_flash.map_or(run.span, |in_flash| in_flash.span);
        let pages = u64::from(run.span.mask.count_ones());
        if let (Some(flash), Some(in_flash)) = (&mut self.flash, in_flash.filter(|in_flash| in_flash.is_held)) {
            counts.flash_hits += pages;
            let mask_of = |page: u64| Span::within(run.span.key, &(page..page + 1)).mask;
            match usage {
                Use::ReadAhead => return,
                Use::Read if flash.keeps(run.span) => return flash.read_and_keep(in_flash),
                Use::Read => flash.take_out(in_flash, u16::MAX),
                Use::Write { partial, .. } => {
                    flash.take_out(in_flash, partial.into_iter().flatten().map(mask_of).sum())
                }
            }
        } else {
            counts.misses += pages;
            run.span.runs().for_each(|pages| push_merged(&mut self.missed, pages));
        }
        if let Use::Write { goes_to_flash: true, .. } = usage
            && (self.dram.capacity_pages == 0 || !self.keeps_writes)
        {
            return;
        }
        let chunk = self.dram.access(*run, &mut self.evicted);
        if !self.evicted.is_empty() {
            self.prefetch_victims();
        }
        if let Some(write_back) = self.write_back.as_mut().filter(|write_back| write_back.dirty.has_dirty_pages()) {
            for (span, _) in &self.evicted {
                span.runs().for_each(|pages| write_back.dirty.write_now(span.key.object, pages));
            }
            write_back.advance(ctx, &self.lower);
        }
        if let (Some(flash), Some(id)) = (&mut self.flash, id) {
            // A page that comes from flash has earned its place there.
            flash.set_barred(
                Pages { chunk, mask: run.span.mask },
                self.is_barred && in_flash.is_none_or(|in_flash| !in_flash.is_held),
            );
            self.evicted.iter().for_each(|&gone| flash.offer(ctx.now(), gone));
            flash.send_pending_if_long(ctx, id, request);
        }
        self.evicted.clear();
    }

    /// Drops pages from both tiers, and counts that as an access to them.
    pub(super) fn drop_pages(&mut self, object: u64, pages: Range<u64>) -> Counts {
        let dram_hits = self.dram.remove_range(object, pages.clone(), |_| {});
        let flash_hits = self.flash.as_mut().map_or(0, |flash| flash.remove_range(object, pages.clone()));
        Counts { all: length(&pages), flash_hits, misses: length(&pages).saturating_sub(dram_hits + flash_hits) }
    }
}
