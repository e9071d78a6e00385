//! Access control by a separate process, as in the PFS article.

use std::collections::VecDeque;

use hashlink::LruCache;
use rustc_hash::FxBuildHasher;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Bytes, Cause, Completion, Context, Control, Demand, Findings, Interface, Layer, Object, ObjectId, Op, Port, Reply,
    Request, RequestId, Shape, Status, Time,
    config::{Built, ConfigError, IdleKeys, Model, Site, require, require_within},
    random::mix,
};

const BLOCK_BYTES: u64 = 4096;
/// Where the table ends on a device that has no limit.
const UNLIMITED_BYTES: u64 = 1 << 61;

/// A process that checks every request, one at a time. Each costs a message, and the access list of its file or its
/// blocks is read from a table on disk unless it is cached. The defaults are the PFS article's (Walsh and Schneider).
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Guard {
    /// What a message takes beyond the system call that it replaces.
    message_time: Time,
    /// The blocks of the table that are read, each after the one before, to find a list. 0 gives all data one list.
    lookup_reads: u32,
    /// For blocks, the addresses that share a list. So does a request with the one that it continues. An estimate.
    extent: Bytes,
    /// The size of the table: a file, or the end of the device. The default is an estimate.
    table_size: Bytes,
    /// The lists that stay in memory. The default is an estimate.
    cached_lists: u32,
}

impl Default for Guard {
    fn default() -> Self {
        Self {
            message_time: Time::from_ns(4810),
            lookup_reads: 5,
            extent: Bytes::mib(1),
            table_size: Bytes::mib(256),
            cached_lists: 100_000,
        }
    }
}

impl Model for Guard {
    const TAKES: &'static [Interface] = &[Interface::File, Interface::Block];
    const SCALED_KEYS: &'static [&'static str] = &["cached_lists"];

    fn gives(taken: Interface) -> Option<Interface> {
        Some(taken)
    }

    fn resolve(&mut self, _: &Demand) -> Result<(), ConfigError> {
        require_within("message_time", self.message_time, Time::ZERO..=Time::DAY)?;
        require_within("lookup_reads", self.lookup_reads, 0..=100)?;
        require_within("extent", self.extent, Bytes(512)..=Bytes(1 << 60))?;
        require_within("table_size", self.table_size, Bytes(BLOCK_BYTES)..=Bytes::gib(1 << 20))
    }

    fn idle_keys(&self) -> Vec<IdleKeys> {
        vec![IdleKeys::when(self.lookup_reads == 0, "`lookup_reads` is 0", &["extent", "table_size", "cached_lists"])]
    }

    fn build(&self, site: &mut Site<'_>) -> Result<Built, ConfigError> {
        let ((port, below), mut table_start) = (site.children()[0], None);
        let mut shape = Shape { lanes: 1, ..below };
        if site.interface() == Interface::Block {
            let device = Bytes(below.capacity_bytes.unwrap_or(UNLIMITED_BYTES));
            let table_bytes = if self.lookup_reads > 0 { self.table_size.0 } else { 0 };
            require(table_bytes < device.0, "table_size", format!("leaves nothing of its device of {device}"))?;
            table_start = Some((device.0 - table_bytes) / BLOCK_BYTES * BLOCK_BYTES);
            shape.capacity_bytes = below.capacity_bytes.and(table_start);
        }
        let checker = Checker {
            config: self.clone(),
            port,
            table_start,
            table_file: None,
            lists: LruCache::with_hasher(self.cached_lists as usize, FxBuildHasher),
            queue: VecDeque::new(),
            reads_left: 0,
            last_end: None,
            cause: site.cause("access-list"),
            lookups: 0,
            misses: 0,
        };
        Ok(Built::new(checker, shape))
    }
}

struct Checker {
    config: Guard,
    port: Port,
    /// For blocks.
    table_start: Option<u64>,
    table_file: Option<ObjectId>,
    lists: LruCache<u64, (), FxBuildHasher>,
    /// The first is being checked.
    queue: VecDeque<(RequestId, Request)>,
    reads_left: u32,
    last_end: Option<u64>,
    cause: Cause,
    lookups: u64,
    misses: u64,
}

impl Checker {
    fn list_of(&self, request: &Request) -> u64 {
        if self.table_start.is_some() { request.offset / self.config.extent.0 } else { request.target }
    }

    fn take_message(&mut self, ctx: &mut Context<'_>) {
        while let Some(&(id, request)) = self.queue.front() {
            let Op::Control(control) = request.op else {
                ctx.record_busy(self.config.message_time);
                return ctx.set_timer(ctx.now() + self.config.message_time, 0);
            };
            if control == Control::DropCaches {
                self.lists.clear();
                self.last_end = None;
            }
            ctx.complete(id);
            self.queue.pop_front();
        }
    }

    /// Reads the next block on the way to the first request's list, or lets that request go on.
    fn look_up(&mut self, ctx: &mut Context<'_>) {
        let Some(&(id, request)) = self.queue.front() else { return };
        if self.reads_left == 0 {
            self.queue.pop_front();
            ctx.forward(self.port, id, request);
            return self.take_message(ctx);
        }
        self.reads_left -= 1;
        let block =
            mix(mix(self.list_of(&request)) ^ u64::from(self.reads_left)) % (self.config.table_size.0 / BLOCK_BYTES);
        let offset = self.table_start.unwrap_or(0) + block * BLOCK_BYTES;
        let mut read = Request::new(Op::Read, offset, BLOCK_BYTES, ctx.because(request.chain, self.cause));
        if self.table_start.is_none() {
            let table = Object::file(ObjectId::ROOT, "policy_table").pre_existing(self.config.table_size.0);
            read = read.on(*self.table_file.get_or_insert_with(|| ctx.objects().add(table)));
        }
        ctx.send(self.port, read, Reply::Tag(0));
    }
}

impl Layer for Checker {
    fn on_request(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        self.queue.push_back((id, request));
        if self.queue.len() == 1 {
            self.take_message(ctx);
        }
    }

    fn on_timer(&mut self, ctx: &mut Context<'_>, _: u64) {
        let Some(&(_, request)) = self.queue.front() else { return };
        if request.op != Op::Flush {
            let continues = self.table_start.is_some() && self.last_end.replace(request.end()) == Some(request.offset);
            let is_missed = self.lists.insert(self.list_of(&request), ()).is_none() && !continues;
            self.reads_left = if is_missed { self.config.lookup_reads } else { 0 };
            self.lookups += u64::from(ctx.counts(request.chain));
            self.misses += u64::from(ctx.counts(request.chain) && self.reads_left > 0);
        }
        self.look_up(ctx);
    }

    fn on_completion(&mut self, ctx: &mut Context<'_>, completion: Completion) {
        let Some(&(id, _)) = self.queue.front() else { return };
        ctx.note_wait(id);
        if completion.status != Status::Ok {
            ctx.note_status(id, completion.status);
        }
        self.look_up(ctx);
    }

    fn on_control(&mut self, ctx: &mut Context<'_>, id: RequestId, control: Control) {
        self.on_request(ctx, id, Request::new(Op::Control(control), 0, 0, Default::default()));
    }

    fn report(&self, findings: &mut Findings<'_>) {
        findings.add("hits", self.lookups - self.misses);
        findings.add("misses", self.misses);
    }
}
