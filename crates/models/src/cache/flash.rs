//! A cache's second tier, on a device of its own.

use std::ops::Range;

use stacksim_core::{
    Cause, Chain, Context, Flags, Op, Port, Reply, Request, RequestId, Time,
    config::{ConfigError, Site, require},
};

use super::{
    Admission, AdmissionSetup, Cache, FlashHit, FlashLayout, Foresight, MAX_PAGES, Pages, TierSetup, Topic,
    directory::{CHUNK_PAGES, ChunkKey, Span},
    dirty::DirtyPages,
    slots::Slots,
    tier::{Gone, Run, Tier},
};
use crate::shared::length;

/// Evicted pages stay in memory until they are written. Beyond this much, the request that evicts them waits. An estimate.
const MAX_BACKLOG_BYTES: u64 = 64 << 20;

/// A long request sends its flash I/O in batches of this many pieces.
const MAX_PENDING: usize = 256;

pub(super) struct Flash {
    pub tier: Tier,
    pub port: Port,
    /// Always empty, unless `flash_write` is `back`.
    pub dirty: DirtyPages<RequestId>,
    pub admitted_bytes: u64,
    pub rejected_bytes: u64,
    keeps_hits: bool,
    admission: Box<dyn Admission>,
    /// By memory's chunk number, the pages there that only barred activities have used. Chunks beyond its end have none.
    barred: Vec<u16>,
    slots: Slots,
    page_bytes: u64,
    cause: Cause,
    backlog_bytes: u64,
    /// The slots that the request in hand has yet to read and write.
    to_read: Vec<Range<u64>>,
    to_write: Vec<Range<u64>>,
    /// Those of dirty pages that it has evicted.
    to_rescue: Vec<Range<u64>>,
    rejected_pages: u64,
    evicted: Vec<Gone>,
}

impl Flash {
    pub fn new(config: &Cache, site: &mut Site<'_>, foresight: Foresight) -> Result<Option<Self>, ConfigError> {
        let side = site.side("flash");
        let pages = side.and_then(|(_, shape)| shape.capacity_bytes).unwrap_or(0) / config.page.0;
        require(side.is_none() || pages > 0, "flash", "its device needs a `capacity` of at least one page")?;
        require(
            pages <= MAX_PAGES,
            "flash",
            format!("its device holds more than {MAX_PAGES} pages: use a larger `page`"),
        )?;
        let slots = if config.flash_layout == FlashLayout::Log && pages > 0 {
            require(
                pages >= 2 * CHUNK_PAGES,
                "flash_layout",
                format!("a log needs a device of at least {} pages", 2 * CHUNK_PAGES),
            )?;
            let region_pages = (config.flash_region.0 / config.page.0).clamp(CHUNK_PAGES, pages / 2);
            Slots::log(region_pages, pages / region_pages)
        } else {
            Slots::in_place(pages)
        };
        let capacity_pages = slots.count;
        let policy = site.policy("flash_policy", &config.flash_policy, TierSetup { capacity_pages, foresight })?;
        let setup = AdmissionSetup { capacity_pages, page_bytes: config.page.0, random: site.random_stream() };
        let admission = site.policy("flash_admission", &config.flash_admission, setup)?;
        Ok(side.map(|(port, _)| Self {
            tier: Tier::new(policy, capacity_pages),
            port,
            dirty: DirtyPages::new(
                config,
                config.flash_dirty_background.of(capacity_pages),
                config.flash_dirty_limit.of(capacity_pages),
            ),
            admitted_bytes: 0,
            rejected_bytes: 0,
            keeps_hits: config.flash_hit == FlashHit::Keep || config.pages() == 0,
            admission,
            barred: Vec::new(),
            slots,
            page_bytes: config.page.0,
            cause: site.cause("fill"),
            backlog_bytes: 0,
            to_read: Vec::new(),
            to_write: Vec::new(),
            to_rescue: Vec::new(),
            rejected_pages: 0,
            evicted: Vec::new(),
        }))
    }

