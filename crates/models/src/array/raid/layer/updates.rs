//! Writes at the levels with parity: what must be read first, and then the data and the new parity.

use smallvec::SmallVec;
use stacksim_core::{Context, Op, Request, RequestId, Status};

use super::{Array, Band, Topic, piece};
use crate::{array::raid::parity, shared::overlap};

/// Updates further back in a stripe's queue most likely wait for one of these, and get their turn as it moves up.
const MOST_STARTED: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Queued,
    Reading,
    /// A read has failed, so all the other columns are read.
    Recovering,
    Writing,
}

/// A write of one band and its parity.
pub(super) struct Update {
    waiters: SmallVec<[RequestId; 2]>,
    request: Request,
    band: Band,
    run: usize,
    stage: Stage,
    read_columns: Vec<usize>,
    pending: usize,
    /// Those of its present stage.
    errors: usize,
    status: Status,
}

impl Array {
    pub(super) fn queue_update(
        &mut self,
        ctx: &mut Context<'_>,
        waiters: SmallVec<[RequestId; 2]>,
        request: &Request,
        band: Band,
        run: usize,
    ) {
        waiters.iter().for_each(|&id| ctx.hold(id));
        let (stripe, stage, read_columns) = (band.stripe, Stage::Queued, Vec::new());
        let update = Update {
            waiters,
            request: *request,
            band,
            run,
            stage,
            read_columns,
            pending: 0,
            errors: 0,
            status: Status::Ok,
        };
        let queue = self.updates_by_stripe.entry(stripe).or_default();
        queue.push_back(self.updates.insert(update));
        let place = queue.len() - 1;
        if place < MOST_STARTED {
            self.start_if_first(ctx, stripe, place);
        }
    }

    /// How many more columns of a band can be lost, unless too many have been.
    fn spare_columns(&self, ctx: &Context<'_>, band: &Band) -> Option<usize> {
        let survivors = (0..self.layout.disks).filter_map(|column| self.column_port(ctx, band, column));
        survivors.count().checked_sub(self.layout.data_columns)
    }

    fn start_if_first(&mut self, ctx: &mut Context<'_>, stripe: u64, place: usize) {
        let queue = &self.updates_by_stripe[&stripe];
        let (index, Update { request, band, stage, .. }) = (queue[place], &self.updates[queue[place]]);
        let shares_bytes = |&earlier: &usize| !overlap(&self.updates[earlier].band.bytes, &band.bytes).is_empty();
        if *stage != Stage::Queued || queue.range(..place).any(shares_bytes) {
            return;
        }
        let is_cached = |column| self.stripe_cache.holds(self.layout.disks_of(stripe, column).start, &band.bytes);
        let (method, mut columns) =
            parity::plan(&self.layout, &band.columns, |column| self.column_port(ctx, band, column).is_some());
        columns.retain(|&column| !is_cached(column));
        self.updates_by_method[method as usize] += u64::from(ctx.counts(request.chain));
        self.read_columns(ctx, index, columns, Stage::Reading);
    }

    fn read_columns(&mut self, ctx: &mut Context<'_>, index: usize, columns: Vec<usize>, stage: Stage) {
        let (Update { request, band, .. }, mut pending) = (&self.updates[index], 0);
        let read = piece(request, Op::Read, &band.bytes, ctx.because(request.chain, self.causes.parity));
        for &column in &columns {
            let Some(port) = self.column_port(ctx, band, column) else { continue };
            ctx.send(port, read, Topic::Update(index).reply());
            pending += 1;
        }
        let update = &mut self.updates[index];
        (update.stage, update.pending) = (stage, pending);
        update.read_columns.extend(columns);
        if pending == 0 {
            self.write_update(ctx, index);
        }
    }

    fn write_update(&mut self, ctx: &mut Context<'_>, index: usize) {
        self.judge_errors(ctx, index);
        let (Update { request, band, .. }, mut pending) = (&self.updates[index], 0);
        for column in band.columns.clone().chain(self.layout.data_columns..self.layout.disks) {
            // With nothing left to write to, a failed disk gives the error.
            let last_resort = (pending == 0 && column + 1 == self.layout.disks)
                .then(|| self.ports[self.layout.disks_of(band.stripe, column).start]);
            let Some(port) = self.column_port(ctx, band, column).or(last_resort) else { continue };
            let chain = if column < self.layout.data_columns {
                request.chain
            } else {
                ctx.because(request.chain, self.causes.parity)
            };
            ctx.send(port, piece(request, Op::Write, &band.bytes, chain), Topic::Update(index).reply());
            pending += 1;
        }
        (self.updates[index].stage, self.updates[index].pending) = (Stage::Writing, pending);
    }

    /// Parity makes up for as many errors as it has columns left.
    fn judge_errors(&mut self, ctx: &Context<'_>, index: usize) {
        let errors = std::mem::take(&mut self.updates[index].errors);
        if self.spare_columns(ctx, &self.updates[index].band) < Some(errors) {
            self.updates[index].status = Status::IoError;
        } else if ctx.is_measuring() {
            self.recovered_errors += errors as u64;
        }
    }

    pub(super) fn continue_update(&mut self, ctx: &mut Context<'_>, index: usize, status: Status) {
        let update = &mut self.updates[index];
        update.pending -= 1;
        update.errors += usize::from(status == Status::IoError);
        if update.pending > 0 {
            return;
        } else if update.stage == Stage::Writing {
            return self.end_update(ctx, index);
        }
        update.waiters.iter().for_each(|&id| ctx.note_wait(id));
        if update.stage == Stage::Reading && update.errors > 0 {
            let others = (0..self.layout.disks).filter(|column| !update.read_columns.contains(column)).collect();
            return self.read_columns(ctx, index, others, Stage::Recovering);
        }
        self.write_update(ctx, index);
    }

    fn end_update(&mut self, ctx: &mut Context<'_>, index: usize) {
        self.judge_errors(ctx, index);
        let Update { waiters, band, run, read_columns, status, .. } = self.updates.remove(index);
        waiters.into_iter().for_each(|id| ctx.release(id, status));
        let written = band.columns.clone().chain(self.layout.data_columns..self.layout.disks);
        for column in written.chain(read_columns) {
            self.stripe_cache.add(self.layout.disks_of(band.stripe, column).start, band.bytes.clone());
        }
        let mut queue = self.updates_by_stripe.remove(&band.stripe).unwrap_or_default();
        queue.iter().position(|&other| other == index).and_then(|place| queue.remove(place));
        let candidates = queue.len().min(MOST_STARTED);
        self.updates_by_stripe.extend((!queue.is_empty()).then_some((band.stripe, queue)));
        (0..candidates).for_each(|place| self.start_if_first(ctx, band.stripe, place));
        self.end_update_of_run(ctx, run);
    }
}
