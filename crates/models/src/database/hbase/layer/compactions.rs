//! Compactions: which files, on which thread, and into what.

use std::{cmp::Reverse, ops::Range};

use stacksim_core::{Class, Completion, Context, Flags, ObjectId, Status, Time};

use super::{Cluster, Server, StoreId, Topic};
use crate::{
    database::{
        DatedFile,
        hbase::region::{Split, StoreFile},
        lsm::{Job, MERGED_CELLS_PER_EFFORT, Run},
    },
    shared::length,
};

type Reads = Vec<(ObjectId, Range<u64>)>;

pub(super) struct Compaction {
    pub store: StoreId,
    inputs: Reads,
    /// Oldest first. They are written one after another.
    pub outputs: Vec<StoreFile>,
    written_outputs: usize,
    pub job: Job,
    is_on_large_thread: bool,
    /// When the throttle last let it go on, and how much it had written then.
    pub released: (Time, u64),
    /// When the throttle will let it go on, if it is asleep.
    pub wakes_at: Option<Time>,
}

struct Selection {
    files: Range<usize>,
    is_major: bool,
}

impl Cluster {
    /// The files are chosen once a thread is free. [`Cluster::start_compactions`] must follow.
    pub(super) fn queue_compaction(&mut self, store: StoreId) {
        if !std::mem::replace(&mut self.store(store).is_compaction_queued, true) {
            self.servers[self.regions[store.0].server].compaction_queue.push(store);
        }
    }

    pub(super) fn queue_compactions(&mut self, region: usize) {
        (0..self.families.len()).for_each(|family| self.queue_compaction((region, family)));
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
        queue.sort_by_key(|&store| Reverse((self.store(store).has_references(), self.store(store).files.len())));
        queue.retain(|&store| {
            let must_wait = !self.try_compaction(ctx, store);
            self.store(store).is_compaction_queued = must_wait;
            must_wait
        });
        self.servers[server].compaction_queue = queue;
    }

    /// Returns false if the store must wait for a thread.
    fn try_compaction(&mut self, ctx: &mut Context<'_>, store: StoreId) -> bool {
        let server = &self.servers[self.regions[store.0].server];
        let has_small_thread = server.busy_small_threads < self.config.compaction_small_threads;
        let has_large_thread = server.busy_large_threads < self.config.compaction_large_threads;
        if !has_small_thread && !has_large_thread {
            return false;
        }
        self.drop_expired_files(ctx, store);
        let Some(selection) = self.select(ctx.now(), store) else { return true };
        let bytes: u64 = self.store(store).files[selection.files.clone()].iter().map(StoreFile::bytes).sum();
        let needs_large_thread =
            !has_small_thread || self.config.compaction_large_size.is_some_and(|size| bytes > size.0);
        let can_start = has_large_thread || !needs_large_thread;
        if can_start {
            self.start_compaction(ctx, store, selection, needs_large_thread);
        }
        can_start
    }

    /// A store that asks for a compaction first drops those unread. It keeps its newest file, unless it never merges.
    fn drop_expired_files(&mut self, ctx: &mut Context<'_>, (index, family): StoreId) {
        let (own, region, now) = (&self.families[family], &mut self.regions[index], ctx.now());
        let (store, server) = (&mut region.stores[family], region.server);
        let is_asking =
            store.files.len() >= own.config.compaction_min as usize || store.major_due().is_some_and(|due| due <= now);
        let end = match own.policy.rewrites() {
            _ if own.config.ttl.is_none() => return,
            true if is_asking => store.files.len() - 1,
            true => return,
            false => store.files.len(),
        };
        let expired =
            store.files.extract_if(..end, |file| !file.is_compacting && file.has_expired(own.config.ttl, now));
        let expired = Vec::from_iter(expired.map(|file| file.object));
        self.counts.expired_files += expired.len() as u64;
        self.retire(ctx, server, &expired);
    }

    fn retire(&mut self, ctx: &mut Context<'_>, server: usize, files: &[ObjectId]) {
        if !files.is_empty() {
            self.front.reads.evict_files(server, |file| files.contains(&file));
            files.iter().for_each(|&file| self.front.release(ctx, server, file));
        }
    }

