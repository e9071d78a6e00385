//! Reads: from one disk, or from the others if that has failed or gives an error.

use smallvec::SmallVec;
use stacksim_core::{Context, Flags, Op, Port, Reply, Request, RequestId, Status};

use super::{Array, Band, Topic, piece};

pub(super) struct Read {
    id: RequestId,
    request: Request,
    band: Band,
    /// The disk that was asked first, until it has answered.
    disk: Option<usize>,
    /// Where the data is written again, once it has been recovered.
    unreadable: Option<Port>,
    /// What has not been asked, and can stand in for a source that fails.
    reserves: SmallVec<[Port; 2]>,
    pending: usize,
    status: Status,
}

impl Array {
    /// Says whether the data can be had.
    pub(super) fn read(&mut self, ctx: &mut Context<'_>, id: RequestId, request: &Request, band: &Band) -> bool {
        let (copies, read) = (
            self.layout.disks_of(band.stripe, band.columns.start),
            piece(request, Op::Read, &band.bytes, request.chain),
        );
        // A mirror keeps a sequential run on its disk, and otherwise takes the least busy.
        let alive = copies.filter_map(|disk| Some((disk, self.port(ctx, disk, read.end())?)));
        let chosen = alive.min_by_key(|&(disk, _)| (self.readers[disk].1 != read.offset, self.readers[disk].0));
        if self.config.level == 0 {
            return chosen.inspect(|&(_, port)| ctx.send(port, read, Reply::PartOf(id))).is_some();
        }
        ctx.hold(id);
        let (disk, reserves) = (chosen.map(|chosen| chosen.0), SmallVec::new());
        let entry = Read {
            id,
            request: read,
            band: band.clone(),
            disk,
            unreadable: None,
            reserves,
            pending: 1,
            status: Status::Ok,
        };
        let index = self.reads.insert(entry);
        match chosen {
            Some((disk, port)) => {
                self.readers[disk] = (self.readers[disk].0 + 1, read.end());
                ctx.send(port, read, Topic::Read(index).reply());
            }
            None => self.reconstruct(ctx, index),
        }
        true
    }

    fn reconstruct(&mut self, ctx: &mut Context<'_>, index: usize) {
        let Read { band, unreadable, request, .. } = &self.reads[index];
        let (disks, needed) = self.layout.sources_of(self.layout.disks_of(band.stripe, band.columns.start).start);
        let sources =
            disks.filter_map(|disk| self.port(ctx, disk, band.bytes.end)).filter(|port| Some(*port) != *unreadable);
        let mut sources: SmallVec<_> = sources.collect();
        if sources.len() < needed {
            return ctx.release(self.reads.remove(index).id, Status::IoError);
        }
        let read = piece(request, Op::Read, &band.bytes, ctx.because(request.chain, self.causes.reconstruction));
        self.degraded_reads += u64::from(ctx.counts(read.chain));
        sources.drain(..needed).for_each(|port| ctx.send(port, read, Topic::Read(index).reply()));
        let entry = &mut self.reads[index];
        (entry.request, entry.reserves, entry.pending) = (read, sources, needed);
    }

    pub(super) fn continue_read(&mut self, ctx: &mut Context<'_>, index: usize, status: Status) {
        if let Some(disk) = self.reads[index].disk.take() {
            self.readers[disk].0 -= 1;
            if status == Status::IoError {
                self.reads[index].unreadable = self.port(ctx, disk, self.reads[index].band.bytes.end);
                ctx.note_wait(self.reads[index].id);
                return self.reconstruct(ctx, index);
            }
        }
        let read = &mut self.reads[index];
        if let Some(port) = (status == Status::IoError).then(|| read.reserves.pop()).flatten() {
            return ctx.send(port, read.request, Topic::Read(index).reply());
        }
        (read.pending, read.status) = (read.pending - 1, read.status.max(status));
        if read.pending > 0 {
            return;
        }
        let Read { id, request, band, unreadable, status, .. } = self.reads.remove(index);
        if let Some(port) = unreadable.filter(|_| status != Status::IoError) {
            // Writing it again has the disk replace the bad sector.
            ctx.send(
                port,
                piece(&request.with(Flags::BACKGROUND), Op::Write, &band.bytes, request.chain),
                Reply::Ignore,
            );
            self.recovered_errors += u64::from(ctx.counts(request.chain));
        }
        ctx.release(id, status);
    }
}
