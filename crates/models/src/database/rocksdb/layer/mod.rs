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
    Class, Completion, Context, Control, CpuCost, Findings, Flags, Layer, Object, ObjectId, Request, RequestId, Status,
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
    BlockCache, Blocks, Calls, Database, FrontEnd, LogSettings, Memtable, Preloaded, Run, Topic, WriteAheadLog,
};

/// RocksDB's cache keeps half of its room for blocks that have been used again.
const BLOCK_CACHE_SHARES: [f64; 2] = [0.5, 0.5];

pub(super) struct Store {
    config: RocksDb,
    front: FrontEnd,
    style: Box<dyn Style>,
    tree: Tree,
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
    counts: Counts,
    /// Made at the first request, as objects cannot be added before the run.
    directory: Option<ObjectId>,
    tables_made: u64,
    settle: Option<RequestId>,
    turnover: Turnover,
    is_long_run: bool,
    has_stopped: bool,
    /// The part of a real file that a miniature has written since it last synced one.
    unsynced_share: f64,
}

impl Store {
    pub fn new(config: &RocksDb, site: &mut Site<'_>) -> Self {
        let levels = if config.is_leveled() { config.num_levels as usize } else { 1 };
        let cpu = CpuCost::new(config.cpu_time, config.cpu_rate);
        let mut front = FrontEnd::new(site, Calls::new(None, cpu, cpu), Flags::NONE, Time::ZERO, config.tracked_keys);
        front.reads.caches.push(BlockCache::new(config.block_cache.0, BLOCK_CACHE_SHARES));
        Self {
            config: config.clone(),
            front,
            style: style::of(config),
            tree: Tree::new(levels),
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
            counts: Counts::default(),
            directory: None,
            tables_made: 0,
            settle: None,
            turnover: Turnover::default(),
            is_long_run: site.long_run().is_some(),
            has_stopped: false,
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
        let channel = self.front.channel(ctx, 0, self.front.causes.wal, Flags::NONE, Topic::Log(0));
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
            ctx.occupy(self.front.port, table.object, 0);
            self.tree.insert(level, Table { weight, ..table });
        }
    }

    fn new_table(&mut self, ctx: &mut Context<'_>, run: Run, class: Class, flushes: (u64, u64)) -> Table {
        self.tables_made += 1;
        let mut file = Object::file(self.directory.unwrap_or(ObjectId::ROOT), format!("{:06}.sst", self.tables_made));
        (file.class, file.group) = (class, Some(0));
        let object = ctx.objects().add(file);
        self.front.live_files.retain(object);
        Table { object, layout: Layout::new(&self.config, run.totals()), run, flushes, is_compacting: false, weight: 1 }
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

impl Database for Store {
    const HAS_COLUMNS: bool = false;

    fn front(&mut self) -> &mut FrontEnd {
        &mut self.front
    }

    #[inline]
    fn receive(&mut self, ctx: &mut Context<'_>, id: RequestId, _: &Request) -> Option<usize> {
        if self.has_stopped {
            ctx.complete_with(id, Status::IoError);
        } else if self.directory.is_none() {
            self.open(ctx);
        }
        (!self.has_stopped).then_some(0)
    }

    fn blocks_of_get(&mut self, ctx: &Context<'_>, get: &Request) -> Blocks {
        self.get(get.target, u64::from(ctx.counts(get.chain)))
    }

    fn blocks_of_scan(&self, scan: &Request) -> Blocks {
        self.scan(scan)
    }

    fn mutate(&mut self, ctx: &mut Context<'_>, id: RequestId, request: &Request) {
        self.add_to_call(ctx, id, *request);
    }

    fn apply_call(&mut self, ctx: &mut Context<'_>) {
        self.admit_call(ctx);
    }

    fn log(&mut self, _: usize) -> Option<&mut WriteAheadLog> {
        self.log.as_mut()
    }

    fn continue_work(&mut self, ctx: &mut Context<'_>, topic: Topic, completion: &Completion) {
        if let Topic::Flush(slot) | Topic::Compaction(slot) = topic {
            self.continue_job(ctx, slot, completion);
        }
    }

    fn sample_sizes(&self) -> impl Iterator<Item = usize> {
        self.tree.tables().map(|table| table.run.tracked_keys()).chain([self.memtable.tracked_keys()])
    }

    fn thin_samples(&mut self, limit: usize) {
        self.memtable.thin_to(limit);
        self.tree.levels.iter_mut().flatten().for_each(|table| table.run.thin_to(limit));
    }
}

impl Layer for Store {
    fn on_request(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        self.serve(ctx, id, request);
    }

    fn on_completion(&mut self, ctx: &mut Context<'_>, completion: Completion) {
        self.dispatch(ctx, &completion);
    }

    fn on_timer(&mut self, ctx: &mut Context<'_>, _: u64) {
        self.admit_stalled(ctx);
    }

    /// Above a cluster, it runs on the first node.
    fn on_machine_failure(&mut self, _: &mut Context<'_>, node: u16) {
        self.has_stopped |= node == 0;
    }

    fn on_control(&mut self, ctx: &mut Context<'_>, id: RequestId, control: Control) {
        self.end_call(ctx);
        match control {
            Control::Settle if !self.work.is_empty() => self.settle = Some(id),
            Control::DropCaches => {
                self.front.reads.drop_caches();
                ctx.complete(id);
            }
            _ => ctx.complete(id),
        }
    }

    fn begin_measuring(&mut self) {
        self.counts = Counts::default();
        self.front.reads.begin_measuring();
    }

    fn gauges(&self, record: &mut dyn FnMut(&'static str, f64)) {
        record("store_bytes", self.tree.bytes() as f64);
        record("level0_files", self.tree.levels[0].len() as f64);
        record("pending_compaction_bytes", self.style.pending_bytes(&self.config, &self.tree) as f64);
        record("running_compactions", self.tree.claims.len() as f64);
    }

    fn turnovers(&self, _: Time, record: &mut dyn FnMut(&'static str, f64)) {
        record("levels", self.level_turnovers());
        record("block cache", self.front.reads.turnovers());
    }

    fn report(&self, findings: &mut Findings<'_>) {
        self.report_stats(findings);
    }

    fn audit(&self) -> Result<(), String> {
        let outputs = self.work.iter().flat_map(|(_, work)| work.outputs.iter().map(|output| &output.0));
        self.front.live_files.audit(
            self.tree.tables().chain(outputs).map(|table| table.object).chain(self.front.reads.files_in_use()),
        )?;
        self.tree.audit()
    }
}
