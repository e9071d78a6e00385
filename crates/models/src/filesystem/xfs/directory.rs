//! A directory: its entries in the order of their making, and an index of their hashes.

use stacksim_core::Abort;

use super::{BLOCK, groups::Groups, log::Buffer};

/// What an inode has room for, of a directory's entries or of a file's extents.
pub(super) const FORK_BYTES: u64 = 336;
const HEADER_BYTES: u64 = 64;
const ROOM_BYTES: u64 = BLOCK.bytes() - HEADER_BYTES;
const HASH_BYTES: u64 = 8;

#[derive(Clone, Copy, Default)]
pub(super) struct Entry {
    hash: u32,
    name_bytes: u64,
    /// Where it lies among the directory's entries.
    offset: u64,
}

impl Entry {
    /// The hash is XFS's, so that names which count up get hashes which mostly do.
    pub fn new(name: &str) -> Self {
        let hash = name.bytes().fold(0u32, |hash, byte| hash.rotate_left(7) ^ u32::from(byte));
        Self { hash, name_bytes: name.len().min(255) as u64, offset: 0 }
    }

    fn bytes(&self) -> u64 {
        (12 + self.name_bytes).next_multiple_of(8)
    }
}

/// The hashes up to `most`, in order. Until they need a block of their own, they lie at the end of the entries'.
struct Leaf {
    most: u32,
    hashes: Vec<u32>,
    buffer: Option<Buffer>,
}

pub(super) struct Directory {
    /// Empty while the entries fit in the inode.
    blocks: Vec<Buffer>,
    end_bytes: u64,
    freed_offsets: Vec<u64>,
    inline_bytes: u64,
    leaves: Vec<Leaf>,
    /// It lists the leaves, once there are several.
    node: Option<Buffer>,
}

impl Default for Directory {
    fn default() -> Self {
        let leaves = vec![Leaf { most: u32::MAX, hashes: Vec::new(), buffer: None }];
        Self { blocks: Vec::new(), end_bytes: 0, freed_offsets: Vec::new(), inline_bytes: 0, leaves, node: None }
    }
}

impl Directory {
    /// What its inode logs besides its core.
    pub fn fork_bytes(&self) -> u64 {
        if self.blocks.is_empty() { self.inline_bytes } else { 0 }
    }

    pub fn entry_blocks(&self) -> impl Iterator<Item = Buffer> {
        self.blocks.iter().copied()
    }

    pub fn buffers(&self) -> impl Iterator<Item = Buffer> {
        self.entry_blocks().chain(self.leaves.iter().filter_map(|leaf| leaf.buffer)).chain(self.node)
    }

    fn leaf_of(&self, entry: Entry) -> usize {
        self.leaves.partition_point(|leaf| leaf.most < entry.hash)
    }

    /// The buffers that lead to an entry.
    pub fn path_to(&self, entry: Entry) -> impl Iterator<Item = Buffer> {
        let block = self.blocks.get((entry.offset / ROOM_BYTES) as usize).copied();
        self.node.into_iter().chain(self.leaves[self.leaf_of(entry)].buffer).chain(block)
    }

    /// The later hashes of a leaf move up or down.
    fn change(&self, groups: &mut Groups, entry: Entry, leaf: usize, place: usize) {
        let Some(&block) = self.blocks.get((entry.offset / ROOM_BYTES) as usize) else { return };
        let (start, Leaf { hashes, buffer, .. }) = (HEADER_BYTES + entry.offset % ROOM_BYTES, &self.leaves[leaf]);
        groups.log.change(block, start..start + entry.bytes());
        let [from, to] = [place, hashes.len().max(place + 1)].map(|count| count as u64 * HASH_BYTES);
        match *buffer {
            Some(buffer) => groups.log.change(buffer, HEADER_BYTES + from..HEADER_BYTES + to),
            None => groups.log.change(block, BLOCK.bytes().saturating_sub(to)..BLOCK.bytes()),
        }
        // The node has each leaf's largest hash.
        self.node.filter(|_| place + 1 >= hashes.len()).inspect(|&node| groups.log.change(node, 0..0));
    }

    /// New blocks go near `goal`.
    pub fn add(&mut self, groups: &mut Groups, mut entry: Entry, goal: u64) -> Result<Entry, Abort> {
        entry.offset = self.freed_offsets.pop().unwrap_or(self.end_bytes);
        self.end_bytes = self.end_bytes.max(entry.offset + entry.bytes());
        self.inline_bytes += 8 + entry.name_bytes;
        let whole_block = |groups: &mut Groups| {
            groups.allocate_buffer(goal).inspect(|&buffer| groups.log.change(buffer, 0..BLOCK.bytes()))
        };
        let is_inline = self.blocks.is_empty() && self.inline_bytes <= FORK_BYTES;
        while !is_inline && self.blocks.len() as u64 <= entry.offset / ROOM_BYTES {
            self.blocks.push(groups.allocate_buffer(goal)?);
        }
        let leaf = self.leaf_of(entry);
        let Leaf { hashes, buffer, .. } = &mut self.leaves[leaf];
        let place = hashes.partition_point(|&hash| hash <= entry.hash);
        hashes.insert(place, entry.hash);
        let hash_bytes = hashes.len() as u64 * HASH_BYTES;
        if buffer.is_none() && !is_inline && self.end_bytes + hash_bytes > ROOM_BYTES {
            *buffer = Some(
                groups
                    .allocate_buffer(goal)
                    .inspect(|&buffer| groups.log.change(buffer, 0..HEADER_BYTES + hash_bytes))?,
            );
        }
        self.change(groups, entry, leaf, place);
        if hash_bytes > ROOM_BYTES {
            let lower = &mut self.leaves[leaf];
            let hashes = lower.hashes.split_off(lower.hashes.len() / 2);
            let most = std::mem::replace(&mut lower.most, lower.hashes[lower.hashes.len() - 1]);
            let buffer =
                groups.allocate_buffer(goal).inspect(|&buffer| groups.log.change(buffer, 0..BLOCK.bytes() / 2))?;
            self.leaves.insert(leaf + 1, Leaf { most, hashes, buffer: Some(buffer) });
            self.node = Some(self.node.map_or_else(|| whole_block(groups), Ok)?);
        }
        Ok(entry)
    }

    pub fn remove(&mut self, groups: &mut Groups, entry: Entry) {
        self.freed_offsets.push(entry.offset);
        self.inline_bytes -= 8 + entry.name_bytes;
        let found = (self.leaf_of(entry)..self.leaves.len())
            .find_map(|leaf| Some((leaf, self.leaves[leaf].hashes.binary_search(&entry.hash).ok()?)));
        if let Some((leaf, place)) = found {
            self.leaves[leaf].hashes.remove(place);
            self.change(groups, entry, leaf, place);
        }
    }
}
