//! Writes the files of flushes and compactions, as fast as their threads and the rate limiter allow.

use std::{collections::VecDeque, ops::Range};

use stacksim_core::{Completion, Context, Flags, ObjectId, Op, Status, Time};

use super::{Store, Topic, direct_if, opening::PREALLOCATED_SHARE};
use crate::{
    database::lsm::{Job, Streaming, merge_time},
    shared::length,
};

/// RocksDB's buffer for writing a file, and a read ahead of the same size.
const STREAMING: Streaming = Streaming::plain(1 << 20, 2);

/// What choosing, cutting and installing a file costs the simulator.
const EFFORT_PER_FILE: u64 = 100;

pub(super) type Reads = Vec<(ObjectId, Range<u64>)>;

pub(super) struct NewFile {
    pub object: ObjectId,
    pub bytes: u64,
    pub reads: Reads,
    pub compression_ratio: f64,
    /// The real files that it stands for.
    pub weight: u64,
    pub is_table: bool,
}

pub(super) struct Running {
    work: usize,
    job: Job,
    is_waiting: bool,
}

#[derive(Default)]
pub(super) struct RateLimiter {
    /// The jobs that wait for leave to write their next piece: those of flushes, and then those of compactions.
    waiting: [VecDeque<usize>; 2],
    free_at: Time,
    is_timer_set: bool,
}

impl Store {
    pub(super) fn start_jobs(&mut self, ctx: &mut Context<'_>, slot: usize) {
        while self.work[slot].idle_threads > 0
            && let Some(file) = self.work[slot].unstarted.pop_front()
        {
            ctx.record_effort(EFFORT_PER_FILE + file.reads.len() as u64);
            let work = &mut self.work[slot];
            (work.idle_threads, work.running_jobs) = (work.idle_threads - 1, work.running_jobs + 1);
            let (is_flush, family, job) = (work.memtables > 0, work.family, self.jobs.vacant_key());
            let streaming = self.streaming(&file, is_flush);
            let (config, causes) = (&self.families[family].config, &self.front.causes);
            let (cause, flags, topic, rate) = match is_flush {
                true => (causes.flush, Flags::NONE, Topic::Flush(job), config.flush_rate),
                false => (causes.compaction, Flags::REWRITE, Topic::Compaction(job), config.merge_rate),
            };
            let input_bytes = if is_flush { file.bytes } else { file.reads.iter().map(|read| length(&read.1)).sum() };
            let cpu = merge_time([input_bytes, file.bytes], file.compression_ratio, [rate, config.compression_rate]);
            let channel = self.front.channel(ctx, 0, cause, flags | Flags::BACKGROUND, topic);
            let mut job = Job::start(ctx, channel, streaming, file.reads, (file.object, file.bytes), cpu);
            job.allowed_bytes = if self.config.rate_limiter.is_some() { 0 } else { u64::MAX };
            self.jobs.insert(Running { work: slot, job, is_waiting: false });
        }
    }

    /// A miniature writes as many files as the real store has in one, and pays for making them durable only once.
    fn streaming(&mut self, file: &NewFile, is_flush: bool) -> Streaming {
        let (config, is_direct) = (&self.config, self.config.use_direct_io_for_flush_and_compaction);
        self.unsynced_share += file.weight as f64 / config.divisor;
        let is_synced = self.unsynced_share >= 1.0;
        self.unsynced_share = self.unsynced_share.fract();
        let is_preallocated = is_synced && file.is_table && !is_flush;
        Streaming {
            preallocated_bytes: if is_preallocated { (PREALLOCATED_SHARE * file.bytes as f64) as u64 } else { 0 },
            write_flags: direct_if(is_direct),
            read_flags: direct_if(config.use_direct_reads),
            ending: match (is_synced, is_direct) {
                (false, _) => &[Op::WriteBack],
                // Direct writes are of whole blocks, so the file is first cut to its size.
                (true, true) => &[Op::Truncate, Op::Fsync],
                (true, false) if is_preallocated => &[Op::Fsync, Op::Truncate],
                (true, false) => &[Op::Fsync],
            },
            ..STREAMING
        }
    }

    pub(super) fn continue_job(&mut self, ctx: &mut Context<'_>, job: usize, completion: &Completion) {
        let Some(status) = self.jobs[job].job.on_completion(ctx, completion) else {
            self.await_leave(job);
            return self.give_leave(ctx);
        };
        // Nothing reads a stopped store again, so its work need only end.
        if status != Status::Ok && !self.has_stopped {
            return ctx.abort("a flush or compaction failed, after which RocksDB takes no more writes");
        }
        let slot = self.jobs.remove(job).work;
        self.rate_limiter.waiting.iter_mut().for_each(|jobs| jobs.retain(|&other| other != job));
        let work = &mut self.work[slot];
        (work.idle_threads, work.running_jobs) = (work.idle_threads + 1, work.running_jobs - 1);
        if work.running_jobs == 0 && work.unstarted.is_empty() {
            self.manifest.record(ctx, work.weight, work.outputs().count() as u64, Some(Topic::Install(slot)));
        }
        self.start_jobs(ctx, slot);
    }

    fn await_leave(&mut self, job: usize) {
        let running = &mut self.jobs[job];
        if running.job.is_held_back() && !std::mem::replace(&mut running.is_waiting, true) {
            self.rate_limiter.waiting[usize::from(self.work[running.work].memtables == 0)].push_back(job);
        }
    }

    fn give_leave(&mut self, ctx: &mut Context<'_>) {
        let Some(rate) = self.config.rate_limiter.filter(|_| !self.rate_limiter.is_timer_set) else { return };
        while self.rate_limiter.free_at <= ctx.now()
            && let Some(slot) = self.rate_limiter.waiting.iter_mut().find_map(VecDeque::pop_front)
        {
            let Running { job, is_waiting, .. } = &mut self.jobs[slot];
            self.rate_limiter.free_at = ctx.now() + rate.time_for(job.next_write_bytes());
            (job.allowed_bytes, *is_waiting) = (job.sent_bytes() + job.next_write_bytes(), false);
            job.advance(ctx);
            self.await_leave(slot);
        }
        if self.rate_limiter.waiting.iter().any(|jobs| !jobs.is_empty()) {
            self.rate_limiter.is_timer_set = true;
            ctx.set_timer(self.rate_limiter.free_at, Topic::Upkeep.tag());
        }
    }

    pub(super) fn wake_rate_limiter(&mut self, ctx: &mut Context<'_>) {
        self.rate_limiter.is_timer_set = false;
        self.give_leave(ctx);
    }
}
