//! Compactions: which files, on which thread, and how fast.

use std::{cmp::Reverse, ops::Range};

use stacksim_core::{Class, Completion, Context, Flags, ObjectId, Status, Time};

use super::{Cluster, Server, Topic};
use crate::{
    database::{
        hbase::region::{Split, StoreFile},
        lsm::{Channel, Job, MERGED_CELLS_PER_EFFORT, Run},
    },
    shared::length,
};

pub(super) struct Compaction {
    pub region: usize,
    inputs: Vec<ObjectId>,
    pub output: StoreFile,
    pub job: Job,
    is_on_large_thread: bool,
    /// When the throttle last let it go on, and how much it had written then.
    released: (Time, u64),
    /// When the throttle will let it go on, if it is asleep.
    wakes_at: Option<Time>,
}

struct Selection {
    files: Range<usize>,
    is_major: bool,
}

impl Cluster {
    /// The files are chosen once a thread is free. [`Cluster::start_compactions`] must follow.
    pub(super) fn queue_compaction(&mut self, index: usize) {
        let region = &mut self.regions[index];
        if !std::mem::replace(&mut region.is_compaction_queued, true) {
            self.servers[region.server].compaction_queue.push(index);
        }
    }

    pub(super) fn start_compactions(&mut self, ctx: &mut Context<'_>, server: usize) {
        let Server { busy_small_threads, busy_large_threads, has_stopped, .. } = self.servers[server];
        if has_stopped
            || busy_small_threads + busy_large_threads
                == self.config.compaction_small_threads + self.config.compaction_large_threads
        {
            return;
        }
        let mut queue = std::mem::take(&mut self.servers[server].compaction_queue);
        queue.sort_by_key(|&index| Reverse((self.regions[index].has_references(), self.regions[index].files.len())));
        queue.retain(|&index| {
            let must_wait = !self.try_compaction(ctx, index);
            self.regions[index].is_compaction_queued = must_wait;
            must_wait
        });
        self.servers[server].compaction_queue = queue;
    }

    /// Returns false if the region must wait for a thread.
    fn try_compaction(&mut self, ctx: &mut Context<'_>, index: usize) -> bool {
        let server = &self.servers[self.regions[index].server];
        let has_small_thread = server.busy_small_threads < self.config.compaction_small_threads;
        let has_large_thread = server.busy_large_threads < self.config.compaction_large_threads;
        if !has_small_thread && !has_large_thread {
            return false;
        }
        let Some(selection) = self.select(ctx.now(), index) else { return true };
        let bytes: u64 = self.regions[index].files[selection.files.clone()].iter().map(StoreFile::bytes).sum();
        let needs_large_thread =
            !has_small_thread || self.config.compaction_large_size.is_some_and(|size| bytes > size.0);
        let can_start = has_large_thread || !needs_large_thread;
        if can_start {
            self.start_compaction(ctx, index, selection, needs_large_thread);
        }
        can_start
    }

    fn select(&mut self, now: Time, index: usize) -> Option<Selection> {
        let (region, limits) = (&self.regions[index], self.config.compaction_limits());
        let count = region.files.len();
        if region.split != Split::NotDue {
            return None;
        }
        // A compaction's files must be neighbours in age, so none older than a running compaction's can be taken.
        let first = region.files.iter().rposition(|file| file.is_compacting).map_or(0, |newest| newest + 1);
        if region.files[first..].iter().any(|file| file.reference.is_some()) {
            return Some(Selection { files: first..count.min(first + limits.max_files), is_major: false });
        }
        let too_large = region.files[first..].iter().take_while(|file| file.bytes() > limits.max_bytes).count();
        let start = first + too_large;
        if start == 0 && count < limits.max_files && region.major_due().is_some_and(|due| due <= now) {
            return Some(Selection { files: 0..count, is_major: true });
        }
        let future_files = region.files.iter().filter(|file| !file.is_compacting).count() + usize::from(first > 0);
        let file_bytes: Vec<_> = region.files[start..].iter().map(StoreFile::bytes).collect();
        let chosen = self.policy.choose(&file_bytes, future_files >= self.config.blocking_store_files as usize)?;
        Some(Selection { files: start + chosen.start..start + chosen.end, is_major: false })
    }

    fn start_compaction(
        &mut self,
        ctx: &mut Context<'_>,
        index: usize,
        selection: Selection,
        is_on_large_thread: bool,
    ) {
        let region = &mut self.regions[index];
        let (server, object) = (region.server, region.add_object(ctx, Class::Rewrite, None));
        // Only then is it certain that no older file has a value that a tombstone hides.
        let takes_all_files = selection.files.len() == region.files.len();
        if takes_all_files {
            region.rewrites.note_rewrite();
        }
        let files = &mut region.files[selection.files];
        ctx.record_effort(
            files.iter().map(|file| file.run.tracked_keys() as u64).sum::<u64>() / MERGED_CELLS_PER_EFFORT,
        );
        files.iter_mut().for_each(|file| file.is_compacting = true);
        let run = Run::merge(&files.iter().map(|file| &file.run).collect::<Vec<_>>(), takes_all_files);
        let reads: Vec<_> = files.iter().map(|file| (file.object, file.byte_range())).collect();
        let inputs = reads.iter().map(|read| read.0).collect();

        let output = self.store_file(ctx.now(), object, run, takes_all_files);
        let topic = Topic::Compaction(self.compactions.vacant_key());
        let cpu = self.config.merge_time(reads.iter().map(|read| length(&read.1)).sum(), output.bytes());
        let dropping = if self.config.compaction_drops_cache { Flags::DROP_BEHIND } else { Flags::NONE };
        let flags = Flags::REWRITE | Flags::BACKGROUND | dropping | self.config.read_flags();
        let channel = self.front.channel(ctx, server, self.front.causes.compaction, flags, topic);
        let mut job = Job::start(ctx, channel, self.streaming(), reads, (object, output.bytes()), cpu);
        job.allowed_bytes = self.throttle_step_bytes();
        let released = (ctx.now(), 0);
        let compaction =
            Compaction { region: index, inputs, output, job, is_on_large_thread, released, wakes_at: None };
        self.compactions.insert(compaction);
        *self.busy_threads(server, is_on_large_thread) += 1;
        self.counts.compactions += 1;
        self.counts.major_compactions += u64::from(selection.is_major);
    }

