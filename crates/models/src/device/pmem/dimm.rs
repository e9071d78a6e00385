//! One DIMM: its buffer, and the media behind it.

use indexmap::IndexMap;
use rand::RngExt;
use rustc_hash::FxBuildHasher;
use stacksim_core::{Cause, Chain, Context, Link, Op, Time, random::Stream};

use super::{LINE_BYTES, Pmem};

#[derive(Clone, Copy, Default)]
struct Entry {
    /// A bit for each line that has been stored and not yet written.
    dirty: u64,
    chain: Chain,
    /// When it has all of the block, if it has or will have.
    whole_at: Option<Time>,
}

pub(super) struct Dimm {
    pub channel: Link,
    media: Link,
    /// By block.
    buffer: IndexMap<u64, Entry, FxBuildHasher>,
    buffer_blocks: usize,
    block_bytes: u64,
    read_time: Time,
    write_time: Time,
    media_latency: Time,
    partial_cause: Cause,
}

impl Dimm {
    pub fn new(config: &Pmem, partial_cause: Cause) -> Self {
        Self {
            channel: Link::new(config.channel_rate),
            media: Link::new(config.read_rate),
            buffer: IndexMap::default(),
            buffer_blocks: (config.buffer.0 / config.block.0) as usize,
            block_bytes: config.block.0,
            read_time: config.read_rate.time_for(config.block.0),
            write_time: config.write_rate.time_for(config.block.0),
            media_latency: config.media_latency,
            partial_cause,
        }
    }

    /// Finds a block's entry, or makes one in place of a random other. Returns also when that place is free.
    fn entry(&mut self, ctx: &mut Context<'_>, block: u64, random: &mut Stream) -> (usize, Time) {
        if let Some(index) = self.buffer.get_index_of(&block) {
            return (index, ctx.now());
        }
        let victim =
            (self.buffer.len() == self.buffer_blocks).then(|| random.random_range(0..self.buffer.len() as u64));
        let evicted = victim.and_then(|victim| self.buffer.swap_remove_index(victim as usize));
        let free_at = evicted.map_or(ctx.now(), |(_, entry)| self.write(ctx, entry));
        (self.buffer.insert_full(block, Entry::default()).0, free_at)
    }

    /// Returns when the media takes an entry's dirty lines. It must first read the others, unless the buffer has them.
    fn write(&mut self, ctx: &mut Context<'_>, entry: Entry) -> Time {
        let stored_bytes = u64::from(entry.dirty.count_ones()) * LINE_BYTES;
        if stored_bytes == 0 {
            return ctx.now();
        }
        let rest = (ctx.because(entry.chain, self.partial_cause), self.block_bytes - stored_bytes);
        let mut span = self.write_time;
        if entry.whole_at.is_none() {
            ctx.record_media(Op::Read, &[(rest.0, self.block_bytes)]);
            span += self.read_time;
        }
        ctx.record_media(Op::Write, &[(entry.chain, stored_bytes), rest]);
        ctx.record_busy(span);
        self.media.occupy(ctx.now(), span) - span
    }

    /// Returns when the DIMM has taken the line. A block is written as soon as all its lines are dirty.
    pub fn store(&mut self, ctx: &mut Context<'_>, line: u64, chain: Chain, random: &mut Stream) -> Time {
        let lines = self.block_bytes / LINE_BYTES;
        let (index, free_at) = self.entry(ctx, line / lines, random);
        let entry = &mut self.buffer[index];
        (entry.dirty, entry.chain) = (entry.dirty | 1 << (line % lines), chain);
        if u64::from(entry.dirty.count_ones()) < lines {
            return free_at;
        }
        entry.whole_at.get_or_insert(ctx.now());
        let full = std::mem::replace(entry, Entry { dirty: 0, ..*entry });
        self.write(ctx, full)
    }

    /// Returns when the buffer has the line.
    pub fn load(&mut self, ctx: &mut Context<'_>, line: u64, chain: Chain, random: &mut Stream) -> Time {
        let (index, _) = self.entry(ctx, line * LINE_BYTES / self.block_bytes, random);
        *self.buffer[index].whole_at.get_or_insert_with(|| {
            ctx.record_media(Op::Read, &[(chain, self.block_bytes)]);
            ctx.record_busy(self.read_time);
            self.media.occupy(ctx.now(), self.read_time) + self.media_latency
        })
    }

    /// Writes and forgets all that the buffer holds. Returns when the media has done.
    pub fn empty(&mut self, ctx: &mut Context<'_>) -> Time {
        std::mem::take(&mut self.buffer).into_values().for_each(|entry| _ = self.write(ctx, entry));
        self.media.occupy(ctx.now(), Time::ZERO)
    }
}
