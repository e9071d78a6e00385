//! The free blocks of a file system's device.

use std::ops::Range;

use rangemap::RangeSet;
use stacksim_core::{Abort, Bytes, Chain, Findings, Op, Port, Request, config::Site};

use crate::shared::{Step, Unit, length, overlap};

/// The size of a file system on a device that has no limit.
pub(super) const UNLIMITED_SIZE: Bytes = Bytes::gib(1024);

/// How many free extents are weighed for one that is long enough. The figure is ext4's mb_max_to_scan.
pub(super) const MAX_SCANNED: usize = 200;

pub(super) struct Space {
    pub port: Port,
    pub block: Unit,
    pub free: RangeSet<u64>,
    pub blocks: u64,
    pub free_blocks: u64,
    least_free_blocks: u64,
    /// The end of the last [`Space::allocate`].
    next_block: u64,
}

impl Space {
    /// All of the device below, or `unlimited` of one that has no limit.
    pub fn new(site: &Site<'_>, block: Bytes, unlimited: Bytes) -> Self {
        Self::of_size(site, block, site.children()[0].1.capacity_bytes.map_or(unlimited, Bytes))
    }

    /// The first `size` of the device below.
    pub fn of_size(site: &Site<'_>, block: Bytes, size: Bytes) -> Self {
        let (port, blocks) = (site.children()[0].0, size.0.min(1 << 60) / block.0);
        let free = RangeSet::from_iter((blocks > 0).then_some(0..blocks));
        Self {
            port,
            block: Unit::new(block.0),
            free,
            blocks,
            free_blocks: blocks,
            least_free_blocks: blocks,
            next_block: 0,
        }
    }

    /// Up to `wanted` blocks: the first that are free from `goal` on, or else from the start.
    pub fn take(&mut self, goal: u64, wanted: u64) -> Option<Range<u64>> {
        let found = self.free_from(goal).next().or_else(|| self.free.first().cloned())?;
        let taken = found.start..found.end.min(found.start + wanted);
        self.free.remove(taken.clone());
        self.free_blocks -= length(&taken);
        self.least_free_blocks = self.least_free_blocks.min(self.free_blocks);
        Some(taken)
    }

    fn free_from(&self, goal: u64) -> impl Iterator<Item = Range<u64>> {
        let ahead = goal..self.blocks.max(goal + 1);
        self.free.overlapping(ahead.clone()).map(move |free| overlap(free, &ahead))
    }

    /// All of `wanted`, in one piece if one is near, after what was allocated last.
    pub fn allocate(&mut self, mut wanted: u64) -> Result<Vec<Range<u64>>, Abort> {
        if wanted > self.free_blocks {
            return Err(self.full());
        }
        let near = self.free_from(self.next_block).chain(self.free_from(0));
        let whole = near.take(MAX_SCANNED).find(|free| length(free) >= wanted);
        self.next_block = whole.map_or(self.next_block, |free| free.start);
        let mut pieces = Vec::new();
        while wanted > 0
            && let Some(taken) = self.take(self.next_block, wanted)
        {
            (wanted, self.next_block) = (wanted - length(&taken), taken.end);
            pieces.push(taken);
        }
        Ok(pieces)
    }

    /// As [`Space::allocate`], from `goal` on.
    pub fn allocate_near(&mut self, goal: u64, wanted: u64) -> Result<Vec<Range<u64>>, Abort> {
        self.next_block = goal.min(self.blocks - 1);
        self.allocate(wanted)
    }

    pub fn allocate_one(&mut self) -> Result<u64, Abort> {
        Ok(self.allocate(1)?[0].start)
    }

    pub fn give_back(&mut self, blocks: Range<u64>) {
        self.free_blocks += length(&blocks);
        self.free.insert(blocks);
    }

    pub fn size(&self) -> Bytes {
        Bytes(self.blocks * self.block.bytes())
    }

    pub fn full(&self) -> Abort {
        Abort::full(format!("its device of {} is full. Raise the device's `capacity`, or add disks", self.size()))
    }

    #[inline]
    pub fn request(&self, op: Op, blocks: &Range<u64>, chain: Chain) -> Request {
        Request::new(op, blocks.start * self.block.bytes(), length(blocks) * self.block.bytes(), chain)
    }

    pub fn send(&self, op: Op, blocks: &Range<u64>, chain: Chain) -> Step {
        Step::Send(self.port, self.request(op, blocks, chain))
    }

    /// Waits for what has been sent, and makes it durable.
    pub fn flush(&self, chain: Chain) -> [Step; 3] {
        [Step::Join, self.send(Op::Flush, &(0..0), chain), Step::Join]
    }

    pub fn report(&self, findings: &mut Findings<'_>) {
        findings.add_held("used_bytes", (self.blocks - self.free_blocks) * self.block.bytes());
        let peak_bytes = (self.blocks - self.least_free_blocks) * self.block.bytes();
        findings.largest("peak_used_bytes", findings.at_full_size(peak_bytes as f64));
    }

    /// Every block is either free or in `used`, once.
    pub fn audit(&self, used: impl Iterator<Item = Range<u64>>) -> Result<(), String> {
        let mut accounted = self.free.clone();
        for blocks in used.filter(|blocks| !blocks.is_empty()) {
            if accounted.overlaps(&blocks) {
                return Err(format!("blocks {blocks:?} are allocated twice"));
            }
            accounted.insert(blocks);
        }
        if accounted.iter().map(length).sum::<u64>() == self.blocks { Ok(()) } else { Err("blocks are lost".into()) }
    }
}
