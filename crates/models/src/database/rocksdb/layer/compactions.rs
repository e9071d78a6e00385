//! Flushes and compactions: which files each makes, and what it changes once they are written.

use std::{collections::VecDeque, ops::RangeInclusive};

use stacksim_core::{Class, Context, ObjectId, Time};

use super::{
    Pressure, Store,
    jobs::{NewFile, Reads},
};
use crate::database::{
    lsm::{Keeping, MERGED_CELLS_PER_EFFORT, Run},
    rocksdb::{
        blobs::{BlobFile, NewBlobs},
        cutting::cut,
        family::Family,
        style::{Action, Output, Pick},
        tree::{Table, bytes_of, keys_of},
    },
};

/// A flush or a compaction.
pub(super) struct Work {
    pub family: usize,
    /// For a flush, the memtables that it takes.
    pub memtables: usize,
    inputs: Vec<ObjectId>,
    claim: (usize, RangeInclusive<u64>),
    tables: Vec<Table>,
    blob_files: Vec<(u32, BlobFile)>,
    /// The real ones that it stands for.
    pub weight: u64,
    pub unstarted: VecDeque<NewFile>,
    pub idle_threads: u32,
    pub running_jobs: u32,
}

impl Work {
    pub fn outputs(&self) -> impl Iterator<Item = ObjectId> {
        self.tables.iter().map(|table| table.object).chain(self.blob_files.iter().map(|entry| entry.1.object))
    }

    fn add_table(&mut self, table: Table, reads: Reads) {
        let (object, bytes, compression_ratio) = (table.object, table.bytes(), table.layout.compression_ratio);
        self.unstarted.push_back(NewFile {
            object,
            bytes,
            reads,
            compression_ratio,
            weight: table.weight,
            is_table: true,
        });
        self.tables.push(table);
    }

    fn new(family: usize, claim: (usize, RangeInclusive<u64>)) -> Self {
        Self {
            family,
            memtables: 0,
            inputs: Vec::new(),
            claim,
            tables: Vec::new(),
            blob_files: Vec::new(),
            weight: 1,
            unstarted: VecDeque::new(),
            idle_threads: 1,
            running_jobs: 0,
        }
    }
}

/// What of the `inputs` is read to make each of the `runs`.
fn reads_for(inputs: &[&Table], runs: &[Run]) -> Vec<Reads> {
    let mut reads = vec![Reads::new(); runs.len()];
    for table in inputs {
        let place = |index: usize| match runs.get(index) {
            _ if index == 0 => 0,
            Some(run) => (table.run.share_below(*run.keys().start()) * table.layout.data_bytes as f64) as u64,
            None => table.layout.data_bytes,
        };
        let last_from = |key: &u64| runs.partition_point(|run| run.keys().start() <= key).saturating_sub(1);
        let (first, last) = (last_from(table.keys().start()), last_from(table.keys().end()));
        for (index, own) in (first..).zip(&mut reads[first..=last]) {
            own.extend(Some((table.object, place(index)..place(index + 1))).filter(|read| !read.1.is_empty()));
        }
    }
    reads
}

impl Store {
    fn flush_threads(&self) -> usize {
        (self.config.max_background_jobs as usize / 4).max(1)
    }

    fn compaction_threads(&self) -> usize {
        let jobs = self.config.max_background_jobs as usize;
        if self.pressure == Pressure::None { 1 } else { (jobs - self.flush_threads()).max(1) }
    }

    pub(super) fn start_flushes(&mut self, ctx: &mut Context<'_>) {
        while self.families.iter().filter(|family| family.is_flushing).count() < self.flush_threads()
            && let Some((index, family)) = self
                .families
                .iter_mut()
                .enumerate()
                .filter(|own| own.1.wants_flush())
                .min_by_key(|own| own.1.oldest_log())
        {
            let memtables = Vec::from_iter(family.full_memtables.iter().map(|memtable| &memtable.0));
            let mut run = Run::merge(&memtables, Keeping::NEWEST);
            let mut work = Work { memtables: memtables.len(), ..Work::new(index, (0, run.keys().clone())) };
            let blobs = family.blobs.fill(&family.config, &mut run, false);
            (family.is_flushing, family.must_flush, family.flush_number) = (true, false, family.flush_number + 1);
            let table =
                family.new_table(ctx.now(), ObjectId::MISSING, run, family.config.compression_ratio_at(0, false));
            family.turnover.flushed_bytes += table.bytes();
            family.turnover.rewrites.note_flush(table.bytes());
            let (flushes, object) =
                ((family.flush_number, family.flush_number), self.add_file(ctx, "sst", Class::Data, None));
            work.add_table(Table { object, flushes, ..table }, Reads::new());
            self.counts.flushes += 1;
            self.begin_work(ctx, work, blobs, Class::Data);
        }
    }

