//! What an operation asks of the disk and the journal.

use std::ops::Range;

use smallvec::SmallVec;
use stacksim_core::Op;

/// A metadata block that must be in memory, and the blocks that are read with it if it is not.
#[derive(Clone)]
pub(super) struct Need {
    pub block: u64,
    pub window: Range<u64>,
}

#[derive(Default)]
pub(super) struct Effects {
    /// In the order in which one leads to the next.
    pub needs: SmallVec<[Need; 8]>,
    /// Blocks whose old contents do not matter.
    pub fresh: SmallVec<[u64; 4]>,
    pub dirtied: SmallVec<[u64; 10]>,
    /// Freed blocks that may have a copy in the journal.
    pub revoked: SmallVec<[u64; 2]>,
    /// Reads and writes of file data, in the device's blocks.
    pub data: SmallVec<[(Op, Range<u64>); 2]>,
    pub has_allocated_data: bool,
    /// Whether a write has changed the file's blocks or its size, without which its data cannot be read.
    pub changes_data_map: bool,
}

impl Effects {
    pub fn read(&mut self, block: u64) {
        self.read_with(block, block..block + 1);
    }

    pub fn read_with(&mut self, block: u64, window: Range<u64>) {
        if self.needs.last().is_none_or(|last| last.block != block) {
            self.needs.push(Need { block, window });
        }
    }

    pub fn modify(&mut self, block: u64) {
        self.read(block);
        self.dirtied.push(block);
    }

    pub fn initialise(&mut self, block: u64) {
        self.fresh.push(block);
        self.dirtied.push(block);
    }
}
