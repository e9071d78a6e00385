//! Pages that are remembered though they are not held.

use rustc_hash::FxHashMap;
use stacksim_core::random::mix;

use super::lists::{List, Nodes};

/// Oldest first. Beyond its limit, the oldest is forgotten.
pub(in crate::cache) struct Ghosts {
    by_name: FxHashMap<u64, u32>,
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
        Self { by_name: FxHashMap::default(), nodes: Nodes::default(), list: List::default(), limit }
    }

    pub fn count(&self) -> u64 {
        self.list.len
    }

    /// Adds a page that is not there.
    #[inline]
    pub fn add(&mut self, identity: (u64, u64)) {
        self.by_name.insert(name(identity), self.nodes.push(&mut self.list, name(identity)));
        if self.list.len > self.limit {
            self.forget_oldest();
        }
    }

    /// Says whether it was there.
    #[inline]
    pub fn take(&mut self, identity: (u64, u64)) -> bool {
        self.by_name.remove(&name(identity)).map(|node| self.nodes.remove(&mut self.list, node)).is_some()
    }

    #[inline]
    pub fn forget_oldest(&mut self) {
        if self.list.len > 0 {
            self.by_name.remove(&self.nodes.remove_oldest(&mut self.list));
        }
    }
}
