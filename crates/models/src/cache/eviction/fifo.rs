//! First in, first out.

use stacksim_core::config::{ConfigError, Policy};

use super::{
    Eviction, TierSetup,
    lists::{List, Nodes},
    per_page::{Page, PagePolicy, Room},
};

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub(super) struct FifoKeys {}

impl Policy<dyn Eviction> for FifoKeys {
    fn build(self, TierSetup { capacity_pages, .. }: TierSetup) -> Result<Box<dyn Eviction>, ConfigError> {
        Ok(Fifo::default().boxed(capacity_pages))
    }
}

#[derive(Default)]
pub(super) struct Fifo {
    list: List,
    /// With this it is LRU.
    renews_on_hit: bool,
}

impl Fifo {
    pub fn renewing() -> Self {
        Self { renews_on_hit: true, ..Self::default() }
    }
}

impl PagePolicy for Fifo {
    fn hit(&mut self, room: &mut Room<'_>, node: u32) {
        if self.renews_on_hit {
            room.nodes.make_newest(&mut self.list, node);
        }
    }

    fn miss(&mut self, room: &mut Room<'_>, page: Page) -> u32 {
        while !room.fits_beside(self.list.len) {
            let oldest = room.nodes.remove_oldest(&mut self.list);
            room.evict(oldest);
        }
        room.nodes.push(&mut self.list, page)
    }

    fn forget(&mut self, nodes: &mut Nodes<Page>, node: u32) {
        nodes.remove(&mut self.list, node);
    }
}
