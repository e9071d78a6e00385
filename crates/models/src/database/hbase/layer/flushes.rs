//! Flushes: why a memstore is written out, when, and what that frees.

use stacksim_core::{Class, Completion, Context, Flags, Status};

use super::{Cluster, Topic};
use crate::database::{
    hbase::region::{Memstore, Snapshot, Split},
    lsm::Job,
};

/// A look at all of a server's memstores yields one to flush for each this many, so its cost does not grow with them.
const REGIONS_PER_CANDIDATE: usize = 64;

pub(super) struct Flush {
    pub region: usize,
    pub job: Job,
}

impl Cluster {
    /// Returns whether that is a new flush. [`Cluster::start_flushes`] must follow.
    pub(super) fn queue_flush(&mut self, index: usize) -> bool {
        let region = &mut self.regions[index];
        let is_new = !region.is_flush_queued && region.memstore.heap_bytes > 0;
        if is_new {
            region.is_flush_queued = true;
            self.servers[region.server].flush_queue.push(index);
        }
        is_new
    }

    /// Deletes the logs that no region needs. If too many are left, flushes the regions that need the oldest.
    pub(super) fn limit_logs(&mut self, ctx: &mut Context<'_>, index: usize) {
        let server = &mut self.servers[index];
        while server
            .first_edits
            .pop_front_if(|&mut (log, region)| self.regions[region].oldest_log() != Some(log))
            .is_some()
        {}
        let oldest = server.first_edits.front().map(|edit| edit.0);
        server.log.keep_from(ctx, oldest);
        let has_too_many =
            oldest.is_some_and(|oldest| Some(server.log.current_number() - oldest) > self.config.max_logs);
        if has_too_many && std::mem::replace(&mut server.freed_log, oldest) != oldest {
            let holders = server.first_edits.iter().take_while(|edit| Some(edit.0) == oldest);
            for region in Vec::from_iter(holders.map(|edit| edit.1)) {
                if self.regions[region].memstore.oldest_edit.map(|edit| edit.1) == oldest {
                    self.counts.flushes_for_logs += u64::from(self.queue_flush(region));
                }
            }
        }
    }

    pub(super) fn start_flushes(&mut self, ctx: &mut Context<'_>, server: usize) {
        while self.servers[server].running_flushes < self.config.flush_threads
            && !self.servers[server].has_stopped
            && let Some(region) = self.next_queued(ctx, server).or_else(|| self.next_for_memory(server))
        {
            self.start_flush(ctx, region);
        }
    }

    fn has_too_many_files(&self, region: usize) -> bool {
        self.regions[region].files.len() > self.config.blocking_store_files as usize
    }

    fn next_queued(&mut self, ctx: &mut Context<'_>, server: usize) -> Option<usize> {
        for place in 0..self.servers[server].flush_queue.len() {
            let index = self.servers[server].flush_queue[place];
            let (has_too_many_files, region) = (self.has_too_many_files(index), &mut self.regions[index]);
            if region.snapshot.is_some() {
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

    /// The largest memstore, if the server is short of memory. One with too many files must be twice as large.
    fn next_for_memory(&mut self, server: usize) -> Option<usize> {
        if self.servers[server].heap_bytes < self.memory_flush_bytes {
            return None;
        }
        let (mut largest, regions) = (std::mem::take(&mut self.servers[server].largest), &self.servers[server].regions);
        let bytes = |region: usize| self.regions[region].memstore.heap_bytes;
        let is_flushable = |&region: &usize| self.regions[region].snapshot.is_none() && bytes(region) > 0;
        let mut next = std::iter::from_fn(|| largest.pop()).find(is_flushable);
        if next.is_none() {
            largest.extend(regions.iter().copied().filter(is_flushable));
            largest.sort_by_cached_key(|&region| bytes(region) << u32::from(!self.has_too_many_files(region)));
            largest.drain(..largest.len().saturating_sub(regions.len().div_ceil(REGIONS_PER_CANDIDATE)));
            next = largest.pop();
        }
        self.servers[server].largest = largest;
        self.counts.flushes_for_memory += u64::from(next.is_some());
        next
    }

    fn start_flush(&mut self, ctx: &mut Context<'_>, index: usize) {
        let region = &mut self.regions[index];
        let (mut memstore, server) = (std::mem::take(&mut region.memstore), region.server);
        (region.is_flush_queued, region.flush_deadline, region.head_start) = (false, None, 0.0);
        let object = region.add_object(ctx, Class::Data, None);
        let file = self.store_file(ctx.now(), object, memstore.take_run(), false);
        let (topic, cpu) =
            (Topic::Flush(self.flushes.vacant_key()), self.config.merge_time(file.bytes(), file.bytes()));
        let channel = self.front.channel(ctx, server, self.front.causes.flush, Flags::BACKGROUND, topic);
        let job = Job::start(ctx, channel, self.streaming(), [], (object, file.bytes()), cpu);
        self.flushes.insert(Flush { region: index, job });
        let oldest_log = memstore.oldest_edit.expect("an empty memstore is not flushed").1;
        let Memstore { heap_bytes, logged_bytes, .. } = memstore;
        self.regions[index].snapshot = Some(Snapshot { file, heap_bytes, oldest_log, logged_bytes });
        self.servers[server].flush_queue.retain(|&queued| queued != index);
        self.servers[server].running_flushes += 1;
        self.counts.flushes += 1;
    }

    pub(super) fn continue_flush(&mut self, ctx: &mut Context<'_>, flush: usize, completion: &Completion) {
        let Some(status) = self.flushes[flush].job.on_completion(ctx, completion) else { return };
        let index = self.flushes.remove(flush).region;
        let region = &mut self.regions[index];
        let (snapshot, server) = (region.snapshot.take().expect("a flush has its snapshot"), region.server);
        self.servers[server].running_flushes -= 1;
        if self.servers[server].has_stopped {
            // Its cells will come back from the log.
            let memstore = &mut region.memstore;
            (memstore.older_cells, memstore.oldest_edit) =
                (Some(snapshot.file.run), Some((ctx.now(), snapshot.oldest_log)));
            memstore.heap_bytes += snapshot.heap_bytes;
            memstore.logged_bytes += snapshot.logged_bytes;
            return self.front.release(ctx, server, snapshot.file.object);
        }
        self.servers[server].heap_bytes -= snapshot.heap_bytes;
        if status == Status::Ok {
            region.rewrites.note_flush(snapshot.file.bytes());
            region.files.push(snapshot.file);
            self.counts.peak_store_files = self.counts.peak_store_files.max(region.files.len());
            self.queue_compaction(index);
        } else {
            self.counts.failed_flushes += 1;
            self.front.release(ctx, server, snapshot.file.object);
        }
        self.limit_logs(ctx, server);
        self.consider_split(ctx, index);
        self.resume(ctx, server);
    }
}
