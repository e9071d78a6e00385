//! Gets and scans: which blocks they need. Indexes and filters are in memory.

use stacksim_core::{Context, Flags, Op, Request, RequestId};

use super::{Store, Topic};
use crate::database::{
    lsm::{Channel, Steps, chance, end_of_scan},
    rocksdb::{format, tree::Table},
};

impl Store {
    pub(super) fn get(&mut self, ctx: &mut Context<'_>, id: RequestId, request: &Request) {
        let (key, is_counted, mut steps) = (request.target, u64::from(ctx.counts(request.chain)), Steps::new());
        self.counts.gets += is_counted;
        if self.memtable.holds(key, self.flush_number)
            || self.full_memtables.iter_mut().any(|(run, log)| run.holds(key, !*log))
        {
            return self.start_read(ctx, id, request, steps);
        }
        let false_positive_rate = format::false_positive_rate(&self.config);
        'levels: for level in 0..self.tree.levels.len() {
            let candidates =
                if level == 0 { 0..self.tree.levels[0].len() } else { self.tree.overlapping(level, &(key..=key)) };
            for table in
                self.tree.levels[level][candidates].iter_mut().rev().filter(|table| table.keys().contains(&key))
            {
                let is_there = table.run.holds(key, table.object.into());
                if is_there || chance(key, table.object.into()) < false_positive_rate {
                    let share = table.run.share_below(key);
                    steps.extend(table.layout.blocks(table.object, share..share).map(|block| (0, block)));
                }
                if is_there {
                    break 'levels;
                }
            }
        }
        self.counts.blocks_for_gets += is_counted * steps.len() as u64;
        self.start_read(ctx, id, request, steps);
    }

    pub(super) fn scan(&mut self, ctx: &mut Context<'_>, id: RequestId, request: &Request) {
        let (start, mut tables) = (request.target, Vec::<&Table>::new());
        for level in (1..self.tree.levels.len()).rev() {
            // The table that it starts in, and enough after that to hold all that it wants.
            let (later, mut passed_bytes) =
                (&self.tree.levels[level][self.tree.overlapping(level, &(start..=u64::MAX))], 0);
            let is_needed = |table: &&Table| {
                let is_needed = passed_bytes <= request.length.saturating_mul(2);
                passed_bytes += table.run.totals().bytes;
                is_needed
            };
            tables.extend(later.first().into_iter().chain(later.iter().skip(1).take_while(is_needed)));
        }
        tables.extend(&self.tree.levels[0]);
        let overhead_bytes = format::cell_bytes(&self.config, 0, 0).saturating_sub(self.config.shared_key_size.0);
        let last = end_of_scan(tables.iter().map(|table| &table.run), start, &mut { request.length }, overhead_bytes)
            .unwrap_or(u64::MAX);
        let blocks = |table: &&Table| {
            table.layout.blocks(table.object, table.run.share_below(start)..table.run.share_below(last))
        };
        let steps = tables
            .iter()
            .filter(|table| table.overlaps(&(start..=last)))
            .flat_map(blocks)
            .map(|block| (0, block))
            .collect();
        self.start_read(ctx, id, request, steps);
    }

    fn start_read(&mut self, ctx: &mut Context<'_>, id: RequestId, request: &Request, steps: Steps) {
        let chain = ctx.because(request.chain, self.causes.get);
        let channel = Channel { port: self.port, origin: 0, chain, flags: Flags::NONE, tag: Topic::Block.tag(0) };
        let put = (request.op == Op::Put).then(|| {
            let mut whole_row = *request;
            (whole_row.offset, whole_row.length) = (0, request.end());
            whole_row
        });
        self.reads.start(ctx, (id, put), channel, steps, &mut self.live_files);
        self.release_read_files(ctx);
    }

    pub(super) fn release_read_files(&mut self, ctx: &mut Context<'_>) {
        std::mem::take(&mut self.reads.ended).into_iter().for_each(|(_, block)| self.release(ctx, block.file));
        for (id, put) in std::mem::take(&mut self.reads.due_puts) {
            self.mutate(ctx, id, put);
            self.end_call(ctx);
        }
    }
}