    /// The families take turns.
    fn pick(&mut self, now: Time) -> Option<(usize, Pick)> {
        let mut turns = (self.next_family..self.families.len()).chain(0..self.next_family);
        let (index, pick) = turns.find_map(|index| Some((index, self.families[index].pick(now)?)))?;
        self.next_family = index + 1;
        Some((index, pick))
    }

    pub(super) fn start_compactions(&mut self, ctx: &mut Context<'_>) {
        while self.families.iter().map(|family| family.tree.claims.len()).sum::<usize>() < self.compaction_threads()
            && let Some((index, Pick { tables, action })) = self.pick(ctx.now())
        {
            if let Action::Merge(output) = action {
                self.start_merge(ctx, index, &tables, output);
                continue;
            }
            let weight = self.families[index].tree.levels[tables[0].0][tables[0].1].weight;
            self.manifest.record(ctx, weight, 0, None);
            for (level, place) in tables.into_iter().rev() {
                let family = &mut self.families[index];
                let table = family.tree.remove(level, place);
                if let Action::Move(into) = action {
                    family.note_descent(into, table.bytes());
                    self.counts.trivial_moves += table.weight;
                    family.tree.insert(into, table);
                } else {
                    self.discard(ctx, index, &table);
                    self.counts.dropped_files += 1;
                }
            }
        }
    }

    fn start_merge(&mut self, ctx: &mut Context<'_>, index: usize, places: &[(usize, usize)], output: Output) {
        let (family, into) = (&mut self.families[index], output.level);
        places.iter().for_each(|&(level, place)| family.tree.mark_compacting(level, place));
        let from_above = places.iter().filter(|place| place.0 < into);
        family.note_descent(into, bytes_of(from_above.map(|&(level, place)| &family.tree.levels[level][place])));
        if places[0] == (family.tree.deepest_level(), 0) {
            family.turnover.rewrites.note_rewrite();
        }
        let Family { config, tree, blobs, .. } = family;
        let inputs: Vec<_> = places.iter().map(|&(level, place)| &tree.levels[level][place]).collect();
        let spelled_out = Vec::from_iter(inputs.iter().map(|table| blobs.spell_out(config, table)));
        let runs =
            Vec::from_iter(inputs.iter().zip(&spelled_out).map(|(table, own)| own.as_ref().unwrap_or(&table.run)));
        ctx.record_effort(runs.iter().map(|run| run.tracked_keys() as u64).sum::<u64>() / MERGED_CELLS_PER_EFFORT);
        let keys = keys_of(inputs.iter().copied());
        let below = tree.overlapping_below(into, &keys);
        let drops_tombstones = below.is_empty() && (into > 0 || places[0].1 == 0);
        let mut merged = Run::merge(&runs, Keeping { drops_tombstones, ..Keeping::NEWEST });
        let new_blobs = blobs.fill(config, &mut merged, true);
        let below = if config.is_leveled() { below } else { &[] };
        let mut runs = cut(config, merged, (output.file_bytes, output.compression_ratio), below);
        // Even a merge that keeps nothing reads its inputs, so one file stays for now.
        if runs.iter().any(|run| run.totals().cells > 0) {
            runs.retain(|run| run.totals().cells > 0)
        } else {
            runs.truncate(1)
        }

        let mut work = Work::new(index, (into, keys));
        work.inputs = inputs.iter().map(|table| table.object).collect();
        work.weight = if config.is_leveled() { inputs[inputs.len() - 1].weight } else { 1 };
        let is_shared = into > 0 && (!config.is_leveled() || places[places.len() - 1].0 == 0);
        work.idle_threads = if is_shared { config.max_subcompactions } else { 1 };
        let weight = match into {
            0 => 1,
            _ if config.has_doubled_files => output.file_bytes / config.target_file_size_base.0,
            _ => config.files_in_each,
        };
        let reads = reads_for(&inputs, &runs);
        let by_object = rustc_hash::FxHashMap::from_iter(
            inputs.iter().map(|table| (table.object, (table.flushes, table.descent_due))),
        );
        self.counts.compactions += work.weight;
        tree.claims.push(work.claim.clone());
        for (run, reads) in runs.into_iter().zip(reads) {
            let object = self.add_file(ctx, "sst", Class::Rewrite, None);
            let mut table = self.families[index].new_table(ctx.now(), object, run, output.compression_ratio);
            (table.weight, table.flushes) = (weight, (u64::MAX, 0));
            for ((first, last), descent_due) in reads.iter().map(|read| by_object[&read.0]) {
                table.flushes = (table.flushes.0.min(first), table.flushes.1.max(last));
                table.descent_due = table.descent_due.min(descent_due);
            }
            work.add_table(table, reads);
        }
        self.begin_work(ctx, work, new_blobs, Class::Rewrite);
    }

