//! Gets and scans: which blocks they need.

use stacksim_core::{Request, Time};

use super::{Cluster, StoreId};
use crate::database::{
    hbase::{GetScope, format},
    lsm::{Blocks, chance, end_of_scan},
};

impl Cluster {
    pub(super) fn get(&mut self, (index, family): StoreId, key: u64, now: Time, blocks: &mut Blocks) {
        let (region, ttl) = (&mut self.regions[index], self.families[family].config.ttl);
        let (store, stops_at_newest) = (&mut region.stores[family], self.config.get_scope == GetScope::Column);
        let salt = u64::from(region.id);
        if stops_at_newest
            && (store.memstore.cells.holds(key, salt)
                || store.snapshot.as_mut().is_some_and(|snapshot| snapshot.run.holds(key, !salt)))
        {
            return;
        }
        for file in
            store.files.iter_mut().rev().filter(|file| file.run.keys().contains(&key) && !file.has_expired(ttl, now))
        {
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
            // Only the cell after a row shows that the row has ended.
            let end = place + if is_there && !stops_at_newest { file.layout.cell_share() } else { 0.0 };
            blocks.extend(file.layout.blocks(file.object, place..end).map(|block| (region.server, block)));
            if is_there && stops_at_newest {
                break;
            }
        }
    }

    /// No filter helps a scan: it reads every file that reaches into its range, region after region.
    pub(super) fn scan(&self, family: usize, request: &Request, now: Time, blocks: &mut Blocks) {
        let (config, mut next_key) = (&self.families[family].config, Some(request.target));
        let (mut wanted_bytes, overhead_bytes) =
            (config.rows.part_of_scan(request), format::row_overhead_bytes(config));
        while let Some(start) = next_key {
            let region = &self.regions[self.routes.region_of(start)];
            let files = region.stores[family].files.iter().filter(|file| !file.has_expired(config.ttl, now));
            let end = end_of_scan(files.clone().map(|file| &file.run), start, &mut wanted_bytes, overhead_bytes);
            let last = end.unwrap_or(*region.keys.end());
            for file in files.filter(|file| start <= *file.run.keys().end() && last >= *file.run.keys().start()) {
                let range = file.layout.blocks(file.object, file.place_of(start)..file.place_of(last));
                blocks.extend(range.map(|block| (region.server, block)));
            }
            next_key = last.checked_add(1).filter(|_| end.is_none());
        }
    }
}
