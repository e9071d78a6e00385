//! The simple way to write an eviction policy, which serves for pages and for objects.

use rustc_hash::FxHashMap;
use stacksim_core::random::mix;

use super::{
    Eviction,
    lists::{END, List, Nodes},
    per_page::{Page, PagePolicy, Room},
};

/// Orders the items of one cache by their keys. A size is in the unit of the capacity: 1 for a page, or an object's bytes.
pub trait KeyEviction: Sized + 'static {
    /// Whether a cache of objects inserts a newcomer before it makes room, so that the newcomer can be a victim too.
    const WEIGHS_NEWCOMERS: bool = false;

    /// An item that the cache holds has been used.
    fn hit(&mut self, key: u64, size: u64);

    /// An item has come in, after room was made for it.
    fn insert(&mut self, key: u64, size: u64);

    /// Chooses an item that the cache holds, and forgets it.
    fn evict(&mut self) -> u64;

    /// An item leaves for another reason than eviction.
    fn remove(&mut self, key: u64);

    /// [`KeyEviction::evict`] has returned a key that the cache does not hold.
    fn on_stranger(&mut self, key: u64) -> ! {
        panic!("the eviction policy chose {key}, which the cache does not hold")
    }

    /// What a policy's `build` returns, for a tier of [that capacity](super::TierSetup::capacity_pages).
    fn into_eviction(self, capacity: u64) -> Box<dyn Eviction> {
        ByKey { policy: self, held: List::default(), nodes: FxHashMap::default(), keys: Vec::new() }.boxed(capacity)
    }
}

struct ByKey<P> {
    policy: P,
    held: List,
    nodes: FxHashMap<u64, u32>,
    /// By node.
    keys: Vec<u64>,
}

impl<P: KeyEviction> PagePolicy for ByKey<P> {
    fn hit(&mut self, room: &mut Room<'_>, node: u32) {
        self.policy.hit(self.keys[node as usize], room.nodes.weight(node));
    }

    fn miss(&mut self, room: &mut Room<'_>, page: Page) -> u32 {
        // A device's pages keep their numbers, and a file's stay in a row.
        let (object, number) = room.identity(page);
        let key = if object == 0 { number } else { mix(object).wrapping_add(number) };
        let inserts_first = P::WEIGHS_NEWCOMERS && room.nodes.next_weight.is_some();
        if inserts_first {
            self.policy.insert(key, room.weight());
        }
        while !room.fits_beside(self.held.len) {
            let chosen = self.policy.evict();
            if inserts_first && chosen == key {
                return END;
            }
            let Some(node) = self.nodes.remove(&chosen) else { self.policy.on_stranger(chosen) };
            let victim = room.nodes.remove(&mut self.held, node);
            room.evict(victim);
        }
        let node = room.nodes.push(&mut self.held, page);
        self.keys.resize(self.keys.len().max(node as usize + 1), 0);
        self.keys[node as usize] = key;
        self.nodes.insert(key, node);
        if !inserts_first {
            self.policy.insert(key, room.weight());
        }
        node
    }

    fn forget(&mut self, nodes: &mut Nodes<Page>, node: u32) {
        nodes.remove(&mut self.held, node);
        self.nodes.remove(&self.keys[node as usize]);
        self.policy.remove(self.keys[node as usize]);
    }
}
