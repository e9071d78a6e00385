//! Allocation groups: where inodes and blocks come from, and what of each group's own metadata that changes.

use std::{collections::BTreeSet, ops::Range};

use stacksim_core::{Abort, Bytes, config::Site};

use super::{
    BLOCK, Xfs,
    log::{Buffer, CLUSTER_BYTES, Log},
};
use crate::{filesystem::space::Space, shared::length};

const MAX_GROUP_BLOCKS: u64 = 1 << 28;
/// The headers, and the roots of the trees of free space and of inodes.
const HEADER_BLOCKS: u64 = 16;
const INODE_BYTES: u64 = 512;
const CHUNK_INODES: u64 = 64;
/// What a tree's block begins with, and what a record in it takes.
const TREE_HEADER_BYTES: u64 = 56;
const FREE_RECORD_BYTES: u64 = 8;
const INODE_RECORD_BYTES: u64 = 16;

pub(super) struct Groups {
    pub space: Space,
    pub log: Log,
    /// What has been freed, for the device to be told.
    pub freed: Vec<Range<u64>>,
    group_blocks: u64,
    sector_bytes: u64,
    /// The headers, the log and the chunks of inodes.
    own_blocks: Vec<Range<u64>>,
    /// By group, with the count of its chunks.
    free_inodes: Vec<(BTreeSet<u64>, u64)>,
    next_directory_group: u64,
}

impl Groups {
    /// mkfs.xfs makes four groups, or more if they would exceed 1 TiB, and puts the log in the middle one.
    pub fn new(config: &Xfs, [size, log_size]: [Bytes; 2], site: &mut Site<'_>) -> Self {
        let mut space = Space::of_size(site, Bytes(BLOCK.bytes()), size);
        let group_blocks = (space.blocks / 4).min(MAX_GROUP_BLOCKS) / HEADER_BLOCKS * HEADER_BLOCKS;
        let count = space.blocks / group_blocks;
        let mut own_blocks =
            Vec::from_iter((0..count).filter_map(|group| space.take(group * group_blocks, HEADER_BLOCKS)));
        let log_blocks = space.take(count / 2 * group_blocks, BLOCK.index(log_size.0)).unwrap_or_default();
        own_blocks.push(log_blocks.clone());
        Self {
            space,
            log: Log::new(config, log_blocks, site),
            freed: Vec::new(),
            group_blocks,
            sector_bytes: config.sector_size.0,
            own_blocks,
            free_inodes: vec![Default::default(); count as usize],
            next_directory_group: 0,
        }
    }

    pub fn own_blocks(&self) -> impl Iterator<Item = Range<u64>> {
        self.own_blocks.iter().cloned()
    }

    fn group_of(&self, block: u64) -> u64 {
        (block / self.group_blocks).min(self.free_inodes.len() as u64 - 1)
    }

    /// Changes a header, which is the group's `sector`, and one record in each of two trees from `root` on.
    fn change_trees(&mut self, group: u64, [sector, root]: [u64; 2], record: Range<u64>) {
        let start = group * self.group_blocks;
        let header = Buffer { offset: start * BLOCK.bytes() + sector * self.sector_bytes, bytes: self.sector_bytes };
        self.log.change(header, 0..0);
        (0..2).for_each(|tree| self.log.change(Buffer::of_block(start + 4 + root + tree), record.clone()));
    }

    /// One block stands for each tree, and a record's place in it goes by where its blocks lie in the group.
    fn change_free_space(&mut self, block: u64) {
        let (group, records) = (self.group_of(block), (self.space.free.len() / self.free_inodes.len()) as u64);
        let record = (block % self.group_blocks) as f64 / self.group_blocks as f64 * records.min(500) as f64;
        let start = TREE_HEADER_BYTES + FREE_RECORD_BYTES * record as u64;
        self.change_trees(group, [1, 0], start..start + FREE_RECORD_BYTES);
    }

    fn change_inodes(&mut self, group: u64) {
        let start = TREE_HEADER_BYTES + INODE_RECORD_BYTES * (self.free_inodes[group as usize].1 % 250);
        self.change_trees(group, [2, 2], start..start + INODE_RECORD_BYTES);
    }

    pub fn allocate(&mut self, goal: u64, count: u64) -> Result<Vec<Range<u64>>, Abort> {
        let pieces = self.space.allocate_near(goal, count)?;
        pieces.iter().for_each(|piece| self.change_free_space(piece.start));
        Ok(pieces)
    }

    /// A new block of a directory or of a list of extents.
    pub fn allocate_buffer(&mut self, goal: u64) -> Result<Buffer, Abort> {
        let buffer = Buffer::of_block(self.allocate(goal, 1)?[0].start);
        self.log.begin(buffer);
        Ok(buffer)
    }

    pub fn free(&mut self, blocks: Range<u64>) {
        self.change_free_space(blocks.start);
        self.space.give_back(blocks.clone());
        self.freed.push(blocks);
    }

    pub fn free_buffer(&mut self, buffer: Buffer) {
        self.log.forget(buffer);
        self.free(BLOCK.touched(buffer.offset, buffer.bytes));
    }

    /// Directories go to the groups in turn, and a file's inode to that of its `parent`.
    pub fn allocate_inode(&mut self, parent: u64, is_directory: bool) -> Result<u64, Abort> {
        let group = if is_directory {
            self.next_directory_group % self.free_inodes.len() as u64
        } else {
            self.group_of(BLOCK.index(parent))
        };
        self.next_directory_group += u64::from(is_directory);
        if self.free_inodes[group as usize].0.is_empty() {
            self.add_chunk(group)?;
        }
        self.change_inodes(group);
        self.free_inodes[group as usize].0.pop_first().ok_or_else(|| self.space.full())
    }

    /// Its clusters must be aligned, so more is taken than it needs, and the rest given back.
    fn add_chunk(&mut self, group: u64) -> Result<(), Abort> {
        let (cluster_blocks, wanted) = (BLOCK.index(CLUSTER_BYTES), BLOCK.index(CHUNK_INODES * INODE_BYTES));
        for piece in self.allocate(group * self.group_blocks, wanted + cluster_blocks - 1)? {
            let start = piece.start.next_multiple_of(cluster_blocks).min(piece.end);
            let chunk = start..start + ((piece.end - start) / cluster_blocks * cluster_blocks).min(wanted);
            let unused = [piece.start..chunk.start, chunk.end..piece.end];
            unused.into_iter().filter(|blocks| length(blocks) > 0).for_each(|blocks| self.space.give_back(blocks));
            let bytes = chunk.start * BLOCK.bytes()..chunk.end * BLOCK.bytes();
            bytes.clone().step_by(CLUSTER_BYTES as usize).for_each(|number| self.log.begin(Buffer::of_inode(number)));
            self.free_inodes[group as usize].0.extend(bytes.step_by(INODE_BYTES as usize));
            self.own_blocks.push(chunk);
        }
        self.free_inodes[group as usize].1 += 1;
        Ok(())
    }

    pub fn free_inode(&mut self, number: u64) {
        let group = self.group_of(BLOCK.index(number));
        self.free_inodes[group as usize].0.insert(number);
        self.change_inodes(group);
    }
}
