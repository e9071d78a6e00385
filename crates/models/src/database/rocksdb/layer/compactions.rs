//! Runs flushes and compactions: each writes its output files one after another, and then changes the tree.

use std::ops::{Range, RangeInclusive};

use stacksim_core::{Class, Completion, Context, Flags, ObjectId, Op, Status};

use super::{Store, Topic};
use crate::{
    database::{
        lsm::{Job, MERGED_CELLS_PER_EFFORT, Run, Streaming, merge_time},
        rocksdb::{
            cutting::cut,
            style::{Action, Pick},
            tree::{Table, bytes_of, keys_of},
        },
    },
    shared::length,
};

/// RocksDB's buffer for writing a file, and a read ahead of the same size.
const STREAMING: Streaming = Streaming { piece_bytes: 1 << 20, window: 2, ending: Op::Fsync };

/// What choosing, cutting and installing a file costs the simulator.
const EFFORT_PER_FILE: u64 = 100;

type Reads = Vec<(ObjectId, Range<u64>)>;

/// A flush or a compaction.
pub(super) struct Work {
    /// For a flush, the memtables that it takes.
    memtables: usize,
    inputs: Vec<ObjectId>,
    claim: (usize, RangeInclusive<u64>),
    /// Each with what is read to make it.
    pub outputs: Vec<(Table, Reads)>,
    finished_outputs: usize,
    job: Option<Job>,
}

impl Store {
    pub(super) fn start_flush(&mut self, ctx: &mut Context<'_>) {
        if self.is_flushing || self.full_memtables.len() < self.config.min_write_buffer_number_to_merge as usize {
            return;
        }
        let run = Run::merge(&Vec::from_iter(self.full_memtables.iter().map(|memtable| &memtable.0)), false);
        (self.is_flushing, self.flush_number, self.counts.flushes) =
            (true, self.flush_number + 1, self.counts.flushes + 1);
        let table = self.new_table(ctx, run, Class::Data, (self.flush_number, self.flush_number));
        self.turnover.flushed_bytes += table.bytes();
        self.turnover.rewrites.note_flush(table.bytes());
        self.begin_work(ctx, self.full_memtables.len(), Vec::new(), (0, table.keys()), vec![(table, Vec::new())]);
    }

    pub(super) fn start_compactions(&mut self, ctx: &mut Context<'_>) {
        while self.tree.claims.len() < self.compaction_threads()
            && let Some(Pick { level, tables, action }) = self.style.pick(&self.config, &self.tree)
        {
            if let Action::Merge { into, with, target_file_bytes } = action {
                let inputs = with.map(|index| (into, index)).chain(tables.into_iter().map(|index| (level, index)));
                self.start_merge(ctx, inputs.collect(), into, target_file_bytes);
                continue;
            }
            for index in tables.into_iter().rev() {
                let table = self.tree.remove(level, index);
                if let Action::Move(into) = action {
                    self.note_descent(into, table.bytes());
                    self.counts.trivial_moves += table.weight;
                    self.tree.insert(into, table);
                } else {
                    self.front.release(ctx, 0, table.object);
                    self.counts.dropped_files += 1;
                }
            }
        }
    }

    /// `places` are levels and indexes, oldest data first.
    fn start_merge(&mut self, ctx: &mut Context<'_>, places: Vec<(usize, usize)>, into: usize, target_file_bytes: u64) {
        places.iter().for_each(|&(level, index)| self.tree.mark_compacting(level, index));
        let from_above = places.iter().filter(|place| place.0 < into);
        self.note_descent(into, bytes_of(from_above.map(|&(level, index)| &self.tree.levels[level][index])));
        if into == 0 && places[0].1 == 0 {
            self.turnover.rewrites.note_rewrite();
        }
        let inputs: Vec<_> = places.iter().map(|&(level, index)| &self.tree.levels[level][index]).collect();
        ctx.record_effort(
            inputs.iter().map(|table| table.run.tracked_keys() as u64).sum::<u64>() / MERGED_CELLS_PER_EFFORT,
        );
        let keys = keys_of(inputs.iter().copied());
        let below = self.tree.overlapping_below(into, &keys);
        let is_oldest_data = below.is_empty() && (into > 0 || places[0].1 == 0);
        let merged = Run::merge(&Vec::from_iter(inputs.iter().map(|table| &table.run)), is_oldest_data);
        let mut runs = cut(&self.config, merged, target_file_bytes, below);
        // Even a merge that keeps nothing reads its inputs, so its last file stays for now.
        let kept = runs.iter().rposition(|run| run.totals().cells > 0).unwrap_or(0);
        runs = runs
            .into_iter()
            .enumerate()
            .filter(|(index, run)| *index == kept || run.totals().cells > 0)
            .map(|entry| entry.1)
            .collect();
        let reads_for = |index: usize| {
            let place = |table: &Table, index: usize| match runs.get(index) {
                _ if index == 0 => 0,
                Some(run) => (table.run.share_below(*run.keys().start()) * table.layout.data_bytes as f64) as u64,
                None => table.layout.data_bytes,
            };
            Reads::from_iter(
                inputs
                    .iter()
                    .map(|table| (table.object, place(table, index)..place(table, index + 1)))
                    .filter(|read| !read.1.is_empty()),
            )
        };
        let (reads, objects): (Vec<_>, _) =
            ((0..runs.len()).map(reads_for).collect(), inputs.iter().map(|table| table.object).collect());
        let flushes_in = |run: &Run| {
            let sources = inputs.iter().filter(|table| table.overlaps(run.keys()));
            sources.fold((u64::MAX, 0), |(first, last), table| (first.min(table.flushes.0), last.max(table.flushes.1)))
        };
        let flushes: Vec<_> = runs.iter().map(flushes_in).collect();
        let weight = if self.config.has_doubled_files && into > 0 {
            target_file_bytes / self.config.target_file_size_base.0
        } else {
            1
        };
        self.counts.compactions += inputs[inputs.len() - 1].weight;
        let outputs = runs
            .into_iter()
            .zip(flushes)
            .map(|(run, flushes)| Table { weight, ..self.new_table(ctx, run, Class::Rewrite, flushes) })
            .zip(reads)
            .collect();
        self.tree.claims.push((into, keys.clone()));
        self.begin_work(ctx, 0, objects, (into, keys), outputs);
    }

