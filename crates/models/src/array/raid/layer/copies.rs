//! Writes at the levels without parity. One copy that is written is enough.

use stacksim_core::{Context, Op, Reply, Request, RequestId, Status};

use super::{Array, Band, Topic, piece};

pub(super) struct Copies {
    id: RequestId,
    pending: usize,
    errors: u64,
    is_written: bool,
}

impl Array {
    /// Says whether any disk took it.
    pub(super) fn write_copies(
        &mut self,
        ctx: &mut Context<'_>,
        id: RequestId,
        request: &Request,
        band: &Band,
    ) -> bool {
        let (tag, mut pending) = (Topic::Copies(self.copies.vacant_key()).tag(), 0);
        for disk in self.layout.disks_of(band.stripe, band.columns.start) {
            let Some(port) = self.port(ctx, disk, band.bytes.end) else { continue };
            let chain = if pending == 0 { request.chain } else { ctx.because(request.chain, self.causes.mirror) };
            ctx.send(port, piece(request, Op::Write, &band.bytes, chain), Reply::Tag(tag));
            pending += 1;
        }
        if pending > 0 {
            ctx.hold(id);
            self.copies.insert(Copies { id, pending, errors: 0, is_written: false });
        }
        pending > 0
    }

    pub(super) fn continue_copies(&mut self, ctx: &mut Context<'_>, index: usize, status: Status) {
        let copies = &mut self.copies[index];
        copies.pending -= 1;
        copies.errors += u64::from(status != Status::Ok);
        copies.is_written |= status == Status::Ok;
        if copies.pending == 0 {
            let Copies { id, errors, is_written, .. } = self.copies.remove(index);
            self.recovered_errors += if is_written && ctx.is_measuring() { errors } else { 0 };
            ctx.release(id, if is_written { Status::Ok } else { status });
        }
    }
}
