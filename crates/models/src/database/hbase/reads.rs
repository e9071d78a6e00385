//! Gets and scans: which blocks they need, and fetching those one after another through the block cache.

use rustc_hash::FxHashMap;
use slab::Slab;
use smallvec::SmallVec;
use stacksim_core::{Chain, Context, Flags, ObjectId, Op, Request, RequestId, Status};

use super::{
    GetScope, format,
    layer::{Cluster, Topic},
};
use crate::database::lsm::{Block, Channel, chance, end_of_scan};

/// A block, and the server that needs it.
type Step = (usize, Block);
type Steps = SmallVec<[Step; 8]>;

#[derive(Default)]
pub(super) struct Reads {
    running: Slab<Read>,
    /// The reads that wait for each block that is on its way, by server, file and offset.
    waiting: FxHashMap<(usize, ObjectId, u64), SmallVec<[usize; 2]>>,
}

struct Read {
    id: RequestId,
    chain: Chain,
    steps: Steps,
    next: usize,
}

impl Reads {
    pub fn files_in_use(&self) -> impl Iterator<Item = ObjectId> {
        self.running.iter().flat_map(|(_, read)| read.steps.iter().map(|step| step.1.file))
    }
}

impl Cluster {
    pub fn get(&mut self, ctx: &mut Context<'_>, id: RequestId, request: &Request) {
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
    pub fn scan(&mut self, ctx: &mut Context<'_>, id: RequestId, request: &Request) {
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
        // A compaction must not delete a file from under a read.
        steps.iter().for_each(|step| self.live_files.retain(step.1.file));
        let slot = self.reads.running.insert(Read { id, chain: ctx.because(chain, self.causes.get), steps, next: 0 });
        self.continue_read(ctx, slot);
    }

    fn continue_read(&mut self, ctx: &mut Context<'_>, slot: usize) {
        let read = &mut self.reads.running[slot];
        let is_measured = u64::from(!read.chain.is_warm_up());
        while let Some(&(server, block)) = read.steps.get(read.next) {
            if self.servers[server].block_cache.touch(&block) {
                self.counts.block_cache_hits += is_measured;
                read.next += 1;
                continue;
            }
            let waiting = self.reads.waiting.entry((server, block.file, block.offset)).or_default();
            waiting.push(slot);
            if waiting.len() == 1 {
                let (origin, tag) = (server as u16, Topic::Block.tag(slot));
                let channel = Channel { port: self.port, origin, chain: read.chain, flags: Flags::NONE, tag };
                channel.transfer(ctx, Op::Read, block.file, block.offset..block.offset + block.stored_bytes);
                self.counts.block_cache_misses += is_measured;
            } else {
                self.counts.block_cache_hits += is_measured;
            }
            return;
        }
        self.end_read(ctx, slot, Status::Ok);
    }

    pub fn receive_block(&mut self, ctx: &mut Context<'_>, sender: usize, status: Status) {
        let read = &self.reads.running[sender];
        let (server, block) = read.steps[read.next];
        if status == Status::Ok {
            self.servers[server].block_cache.insert(&block);
        }
        for slot in self.reads.waiting.remove(&(server, block.file, block.offset)).unwrap_or_default() {
            let read = &mut self.reads.running[slot];
            ctx.note_wait(read.id);
            read.next += 1;
            if status == Status::Ok { self.continue_read(ctx, slot) } else { self.end_read(ctx, slot, status) }
        }
    }

    fn end_read(&mut self, ctx: &mut Context<'_>, slot: usize, status: Status) {
        let read = self.reads.running.remove(slot);
        for (server, block) in read.steps {
            let channel = self.namespace_channel(ctx, server);
            self.live_files.release(ctx, block.file, channel);
        }
        ctx.complete_with(read.id, status);
    }
}
