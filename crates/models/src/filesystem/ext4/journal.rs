//! jbd2: the running transaction, the one that is committing, and the room in the log.

use std::ops::Range;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use stacksim_core::{Chain, Context, Flags, Op, RequestId, Status, Time, config::Site};

use super::{
    Ext4,
    disk::{Disk, Outbox, Topic, request},
    logged::{BLOCKS_PER_DESCRIPTOR, Logged},
};

const REVOKES_PER_BLOCK: u64 = 509;

#[derive(Default)]
pub(super) struct Transaction {
    pub id: u64,
    /// Each with the cause of writing it in place.
    blocks: IndexMap<u64, Chain, FxBuildHasher>,
    revokes: u64,
    /// File data that must be on the disk before the commit.
    pub ordered_writes: u64,
    is_measured: bool,
    is_wanted: bool,
    /// Requests that complete with the commit.
    waiters: Vec<RequestId>,
}

impl Transaction {
    fn revoke_blocks(&self) -> u64 {
        self.revokes.div_ceil(REVOKES_PER_BLOCK)
    }

    fn size_blocks(&self) -> u64 {
        self.blocks.len() as u64 + self.revoke_blocks()
    }

    pub fn is_empty(&self) -> bool {
        self.size_blocks() == 0
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Stage {
    AwaitingData,
    Logging,
    Flushing,
    Sealing,
}

struct Commit {
    transaction: Transaction,
    positions: Range<u64>,
    stage: Stage,
    status: Status,
    chain: Chain,
    /// Blocks that were freed after it was locked.
    revoked: Vec<u64>,
    /// Fsyncs whose data may have missed its flush.
    late_waiters: Vec<(RequestId, Chain)>,
}

pub(super) struct Journal {
    pub running: Transaction,
    pub logged: Logged,
    /// The position that the superblock gives as the log's start.
    pub tail: u64,
    pub max_transaction_blocks: u64,
    pub commits: u64,
    commit: Option<Commit>,
    pub head: u64,
    log_blocks: u64,
    interval: Time,
    block_cpu_time: Time,
    outbox: Outbox,
}

impl Journal {
    pub fn new(config: &Ext4, disk: &Disk, site: &Site<'_>) -> Self {
        let (port, shape) = site.side("journal").unwrap_or(site.children()[0]);
        Self {
            running: Transaction::default(),
            logged: Logged::default(),
            tail: 0,
            max_transaction_blocks: (disk.log_blocks + 1) / 4,
            commits: 0,
            commit: None,
            head: 0,
            log_blocks: disk.log_blocks,
            interval: config.commit_interval,
            block_cpu_time: config.commit_cpu_time,
            outbox: Outbox::new(port, shape.queue_depth, Topic::Commit),
        }
    }

    pub fn free_blocks(&self) -> u64 {
        self.log_blocks - (self.head - self.tail)
    }

    /// A transaction begins only if the log has room for the largest.
    pub fn has_space(&self) -> bool {
        self.free_blocks() > self.max_transaction_blocks + self.max_transaction_blocks.div_ceil(BLOCKS_PER_DESCRIPTOR)
    }

    pub fn can_take_more(&self) -> bool {
        self.has_space() && self.running.size_blocks() < self.max_transaction_blocks
    }

    pub fn is_committing(&self) -> bool {
        self.commit.is_some()
    }

    /// Whether a transaction that has not committed has the block.
    pub fn holds(&self, block: u64) -> bool {
        self.running.blocks.contains_key(&block)
            || self.commit.as_ref().is_some_and(|commit| commit.transaction.blocks.contains_key(&block))
    }

    /// Whether every transaction before `id` has committed.
    pub fn has_committed_before(&self, id: u64) -> bool {
        self.commit.as_ref().map_or(self.running.id, |commit| commit.transaction.id) >= id
    }

    pub fn transaction(&mut self, id: u64) -> Option<&mut Transaction> {
        [&mut self.running]
            .into_iter()
            .chain(self.commit.as_mut().map(|commit| &mut commit.transaction))
            .find(|transaction| transaction.id == id)
    }

    fn join(&mut self, ctx: &mut Context<'_>, chain: Chain) {
        if self.running.is_empty() {
            ctx.set_timer(ctx.now() + self.interval, Topic::CommitDue(self.running.id).tag());
        }
        self.running.is_measured |= !chain.is_warm_up();
    }

    pub fn add(&mut self, ctx: &mut Context<'_>, block: u64, chain: Chain) {
        self.join(ctx, chain);
        self.running.blocks.insert(block, chain);
    }

    pub fn revoke(&mut self, ctx: &mut Context<'_>, block: u64, chain: Chain) {
        self.join(ctx, chain);
        self.running.revokes += 1;
        self.running.blocks.swap_remove(&block);
        self.logged.remove(block);
        if let Some(commit) = self.commit.as_mut().filter(|commit| commit.transaction.blocks.contains_key(&block)) {
            commit.revoked.push(block);
        }
    }

    /// Has a transaction commit as soon as it can, if it is still running and holds anything.
    pub fn want(&mut self, id: u64) {
        self.running.is_wanted |= self.running.id == id && !self.running.is_empty();
    }

    /// Completes `id` once a transaction has committed and the device has been flushed.
    pub fn sync(&mut self, ctx: &mut Context<'_>, disk: &Disk, transaction: Option<u64>, id: RequestId, chain: Chain) {
        if transaction == Some(self.running.id) && !self.running.is_empty() {
            self.running.is_wanted = true;
            return self.running.waiters.push(id);
        }
        match self.commit.as_mut().filter(|commit| transaction >= Some(commit.transaction.id)) {
            Some(commit) if matches!(commit.stage, Stage::AwaitingData | Stage::Logging) => {
                commit.transaction.waiters.push(id)
            }
            Some(commit) => commit.late_waiters.push((id, chain)),
            None => ctx.forward(disk.port, id, request(Op::Flush, &(0..0), chain)),
        }
    }

    /// Locks the running transaction if that is called for, and logs it once its file data is written.
    pub fn advance(&mut self, ctx: &mut Context<'_>, disk: &Disk) {
        if self.commit.is_none()
            && (self.running.is_wanted || self.running.size_blocks() >= self.max_transaction_blocks)
        {
            let next = Transaction { id: self.running.id + 1, ..Transaction::default() };
            let transaction = std::mem::replace(&mut self.running, next);
            let descriptors = (transaction.blocks.len() as u64).div_ceil(BLOCKS_PER_DESCRIPTOR);
            let positions = self.head..self.head + transaction.size_blocks() + descriptors + 1;
            let chain = ctx.because(Chain::USER.in_phase(!transaction.is_measured), disk.journal_cause);
            self.head = positions.end;
            self.commits += u64::from(transaction.is_measured);
            self.commit = Some(Commit {
                transaction,
                positions,
                stage: Stage::AwaitingData,
                status: Status::Ok,
                chain,
                revoked: Vec::new(),
                late_waiters: Vec::new(),
            });
        }
        if let Some(commit) = self
            .commit
            .as_mut()
            .filter(|commit| commit.stage == Stage::AwaitingData && commit.transaction.ordered_writes == 0)
        {
            commit.stage = Stage::Logging;
            let writes = disk
                .locate(commit.positions.start..commit.positions.end - 1)
                .map(|blocks| request(Op::Write, &blocks, commit.chain));
            self.outbox.waiting.extend(writes);
            self.outbox.send(ctx);
            let cpu_time = self.block_cpu_time * (commit.positions.end - commit.positions.start);
            self.outbox.compute(ctx, cpu_time, commit.chain);
        }
    }

    /// Takes the commit a step further. Returns its transaction's id if it has ended.
    pub fn on_completion(&mut self, ctx: &mut Context<'_>, disk: &Disk, status: Status) -> Option<u64> {
        let commit = self.commit.as_mut()?;
        commit.status = commit.status.max(status);
        commit.transaction.waiters.iter().chain(&self.running.waiters).for_each(|&id| ctx.note_wait(id));
        commit.stage = match commit.stage {
            Stage::AwaitingData | Stage::Logging => {
                self.outbox.on_written(ctx);
                if self.outbox.is_idle() {
                    disk.flush_both(ctx, commit.chain, Topic::Commit);
                    Stage::Flushing
                } else {
                    Stage::Logging
                }
            }
            Stage::Flushing => {
                let block = disk.locate(commit.positions.end - 1..commit.positions.end).next()?;
                ctx.send(
                    disk.journal_port,
                    request(Op::Write, &block, commit.chain).with(Flags::FUA),
                    Topic::Commit.reply(),
                );
                Stage::Sealing
            }
            Stage::Sealing => return self.end_commit(ctx, disk),
        };
        None
    }

    fn end_commit(&mut self, ctx: &mut Context<'_>, disk: &Disk) -> Option<u64> {
        let Commit { transaction, positions, revoked, late_waiters, status, .. } = self.commit.take()?;
        transaction.waiters.iter().for_each(|&id| ctx.complete_with(id, status));
        for (id, chain) in late_waiters {
            if status == Status::Ok { self.sync(ctx, disk, None, id, chain) } else { ctx.complete_with(id, status) }
        }
        self.logged.add(
            transaction.id,
            positions,
            transaction.revoke_blocks(),
            transaction.blocks.iter().map(|(&block, &chain)| (block, chain)),
        );
        revoked.into_iter().for_each(|block| self.logged.remove(block));
        Some(transaction.id)
    }

    pub fn audit(&self) -> Result<(), String> {
        if self.head - self.tail > self.log_blocks || self.tail > self.logged.needed_from {
            return Err("the journal has overwritten blocks that it needs".into());
        }
        self.logged.audit()
    }
}