    #[inline]
    pub fn prefetch_chunk(&self, key: ChunkKey) {
        self.slots.prefetch(self.tier.prefetch_chunk(key));
    }

    /// Whether reading these pages leaves them here.
    pub fn keeps(&self, span: Span) -> bool {
        self.keeps_hits || self.dirty.has_dirty_pages() && self.dirty.clean_part(span) != span
    }

    pub fn read_and_keep(&mut self, held: Run) {
        self.read(held, u16::MAX);
        self.tier.access(held, &mut self.evicted);
    }

    /// Gives up a run of pages, and reads those of them that are in `wanted`.
    pub fn take_out(&mut self, held: Run, wanted: u16) {
        self.read(held, wanted);
        self.remove(held.span);
    }

    pub fn remove(&mut self, span: Span) {
        if let Some((span, chunk)) = self.tier.remove(span) {
            self.slots.release(Pages { chunk, mask: span.mask });
        }
    }

    fn read(&mut self, held: Run, wanted: u16) {
        held.chunk.inspect(|&chunk| self.slots.find(Pages { chunk, mask: held.span.mask & wanted }, &mut self.to_read));
    }

    /// The slots of those of a device's `pages` that are held.
    pub fn slots_of(&self, pages: Range<u64>) -> Vec<Range<u64>> {
        let mut slots = Vec::new();
        Span::cover(0, pages)
            .filter_map(|span| self.tier.held(span))
            .for_each(|held| self.slots.find(held, &mut slots));
        slots
    }

    pub fn bars(&self, ctx: &Context<'_>, chain: Chain) -> bool {
        self.admission.bars(ctx.chains().activity_name(chain))
    }

    /// Says whether some of memory's pages are to be kept out when it evicts them.
    #[inline]
    pub fn set_barred(&mut self, pages: Pages, is_barred: bool) {
        if is_barred && self.barred.len() <= pages.chunk as usize {
            self.barred.resize(pages.chunk as usize + 1, 0);
        }
        if let Some(barred) = self.barred.get_mut(pages.chunk as usize) {
            *barred = if is_barred { *barred | pages.mask } else { *barred & !pages.mask };
        }
    }

    /// Takes those that it wants of the pages that memory has evicted.
    pub fn offer(&mut self, now: Time, (span, chunk): Gone) {
        let candidates = Span { mask: span.mask & !self.barred.get(chunk as usize).copied().unwrap_or(0), ..span };
        let admitted = candidates.runs().filter(|pages| {
            let (object, bytes) = (span.key.object, length(pages) * self.page_bytes);
            self.admission.admits_offer(&super::Offer {
                now,
                object,
                pages: pages.clone(),
                bytes,
                hits: None,
                hint: None,
            })
        });
        let mask = admitted.map(|pages| Span::within(span.key, &pages).mask).sum::<u16>();
        self.rejected_pages += u64::from((span.mask & !mask).count_ones());
        self.store(Span { mask, ..span });
    }

    /// Gives a slot to each page that has none, to be written by the next of the `send_` calls.
    pub fn store(&mut self, mut span: Span) {
        for pages in self.slots.reclaim_for(span.mask.count_ones().into()).into_iter().flatten() {
            self.tier.has_filled = true;
            let gone = self.tier.remove(self.tier.span_of(pages));
            gone.into_iter().for_each(|gone| self.release(gone));
        }
        while span.mask != 0 {
            let run = self.tier.first_run(span);
            span.mask &= !run.span.mask;
            let mut kept = Pages {
                chunk: self.tier.access(run, &mut self.evicted),
                mask: if run.is_held { 0 } else { run.span.mask },
            };
            if !self.evicted.is_empty()
                && let Some((chunk, _)) = self.tier.prefetch_victims()
            {
                self.slots.prefetch(chunk);
            }
            for index in 0..self.evicted.len() {
                let (gone, chunk) = self.evicted[index];
                let never_stored = if chunk == kept.chunk { gone.mask & kept.mask } else { 0 };
                kept.mask &= !never_stored;
                self.write_out_dirty(Span { mask: never_stored, ..gone });
                self.release((Span { mask: gone.mask & !never_stored, ..gone }, chunk));
            }
            self.evicted.clear();
            self.slots.assign(kept, &mut self.to_write);
        }
    }

