//! How the table is divided: its first regions, finding a key's region, and splits.

use std::{collections::VecDeque, ops::RangeInclusive};

use stacksim_core::{Class, Context, Flags, Object, ObjectId, Op, Time};

use super::{Cluster, Server, Topic};
use crate::database::{
    hbase::{
        WalSync, WalWriter,
        format::{self, Layout},
        region::{Region, Split, StoreFile},
    },
    lsm::{LogSettings, Run, WriteAheadLog, chance},
};

fn existing_directory(ctx: &mut Context<'_>, parent: ObjectId, name: &str) -> ObjectId {
    ctx.objects().add(Object::directory(parent, name).pre_existing(0))
}

/// Puts a region at its own point in the cycles of flushes and of major compactions. Multiples of an irrational number
/// spread evenly over a cycle, however many there are, and so do those of each server.
fn stagger(region: &mut Region, index: u64) {
    let place = |step: f64| ((index as f64 + 0.5) * step).fract();
    region.head_start = place(std::f64::consts::SQRT_2);
    for file in region.stores.iter_mut().flat_map(|store| &mut store.files).filter(|file| file.major_due != Time::MAX) {
        file.major_due = Time::from_s_f64(file.major_due.s() * place(5f64.sqrt().midpoint(1.0)));
    }
}

impl Cluster {
    /// Sets up what exists before the run.
    pub(super) fn open_table(&mut self, ctx: &mut Context<'_>) {
        let root = existing_directory(ctx, ObjectId::ROOT, "hbase");
        let logs = existing_directory(ctx, root, "WALs");
        self.table_directory = existing_directory(ctx, root, "data");
        self.servers =
            (0..self.config.server_count() as usize).map(|index| self.new_server(ctx, index, logs)).collect();
        let count = self.config.initial_regions();
        let boundary = |index: u64| (u128::from(index) << 64) / u128::from(count);
        for index in 0..count {
            let keys = boundary(index) as u64..=(boundary(index + 1) - 1) as u64;
            let directory = existing_directory(ctx, self.table_directory, &format!("region.{index}"));
            let mut region =
                Region::new(index as u32, directory, keys, index as usize % self.servers.len(), self.families.len());
            self.preload(ctx, &mut region);
            if self.is_long_run {
                stagger(&mut region, index);
            }
            self.add_region(region);
        }
        self.regions_made = count as u32;
    }

    fn new_server(&self, ctx: &mut Context<'_>, index: usize, logs: ObjectId) -> Server {
        let config = &self.config;
        let settings = LogSettings {
            directory: existing_directory(ctx, logs, &format!("server.{index}")),
            roll_bytes: config.wal_roll_size.0,
            syncs_in_flight: config.wal_syncers as usize,
            is_durable: config.wal_sync == WalSync::Hsync,
            retention: config.wal_retention,
            preallocated_bytes: 0,
            ending: Op::Close,
        };
        let flags = if config.wal_writer == WalWriter::FanOut { Flags::FAN_OUT } else { Flags::NONE };
        let channel = self.front.channel(ctx, index, self.front.causes.wal, flags, Topic::Log(index));
        Server {
            regions: Vec::new(),
            log: WriteAheadLog::new(settings, channel),
            heap_bytes: 0,
            stalled: VecDeque::new(),
            stalled_since: Time::ZERO,
            first_edits: VecDeque::new(),
            freed_log: None,
            largest: Vec::new(),
            flush_queue: Vec::new(),
            running_flushes: 0,
            is_flushing_for_memory: false,
            compaction_queue: Vec::new(),
            busy_small_threads: 0,
            busy_large_threads: 0,
            has_stopped: false,
        }
    }

