//! Keeps a block device's writes on flash, and copies them down later.

use slab::Slab;
use stacksim_core::{Cause, Completion, Context, Flags, Op, Request, RequestId, config::Site};

use super::{Topic, directory::Span, dirty::Write, flash::Flash, lower::Lower};
use crate::shared::length;

/// bcache's limit on copies in flight.
const MAX_COPIES: u64 = 64;

pub(super) struct FlashWriteBack {
    copies: Slab<Write>,
    window: usize,
    cause: Cause,
    pub bypassed_writes: u64,
}

impl FlashWriteBack {
    pub fn new(site: &mut Site<'_>) -> Self {
        let window = site.children()[0].1.queue_depth.clamp(1, MAX_COPIES) as usize;
        Self { copies: Slab::new(), window, cause: site.cause("write-back"), bypassed_writes: 0 }
    }

    /// As in bcache, a write goes past a tier that is too dirty, unless it meets dirty data.
    pub fn takes(flash: &Flash, lower: &Lower, write: &Request) -> bool {
        let pages = lower.pages_touched(write);
        flash.dirty.unwritten_pages() + length(&pages) <= flash.dirty.limit_pages || flash.dirty.has_any_of(0, &pages)
    }

    pub fn absorb(&mut self, ctx: &mut Context<'_>, flash: &mut Flash, lower: &Lower, id: RequestId, write: &Request) {
        let pages = lower.pages_touched(write);
        // The old versions go first, so that making room cannot take one of them for worth saving.
        flash.remove_range(0, pages.clone());
        flash.dirty.remove(0, pages.clone());
        for span in Span::cover(0, pages) {
            span.runs().for_each(|pages| flash.dirty.add(0, pages, write.chain, ctx.now()));
            flash.store(span);
        }
        flash.send_own_data(ctx, id, write);
        ctx.complete(id);
    }

    /// Starts the copies that are called for.
    pub fn advance(&mut self, ctx: &mut Context<'_>, flash: &mut Flash) {
        while self.copies.len() < self.window
            && let Some(mut write) = flash.dirty.next_write(ctx.now(), false)
        {
            write.chain = ctx.because(write.chain, self.cause);
            let slots = flash.slots_of(write.pages.clone());
            let reads = slots.iter().map(|slots| flash.request(Op::Read, slots, write.chain).with(Flags::BACKGROUND));
            ctx.send_all(reads.map(|read| (flash.port, read)), Topic::Copy(self.copies.vacant_key()).reply());
            self.copies.insert(write);
        }
    }

    pub fn on_completion(
        &mut self,
        ctx: &mut Context<'_>,
        flash: &mut Flash,
        lower: &Lower,
        copy: usize,
        completion: Completion,
    ) {
        if completion.request.op != Op::Write {
            let write = lower.request(Op::Write, 0, &self.copies[copy].pages, self.copies[copy].chain);
            return ctx.send(lower.port, write.with(Flags::BACKGROUND), Topic::Copy(copy).reply());
        }
        ctx.note_unreported(&completion.request, completion.status);
        let Write { pages, epoch, .. } = self.copies.remove(copy);
        flash.dirty.end_write(0, length(&pages), epoch).into_iter().for_each(|settle| ctx.complete(settle));
        self.advance(ctx, flash);
    }

    pub fn settle(&mut self, ctx: &mut Context<'_>, flash: &mut Flash, id: RequestId) {
        flash.dirty.write_and_wait(0, id).into_iter().for_each(|settle| ctx.complete(settle));
        self.advance(ctx, flash);
    }
}
