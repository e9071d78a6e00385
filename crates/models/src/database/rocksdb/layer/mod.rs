//! The database's state, and which part of it each input goes to.

mod compactions;
mod jobs;
mod manifest;
mod opening;
mod reads;
mod stats;
mod writes;

use std::collections::VecDeque;

use compactions::Work;
use jobs::{RateLimiter, Running};
use manifest::Manifest;
use slab::Slab;
use stacksim_core::{
    Class, Completion, Context, Control, CpuCost, Findings, Flags, Layer, Object, ObjectId, Request, RequestId, Status,
    Time,
    config::{ConfigError, Site},
};
use stats::Counts;
use writes::Call;

use super::{
    RocksDb,
    family::{Family, Pressure},
};
use crate::database::lsm::{
    BlockCache, Blocks, Calls, Database, Freeing, FrontEnd, Keeping, Rows, Topic, WriteAheadLog,
};

/// Tables' ages are looked at this many times in the shortest limit on them.
const LOOKS_PER_AGE_LIMIT: f64 = 64.0;

pub(super) struct Store {
    config: RocksDb,
    front: FrontEnd,
    families: Vec<Family>,
    /// The first to be asked for the next compaction.
    next_family: usize,
    work: Slab<Work>,
    jobs: Slab<Running>,
    rate_limiter: RateLimiter,
    manifest: Manifest,
    log: Option<WriteAheadLog>,
    /// In the current log.
    logged_bytes: u64,
    max_log_bytes: u64,
    /// The last log whose families were flushed to free it.
    freed_log: Option<u64>,
    /// The puts and deletes of a client call that has not all arrived.
    call: Call,
    stalled: VecDeque<Call>,
    stalled_since: Time,
    slowed_until: Option<Time>,
    pressure: Pressure,
    counts: Counts,
    /// Made at the first request, as objects cannot be added before the run.
    directory: Option<ObjectId>,
    files_made: u64,
    next_look_at_ages: Time,
    settle: Option<RequestId>,
    is_long_run: bool,
    has_stopped: bool,
    /// The part of a real file that a miniature has written since it last synced one.
    unsynced_share: f64,
}

impl Store {
    pub fn new(config: &RocksDb, site: &mut Site<'_>) -> Result<Self, ConfigError> {
        let (cpu, flags) = (CpuCost::new(config.cpu_time, config.cpu_rate), direct_if(config.use_direct_reads));
        let mut front = FrontEnd::new(site, Calls::new(None, cpu, cpu), flags, Time::ZERO, config.tracked_keys);
        let eviction = (config.block_cache_policy.as_ref(), Freeing::AsRocksDb);
        front.reads.caches = BlockCache::several(site, eviction, [config.block_cache.0, config.block_size.0], 1)?;
        let budgets =
            config.of_families.iter().map(|own| own.write_buffer_size.0 * u64::from(own.max_write_buffer_number));
        Ok(Self {
            config: config.clone(),
            manifest: Manifest::new(front.port, site.cause("manifest"), config.divisor),
            front,
            families: config
                .of_families
                .iter()
                .map(|own| Ok(Family::new(own, super::style::of(own, site)?)))
                .collect::<Result<_, ConfigError>>()?,
            next_family: 0,
            work: Slab::new(),
            jobs: Slab::new(),
            rate_limiter: RateLimiter::default(),
            log: None,
            logged_bytes: 0,
            max_log_bytes: match config.max_total_wal_size.0 {
                _ if config.of_families.len() == 1 => u64::MAX,
                0 => (4.0 * budgets.sum::<u64>() as f64 / config.divisor) as u64,
                bytes => bytes,
            },
            freed_log: None,
            call: Call::new(),
            stalled: VecDeque::new(),
            stalled_since: Time::ZERO,
            slowed_until: None,
            pressure: Pressure::None,
            counts: Counts::default(),
            directory: None,
            files_made: 0,
            next_look_at_ages: Time::ZERO,
            settle: None,
            is_long_run: site.long_run().is_some(),
            has_stopped: false,
            unsynced_share: 0.0,
        })
    }

    /// A table or a blob file. One from before the run has `initial_bytes`.
    fn add_file(
        &mut self,
        ctx: &mut Context<'_>,
        extension: &str,
        class: Class,
        initial_bytes: Option<u64>,
    ) -> ObjectId {
        self.files_made += 1;
        let mut file =
            Object::file(self.directory.unwrap_or(ObjectId::ROOT), format!("{:06}.{extension}", self.files_made));
        (file.class, file.group, file.initial_bytes) = (class, Some(0), initial_bytes);
        let object = ctx.objects().add(file);
        self.front.live_files.retain(object);
        initial_bytes.inspect(|_| ctx.occupy(self.front.port, object, 0));
        object
    }

    /// Starts whatever has become possible.
    fn resume(&mut self, ctx: &mut Context<'_>) {
        self.start_flushes(ctx);
        self.measure_pressure();
        self.start_compactions(ctx);
        self.measure_pressure();
        self.admit_stalled(ctx);
        self.end_settling_if_idle(ctx);
    }

