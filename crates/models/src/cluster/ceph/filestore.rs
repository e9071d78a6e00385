//! An OSD's write-ahead journal, in front of the file system that holds its objects.

use std::collections::VecDeque;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Bytes, Cause, Chain, Completion, Context, Control, Demand, Findings, Flags, Interface, Layer, Miniature, Object,
    ObjectId, Op, Port, Reply, Request, RequestId, Shrinking, Status, Time,
    config::{Built, ConfigError, Model, OneOrMany, SideStack, Site, require, require_within},
};

use crate::shared::{Barriers, Epoch};

/// An entry is a header and its data, each padded to this for direct I/O.
const ALIGNMENT_BYTES: u64 = 4096;

stacksim_core::tags! {
    enum Topic {
        Journal,
        Sync,
        Apply(Epoch),
    }
}

/// Ceph's FileStore in write-ahead mode: a change is acknowledged once it is in a journal, and then written again to
/// the file system below. Defaults are Ceph's.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct FileStore {
    /// The layers, top to bottom, of the journal's own device. Left out, the journal is a file among the others.
    journal: OneOrMany,
    /// The size of the journal (osd_journal_size).
    journal_size: Bytes,
    /// The longest time until the file system is synced, which frees the journal (filestore_max_sync_interval).
    sync_interval: Time,
    /// The writes that may be in the journal and not yet in the file system (filestore_queue_max_ops).
    queue_size: u32,
}

/// A smaller journal would force syncs that the real one does not.
const MIN_SHRUNK_JOURNAL: Bytes = Bytes::mib(256);

impl Default for FileStore {
    fn default() -> Self {
        Self {
            journal: OneOrMany::default(),
            journal_size: Bytes::gib(5),
            sync_interval: Time::from_s(5),
            queue_size: 50,
        }
    }
}

impl Model for FileStore {
    const TAKES: &'static [Interface] = &[Interface::File];

    fn gives(taken: Interface) -> Option<Interface> {
        Some(taken)
    }

    fn resolve(&mut self, _: &Demand) -> Result<(), ConfigError> {
        require_within("journal_size", self.journal_size, Bytes::kib(64)..=Bytes::gib(1 << 20))?;
        require_within("sync_interval", self.sync_interval, Time::from_us(1)..=Time::YEAR)?;
        require_within("queue_size", self.queue_size, 1..=1_000_000)
    }

    fn side_stacks(&self) -> Vec<SideStack> {
        SideStack::if_any("journal", &self.journal)
    }

    fn shrink(&mut self, _: &Demand, miniature: &mut Miniature) -> Shrinking {
        self.journal_size = miniature.size(self.journal_size).max(self.journal_size.min(MIN_SHRUNK_JOURNAL));
        Shrinking::Done
    }

    fn build(&self, site: &mut Site<'_>) -> Result<Built, ConfigError> {
        let ((port, mut shape), side) = (site.children()[0], site.side("journal"));
        let room = Bytes(side.map_or(shape, |side| side.1).capacity_bytes.unwrap_or(u64::MAX));
        let message = format!("the journal of {} is larger than its device of {room}", self.journal_size);
        require(self.journal_size <= room, "journal_size", message)?;
        if side.is_none() {
            shape.capacity_bytes = shape.capacity_bytes.map(|bytes| bytes - self.journal_size.0);
        }
        let journal = Journal {
            port,
            side: side.map(|side| side.0),
            file: None,
            size_bytes: self.journal_size.0 / ALIGNMENT_BYTES * ALIGNMENT_BYTES,
            queue_size: self.queue_size as usize,
            sync_interval: self.sync_interval,
            cause: site.cause("journal"),
            waiting: VecDeque::new(),
            batch: Vec::new(),
            is_writing: false,
            positions: Positions::default(),
            unapplied: 0,
            after_applies: Barriers::default(),
            syncing_until: None,
            is_timer_set: false,
            has_workload_ended: false,
            syncs: 0,
            failed_applies: 0,
        };
        Ok(Built::new(journal, shape.passed_through()))
    }
}

/// Bytes of the journal, counted on from lap to lap.
#[derive(Default)]
struct Positions {
    synced: u64,
    written: u64,
    head: u64,
}

enum Waiter {
    Sync,
    Control(RequestId),
}

struct Journal {
    port: Port,
    side: Option<Port>,
    file: Option<ObjectId>,
    size_bytes: u64,
    queue_size: usize,
    sync_interval: Time,
    cause: Cause,
    /// Everything but reads keeps its order.
    waiting: VecDeque<(RequestId, Request)>,
    /// What is being written to the journal.
    batch: Vec<(RequestId, Request)>,
    is_writing: bool,
    positions: Positions,
    unapplied: usize,
    after_applies: Barriers<Waiter>,
    syncing_until: Option<u64>,
    is_timer_set: bool,
    has_workload_ended: bool,
    syncs: u64,
    failed_applies: u64,
}

fn entry_bytes(request: &Request) -> u64 {
    match request.op {
        Op::Write => ALIGNMENT_BYTES + request.length.next_multiple_of(ALIGNMENT_BYTES),
        Op::Create | Op::Mkdir | Op::Delete | Op::Rename | Op::Clone => ALIGNMENT_BYTES,
        _ => 0,
    }
}

