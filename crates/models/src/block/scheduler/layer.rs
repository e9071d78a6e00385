//! The scheduler's queue.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use slab::Slab;
use smallvec::{SmallVec, smallvec};
use stacksim_core::{
    Completion, Context, Control, Findings, Flags, Layer, Op, Port, Reply, Request, RequestId, Time,
    config::{ConfigError, Site},
};

use super::{Scheduler, Scheduling, Waiting};
use crate::shared::{Barriers, Epoch};

/// A request from above. A write has its epoch among the flushes.
type Part = (RequestId, Option<Epoch>);

/// One or more requests that go down as one.
struct Entry {
    request: Request,
    parts: SmallVec<[Part; 2]>,
    last_joined: Time,
}

pub(super) struct Queue {
    port: Port,
    policy: Box<dyn Scheduling>,
    entries: Slab<Entry>,
    /// The entries that are not yet sent, by their first byte and by the byte after their last.
    by_start: FxHashMap<u64, usize>,
    by_end: FxHashMap<u64, usize>,
    /// Requests that found the queue full.
    outside: VecDeque<(Part, Request)>,
    /// Recorded flushes, which wait until the writes before them have been sent.
    after_writes: Barriers<(RequestId, Request)>,
    /// For a zoned device, the writes and resets in order. Whichever of them the policy chooses, the first goes.
    in_order: Option<VecDeque<usize>>,
    controls: Vec<RequestId>,
    at_device: u64,
    depth: u64,
    size: usize,
    max_request_bytes: u64,
    plug: Time,
    merges: u64,
}

impl Queue {
    pub fn new(config: &Scheduler, depth: u64, site: &Site<'_>) -> Result<Self, ConfigError> {
        let (port, shape) = site.children()[0];
        Ok(Self {
            port,
            policy: site.policy("policy", &config.policy, ())?,
            entries: Slab::new(),
            by_start: FxHashMap::default(),
            by_end: FxHashMap::default(),
            outside: VecDeque::new(),
            after_writes: Barriers::default(),
            in_order: shape.zone_bytes.map(|_| VecDeque::new()),
            controls: Vec::new(),
            at_device: 0,
            depth,
            size: config.queue_size as usize,
            max_request_bytes: config.max_request.0,
            plug: if config.max_request.0 > 0 { config.plug } else { Time::ZERO },
            merges: 0,
        })
    }

    /// Requests of different chains stay apart, so that every byte keeps its cause.
    fn merge(&mut self, ctx: &Context<'_>, part: Part, request: &Request) -> bool {
        let can_join = |index: &&usize| {
            let other = self.entries[**index].request;
            let keeps_order = request.op == Op::Read
                || self
                    .in_order
                    .as_ref()
                    .is_none_or(|order| order.back() == Some(index) && other.end() == request.offset);
            (other.op, other.chain, other.flags) == (request.op, request.chain, request.flags)
                && other.length + request.length <= self.max_request_bytes
                && keeps_order
        };
        let before = self.by_end.get(&request.offset).filter(can_join);
        let Some(&index) = before.or_else(|| self.by_start.get(&request.end()).filter(can_join)) else { return false };
        self.unlist(index);
        let entry = &mut self.entries[index];
        (entry.request.offset, entry.last_joined) = (entry.request.offset.min(request.offset), ctx.now());
        entry.request.length += request.length;
        entry.parts.push(part);
        self.list(index);
        self.merges += u64::from(ctx.counts(request.chain));
        true
    }

    fn list(&mut self, index: usize) {
        self.by_start.insert(self.entries[index].request.offset, index);
        self.by_end.insert(self.entries[index].request.end(), index);
    }

    fn unlist(&mut self, index: usize) {
        let request = self.entries[index].request;
        for (list, byte) in [(&mut self.by_start, request.offset), (&mut self.by_end, request.end())] {
            if list.get(&byte) == Some(&index) {
                list.remove(&byte);
            }
        }
    }

    /// Says whether there was room.
    fn take_in(&mut self, ctx: &mut Context<'_>, part: Part, request: Request) -> bool {
        if self.merge(ctx, part, &request) {
            return true;
        } else if self.entries.len() - self.at_device as usize >= self.size {
            return false;
        }
        let entry = self.entries.insert(Entry { request, parts: smallvec![part], last_joined: ctx.now() });
        self.list(entry);
        if let Some(order) = self.in_order.as_mut().filter(|_| request.op != Op::Read) {
            order.push_back(entry);
            self.policy.add(Waiting { request, since: ctx.now(), entry });
        } else {
            self.unplug_or_wait(ctx, entry);
        }
        true
    }

    fn unplug_or_wait(&mut self, ctx: &mut Context<'_>, entry: usize) {
        let Entry { request, last_joined, .. } = self.entries[entry];
        if last_joined + self.plug > ctx.now() {
            ctx.set_timer(last_joined + self.plug, entry as u64);
        } else {
            self.policy.add(Waiting { request, since: last_joined, entry });
        }
    }

    fn advance(&mut self, ctx: &mut Context<'_>) {
        loop {
            while let Some(&(part, request)) = self.outside.front()
                && self.take_in(ctx, part, request)
            {
                self.outside.pop_front();
            }
            let Some(chosen) = (self.at_device < self.depth).then(|| self.policy.next(ctx.now())).flatten() else {
                break;
            };
            let first_write =
                self.in_order.as_mut().filter(|_| chosen.request.op != Op::Read).and_then(VecDeque::pop_front);
            let entry = first_write.unwrap_or(chosen.entry);
            self.unlist(entry);
            self.at_device += 1;
            ctx.send(self.port, self.entries[entry].request, Reply::Tag(entry as u64));
            self.entries[entry]
                .parts
                .iter()
                .filter_map(|part| part.1)
                .for_each(|epoch| self.after_writes.end_work(epoch));
        }
        while let Some((id, flush)) = self.after_writes.pop_ready() {
            ctx.forward(self.port, id, flush);
        }
        if self.entries.len() as u64 == self.at_device {
            self.controls.drain(..).for_each(|control| ctx.complete(control));
        }
    }
}

impl Layer for Queue {
    fn on_request(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        match request.op {
            Op::Flush if request.flags.contains(Flags::RECORDED) => self.after_writes.wait((id, request)),
            // A flush covers only the writes that have completed, so it need not queue.
            Op::Flush => return ctx.forward(self.port, id, request),
            op => self.outside.push_back(((id, (op == Op::Write).then(|| self.after_writes.begin_work())), request)),
        }
        self.advance(ctx);
    }

    fn on_completion(&mut self, ctx: &mut Context<'_>, completion: Completion) {
        self.entries
            .remove(completion.tag as usize)
            .parts
            .into_iter()
            .for_each(|(id, _)| ctx.complete_with(id, completion.status));
        self.at_device -= 1;
        self.advance(ctx);
    }

    fn on_timer(&mut self, ctx: &mut Context<'_>, entry: u64) {
        self.unplug_or_wait(ctx, entry as usize);
        self.advance(ctx);
    }

    fn on_control(&mut self, ctx: &mut Context<'_>, id: RequestId, _: Control) {
        self.controls.push(id);
        self.advance(ctx);
    }

    fn gauges(&self, record: &mut dyn FnMut(&'static str, f64)) {
        record("queued_requests", (self.entries.len() + self.outside.len()) as f64 - self.at_device as f64);
    }

    fn report(&self, findings: &mut Findings<'_>) {
        findings.add("merges", self.merges);
    }
}
