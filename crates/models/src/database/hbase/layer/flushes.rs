//! Flushes: why a memstore is written out, when, and what that frees.

use stacksim_core::{Class, Completion, Context, Flags, ObjectId, Status};

use super::{Cluster, Store, StoreId, Topic};
use crate::database::{
    hbase::{format::Layout, region::Split},
    lsm::Job,
};

/// A look at all of a server's memstores yields one to flush for each this many, so its cost does not grow with them.
const REGIONS_PER_CANDIDATE: usize = 64;

/// The file that a region's flush is writing. It writes one for each of its families in turn.
pub(super) struct Flush {
    pub store: StoreId,
    pub object: ObjectId,
    pub job: Job,
    is_for_memory: bool,
}

impl Cluster {
    /// Has the stores flushed that are `wanted`. Returns whether that is a new flush. [`Cluster::start_flushes`] must
    /// follow.
    pub(super) fn queue_flush(&mut self, index: usize, wanted: impl Fn(&Store) -> bool) -> bool {
        let region = &mut self.regions[index];
        region
            .stores
            .iter_mut()
            .for_each(|store| store.is_flush_wanted |= store.memstore.heap_bytes > 0 && wanted(store));
        let is_new = !region.is_flush_queued && region.stores.iter().any(|store| store.is_flush_wanted);
        if is_new {
            region.is_flush_queued = true;
            self.servers[region.server].flush_queue.push(index);
        }
        is_new
    }

    /// Small families wait for a later flush, unless all are small.
    pub(super) fn queue_flush_for_size(&mut self, index: usize) {
        let even_bytes = self.config.memstore_flush_size.0 / self.families.len() as u64;
        let is_large = |least_bytes: u64| move |store: &Store| store.memstore.heap_bytes > least_bytes;
        let least_bytes = even_bytes.max(self.config.family_flush_lower_bound.0);
        let has_large = self.regions[index].stores.iter().any(is_large(least_bytes));
        self.queue_flush(index, is_large(if has_large { least_bytes } else { 0 }));
    }

    /// Deletes the logs that no region needs. If too many are left, flushes the stores that need the oldest.
    pub(super) fn limit_logs(&mut self, ctx: &mut Context<'_>, index: usize) {
        let server = &mut self.servers[index];
        let is_flushed = |&mut (log, (region, family)): &mut (u64, StoreId)| {
            self.regions[region].stores[family].oldest_log() != Some(log)
        };
        while server.first_edits.pop_front_if(is_flushed).is_some() {}
        let oldest = server.first_edits.front().map(|edit| edit.0);
        server.log.keep_from(ctx, oldest);
        let has_too_many =
            oldest.is_some_and(|oldest| Some(server.log.current_number() - oldest) > self.config.max_logs);
        if has_too_many && std::mem::replace(&mut server.freed_log, oldest) != oldest {
            let holders = server.first_edits.iter().take_while(|edit| Some(edit.0) == oldest);
            for (region, _) in Vec::from_iter(holders.map(|edit| edit.1)) {
                let is_new = self.queue_flush(region, |store| store.memstore.oldest_edit.map(|edit| edit.1) == oldest);
                self.counts.flushes_for_logs += u64::from(is_new);
            }
        }
    }

    pub(super) fn start_flushes(&mut self, ctx: &mut Context<'_>, server: usize) {
        while self.servers[server].running_flushes < self.config.flush_threads && !self.servers[server].has_stopped {
            match self.next_queued(ctx, server) {
                Some(region) => self.start_flush(ctx, region, false),
                None => match self.next_for_memory(server) {
                    Some(region) => self.start_flush(ctx, region, true),
                    None => return,
                },
            }
        }
    }

    fn has_too_many_files(&self, region: usize) -> bool {
        let mut stores = self.regions[region].stores.iter().zip(&self.families);
        stores.any(|(store, family)| store.files.len() > family.config.blocking_store_files as usize)
    }

    fn next_queued(&mut self, ctx: &mut Context<'_>, server: usize) -> Option<usize> {
        for place in 0..self.servers[server].flush_queue.len() {
            let index = self.servers[server].flush_queue[place];
            let (has_too_many_files, region) = (self.has_too_many_files(index), &mut self.regions[index]);
            if region.snapshot_bytes > 0 {
                continue;
            } else if !has_too_many_files || region.split == Split::Closing || region.is_offline {
                return Some(index);
            }
            let deadline = *region.flush_deadline.get_or_insert_with(|| {
                let deadline = ctx.now() + self.config.blocking_wait;
                ctx.set_timer(deadline, Topic::Resume(server).tag());
                self.counts.delayed_flushes += 1;
                deadline
            });
            if deadline <= ctx.now() {
                return Some(index);
            }
        }
        None
    }

