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
struct Fifo(List);

impl PagePolicy for Fifo {
    fn hit(&mut self, _: &mut Room<'_>, _: u32) {}

    fn miss(&mut self, room: &mut Room<'_>, page: Page) -> u32 {
        if self.0.len == room.capacity_pages {
            let oldest = room.nodes.remove_oldest(&mut self.0);
            room.evict(oldest);
        }
        room.nodes.push(&mut self.0, page)
    }

    fn forget(&mut self, nodes: &mut Nodes<Page>, node: u32) {
        nodes.remove(&mut self.0, node);
    }
}
