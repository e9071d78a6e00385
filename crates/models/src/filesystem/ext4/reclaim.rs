//! Makes room in the log: by write-back, by checkpoints, and for ext4-lazy by cleaning its tail.

use std::ops::Range;

use stacksim_core::{Chain, Context, Flags, Op, Request, Time, config::Site};

use super::{
    Ext4,
    buffers::Buffers,
    disk::{Disk, MAX_REQUEST_BLOCKS, Outbox, Topic, request},
    geometry::BLOCK,
    journal::Journal,
};
use crate::shared::{length, push_merged};

/// A checkpoint sorts this many blocks at a time (JBD2_NR_BATCH).
const CHECKPOINT_BATCH: usize = 64;
/// The cleaner reads this many at a time. An estimate.
const CLEANER_BATCH: usize = 256;

pub(super) struct Reclaimer {
    is_lazy: bool,
    outbox: Outbox,
    background_blocks: u64,
    expire: Time,
    check_every: Time,
    is_timer_set: bool,
    /// The checkpoint or the cleaner has dealt with every transaction before this position.
    dealt_with_until: u64,
    cleaner_position: u64,
    /// The live blocks that the cleaner has in hand, each with its position, and whether they wait for reads.
    batch: Vec<(u64, u64)>,
    is_reading_batch: bool,
    /// The tail's next position. Before log space is used again, what was written in place is flushed and the
    /// journal's superblock updated.
    tail_update: Option<u64>,
    pub checkpoints: u64,
    pub relogged_blocks: u64,
}

