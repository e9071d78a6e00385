//! Turns the array's requests into those of its disks.

mod copies;
mod reads;
mod runs;
mod updates;

use std::{collections::VecDeque, ops::Range};

use copies::Copies;
use reads::Read;
use runs::Runs;
use rustc_hash::FxHashMap;
use slab::Slab;
use stacksim_core::{
    Cause, Chain, Completion, Context, Control, Findings, Layer, Op, Port, Reply, Request, RequestId, Status, Time,
    config::Site,
};
use updates::Update;

use super::{
    Raid, Topic,
    layout::{Band, Layout},
    parity::Method,
    rebuild::Rebuild,
    stripe_cache::StripeCache,
};
use crate::shared::{Unit, length};

struct Causes {
    mirror: Cause,
    parity: Cause,
    reconstruction: Cause,
    rebuild: Cause,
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
    updates_by_stripe: FxHashMap<u64, VecDeque<usize>>,
    runs: Runs,
    stripe_cache: StripeCache,
    copies: Slab<Copies>,
    reads: Slab<Read>,
    /// By disk, its reads in flight and where the last one ended.
    readers: Vec<(u32, u64)>,
    controls: Vec<(RequestId, Control)>,
    has_begun: bool,
    /// A failure after that would only lengthen the settling.
    has_workload_ended: bool,
    updates_by_method: [u64; 3],
    degraded_reads: u64,
    recovered_errors: u64,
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
            runs: Runs::default(),
            stripe_cache: StripeCache::new(layout.disks, config.stripe_cache_size),
            copies: Slab::new(),
            reads: Slab::new(),
            readers: vec![(0, 0); layout.disks],
            controls: Vec::new(),
            has_begun: false,
            has_workload_ended: false,
            updates_by_method: [0; 3],
            degraded_reads: 0,
            recovered_errors: 0,
        }
    }

    fn begin(&mut self, ctx: &mut Context<'_>) {
        let Some(start) = ctx.start().filter(|_| !self.has_begun) else { return };
        (self.has_begun, self.config.fail_at) = (true, start + self.config.fail_at);
        if self.config.fail_at > ctx.now() {
            ctx.set_timer(self.config.fail_at, Topic::Failure.tag());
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

    fn send_to_all(&self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        for port in self.ports.iter().copied().chain(self.rebuild.as_ref().map(|rebuild| rebuild.spare)) {
            if !ctx.has_failed(port) {
                ctx.send(port, request, Reply::PartOf(id));
            }
        }
    }

    fn end_controls_if_idle(&mut self, ctx: &mut Context<'_>) {
        if self.updates.is_empty() && self.runs.is_empty() {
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
            Op::Write => {
                self.gather(ctx, id, request);
                true
            }
            Op::Discard if layout.data_columns > 1 => {
                let stripes = Unit::new(layout.stripe_bytes()).covered(request.offset, request.length);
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

    fn on_completion(&mut self, ctx: &mut Context<'_>, completion: Completion) {
        match Topic::of(completion.tag) {
            Topic::Read(index) => self.continue_read(ctx, index, completion.status),
            Topic::Copies(index) => self.continue_copies(ctx, index, completion.status),
            Topic::Update(index) => self.continue_update(ctx, index, completion.status),
            _ => self.continue_rebuild(ctx, Some(completion)),
        }
        self.end_controls_if_idle(ctx);
    }

    fn on_timer(&mut self, ctx: &mut Context<'_>, tag: u64) {
        match Topic::of(tag) {
            Topic::Rebuild => self.continue_rebuild(ctx, None),
            Topic::Run(index) => self.end_run_if_idle(ctx, index),
            _ if self.has_workload_ended => {}
            _ => self.fail_disks(ctx),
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
        findings.add_unscaled("recovered_errors", self.recovered_errors);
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