    fn begin_work(
        &mut self,
        ctx: &mut Context<'_>,
        memtables: usize,
        inputs: Vec<ObjectId>,
        claim: (usize, RangeInclusive<u64>),
        outputs: Vec<(Table, Reads)>,
    ) {
        let slot = self.work.insert(Work { memtables, inputs, claim, outputs, finished_outputs: 0, job: None });
        self.start_job(ctx, slot);
    }

    fn start_job(&mut self, ctx: &mut Context<'_>, slot: usize) {
        ctx.record_effort(EFFORT_PER_FILE);
        let is_flush = self.work[slot].memtables > 0;
        let (cause, flags) = if is_flush {
            (self.front.causes.flush, Flags::NONE)
        } else {
            (self.front.causes.compaction, Flags::REWRITE)
        };
        // A miniature writes as many files as the real store has in one, and pays for making them durable only once.
        let work = &self.work[slot];
        self.unsynced_share += work.outputs[work.finished_outputs].0.weight as f64 / self.config.divisor;
        let streaming =
            if self.unsynced_share >= 1.0 { STREAMING } else { Streaming { ending: Op::WriteBack, ..STREAMING } };
        self.unsynced_share = self.unsynced_share.fract();
        let topic = if is_flush { Topic::Flush(slot) } else { Topic::Compaction(slot) };
        let channel = self.front.channel(ctx, 0, cause, flags | Flags::BACKGROUND, topic);
        let (config, work) = (&self.config, &mut self.work[slot]);
        let (table, reads) = &work.outputs[work.finished_outputs];
        let input_bytes = if is_flush { table.bytes() } else { reads.iter().map(|read| length(&read.1)).sum() };
        let cpu = merge_time(
            [input_bytes, table.bytes()],
            config.compression_ratio,
            [if is_flush { config.flush_rate } else { config.merge_rate }, config.compression_rate],
        );
        work.job = Some(Job::start(ctx, channel, streaming, reads.clone(), (table.object, table.bytes()), cpu));
    }

    pub(super) fn continue_job(&mut self, ctx: &mut Context<'_>, slot: usize, completion: &Completion) {
        let work = &mut self.work[slot];
        match work.job.as_mut().and_then(|job| job.on_completion(ctx, completion)) {
            None => {}
            Some(Status::Ok) if work.finished_outputs + 1 < work.outputs.len() => {
                work.finished_outputs += 1;
                self.start_job(ctx, slot);
            }
            Some(Status::Ok) => self.install(ctx, slot),
            // Nothing reads a stopped store again, so its work need only end.
            Some(_) if self.has_stopped => self.install(ctx, slot),
            Some(_) => ctx.abort("a flush or compaction failed, after which RocksDB takes no more writes"),
        }
    }

    fn install(&mut self, ctx: &mut Context<'_>, slot: usize) {
        let Work { memtables, inputs, claim, outputs, .. } = self.work.remove(slot);
        let stored_bytes = self.tree.bytes() + bytes_of(outputs.iter().map(|output| &output.0));
        self.counts.peak_store_bytes = self.counts.peak_store_bytes.max(stored_bytes);
        for level in 0..claim.0.max(1) {
            let places = if level == 0 { 0..self.tree.levels[0].len() } else { self.tree.overlapping(level, &claim.1) };
            for index in places.rev() {
                if inputs.contains(&self.tree.levels[level][index].object) {
                    self.tree.remove(level, index);
                }
            }
        }
        inputs.into_iter().for_each(|object| self.front.release(ctx, 0, object));
        let (kept, empty): (Vec<_>, _) =
            outputs.into_iter().map(|output| output.0).partition(|table| table.run.totals().cells > 0);
        empty.into_iter().for_each(|table| self.front.release(ctx, 0, table.object));
        match claim.0 {
            0 => kept.into_iter().for_each(|table| self.tree.insert(0, table)),
            level => _ = self.tree.splice(level, self.tree.overlapping(level, &claim.1), kept),
        }
        if memtables > 0 {
            self.full_memtables.drain(..memtables);
            self.is_flushing = false;
            self.log
                .iter_mut()
                .for_each(|log| log.keep_from(ctx, self.full_memtables.first().map(|memtable| memtable.1)));
        } else if let Some(place) = self.tree.claims.iter().position(|claimed| *claimed == claim) {
            self.tree.claims.remove(place);
        }
        self.resume(ctx);
    }
}
