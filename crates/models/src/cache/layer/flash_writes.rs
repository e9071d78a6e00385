//! Serves a cache whose flash takes the writes.

use stacksim_core::{Context, Op, Reply, Request, RequestId};

use super::{CacheLayer, FlashWriteBack};

impl CacheLayer {
    pub(super) fn serve_with_flash_write_back(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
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
        write_back.advance(ctx, flash);
    }
}
