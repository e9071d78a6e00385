//! Each request as a thread that loads or stores its cache lines, a few at a time.

use std::{collections::VecDeque, ops::Range};

use rand::RngExt;
use slab::Slab;
use smallvec::SmallVec;
use stacksim_core::{Chain, Context, Control, Layer, Link, Op, Request, RequestId, Time, config::Site, random::Stream};

use super::{LINE_BYTES, Pmem, dimm::Dimm};
use crate::shared::Unit;

/// The hardware threads of the article's socket. Further requests wait for one.
pub(super) const MAX_THREADS: usize = 48;

/// The controller queues 256 bytes for each thread.
const QUEUED_LINES: usize = 4;

struct Thread {
    id: RequestId,
    op: Op,
    chain: Chain,
    unbegun: Range<u64>,
    in_flight: SmallVec<[u64; 12]>,
}

pub(super) struct Threads {
    config: Pmem,
    dimms: Vec<Dimm>,
    remote_link: Option<Link>,
    running: Slab<Thread>,
    waiting: VecDeque<Thread>,
    settling: Vec<RequestId>,
    random: Stream,
}

impl Threads {
    pub fn new(config: &Pmem, site: &mut Site<'_>) -> Self {
        let partial_cause = site.cause("partial-block");
        Self {
            config: config.clone(),
            dimms: (0..config.dimms).map(|_| Dimm::new(config, partial_cause)).collect(),
            remote_link: config.remote.then(|| Link::new(config.remote_rate)),
            running: Slab::new(),
            waiting: VecDeque::new(),
            settling: Vec::new(),
            random: site.random_stream(),
        }
    }

    /// Moves a thread's next lines, and sets a timer for when it can go on.
    fn step(&mut self, ctx: &mut Context<'_>, index: usize) {
        let (thread, config, mut end) = (&mut self.running[index], &self.config, ctx.now());
        let (is_read, most) = (thread.op == Op::Read, config.lines_in_flight as usize);
        for _ in 0..if is_read { most } else { QUEUED_LINES } {
            let line = if is_read {
                thread.unbegun.next()
            } else {
                let room = most - thread.in_flight.len();
                thread.in_flight.extend(thread.unbegun.by_ref().take(room));
                let count = thread.in_flight.len() as u64;
                (count > 0).then(|| thread.in_flight.swap_remove(self.random.random_range(0..count) as usize))
            };
            let Some(line) = line else { break };
            let dimm = &mut self.dimms[(line * LINE_BYTES / config.interleave.0 % u64::from(config.dimms)) as usize];
            let access = if is_read { Dimm::load } else { Dimm::store };
            end = end.max(access(dimm, ctx, line, thread.chain, &mut self.random));
            for link in self.remote_link.iter_mut().chain([&mut dimm.channel]) {
                end = end.max(link.carry(ctx.now(), LINE_BYTES));
            }
        }
        let is_done = thread.unbegun.is_empty() && thread.in_flight.is_empty();
        // Stores overlap, so only the last is waited for. The other socket must grant each of them, though.
        end += if is_read { config.read_latency } else { config.write_latency * u64::from(is_done) };
        ctx.set_timer(if config.remote { end + config.remote_latency } else { end }, index as u64);
    }

    fn advance(&mut self, ctx: &mut Context<'_>) {
        while self.running.len() < MAX_THREADS
            && let Some(thread) = self.waiting.pop_front()
        {
            let index = self.running.insert(thread);
            self.step(ctx, index);
        }
        while let Some(id) = self.settling.pop_if(|_| self.running.is_empty()) {
            let end = self.dimms.iter_mut().map(|dimm| dimm.empty(ctx)).max();
            ctx.complete_at(id, end.unwrap_or(Time::ZERO));
        }
    }
}

impl Layer for Threads {
    fn on_request(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        let unbegun = Unit::new(LINE_BYTES).touched(request.offset, request.length);
        if !matches!(request.op, Op::Read | Op::Write) || unbegun.is_empty() {
            return ctx.complete(id);
        }
        self.waiting.push_back(Thread {
            id,
            op: request.op,
            chain: request.chain,
            unbegun,
            in_flight: SmallVec::new(),
        });
        self.advance(ctx);
    }

    fn on_timer(&mut self, ctx: &mut Context<'_>, index: u64) {
        let thread = &self.running[index as usize];
        if !thread.unbegun.is_empty() || !thread.in_flight.is_empty() {
            return self.step(ctx, index as usize);
        }
        ctx.complete(self.running.remove(index as usize).id);
        self.advance(ctx);
    }

    fn on_control(&mut self, ctx: &mut Context<'_>, id: RequestId, control: Control) {
        if control == Control::Settle {
            self.settling.push(id)
        } else {
            ctx.complete(id)
        }
        self.advance(ctx);
    }
}