    /// The largest memstore, if the server is short of memory. One with too many files must be twice as large. A
    /// flusher looks again only when it has done.
    fn next_for_memory(&mut self, server: usize) -> Option<usize> {
        if self.servers[server].heap_bytes < self.memory_flush_bytes || self.servers[server].is_flushing_for_memory {
            return None;
        }
        let (mut largest, regions) = (std::mem::take(&mut self.servers[server].largest), &self.servers[server].regions);
        let bytes = |region: usize| self.regions[region].memstore_bytes;
        let is_flushable = |&region: &usize| self.regions[region].snapshot_bytes == 0 && bytes(region) > 0;
        let mut next = std::iter::from_fn(|| largest.pop()).find(is_flushable);
        if next.is_none() {
            largest.extend(regions.iter().copied().filter(is_flushable));
            largest.sort_by_cached_key(|&region| bytes(region) << u32::from(!self.has_too_many_files(region)));
            largest.drain(..largest.len().saturating_sub(regions.len().div_ceil(REGIONS_PER_CANDIDATE)));
            next = largest.pop();
        }
        (self.servers[server].largest, self.servers[server].is_flushing_for_memory) = (largest, next.is_some());
        self.counts.flushes_for_memory += u64::from(next.is_some());
        next
    }

    fn start_flush(&mut self, ctx: &mut Context<'_>, index: usize, is_for_memory: bool) {
        let region = &mut self.regions[index];
        (region.is_flush_queued, region.flush_deadline, region.head_start) = (false, None, 0.0);
        for (store, family) in region.stores.iter_mut().zip(&self.families) {
            let heap_bytes = store.memstore.heap_bytes;
            if (std::mem::take(&mut store.is_flush_wanted) || is_for_memory) && heap_bytes > 0 {
                let snapshot = std::mem::take(&mut store.memstore).into_snapshot(family.keeping(ctx.now(), false));
                store.snapshot = Some(Box::new(snapshot));
                (region.memstore_bytes, region.snapshot_bytes) =
                    (region.memstore_bytes - heap_bytes, region.snapshot_bytes + heap_bytes);
            }
        }
        let server = &mut self.servers[region.server];
        server.flush_queue.retain(|&queued| queued != index);
        server.running_flushes += 1;
        self.write_snapshot(ctx, index, is_for_memory);
    }

    /// Returns whether the region had one left to write.
    fn write_snapshot(&mut self, ctx: &mut Context<'_>, index: usize, is_for_memory: bool) -> bool {
        let (streaming, region) = (self.streaming(), &mut self.regions[index]);
        let mut snapshots =
            region.stores.iter().enumerate().filter_map(|(family, store)| Some((family, store.snapshot.as_ref()?)));
        let Some((family, snapshot)) = snapshots.next() else { return false };
        let config = &self.families[family].config;
        let bytes = Layout::new(config, snapshot.run.totals()).file_bytes();
        let (object, topic) = (region.add_object(ctx, Class::Data, None), Topic::Flush(self.flushes.vacant_key()));
        self.front.live_files.retain(object);
        let channel = self.front.channel(ctx, region.server, self.front.causes.flush, Flags::BACKGROUND, topic);
        let job = Job::start(ctx, channel, streaming, [], (object, bytes), config.merge_time(bytes, bytes));
        self.flushes.insert(Flush { store: (index, family), object, job, is_for_memory });
        self.counts.flushes += 1;
        true
    }

    pub(super) fn continue_flush(&mut self, ctx: &mut Context<'_>, flush: usize, completion: &Completion) {
        let Some(status) = self.flushes[flush].job.on_completion(ctx, completion) else { return };
        let Flush { store: (index, family), object, is_for_memory, .. } = self.flushes.remove(flush);
        let region = &mut self.regions[index];
        let server = region.server;
        if self.servers[server].has_stopped {
            // Their cells will come back from the log.
            for store in &mut region.stores {
                store.snapshot.take().into_iter().for_each(|snapshot| store.memstore.restore(*snapshot, ctx.now()));
            }
            region.memstore_bytes += std::mem::take(&mut region.snapshot_bytes);
            self.servers[server].running_flushes -= 1;
            return self.front.release(ctx, server, object);
        }
        let store = &mut region.stores[family];
        let snapshot = store.snapshot.take().expect("a flush has its snapshot");
        region.snapshot_bytes -= snapshot.heap_bytes;
        self.servers[server].heap_bytes -= snapshot.heap_bytes;
        if status == Status::Ok {
            let file =
                self.families[family].file(object, snapshot.run, [ctx.now(), snapshot.newest_edit], &mut self.random);
            store.rewrites.note_flush(file.bytes());
            store.files.push(file);
            self.counts.peak_store_files = self.counts.peak_store_files.max(store.files.len());
            self.queue_compaction((index, family));
        } else {
            self.counts.failed_flushes += 1;
            self.front.release(ctx, server, object);
        }
        if self.write_snapshot(ctx, index, is_for_memory) {
            return;
        }
        self.servers[server].running_flushes -= 1;
        self.servers[server].is_flushing_for_memory &= !is_for_memory;
        self.limit_logs(ctx, server);
        self.consider_split(ctx, index);
        self.resume(ctx, server);
    }
}
