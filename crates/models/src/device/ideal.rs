//! A device without mechanics.

use std::{cmp::Reverse, collections::BinaryHeap};

use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Abort, Bandwidth, Bytes, Chain, Context, Demand, Interface, Layer, Link, ObjectId, Op, Request, RequestId, Shape,
    Time,
    config::{Built, ConfigError, Model, Site, require, require_within},
};

/// A device that takes anything, in a fixed time. Use it to study the layers above it alone.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Ideal {
    /// The time that every request takes, besides its transfer.
    latency: Time,
    /// The transfer rate, which all requests share. Unlimited if left out.
    bandwidth: Option<Bandwidth>,
    /// The rate for writes, if that differs. They still take turns with the reads.
    write_bandwidth: Option<Bandwidth>,
    /// The bytes that it holds. Unlimited if left out.
    capacity: Option<Bytes>,
    /// The requests that it serves at once; the others wait in order. Unlimited if left out.
    parallelism: Option<u32>,
}

impl Model for Ideal {
    const TAKES: &'static [Interface] = &[Interface::KeyValue, Interface::File, Interface::Block];
    const SCALED_KEYS: &'static [&'static str] = &["capacity"];

    fn gives(_: Interface) -> Option<Interface> {
        None
    }

    fn resolve(&mut self, _: &Demand) -> Result<(), ConfigError> {
        require(self.bandwidth.is_some() || self.write_bandwidth.is_none(), "write_bandwidth", "needs `bandwidth`")?;
        require_within("parallelism", self.parallelism.unwrap_or(1), 1..=1_000_000)
    }

    fn priced_bytes(&self) -> Option<u64> {
        self.capacity.map(|capacity| capacity.0)
    }

    fn build(&self, site: &mut Site<'_>) -> Result<Built, ConfigError> {
        let capacity_bytes = self.priced_bytes();
        let is_limited_store = capacity_bytes.is_some() && site.interface() == Interface::KeyValue;
        require(!is_limited_store, "capacity", "applies to files and blocks, not to keys and values")?;
        let servers = self.parallelism.map(u64::from);
        let device = IdealDevice {
            latency: self.latency,
            link: self.bandwidth.map(Link::new),
            write_rate: self.write_bandwidth.map(Link::new),
            servers_free_at: (0..servers.unwrap_or(0)).map(|_| Reverse(Time::ZERO)).collect(),
            space: capacity_bytes.filter(|_| site.interface() == Interface::File).map(FileSpace::new),
        };
        let lanes = servers.unwrap_or(self.bandwidth.is_some().into());
        Ok(Built::new(
            device,
            Shape { capacity_bytes, lanes, queue_depth: servers.unwrap_or(u64::MAX), ..Shape::default() },
        ))
    }
}

struct IdealDevice {
    latency: Time,
    link: Option<Link>,
    write_rate: Option<Link>,
    /// Empty if there is no limit.
    servers_free_at: BinaryHeap<Reverse<Time>>,
    space: Option<FileSpace>,
}

impl Layer for IdealDevice {
    fn on_request(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        if self.space.as_mut().is_some_and(|space| !space.fits(&request)) {
            return ctx.abort(Abort::full("it is full: the files written exceed its capacity"));
        }
        let moved_bytes = if request.op.is_read() || request.op.is_write() { request.length } else { 0 };
        let start = self.servers_free_at.peek().map_or(ctx.now(), |free_at| free_at.0.max(ctx.now()));
        let rate = self.write_rate.as_ref().filter(|_| request.op.is_write()).or(self.link.as_ref());
        let transfer = rate.map_or(Time::ZERO, |rate| rate.time_for(moved_bytes));
        let end = self.link.as_mut().map_or(start + self.latency, |link| link.occupy(start + self.latency, transfer));
        if let Some(mut free_at) = self.servers_free_at.peek_mut() {
            free_at.0 = end;
            record_busy_from(ctx, start, end - start);
        } else if self.link.is_some() {
            record_busy_from(ctx, end - transfer, transfer);
        }
        ctx.record_media(request.op, &[(request.chain, moved_bytes)]);
        ctx.complete_at(id, end);
    }

    fn occupy(&mut self, ctx: &mut Context<'_>, file: ObjectId, _: u16) {
        let bytes = ctx.objects().get(file).and_then(|file| file.initial_bytes).unwrap_or(0);
        let whole = Request::new(Op::Write, 0, bytes, Chain::PRE_EXISTING).on(file);
        if self.space.as_mut().is_some_and(|space| !space.fits(&whole)) {
            ctx.abort("it cannot hold the files from before the run");
        }
    }

    fn on_timer(&mut self, ctx: &mut Context<'_>, busy_ns: u64) {
        ctx.record_busy(Time::from_ns(busy_ns));
    }
}

/// Work counts when it starts, since a backlog may be served on the other side of the warm-up's or the workload's end.
fn record_busy_from(ctx: &mut Context<'_>, start: Time, span: Time) {
    if start > ctx.now() && span > Time::ZERO {
        ctx.set_timer(start, span.ns());
    } else {
        ctx.record_busy(span);
    }
}

/// The room that written files take.
struct FileSpace {
    free_bytes: u64,
    file_bytes: FxHashMap<u64, u64>,
}

impl FileSpace {
    fn new(free_bytes: u64) -> Self {
        Self { free_bytes, file_bytes: FxHashMap::default() }
    }

    fn fits(&mut self, request: &Request) -> bool {
        if let Some(emptied) = request.removed_object().or((request.op == Op::Create).then(|| request.object())) {
            self.free_bytes += self.file_bytes.remove(&emptied.into()).unwrap_or(0);
        } else if request.op == Op::Write {
            let size = self.file_bytes.entry(request.target).or_default();
            let Some(free_bytes) = self.free_bytes.checked_sub(request.end().saturating_sub(*size)) else {
                return false;
            };
            (self.free_bytes, *size) = (free_bytes, request.end().max(*size));
        }
        true
    }
}
