//! Doubly linked lists whose nodes share one array.

use std::ops::{Index, IndexMut};

use prefetch_index::prefetch_index;

/// The node beyond both ends of every list.
pub(super) const END: u32 = 0;

#[derive(Clone, Copy, Default)]
pub(super) struct List {
    pub oldest: u32,
    pub newest: u32,
    /// The sum of its nodes' weights.
    pub len: u64,
}

#[derive(Clone, Copy, Default)]
struct Node<T> {
    item: T,
    older: u32,
    newer: u32,
}

pub(super) struct Nodes<T> {
    nodes: Vec<Node<T>>,
    vacant: Vec<u32>,
    /// By node. Without any, each weighs 1.
    weights: Vec<u64>,
    /// What the next new node weighs, if they differ.
    pub next_weight: Option<u64>,
}

impl<T: Copy + Default> Default for Nodes<T> {
    fn default() -> Self {
        Self { nodes: vec![Node::default()], vacant: Vec::new(), weights: Vec::new(), next_weight: None }
    }
}

impl<T: Copy + Default> Nodes<T> {
    /// Adds `item` as the newest of `list`.
    #[inline]
    pub fn push(&mut self, list: &mut List, item: T) -> u32 {
        let node = self.vacant.pop().unwrap_or_else(|| {
            self.nodes.push(Node::default());
            self.nodes.len() as u32 - 1
        });
        self[node] = item;
        if let Some(weight) = self.next_weight {
            self.weights.resize(self.nodes.len(), 0);
            self.weights[node as usize] = weight;
        }
        self.link(list, node);
        node
    }

    #[inline]
    pub fn remove(&mut self, list: &mut List, node: u32) -> T {
        self.unlink(list, node);
        self.vacant.push(node);
        self[node]
    }

    #[inline]
    pub fn remove_oldest(&mut self, list: &mut List) -> T {
        self.remove(list, list.oldest)
    }

    #[inline]
    pub fn make_newest(&mut self, list: &mut List, node: u32) {
        self.unlink(list, node);
        self.link(list, node);
    }

    #[inline]
    pub fn link(&mut self, list: &mut List, node: u32) {
        (self.nodes[node as usize].older, self.nodes[node as usize].newer) = (list.newest, END);
        *(if list.newest == END { &mut list.oldest } else { &mut self.nodes[list.newest as usize].newer }) = node;
        (list.newest, list.len) = (node, list.len + self.weight(node));
    }

    #[inline]
    pub fn unlink(&mut self, list: &mut List, node: u32) {
        let Node { older, newer, .. } = self.nodes[node as usize];
        *(if older == END { &mut list.oldest } else { &mut self.nodes[older as usize].newer }) = newer;
        *(if newer == END { &mut list.newest } else { &mut self.nodes[newer as usize].older }) = older;
        list.len -= self.weight(node);
    }

    #[inline]
    pub fn weight(&self, node: u32) -> u64 {
        self.weights.get(node as usize).copied().unwrap_or(1)
    }

    #[inline]
    pub fn newer(&self, node: u32) -> u32 {
        self.nodes[node as usize].newer
    }

    #[inline]
    pub fn prefetch(&self, node: u32) {
        prefetch_index(&self.nodes, node as usize);
    }
}

impl<T> Index<u32> for Nodes<T> {
    type Output = T;

    #[inline]
    fn index(&self, node: u32) -> &T {
        &self.nodes[node as usize].item
    }
}

impl<T> IndexMut<u32> for Nodes<T> {
    #[inline]
    fn index_mut(&mut self, node: u32) -> &mut T {
        &mut self.nodes[node as usize].item
    }
}
