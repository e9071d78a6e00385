//! Gets and scans: which blocks they need. Indexes and filters are in memory.

use stacksim_core::Request;

use super::Store;
use crate::database::{
    lsm::{Blocks, chance, end_of_scan},
    rocksdb::{format, tree::Table},
};

impl Store {
    pub(super) fn get(&mut self, key: u64, is_counted: u64) -> Blocks {
        let mut blocks = Blocks::new();
        self.counts.gets += is_counted;
        if self.memtable.holds(key, self.flush_number)
            || self.full_memtables.iter_mut().any(|(run, log)| run.holds(key, !*log))
        {
            return blocks;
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
                    blocks.extend(table.layout.blocks(table.object, share..share).map(|block| (0, block)));
                }
                if is_there {
                    break 'levels;
                }
            }
        }
        self.counts.blocks_for_gets += is_counted * blocks.len() as u64;
        blocks
    }

    pub(super) fn scan(&self, request: &Request) -> Blocks {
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
        let blocks_in = |table: &&Table| {
            table.layout.blocks(table.object, table.run.share_below(start)..table.run.share_below(last))
        };
        tables
            .iter()
            .filter(|table| table.overlaps(&(start..=last)))
            .flat_map(blocks_in)
            .map(|block| (0, block))
            .collect()
    }
}
