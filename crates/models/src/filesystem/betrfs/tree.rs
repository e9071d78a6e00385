//! A tree whose inner nodes buffer messages, and pass them down in batches.

use std::{collections::BTreeMap, ops::Range, rc::Rc};

use stacksim_core::Abort;

use super::{
    BetrFs,
    images::{Image, Images},
};

/// A path, and a number within it.
pub(super) type Key = (Rc<str>, u64);

#[derive(Clone, Copy)]
pub(super) struct Message {
    /// What it takes in a buffer.
    pub bytes: u64,
    /// What its key takes in a leaf once it has been applied; 0 removes the key.
    pub stored_bytes: u64,
}

#[derive(Clone, Copy)]
struct Limits {
    bytes: u64,
    children: usize,
}

struct Node {
    entries: BTreeMap<Key, Message>,
    bytes: u64,
    /// By the least key that each may hold. A leaf has none.
    children: BTreeMap<Key, Node>,
    image: Image,
}

pub(super) struct Tree {
    root: Node,
    limits: Limits,
}

fn least_key() -> Key {
    ("".into(), 0)
}

impl Node {
    fn new(images: &mut Images, entries: BTreeMap<Key, Message>, children: BTreeMap<Key, Node>) -> Self {
        let bytes = entries.values().map(|message| message.bytes).sum();
        Self { entries, bytes, children, image: images.dirty(bytes) }
    }

    fn is_leaf(&self) -> bool {
        self.children.is_empty()
    }

    fn add(&mut self, images: &mut Images, messages: impl IntoIterator<Item = (Key, Message)>) {
        images.load(&self.image);
        for (key, Message { bytes, stored_bytes }) in messages {
            let old_bytes = self.entries.remove(&key).map_or(0, |old| old.bytes);
            // Messages for one key merge, into no more than its whole value.
            let bytes = if self.is_leaf() { stored_bytes } else { (old_bytes + bytes).min(stored_bytes.max(bytes)) };
            if !self.is_leaf() || bytes > 0 {
                self.entries.insert(key, Message { bytes, stored_bytes });
            }
            self.bytes = self.bytes - old_bytes + bytes;
        }
        self.image = images.dirty(self.bytes);
    }

    /// The children that may hold some of `keys`.
    fn children_of(&self, keys: &Range<Key>) -> impl Iterator<Item = (&Key, &Node)> {
        let first = self.children.range(..=&keys.start).next_back().map_or(&keys.start, |child| child.0);
        self.children.range(first.clone()..keys.end.clone())
    }

    fn buffered_for(&self, pivot: &Key) -> impl Iterator<Item = (&Key, &Message)> {
        let next = self.children.range(pivot..).nth(1).map(|child| child.0);
        self.entries.range(pivot..).take_while(move |entry| next.is_none_or(|next| entry.0 < next))
    }

    /// Passes messages down until it is small enough, and all those for `forced` down to the leaves.
    fn drain(&mut self, images: &mut Images, limits: Limits, forced: Option<&Range<Key>>) {
        for pivot in
            Vec::from_iter(forced.into_iter().flat_map(|keys| self.children_of(keys)).map(|child| child.0.clone()))
        {
            self.flush(images, limits, &pivot, forced);
        }
        while self.bytes > limits.bytes
            && let Some(fullest) = self
                .children
                .keys()
                .max_by_key(|pivot| self.buffered_for(pivot).map(|entry| entry.1.bytes).sum::<u64>())
        {
            self.flush(images, limits, &fullest.clone(), None);
        }
    }

    fn flush(&mut self, images: &mut Images, limits: Limits, pivot: &Key, forced: Option<&Range<Key>>) {
        let batch = Vec::from_iter(self.buffered_for(pivot).map(|(key, &message)| (key.clone(), message)));
        let Some(mut child) = self.children.remove(pivot) else { return };
        if !batch.is_empty() {
            images.load(&self.image);
            batch.iter().for_each(|(key, _)| self.bytes -= self.entries.remove(key).map_or(0, |message| message.bytes));
            self.image = images.dirty(self.bytes);
            child.add(images, batch);
        }
        if !child.is_leaf() {
            child.drain(images, limits, forced);
        }
        self.children.extend(child.split(images, limits));
        let is_needless = child.is_leaf() && child.entries.is_empty() && self.children.range(..pivot).next().is_some();
        if !is_needless {
            self.children.insert(pivot.clone(), child);
        }
    }

