//! Clock: the oldest page goes round again if it has been used since its last turn.

use stacksim_core::config::{ConfigError, Policy};

use super::{
    Eviction, TierSetup,
    lists::{List, Nodes},
    per_page::{Page, PagePolicy, Room},
};

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub(super) struct ClockKeys {}

impl Policy<dyn Eviction> for ClockKeys {
    fn build(self, TierSetup { capacity_pages, .. }: TierSetup) -> Result<Box<dyn Eviction>, ConfigError> {
        Ok(Clock::default().boxed(capacity_pages))
    }
}

#[derive(Default)]
struct Clock(List);

impl PagePolicy for Clock {
    fn hit(&mut self, room: &mut Room<'_>, node: u32) {
        room.nodes[node].uses = 1;
    }

    fn miss(&mut self, room: &mut Room<'_>, page: Page) -> u32 {
        while !room.fits_beside(self.0.len) {
            let oldest = self.0.oldest;
            if std::mem::take(&mut room.nodes[oldest].uses) > 0 {
                room.nodes.make_newest(&mut self.0, oldest);
            } else {
                let unused = room.nodes.remove(&mut self.0, oldest);
                room.evict(unused);
            }
        }
        room.nodes.push(&mut self.0, page)
    }

    fn forget(&mut self, nodes: &mut Nodes<Page>, node: u32) {
        nodes.remove(&mut self.0, node);
    }
}
