//! A file system that is only an allocator.

use std::ops::Range;

use rand::RngExt;
use rangemap::RangeSet;
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Bytes, Cause, Context, Demand, Findings, Interface, Layer, Op, Port, Reply, Request, RequestId,
    config::{Built, ConfigError, Model, Site, require_within},
    random::Stream,
};

use super::extents::Extents;
use crate::shared::{Unit, length, overlap};

/// The size assumed of a device that has no limit.
const UNLIMITED_BYTES: u64 = 1 << 60;

/// A file system without metadata I/O: it allocates extents, and rounds each read and write out to whole blocks.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct ExtentFs {
    /// The unit of allocation and of I/O. The default is ext4's.
    block: Bytes,
    /// A growing file reserves as much again as it has, up to this, to stay in one piece. The default is ext4's largest.
    max_reservation: Bytes,
    /// Whether the device is told of freed blocks.
    discard: bool,
}

impl Default for ExtentFs {
    fn default() -> Self {
        Self { block: Bytes::kib(4), max_reservation: Bytes::mib(8), discard: false }
    }
}

impl Model for ExtentFs {
    const TAKES: &'static [Interface] = &[Interface::File];

    fn gives(_: Interface) -> Option<Interface> {
        Some(Interface::Block)
    }

    fn resolve(&mut self, _: &Demand) -> Result<(), ConfigError> {
        require_within("block", self.block, Bytes(512)..=Bytes::gib(1))?;
        require_within("max_reservation", self.max_reservation, Bytes(0)..=Bytes::gib(1024))
    }

    fn build(&self, site: &mut Site<'_>) -> Result<Built, ConfigError> {
        let (port, shape) = site.children()[0];
        let blocks = shape.capacity_bytes.unwrap_or(UNLIMITED_BYTES).min(UNLIMITED_BYTES) / self.block.0;
        let layer = ExtentLayer {
            port,
            block: Unit::new(self.block.0),
            space: Space {
                free: RangeSet::from_iter((blocks > 0).then_some(0..blocks)),
                blocks,
                free_blocks: blocks,
                least_free_blocks: blocks,
            },
            next_block: 0,
            files: FxHashMap::default(),
            max_reserved_blocks: self.max_reservation.0 / self.block.0,
            discards: self.discard,
            copy_cause: site.cause("copy"),
            random: site.random_stream(),
        };
        Ok(Built::new(layer, shape.passed_through()))
    }
}

struct Space {
    free: RangeSet<u64>,
    blocks: u64,
    free_blocks: u64,
    least_free_blocks: u64,
}

impl Space {
    /// Up to `wanted` blocks: the first that are free from `goal` on, or else from the start.
    fn take(&mut self, goal: u64, wanted: u64) -> Option<Range<u64>> {
        let ahead = goal..self.blocks.max(goal + 1);
        let found = self
            .free
            .overlapping(&ahead)
            .next()
            .map(|free| overlap(free, &ahead))
            .or_else(|| self.free.first().cloned())?;
        let taken = found.start..found.end.min(found.start + wanted);
        self.free.remove(taken.clone());
        self.free_blocks -= length(&taken);
        Some(taken)
    }

    fn give_back(&mut self, blocks: Range<u64>) {
        self.free_blocks += length(&blocks);
        self.free.insert(blocks);
    }
}

#[derive(Default)]
struct File {
    extents: Extents,
    /// The blocks from here on are only reserved.
    used_blocks: u64,
    /// The extent that was allocated last, and its shift. Most appends need nothing else.
    newest: (Range<u64>, u64),
}

impl File {
    fn give_back_from(&mut self, first: u64, space: &mut Space) {
        self.extents.locate(first..u64::MAX).for_each(|blocks| space.give_back(blocks));
        self.extents.truncate(first);
        self.newest.0.end = self.newest.0.end.min(first);
    }
}

struct ExtentLayer {
    port: Port,
    block: Unit,
    space: Space,
    /// Where the next new file begins.
    next_block: u64,
    files: FxHashMap<u64, File>,
    max_reserved_blocks: u64,
    discards: bool,
    copy_cause: Cause,
    random: Stream,
}

impl ExtentLayer {
    /// Makes sure that a file is known. One that existed before the run lies anywhere on the device.
    fn open(&mut self, ctx: &mut Context<'_>, object: u64) {
        if self.files.contains_key(&object) {
            return;
        }
        self.files.insert(object, File::default());
        let initial_bytes = ctx.objects().get(object.into()).and_then(|file| file.initial_bytes).unwrap_or(0);
        let blocks = self.block.touched(0, initial_bytes);
        if !blocks.is_empty() {
            let goal = self.random.random_range(0..=self.space.blocks.saturating_sub(blocks.end));
            self.allocate(ctx, object, blocks, Some(goal));
        }
    }

