//! A file system that is only an allocator.

use std::ops::Range;

use rand::RngExt;
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Bandwidth, Bytes, Cause, Context, CpuCost, Demand, Findings, Interface, Layer, ObjectId, Op, Reply, Request,
    RequestId, Time,
    config::{Built, ConfigError, Model, Site, require_within},
    random::Stream,
};

use super::{extents::Extents, space::Space};
use crate::shared::{length, overlap};

/// The size assumed of a device that has no limit.
const UNLIMITED_SIZE: Bytes = Bytes(1 << 60);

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
    /// The processor time of each operation. The default is an estimate.
    cpu_time: Time,
    /// The data that one core maps to blocks in a second. The default is an estimate.
    cpu_rate: Bandwidth,
}

impl Default for ExtentFs {
    fn default() -> Self {
        Self {
            block: Bytes::kib(4),
            max_reservation: Bytes::mib(8),
            discard: false,
            cpu_time: Time::from_us(2),
            cpu_rate: super::CPU_RATE,
        }
    }
}

impl Model for ExtentFs {
    const TAKES: &'static [Interface] = &[Interface::File];

    fn gives(_: Interface) -> Option<Interface> {
        Some(Interface::Block)
    }

    fn resolve(&mut self, _: &Demand) -> Result<(), ConfigError> {
        require_within("cpu_time", self.cpu_time, Time::ZERO..=Time::DAY)?;
        require_within("block", self.block, Bytes(512)..=Bytes::gib(1))?;
        require_within("max_reservation", self.max_reservation, Bytes(0)..=Bytes::gib(1024))
    }

    fn build(&self, site: &mut Site<'_>) -> Result<Built, ConfigError> {
        let layer = ExtentLayer {
            space: Space::new(site, self.block, UNLIMITED_SIZE),
            next_block: 0,
            files: FxHashMap::default(),
            max_reserved_blocks: self.max_reservation.0 / self.block.0,
            discards: self.discard,
            cpu: CpuCost::new(self.cpu_time, self.cpu_rate),
            copy_cause: site.cause("copy"),
            random: site.random_stream(),
        };
        Ok(Built::new(layer, site.children()[0].1.passed_through()))
    }
}

#[derive(Default)]
struct File {
    extents: Extents,
    /// The blocks from here on are only reserved.
    used_blocks: u64,
    /// The extent that was allocated last, and its shift. Most appends need nothing else.
    newest: (Range<u64>, u64),
    /// A cache above can write after the close, and nothing would give back what is reserved then.
    is_closed: bool,
}

impl File {
    fn give_back_from(&mut self, first: u64, space: &mut Space) {
        self.extents.locate(first..u64::MAX).for_each(|blocks| space.give_back(blocks));
        self.extents.truncate(first);
        self.newest.0.end = self.newest.0.end.min(first);
    }
}

struct ExtentLayer {
    space: Space,
    /// Where the next new file begins.
    next_block: u64,
    files: FxHashMap<u64, File>,
    max_reserved_blocks: u64,
    discards: bool,
    cpu: CpuCost,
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
        let blocks = self.space.block.touched(0, initial_bytes);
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
            let reserve = if is_at_end && !file.is_closed { file.used_blocks.min(self.max_reserved_blocks) } else { 0 };
            let after_previous = file.extents.continuation(gap.start);
            let start =
                after_previous.filter(|block| self.space.free.contains(block)).or(goal).unwrap_or(self.next_block);
            if let Some(taken) = self.space.take(start, length(&gap) + reserve) {
                file.newest = (gap.start..gap.start + length(&taken), taken.start.wrapping_sub(gap.start));
                file.extents.insert(gap.start, &taken);
                if !is_new_data {
                    goal = Some(taken.end);
                } else if start == self.next_block {
                    self.next_block = taken.end;
                }
                continue;
            }
            self.files.values_mut().for_each(|file| file.give_back_from(file.used_blocks, &mut self.space));
            if self.space.free_blocks == 0 {
                return ctx.abort(self.space.full());
            }
        }
    }

    /// Sends `request` for whichever of a file's blocks hold data.
    fn transfer(&self, ctx: &mut Context<'_>, id: RequestId, request: Request, object: u64, blocks: Range<u64>) {
        let Some(file) = self.files.get(&object) else { return };
        for blocks in file.extents.locate(overlap(&blocks, &(0..file.used_blocks))) {
            ctx.send(self.space.port, self.on_device(&request, blocks), Reply::PartOf(id));
        }
    }

    #[inline]
    fn on_device(&self, request: &Request, blocks: Range<u64>) -> Request {
        self.space.request(request.op, &blocks, request.chain).with(request.flags)
    }

    fn remove(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request, object: u64) {
        if self.discards {
            self.transfer(ctx, id, Request::new(Op::Discard, 0, 0, request.chain), object, 0..u64::MAX);
        }
        self.files.remove(&object).into_iter().for_each(|mut file| file.give_back_from(0, &mut self.space));
    }

    /// Nothing is shared, so a clone is a copy.
    fn copy(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        let (source, chain) = (request.source().into(), ctx.because(request.chain, self.copy_cause));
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
        ctx.compute_for(id, request.origin, self.cpu.of(request.moved_bytes()));
        let (object, blocks) = (request.target, self.space.block.touched(request.offset, request.length));
        match request.op {
            Op::Read | Op::Write if !blocks.is_empty() => {
                if let Some(File { newest: (extent, shift), used_blocks, .. }) = self.files.get_mut(&object)
                    && extent.start <= blocks.start
                    && blocks.end <= if request.op == Op::Write { extent.end } else { extent.end.min(*used_blocks) }
                {
                    *used_blocks = blocks.end.max(*used_blocks);
                    let blocks = blocks.start.wrapping_add(*shift)..blocks.end.wrapping_add(*shift);
                    return ctx.forward(self.space.port, id, self.on_device(&request, blocks));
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
                if ctx.objects().get(request.object()).is_some_and(|file| file.initial_bytes.is_none()) {
                    self.open(ctx, object);
                }
                if let Some(file) = self.files.get_mut(&object) {
                    file.is_closed = true;
                    // The next file may follow directly.
                    let reserved = file
                        .extents
                        .locate(file.used_blocks..u64::MAX)
                        .find(|reserved| reserved.end == self.next_block);
                    self.next_block = reserved.map_or(self.next_block, |reserved| reserved.start);
                    file.give_back_from(file.used_blocks, &mut self.space);
                }
            }
            Op::Fsync => ctx.send(self.space.port, Request::new(Op::Flush, 0, 0, request.chain), Reply::PartOf(id)),
            Op::Clone => self.copy(ctx, id, request),
            _ => request.removed_object().into_iter().for_each(|removed| self.remove(ctx, id, request, removed.into())),
        }
        ctx.complete(id);
    }

    fn occupy(&mut self, ctx: &mut Context<'_>, file: ObjectId, _: u16) {
        self.open(ctx, file.into());
    }

    fn report(&self, findings: &mut Findings<'_>) {
        self.space.report(findings);
    }

    fn audit(&self) -> Result<(), String> {
        self.space.audit(self.files.values().flat_map(|file| file.extents.locate(0..u64::MAX)))
    }
}
