//! Metadata on its way to the disk: changed in memory, then logged, and at last written in place.

use std::{collections::BTreeMap, ops::Range};

use hashlink::LruCache;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use stacksim_core::{Cause, Chain, Context, Flags, Op, Port, Request, Time, config::Site};

use super::{BLOCK, Xfs};
use crate::shared::{JobId, Script, Step, push_merged};

/// A block's changes are kept track of in pieces of this size.
const CHUNK_BYTES: u64 = 128;
/// The log is written from buffers of this size, each of which begins with a header.
const RECORD_BYTES: u64 = 32 << 10;
const RECORD_HEADER_BYTES: u64 = 512;
/// What begins and ends a checkpoint, stands before each stretch of data, and describes a block.
const CHECKPOINT_BYTES: u64 = 52;
const REGION_BYTES: u64 = 12;
const BLOCK_FORMAT_BYTES: u64 = 36;
/// An inode's description and its core.
const INODE_BYTES: u64 = 56 + 176 + 3 * REGION_BYTES;
/// Inodes are read and written 32 at a time.
pub(super) const CLUSTER_BYTES: u64 = 16 << 10;

/// A block, a sector or a cluster of inodes.
#[derive(Debug, Clone, Copy)]
pub(super) struct Buffer {
    pub offset: u64,
    pub bytes: u64,
}

impl Buffer {
    pub fn of_block(block: u64) -> Self {
        Self { offset: block * BLOCK.bytes(), bytes: BLOCK.bytes() }
    }

    /// An inode's number is its place on the disk.
    pub fn of_inode(number: u64) -> Self {
        Self { offset: number / CLUSTER_BYTES * CLUSTER_BYTES, bytes: CLUSTER_BYTES }
    }
}

pub(super) struct Log {
    port: Port,
    place: Range<u64>,
    sector_bytes: u64,
    interval: Time,
    log_cause: Cause,
    metadata_cause: Cause,
    /// The inodes that have changed since the last checkpoint: what their forks take, and whether reading their data
    /// needs the change.
    changed_inodes: FxHashMap<u64, (u64, bool)>,
    changed_buffers: FxHashSet<u64>,
    /// By offset, the size of each buffer that is not in place yet, and its chunks that have changed since it was.
    /// All of those are logged again with each further change.
    unplaced: BTreeMap<u64, (u64, u32)>,
    /// Each with the job that read it.
    cached: LruCache<u64, JobId, FxBuildHasher>,
    /// Those that the operation in hand needs.
    needed: Vec<Buffer>,
    /// What happens meanwhile was done before the run.
    pub is_silent: bool,
    written_bytes: u64,
    /// All that was logged before this is in place.
    tail_bytes: u64,
    last_force: JobId,
    due: Option<Time>,
    pub forces: u64,
}

impl Log {
    pub fn new(config: &Xfs, blocks: Range<u64>, site: &mut Site<'_>) -> Self {
        Self {
            port: site.children()[0].0,
            place: blocks.start * BLOCK.bytes()..blocks.end * BLOCK.bytes(),
            sector_bytes: config.sector_size.0,
            interval: config.sync_interval,
            log_cause: site.cause("journal"),
            metadata_cause: site.cause("metadata"),
            changed_inodes: FxHashMap::default(),
            changed_buffers: FxHashSet::default(),
            unplaced: BTreeMap::new(),
            cached: LruCache::with_hasher(
                (config.metadata_cache.0 / CLUSTER_BYTES.midpoint(BLOCK.bytes())) as usize,
                FxBuildHasher,
            ),
            needed: Vec::new(),
            is_silent: false,
            written_bytes: 0,
            tail_bytes: 0,
            last_force: 0,
            due: None,
            forces: 0,
        }
    }

    pub fn size_bytes(&self) -> u64 {
        self.place.end - self.place.start
    }

    pub fn read(&mut self, buffer: Buffer) {
        self.needed.extend((!self.is_silent).then_some(buffer));
    }

    /// Its old contents do not matter.
    pub fn begin(&mut self, buffer: Buffer) {
        if !self.is_silent {
            self.cached.insert(buffer.offset, 0);
            self.unplaced.insert(buffer.offset, (buffer.bytes, 0));
        }
    }

    /// Changes a buffer's header, and a range of it.
    pub fn change(&mut self, buffer: Buffer, bytes: Range<u64>) {
        if !self.is_silent {
            self.read(buffer);
            let below = |end: u64| ((1u64 << end.min(buffer.bytes / CHUNK_BYTES).min(32)) - 1) as u32;
            let chunks = below(bytes.end.div_ceil(CHUNK_BYTES)) & !below(bytes.start / CHUNK_BYTES);
            self.unplaced.entry(buffer.offset).or_insert((buffer.bytes, 0)).1 |= 1 | chunks;
            self.changed_buffers.insert(buffer.offset);
        }
    }

    pub fn change_inode(&mut self, number: u64, fork_bytes: u64, changes_data: bool) {
        if !self.is_silent {
            let cluster = Buffer::of_inode(number);
            self.read(cluster);
            self.unplaced.entry(cluster.offset).or_insert((cluster.bytes, 0));
            let change = self.changed_inodes.entry(number).or_default();
            *change = (change.0.max(fork_bytes), change.1 || changes_data);
        }
    }