    /// Gives a file those of `blocks` that it lacks. Without a `goal` it grows as new data does.
    fn allocate(&mut self, ctx: &mut Context<'_>, object: u64, blocks: Range<u64>, mut goal: Option<u64>) {
        let is_new_data = goal.is_none();
        while let Some(file) = self.files.get_mut(&object) {
            file.used_blocks = file.used_blocks.max(blocks.end);
            let Some(gap) = file.extents.first_gap(&blocks) else { return };
            let is_at_end = is_new_data && gap.end == file.used_blocks && file.extents.end() <= gap.end;
            let reserve = if is_at_end { file.used_blocks.min(self.max_reserved_blocks) } else { 0 };
            let after_previous = file.extents.continuation(gap.start);
            let start =
                after_previous.filter(|block| self.space.free.contains(block)).or(goal).unwrap_or(self.next_block);
            if let Some(taken) = self.space.take(start, length(&gap) + reserve) {
                file.newest = (gap.start..gap.start + length(&taken), taken.start.wrapping_sub(gap.start));
                file.extents.insert(gap.start, &taken);
                self.space.least_free_blocks = self.space.least_free_blocks.min(self.space.free_blocks);
                if !is_new_data {
                    goal = Some(taken.end);
                } else if start == self.next_block {
                    self.next_block = taken.end;
                }
                continue;
            }
            self.files.values_mut().for_each(|file| file.give_back_from(file.used_blocks, &mut self.space));
            if self.space.free_blocks == 0 {
                let capacity = Bytes(self.space.blocks * self.block.bytes());
                return ctx
                    .abort(format!("its device of {capacity} is full. Raise the device's `capacity`, or add disks"));
            }
        }
    }

    /// Sends `request` for whichever of a file's blocks hold data.
    fn transfer(&self, ctx: &mut Context<'_>, id: RequestId, request: Request, object: u64, blocks: Range<u64>) {
        let Some(file) = self.files.get(&object) else { return };
        for blocks in file.extents.locate(overlap(&blocks, &(0..file.used_blocks))) {
            ctx.send(self.port, self.on_device(&request, blocks), Reply::PartOf(id));
        }
    }

    #[inline]
    fn on_device(&self, request: &Request, blocks: Range<u64>) -> Request {
        let [offset, length] = [blocks.start, length(&blocks)].map(|blocks| blocks * self.block.bytes());
        Request::new(request.op, offset, length, request.chain).with(request.flags)
    }

    fn remove(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request, object: u64) {
        if self.discards {
            self.transfer(ctx, id, Request::new(Op::Discard, 0, 0, request.chain), object, 0..u64::MAX);
        }
        self.files.remove(&object).into_iter().for_each(|mut file| file.give_back_from(0, &mut self.space));
    }

    /// Nothing is shared, so a clone is a copy.
    fn copy(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        let (source, chain) = (request.argument, ctx.because(request.chain, self.copy_cause));
        self.open(ctx, source);
        let blocks = 0..self.files[&source].used_blocks;
        self.transfer(ctx, id, Request::new(Op::Read, 0, 0, chain), source, blocks.clone());
        self.remove(ctx, id, request, request.target);
        self.files.insert(request.target, File::default());
        if !blocks.is_empty() {
            self.allocate(ctx, request.target, blocks.clone(), Some(self.next_block));
            self.transfer(ctx, id, Request::new(Op::Write, 0, 0, chain), request.target, blocks);
        }
    }
}

impl Layer for ExtentLayer {
    fn on_request(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        let (object, blocks) = (request.target, self.block.touched(request.offset, request.length));
        match request.op {
            Op::Read | Op::Write if !blocks.is_empty() => {
                if let Some(File { newest: (extent, shift), used_blocks, .. }) = self.files.get_mut(&object)
                    && extent.start <= blocks.start
                    && blocks.end <= if request.op == Op::Write { extent.end } else { extent.end.min(*used_blocks) }
                {
                    *used_blocks = blocks.end.max(*used_blocks);
                    let blocks = blocks.start.wrapping_add(*shift)..blocks.end.wrapping_add(*shift);
                    return ctx.forward(self.port, id, self.on_device(&request, blocks));
                }
                self.open(ctx, object);
                if request.op == Op::Write {
                    self.allocate(ctx, object, blocks.clone(), None);
                }
                self.transfer(ctx, id, request, object, blocks);
            }
            Op::Create => {
                self.remove(ctx, id, request, object);
                self.files.insert(object, File::default());
            }
            Op::Close => {
                if let Some(file) = self.files.get_mut(&object) {
                    // The next file may follow directly.
                    let reserved = file
                        .extents
                        .locate(file.used_blocks..u64::MAX)
                        .find(|reserved| reserved.end == self.next_block);
                    self.next_block = reserved.map_or(self.next_block, |reserved| reserved.start);
                    file.give_back_from(file.used_blocks, &mut self.space);
                }
            }
            Op::Fsync => ctx.send(self.port, Request::new(Op::Flush, 0, 0, request.chain), Reply::PartOf(id)),
            Op::Clone => self.copy(ctx, id, request),
            _ => request.removed_object().into_iter().for_each(|removed| self.remove(ctx, id, request, removed.into())),
        }
        ctx.complete(id);
    }

    fn report(&self, findings: &mut Findings<'_>) {
        findings.largest(
            "peak_used_bytes",
            ((self.space.blocks - self.space.least_free_blocks) * self.block.bytes()) as f64,
        );
    }

    fn audit(&self) -> Result<(), String> {
        let mut accounted = self.space.free.clone();
        for blocks in self.files.values().flat_map(|file| file.extents.locate(0..u64::MAX)) {
            if accounted.overlaps(&blocks) {
                return Err(format!("blocks {blocks:?} are allocated twice"));
            }
            accounted.insert(blocks);
        }
        if accounted.iter().map(length).sum::<u64>() == self.space.blocks {
            Ok(())
        } else {
            Err("blocks are lost".into())
        }
    }
}