    /// If it is too large, cuts it into even parts. Returns those after the first.
    fn split(&mut self, images: &mut Images, limits: Limits) -> Vec<(Key, Node)> {
        let pivots: Vec<_> = if self.is_leaf() {
            let part_bytes = self.bytes.div_ceil(self.bytes.div_ceil(limits.bytes).max(1)).max(1);
            let parts = self.entries.iter().scan(0, |before, (key, message)| {
                Some((key, std::mem::replace(before, *before + message.bytes) / part_bytes))
            });
            let parts = Vec::from_iter(parts.take_while(|_| self.bytes > limits.bytes));
            parts.windows(2).filter(|pair| pair[0].1 != pair[1].1).map(|pair| pair[1].0.clone()).collect()
        } else {
            let part_children = self.children.len().div_ceil(self.children.len().div_ceil(limits.children));
            self.children.keys().step_by(part_children).skip(1).cloned().collect()
        };
        let mut siblings = Vec::new();
        for pivot in pivots.into_iter().rev() {
            let sibling = Self::new(images, self.entries.split_off(&pivot), self.children.split_off(&pivot));
            self.bytes -= sibling.bytes;
            self.image = images.dirty(self.bytes);
            siblings.push((pivot, sibling));
        }
        siblings
    }

    /// Calls `visit` with each node that may hold some of `keys`, from the top.
    fn walk<'a>(&'a self, keys: &Range<Key>, visit: &mut impl FnMut(&'a Node)) {
        visit(self);
        self.children_of(keys).for_each(|(_, child)| child.walk(keys, visit));
    }
}

impl Tree {
    pub fn new(config: &BetrFs, images: &mut Images) -> Self {
        let leaf = Node::new(images, BTreeMap::new(), BTreeMap::new());
        let root = Node::new(images, BTreeMap::new(), [(least_key(), leaf)].into());
        Self { root, limits: Limits { bytes: config.node_size.0, children: config.fanout as usize } }
    }

    pub fn put(&mut self, images: &mut Images, key: Key, message: Message) -> Result<(), Abort> {
        self.root.add(images, [(key, message)]);
        self.drain(images, None);
        images.tidy()
    }

    /// Applies the messages for `keys` to their leaves.
    pub fn push_down(&mut self, images: &mut Images, keys: &Range<Key>) {
        self.drain(images, Some(keys));
    }

    fn drain(&mut self, images: &mut Images, forced: Option<&Range<Key>>) {
        self.root.drain(images, self.limits, forced);
        while self.root.children.len() > self.limits.children {
            let siblings = self.root.split(images, self.limits).into_iter().collect();
            let old_root = std::mem::replace(&mut self.root, Node::new(images, BTreeMap::new(), siblings));
            self.root.children.insert(least_key(), old_root);
        }
    }

    /// Loads the way to `keys`, and the leaves that hold any.
    pub fn read(&self, images: &mut Images, keys: &Range<Key>) {
        self.root.walk(keys, &mut |node| {
            if !node.is_leaf() || node.entries.range(keys.clone()).next().is_some() {
                images.load(&node.image);
            }
        });
    }

    /// Each leaf that holds some of `keys`, with the numbers of its first to its last of them.
    pub fn leaves(&self, keys: &Range<Key>) -> Vec<(Range<u64>, Image)> {
        let mut leaves = Vec::new();
        self.root.walk(keys, &mut |node| {
            let held = || node.entries.range(keys.clone()).map(|(key, _)| key.1);
            if let (true, Some(first), Some(last)) = (node.is_leaf(), held().next(), held().next_back()) {
                leaves.push((first..last + 1, node.image.clone()));
            }
        });
        leaves
    }

    pub fn height(&self) -> usize {
        std::iter::successors(Some(&self.root), |node| node.children.values().next()).count()
    }
}
