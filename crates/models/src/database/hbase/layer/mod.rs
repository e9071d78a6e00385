//! The region servers as one layer: their state, and which part of it each input goes to.

mod compactions;
mod family;
mod flushes;
mod outage;
mod reads;
mod regions;
mod stats;
mod throttle;
mod upkeep;
mod writes;

use std::collections::VecDeque;

use compactions::Compaction;
use family::Family;
use flushes::Flush;
use outage::Outage;
use slab::Slab;
use stacksim_core::{
    Bytes, Cause, Completion, Context, Control, CpuCost, Findings, Layer, ObjectId, Op, Request, RequestId, Time,
    config::{ConfigError, Site, require},
    random::Stream,
};
use stats::Counts;
use upkeep::Upkeep;
use writes::Mutation;

use super::{
    HBase,
    region::{Region, Store, StoreFile},
    routes::Routes,
};
use crate::database::lsm::{
    BlockCache, Blocks, BucketCache, Calls, Database, Freeing, FrontEnd, Rows, Streaming, Topic, WriteAheadLog,
};

/// A region's index, and that of one of its column families.
type StoreId = (usize, usize);

pub(super) struct Cluster {
    config: HBase,
    /// At these sizes of a server's memstores it flushes the largest, and stalls.
    memory_flush_bytes: u64,
    memory_stall_bytes: u64,
    /// The heap that memstores take with nothing in them.
    empty_region_bytes: f64,
    front: FrontEnd,
    recovery_cause: Cause,
    families: Vec<Family>,
    random: Stream,
    /// Empty until the first request, as objects cannot be added before the run.
    servers: Vec<Server>,
    regions: Vec<Region>,
    routes: Routes,
    /// That of the request in hand.
    receiving_region: usize,
    /// The regions and keys of the last gets that were announced. Each is prefetched a step further at the next.
    upcoming_gets: [(usize, u64); 2],
    regions_made: u32,
    table_directory: ObjectId,
    /// The puts and deletes of a client call that has not all arrived.
    call: Vec<Mutation>,
    flushes: Slab<Flush>,
    compactions: Slab<Compaction>,
    outage: Option<Outage>,
    upkeep: Upkeep,
    counts: Counts,
    settle: Option<RequestId>,
    is_long_run: bool,
}

struct Server {
    regions: Vec<usize>,
    log: WriteAheadLog,
    /// Memstores and their snapshots.
    heap_bytes: u64,
    /// Each call's part for one region, in order of arrival.
    stalled: VecDeque<Vec<Mutation>>,
    stalled_since: Time,
    /// Each memstore's first log, oldest first. Those that have been flushed are dropped at the front.
    first_edits: VecDeque<(u64, StoreId)>,
    /// The last log whose regions were flushed to free it.
    freed_log: Option<u64>,
    /// The regions whose memstores were the largest at the last look, largest last.
    largest: Vec<usize>,
    flush_queue: Vec<usize>,
    running_flushes: u32,
    is_flushing_for_memory: bool,
    compaction_queue: Vec<StoreId>,
    busy_small_threads: u32,
    busy_large_threads: u32,
    has_stopped: bool,
}

/// Each server's, if they have one.
fn bucket_caches(config: &HBase, site: &Site<'_>) -> Result<Vec<BucketCache>, ConfigError> {
    if let (Some(size), []) = (config.bucket_cache_size, &config.bucket_cache.0[..]) {
        let off_heap = |server| BucketCache::new(None, server, size.0, config.divisor);
        return Ok((0..config.server_count() as usize).map(off_heap).collect());
    }
    let cache = |(server, (port, shape)): (usize, (_, stacksim_core::Shape))| {
        let size_bytes = config.bucket_cache_size.map(|size| size.0).or(shape.capacity_bytes);
        let unknown = || ConfigError::new("bucket_cache_size", "is needed, since the cache's device has no capacity");
        let (size_bytes, device) = (size_bytes.ok_or_else(unknown)?, Bytes(shape.capacity_bytes.unwrap_or(u64::MAX)));
        // A miniature's device may have been rounded down.
        require(
            size_bytes <= device.0 || config.divisor > 1.0,
            "bucket_cache_size",
            format!("exceeds its device's {device}"),
        )?;
        Ok(BucketCache::new(Some(port), server, size_bytes.min(device.0), config.divisor))
    };
    site.side_copies("bucket_cache").enumerate().map(cache).collect()
}

