//! The fixed addresses of a file system, in blocks.
//!
//! A flex group begins with the block bitmaps of its groups, then their inode bitmaps, then their inode tables. The
//! superblock and the group descriptors come before all that in the first.

use std::ops::Range;

use crate::shared::{Unit, length, overlap};

pub(super) const BLOCK: Unit = Unit::new(4096);
pub(super) const SUPERBLOCK: u64 = 0;
pub(super) const GROUP_BLOCKS: u64 = 32_768;
pub(super) const FLEX_GROUPS: u64 = 16;
pub(super) const FLEX_BLOCKS: u64 = FLEX_GROUPS * GROUP_BLOCKS;
/// Of 256 bytes each.
pub(super) const INODES_PER_BLOCK: u64 = 16;
const DESCRIPTORS_PER_BLOCK: u64 = 64;

#[derive(Clone)]
pub(super) struct Geometry {
    pub blocks: u64,
    pub inodes_per_group: u64,
    /// In order, on whichever device has it.
    pub journal: Vec<Range<u64>>,
    pub has_separate_journal: bool,
}

impl Geometry {
    pub fn new(blocks: u64, inodes_per_group: u64, journal_blocks: u64, has_separate_journal: bool) -> Self {
        // Like mke2fs, it leaves out a last group that has no room for its own metadata.
        let spare_blocks = Some(blocks % GROUP_BLOCKS).filter(|&rest| rest < inodes_per_group / INODES_PER_BLOCK + 64);
        let blocks = blocks - spare_blocks.unwrap_or(0);
        let mut geometry = Self { blocks, inodes_per_group, journal: Vec::new(), has_separate_journal };
        geometry.journal =
            if has_separate_journal { Vec::from([0..journal_blocks; 1]) } else { geometry.middle(journal_blocks) };
        geometry
    }

    /// That many data blocks, from the middle group on.
    fn middle(&self, mut wanted: u64) -> Vec<Range<u64>> {
        let start = self.groups() / 2 * GROUP_BLOCKS;
        let halves = [start..self.blocks, 0..start].into_iter();
        let areas =
            halves.flat_map(|half| (0..self.flex_count()).map(move |flex| overlap(&self.data_area(flex), &half)));
        let taken = areas.map(|area| {
            let count = length(&area).min(wanted);
            wanted -= count;
            area.start..area.start + count
        });
        taken.filter(|blocks| !blocks.is_empty()).collect()
    }

    fn groups(&self) -> u64 {
        self.blocks.div_ceil(GROUP_BLOCKS)
    }

    pub fn flex_count(&self) -> u64 {
        self.blocks.div_ceil(FLEX_BLOCKS)
    }

    fn groups_in(&self, flex: u64) -> u64 {
        (self.groups() - flex * FLEX_GROUPS).min(FLEX_GROUPS)
    }

    fn first_bitmap(&self, flex: u64) -> u64 {
        if flex == 0 { self.descriptor(self.groups() - 1) + 1 } else { flex * FLEX_BLOCKS }
    }

    /// What is left of a flex group after its metadata.
    pub fn data_area(&self, flex: u64) -> Range<u64> {
        let metadata_blocks = self.groups_in(flex) * (2 + self.inodes_per_group / INODES_PER_BLOCK);
        self.first_bitmap(flex) + metadata_blocks..self.blocks.min((flex + 1) * FLEX_BLOCKS)
    }

    pub fn descriptor(&self, group: u64) -> u64 {
        SUPERBLOCK + 1 + group / DESCRIPTORS_PER_BLOCK
    }

    pub fn block_bitmap(&self, group: u64) -> u64 {
        self.first_bitmap(group / FLEX_GROUPS) + group % FLEX_GROUPS
    }

    pub fn inode_bitmap(&self, group: u64) -> u64 {
        self.block_bitmap(group) + self.groups_in(group / FLEX_GROUPS)
    }

    /// The numbers of a flex group's inodes.
    pub fn inodes_of(&self, flex: u64) -> Range<u64> {
        let first = flex * FLEX_GROUPS * self.inodes_per_group;
        first..first + self.groups_in(flex) * self.inodes_per_group
    }

    pub fn flex_of_inode(&self, inode: u64) -> u64 {
        inode / (FLEX_GROUPS * self.inodes_per_group)
    }

    pub fn inode_block(&self, inode: u64) -> u64 {
        let flex = self.flex_of_inode(inode);
        self.first_bitmap(flex) + 2 * self.groups_in(flex) + (inode - self.inodes_of(flex).start) / INODES_PER_BLOCK
    }

    pub fn journal_blocks(&self) -> u64 {
        self.journal.iter().map(length).sum()
    }

    /// The device's block for the journal's `index`th, and how many more follow it there.
    pub fn journal_run(&self, mut index: u64) -> Range<u64> {
        for extent in &self.journal {
            if index < length(extent) {
                return extent.start + index..extent.end;
            }
            index -= length(extent);
        }
        unreachable!("an index lies within the journal")
    }
}