impl Reclaimer {
    pub fn new(config: &Ext4, site: &Site<'_>) -> Self {
        let (port, shape) = site.children()[0];
        Self {
            is_lazy: config.lazy,
            outbox: Outbox::new(port, shape.queue_depth, Topic::InPlace),
            background_blocks: config.dirty_background.of(BLOCK.index(config.metadata_cache.0)),
            expire: config.dirty_expire,
            check_every: config.dirty_check,
            is_timer_set: false,
            dealt_with_until: 0,
            cleaner_position: 0,
            batch: Vec::new(),
            is_reading_batch: false,
            tail_update: None,
            checkpoints: 0,
            relogged_blocks: 0,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.outbox.is_idle() && self.batch.is_empty() && self.tail_update.is_none()
    }

    /// `is_awaited` says that a sync waits for these blocks.
    pub fn after_commit(&mut self, ctx: &mut Context<'_>, journal: &mut Journal, is_awaited: bool) {
        if self.is_lazy {
            return;
        }
        if is_awaited || self.outbox.is_idle() && journal.logged.copies.len() as u64 > self.background_blocks {
            self.write_back(ctx, journal);
        } else if !std::mem::replace(&mut self.is_timer_set, true) {
            // To Linux, all of a device's metadata is one file, which expires as a whole.
            let due = ctx.now() + self.expire;
            ctx.set_timer(self.check_every * due.ns().div_ceil(self.check_every.ns()), Topic::InPlace.tag());
        }
    }

    pub fn on_timer(&mut self, ctx: &mut Context<'_>, journal: &mut Journal) {
        self.is_timer_set = false;
        self.write_back(ctx, journal);
    }

    /// Writes every committed block in place, in one sweep over the disk.
    pub fn write_back(&mut self, ctx: &mut Context<'_>, journal: &mut Journal) {
        let mut blocks: Vec<_> =
            journal.logged.transactions.iter().flat_map(|committed| journal.logged.resting(committed)).collect();
        self.write_in_place(ctx, journal, &mut blocks, Flags::BACKGROUND);
    }

    /// A block that a newer transaction has is left to that one.
    fn write_in_place(&mut self, ctx: &mut Context<'_>, journal: &mut Journal, blocks: &mut [u64], flags: Flags) {
        blocks.sort_unstable();
        let mut runs = Vec::<(Range<u64>, Chain)>::new();
        for &block in blocks.iter() {
            let is_held = journal.holds(block);
            let Some(copy) = journal.logged.copies.get_mut(&block).filter(|_| !is_held) else { continue };
            copy.is_leaving = true;
            match runs.last_mut() {
                Some((run, chain)) if run.end == block && *chain == copy.chain && length(run) < MAX_REQUEST_BLOCKS => {
                    run.end += 1
                }
                _ => runs.push((block..block + 1, copy.chain)),
            }
        }
        self.outbox.waiting.extend(runs.into_iter().map(|(run, chain)| request(Op::Write, &run, chain).with(flags)));
        self.outbox.send(ctx);
    }

    pub fn on_written(&mut self, ctx: &mut Context<'_>, journal: &mut Journal, write: &Request) {
        for block in BLOCK.touched(write.offset, write.length) {
            if journal.logged.copies.get(&block).is_some_and(|copy| copy.is_leaving) {
                journal.logged.remove(block);
            }
        }
        self.outbox.on_written(ctx);
    }

    /// `is_pressed` says that an operation waits for the log. Without that, the cleaner works only if it `may_begin`.
    pub fn advance(
        &mut self,
        ctx: &mut Context<'_>,
        disk: &Disk,
        journal: &mut Journal,
        buffers: &Buffers,
        [is_pressed, may_begin]: [bool; 2],
    ) {
        let (largest_blocks, is_short) = (journal.max_transaction_blocks, is_pressed && !journal.has_space());
        self.dealt_with_until = self.dealt_with_until.max(journal.logged.needed_from);
        if self.is_lazy {
            self.clean(ctx, disk, journal, buffers, is_pressed || may_begin);
        } else if is_short && self.dealt_with_until == journal.tail {
            self.checkpoint(ctx, journal);
        }
        let unneeded_blocks = journal.logged.needed_from - journal.tail;
        let is_getting_short = is_short || self.is_lazy && journal.free_blocks() < largest_blocks * 5 / 4;
        if self.tail_update.is_none() && (unneeded_blocks >= largest_blocks || unneeded_blocks > 0 && is_getting_short)
        {
            let chain = ctx.because(ctx.own_chain(), disk.journal_cause);
            disk.flush_both(ctx, chain, Topic::Tail);
            self.tail_update = Some(journal.logged.needed_from);
        }
    }

    pub fn on_tail_step(&mut self, ctx: &mut Context<'_>, disk: &Disk, journal: &mut Journal, done: &Request) {
        if done.op == Op::Flush {
            let write = request(Op::Write, &disk.journal_superblock(), done.chain).with(Flags::FUA);
            ctx.send(disk.journal_port, write, Topic::Tail.reply());
        } else {
            journal.tail = self.tail_update.take().unwrap_or(journal.tail);
        }
    }

    /// Writes the oldest transaction's blocks in place, in nearly the order in which they were dirtied.
    fn checkpoint(&mut self, ctx: &mut Context<'_>, journal: &mut Journal) {
        let Some(oldest) = journal.logged.transactions.front() else { return };
        let mut blocks: Vec<_> = journal.logged.resting(oldest).collect();
        self.dealt_with_until = oldest.positions.end;
        self.checkpoints += u64::from(ctx.is_measuring());
        blocks.chunks_mut(CHECKPOINT_BATCH).for_each(|batch| self.write_in_place(ctx, journal, batch, Flags::NONE));
    }

    /// Keeps room for one and a half transactions. Live blocks at the tail are logged again while they fill at most
    /// half of the log. Otherwise these, the coldest, are written in place.
    fn clean(&mut self, ctx: &mut Context<'_>, disk: &Disk, journal: &mut Journal, buffers: &Buffers, may_begin: bool) {
        while !self.is_reading_batch {
            let fits_in_log = journal.logged.copies.len() as u64 <= disk.log_blocks / 2;
            while let Some(&(block, position)) = self.batch.last().filter(|_| fits_in_log && journal.can_take_more()) {
                if journal.logged.rests_at(block, position) && !journal.holds(block) {
                    let chain = ctx.because(ctx.own_chain(), disk.metadata_cause);
                    journal.add(ctx, block, chain);
                    self.relogged_blocks += u64::from(ctx.is_measuring());
                }
                self.batch.pop();
            }
            journal.advance(ctx, disk);
            if !self.batch.is_empty() && fits_in_log && journal.is_committing() {
                return;
            }
            let cold = self.batch.drain(..).filter(|&(block, position)| journal.logged.rests_at(block, position));
            let mut cold: Vec<_> = cold.map(|(block, _)| block).collect();
            // The writes belong to the phase that forced them.
            for block in &cold {
                journal
                    .logged
                    .copies
                    .entry(*block)
                    .and_modify(|copy| copy.chain = copy.chain.in_phase(!ctx.is_measuring()));
            }
            self.write_in_place(ctx, journal, &mut cold, Flags::BACKGROUND);
            let soon_free_blocks = journal.free_blocks() + self.dealt_with_until - journal.tail;
            if !may_begin
                || soon_free_blocks >= journal.max_transaction_blocks * 3 / 2
                || !self.take_batch(ctx, disk, journal, buffers)
            {
                return;
            }
        }
    }

    /// Takes the next live blocks from the tail, and reads those that are not in memory. Returns false at the head.
    fn take_batch(&mut self, ctx: &mut Context<'_>, disk: &Disk, journal: &Journal, buffers: &Buffers) -> bool {
        let (logged, from) = (&journal.logged, self.cleaner_position);
        let next = logged.transactions.partition_point(|committed| committed.positions.end <= from);
        let Some(committed) = logged.transactions.get(next) else { return false };
        let copies = (0..).zip(&committed.blocks).map(|(index, &block)| (block, committed.position_of(index)));
        let live =
            copies.skip_while(|copy| copy.1 < from).filter(|&(block, position)| logged.rests_at(block, position));
        self.batch.extend(live.take(CLEANER_BATCH));
        self.cleaner_position = self.batch.get(CLEANER_BATCH - 1).map_or(committed.positions.end, |last| last.1 + 1);
        if self.cleaner_position == committed.positions.end {
            self.dealt_with_until = committed.positions.end;
        }
        let mut reads = Vec::new();
        self.batch
            .iter()
            .filter(|copy| !buffers.holds(journal, copy.0))
            .for_each(|copy| push_merged(&mut reads, copy.1..copy.1 + 1));
        let chain = ctx.because(ctx.own_chain(), disk.cleaner_cause);
        self.is_reading_batch = !reads.is_empty();
        if self.is_reading_batch {
            disk.read_log(ctx, reads, chain, Topic::Cleaner);
        }
        self.batch.reverse();
        true
    }

    pub fn on_batch_read(&mut self) {
        self.is_reading_batch = false;
    }
}
