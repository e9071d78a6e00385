//! The database's state, and which part of it each input goes to.

mod compactions;
mod reads;
mod stats;
mod turnover;
mod writes;

use std::collections::VecDeque;

use compactions::Work;
use slab::Slab;
use stacksim_core::{
    Cause, Class, Completion, Context, Control, Findings, Flags, Layer, Object, ObjectId, Op, Port, Request, RequestId,
    Time, config::Site,
};
use stats::Counts;
use turnover::Turnover;
use writes::{Call, Pressure};

use super::{
    RocksDb,
    cutting::cut,
    format::{self, Layout},
    style::{self, Style},
    tree::{Table, Tree},
};
use crate::database::lsm::{
    BlockCache, BlockReads, Causes, Channel, LiveFiles, LogSettings, Memtable, Preloaded, Run, WriteAheadLog, tags,
};

/// RocksDB's cache keeps half of its room for blocks that have been used again.
const BLOCK_CACHE_SHARES: [f64; 2] = [0.5, 0.5];

/// What a completion or a timer is for. It shares a tag with the index of the one that is meant.
#[derive(Clone, Copy)]
enum Topic {
    Log,
    Work,
    Block,
    Namespace,
    Stall,
}

impl Topic {
    const ALL: [Self; 5] = [Self::Log, Self::Work, Self::Block, Self::Namespace, Self::Stall];

    fn tag(self, index: usize) -> u64 {
        tags::join(self as u8, index)
    }

    fn of(tag: u64) -> (Self, usize) {
        let (topic, index) = tags::split(tag);
        (Self::ALL[usize::from(topic)], index)
    }
}

pub(super) struct Store {
    config: RocksDb,
    port: Port,
    causes: Causes,
    style: Box<dyn Style>,
    tree: Tree,
    live_files: LiveFiles,
    reads: BlockReads,
    work: Slab<Work>,
    log: Option<WriteAheadLog>,
    logged_bytes: u64,
    memtable: Memtable,
    memtable_bytes: f64,
    memtable_limit_bytes: f64,
    /// Oldest first, each with the number of its log.
    full_memtables: Vec<(Run, u64)>,
    is_flushing: bool,
    /// Of the last flush. Preloaded rows have 0.
    flush_number: u64,
    /// The puts and deletes of a client call that has not all arrived.
    call: Call,
    stalled: VecDeque<Call>,
    stalled_since: Time,
    slowed_until: Option<Time>,
    pressure: Pressure,
    uncounted_keys: u64,
    counts: Counts,
    /// Made at the first request, as objects cannot be added before the run.
    directory: Option<ObjectId>,
    tables_made: u64,
    settle: Option<RequestId>,
    turnover: Turnover,
    is_long_run: bool,
    /// The part of a real file that a miniature has written since it last synced one.
    unsynced_share: f64,
}

impl Store {
    pub fn new(config: &RocksDb, site: &mut Site<'_>) -> Self {
        let levels = if config.is_leveled() { config.num_levels as usize } else { 1 };
        let mut reads = BlockReads::default();
        reads.caches.push(BlockCache::new(config.block_cache.0, BLOCK_CACHE_SHARES));
        Self {
            config: config.clone(),
            port: site.children()[0].0,
            causes: Causes::new(site),
            style: style::of(config),
            tree: Tree::new(levels),
            live_files: LiveFiles::default(),
            reads,
            work: Slab::new(),
            log: None,
            logged_bytes: 0,
            memtable: Memtable::default(),
            memtable_bytes: 0.0,
            memtable_limit_bytes: format::memtable_limit_bytes(config),
            full_memtables: Vec::new(),
            is_flushing: false,
            flush_number: 0,
            call: Call::new(),
            stalled: VecDeque::new(),
            stalled_since: Time::ZERO,
            slowed_until: None,
            pressure: Pressure::None,
            uncounted_keys: 0,
            counts: Counts::default(),
            directory: None,
            tables_made: 0,
            settle: None,
            turnover: Turnover::default(),
            is_long_run: site.long_run().is_some(),
            unsynced_share: 0.0,
        }
    }

    /// Preloaded rows lie in the last level, as if they had been ingested. After long use they lie in the first that
    /// holds them, unless the levels are sized from the last one up.
    fn preloaded_level(&self, bytes: u64) -> usize {
        let (config, last) = (&self.config, self.tree.levels.len() - 1);
        let target_bytes = |level: usize| {
            config.max_bytes_for_level_base.0 as f64 * config.max_bytes_for_level_multiplier.powi(level as i32 - 1)
        };
        let has_grown = self.is_long_run && !config.level_compaction_dynamic_level_bytes;
        (1..last).find(|&level| has_grown && bytes as f64 <= target_bytes(level)).unwrap_or(last)
    }

