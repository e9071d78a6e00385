//! Turns the array's requests into those of its disks.

use std::ops::Range;

use rustc_hash::FxHashMap;
use slab::Slab;
use smallvec::SmallVec;
use stacksim_core::{
    Cause, Chain, Completion, Context, Control, Findings, Layer, Op, Port, Reply, Request, RequestId, Status, Time,
    config::Site,
};

use super::{
    Raid,
    layout::{Band, Layout},
    parity::{self, Method},
    rebuild::{REBUILD_TAG, Rebuild},
};
use crate::shared::{Unit, length, overlap};

const FAILURE_TIMER: u64 = 0;

struct Causes {
    mirror: Cause,
    parity: Cause,
    reconstruction: Cause,
    rebuild: Cause,
}

/// A write of one band and its parity.
struct Update {
    id: RequestId,
    request: Request,
    band: Band,
    has_started: bool,
    is_writing: bool,
    pending: usize,
    status: Status,
}

struct MirrorRead {
    id: RequestId,
    disk: usize,
}

pub(super) struct Array {
    config: Raid,
    layout: Layout,
    ports: Vec<Port>,
    causes: Causes,
    rebuild: Option<Rebuild>,
    spare: Option<Port>,
    updates: Slab<Update>,
    /// In order of arrival. Those that share bytes take turns.
    updates_by_stripe: FxHashMap<u64, SmallVec<[usize; 2]>>,
    mirror_reads: Slab<MirrorRead>,
    /// By disk, its mirror reads in flight and where the last one ended.
    readers: Vec<(u32, u64)>,
    controls: Vec<(RequestId, Control)>,
    has_begun: bool,
    /// A failure after that would only lengthen the settling.
    has_workload_ended: bool,
    updates_by_method: [u64; 3],
    degraded_reads: u64,
}

fn piece(request: &Request, op: Op, bytes: &Range<u64>, chain: Chain) -> Request {
    Request::new(op, bytes.start, length(bytes), chain).with(request.flags)
}

impl Array {
    pub fn new(config: &Raid, layout: Layout, site: &mut Site<'_>) -> Self {
        let [mirror, parity, reconstruction, rebuild] =
            ["mirror", "parity", "reconstruction", "rebuild"].map(|name| site.cause(name));
        Self {
            config: config.clone(),
            layout,
            ports: site.children().iter().map(|child| child.0).collect(),
            causes: Causes { mirror, parity, reconstruction, rebuild },
            rebuild: None,
            spare: site.side("spare").map(|side| side.0),
            updates: Slab::new(),
            updates_by_stripe: FxHashMap::default(),
            mirror_reads: Slab::new(),
            readers: vec![(0, 0); layout.disks],
            controls: Vec::new(),
            has_begun: false,
            has_workload_ended: false,
            updates_by_method: [0; 3],
            degraded_reads: 0,
        }
    }

    fn begin(&mut self, ctx: &mut Context<'_>) {
        let Some(start) = ctx.start().filter(|_| !self.has_begun) else { return };
        (self.has_begun, self.config.fail_at) = (true, start + self.config.fail_at);
        if self.config.fail_at > ctx.now() {
            ctx.set_timer(self.config.fail_at, FAILURE_TIMER);
        } else {
            self.fail_disks(ctx);
        }
    }

    fn fail_disks(&mut self, ctx: &mut Context<'_>) {
        self.config.failed_disks.iter().for_each(|&disk| ctx.fail(self.ports[disk as usize]));
        let first = self.config.failed_disks.first().zip(self.spare);
        self.rebuild = first
            .map(|(&disk, spare)| Rebuild::new(&self.config, disk as usize, spare, self.causes.rebuild, ctx.now()));
        if let Some(rebuild) = &mut self.rebuild {
            rebuild.advance(ctx, &self.layout, &self.ports);
        }
    }

    fn continue_rebuild(&mut self, ctx: &mut Context<'_>, completion: Option<Completion>) {
        if let Some(rebuild) = &mut self.rebuild {
            rebuild.note(completion);
            rebuild.advance(ctx, &self.layout, &self.ports);
        }
    }

    /// What serves a disk's bytes up to `end`, if anything does.
    #[inline]
    fn port(&self, ctx: &Context<'_>, disk: usize, end: u64) -> Option<Port> {
        let rebuilt = self.rebuild.as_ref().filter(|rebuild| rebuild.disk == disk && end <= rebuild.written_bytes);
        Some(rebuilt.map_or(self.ports[disk], |rebuild| rebuild.spare)).filter(|&port| !ctx.has_failed(port))
    }

    fn column_port(&self, ctx: &Context<'_>, band: &Band, column: usize) -> Option<Port> {
        self.port(ctx, self.layout.disks_of(band.stripe, column).start, band.bytes.end)
    }

