//! HBase's BucketCache: data blocks on a device of their own or off the heap, each in a slot of one of a few sizes.

use stacksim_core::{Chain, Completion, Context, Flags, ObjectId, Op, Port, Request};

use super::{
    Block,
    lists::{TwoLists, USED_ONCE},
};
use crate::database::lsm::Topic;

/// hbase.bucketcache.bucket.sizes, in KiB. A larger block is not cached.
const SLOT_KIB: [u64; 14] = [5, 9, 17, 33, 41, 49, 57, 65, 97, 129, 193, 257, 385, 513];
/// Slots of one size fill a bucket, and every size keeps one bucket even if nothing needs it.
const BUCKET_BYTES: u64 = 4 * (513 << 10);
/// hbase.bucketcache.acceptfactor, minfactor and extrafreefactor.
const FULL_SHARE: f64 = 0.95;
const FREED_TO_SHARE: f64 = 0.85;
const EXTRA_FREED_SHARE: f64 = 0.1;
/// Three writers queue 64 blocks each. While those are full, further blocks are not cached.
const MOST_WRITES: u32 = 192;

fn size_class(block_bytes: u64) -> Option<usize> {
    SLOT_KIB.iter().position(|&kib| block_bytes <= kib << 10)
}

/// With its share of what is left over in a bucket.
fn slot_bytes(class: usize) -> u64 {
    BUCKET_BYTES / (BUCKET_BYTES / (SLOT_KIB[class] << 10)) / 1024 * 1024
}

/// The room for blocks, and where the free slots lie.
struct Slots {
    usable_bytes: u64,
    used_bytes: u64,
    free: [Vec<u64>; SLOT_KIB.len()],
    /// No slot from here on has been used yet.
    fresh_offset: u64,
}

impl Slots {
    fn take(&mut self, class: usize) -> u64 {
        self.used_bytes += slot_bytes(class);
        self.free[class].pop().unwrap_or_else(|| {
            // Only when sizes trade buckets does this go round again.
            let offset = if self.fresh_offset + slot_bytes(class) > self.usable_bytes { 0 } else { self.fresh_offset };
            self.fresh_offset = offset + slot_bytes(class);
            offset
        })
    }

    fn give_back(&mut self, block_bytes: u64, offset: u64) {
        let class = size_class(block_bytes).expect("it had a slot");
        self.used_bytes -= slot_bytes(class);
        self.free[class].push(offset);
    }
}

pub(crate) enum Lookup {
    Missing,
    InMemory,
    BeingRead,
}

pub(crate) struct BucketCache {
    /// Its device, unless it is in memory.
    port: Option<Port>,
    server: usize,
    size_bytes: u64,
    lists: TwoLists,
    slots: Slots,
    inserted_bytes: u64,
    writes: u32,
    is_syncing: bool,
}

impl BucketCache {
    /// What the unused sizes keep is `divisor` times less in a miniature.
    pub fn new(port: Option<Port>, server: usize, size_bytes: u64, divisor: f64) -> Self {
        let unused_bytes = (Self::least_bytes() - BUCKET_BYTES) as f64 / divisor;
        let usable_bytes = size_bytes.saturating_sub(unused_bytes as u64);
        let slots = Slots { usable_bytes, used_bytes: 0, free: Default::default(), fresh_offset: 0 };
        Self {
            port,
            server,
            size_bytes,
            lists: TwoLists::new(),
            slots,
            inserted_bytes: 0,
            writes: 0,
            is_syncing: false,
        }
    }

    /// HBase refuses a smaller one.
    pub fn least_bytes() -> u64 {
        SLOT_KIB.len() as u64 * BUCKET_BYTES
    }

    pub fn held_bytes(&self) -> u64 {
        self.lists.all_bytes()
    }

    pub fn turnovers(&self) -> f64 {
        self.inserted_bytes as f64 / self.slots.usable_bytes.max(1) as f64
    }

    /// Reads a block for `read`, if it has it.
    pub fn read(&mut self, ctx: &mut Context<'_>, block: &Block, chain: Chain, read: usize) -> Lookup {
        let Some(offset) = self.lists.touch(block).map(|entry| self.lists.place_of(entry)) else {
            return Lookup::Missing;
        };
        let Some(port) = self.port else { return Lookup::InMemory };
        ctx.send(port, Request::new(Op::Read, offset, block.cached_bytes, chain), Topic::Bucket(read).reply());
        Lookup::BeingRead
    }

    /// Adds a block that is not there.
    pub fn insert(&mut self, ctx: &mut Context<'_>, block: &Block, chain: Chain) {
        let Some(class) = size_class(block.cached_bytes).filter(|_| self.writes < MOST_WRITES) else { return };
        let has_room = |slots: &Slots| slots.used_bytes + slot_bytes(class) <= slots.usable_bytes;
        if !has_room(&self.slots) || self.slots.used_bytes as f64 > FULL_SHARE * self.size_bytes as f64 {
            self.free_space();
        }
        if has_room(&self.slots) && !self.port.is_some_and(|port| ctx.has_failed(port)) {
            let offset = self.slots.take(class);
            self.lists.insert(block, offset, USED_ONCE);
            self.inserted_bytes += slot_bytes(class);
            let Some(port) = self.port else { return };
            self.writes += 1;
            let write = Request::new(Op::Write, offset, block.cached_bytes, chain).with(Flags::BACKGROUND);
            ctx.send(port, write, Topic::BucketFill(self.server).reply());
        }
    }

    /// If the lists' excess is not enough, both give, however hot their blocks are. What is wanted is counted in slots
    /// and what is freed in blocks, so more goes than was meant.
    fn free_space(&mut self) {
        let Self { lists, slots, .. } = self;
        let [kept_bytes, whole_bytes] =
            [slots.usable_bytes, self.size_bytes].map(|all| (all as f64 * FREED_TO_SHARE) as u64);
        let wanted_bytes = slots.used_bytes.saturating_sub(kept_bytes).max(3);
        let freed_bytes =
            lists.free_above_shares(wanted_bytes, whole_bytes, &mut |bytes, at| slots.give_back(bytes, at));
        if slots.used_bytes > kept_bytes || freed_bytes == 0 {
            let left_bytes = ((wanted_bytes as f64 * (1.0 + EXTRA_FREED_SHARE)) as u64).saturating_sub(freed_bytes);
            lists.free_in_turn(left_bytes, whole_bytes, false, &mut |bytes, at| slots.give_back(bytes, at));
        }
    }

    /// What has been written is synced, in as few flushes as keep up with it.
    pub fn on_fill_step(&mut self, ctx: &mut Context<'_>, completion: &Completion) {
        let request = &completion.request;
        self.writes -= u32::from(request.op == Op::Write);
        if request.op == Op::Flush {
            self.is_syncing = false;
        } else if let Some(port) = self.port.filter(|_| !std::mem::replace(&mut self.is_syncing, true)) {
            let flush = Request::new(Op::Flush, 0, 0, request.chain).with(Flags::BACKGROUND);
            ctx.send(port, flush, Topic::BucketFill(self.server).reply());
        }
    }

    pub fn remove(&mut self, block: &Block) {
        self.lists.remove(block).inspect(|&offset| self.slots.give_back(block.cached_bytes, offset));
    }

    pub fn evict_files(&mut self, should_go: impl Fn(ObjectId) -> bool) {
        self.lists.evict_files(should_go, &mut |bytes, offset| self.slots.give_back(bytes, offset));
    }
}
