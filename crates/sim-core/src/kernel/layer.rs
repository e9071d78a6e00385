//! The behaviour of one layer instance.

use crate::{Context, Control, Findings, ObjectId, Port, Request, RequestId, Status, Time};

/// How long before a request [`Layer::prefetch`] hears of it: enough for several dependent accesses to memory.
pub const PREFETCH_AHEAD_REQUESTS: usize = 32;

/// A state machine with four inputs. It acts only through the [`Context`] that it is handed.
pub trait Layer {
    /// A request from above. The layer must call [`Context::complete`] on `id` once, now or later.
    fn on_request(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request);

    /// A short cut for speed, which a layer may offer for a read or write that cannot fail and waits for nothing.
    /// It does what [`Layer::on_request`] would, and returns the processor time. If it declines, it
    /// must have changed nothing.
    fn serve_at_once(&mut self, _ctx: &mut Context<'_>, _request: &Request) -> Option<Time> {
        None
    }

    /// The end of a request or a [step](Context::step) that this layer gave a tag.
    fn on_completion(&mut self, _ctx: &mut Context<'_>, _completion: Completion) {}

    /// A timer that this layer set.
    fn on_timer(&mut self, _ctx: &mut Context<'_>, _tag: u64) {}

    /// An order for every layer. Once this one completes `id`, the kernel passes it to the layers below.
    /// A second order to settle comes only after that.
    fn on_control(&mut self, ctx: &mut Context<'_>, id: RequestId, _control: Control) {
        ctx.complete(id);
    }

    /// The machine of one of this layer's [nodes](crate::Nodes) has stopped, and with it the instances below that ran
    /// there. Their requests end in an I/O error.
    fn on_machine_failure(&mut self, _ctx: &mut Context<'_>, _node: u16) {}

    /// Tells the top layer of a stack of blocks or keys of a request that comes soon, so that it can pull what that will need into
    /// the processor's caches. It must change no result.
    fn prefetch(&mut self, _upcoming: &Request) {}

    /// The warm-up is over: zero whatever [`Layer::report`] counts.
    fn begin_measuring(&mut self) {}

    /// The workload's last request has completed. The order to settle comes once the layers above have settled.
    fn end_workload(&mut self, _now: Time) {}

    /// Reports levels for the timeline, under the same names each time.
    fn gauges(&self, _record: &mut dyn FnMut(&'static str, f64)) {}

    /// A file from before the run is to take its room now, without any I/O. `origin` is the node that owns it.
    fn occupy(&mut self, ctx: &mut Context<'_>, file: ObjectId, origin: u16) {
        ctx.occupy_below(file, origin);
    }

    /// Reports how many times each kind of state that changes slowly has been replaced since the start, under the same
    /// names each time: a cache's pages, or a drive's spare. The long run begins after two such turnovers, and is
    /// measured over whole ones. A layer without this is judged by its traffic and its gauges alone.
    fn turnovers(&self, _now: Time, _record: &mut dyn FnMut(&'static str, f64)) {}

    /// Reports figures and warnings at the end of the run.
    fn report(&self, _findings: &mut Findings<'_>) {}

    /// Checks the layer's own invariants. Property tests call it; it may be slow.
    fn audit(&self) -> Result<(), String> {
        Ok(())
    }
}

/// The end of a request that a layer sent.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Completion {
    /// What the layer sent it with.
    pub tag: u64,
    /// The request.
    pub request: Request,
    /// How it ended.
    pub status: Status,
    /// Where it was sent. A step has none.
    pub port: Option<Port>,
}
