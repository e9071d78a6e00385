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

/// The rarest page nearly always has fewer uses than this.
const FEW_USES: u32 = 16;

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
        while !room.fits_beside(self.held_pages) {
            let least = (0..FEW_USES)
                .find(|uses| self.by_uses.contains_key(uses))
                .or_else(|| self.by_uses.keys().copied().min());
            let node = self.by_uses[&least.expect("a full tier has pages")].oldest;
            let rarest = room.nodes[node];
            self.forget(room.nodes, node);
            room.evict(rarest);
        }
        self.held_pages += room.weight();
        room.nodes.push(self.by_uses.entry(0).or_default(), page)
    }

    fn forget(&mut self, nodes: &mut Nodes<Page>, node: u32) {
        self.remove(nodes, node);
        self.held_pages -= nodes.weight(node);
    }
}