impl Cluster {
    pub fn new(config: &HBase, site: &mut Site<'_>) -> Result<Self, ConfigError> {
        let [get, put] = [config.get_time, config.put_time].map(|time| CpuCost::new(time, config.cpu_rate));
        let calls = Calls::new(Some(config.call_time), get, put);
        let mut front = FrontEnd::new(site, calls, config.read_flags(), config.file_retention, config.tracked_keys);
        let eviction = (config.block_cache_policy.as_ref(), Freeing::AsHBase);
        let sizes = [config.block_cache_share.of(config.heap_size.0), config.block_size.0];
        front.reads.caches = BlockCache::several(site, eviction, sizes, config.server_count())?;
        let buckets = bucket_caches(config, site)?;
        front.reads.buckets = (!buckets.is_empty()).then(|| (buckets, site.cause("bucket-cache")));
        Ok(Self {
            config: config.clone(),
            memory_flush_bytes: config.global_memstore_lower_limit.of(config.global_memstore_bytes()),
            memory_stall_bytes: config.global_memstore_bytes(),
            empty_region_bytes: (super::format::EMPTY_MEMSTORE_BYTES * config.of_families.len() as u64) as f64
                / config.file_divisor,
            front,
            recovery_cause: site.cause("recovery"),
            families: config.of_families.iter().map(|own| Family::new(config, own, site)).collect::<Result<_, _>>()?,
            random: site.random_stream(),
            servers: Vec::new(),
            regions: Vec::new(),
            routes: Routes::new(),
            receiving_region: 0,
            upcoming_gets: [(0, 0); 2],
            regions_made: 0,
            table_directory: ObjectId::ROOT,
            call: Vec::new(),
            flushes: Slab::new(),
            compactions: Slab::new(),
            outage: None,
            upkeep: Upkeep::default(),
            counts: Counts::default(),
            settle: None,
            is_long_run: site.long_run().is_some(),
        })
    }

    fn streaming(&self) -> Streaming {
        Streaming::plain(self.config.stream_request_size.0, self.config.stream_window)
    }

    fn store(&mut self, (region, family): StoreId) -> &mut Store {
        &mut self.regions[region].stores[family]
    }

    fn stores(&self) -> impl Iterator<Item = &Store> {
        self.regions.iter().flat_map(|region| &region.stores)
    }

    /// Starts whatever has become possible on a server.
    fn resume(&mut self, ctx: &mut Context<'_>, server: usize) {
        self.start_flushes(ctx, server);
        self.start_compactions(ctx, server);
        self.retry_stalled(ctx, server);
    }

    fn is_settling(&self) -> bool {
        self.settle.is_some()
    }

    fn end_settling_if_idle(&mut self, ctx: &mut Context<'_>) {
        if let Some(id) = self.settle
            && self.outage.is_none()
            && self.flushes.is_empty()
            && self.compactions.is_empty()
            && self.servers.iter().all(|server| server.flush_queue.is_empty() || server.has_stopped)
        {
            self.settle = None;
            ctx.complete(id);
        }
    }
}

impl Database for Cluster {
    const HAS_COLUMNS: bool = true;

    fn front(&mut self) -> &mut FrontEnd {
        &mut self.front
    }

    #[inline]
    fn receive(&mut self, ctx: &mut Context<'_>, id: RequestId, request: &Request) -> Option<usize> {
        if self.servers.is_empty() {
            self.open_table(ctx);
        }
        self.arm_upkeep(ctx);
        self.receiving_region = self.routes.region_of(request.target);
        let Region { server, is_offline, .. } = self.regions[self.receiving_region];
        if is_offline {
            self.hold_for_outage(ctx, id, request);
        }
        (!is_offline).then_some(server)
    }

    fn add_blocks_of_get(&mut self, ctx: &Context<'_>, get: &Request, blocks: &mut Blocks) {
        for family in Rows::taken_in(get, self.families.len()) {
            self.get((self.receiving_region, family), get.target, ctx.now(), blocks);
        }
    }

    fn add_blocks_of_scan(&self, ctx: &Context<'_>, scan: &Request, blocks: &mut Blocks) {
        Rows::taken_in(scan, self.families.len()).for_each(|family| self.scan(family, scan, ctx.now(), blocks));
    }

    #[inline]
    fn mutate(&mut self, ctx: &mut Context<'_>, id: RequestId, request: &Request) {
        self.add_to_call(ctx, id, request);
    }

    fn apply_call(&mut self, ctx: &mut Context<'_>) {
        self.outage.iter_mut().for_each(Outage::end_call);
        self.admit_call(ctx);
    }

