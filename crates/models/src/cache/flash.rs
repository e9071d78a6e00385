//! A cache's second tier: clean pages on a device of their own, each in whichever slot was free.

use std::ops::Range;

use stacksim_core::{
    Cause, Context, Flags, Op, Port, Reply, Request, RequestId,
    config::{ConfigError, Site, require},
};

use super::{
    Cache, FlashHit, MAX_PAGES, Pages,
    directory::{CHUNK_PAGES, Span},
    tier::{Gone, Run, Tier},
};
use crate::shared::{length, push_merged};

/// The tag of the writes that no request waits for.
pub(super) const FLASH_TAG: u64 = u64::MAX;

/// Evicted pages stay in memory until they are written. Beyond this much, the request that evicts them waits. An estimate.
const MAX_BACKLOG_BYTES: u64 = 64 << 20;

/// A long request sends its flash I/O in batches of this many pieces.
const MAX_PENDING: usize = 256;

const NO_SLOT: u32 = u32::MAX;

/// Where each page lies, and which slots are free.
struct Slots {
    /// By the tier's chunk number.
    by_chunk: Vec<[u32; CHUNK_PAGES as usize]>,
    /// The last are used first, so that an evicted run's slots go to the run that evicts it.
    free: Vec<Range<u64>>,
}

impl Slots {
    fn release(&mut self, (span, chunk): Gone) {
        for place in (Pages { chunk, mask: span.mask }).places() {
            let slot = std::mem::replace(&mut self.by_chunk[chunk as usize][place], NO_SLOT);
            if slot != NO_SLOT {
                push_merged(&mut self.free, slot.into()..u64::from(slot) + 1);
            }
        }
    }

    fn take(&mut self) -> Option<u64> {
        let slot = self.free.last_mut()?.next();
        self.free.pop_if(|slots| slots.is_empty());
        slot
    }
}

pub(super) struct Flash {
    pub tier: Tier,
    pub keeps_hits: bool,
    pub admitted_bytes: u64,
    slots: Slots,
    port: Port,
    page_bytes: u64,
    cause: Cause,
    backlog_bytes: u64,
    /// The slots that the request in hand has yet to read and write.
    to_read: Vec<Range<u64>>,
    to_write: Vec<Range<u64>>,
    evicted: Vec<Gone>,
}

impl Flash {
    pub fn new(config: &Cache, site: &mut Site<'_>) -> Result<Option<Self>, ConfigError> {
        let side = site.side("flash");
        let pages = side.and_then(|(_, shape)| shape.capacity_bytes).unwrap_or(0) / config.page.0;
        let policy = site.policy("flash_policy", &config.flash_policy, pages)?;
        let Some((port, _)) = side else { return Ok(None) };
        require(pages > 0, "flash", "its device needs a `capacity` of at least one page")?;
        require(
            pages <= MAX_PAGES,
            "flash",
            format!("its device holds more than {MAX_PAGES} pages: use a larger `page`"),
        )?;
        Ok(Some(Self {
            tier: Tier::new(policy, pages),
            keeps_hits: config.flash_hit == FlashHit::Keep || config.pages() == 0,
            admitted_bytes: 0,
            slots: Slots { by_chunk: Vec::new(), free: Vec::from([0..pages; 1]) },
            port,
            page_bytes: config.page.0,
            cause: site.cause("fill"),
            backlog_bytes: 0,
            to_read: Vec::new(),
            to_write: Vec::new(),
            evicted: Vec::new(),
        }))
    }

    pub fn read_and_keep(&mut self, held: Run) {
        self.read(held, u16::MAX);
        self.tier.access(held, &mut self.evicted);
    }

    /// Gives up a run of pages, and reads those of them that are in `wanted`.
    pub fn take_out(&mut self, held: Run, wanted: u16) {
        self.read(held, wanted);
        self.tier.remove(held.span).into_iter().for_each(|gone| self.slots.release(gone));
    }

