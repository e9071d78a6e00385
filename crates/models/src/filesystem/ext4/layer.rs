//! Carries out each operation: its metadata reads, the journal, and then file data.

use std::collections::VecDeque;

use slab::Slab;
use stacksim_core::{
    Abort, Chain, Completion, Context, Control, CpuCost, Findings, Flags, Layer, ObjectId, Op, Reply, Request,
    RequestId, Status, Time, config::Site,
};

use super::{
    DataMode, Ext4,
    buffers::Buffers,
    disk::{Disk, Topic, request},
    effects::Effects,
    geometry::{BLOCK, Geometry},
    journal::Journal,
    reclaim::Reclaimer,
    tree::{Refusal, Tree},
};
use crate::{
    filesystem::directory_locks::DirectoryLocks,
    shared::{Barriers, Epoch},
};

struct Job {
    id: RequestId,
    request: Request,
    effects: Effects,
    /// How many of its needs are met, and how many of its dirtied blocks the journal has.
    met_needs: usize,
    logged_blocks: usize,
    /// The transaction that waits for its data.
    ordered_in: Option<u64>,
    epoch: Epoch,
}

/// ext4-lazy finds its blocks by reading the log's descriptors, each of which leads to the next.
struct Mount {
    id: RequestId,
    began: Time,
    positions: std::vec::IntoIter<u64>,
}

pub(super) struct Ext4Layer {
    tree: Tree,
    disk: Disk,
    buffers: Buffers,
    journal: Journal,
    reclaimer: Reclaimer,
    jobs: Slab<Job>,
    /// Jobs that wait for the journal, and since when any have.
    joining: VecDeque<usize>,
    stalled_since: Option<Time>,
    stall: Time,
    /// Controls, which wait for earlier jobs and then for the transactions before an id.
    after_jobs: Barriers<(RequestId, Control)>,
    syncs: VecDeque<(RequestId, u64)>,
    settling: Option<RequestId>,
    mount: Option<Mount>,
    mount_time: Option<Time>,
    cpu: CpuCost,
    locks: DirectoryLocks,
    data_mode: DataMode,
    is_lazy: bool,
    remounts: bool,
    discards: bool,
    has_workload_ended: bool,
    failed_operations: u64,
    /// What the journal has outside a miniature.
    full_journal_bytes: u64,
    /// How long a change takes to be committed and then written in place, or the time for as many files as in that.
    write_back_cycle: Time,
}

impl Ext4Layer {
    pub fn new(config: &Ext4, geometry: Geometry, site: &mut Site<'_>) -> Self {
        let disk = Disk::new(&geometry, site);
        Self {
            tree: Tree::new(config, &geometry, site.random_stream()),
            buffers: Buffers::new(BLOCK.index(config.metadata_cache.0), config.lazy),
            journal: Journal::new(config, &disk, site),
            reclaimer: Reclaimer::new(config, site),
            disk,
            jobs: Slab::new(),
            joining: VecDeque::new(),
            stalled_since: None,
            stall: Time::ZERO,
            after_jobs: Barriers::default(),
            syncs: VecDeque::new(),
            settling: None,
            mount: None,
            mount_time: None,
            cpu: CpuCost::new(config.cpu_time, config.cpu_rate),
            locks: DirectoryLocks::default(),
            data_mode: config.data,
            is_lazy: config.lazy,
            remounts: config.remount && config.lazy,
            discards: config.discard,
            has_workload_ended: false,
            failed_operations: 0,
            full_journal_bytes: BLOCK.index(config.full_journal_size(site).0) * BLOCK.bytes(),
            write_back_cycle: (config.commit_interval + config.dirty_expire + config.dirty_check)
                .divided(site.long_run().unwrap_or_default().file_divisor),
        }
    }

    fn refuse(&mut self, ctx: &mut Context<'_>, id: RequestId, refusal: Refusal) {
        let size = self.tree.size();
        match refusal {
            Refusal::NoBlocks => {
                ctx.abort(Abort::full(format!("its {size} are full. Raise its `size` or its device's `capacity`")))
            }
            Refusal::NoInodes => {
                ctx.abort(Abort::full(format!("its {size} have no inode left. Raise its `size` or `inodes_per_group`")))
            }
            Refusal::Missing => {
                self.failed_operations += u64::from(ctx.is_measuring());
                ctx.complete_with(id, Status::Missing);
            }
        }
    }

