//! Belady's optimum: evicts the page whose next use is furthest off.

use std::collections::BTreeSet;

use stacksim_core::config::{ConfigError, Policy};

use super::{
    Eviction, Foresight, TierSetup,
    lists::{List, Nodes},
    per_page::{Page, PagePolicy, Room},
};

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub(super) struct BeladyKeys {}

impl Policy<dyn Eviction> for BeladyKeys {
    fn build(self, TierSetup { capacity_pages, foresight }: TierSetup) -> Result<Box<dyn Eviction>, ConfigError> {
        Ok(Belady { list: List::default(), by_next_use: BTreeSet::new(), foresight }.boxed(capacity_pages))
    }
}

/// A page's `uses` is the number of its next access.
struct Belady {
    list: List,
    by_next_use: BTreeSet<(u32, u32)>,
    foresight: Foresight,
}

impl Belady {
    fn schedule(&mut self, room: &mut Room<'_>, node: u32) {
        room.nodes[node].uses = self.foresight.next_use(room.identity(room.nodes[node]));
        self.by_next_use.insert((room.nodes[node].uses, node));
    }
}

impl PagePolicy for Belady {
    fn hit(&mut self, room: &mut Room<'_>, node: u32) {
        self.by_next_use.remove(&(room.nodes[node].uses, node));
        self.schedule(room, node);
    }

    fn miss(&mut self, room: &mut Room<'_>, page: Page) -> u32 {
        while !room.fits_beside(self.list.len)
            && let Some((_, node)) = self.by_next_use.pop_last()
        {
            let furthest = room.nodes.remove(&mut self.list, node);
            room.evict(furthest);
        }
        let node = room.nodes.push(&mut self.list, page);
        self.schedule(room, node);
        node
    }

    fn forget(&mut self, nodes: &mut Nodes<Page>, node: u32) {
        self.by_next_use.remove(&(nodes.remove(&mut self.list, node).uses, node));
    }
}