    pub fn forget(&mut self, buffer: Buffer) {
        self.cached.remove(&buffer.offset);
        self.unplaced.remove(&buffer.offset);
    }

    pub fn drop_clean_buffers(&mut self) {
        self.cached.clear();
    }

    /// Reads what the operation in hand has needed and memory lacks, each buffer after the one that led to it.
    pub fn fetch(&mut self, ctx: &mut Context<'_>, chain: Chain, script: &mut Script) {
        for buffer in self.needed.drain(..) {
            match self.cached.get(&buffer.offset) {
                Some(&reader) => script.steps.extend((reader > 0).then_some(Step::After(reader))),
                None => {
                    let read =
                        Request::new(Op::Read, buffer.offset, buffer.bytes, ctx.because(chain, self.metadata_cause));
                    script.steps.extend([Step::Send(self.port, read), Step::Join]);
                    self.cached.insert(buffer.offset, script.job);
                }
            }
        }
        if !self.unplaced.is_empty() {
            let is_filling =
                self.written_bytes - self.tail_bytes + self.changed_estimate_bytes() > self.size_bytes() / 4 * 3;
            self.due = Some(if is_filling { ctx.now() } else { self.due.unwrap_or(ctx.now() + self.interval) });
        }
    }

    fn changed_estimate_bytes(&self) -> u64 {
        self.changed_inodes.len() as u64 * INODE_BYTES + self.changed_buffers.len() as u64 * BLOCK.bytes()
    }

    pub fn due(&self) -> Option<Time> {
        self.due
    }

    /// Makes an inode durable, and before that its data.
    pub fn sync(&mut self, ctx: &mut Context<'_>, number: u64, request: &Request, script: &mut Script) {
        let change = self.changed_inodes.get(&number);
        if change.is_some_and(|change| change.1 || !request.flags.contains(Flags::DATA_ONLY)) {
            return self.force(ctx, request.chain, script);
        }
        script.steps.extend([
            Step::After(self.last_force),
            Step::Send(self.port, Request::new(Op::Flush, 0, 0, request.chain)),
        ]);
    }

    /// Logs everything that has changed, as one checkpoint.
    pub fn force(&mut self, ctx: &mut Context<'_>, chain: Chain, script: &mut Script) {
        let inodes = self.changed_inodes.drain().map(|(_, (fork_bytes, _))| INODE_BYTES + fork_bytes);
        let buffers = self.changed_buffers.drain().map(|offset| {
            let chunks = self.unplaced.get(&offset).map_or(0, |buffer| buffer.1);
            let stretches = (chunks & !(chunks << 1)).count_ones();
            BLOCK_FORMAT_BYTES + REGION_BYTES * u64::from(stretches) + CHUNK_BYTES * u64::from(chunks.count_ones())
        });
        match inodes.chain(buffers).sum() {
            0 => script.steps.push(Step::After(self.last_force)),
            bytes => self.write(ctx, bytes, chain, script),
        }
    }

    /// Each record is durable when it completes, and so is all that was written before.
    fn write(&mut self, ctx: &mut Context<'_>, bytes: u64, chain: Chain, script: &mut Script) {
        let chain = ctx.because(Chain::USER.in_phase(chain.is_warm_up()), self.log_cause);
        let (mut left_bytes, room_bytes) = (CHECKPOINT_BYTES + bytes, RECORD_BYTES - RECORD_HEADER_BYTES);
        script.steps.extend([Step::Join, Step::Send(self.port, Request::new(Op::Flush, 0, 0, chain)), Step::Join]);
        while left_bytes > 0 {
            let bytes = (RECORD_HEADER_BYTES + left_bytes.min(room_bytes)).next_multiple_of(self.sector_bytes);
            let offset = (self.written_bytes % self.size_bytes()).min(self.size_bytes() - bytes);
            script.steps.push(Step::Send(
                self.port,
                Request::new(Op::Write, self.place.start + offset, bytes, chain).with(Flags::FUA),
            ));
            (self.written_bytes, left_bytes) = (self.written_bytes + bytes, left_bytes.saturating_sub(room_bytes));
        }
        script.steps.push(Step::Join);
        (self.last_force, self.forces) = (script.job, self.forces + u64::from(ctx.counts(chain)));
    }

    /// Forces the log, and writes in place all that it holds. A last record says that the log is empty.
    pub fn push(&mut self, ctx: &mut Context<'_>, script: &mut Script) {
        let (chain, mut runs) = (ctx.because(ctx.own_chain(), self.metadata_cause), Vec::new());
        self.force(ctx, chain, script);
        std::mem::take(&mut self.unplaced)
            .into_iter()
            .for_each(|(offset, (bytes, _))| push_merged(&mut runs, offset..offset + bytes));
        let write =
            |run: &Range<u64>| Request::new(Op::Write, run.start, run.end - run.start, chain).with(Flags::BACKGROUND);
        script.steps.extend(runs.iter().map(|run| Step::Send(self.port, write(run))));
        if !runs.is_empty() {
            // An fsync does not wait for this one.
            let last_force = self.last_force;
            self.write(ctx, BLOCK_FORMAT_BYTES + 3 * CHUNK_BYTES, chain, script);
            self.last_force = last_force.min(script.job - 1);
        }
        (self.tail_bytes, self.due) = (self.written_bytes, None);
    }
}
