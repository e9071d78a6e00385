//! Keeps a block device's writes on flash, and copies them down later.

use slab::Slab;
use stacksim_core::{Cause, Completion, Context, Flags, Op, Reply, Request, RequestId, config::Site};

use super::{directory::Span, dirty::Write, flash::Flash, lower::Lower};
use crate::shared::length;

/// bcache's limit on copies in flight.
const MAX_COPIES: u64 = 64;

/// A copy's tag is its index plus this, which keeps it apart from a fetch's.
const FIRST_TAG: u64 = 1;

struct Copy {
    write: Write,
    reads_left: usize,
}

pub(super) struct FlashWriteBack {
    copies: Slab<Copy>,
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
    pub fn advance(&mut self, ctx: &mut Context<'_>, flash: &mut Flash, lower: &Lower) {
        while self.copies.len() < self.window
            && let Some(mut write) = flash.dirty.next_write(ctx.now(), false)
        {
            write.chain = ctx.because(write.chain, self.cause);
            let (slots, tag) = (flash.slots_of(write.pages.clone()), FIRST_TAG + self.copies.vacant_key() as u64);
            for slots in &slots {
                ctx.send(
                    flash.port,
                    flash.request(Op::Read, slots, write.chain).with(Flags::BACKGROUND),
                    Reply::Tag(tag),
                );
            }
            let copy = self.copies.insert(Copy { write, reads_left: slots.len() });
            self.write_if_read(ctx, lower, copy);
        }
    }

    fn write_if_read(&self, ctx: &mut Context<'_>, lower: &Lower, copy: usize) {
        if let Copy { write, reads_left: 0 } = &self.copies[copy] {
            let request = lower.request(Op::Write, 0, &write.pages, write.chain).with(Flags::BACKGROUND);
            ctx.send(lower.port, request, Reply::Tag(FIRST_TAG + copy as u64));
        }
    }

    pub fn on_completion(&mut self, ctx: &mut Context<'_>, flash: &mut Flash, lower: &Lower, completion: Completion) {
        let copy = (completion.tag - FIRST_TAG) as usize;
        if completion.request.op == Op::Read {
            self.copies[copy].reads_left -= 1;
            return self.write_if_read(ctx, lower, copy);
        }
        ctx.note_unreported(&completion.request, completion.status);
        let Write { pages, epoch, .. } = self.copies.remove(copy).write;
        flash.dirty.end_write(0, length(&pages), epoch).into_iter().for_each(|settle| ctx.complete(settle));
        self.advance(ctx, flash, lower);
    }

    pub fn settle(&mut self, ctx: &mut Context<'_>, flash: &mut Flash, lower: &Lower, id: RequestId) {
        flash.dirty.write_and_wait(0, id).into_iter().for_each(|settle| ctx.complete(settle));
        self.advance(ctx, flash, lower);
    }
}