    /// Says whether the data can be had.
    fn read(&mut self, ctx: &mut Context<'_>, id: RequestId, request: &Request, band: &Band) -> bool {
        let (copies, read) = (
            self.layout.disks_of(band.stripe, band.columns.start),
            piece(request, Op::Read, &band.bytes, request.chain),
        );
        // A mirror keeps a sequential run on its disk, and otherwise takes the least busy.
        let alive = copies.clone().filter_map(|disk| Some((disk, self.port(ctx, disk, read.end())?)));
        match alive.min_by_key(|&(disk, _)| (self.readers[disk].1 != read.offset, self.readers[disk].0)) {
            Some((_, port)) if self.layout.copies == 1 => ctx.send(port, read, Reply::PartOf(id)),
            Some((disk, port)) => {
                ctx.hold(id);
                self.readers[disk] = (self.readers[disk].0 + 1, read.end());
                ctx.send(port, read, Reply::Tag(self.mirror_reads.insert(MirrorRead { id, disk }) as u64));
            }
            None => {
                let (survivors, needed) = (
                    (0..self.layout.disks).filter_map(|column| self.column_port(ctx, band, column)),
                    self.layout.data_columns,
                );
                let sources: Vec<_> = survivors.take(needed).collect();
                if self.layout.parity_columns == 0 || sources.len() < needed {
                    return false;
                }
                let read =
                    piece(request, Op::Read, &band.bytes, ctx.because(request.chain, self.causes.reconstruction));
                sources.into_iter().for_each(|port| ctx.send(port, read, Reply::PartOf(id)));
                self.degraded_reads += u64::from(ctx.counts(request.chain));
            }
        }
        true
    }

    /// Says whether any disk took it.
    fn write_copies(&mut self, ctx: &mut Context<'_>, id: RequestId, request: &Request, band: &Band) -> bool {
        let mut copies = 0;
        for disk in self.layout.disks_of(band.stripe, band.columns.start) {
            let Some(port) = self.port(ctx, disk, band.bytes.end) else { continue };
            let chain = if copies == 0 { request.chain } else { ctx.because(request.chain, self.causes.mirror) };
            ctx.send(port, piece(request, Op::Write, &band.bytes, chain), Reply::PartOf(id));
            copies += 1;
        }
        copies > 0
    }

    /// Says whether enough of the stripe is left to hold it.
    fn queue_update(&mut self, ctx: &mut Context<'_>, id: RequestId, request: &Request, band: Band) -> bool {
        if (0..self.layout.disks).filter_map(|column| self.column_port(ctx, &band, column)).count()
            < self.layout.data_columns
        {
            return false;
        }
        ctx.hold(id);
        let stripe = band.stripe;
        let update = self.updates.insert(Update {
            id,
            request: *request,
            band,
            has_started: false,
            is_writing: false,
            pending: 0,
            status: Status::Ok,
        });
        let queue = self.updates_by_stripe.entry(stripe).or_default();
        queue.push(update);
        let place = queue.len() - 1;
        self.start_if_first(ctx, stripe, place);
        true
    }

    fn start_if_first(&mut self, ctx: &mut Context<'_>, stripe: u64, place: usize) {
        let queue = &self.updates_by_stripe[&stripe];
        let (index, Update { request, band, has_started, .. }) = (queue[place], &self.updates[queue[place]]);
        if *has_started
            || queue[..place].iter().any(|&earlier| !overlap(&self.updates[earlier].band.bytes, &band.bytes).is_empty())
        {
            return;
        }
        let (method, columns) =
            parity::plan(&self.layout, &band.columns, |column| self.column_port(ctx, band, column).is_some());
        self.updates_by_method[method as usize] += u64::from(ctx.counts(request.chain));
        let read = piece(request, Op::Read, &band.bytes, ctx.because(request.chain, self.causes.parity));
        for &column in &columns {
            ctx.send(
                self.column_port(ctx, band, column).expect("only survivors are read"),
                read,
                Reply::Tag(index as u64),
            );
        }
        (self.updates[index].has_started, self.updates[index].pending) = (true, columns.len());
        if columns.is_empty() {
            self.write_update(ctx, index);
        }
    }

    fn write_update(&mut self, ctx: &mut Context<'_>, index: usize) {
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
            ctx.send(port, piece(request, Op::Write, &band.bytes, chain), Reply::Tag(index as u64));
            pending += 1;
        }
        (self.updates[index].is_writing, self.updates[index].pending) = (true, pending);
    }

    fn continue_update(&mut self, ctx: &mut Context<'_>, index: usize, status: Status) {
        let update = &mut self.updates[index];
        (update.pending, update.status) = (update.pending - 1, update.status.max(status));
        if update.pending > 0 {
            return;
        } else if !update.is_writing {
            ctx.note_wait(update.id);
            return self.write_update(ctx, index);
        }
        let Update { id, band, status, .. } = self.updates.remove(index);
        ctx.release(id, status);
        let mut queue = self.updates_by_stripe.remove(&band.stripe).unwrap_or_default();
        queue.retain(|other| *other != index);
        // Updates beyond these most likely wait for one of them, and get their turn as the queue moves up.
        let candidates = queue.len().min(64);
        self.updates_by_stripe.extend((!queue.is_empty()).then_some((band.stripe, queue)));
        (0..candidates).for_each(|place| self.start_if_first(ctx, band.stripe, place));
    }

    fn send_to_all(&self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        for port in self.ports.iter().copied().chain(self.rebuild.as_ref().map(|rebuild| rebuild.spare)) {
            if !ctx.has_failed(port) {
                ctx.send(port, request, Reply::PartOf(id));
            }
        }
    }

    fn end_controls_if_idle(&mut self, ctx: &mut Context<'_>) {
        if self.updates.is_empty() {
            let is_rebuilding = self.rebuild.as_ref().is_some_and(Rebuild::is_running);
            self.controls
                .extract_if(.., |(_, control)| !is_rebuilding || *control != Control::Settle)
                .for_each(|(id, _)| ctx.complete(id));
        }
    }
}

