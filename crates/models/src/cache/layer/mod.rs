//! Looks each request's pages up, and fetches those that it needs.

mod prefetch;
mod stats;

use std::ops::Range;

use stacksim_core::{
    Cause, Chain, Completion, Context, Control, Findings, Flags, Layer, Op, Reply, Request, RequestId, Status, Time,
    config::{ConfigError, Site},
};
use stats::Counts;

use super::{
    Cache, FlashWrite, Foresight, Pages, TierSetup, WritePolicy,
    directory::Span,
    fetches::Fetches,
    flash::{FLASH_TAG, Flash},
    flash_write_back::FlashWriteBack,
    lower::Lower,
    streams::Streams,
    tier::{Gone, Run, Tier},
    write_back::WriteBack,
};
use crate::shared::{length, push_merged};

/// Writes to flash have [`FLASH_TAG`], and those of write-back their epoch.
const FETCH_TAG: u64 = 0;

/// What a request wants of the pages that it uses.
#[derive(Clone, Copy)]
enum Use {
    Read,
    /// It needs the old data of the `partial` pages only, which it covers in part.
    Write {
        partial: [Option<u64>; 2],
        goes_to_flash: bool,
    },
    /// Pages that are held are left as they are.
    ReadAhead,
}

pub(super) struct CacheLayer {
    lower: Lower,
    dram: Tier,
    flash: Option<Flash>,
    fetches: Fetches,
    streams: Option<Streams>,
    write_back: Option<WriteBack>,
    flash_write_back: Option<FlashWriteBack>,
    foresight: Option<Foresight>,
    keeps_writes: bool,
    fill_cause: Cause,
    prefetch_cause: Cause,
    reads: Counts,
    writes: Counts,
    filled_at: Option<Time>,
    /// Scratch space for the request in hand.
    missed: Vec<Range<u64>>,
    evicted: Vec<Gone>,
    is_barred: bool,
}

impl CacheLayer {
    pub fn new(config: &Cache, site: &mut Site<'_>) -> Result<Self, ConfigError> {
        let foresight = Foresight::default();
        let flash = Flash::new(config, site, foresight.clone())?;
        let policy = site.policy(
            "policy",
            &config.policy,
            TierSetup { capacity_pages: config.pages(), foresight: foresight.clone() },
        )?;
        // Reading further ahead than half the cache would evict pages before their use.
        let all_pages = config.pages() + flash.as_ref().map_or(0, |flash| flash.tier.capacity_pages);
        let ahead_pages = config.read_ahead.unwrap_or_default().0.div_ceil(config.page.0).min(all_pages / 2);
        Ok(Self {
            lower: Lower::new(site, config.page.0),
            dram: Tier::new(policy, config.pages()),
            flash_write_back: (config.flash_write == FlashWrite::Back && flash.is_some())
                .then(|| FlashWriteBack::new(site)),
            foresight: foresight.if_wanted(site),
            flash,
            fetches: Fetches::default(),
            streams: (ahead_pages > 0).then(|| Streams::new(ahead_pages)),
            write_back: (config.write == Some(WritePolicy::Back) && config.pages() > 0)
                .then(|| WriteBack::new(config, site)),
            keeps_writes: config.write != Some(WritePolicy::Around),
            fill_cause: site.cause("fill"),
            prefetch_cause: site.cause("prefetch"),
            reads: Counts::default(),
            writes: Counts::default(),
            filled_at: None,
            missed: Vec::new(),
            evicted: Vec::new(),
            is_barred: false,
        })
    }

    fn is_absent(&self) -> bool {
        self.dram.capacity_pages == 0 && self.flash.is_none()
    }

    #[inline]
    fn read(&mut self, ctx: &mut Context<'_>, id: RequestId, request: &Request) {
        let pages = self.lower.pages_touched(request);
        if !self.lower.is_device() {
            self.prefetch_while_extending(ctx, request, &pages);
        }
        let counts = self.access(ctx, id, request, pages.clone(), Use::Read);
        self.count(request, counts);
        self.fetch_missed(ctx, request, self.fill_cause);
        self.fetches.join(ctx, id, request.target, &pages);
        if let Some(ahead) = self.streams.as_mut().and_then(|streams| streams.follow(request, pages.end)) {
            let end_page = self.lower.size_bytes(request.target).div_ceil(self.lower.page.bytes());
            self.read_ahead(ctx, id, request, ahead.start.min(end_page)..ahead.end.min(end_page));
        }
        if request.flags.contains(Flags::DROP_BEHIND) {
            self.drop_behind(ctx, request);
        }
        ctx.complete(id);
    }