    fn read_metadata(&mut self, ctx: &mut Context<'_>, index: usize) {
        let job = &mut self.jobs[index];
        while let Some(need) = job.effects.needs.get(job.met_needs) {
            job.met_needs += 1;
            if !self.buffers.get(ctx, &self.disk, &self.journal, need, index, job.request.chain) {
                return;
            }
        }
        if job.effects.dirtied.is_empty() { self.transfer_data(ctx, index) } else { self.joining.push_back(index) }
    }

    /// Returns whether the journal has taken all of a job's blocks.
    fn join(&mut self, ctx: &mut Context<'_>, index: usize) -> bool {
        let (Job { effects, request, logged_blocks, .. }, journal) = (&mut self.jobs[index], &mut self.journal);
        let chain = ctx.because(Chain::USER.in_phase(request.chain.is_warm_up()), self.disk.metadata_cause);
        while journal.can_take_more() {
            let data =
                effects.data.iter_mut().filter(|data| self.data_mode == DataMode::Journal && data.0 == Op::Write);
            if let Some(block) = data.into_iter().find_map(|data| data.1.next()) {
                journal.add(ctx, block, request.chain);
            } else if let Some(block) = effects.revoked.pop() {
                journal.revoke(ctx, block, chain);
                self.buffers.remove(block);
            } else {
                journal.add(ctx, effects.dirtied[*logged_blocks], chain);
                *logged_blocks += 1;
                if *logged_blocks == effects.dirtied.len() {
                    let node = self
                        .tree
                        .nodes
                        .get_mut(&request.object())
                        .filter(|_| !matches!(request.op, Op::Read | Op::List));
                    if let Some(node) = node {
                        node.transaction = Some(journal.running.id);
                        let changes_data = effects.changes_data_map || self.data_mode == DataMode::Journal;
                        if request.op != Op::Touch && (request.op != Op::Write || changes_data) {
                            node.data_transaction = node.transaction;
                        }
                    }
                    return true;
                }
            }
        }
        false
    }

    fn transfer_data(&mut self, ctx: &mut Context<'_>, index: usize) {
        let job = &mut self.jobs[index];
        let chain = if job.request.op == Op::Clone {
            ctx.because(job.request.chain, self.disk.copy_cause)
        } else {
            job.request.chain
        };
        job.effects.data.retain(|data| !data.1.is_empty());
        if job.effects.data.is_empty() {
            return self.finish(ctx, index);
        }
        let requests =
            job.effects.data.drain(..).map(|(op, blocks)| request(op, &blocks, chain).with(job.request.flags));
        ctx.send_all(requests.map(|request| (self.disk.port, request)), Topic::Job(index).reply());
        if job.effects.has_allocated_data && self.data_mode == DataMode::Ordered {
            job.ordered_in = Some(self.journal.running.id);
            self.journal.running.ordered_writes += 1;
        }
    }

    fn finish(&mut self, ctx: &mut Context<'_>, index: usize) {
        let Job { id, request, effects, ordered_in, epoch, .. } = self.jobs.remove(index);
        self.after_jobs.end_work(epoch);
        ordered_in
            .and_then(|id| self.journal.transaction(id))
            .into_iter()
            .for_each(|transaction| transaction.ordered_writes -= 1);
        let is_in_journal = effects.has_allocated_data || self.data_mode == DataMode::Journal;
        if request.op != Op::Fsync && !(request.op == Op::Write && request.flags.contains(Flags::FUA) && is_in_journal)
        {
            return ctx.complete(id);
        }
        let node = self.tree.nodes.get(&request.object());
        let transaction = node.and_then(|node| match node.is_directory() {
            true => Some(self.journal.running.id),
            false if request.flags.contains(Flags::DATA_ONLY) => node.data_transaction,
            false => node.transaction,
        });
        ctx.note_wait(id);
        self.journal.sync(ctx, &self.disk, transaction, id, request.chain);
    }

    fn end_commit(&mut self, ctx: &mut Context<'_>, transaction: u64) {
        let chain = ctx.own_chain();
        self.tree.blocks.end_transaction(transaction, |blocks| {
            if self.discards {
                ctx.send(self.disk.port, request(Op::Discard, blocks, chain), Reply::Ignore);
            }
        });
        self.reclaimer.after_commit(ctx, &mut self.journal, !self.syncs.is_empty() || self.settling.is_some());
    }

