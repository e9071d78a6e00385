//! A block: a stretch of a file, kept as copies or as stripes on several nodes.

use std::ops::Range;

use smallvec::SmallVec;
use stacksim_core::ObjectId;

pub(super) type Nodes = SmallVec<[u16; 4]>;

/// Cells are dealt out to the data units in turn. The units after those hold parity.
#[derive(Debug, Clone, Copy)]
pub(super) struct Striping {
    pub data_units: u64,
    pub parity_units: u64,
    pub cell_bytes: u64,
}

impl Striping {
    pub fn stripe_bytes(self) -> u64 {
        self.data_units * self.cell_bytes
    }

    /// The unit that holds a byte of the block, and its offset there.
    pub fn locate(self, offset: u64) -> (usize, u64) {
        let cell = offset / self.cell_bytes;
        ((cell % self.data_units) as usize, cell / self.data_units * self.cell_bytes + offset % self.cell_bytes)
    }
}

/// One node's copy, or its share of the stripes.
#[derive(Debug, Clone, Copy)]
pub(super) struct Unit {
    pub node: u16,
    pub is_lost: bool,
}

pub(super) struct Block {
    /// Where it begins in its file.
    pub start: u64,
    pub bytes: u64,
    pub striping: Option<Striping>,
    pub units: SmallVec<[Unit; 4]>,
    /// Its local file and that file's checksums, which have the same ids on every node.
    pub data_file: ObjectId,
    pub checksum_file: Option<ObjectId>,
    /// The transfers that use it. It is closed or deleted only when there are none.
    pub users: u32,
    pub is_pre_existing: bool,
    /// Whether its writer may append to it.
    pub is_open: bool,
    pub needs_close: bool,
    pub needs_sync: bool,
    pub is_deleted: bool,
    /// Whether it waits for recovery, or is being recovered.
    pub is_recovering: bool,
    /// The copies that recovery has tried since the block was last whole.
    pub tried_copies: u16,
}

impl Block {
    pub fn live_nodes(&self) -> impl Iterator<Item = u16> + Clone {
        self.units.iter().filter(|unit| !unit.is_lost).map(|unit| unit.node)
    }

    #[inline]
    pub fn note_write(&mut self, end: u64) {
        (self.bytes, self.needs_sync, self.is_open) = (self.bytes.max(end), true, !self.is_recovering);
    }

    /// The units that are needed to read any of it.
    pub fn needed_units(&self) -> usize {
        self.striping.map_or(1, |striping| striping.data_units as usize)
    }

    pub fn is_readable(&self) -> bool {
        self.live_nodes().count() >= self.needed_units()
    }

    pub fn first_lost_unit(&self) -> Option<usize> {
        self.units.iter().position(|unit| unit.is_lost)
    }

    /// Returns whether a node had a unit that was not yet known to be lost.
    pub fn lose(&mut self, node: u16) -> bool {
        self.units.iter_mut().find(|unit| unit.node == node && !unit.is_lost).map(|unit| unit.is_lost = true).is_some()
    }

    /// The size of a unit's local file. Parity is as long as the first data unit.
    pub fn unit_bytes(&self, unit: usize) -> u64 {
        let Some(striping) = self.striping else { return self.bytes };
        let cells_before = if (unit as u64) < striping.data_units { unit as u64 } else { 0 };
        let in_last_stripe = (self.bytes % striping.stripe_bytes()).saturating_sub(cells_before * striping.cell_bytes);
        self.bytes / striping.stripe_bytes() * striping.cell_bytes + in_last_stripe.min(striping.cell_bytes)
    }

    pub fn lacks_parity(&self) -> bool {
        self.is_open && self.unfinished_parity().is_some()
    }

    /// What each parity unit lacks while the last stripe is incomplete.
    pub fn unfinished_parity(&self) -> Option<Range<u64>> {
        let striping = self.striping?;
        Some(self.bytes / striping.stripe_bytes() * striping.cell_bytes..self.unit_bytes(0))
            .filter(|bytes| !bytes.is_empty())
    }
}