    fn select(&mut self, now: Time, (index, family): StoreId) -> Option<Selection> {
        let (own, store) = (&mut self.families[family], &self.regions[index].stores[family]);
        let (count, limits) = (store.files.len(), own.config.compaction_limits());
        if self.regions[index].split != Split::NotDue {
            return None;
        }
        // A compaction's files must be neighbours in age, so none older than a running compaction's can be taken.
        let first = store.files.iter().rposition(|file| file.is_compacting).map_or(0, |newest| newest + 1);
        if store.files[first..].iter().any(|file| file.reference.is_some()) {
            return Some(Selection { files: first..count.min(first + limits.max_files), is_major: false });
        }
        let too_large = store.files[first..].iter().take_while(|file| file.bytes() > limits.max_bytes).count();
        let start = first + too_large;
        if start == 0 && count < limits.max_files && store.major_due().is_some_and(|due| due <= now) {
            return Some(Selection { files: 0..count, is_major: true });
        }
        let future_files = store.files.iter().filter(|file| !file.is_compacting).count() + usize::from(first > 0);
        let real_s = |time: Time| time.s() * self.config.divisor;
        let dated = |file: &StoreFile| DatedFile { bytes: file.bytes(), newest_cell_s: real_s(file.newest_cell) };
        let (files, may_be_stuck) = (
            Vec::from_iter(store.files[start..].iter().map(dated)),
            future_files >= own.config.blocking_store_files as usize,
        );
        let chosen = own.policy.choose_by_age(&files, real_s(now), may_be_stuck)?;
        Some(Selection { files: start + chosen.start..start + chosen.end, is_major: false })
    }

    /// The runs that a major compaction writes, oldest first, each with the time of its newest cell at the latest.
    fn cut_by_age(&self, family: usize, run: Run, now: Time) -> Vec<(Run, Time)> {
        let (own, divisor) = (&self.families[family], self.config.divisor);
        let starts = Vec::from_iter(
            own.policy.window_starts_s(now.s() * divisor).iter().map(|start_s| Time::from_s_f64(start_s / divisor)),
        );
        let Some(stamps) = own.stamps.filter(|_| starts.len() > 1 && run.totals().cells > 0) else {
            return vec![(run, now)];
        };
        let parts = run
            .dealt_out(starts.len(), |cell| starts.partition_point(|&start| start <= stamps.written_at(cell, now)) - 1);
        let ends = starts[1..].iter().map(|&next| next - Time::from_us(1)).chain([now]);
        let mut parts = Vec::from_iter(parts.into_iter().zip(ends));
        if parts.iter().any(|part| part.0.totals().cells > 0) {
            parts.retain(|part| part.0.totals().cells > 0)
        } else {
            parts.truncate(1)
        }
        parts
    }

    fn start_compaction(&mut self, ctx: &mut Context<'_>, id: StoreId, selection: Selection, is_on_large_thread: bool) {
        let (now, (index, family)) = (ctx.now(), id);
        let store = &mut self.regions[index].stores[family];
        let takes_all_files = selection.files.len() == store.files.len();
        if takes_all_files {
            store.rewrites.note_rewrite();
        }
        let files = &mut store.files[selection.files];
        ctx.record_effort(
            files.iter().map(|file| file.run.tracked_keys() as u64).sum::<u64>() / MERGED_CELLS_PER_EFFORT,
        );
        files.iter_mut().for_each(|file| file.is_compacting = true);
        let runs = Vec::from_iter(files.iter().map(|file| &file.run));
        let run = Run::merge(&runs, self.families[family].keeping(now, takes_all_files));
        let inputs = Reads::from_iter(files.iter().map(|file| (file.object, file.byte_range())));
        let newest_cell = files.iter().map(|file| file.newest_cell).max().unwrap_or_default();

        let parts = if selection.is_major { self.cut_by_age(family, run, now) } else { vec![(run, now)] };
        let output = |(run, end): (Run, Time)| {
            let (own, object) = (&self.families[family], self.regions[index].add_object(ctx, Class::Rewrite, None));
            self.front.live_files.retain(object);
            let file = own.file(object, run, [now, newest_cell.min(end)], &mut self.random);
            StoreFile { is_fully_compacted: takes_all_files && own.config.ttl.is_none(), ..file }
        };
        let outputs = Vec::from_iter(parts.into_iter().map(output));
        let job = self.start_output(ctx, (self.compactions.vacant_key(), id), &inputs, &outputs, 0);
        let released = (now, 0);
        self.compactions.insert(Compaction {
            store: id,
            inputs,
            outputs,
            written_outputs: 0,
            job,
            is_on_large_thread,
            released,
            wakes_at: None,
        });
        *self.busy_threads(self.regions[index].server, is_on_large_thread) += 1;
        self.counts.compactions += 1;
        self.counts.major_compactions += u64::from(selection.is_major);
    }