    fn write_out_dirty(&mut self, span: Span) {
        if self.dirty.has_dirty_pages() {
            span.runs().for_each(|pages| self.dirty.write_now(span.key.object, pages));
        }
    }

    fn release(&mut self, (span, chunk): Gone) {
        if self.dirty.has_dirty_pages() {
            let mask = span.mask & !self.dirty.clean_part(span).mask;
            self.slots.find(Pages { chunk, mask }, &mut self.to_rescue);
            self.write_out_dirty(span);
        }
        self.slots.release(Pages { chunk, mask: span.mask });
    }

    pub fn request(&self, op: Op, slots: &Range<u64>, chain: Chain) -> Request {
        Request::new(op, slots.start * self.page_bytes, length(slots) * self.page_bytes, chain)
    }

    pub fn send_pending_if_long(&mut self, ctx: &mut Context<'_>, id: RequestId, request: &Request) {
        if self.to_read.len() + self.to_write.len() >= MAX_PENDING {
            self.send_pending(ctx, id, request);
        }
    }

    /// Sends the I/O that serving `request` has called for. The request waits for the reads.
    #[inline]
    pub fn send_pending(&mut self, ctx: &mut Context<'_>, id: RequestId, request: &Request) {
        self.send_reads(ctx, id, request.chain);
        for slots in &self.to_write {
            let write = self.request(Op::Write, slots, ctx.because(request.chain, self.cause));
            self.admitted_bytes += if ctx.counts(write.chain) { write.length } else { 0 };
            if self.backlog_bytes < MAX_BACKLOG_BYTES {
                self.backlog_bytes += write.length;
                ctx.send(self.port, write.with(Flags::BACKGROUND), Topic::FlashWrite.reply());
            } else {
                ctx.send(self.port, write, Reply::PartOf(id));
            }
        }
        self.to_write.clear();
        self.rejected_bytes +=
            std::mem::take(&mut self.rejected_pages) * self.page_bytes * u64::from(ctx.counts(request.chain));
    }

    /// As [`Flash::send_pending`], when what was stored is the data of `write` itself.
    pub fn send_own_data(&mut self, ctx: &mut Context<'_>, id: RequestId, write: &Request) {
        self.send_reads(ctx, id, write.chain);
        for slots in &self.to_write {
            let part = self.request(Op::Write, slots, write.chain).with(write.flags);
            self.admitted_bytes += if ctx.counts(part.chain) { part.length } else { 0 };
            ctx.send(self.port, part, Reply::PartOf(id));
        }
        self.to_write.clear();
    }

    #[inline]
    fn send_reads(&mut self, ctx: &mut Context<'_>, id: RequestId, chain: Chain) {
        for slots in self.to_read.iter().chain(&self.to_rescue) {
            ctx.send(self.port, self.request(Op::Read, slots, chain), Reply::PartOf(id));
        }
        self.to_read.clear();
        self.to_rescue.clear();
    }

    pub fn on_written(&mut self, bytes: u64) {
        self.backlog_bytes -= bytes;
    }

    /// Returns how many of the pages were held.
    pub fn remove_range(&mut self, object: u64, pages: Range<u64>) -> u64 {
        self.tier.remove_range(object, pages, |(span, chunk)| self.slots.release(Pages { chunk, mask: span.mask }))
    }

    pub fn drop_clean_pages(&mut self) {
        for span in self.tier.spans() {
            self.remove(self.dirty.clean_part(span));
        }
    }

    pub fn audit(&self) -> Result<(), String> {
        self.tier.audit().and_then(|()| self.dirty.audit()).and_then(|()| self.slots.audit(self.tier.held_pages))
    }
}
