//! A directory's blocks: one plain block, and once that overflows a tree indexed by the hashes of the names.

use std::collections::BTreeMap;

use super::{blocks::Blocks, effects::Effects};

/// A block, less its checksum.
const LEAF_BYTES: u32 = 4084;
/// The entries `.` and `..`.
const DOTS_BYTES: u32 = 24;
const INDEX_ENTRIES: u32 = 507;

/// A name in a directory.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Entry {
    pub hash: u32,
    bytes: u32,
}

impl Entry {
    pub fn new(name: &str) -> Self {
        let hash = name.bytes().fold(0, |hash, byte| stacksim_core::random::mix(hash ^ u64::from(byte)));
        Self { hash: hash as u32, bytes: 8 + (name.len().min(255) as u32).next_multiple_of(4) }
    }
}

/// A block, and the bytes or index entries in it.
#[derive(Clone, Copy)]
struct Node {
    block: u64,
    used: u32,
}

/// The blocks of one depth, by the first hash that each covers.
#[derive(Default)]
struct Level(BTreeMap<u32, Node>);

impl Level {
    fn node(&mut self, hash: u32) -> Option<&mut Node> {
        self.0.range_mut(..=hash).next_back().map(|entry| entry.1)
    }

    /// Moves the upper half of the node that covers `hash` to `block`. Hashes are even, so that is half of its range.
    fn split(&mut self, hash: u32, block: u64) {
        let next = hash.checked_add(1).and_then(|after| self.0.range(after..).next()).map_or(u32::MAX, |next| *next.0);
        let Some((&first, node)) = self.0.range_mut(..=hash).next_back() else { return };
        let moved = node.used / 2;
        node.used -= moved;
        self.0.insert(first.midpoint(next) + 1, Node { block, used: moved });
    }

    fn can_split(&self, hash: u32) -> bool {
        self.0.range(hash.saturating_sub(2)..=hash.saturating_add(2)).count() < 2
    }
}

#[derive(Default)]
struct Index {
    /// Empty while the root can point at every leaf.
    nodes: Level,
    leaves: Level,
}

pub(super) struct Directory {
    root: Node,
    index: Option<Box<Index>>,
    /// The flex group that its latest child went to.
    pub last_flex: u64,
}

impl Directory {
    pub fn new(block: u64, flex: u64) -> Self {
        Self { root: Node { block, used: DOTS_BYTES }, index: None, last_flex: flex }
    }

    /// The first, then the rest in the order of a listing.
    pub fn blocks(&self) -> impl Iterator<Item = u64> {
        let indexed = self.index.iter().flat_map(|index| index.nodes.0.values().chain(index.leaves.0.values()));
        [&self.root].into_iter().chain(indexed).map(|node| node.block)
    }

    /// Reads the way to the block that an entry belongs in.
    fn leaf(&mut self, effects: &mut Effects, entry: Entry) -> &mut Node {
        effects.read(self.root.block);
        let Some(index) = &mut self.index else { return &mut self.root };
        index.nodes.node(entry.hash).inspect(|node| effects.read(node.block));
        let leaf = index.leaves.node(entry.hash).expect("the first leaf begins at hash 0");
        effects.read(leaf.block);
        leaf
    }

    pub fn look_up(&mut self, effects: &mut Effects, entry: Entry) {
        self.leaf(effects, entry);
    }

    pub fn remove(&mut self, effects: &mut Effects, entry: Entry) {
        let leaf = self.leaf(effects, entry);
        leaf.used = leaf.used.saturating_sub(entry.bytes);
        effects.dirtied.push(leaf.block);
    }

    /// Returns nothing if the disk is full.
    pub fn add(&mut self, effects: &mut Effects, entry: Entry, blocks: &mut Blocks) -> Option<()> {
        if self.leaf(effects, entry).used + entry.bytes > LEAF_BYTES {
            self.split(effects, entry.hash, blocks)?;
        }
        let leaf = self.leaf(effects, entry);
        leaf.used += entry.bytes;
        effects.dirtied.push(leaf.block);
        Some(())
    }

    fn split(&mut self, effects: &mut Effects, hash: u32, blocks: &mut Blocks) -> Option<()> {
        let root = self.root;
        let index = self.index.get_or_insert_default();
        if index.leaves.0.is_empty() {
            index
                .leaves
                .0
                .insert(0, Node { block: blocks.allocate_one(effects, root.block)?, used: root.used - DOTS_BYTES });
        }
        if !index.leaves.can_split(hash) {
            return Some(());
        }
        if index.nodes.0.is_empty() && index.leaves.0.len() as u32 == INDEX_ENTRIES {
            index.nodes.0.insert(0, Node { block: blocks.allocate_one(effects, root.block)?, used: INDEX_ENTRIES });
        }
        if let Some(full) = index.nodes.node(hash).filter(|node| node.used >= INDEX_ENTRIES) {
            effects.dirtied.extend([root.block, full.block]);
            index.nodes.split(hash, blocks.allocate_one(effects, root.block)?);
        }
        effects.dirtied.extend(index.leaves.node(hash).map(|leaf| leaf.block));
        index.leaves.split(hash, blocks.allocate_one(effects, root.block)?);
        effects.dirtied.push(index.nodes.node(hash).map_or(root.block, |node| {
            node.used += 1;
            node.block
        }));
        Some(())
    }
}
