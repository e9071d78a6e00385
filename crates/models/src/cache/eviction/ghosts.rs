//! Pages that are remembered though they are not held.

use hashbrown::HashTable;
use stacksim_core::random::mix;

use super::lists::{List, Nodes};

/// Oldest first. Beyond its limit, the oldest is forgotten.
pub(in crate::cache) struct Ghosts {
    /// Only the nodes, which hold the names: that is a quarter of a map's size.
    by_name: HashTable<u32>,
    nodes: Nodes<u64>,
    list: List,
    limit: u64,
}

/// Exact within one file or device. Two files' pages share a name once in 2^64 pairs.
#[inline]
fn name((object, page): (u64, u64)) -> u64 {
    mix(object).wrapping_add(page)
}

impl Ghosts {
    pub fn new(limit: u64) -> Self {
        Self { by_name: HashTable::new(), nodes: Nodes::default(), list: List::default(), limit }
    }

    pub fn count(&self) -> u64 {
        self.list.len
    }

    /// The same for an object, which counts by its size.
    #[inline]
    pub fn add_weighing(&mut self, identity: (u64, u64), weight: Option<u64>) {
        self.nodes.next_weight = weight;
        if weight <= Some(self.limit) {
            self.add(identity);
        }
    }

    /// Adds a page that is not there.
    #[inline]
    pub fn add(&mut self, identity: (u64, u64)) {
        let node = self.nodes.push(&mut self.list, name(identity));
        self.by_name.insert_unique(mix(name(identity)), node, |&node| mix(self.nodes[node]));
        while self.list.len > self.limit {
            self.forget_oldest();
        }
    }

    /// Says whether it was there.
    #[inline]
    pub fn take(&mut self, identity: (u64, u64)) -> bool {
        let found = self.by_name.find_entry(mix(name(identity)), |&node| self.nodes[node] == name(identity));
        found.map(|entry| self.nodes.remove(&mut self.list, entry.remove().0)).is_ok()
    }

    #[inline]
    pub fn forget_oldest(&mut self) {
        if self.list.len > 0 {
            let oldest = self.list.oldest;
            let name = self.nodes.remove(&mut self.list, oldest);
            self.by_name.find_entry(mix(name), |&node| node == oldest).expect("every node is listed").remove();
        }
    }
}