    fn read(&mut self, held: Run, wanted: u16) {
        let Some(chunk) = held.chunk else { return };
        for place in (Pages { chunk, mask: held.span.mask & wanted }).places() {
            let slot = u64::from(self.slots.by_chunk[chunk as usize][place]);
            push_merged(&mut self.to_read, slot..slot + 1);
        }
    }

    /// Takes pages that memory has evicted.
    pub fn admit(&mut self, mut span: Span) {
        while span.mask != 0 {
            let run = self.tier.first_run(span);
            span.mask &= !run.span.mask;
            let mut kept = Pages {
                chunk: self.tier.access(run, &mut self.evicted),
                mask: if run.is_held { 0 } else { run.span.mask },
            };
            if self.slots.by_chunk.len() <= kept.chunk as usize {
                self.slots.by_chunk.resize(kept.chunk as usize + 1, [NO_SLOT; CHUNK_PAGES as usize]);
            }
            for gone in self.evicted.drain(..) {
                kept.mask &= if gone.1 == kept.chunk { !gone.0.mask } else { u16::MAX };
                self.slots.release(gone);
            }
            for place in kept.places() {
                let slot = self.slots.take().expect("the tier holds no more pages than there are slots");
                self.slots.by_chunk[kept.chunk as usize][place] = slot as u32;
                push_merged(&mut self.to_write, slot..slot + 1);
            }
        }
    }

    pub fn send_pending_if_long(&mut self, ctx: &mut Context<'_>, id: RequestId, request: &Request) {
        if self.to_read.len() + self.to_write.len() >= MAX_PENDING {
            self.send_pending(ctx, id, request);
        }
    }

    /// Sends the I/O that serving `request` has called for. The request waits for the reads.
    #[inline]
    pub fn send_pending(&mut self, ctx: &mut Context<'_>, id: RequestId, request: &Request) {
        let page_bytes = self.page_bytes;
        let for_slots = |op, slots: Range<u64>, chain| {
            Request::new(op, slots.start * page_bytes, length(&slots) * page_bytes, chain)
        };
        for slots in self.to_read.drain(..) {
            ctx.send(self.port, for_slots(Op::Read, slots, request.chain), Reply::PartOf(id));
        }
        for slots in self.to_write.drain(..) {
            let write = for_slots(Op::Write, slots, ctx.because(request.chain, self.cause));
            self.admitted_bytes += if ctx.counts(write.chain) { write.length } else { 0 };
            if self.backlog_bytes < MAX_BACKLOG_BYTES {
                self.backlog_bytes += write.length;
                ctx.send(self.port, write.with(Flags::BACKGROUND), Reply::Tag(FLASH_TAG));
            } else {
                ctx.send(self.port, write, Reply::PartOf(id));
            }
        }
    }

    pub fn on_written(&mut self, bytes: u64) {
        self.backlog_bytes -= bytes;
    }

    /// Returns how many of the pages were held.
    pub fn remove_range(&mut self, object: u64, pages: Range<u64>) -> u64 {
        self.tier.remove_range(object, pages, |gone| self.slots.release(gone))
    }

    pub fn clear(&mut self) {
        self.tier
            .spans()
            .into_iter()
            .filter_map(|span| self.tier.remove(span))
            .for_each(|gone| self.slots.release(gone));
    }

    /// Every slot is free or holds one page.
    pub fn audit(&self) -> Result<(), String> {
        self.tier.audit()?;
        let mut slots: Vec<_> = self
            .slots
            .by_chunk
            .iter()
            .flatten()
            .filter(|&&slot| slot != NO_SLOT)
            .map(|&slot| u64::from(slot))
            .collect();
        let used = slots.len() as u64;
        slots.extend(self.slots.free.iter().cloned().flatten());
        slots.sort_unstable();
        let is_sound = used == self.tier.held_pages && slots.into_iter().eq(0..self.tier.capacity_pages);
        if is_sound {
            Ok(())
        } else {
            Err(format!("{} pages lie in {used} flash slots, or slots are lost", self.tier.held_pages))
        }
    }
}