    fn preload(&mut self, ctx: &mut Context<'_>, region: &mut Region) {
        for (family, own) in self.families.iter().enumerate() {
            let all_rows =
                own.config.rows.preloaded(format::preloaded_bytes(&own.config), own.config.preloaded_versions);
            let Some(run) = all_rows.and_then(|rows| rows.within(&region.keys)).map(Run::preloaded) else { continue };
            let object = region.add_object(ctx, Class::Data, Some(Layout::new(&own.config, run.totals()).file_bytes()));
            ctx.occupy(self.front.port, object, region.server as u16);
            self.front.live_files.retain(object);
            let file = own.file(object, run, [ctx.now(), Time::ZERO], &mut self.random);
            region.stores[family].files.push(StoreFile { is_fully_compacted: own.config.ttl.is_none(), ..file });
        }
    }

    fn add_region(&mut self, region: Region) -> usize {
        let index = self.regions.len();
        self.routes.add(*region.keys.start(), index);
        self.servers[region.server].regions.push(index);
        self.regions.push(region);
        index
    }

    pub(super) fn live_servers(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.servers.len()).filter(|&server| !self.servers[server].has_stopped)
    }

    /// Takes a region as far towards a split as it can go. Called whenever a flush or compaction of it has ended.
    pub(super) fn consider_split(&mut self, ctx: &mut Context<'_>, index: usize) {
        let region = &self.regions[index];
        if region.is_offline {
            return;
        }
        let place = chance(region.id.into(), 0);
        let limit_bytes = self.config.split_bytes(self.servers[region.server].regions.len() as u64, place);
        let is_due = region.files().all(|file| file.reference.is_none())
            && (region.split == Split::Closing || region.store_bytes() > limit_bytes);
        let largest = region.files().max_by_key(|file| file.bytes()).filter(|_| is_due);
        let middle_key = largest.and_then(|file| file.run.middle_key());
        let region = &mut self.regions[index];
        match middle_key {
            None => region.split = Split::NotDue,
            Some(_) if region.files().any(|file| file.is_compacting) => region.split = Split::Due,
            Some(_) if region.heap_bytes() > 0 => {
                region.split = Split::Closing;
                self.queue_flush(index, |_| true);
            }
            Some(key) => self.split(ctx, index, key),
        }
    }

    /// The lower daughter takes the parent's place. The upper one goes to the server with the fewest regions.
    fn split(&mut self, ctx: &mut Context<'_>, index: usize, key: u64) {
        let (keys, home) = (self.regions[index].keys.clone(), self.regions[index].server);
        let emptiest = self.live_servers().min_by_key(|&server| (self.servers[server].regions.len(), server != home));
        let away = emptiest.unwrap_or(home);
        let lower = self.daughter(ctx, index, *keys.start()..=key - 1, home);
        let upper = self.daughter(ctx, index, key..=*keys.end(), away);
        for file in std::mem::replace(&mut self.regions[index], lower).files() {
            self.front.release(ctx, home, file.object);
        }
        self.servers[home].compaction_queue.retain(|queued| queued.0 != index);
        let upper = self.add_region(upper);
        self.counts.splits += 1;
        self.queue_compactions(index);
        self.queue_compactions(upper);
        self.start_compactions(ctx, away);
    }

    fn daughter(&mut self, ctx: &mut Context<'_>, parent: usize, keys: RangeInclusive<u64>, server: usize) -> Region {
        let id = self.regions_made;
        self.regions_made += 1;
        let directory = ctx.objects().add(Object::directory(self.table_directory, format!("region.{id}")));
        self.front.namespace_channel(ctx, server).command(ctx, Op::Mkdir, directory);
        let mut daughter = Region::new(id, directory, keys.clone(), server, self.families.len());
        daughter.sequence_id = self.regions[parent].sequence_id;
        let stores = self.regions[parent].stores.iter().enumerate();
        for (family, file) in stores.flat_map(|(family, store)| store.files.iter().map(move |file| (family, file))) {
            let Some(run) = file.run.within(&keys) else { continue };
            let end = keys.end().checked_add(1).map_or(1.0, |after| file.place_of(after));
            self.front.live_files.retain(file.object);
            daughter.stores[family].files.push(StoreFile {
                run,
                reference: Some(file.place_of(*keys.start())..end),
                ..*file
            });
        }
        daughter
    }
}