    /// As `posix_fadvise`, it starts the writing of dirty pages. A last page that the next request shares is kept.
    #[inline(never)]
    fn drop_behind(&mut self, ctx: &mut Context<'_>, request: &Request) {
        let pages = self.lower.page.index(request.offset)..self.lower.page.index(request.end());
        if self.lower.is_device() || pages.is_empty() {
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
        self.access(ctx, id, request, pages, Use::ReadAhead);
        self.fetch_missed(ctx, &request.with(Flags::BACKGROUND), self.prefetch_cause);
    }

    fn keep_written_pages(&mut self, ctx: &mut Context<'_>, id: RequestId, request: &Request, goes_to_flash: bool) {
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

    /// Uses `pages` in ascending order, and lists those that neither tier held in `missed`.
    #[inline(always)]
    fn access(
        &mut self,
        ctx: &mut Context<'_>,
        id: RequestId,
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
        if let Some(flash) = &mut self.flash {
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
        id: RequestId,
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
        if let Some(flash) = &mut self.flash {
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

    #[inline]
    fn fetch_missed(&mut self, ctx: &mut Context<'_>, wanted_by: &Request, cause: Cause) {
        for index in 0..self.missed.len() {
            self.fetch(ctx, wanted_by, self.missed[index].clone(), cause);
        }
    }

    /// Reads those of `pages` that are not on their way already.
    #[inline]
    fn fetch(&mut self, ctx: &mut Context<'_>, wanted_by: &Request, mut pages: Range<u64>, cause: Cause) {
        while let Some(gap) = self.fetches.begin(wanted_by.target, &mut pages) {
            let mut fill = self.lower.request(Op::Read, wanted_by.target, &gap, ctx.because(wanted_by.chain, cause));
            (fill.origin, fill.flags, fill.argument) = (wanted_by.origin, wanted_by.flags, wanted_by.argument);
            ctx.send(self.lower.port, fill, Reply::Tag(FETCH_TAG));
        }
    }

    #[inline]
    fn count(&mut self, request: &Request, counts: Counts) {
        if !request.chain.is_warm_up() {
            let total = if request.op == Op::Read { &mut self.reads } else { &mut self.writes };
            total.all += counts.all;
            total.flash_hits += counts.flash_hits;
            total.misses += counts.misses;
        }
    }

    /// Drops pages from both tiers, and counts that as an access to them.
    fn drop_pages(&mut self, object: u64, pages: Range<u64>) -> Counts {
        let dram_hits = self.dram.remove_range(object, pages.clone(), |_| {});
        let flash_hits = self.flash.as_mut().map_or(0, |flash| flash.remove_range(object, pages.clone()));
        Counts { all: length(&pages), flash_hits, misses: length(&pages).saturating_sub(dram_hits + flash_hits) }
    }

    fn drop_file(&mut self, object: u64) {
        self.drop_pages(object, self.lower.held_pages(object));
    }

    #[inline]
    fn write_around(&mut self, ctx: &mut Context<'_>, write: &Request) {
        let pages = self.lower.pages_touched(write);
        let counts = match self.lower.extend_unheld(ctx, write) {
            true => self.drop_pages(write.target, pages),
            false => Counts { all: length(&pages), flash_hits: 0, misses: length(&pages) },
        };
        self.count(write, counts);
    }

    /// Brings the cached pages in line with a request that is about to go down.
    fn apply(&mut self, ctx: &mut Context<'_>, id: RequestId, request: &Request) {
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
                let source = Request::new(Op::Read, 0, 0, Chain::USER).on(request.argument.into());
                let source_bytes = self.lower.extend(ctx, &source);
                self.lower.set_size(object, source_bytes);
            }
            _ => {}
        }
    }

    fn serve_with_flash_write_back(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        let is_taken = |flash| request.op == Op::Write && FlashWriteBack::takes(flash, &self.lower, &request);
        let goes_to_flash = self.flash.as_ref().is_some_and(is_taken);
        match request.op {
            Op::Read => self.read(ctx, id, &request),
            _ if goes_to_flash => self.keep_written_pages(ctx, id, &request, true),
            // Without memory to keep it in, it would go straight to the flash that it is to bypass.
            Op::Write if self.dram.capacity_pages == 0 => self.write_around(ctx, &request),
            _ => self.apply(ctx, id, &request),
        }
        let (Some(write_back), Some(flash)) = (&mut self.flash_write_back, &mut self.flash) else { return };
        match request.op {
            Op::Read => {}
            _ if goes_to_flash => write_back.absorb(ctx, flash, &self.lower, id, &request),
            op => {
                if op == Op::Flush {
                    ctx.send(flash.port, request, Reply::PartOf(id));
                } else if op == Op::Write && self.dram.capacity_pages > 0 {
                    flash.remove_range(0, self.lower.pages_touched(&request));
                }
                write_back.bypassed_writes += u64::from(op == Op::Write && ctx.counts(request.chain));
                ctx.forward(self.lower.port, id, request);
            }
        }
        write_back.advance(ctx, flash, &self.lower);
    }
}

impl Layer for CacheLayer {
    fn on_request(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        if self.is_absent() {
            if matches!(request.op, Op::Read | Op::Write) {
                let pages = length(&self.lower.pages_touched(&request));
                self.count(&request, Counts { all: pages, flash_hits: 0, misses: pages });
            }
            return ctx.forward(self.lower.port, id, request);
        }
        if self.flash_write_back.is_some() {
            return self.serve_with_flash_write_back(ctx, id, request);
        }
        if request.op == Op::Read {
            return self.read(ctx, id, &request);
        }
        self.apply(ctx, id, &request);
        match &mut self.write_back {
            Some(write_back) => write_back.accept(ctx, &self.lower, id, request),
            None => ctx.forward(self.lower.port, id, request),
        }
        if request.flags.contains(Flags::DROP_BEHIND) {
            self.drop_behind(ctx, &request);
        }
    }

    fn on_completion(&mut self, ctx: &mut Context<'_>, completion: Completion) {
        let request = completion.request;
        if let (FLASH_TAG, Some(flash)) = (completion.tag, &mut self.flash) {
            return flash.on_written(request.length);
        }
        if let (Some(write_back), Some(flash), false) =
            (&mut self.flash_write_back, &mut self.flash, completion.tag == FETCH_TAG)
        {
            return write_back.on_completion(ctx, flash, &self.lower, completion);
        }
        if let (Op::Write, Some(write_back)) = (request.op, &mut self.write_back) {
            return write_back.on_written(ctx, &self.lower, completion);
        }
        let pages = self.lower.pages_touched(&request);
        self.fetches.end(ctx, request.target, pages.end, completion.status);
        if completion.status != Status::Ok {
            self.drop_pages(request.target, pages);
        }
    }

    fn on_timer(&mut self, ctx: &mut Context<'_>, _: u64) {
        if let Some(write_back) = &mut self.write_back {
            write_back.on_timer(ctx, &self.lower);
        }
    }

    fn on_control(&mut self, ctx: &mut Context<'_>, id: RequestId, control: Control) {
        if control == Control::DropCaches {
            if let Some(flash) = &mut self.flash {
                flash.drop_clean_pages();
            }
            for span in self.dram.spans() {
                self.dram.remove(self.write_back.as_ref().map_or(span, |write_back| write_back.dirty.clean_part(span)));
            }
        } else if let Some(write_back) = &mut self.write_back {
            return write_back.accept(ctx, &self.lower, id, Request::new(Op::Control(control), 0, 0, Chain::USER));
        } else if let (Control::Settle, Some(write_back), Some(flash)) =
            (control, &mut self.flash_write_back, &mut self.flash)
        {
            return write_back.settle(ctx, flash, &self.lower, id);
        }
        ctx.complete(id);
    }

    fn prefetch(&mut self, upcoming: &Request) {
        self.dram.look_ahead(self.lower.page.index(upcoming.offset));
    }

    fn begin_measuring(&mut self) {
        (self.reads, self.writes) = Default::default();
        if let Some(flash) = &mut self.flash {
            (flash.admitted_bytes, flash.rejected_bytes) = (0, 0);
        }
        if let Some(write_back) = &mut self.write_back {
            write_back.stalls = 0;
        }
    }

    fn gauges(&self, record: &mut dyn FnMut(&'static str, f64)) {
        self.record_gauges(record);
    }

    fn turnovers(&self, now: Time, record: &mut dyn FnMut(&'static str, f64)) {
        record("memory", self.dram.turnovers());
        self.flash.iter().for_each(|flash| record("flash", flash.tier.turnovers()));
        self.write_back.iter().for_each(|write_back| record("dirty data", write_back.turnovers(now)));
    }

    fn report(&self, findings: &mut Findings<'_>) {
        self.report_stats(findings);
    }

    fn audit(&self) -> Result<(), String> {
        self.dram.audit()?;
        self.flash.as_ref().map_or(Ok(()), Flash::audit)?;
        self.write_back.as_ref().map_or(Ok(()), |write_back| write_back.dirty.audit())
    }
}