    fn open(&mut self, ctx: &mut Context<'_>) {
        let directory =
            *self.directory.insert(ctx.objects().add(Object::directory(ObjectId::ROOT, "rocksdb").pre_existing(0)));
        let settings = LogSettings {
            directory,
            roll_bytes: u64::MAX,
            syncs_in_flight: 1,
            is_durable: self.config.sync,
            retention: Time::ZERO,
        };
        let channel = self.own_channel(ctx, self.causes.wal, Flags::NONE, Topic::Log.tag(0));
        self.log = (!self.config.disable_wal).then(|| WriteAheadLog::new(settings, channel));
        let Some(preload) = self.config.preload else { return };
        let rows =
            Preloaded::new(preload.rows, format::cell_bytes(&self.config, preload.key_bytes, preload.value_bytes));
        let all = Run::preloaded(rows);
        let bytes = Layout::new(&self.config, all.totals()).file_bytes;
        let (level, weight) = (self.preloaded_level(bytes), self.config.files_in_one(bytes));
        let target_bytes =
            if self.config.is_leveled() { weight * self.config.target_file_size_base.0 } else { u64::MAX };
        for run in cut(&self.config, all, target_bytes, &[]).into_iter().filter(|run| run.totals().cells > 0) {
            let table = self.new_table(ctx, run, Class::Data, (0, 0));
            ctx.objects().get_mut(table.object).into_iter().for_each(|file| file.initial_bytes = Some(table.bytes()));
            ctx.occupy(self.port, table.object, 0);
            self.tree.insert(level, Table { weight, ..table });
        }
    }

    /// For work that the database starts by itself, now.
    fn own_channel(&self, ctx: &mut Context<'_>, cause: Cause, flags: Flags, tag: u64) -> Channel {
        Channel { port: self.port, origin: 0, chain: ctx.because(ctx.own_chain(), cause), flags, tag }
    }

    fn new_table(&mut self, ctx: &mut Context<'_>, run: Run, class: Class, flushes: (u64, u64)) -> Table {
        self.tables_made += 1;
        let mut file = Object::file(self.directory.unwrap_or(ObjectId::ROOT), format!("{:06}.sst", self.tables_made));
        (file.class, file.group) = (class, Some(0));
        let object = ctx.objects().add(file);
        self.live_files.retain(object);
        Table { object, layout: Layout::new(&self.config, run.totals()), run, flushes, is_compacting: false, weight: 1 }
    }

    fn release(&mut self, ctx: &mut Context<'_>, file: ObjectId) {
        let channel = self.own_channel(ctx, self.causes.compaction, Flags::NONE, Topic::Namespace.tag(0));
        self.live_files.release(ctx, file, channel);
    }

    /// Starts whatever has become possible.
    fn resume(&mut self, ctx: &mut Context<'_>) {
        self.start_flush(ctx);
        self.measure_pressure();
        self.start_compactions(ctx);
        self.measure_pressure();
        self.admit_stalled(ctx);
        self.settle.take_if(|_| self.work.is_empty()).into_iter().for_each(|id| ctx.complete(id));
    }
}

impl Layer for Store {
    fn on_request(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        if self.directory.is_none() {
            self.open(ctx);
        }
        match request.op {
            // RocksDB has no columns, so a client changes one by reading the row and writing all of it.
            Op::Put if request.offset > 0 => self.get(ctx, id, &request),
            Op::Put | Op::Delete => self.mutate(ctx, id, request),
            Op::Get => self.get(ctx, id, &request),
            Op::Scan => self.scan(ctx, id, &request),
            _ => ctx.complete(id),
        }
        if !request.flags.contains(Flags::BATCH_CONTINUES) {
            self.end_call(ctx);
        }
    }

    fn on_completion(&mut self, ctx: &mut Context<'_>, completion: Completion) {
        match Topic::of(completion.tag) {
            (Topic::Log, _) => self.log.iter_mut().for_each(|log| log.on_completion(ctx, &completion)),
            (Topic::Work, slot) => self.continue_work(ctx, slot, &completion),
            (Topic::Block, _) => {
                self.reads.receive(ctx, completion.tag, completion.status);
                self.release_read_files(ctx);
            }
            _ => ctx.objects().remove(completion.request.object()),
        }
    }

    fn on_timer(&mut self, ctx: &mut Context<'_>, tag: u64) {
        match Topic::of(tag) {
            (Topic::Work, slot) => self.on_piece_merged(ctx, slot),
            _ => self.admit_stalled(ctx),
        }
    }

    fn on_control(&mut self, ctx: &mut Context<'_>, id: RequestId, control: Control) {
        self.end_call(ctx);
        match control {
            Control::Settle if !self.work.is_empty() => self.settle = Some(id),
            Control::DropCaches => {
                self.reads.drop_caches();
                ctx.complete(id);
            }
            _ => ctx.complete(id),
        }
    }

    fn begin_measuring(&mut self) {
        self.counts = Counts::default();
        self.reads.begin_measuring();
    }

    fn gauges(&self, record: &mut dyn FnMut(&'static str, f64)) {
        record("store_bytes", self.tree.bytes() as f64);
        record("level0_files", self.tree.levels[0].len() as f64);
        record("pending_compaction_bytes", self.style.pending_bytes(&self.config, &self.tree) as f64);
        record("running_compactions", self.tree.claims.len() as f64);
    }

    fn turnovers(&self, _: Time, record: &mut dyn FnMut(&'static str, f64)) {
        record("levels", self.level_turnovers());
        record("block cache", self.reads.turnovers());
    }

    fn report(&self, findings: &mut Findings<'_>) {
        self.report_stats(findings);
    }

    fn audit(&self) -> Result<(), String> {
        let outputs = self.work.iter().flat_map(|(_, work)| work.outputs.iter().map(|output| &output.0));
        self.live_files
            .audit(self.tree.tables().chain(outputs).map(|table| table.object).chain(self.reads.files_in_use()))?;
        self.tree.audit()
    }
}
