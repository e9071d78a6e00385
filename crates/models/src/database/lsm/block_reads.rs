//! Fetches the blocks of a get or scan, one after another, through the block caches.

use rustc_hash::FxHashMap;
use slab::Slab;
use smallvec::SmallVec;
use stacksim_core::{Context, CpuCost, ObjectId, Op, Request, RequestId, Status};

use super::{Block, BlockCache, Channel, LiveFiles, Topic};

/// Blocks, each with the server that needs it.
pub(crate) type Blocks = SmallVec<[(usize, Block); 8]>;

#[derive(Default)]
pub(crate) struct BlockReads {
    /// By server.
    pub caches: Vec<BlockCache>,
    /// The files of reads that have ended, each with its server, which the owner must now release.
    pub ended: Vec<(usize, ObjectId)>,
    /// The puts whose rows have been read, which the owner must now write.
    pub due_puts: Vec<(RequestId, Request)>,
    pub hits: u64,
    pub misses: u64,
    cpu: CpuCost,
    running: Slab<Read>,
    /// The reads that wait for each block that is on its way, by server, file and offset.
    waiting: FxHashMap<(usize, ObjectId, u64), SmallVec<[usize; 2]>>,
}

struct Read {
    id: RequestId,
    /// What follows it, in place of its completion.
    put: Option<Request>,
    channel: Channel,
    blocks: Blocks,
    next: usize,
}

impl BlockReads {
    pub fn new(cpu: CpuCost) -> Self {
        Self { cpu, ..Self::default() }
    }

    pub fn files_in_use(&self) -> impl Iterator<Item = ObjectId> {
        self.running.iter().flat_map(|(_, read)| read.blocks.iter().map(|(_, block)| block.file))
    }

    pub fn begin_measuring(&mut self) {
        (self.hits, self.misses) = (0, 0);
    }

    pub fn turnovers(&self) -> f64 {
        self.caches.iter().map(BlockCache::turnovers).sum::<f64>() / self.caches.len().max(1) as f64
    }

    pub fn drop_caches(&mut self) {
        self.caches.iter_mut().for_each(|cache| cache.evict_files(|_| true));
    }

    pub fn start(
        &mut self,
        ctx: &mut Context<'_>,
        (id, put): (RequestId, Option<Request>),
        channel: Channel,
        blocks: Blocks,
        files: &mut LiveFiles,
    ) {
        // A compaction must not delete a file from under a read.
        blocks.iter().for_each(|(_, block)| files.retain(block.file));
        let slot = self.running.insert(Read { id, put, channel, blocks, next: 0 });
        self.advance(ctx, slot);
    }

    fn advance(&mut self, ctx: &mut Context<'_>, slot: usize) {
        let read = &mut self.running[slot];
        let is_measured = u64::from(!read.channel.chain.is_warm_up());
        while let Some(&(server, block)) = read.blocks.get(read.next) {
            if self.caches[server].touch(&block) {
                self.hits += is_measured;
                read.next += 1;
                continue;
            }
            let waiting = self.waiting.entry((server, block.file, block.offset)).or_default();
            waiting.push(slot);
            if waiting.len() == 1 {
                ctx.compute_for(read.id, server as u16, self.cpu.of_bytes(block.cached_bytes));
                let channel = Channel { origin: server as u16, topic: Topic::Block(slot), ..read.channel };
                channel.transfer(ctx, Op::Read, block.file, block.offset..block.offset + block.stored_bytes);
                self.misses += is_measured;
            } else {
                self.hits += is_measured;
            }
            return;
        }
        self.end(ctx, slot, Status::Ok);
    }

    pub fn receive(&mut self, ctx: &mut Context<'_>, slot: usize, status: Status) {
        let read = &self.running[slot];
        let (server, block) = read.blocks[read.next];
        if status == Status::Ok {
            self.caches[server].insert(&block);
        }
        for slot in self.waiting.remove(&(server, block.file, block.offset)).unwrap_or_default() {
            let read = &mut self.running[slot];
            ctx.note_wait(read.id);
            read.next += 1;
            if status == Status::Ok { self.advance(ctx, slot) } else { self.end(ctx, slot, status) }
        }
    }

    fn end(&mut self, ctx: &mut Context<'_>, slot: usize, status: Status) {
        let read = self.running.remove(slot);
        self.ended.extend(read.blocks.iter().map(|(server, block)| (*server, block.file)));
        match read.put.filter(|_| status == Status::Ok) {
            Some(put) => self.due_puts.push((read.id, put)),
            None => ctx.complete_with(read.id, status),
        }
    }
}