impl Layer for Array {
    fn on_request(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        self.begin(ctx);
        let (layout, range) = (self.layout, request.offset..request.end());
        let is_served = match request.op {
            Op::Read => layout.pieces(range).all(|band| self.read(ctx, id, &request, &band)),
            Op::Write if layout.parity_columns == 0 => {
                layout.pieces(range).all(|band| self.write_copies(ctx, id, &request, &band))
            }
            Op::Write => layout.bands(range).all(|band| self.queue_update(ctx, id, &request, band)),
            Op::Discard if layout.data_columns > 1 => {
                let stripes =
                    Unit::new(layout.chunk_bytes * layout.data_columns as u64).covered(request.offset, request.length);
                if !stripes.is_empty() {
                    self.send_to_all(
                        ctx,
                        id,
                        piece(
                            &request,
                            Op::Discard,
                            &(stripes.start * layout.chunk_bytes..stripes.end * layout.chunk_bytes),
                            request.chain,
                        ),
                    );
                }
                true
            }
            _ => {
                self.send_to_all(ctx, id, request);
                true
            }
        };
        ctx.complete_with(id, if is_served { Status::Ok } else { Status::IoError });
    }

    /// A tag other than the rebuild's is the index of an [`Update`], or at the mirrored levels of a [`MirrorRead`].
    fn on_completion(&mut self, ctx: &mut Context<'_>, completion: Completion) {
        if completion.tag == REBUILD_TAG {
            self.continue_rebuild(ctx, Some(completion));
        } else if self.layout.parity_columns > 0 {
            self.continue_update(ctx, completion.tag as usize, completion.status);
        } else {
            let MirrorRead { id, disk } = self.mirror_reads.remove(completion.tag as usize);
            self.readers[disk].0 -= 1;
            ctx.release(id, completion.status);
        }
        self.end_controls_if_idle(ctx);
    }

    fn on_timer(&mut self, ctx: &mut Context<'_>, tag: u64) {
        if tag == REBUILD_TAG {
            self.continue_rebuild(ctx, None)
        } else if !self.has_workload_ended {
            self.fail_disks(ctx)
        }
        self.end_controls_if_idle(ctx);
    }

    fn on_control(&mut self, ctx: &mut Context<'_>, id: RequestId, control: Control) {
        self.controls.push((id, control));
        self.end_controls_if_idle(ctx);
    }

    fn end_workload(&mut self, _: Time) {
        self.has_workload_ended = true;
    }

    fn gauges(&self, record: &mut dyn FnMut(&'static str, f64)) {
        if self.spare.is_some() {
            record(
                "rebuilt_share",
                self.rebuild.as_ref().map_or(0, |rebuild| rebuild.written_bytes) as f64 / self.layout.disk_bytes as f64,
            );
        }
    }

    fn report(&self, findings: &mut Findings<'_>) {
        for (name, method) in [
            ("full_stripe_writes", Method::FullStripe),
            ("read_modify_writes", Method::ReadModifyWrite),
            ("reconstruct_writes", Method::ReconstructWrite),
        ] {
            findings.add(name, self.updates_by_method[method as usize]);
        }
        findings.add("degraded_reads", self.degraded_reads);
        let rebuild_time = self.rebuild.as_ref().and_then(|rebuild| Some(rebuild.ended? - rebuild.began));
        findings.largest("rebuild_s", rebuild_time.map(|time| findings.at_full_size(time.s())));
        let (layer, workload_end) = (findings.layer, findings.measured_from + findings.elapsed);
        if !self.config.failed_disks.is_empty() && self.config.fail_at > workload_end {
            findings.warn(format!("The workload ended before {layer}'s `fail_at`, so no request met a failed disk."));
        }
        match &self.rebuild {
            Some(rebuild) if rebuild.is_abandoned => findings.warn(format!("{layer} lost too many disks to be rebuilt.")),
            Some(rebuild) if rebuild.ended > Some(workload_end) => findings.warn(format!(
                "The workload ended before {layer} was rebuilt, so the rest of the rebuild had the disks to itself. Run for longer, or set a smaller `disk_size`."
            )),
            _ => {}
        }
    }
}
