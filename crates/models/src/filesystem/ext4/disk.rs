//! The way to the device and to the journal, and what each completion and timer is for.

use std::{collections::VecDeque, ops::Range};

use stacksim_core::{Cause, Chain, Context, Op, Port, Reply, Request, Time, config::Site};

use super::geometry::{BLOCK, Geometry};
use crate::shared::length;

/// Neighbouring blocks are joined into requests of up to 1 MiB. An estimate.
pub(super) const MAX_REQUEST_BLOCKS: u64 = 256;
const MAX_WINDOW: u64 = 1024;

stacksim_core::tags! {
    pub(super) enum Topic {
        /// The data of this job has been moved.
        Job(usize),
        Fetch(usize),
        Commit,
        /// This transaction has run for long enough.
        CommitDue(u64),
        InPlace,
        Cleaner,
        Tail,
        Mount,
    }
}

pub(super) fn request(op: Op, blocks: &Range<u64>, chain: Chain) -> Request {
    Request::new(op, blocks.start * BLOCK.bytes(), length(blocks) * BLOCK.bytes(), chain)
}

pub(super) struct Disk {
    pub port: Port,
    pub journal_port: Port,
    pub journal_cause: Cause,
    pub metadata_cause: Cause,
    pub cleaner_cause: Cause,
    pub mount_cause: Cause,
    pub copy_cause: Cause,
    geometry: Geometry,
    /// The journal without its superblock.
    pub log_blocks: u64,
}

impl Disk {
    pub fn new(geometry: &Geometry, site: &mut Site<'_>) -> Self {
        let port = site.children()[0].0;
        Self {
            port,
            journal_port: site.side("journal").map_or(port, |side| side.0),
            journal_cause: site.cause("journal"),
            metadata_cause: site.cause("metadata"),
            cleaner_cause: site.cause("journal-cleaning"),
            mount_cause: site.cause("mount"),
            copy_cause: site.cause("copy"),
            geometry: geometry.clone(),
            log_blocks: geometry.journal_blocks() - 1,
        }
    }

    pub fn journal_superblock(&self) -> Range<u64> {
        let block = self.geometry.journal_run(0).start;
        block..block + 1
    }

    /// The device's blocks, request by request, for positions in the log. Those count up for ever.
    pub fn locate(&self, mut positions: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        std::iter::from_fn(move || {
            let run =
                (!positions.is_empty()).then(|| self.geometry.journal_run(1 + positions.start % self.log_blocks))?;
            let count = length(&run).min(length(&positions)).min(MAX_REQUEST_BLOCKS);
            positions.start += count;
            Some(run.start..run.start + count)
        })
    }

    pub fn read_log(
        &self,
        ctx: &mut Context<'_>,
        runs: impl IntoIterator<Item = Range<u64>>,
        chain: Chain,
        topic: Topic,
    ) {
        let reads = runs.into_iter().flat_map(|positions| self.locate(positions));
        ctx.send_all(reads.map(|blocks| (self.journal_port, request(Op::Read, &blocks, chain))), topic.reply());
    }

    /// Flushes the file system's device, and the journal's if that is another.
    pub fn flush_both(&self, ctx: &mut Context<'_>, chain: Chain, topic: Topic) {
        let ports = [self.port].into_iter().chain(Some(self.journal_port).filter(|&port| port != self.port));
        ctx.send_all(ports.map(|port| (port, request(Op::Flush, &(0..0), chain))), topic.reply());
    }
}

/// Writes that go out in order, as many at once as the device's queue takes.
pub(super) struct Outbox {
    port: Port,
    tag: u64,
    pub waiting: VecDeque<Request>,
    in_flight: u64,
    window: u64,
}

impl Outbox {
    pub fn new(port: Port, queue_depth: u64, topic: Topic) -> Self {
        Self {
            port,
            tag: topic.tag(),
            waiting: VecDeque::new(),
            in_flight: 0,
            window: queue_depth.clamp(1, MAX_WINDOW),
        }
    }

    pub fn send(&mut self, ctx: &mut Context<'_>) {
        while self.in_flight < self.window
            && let Some(write) = self.waiting.pop_front()
        {
            self.in_flight += 1;
            ctx.send(self.port, write, Reply::Tag(self.tag));
        }
    }

    /// The sender's own work, which goes on beside the writes and ends as one of them does.
    pub fn compute(&mut self, ctx: &mut Context<'_>, span: Time, chain: Chain) {
        self.in_flight += 1;
        let step = ctx.step(request(Op::Write, &(0..0), chain), Reply::Tag(self.tag));
        ctx.compute_for(step, 0, span);
        ctx.complete(step);
    }

    pub fn on_written(&mut self, ctx: &mut Context<'_>) {
        self.in_flight -= 1;
        self.send(ctx);
    }

    pub fn is_idle(&self) -> bool {
        self.in_flight == 0 && self.waiting.is_empty()
    }
}