    fn busy_threads(&mut self, server: usize, is_large: bool) -> &mut u32 {
        let server = &mut self.servers[server];
        if is_large { &mut server.busy_large_threads } else { &mut server.busy_small_threads }
    }

    pub(super) fn continue_compaction(&mut self, ctx: &mut Context<'_>, slot: usize, completion: &Completion) {
        match self.compactions[slot].job.on_completion(ctx, completion) {
            Some(status) => self.end_compaction(ctx, slot, status),
            None => self.throttle(ctx, slot),
        }
    }

    /// HBase writes at full speed, and checks its rate each time that it has written a second's worth.
    fn throttle_step_bytes(&self) -> u64 {
        ((self.config.compaction_throughput_lower.bytes_per_s() / self.config.file_divisor) as u64).max(1)
    }

    fn throttle(&mut self, ctx: &mut Context<'_>, slot: usize) {
        let compaction = &self.compactions[slot];
        if compaction.wakes_at.is_some() || !compaction.job.is_held_back() {
            return;
        }
        let (since, bytes_then) = compaction.released;
        let bytes_per_s = self.allowed_bytes_per_s(self.regions[compaction.region].server);
        let wakes_at = since + Time::from_s_f64((compaction.job.sent_bytes() - bytes_then) as f64 / bytes_per_s);
        self.compactions[slot].wakes_at = Some(wakes_at);
        ctx.set_timer(wakes_at, Topic::Compaction(slot).tag());
    }

    /// The rate of each compaction on a server. It rises as the fullest store nears the count at which flushes wait.
    fn allowed_bytes_per_s(&self, server: usize) -> f64 {
        let (config, server) = (&self.config, &self.servers[server]);
        let files = server.regions.iter().map(|&region| self.regions[region].files.len() as u32).max().unwrap_or(0);
        if files > config.blocking_store_files {
            return f64::INFINITY;
        }
        let above_min = |files: u32| f64::from(files.saturating_sub(config.compaction_min));
        let pressure = above_min(files) / above_min(config.blocking_store_files).max(1.0);
        let (lower, higher) =
            (config.compaction_throughput_lower.bytes_per_s(), config.compaction_throughput_higher.bytes_per_s());
        (lower + (higher - lower) * pressure) / f64::from(server.busy_small_threads + server.busy_large_threads)
    }

    pub(super) fn wake_compaction(&mut self, ctx: &mut Context<'_>, slot: usize) {
        let (step_bytes, now) = (self.throttle_step_bytes(), ctx.now());
        // One that failed in its sleep is gone, and another may have its slot.
        let is_due = |compaction: &&mut Compaction| compaction.wakes_at.is_some_and(|time| time <= now);
        let Some(compaction) = self.compactions.get_mut(slot).filter(is_due) else { return };
        (compaction.released, compaction.wakes_at) = ((now, compaction.job.sent_bytes()), None);
        compaction.job.allowed_bytes = compaction.job.sent_bytes().saturating_add(step_bytes);
        compaction.job.advance(ctx);
        self.throttle(ctx, slot);
    }

    fn end_compaction(&mut self, ctx: &mut Context<'_>, slot: usize, status: Status) {
        let Compaction { region: index, inputs, output, job, is_on_large_thread, .. } = self.compactions.remove(slot);
        let region = &mut self.regions[index];
        let first = region.files.iter().position(|file| file.object == inputs[0]).expect("its inputs are kept");
        let (server, files) = (region.server, first..first + inputs.len());
        let obsolete = if status == Status::Ok {
            region.files.splice(files, [output]);
            if region.files.len() >= self.config.blocking_store_files as usize || region.has_references() {
                self.queue_compaction(index);
            }
            inputs
        } else {
            region.files[files].iter_mut().for_each(|file| file.is_compacting = false);
            self.counts.failed_compactions += u64::from(!self.servers[server].has_stopped);
            vec![output.object]
        };
        self.front.reads.caches[server].evict_files(|file| obsolete.contains(&file));
        for file in obsolete {
            self.front.live_files.release(ctx, file, Channel { topic: Topic::Namespace, ..job.channel() });
        }
        *self.busy_threads(server, is_on_large_thread) -= 1;
        self.consider_split(ctx, index);
        self.resume(ctx, server);
    }
}