    /// Lets through whatever has become possible.
    fn advance(&mut self, ctx: &mut Context<'_>) {
        self.journal.advance(ctx, &self.disk);
        while let Some(&index) = self.joining.front().filter(|_| self.journal.can_take_more()) {
            if self.join(ctx, index) {
                self.joining.pop_front();
                self.transfer_data(ctx, index);
            }
            self.journal.advance(ctx, &self.disk);
        }
        if !self.joining.is_empty() {
            self.stalled_since.get_or_insert(ctx.now());
        } else if let Some(since) = self.stalled_since.take() {
            self.stall += ctx.now() - since;
        }
        let may_clean = self.settling.is_none() && !self.has_workload_ended;
        self.reclaimer.advance(
            ctx,
            &self.disk,
            &mut self.journal,
            &self.buffers,
            [!self.joining.is_empty(), may_clean],
        );
        self.advance_controls(ctx);
    }

    fn advance_controls(&mut self, ctx: &mut Context<'_>) {
        while let Some((id, control)) = self.after_jobs.pop_ready() {
            match control {
                Control::Settle => self.settling = Some(id),
                _ => self.syncs.push_back((id, self.journal.running.id + u64::from(!self.journal.running.is_empty()))),
            }
            self.journal.want(self.journal.running.id);
            if !self.is_lazy {
                self.reclaimer.write_back(ctx, &mut self.journal);
            }
        }
        if self.syncs.is_empty() && self.settling.is_none() {
            return;
        }
        let unplaced =
            self.journal.logged.transactions.front().filter(|_| !self.is_lazy).map_or(u64::MAX, |oldest| oldest.id);
        while let Some(&(id, _)) =
            self.syncs.front().filter(|sync| self.journal.has_committed_before(sync.1) && unplaced >= sync.1)
        {
            self.syncs.pop_front();
            ctx.complete(id);
        }
        // What is left to wait for is in the running transaction.
        let is_quiet = self.reclaimer.is_idle() && !self.journal.is_committing();
        if is_quiet && (self.settling.is_some() || !self.syncs.is_empty()) {
            self.journal.want(self.journal.running.id);
        }
        self.journal.advance(ctx, &self.disk);
        if let Some(id) = self.settling.take_if(|_| is_quiet && !self.journal.is_committing()) {
            let committed =
                self.journal.logged.transactions.iter().filter(|_| self.remounts && self.has_workload_ended);
            let positions: Vec<_> = committed.flat_map(|committed| committed.control_blocks()).collect();
            self.mount = Some(Mount { id, began: ctx.now(), positions: positions.into_iter() });
            self.continue_mount(ctx);
        }
    }

    fn continue_mount(&mut self, ctx: &mut Context<'_>) {
        if let Some(position) = self.mount.as_mut().and_then(|mount| mount.positions.next()) {
            let chain = ctx.because(Chain::USER, self.disk.mount_cause);
            self.disk.read_log(ctx, Some(position..position + 1), chain, Topic::Mount);
        } else if let Some(mount) = self.mount.take() {
            self.mount_time = Some(ctx.now() - mount.began);
            ctx.complete(mount.id);
        }
    }
}

impl Layer for Ext4Layer {
    fn on_request(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        let now = ctx.now();
        self.tree.blocks.running_transaction = self.journal.running.id;
        let effects = match self.tree.apply(ctx.objects(), &request, now) {
            Ok(effects) => effects,
            Err(refusal) => return self.refuse(ctx, id, refusal),
        };
        effects.fresh.iter().for_each(|&block| self.buffers.insert(block));
        let epoch = self.after_jobs.begin_work();
        let job = Job { id, request, effects, met_needs: 0, logged_blocks: 0, ordered_in: None, epoch };
        // The write that a touch tells of is paid for when it arrives.
        if request.op != Op::Touch {
            let span = self.cpu.of(request.moved_bytes());
            let start = self.locks.take_turn(ctx, &request, span);
            ctx.hold_until(id, start);
            ctx.compute_for(id, request.origin, span);
        }
        let index = self.jobs.insert(job);
        self.read_metadata(ctx, index);
        self.advance(ctx);
    }

