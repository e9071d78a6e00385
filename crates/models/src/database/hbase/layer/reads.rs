//! Gets and scans: which blocks they need.

use stacksim_core::{Chain, Context, Request, RequestId};

use super::{Cluster, Topic};
use crate::database::{
    hbase::{GetScope, format},
    lsm::{Channel, Steps, chance, end_of_scan},
};

impl Cluster {
    pub(super) fn get(&mut self, ctx: &mut Context<'_>, id: RequestId, request: &Request) {
        let (key, index) = (request.target, self.region_of(request.target));
        let (region, stops_at_newest) = (&mut self.regions[index], self.config.get_scope == GetScope::Column);
        let salt = u64::from(region.id);
        if stops_at_newest
            && (region.memstore.cells.holds(key, salt)
                || region.snapshot.as_mut().is_some_and(|snapshot| snapshot.file.run.holds(key, !salt)))
        {
            return ctx.complete(id);
        }
        let mut steps = Steps::new();
        for file in region.files.iter_mut().rev().filter(|file| file.run.keys().contains(&key)) {
            let (place, is_there) = (file.place_of(key), file.run.holds(key, file.object.into()));
            if let Some((block, error_rate)) = file.layout.bloom_block(file.object, place) {
                steps.push((region.server, block));
                if !is_there && chance(key, file.object.into()) >= error_rate {
                    continue;
                }
                self.counts.bloom_false_positives += u64::from(!is_there);
            }
            steps.extend(file.layout.blocks(file.object, place..place).map(|block| (region.server, block)));
            if is_there && stops_at_newest {
                break;
            }
        }
        self.start_read(ctx, id, request.chain, steps);
    }

    /// No filter helps a scan: it reads every file that reaches into its range, region after region.
    pub(super) fn scan(&mut self, ctx: &mut Context<'_>, id: RequestId, request: &Request) {
        let (mut steps, mut wanted_bytes, mut next_key) = (Steps::new(), request.length, Some(request.target));
        while let Some(start) = next_key {
            let region = &self.regions[self.region_of(start)];
            let overhead_bytes = format::key_value_bytes(&self.config, 0) + format::sequence_id_bytes(0);
            let end = end_of_scan(region.files.iter().map(|file| &file.run), start, &mut wanted_bytes, overhead_bytes);
            let last = end.unwrap_or(*region.keys.end());
            for file in &region.files {
                if start <= *file.run.keys().end() && last >= *file.run.keys().start() {
                    let blocks = file.layout.blocks(file.object, file.place_of(start)..file.place_of(last));
                    steps.extend(blocks.map(|block| (region.server, block)));
                }
            }
            next_key = last.checked_add(1).filter(|_| end.is_none());
        }
        self.start_read(ctx, id, request.chain, steps);
    }

    fn start_read(&mut self, ctx: &mut Context<'_>, id: RequestId, chain: Chain, steps: Steps) {
        let chain = ctx.because(chain, self.causes.get);
        let channel =
            Channel { port: self.port, origin: 0, chain, flags: self.config.read_flags(), tag: Topic::Block.tag(0) };
        self.reads.start(ctx, (id, None), channel, steps, &mut self.live_files);
        self.release_read_files(ctx);
    }

    pub(super) fn release_read_files(&mut self, ctx: &mut Context<'_>) {
        for (server, block) in std::mem::take(&mut self.reads.ended) {
            let channel = self.namespace_channel(ctx, server);
            self.live_files.release(ctx, block.file, channel);
        }
    }
}
