//! Gets and scans: which blocks they need.

use stacksim_core::Request;

use super::Cluster;
use crate::database::{
    hbase::{GetScope, format},
    lsm::{Blocks, chance, end_of_scan},
};

impl Cluster {
    pub(super) fn get(&mut self, index: usize, key: u64) -> Blocks {
        let mut blocks = Blocks::new();
        let (region, stops_at_newest) = (&mut self.regions[index], self.config.get_scope == GetScope::Column);
        let salt = u64::from(region.id);
        if stops_at_newest
            && (region.memstore.cells.holds(key, salt)
                || region.snapshot.as_mut().is_some_and(|snapshot| snapshot.file.run.holds(key, !salt)))
        {
            return blocks;
        }
        region.files.iter().for_each(|file| file.run.prefetch(key));
        for file in region.files.iter_mut().rev().filter(|file| file.run.keys().contains(&key)) {
            let located = file.run.locate(key);
            let place = file.place_at(file.run.share_before(located));
            let is_there = file.run.holds_at(located, file.object.into());
            if let Some((block, error_rate)) = file.layout.bloom_block(file.object, place) {
                blocks.push((region.server, block));
                if !is_there && chance(key, file.object.into()) >= error_rate {
                    continue;
                }
                self.counts.bloom_false_positives += u64::from(!is_there);
            }
            blocks.extend(file.layout.blocks(file.object, place..place).map(|block| (region.server, block)));
            if is_there && stops_at_newest {
                break;
            }
        }
        blocks
    }

    /// No filter helps a scan: it reads every file that reaches into its range, region after region.
    pub(super) fn scan(&self, request: &Request) -> Blocks {
        let (mut blocks, mut wanted_bytes, mut next_key) = (Blocks::new(), request.length, Some(request.target));
        while let Some(start) = next_key {
            let region = &self.regions[self.region_of(start)];
            let overhead_bytes = format::key_value_bytes(&self.config, 0) + format::sequence_id_bytes(0);
            let end = end_of_scan(region.files.iter().map(|file| &file.run), start, &mut wanted_bytes, overhead_bytes);
            let last = end.unwrap_or(*region.keys.end());
            for file in &region.files {
                if start <= *file.run.keys().end() && last >= *file.run.keys().start() {
                    let range = file.layout.blocks(file.object, file.place_of(start)..file.place_of(last));
                    blocks.extend(range.map(|block| (region.server, block)));
                }
            }
            next_key = last.checked_add(1).filter(|_| end.is_none());
        }
        blocks
    }
}