    fn end_settling_if_idle(&mut self, ctx: &mut Context<'_>) {
        let is_idle = self.work.is_empty() && self.manifest.is_idle();
        self.settle.take_if(|_| is_idle).into_iter().for_each(|id| ctx.complete(id));
    }

    #[cold]
    fn look_at_ages(&mut self, ctx: &mut Context<'_>) {
        if self.directory.is_none() {
            self.open(ctx);
        }
        let shortest = self.families.iter().flat_map(|family| family.config.age_limits()).flatten().min();
        self.next_look_at_ages = shortest.map_or(Time::MAX, |limit| ctx.now() + limit.divided(LOOKS_PER_AGE_LIMIT));
        let tables: usize = self.families.iter_mut().map(|family| family.list_aged(ctx.now())).sum();
        ctx.record_effort(tables as u64 / 32);
        self.resume(ctx);
    }
}

fn direct_if(is_direct: bool) -> Flags {
    if is_direct { Flags::DIRECT } else { Flags::NONE }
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
        } else if ctx.now() >= self.next_look_at_ages {
            self.look_at_ages(ctx);
        }
        (!self.has_stopped).then_some(0)
    }

    fn add_blocks_of_get(&mut self, ctx: &Context<'_>, get: &Request, blocks: &mut Blocks) {
        let data_blocks: u64 =
            Rows::taken_in(get, self.families.len()).map(|index| self.families[index].get(get.target, blocks)).sum();
        if ctx.counts(get.chain) {
            (self.counts.gets, self.counts.blocks_for_gets) =
                (self.counts.gets + 1, self.counts.blocks_for_gets + data_blocks);
        }
    }

    fn add_blocks_of_scan(&self, _: &Context<'_>, scan: &Request, blocks: &mut Blocks) {
        Rows::taken_in(scan, self.families.len()).for_each(|index| self.families[index].scan(scan, blocks));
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
        match topic {
            Topic::Flush(job) | Topic::Compaction(job) => self.continue_job(ctx, job, completion),
            Topic::Install(work) => self.install(ctx, work),
            Topic::Script(job) => {
                self.manifest.scripts.on_completion(ctx, job, completion);
                self.end_settling_if_idle(ctx);
            }
            _ => {}
        }
    }

    fn sample_sizes(&self) -> impl Iterator<Item = usize> {
        self.families.iter().flat_map(|family| {
            family.tree.tables().map(|table| table.run.tracked_keys()).chain([family.memtable.tracked_keys()])
        })
    }

    fn thin_samples(&mut self, limit: usize) {
        for Family { memtable, tree, .. } in &mut self.families {
            memtable.thin_to(limit, Keeping::NEWEST);
            tree.levels.iter_mut().flatten().for_each(|table| table.run.thin_to(limit));
        }
    }
}

impl Layer for Store {
    fn on_request(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        self.serve(ctx, id, request);
    }

    fn on_completion(&mut self, ctx: &mut Context<'_>, completion: Completion) {
        self.dispatch(ctx, &completion);
    }

    fn on_timer(&mut self, ctx: &mut Context<'_>, tag: u64) {
        if Topic::of(tag) == Topic::Upkeep { self.wake_rate_limiter(ctx) } else { self.admit_stalled(ctx) }
    }

    /// Above a cluster, it runs on the first node.
    fn on_machine_failure(&mut self, _: &mut Context<'_>, node: u16) {
        self.has_stopped |= node == 0;
    }

    fn on_control(&mut self, ctx: &mut Context<'_>, id: RequestId, control: Control) {
        self.end_call(ctx);
        if control == Control::Settle {
            self.settle = Some(id);
            return self.end_settling_if_idle(ctx);
        } else if control == Control::DropCaches {
            self.front.reads.drop_caches();
        }
        ctx.complete(id);
    }

    fn begin_measuring(&mut self) {
        self.counts = Counts::default();
        self.front.reads.begin_measuring();
    }

    fn gauges(&self, record: &mut dyn FnMut(&'static str, f64)) {
        self.record_gauges(record);
    }

    fn turnovers(&self, now: Time, record: &mut dyn FnMut(&'static str, f64)) {
        self.record_turnovers(now, record);
        self.front.reads.turnovers(record);
    }

    fn report(&self, findings: &mut Findings<'_>) {
        self.report_stats(findings);
    }

    fn audit(&self) -> Result<(), String> {
        let kept = self.families.iter().flat_map(|family| {
            family.tree.tables().map(|table| table.object).chain(family.blobs.files.values().map(|file| file.object))
        });
        let outputs = self.work.iter().flat_map(|(_, work)| work.outputs());
        self.front.live_files.audit(kept.chain(outputs).chain(self.front.reads.files_in_use()))?;
        self.families.iter().try_for_each(|family| family.tree.audit())
    }
}