    fn log(&mut self, server: usize) -> Option<&mut WriteAheadLog> {
        Some(&mut self.servers[server].log)
    }

    fn continue_work(&mut self, ctx: &mut Context<'_>, topic: Topic, completion: &Completion) {
        match topic {
            Topic::Flush(flush) => self.continue_flush(ctx, flush, completion),
            Topic::Compaction(compaction) => self.continue_compaction(ctx, compaction, completion),
            _ => self.continue_replay(ctx, topic, completion),
        }
        self.advance_outage(ctx);
        self.end_settling_if_idle(ctx);
    }

    fn sample_sizes(&self) -> impl Iterator<Item = usize> {
        self.stores().flat_map(|store| {
            store.files.iter().map(|file| file.run.tracked_keys()).chain([store.memstore.cells.tracked_keys()])
        })
    }

    fn thin_samples(&mut self, limit: usize) {
        let stores = self.regions.iter_mut().flat_map(|region| region.stores.iter_mut().zip(&self.families));
        for (Store { memstore, files, .. }, family) in stores {
            memstore.cells.thin_to(limit, family.keeping(Time::ZERO, false));
            files.iter_mut().for_each(|file| file.run.thin_to(limit));
        }
    }
}

impl Layer for Cluster {
    fn on_request(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        self.serve(ctx, id, request);
    }

    fn on_completion(&mut self, ctx: &mut Context<'_>, completion: Completion) {
        self.dispatch(ctx, &completion);
    }

    fn on_timer(&mut self, ctx: &mut Context<'_>, tag: u64) {
        match Topic::of(tag) {
            Topic::Compaction(compaction) => self.wake_compaction(ctx, compaction),
            Topic::Resume(server) => self.start_flushes(ctx, server),
            Topic::Outage => self.replay_logs(ctx),
            _ => self.do_upkeep(ctx),
        }
    }

    fn on_machine_failure(&mut self, ctx: &mut Context<'_>, node: u16) {
        if self.servers.is_empty() {
            self.open_table(ctx);
        }
        self.stop_servers(ctx, node);
    }

    fn on_control(&mut self, ctx: &mut Context<'_>, id: RequestId, control: Control) {
        self.end_call(ctx);
        if control == Control::Settle {
            self.settle = Some(id);
            return self.end_settling_if_idle(ctx);
        }
        if control == Control::DropCaches {
            self.front.reads.drop_caches();
        }
        ctx.complete(id);
    }

    fn prefetch(&mut self, upcoming: &Request) {
        if upcoming.op == Op::Get && !self.regions.is_empty() {
            let ([second, third], region) = (self.upcoming_gets, self.routes.region_of(upcoming.target));
            self.upcoming_gets = [(region, upcoming.target), second];
            self.regions[region].files().for_each(StoreFile::prefetch);
            self.regions[second.0].files().for_each(|file| file.run.prefetch_early(second.1));
            self.regions[third.0].files().for_each(|file| file.run.prefetch(third.1));
        }
    }

    fn end_workload(&mut self, _: Time) {
        self.upkeep.stop();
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
    }

    fn report(&self, findings: &mut Findings<'_>) {
        self.report_stats(findings);
        self.report_warnings(findings);
    }

    fn audit(&self) -> Result<(), String> {
        for (index, server) in self.servers.iter().enumerate() {
            let regions = || server.regions.iter().map(|&region| &self.regions[region]);
            if regions().any(|region| region.server != index)
                || regions().map(Region::heap_bytes).sum::<u64>() != server.heap_bytes
            {
                return Err(format!("server {index} has lost count of its regions or their memstores"));
            }
        }
        let mut next_key = Some(0);
        for &(start, region) in self.routes.starts() {
            let region @ Region { keys, .. } = &self.regions[region];
            let is_inside =
                |file: &StoreFile| keys.contains(file.run.keys().start()) && keys.contains(file.run.keys().end());
            if next_key != Some(start) || start != *keys.start() || !region.files().all(is_inside) {
                return Err("the regions and their files do not divide the keys".into());
            }
            region.files().try_for_each(|file| file.run.audit())?;
            next_key = keys.end().checked_add(1);
        }
        let outputs = self.compactions.iter().flat_map(|(_, compaction)| &compaction.outputs);
        let files = self.regions.iter().flat_map(Region::files).chain(outputs).map(|file| file.object);
        let flushed = self.flushes.iter().map(|(_, flush)| flush.object);
        self.front.live_files.audit(files.chain(flushed).chain(self.front.reads.files_in_use()))
    }
}
