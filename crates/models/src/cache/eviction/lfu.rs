//! Least frequently used; of those, the least recently. Counts are forgotten on eviction.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use stacksim_core::config::{ConfigError, Policy};

use super::{
    Eviction, TierSetup,
    lists::{List, Nodes},
    per_page::{Page, PagePolicy, Room},
};

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub(super) struct LfuKeys {}

impl Policy<dyn Eviction> for LfuKeys {
    fn build(self, TierSetup { capacity_pages, .. }: TierSetup) -> Result<Box<dyn Eviction>, ConfigError> {
        Ok(Lfu::default().boxed(capacity_pages))
    }
}

#[derive(Default)]
struct Lfu {
    /// None is empty.
    by_uses: FxHashMap<u32, List>,
    held_pages: u64,
}

impl Lfu {
    fn remove(&mut self, nodes: &mut Nodes<Page>, node: u32) -> Page {
        let Entry::Occupied(mut list) = self.by_uses.entry(nodes[node].uses) else {
            unreachable!("a page is in its list")
        };
        let page = nodes.remove(list.get_mut(), node);
        if list.get().len == 0 {
            list.remove();
        }
        page
    }
}

impl PagePolicy for Lfu {
    fn hit(&mut self, room: &mut Room<'_>, node: u32) {
        // The node that was freed last is the next to be used, so the page keeps its own.
        let mut page = self.remove(room.nodes, node);
        page.uses = page.uses.saturating_add(1);
        room.nodes.push(self.by_uses.entry(page.uses).or_default(), page);
    }

    fn miss(&mut self, room: &mut Room<'_>, page: Page) -> u32 {
        if self.held_pages == room.capacity_pages {
            // The page of the last miss is still there, so each step was paid for by one of its hits.
            let list = (0..).find_map(|uses| self.by_uses.get(&uses)).expect("a full tier has pages");
            let rarest = self.remove(room.nodes, list.oldest);
            room.evict(rarest);
        } else {
            self.held_pages += 1;
        }
        room.nodes.push(self.by_uses.entry(0).or_default(), page)
    }

    fn forget(&mut self, nodes: &mut Nodes<Page>, node: u32) {
        self.remove(nodes, node);
        self.held_pages -= 1;
    }
}
