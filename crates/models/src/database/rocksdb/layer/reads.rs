//! Gets and scans: which blocks they need.

use stacksim_core::Request;

use crate::database::{
    lsm::{Block, Blocks, chance, end_of_scan},
    rocksdb::{
        RocksDb,
        family::Family,
        format::{self, Layout},
        tree::Table,
    },
};

/// Those of a table's filter and index that must come from the block cache.
fn cached_filter_and_index(config: &RocksDb, table: &Table) -> [Option<(usize, Block)>; 2] {
    let blocks = config.cache_index_and_filter_blocks.then(|| table.filter_and_index(config));
    blocks.unwrap_or_default().map(|block| Some((0, block?)))
}

impl Family {
    /// Returns how many data blocks it has added.
    pub(super) fn get(&mut self, key: u64, blocks: &mut Blocks) -> u64 {
        if self.memtable.holds(key, self.flush_number)
            || self.full_memtables.iter_mut().any(|(run, log)| run.holds(key, !*log))
        {
            return 0;
        }
        let (config, mut data_blocks) = (&self.config, 0);
        let false_positive_rate = format::false_positive_rate(config);
        for level in 0..self.tree.levels.len() {
            let candidates =
                if level == 0 { 0..self.tree.levels[0].len() } else { self.tree.overlapping(level, &(key..=key)) };
            for table in
                self.tree.levels[level][candidates].iter_mut().rev().filter(|table| table.keys().contains(&key))
            {
                let (located, [filter, index]) = (table.run.locate(key), cached_filter_and_index(config, table));
                let is_there = table.run.holds_at(located, table.object.into());
                blocks.extend(filter);
                if !is_there && chance(key, table.object.into()) >= false_positive_rate {
                    continue;
                }
                let share = table.run.share_before(located);
                let overshoot = if is_there { 0.0 } else { Layout::overshoot(table.run.totals().cells, key) };
                blocks.extend(index);
                let before = blocks.len();
                blocks.extend(table.layout.blocks(table.object, share - overshoot..share).map(|block| (0, block)));
                data_blocks += (blocks.len() - before) as u64;
                if is_there {
                    let blob = config
                        .enable_blob_files
                        .then(|| self.blobs.block_of(config, key, table.run.cell_near(located)));
                    blocks.extend(blob.flatten().map(|block| (0, block)));
                    return data_blocks;
                }
            }
        }
        data_blocks
    }

    pub(super) fn scan(&self, request: &Request, blocks: &mut Blocks) {
        let (config, start, mut tables) = (&self.config, request.target, Vec::<&Table>::new());
        let mut wanted_bytes = config.rows.part_of_scan(request);
        // The tables have only pointers to blobs, so the rows are counted there and read from the blob files.
        let old = config.enable_blob_files.then(|| format::OldRows::of(config)).filter(|old| old.blob_bytes() > 0);
        let overhead_bytes = format::cell_bytes(config, 0, 0).saturating_sub(config.shared_key_size.0);
        if let Some(old) = old {
            let rows = (wanted_bytes / (config.rows.family.key_bytes + config.rows.value_bytes()).max(1)).max(1);
            wanted_bytes = rows * old.cell_bytes.saturating_sub(overhead_bytes);
            let deepest = &self.tree.levels[self.tree.deepest_level()];
            let table = deepest.get(deepest.partition_point(|table| *table.keys().end() < start)).or(deepest.last());
            let cells = table.into_iter().flat_map(|table| table.run.cells().cycle());
            let cells = cells.map(|&cell| Some(cell)).chain(std::iter::repeat(None));
            let blobs = (0..rows).zip(cells).filter_map(|(row, cell)| self.blobs.block_of(config, start ^ row, cell));
            blocks.extend(blobs.map(|block| (0, block)));
        }
        for level in (1..self.tree.levels.len()).rev() {
            // The table that it starts in, and enough after that to hold all that it wants.
            let (later, mut passed_bytes) =
                (&self.tree.levels[level][self.tree.overlapping(level, &(start..=u64::MAX))], 0);
            let is_needed = |table: &&Table| {
                let is_needed = passed_bytes <= wanted_bytes.saturating_mul(2);
                passed_bytes += table.run.totals().bytes;
                is_needed
            };
            tables.extend(later.first().into_iter().chain(later.iter().skip(1).take_while(is_needed)));
        }
        tables.extend(&self.tree.levels[0]);
        let runs = tables.iter().map(|table| &table.run);
        let last = end_of_scan(runs, start, &mut wanted_bytes, overhead_bytes).unwrap_or(u64::MAX);
        for table in tables.iter().filter(|table| table.overlaps(&(start..=last))) {
            let shares = table.run.share_below(start)..table.run.share_below(last);
            blocks.extend(cached_filter_and_index(config, table)[1]);
            blocks.extend(table.layout.blocks(table.object, shares).map(|block| (0, block)));
        }
    }
}
