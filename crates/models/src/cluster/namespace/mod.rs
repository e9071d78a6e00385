//! The servers that hold a cluster's file names: one NameNode, or several as in Giraffa.

mod partition;

use partition::Partition;
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use slab::Slab;
use stacksim_core::{
    Bytes, Context, Control, Demand, Findings, Interface, Layer, ObjectId, Op, Port, Request, RequestId, Shape, Time,
    config::{Built, ConfigError, Model, Site, require_within},
};

/// The servers of a namespace, which serve every operation on names before it goes on to `hdfs` below. One is HDFS's
/// NameNode. Several share the paths in order, as in Giraffa.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Namespace {
    /// The servers.
    servers: u32,
    /// What a lookup or listing takes of a server: one over its greatest rate. The default is an estimate.
    read_time: Time,
    /// The same for a change. The default is an estimate.
    write_time: Time,
    /// A read or write asks the server when it begins a block of this size (dfs.blocksize).
    block_size: Bytes,
}

impl Default for Namespace {
    fn default() -> Self {
        Self { servers: 1, read_time: Time::from_us(10), write_time: Time::from_us(100), block_size: Bytes::mib(128) }
    }
}

impl Model for Namespace {
    const TAKES: &'static [Interface] = &[Interface::File];

    fn gives(taken: Interface) -> Option<Interface> {
        Some(taken)
    }

    fn resolve(&mut self, _: &Demand) -> Result<(), ConfigError> {
        require_within("servers", self.servers, 1..=4096)?;
        require_within("read_time", self.read_time, Time::ZERO..=Time::DAY)?;
        require_within("write_time", self.write_time, Time::ZERO..=Time::DAY)?;
        require_within("block_size", self.block_size, Bytes::kib(4)..=Bytes::gib(1024))
    }

    fn build(&self, site: &mut Site<'_>) -> Result<Built, ConfigError> {
        let (port, shape) = site.children()[0];
        let servers = Servers {
            config: self.clone(),
            port,
            partition: Partition::new(self.servers as usize),
            free_at: vec![Time::ZERO; self.servers as usize],
            calls: vec![0; self.servers as usize],
            held: Slab::new(),
            last_held: FxHashMap::default(),
            all_pass_at: Time::ZERO,
        };
        Ok(Built::new(servers, Shape { lanes: self.servers.into(), ..shape }))
    }
}

struct Servers {
    config: Namespace,
    port: Port,
    partition: Partition,
    free_at: Vec<Time>,
    calls: Vec<u64>,
    /// The requests that have yet to go on, each with its time at a server.
    held: Slab<(RequestId, Request, Time)>,
    /// For each object, its last entry there and when that goes on. No later request may overtake it.
    last_held: FxHashMap<ObjectId, (usize, Time)>,
    all_pass_at: Time,
}

/// The objects that a request names.
fn objects_of(request: &Request) -> impl Iterator<Item = ObjectId> + Clone {
    [request.object()].into_iter().chain(request.other_object())
}

impl Servers {
    fn service_time(&self, request: &Request) -> Time {
        let block_bytes = self.config.block_size.0;
        let begun_blocks = request.end().div_ceil(block_bytes) - request.offset.div_ceil(block_bytes);
        match request.op {
            Op::Read => self.config.read_time * begun_blocks.min(1),
            Op::Write => self.config.write_time * begun_blocks,
            Op::Stat | Op::List => self.config.read_time,
            Op::Close if !self.partition.is_written(request.object()) => Time::ZERO,
            Op::Fsync | Op::WriteBack => Time::ZERO,
            _ => self.config.write_time,
        }
    }

    fn hold(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request, span: Time, until: Time) -> usize {
        let entry = self.held.insert((id, request, span));
        self.all_pass_at = self.all_pass_at.max(until);
        ctx.set_timer(until, entry as u64);
        entry
    }
}

impl Layer for Servers {
    fn on_request(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        let (span, server) = (self.service_time(&request), self.partition.serve(ctx.objects(), &request));
        let parent = ctx.objects().get(request.object()).map(|object| object.parent);
        let mut until = objects_of(&request).chain(parent).filter_map(|id| Some(self.last_held.get(&id)?.1)).max();
        if span > Time::ZERO {
            self.free_at[server] = self.free_at[server].max(ctx.now()) + span;
            self.calls[server] += u64::from(ctx.counts(request.chain));
            until = until.max(Some(self.free_at[server]));
        }
        let Some(until) = until else { return ctx.forward(self.port, id, request) };
        let entry = self.hold(ctx, id, request, span, until);
        self.last_held.extend(objects_of(&request).map(|id| (id, (entry, until))));
    }

    fn on_timer(&mut self, ctx: &mut Context<'_>, entry: u64) {
        let (id, request, span) = self.held.remove(entry as usize);
        for object in objects_of(&request) {
            if self.last_held.get(&object).is_some_and(|last| last.0 == entry as usize) {
                self.last_held.remove(&object);
            }
        }
        ctx.record_busy(span);
        if matches!(request.op, Op::Control(_)) { ctx.complete(id) } else { ctx.forward(self.port, id, request) }
    }

    fn on_control(&mut self, ctx: &mut Context<'_>, id: RequestId, control: Control) {
        self.hold(ctx, id, Request::new(Op::Control(control), 0, 0, Default::default()), Time::ZERO, self.all_pass_at);
    }

    fn report(&self, findings: &mut Findings<'_>) {
        let calls = self.calls.iter().sum();
        findings.add("calls", calls);
        findings
            .largest("busiest_server_share", self.calls.iter().max().map(|&most| most as f64 / calls.max(1) as f64));
    }
}