    fn begin_work(&mut self, ctx: &mut Context<'_>, mut work: Work, blobs: Vec<NewBlobs>, class: Class) {
        for NewBlobs { number, mut file, reads } in blobs {
            file.object = self.add_file(ctx, "blob", class, None);
            // Only a flush compresses them.
            let compression_ratio =
                if reads.is_empty() { self.families[work.family].config.blob_compression_ratio } else { 1.0 };
            work.unstarted.push_back(NewFile {
                object: file.object,
                bytes: file.bytes,
                reads,
                compression_ratio,
                weight: 1,
                is_table: false,
            });
            work.blob_files.push((number, file));
        }
        if !self.families[work.family].blobs.has_numbers_left() {
            ctx.abort(
                "it has made more blob files than can be followed: raise `write_buffer_size` or `blob_file_size`",
            );
        }
        let slot = self.work.insert(work);
        self.start_jobs(ctx, slot);
    }

    /// A table has left the tree for good.
    fn discard(&mut self, ctx: &mut Context<'_>, family: usize, table: &Table) {
        if self.families[family].config.cache_index_and_filter_blocks {
            let blocks = table.filter_and_index(&self.families[family].config);
            blocks.iter().flatten().for_each(|block| self.front.reads.caches[0].remove(block));
        }
        let blob_files = self.families[family].blobs.release(table);
        blob_files.into_iter().chain([table.object]).for_each(|file| self.front.release(ctx, 0, file));
    }

    pub(super) fn install(&mut self, ctx: &mut Context<'_>, slot: usize) {
        let Work { family: index, memtables, mut inputs, claim, tables, blob_files, .. } = self.work.remove(slot);
        blob_files.into_iter().for_each(|(number, file)| self.families[index].blobs.add(number, file));
        self.counts.peak_store_bytes = self.counts.peak_store_bytes.max(self.stored_bytes() + bytes_of(&tables));
        let Family { tree, blobs, .. } = &mut self.families[index];
        tables.iter().for_each(|table| blobs.retain(table));
        let (kept, mut gone): (Vec<_>, Vec<_>) = tables.into_iter().partition(|table| table.run.totals().cells > 0);
        inputs.sort_unstable();
        for level in 0..claim.0.max(1) {
            let places = if level == 0 { 0..tree.levels[0].len() } else { tree.overlapping(level, &claim.1) };
            for place in places.rev() {
                if inputs.binary_search(&tree.levels[level][place].object).is_ok() {
                    gone.push(tree.remove(level, place));
                }
            }
        }
        match claim.0 {
            0 => kept.into_iter().for_each(|table| tree.insert(0, table)),
            level => gone.extend(tree.splice(level, tree.overlapping(level, &claim.1), kept)),
        }
        if let Some(place) = tree.claims.iter().position(|claimed| memtables == 0 && *claimed == claim) {
            tree.claims.remove(place);
        }
        gone.iter().for_each(|table| self.discard(ctx, index, table));
        if memtables > 0 {
            self.families[index].full_memtables.drain(..memtables);
            self.families[index].is_flushing = false;
            let oldest = self.families.iter().filter_map(Family::oldest_log).min();
            self.log.iter_mut().for_each(|log| log.keep_from(ctx, oldest));
        }
        self.resume(ctx);
    }
}
