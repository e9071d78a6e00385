//! Fetches the blocks of a get or scan, one after another, through the block caches.

use rustc_hash::FxHashMap;
use slab::Slab;
use smallvec::SmallVec;
use stacksim_core::{Cause, Context, CpuCost, ObjectId, Op, Request, RequestId, Status};

use super::{Block, BlockCache, BlockKind, BucketCache, Channel, LiveFiles, Topic, block_cache::Lookup};

/// Blocks, each with the server that needs it.
pub(crate) type Blocks = Vec<(usize, Block)>;

/// A file's blocks stand together.
fn files_of(blocks: &[(usize, Block)]) -> impl Iterator<Item = (usize, ObjectId)> {
    blocks.chunk_by(|a, b| a.1.file == b.1.file).map(|own| (own[0].0, own[0].1.file))
}

#[derive(Default)]
pub(crate) struct BlockReads {
    /// By server.
    pub caches: Vec<BlockCache>,
    /// The same, with the cause of filling them. If there are any, data blocks go to these and not to the others.
    pub buckets: Option<(Vec<BucketCache>, Cause)>,
    /// The files of reads that have ended, each with its server, which the owner must now release.
    pub ended: Vec<(usize, ObjectId)>,
    /// The puts whose rows have been read, which the owner must now write.
    pub due_puts: Vec<(RequestId, Request)>,
    /// Those of reads that have ended, emptied for the next.
    pub spare_lists: Vec<Blocks>,
    pub hits: u64,
    pub misses: u64,
    pub bucket_hits: u64,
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
        self.running.iter().flat_map(|(_, read)| files_of(&read.blocks).map(|(_, file)| file))
    }

    pub fn begin_measuring(&mut self) {
        (self.hits, self.misses, self.bucket_hits) = (0, 0, 0);
    }

    pub fn turnovers(&self, record: &mut dyn FnMut(&'static str, f64)) {
        let servers = self.caches.len() as f64;
        record("block cache", self.caches.iter().map(BlockCache::turnovers).sum::<f64>() / servers);
        if let Some((buckets, _)) = &self.buckets {
            record("bucket cache", buckets.iter().map(BucketCache::turnovers).sum::<f64>() / servers);
        }
    }

    pub fn evict_files(&mut self, server: usize, should_go: impl Fn(ObjectId) -> bool) {
        self.caches[server].evict_files(&should_go);
        self.buckets.iter_mut().for_each(|buckets| buckets.0[server].evict_files(&should_go));
    }

    pub fn drop_caches(&mut self) {
        (0..self.caches.len()).for_each(|server| self.evict_files(server, |_| true));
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
        files_of(&blocks).for_each(|(_, file)| files.retain(file));
        let slot = self.running.insert(Read { id, put, channel, blocks, next: 0 });
        self.advance(ctx, slot);
    }

    fn advance(&mut self, ctx: &mut Context<'_>, slot: usize) {
        let read = &mut self.running[slot];
        let is_measured = u64::from(!read.channel.chain.is_warm_up());
        while let Some(&(server, block)) = read.blocks.get(read.next) {
            if let (Some((buckets, _)), BlockKind::Data) = (&mut self.buckets, block.kind) {
                let lookup = buckets[server].read(ctx, &block, read.channel.chain, slot);
                if !matches!(lookup, Lookup::Missing) {
                    (self.hits, self.bucket_hits) = (self.hits + is_measured, self.bucket_hits + is_measured);
                    if matches!(lookup, Lookup::BeingRead) {
                        return ctx.compute_for(read.id, server as u16, self.cpu.of_bytes(block.cached_bytes));
                    }
                    read.next += 1;
                    continue;
                }
            } else if block.kind != BlockKind::Blob && self.caches[server].touch(ctx, &block) {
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
            }
            let count = if waiting.len() == 1 { &mut self.misses } else { &mut self.hits };
            *count += is_measured * u64::from(block.kind != BlockKind::Blob);
            return;
        }
        self.end(ctx, slot, Status::Ok);
    }

    /// A block that the bucket cache cannot read is fetched from its file.
    pub fn receive_from_bucket(&mut self, ctx: &mut Context<'_>, slot: usize, status: Status) {
        let read = &mut self.running[slot];
        let (server, block) = read.blocks[read.next];
        ctx.note_wait(read.id);
        match &mut self.buckets {
            Some((buckets, _)) if status != Status::Ok => buckets[server].remove(&block),
            _ => read.next += 1,
        }
        self.advance(ctx, slot);
    }

    pub fn receive(&mut self, ctx: &mut Context<'_>, slot: usize, status: Status) {
        let read = &self.running[slot];
        let (server, block) = read.blocks[read.next];
        match (&mut self.buckets, block.kind) {
            _ if status != Status::Ok => {}
            (_, BlockKind::Blob) => {}
            (Some((buckets, cause)), BlockKind::Data) => {
                let chain = ctx.because(read.channel.chain, *cause);
                buckets[server].insert(ctx, &block, chain);
            }
            _ => self.caches[server].insert(&block),
        }
        for slot in self.waiting.remove(&(server, block.file, block.offset)).unwrap_or_default() {
            let read = &mut self.running[slot];
            ctx.note_wait(read.id);
            read.next += 1;
            if status == Status::Ok { self.advance(ctx, slot) } else { self.end(ctx, slot, status) }
        }
    }

    fn end(&mut self, ctx: &mut Context<'_>, slot: usize, status: Status) {
        let mut read = self.running.remove(slot);
        self.ended.extend(files_of(&read.blocks));
        read.blocks.clear();
        self.spare_lists.push(read.blocks);
        match read.put.filter(|_| status == Status::Ok) {
            Some(put) => self.due_puts.push((read.id, put)),
            None => ctx.complete_with(read.id, status),
        }
    }
}