impl Journal {
    /// Writes as many of the waiting entries as fit. One that is larger than the journal needs it empty.
    fn begin_batch(&mut self, ctx: &mut Context<'_>) {
        let mut runs = Vec::<(Chain, u64)>::new();
        let mut used_bytes = self.positions.head - self.positions.synced;
        while let Some((id, request)) = self.waiting.pop_front_if(|(_, request)| {
            let fits =
                used_bytes == 0 || entry_bytes(request) == 0 || used_bytes + entry_bytes(request) <= self.size_bytes;
            fits && self.unapplied + self.batch.len() < self.queue_size
        }) {
            used_bytes += entry_bytes(&request);
            match runs.last_mut() {
                Some((chain, bytes)) if *chain == request.chain => *bytes += entry_bytes(&request),
                _ => runs.push((request.chain, entry_bytes(&request))),
            }
            self.batch.push((id, request));
        }
        if runs.iter().all(|run| run.1 == 0) {
            return;
        }
        let step = ctx.step(Request::new(Op::Write, 0, 0, runs[0].0), Topic::Journal.reply());
        self.is_writing = true;
        for (chain, bytes) in runs {
            let (end, chain) = (self.positions.head + bytes, ctx.because(chain, self.cause));
            while self.positions.head < end {
                let offset = self.positions.head % self.size_bytes;
                let mut write =
                    Request::new(Op::Write, offset, (end - self.positions.head).min(self.size_bytes - offset), chain);
                if self.side.is_none() {
                    let file = Object::file(ObjectId::ROOT, "journal").pre_existing(self.size_bytes);
                    write = write.on(*self.file.get_or_insert_with(|| ctx.objects().add(file)));
                }
                ctx.send(self.side.unwrap_or(self.port), write.with(Flags::FUA), Reply::PartOf(step));
                self.positions.head += write.length;
            }
        }
        ctx.complete(step);
    }

    fn apply_batch(&mut self, ctx: &mut Context<'_>, status: Status) {
        self.positions.written = self.positions.head;
        for (id, mut request) in self.batch.drain(..) {
            match request.op {
                Op::Control(_) => self.after_applies.wait(Waiter::Control(id)),
                Op::Write => {
                    (request.flags, self.unapplied) = (Flags::BACKGROUND, self.unapplied + 1);
                    ctx.send(self.port, request, Topic::Apply(self.after_applies.begin_work()).reply());
                    ctx.complete_with(id, status);
                }
                Op::Fsync => ctx.complete_with(id, status),
                _ => ctx.forward(self.port, id, request),
            }
        }
    }

    fn begin_sync(&mut self) {
        if self.syncing_until.is_none() && self.positions.written > self.positions.synced {
            self.syncing_until = Some(self.positions.written);
            self.after_applies.wait(Waiter::Sync);
        }
    }

    fn advance(&mut self, ctx: &mut Context<'_>) {
        while !self.is_writing {
            self.apply_batch(ctx, Status::Ok);
            self.begin_batch(ctx);
            if self.batch.is_empty() {
                break;
            }
        }
        let needed_bytes = self.waiting.front().map_or(0, |(_, request)| entry_bytes(request));
        if self.positions.head + needed_bytes - self.positions.synced > self.size_bytes / 2 {
            self.begin_sync();
        }
        while let Some(waiter) = self.after_applies.pop_ready() {
            if let Waiter::Control(id) = waiter {
                ctx.complete(id);
            } else {
                let sync = Request::new(Op::Control(Control::Sync), 0, 0, ctx.own_chain());
                ctx.send(self.port, sync, Topic::Sync.reply());
                self.syncs += u64::from(ctx.is_measuring());
            }
        }
        let is_due = self.positions.written > self.positions.synced && !self.has_workload_ended;
        if is_due && !std::mem::replace(&mut self.is_timer_set, true) {
            ctx.set_timer(ctx.now() + self.sync_interval, 0);
        }
    }
}

impl Layer for Journal {
    fn on_request(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        if matches!(request.op, Op::Read | Op::Stat | Op::List) {
            return ctx.forward(self.port, id, request);
        }
        self.waiting.push_back((id, request));
        self.advance(ctx);
    }

    fn on_completion(&mut self, ctx: &mut Context<'_>, completion: Completion) {
        match Topic::of(completion.tag) {
            Topic::Journal => {
                self.is_writing = false;
                self.apply_batch(ctx, completion.status);
            }
            Topic::Sync => self.positions.synced = self.syncing_until.take().unwrap_or(self.positions.synced),
            Topic::Apply(epoch) => {
                self.unapplied -= 1;
                self.after_applies.end_work(epoch);
                self.failed_applies += u64::from(completion.status != Status::Ok);
            }
        }
        self.advance(ctx);
    }

    fn on_timer(&mut self, ctx: &mut Context<'_>, _: u64) {
        self.is_timer_set = false;
        if !self.has_workload_ended {
            self.begin_sync();
            self.advance(ctx);
        }
    }

    fn on_control(&mut self, ctx: &mut Context<'_>, id: RequestId, control: Control) {
        self.on_request(ctx, id, Request::new(Op::Control(control), 0, 0, Chain::USER));
    }

    fn end_workload(&mut self, _: Time) {
        self.has_workload_ended = true;
    }

    fn gauges(&self, record: &mut dyn FnMut(&'static str, f64)) {
        record("journal_used_share", (self.positions.head - self.positions.synced) as f64 / self.size_bytes as f64);
    }

    fn report(&self, findings: &mut Findings<'_>) {
        findings.add("syncs", self.syncs);
        if self.failed_applies > 0 {
            findings.warn(format!(
                "{} could not apply some writes that it had acknowledged. A real OSD would have stopped.",
                findings.layer
            ));
        }
    }
}