    /// Each output reads its share of every input.
    fn start_output(
        &self,
        ctx: &mut Context<'_>,
        (slot, id): (usize, StoreId),
        inputs: &Reads,
        outputs: &[StoreFile],
        number: usize,
    ) -> Job {
        let bytes_of = |count: usize| outputs[..count].iter().map(StoreFile::bytes).sum::<u64>() as f64;
        let place = |bytes: &Range<u64>, count: usize| {
            bytes.start + (length(bytes) as f64 * (bytes_of(count) / bytes_of(outputs.len()))) as u64
        };
        let reads = inputs.iter().map(|(file, bytes)| (*file, place(bytes, number)..place(bytes, number + 1)));
        let (reads, output) = (Reads::from_iter(reads.filter(|read| !read.1.is_empty())), &outputs[number]);
        let cpu = self.families[id.1].config.merge_time(reads.iter().map(|read| length(&read.1)).sum(), output.bytes());
        let dropping = if self.config.compaction_drops_cache { Flags::DROP_BEHIND } else { Flags::NONE };
        let (flags, server) =
            (Flags::REWRITE | Flags::BACKGROUND | dropping | self.config.read_flags(), self.regions[id.0].server);
        let channel = self.front.channel(ctx, server, self.front.causes.compaction, flags, Topic::Compaction(slot));
        let mut job = Job::start(ctx, channel, self.streaming(), reads, (output.object, output.bytes()), cpu);
        job.allowed_bytes = self.throttle_step_bytes();
        job
    }

    fn busy_threads(&mut self, server: usize, is_large: bool) -> &mut u32 {
        let server = &mut self.servers[server];
        if is_large { &mut server.busy_large_threads } else { &mut server.busy_small_threads }
    }

    pub(super) fn continue_compaction(&mut self, ctx: &mut Context<'_>, slot: usize, completion: &Completion) {
        let Some(status) = self.compactions[slot].job.on_completion(ctx, completion) else {
            return self.throttle(ctx, slot);
        };
        let Compaction { store, inputs, outputs, written_outputs, .. } = &self.compactions[slot];
        if status != Status::Ok || written_outputs + 1 == outputs.len() {
            return self.end_compaction(ctx, slot, status);
        }
        let job = self.start_output(ctx, (slot, *store), inputs, outputs, written_outputs + 1);
        let compaction = &mut self.compactions[slot];
        (compaction.job, compaction.released, compaction.wakes_at) = (job, (ctx.now(), 0), None);
        compaction.written_outputs += 1;
    }

    fn end_compaction(&mut self, ctx: &mut Context<'_>, slot: usize, status: Status) {
        let Compaction { store: id, inputs, outputs, is_on_large_thread, .. } = self.compactions.remove(slot);
        let (server, blocking_files) = (self.regions[id.0].server, self.families[id.1].config.blocking_store_files);
        let store = self.store(id);
        let first = store.files.iter().position(|file| file.object == inputs[0].0).expect("its inputs are kept");
        let files = first..first + inputs.len();
        let obsolete = if status == Status::Ok {
            store.files.splice(files, outputs);
            if store.files.len() >= blocking_files as usize || store.has_references() {
                self.queue_compaction(id);
            }
            Vec::from_iter(inputs.iter().map(|input| input.0))
        } else {
            store.files[files].iter_mut().for_each(|file| file.is_compacting = false);
            self.counts.failed_compactions += u64::from(!self.servers[server].has_stopped);
            Vec::from_iter(outputs.iter().map(|file| file.object))
        };
        self.retire(ctx, server, &obsolete);
        *self.busy_threads(server, is_on_large_thread) -= 1;
        self.consider_split(ctx, id.0);
        self.resume(ctx, server);
    }
}
