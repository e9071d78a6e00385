//! SIEVE (Zhang et al., 2024): a hand moves from old to new, and the pages that it spares stay where they are.

use stacksim_core::config::{ConfigError, Policy};

use super::{
    Eviction, TierSetup,
    lists::{END, List, Nodes},
    per_page::{Page, PagePolicy, Room},
};

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub(super) struct SieveKeys {}

impl Policy<dyn Eviction> for SieveKeys {
    fn build(self, TierSetup { capacity_pages, .. }: TierSetup) -> Result<Box<dyn Eviction>, ConfigError> {
        Ok(Sieve::default().boxed(capacity_pages))
    }
}

#[derive(Default)]
struct Sieve {
    list: List,
    hand: u32,
}

impl PagePolicy for Sieve {
    fn hit(&mut self, room: &mut Room<'_>, node: u32) {
        room.nodes[node].uses = 1;
    }

    fn miss(&mut self, room: &mut Room<'_>, page: Page) -> u32 {
        while !room.fits_beside(self.list.len) {
            let node = if self.hand == END { self.list.oldest } else { self.hand };
            self.hand = room.nodes.newer(node);
            if std::mem::take(&mut room.nodes[node].uses) == 0 {
                let unused = room.nodes.remove(&mut self.list, node);
                room.evict(unused);
            }
        }
        room.nodes.push(&mut self.list, page)
    }

    fn forget(&mut self, nodes: &mut Nodes<Page>, node: u32) {
        if self.hand == node {
            self.hand = nodes.newer(node);
        }
        nodes.remove(&mut self.list, node);
    }
}
