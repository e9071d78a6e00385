//! The committed blocks whose newest copy is in the journal only. For ext4-lazy, this is the map.

use std::{collections::VecDeque, ops::Range};

use rustc_hash::FxHashMap;
use stacksim_core::Chain;

/// A descriptor block lists this many blocks, which follow it.
pub(super) const BLOCKS_PER_DESCRIPTOR: u64 = 254;

#[derive(Clone, Copy)]
pub(super) struct LoggedBlock {
    transaction: u64,
    pub position: u64,
    /// The cause of writing it in place.
    pub chain: Chain,
    pub is_leaving: bool,
}

pub(super) struct Committed {
    pub id: u64,
    pub positions: Range<u64>,
    /// Where its first descriptor is. Revoke blocks come before that.
    first_descriptor: u64,
    pub blocks: Vec<u64>,
    live_blocks: u64,
}

impl Committed {
    pub fn position_of(&self, index: usize) -> u64 {
        self.first_descriptor + 1 + index as u64 + index as u64 / BLOCKS_PER_DESCRIPTOR
    }

    /// The positions of everything but the logged blocks themselves.
    pub fn control_blocks(&self) -> impl Iterator<Item = u64> {
        let descriptors =
            (0..self.blocks.len()).step_by(BLOCKS_PER_DESCRIPTOR as usize).map(|index| self.position_of(index) - 1);
        (self.positions.start..self.first_descriptor).chain(descriptors).chain([self.positions.end - 1])
    }
}

#[derive(Default)]
pub(super) struct Logged {
    pub copies: FxHashMap<u64, LoggedBlock>,
    /// Oldest first, from the first that has a live block.
    pub transactions: VecDeque<Committed>,
    /// Nothing before this position is needed.
    pub needed_from: u64,
}

impl Logged {
    pub fn add(
        &mut self,
        id: u64,
        positions: Range<u64>,
        revoke_blocks: u64,
        blocks: impl Iterator<Item = (u64, Chain)>,
    ) {
        let first_descriptor = positions.start + revoke_blocks;
        let mut committed = Committed { id, positions, first_descriptor, blocks: Vec::new(), live_blocks: 0 };
        for (block, chain) in blocks {
            let copy = LoggedBlock {
                transaction: id,
                position: committed.position_of(committed.blocks.len()),
                chain,
                is_leaving: false,
            };
            committed.blocks.push(block);
            committed.live_blocks += 1;
            self.copies.insert(block, copy).inspect(|&older| self.retire(older));
        }
        self.transactions.push_back(committed);
        self.drop_dead();
    }

    /// The block is in place, or has been freed.
    pub fn remove(&mut self, block: u64) {
        self.copies.remove(&block).inspect(|&copy| self.retire(copy));
        self.drop_dead();
    }

    fn retire(&mut self, copy: LoggedBlock) {
        let index = (copy.transaction - self.transactions[0].id) as usize;
        self.transactions[index].live_blocks -= 1;
    }

    fn drop_dead(&mut self) {
        while let Some(oldest) = self.transactions.front().filter(|oldest| oldest.live_blocks == 0) {
            self.needed_from = oldest.positions.end;
            self.transactions.pop_front();
        }
    }

    /// Whether the copy at a position is the newest, and is not being written in place.
    pub fn rests_at(&self, block: u64, position: u64) -> bool {
        self.copies.get(&block).is_some_and(|copy| copy.position == position && !copy.is_leaving)
    }

    /// The blocks of a transaction that [rest](Logged::rests_at) in it.
    pub fn resting<'a>(&'a self, committed: &'a Committed) -> impl Iterator<Item = u64> {
        let blocks = if committed.live_blocks > 0 { &committed.blocks[..] } else { &[] };
        (0..)
            .zip(blocks)
            .filter(|&(index, &block)| self.rests_at(block, committed.position_of(index)))
            .map(|entry| *entry.1)
    }

    pub fn audit(&self) -> Result<(), String> {
        let live: u64 = self.transactions.iter().map(|committed| committed.live_blocks).sum();
        let is_sound =
            live == self.copies.len() as u64 && self.copies.values().all(|copy| copy.position >= self.needed_from);
        if is_sound { Ok(()) } else { Err("the journal has lost count of its live blocks".into()) }
    }
}