    fn occupy(&mut self, ctx: &mut Context<'_>, file: ObjectId, _: u16) {
        if self.tree.lay_out(ctx.objects(), file).is_err() {
            ctx.abort(format!("its {} cannot hold the files from before the run", self.tree.size()));
        }
    }

    fn on_completion(&mut self, ctx: &mut Context<'_>, completion: Completion) {
        let (topic, status) = (Topic::of(completion.tag), completion.status);
        if !matches!(topic, Topic::Job(_)) {
            ctx.note_unreported(&completion.request, status);
        }
        match topic {
            Topic::Job(index) => {
                ctx.note_status(self.jobs[index].id, status);
                self.finish(ctx, index);
            }
            Topic::Fetch(fetch) => {
                for index in self.buffers.on_completion(fetch) {
                    ctx.note_status(self.jobs[index].id, status);
                    ctx.note_wait(self.jobs[index].id);
                    self.read_metadata(ctx, index);
                }
            }
            Topic::Commit | Topic::CommitDue(_) => {
                self.journal.on_completion(ctx, &self.disk, status).into_iter().for_each(|id| self.end_commit(ctx, id))
            }
            Topic::InPlace => self.reclaimer.on_written(ctx, &mut self.journal, &completion.request),
            Topic::Cleaner => self.reclaimer.on_batch_read(),
            Topic::Tail => self.reclaimer.on_tail_step(ctx, &self.disk, &mut self.journal, &completion.request),
            Topic::Mount => self.continue_mount(ctx),
        }
        self.advance(ctx);
    }

    fn on_timer(&mut self, ctx: &mut Context<'_>, tag: u64) {
        match Topic::of(tag) {
            Topic::CommitDue(transaction) => self.journal.want(transaction),
            _ => self.reclaimer.on_timer(ctx, &mut self.journal),
        }
        self.advance(ctx);
    }

    fn on_control(&mut self, ctx: &mut Context<'_>, id: RequestId, control: Control) {
        if control == Control::DropCaches {
            self.buffers.clear();
            self.tree.epoch += 1;
            return ctx.complete(id);
        }
        self.after_jobs.wait((id, control));
        self.advance(ctx);
    }

    fn begin_measuring(&mut self) {
        (self.stall, self.stalled_since) = (Time::ZERO, None);
    }

    fn end_workload(&mut self, _: Time) {
        self.has_workload_ended = true;
    }

    fn gauges(&self, record: &mut dyn FnMut(&'static str, f64)) {
        record("journal_used_share", 1.0 - self.journal.free_blocks() as f64 / self.disk.log_blocks as f64);
        record("journal_live_bytes", (self.journal.logged.copies.len() as u64 * BLOCK.bytes()) as f64);
    }

    fn turnovers(&self, now: Time, record: &mut dyn FnMut(&'static str, f64)) {
        let journal_turns = self.journal.head as f64 / self.disk.log_blocks as f64;
        // Only a lazy journal's fill changes what is written. The other's blocks are in place long before it wraps.
        match self.is_lazy {
            true => record("journal", journal_turns),
            false if journal_turns == 0.0 => record("dirty metadata", 0.0),
            false => record("dirty metadata", journal_turns.max(now.s() / self.write_back_cycle.s())),
        }
    }

    fn report(&self, findings: &mut Findings<'_>) {
        findings.add("commits", self.journal.commits);
        findings.add("checkpoints", self.reclaimer.checkpoints);
        findings.add("metadata_hits", self.buffers.hits);
        findings.add("metadata_misses", self.buffers.misses);
        findings.add("failed_operations", self.failed_operations);
        findings.largest_total("journal_stall_s", self.stall);
        findings.largest("journal_bytes", self.full_journal_bytes as f64);
        findings.largest(
            "peak_used_bytes",
            findings.at_full_size((self.tree.size().0 - self.tree.blocks.least_free_count * BLOCK.bytes()) as f64),
        );
        if self.is_lazy {
            findings.add_held("mapped_blocks", self.journal.logged.copies.len() as u64);
            findings.add("relogged_bytes", self.reclaimer.relogged_blocks * BLOCK.bytes());
            findings.largest("mount_s", self.mount_time.filter(|_| self.remounts).map(Time::s));
        }
    }

    fn audit(&self) -> Result<(), String> {
        self.tree.audit()?;
        self.journal.audit()
    }
}
