//! 2Q (Johnson and Shasha, 1994): a page enters the main LRU list only by returning soon after its eviction.

use stacksim_core::{
    Share,
    config::{ConfigError, Policy},
};

use super::{
    Eviction, Ghosts, TierSetup,
    lists::{END, List, Nodes},
    per_page::{Page, PagePolicy, Room},
};

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub(super) struct TwoQueuesKeys {
    first_share: Share,
    ghost_share: Share,
}

impl Default for TwoQueuesKeys {
    fn default() -> Self {
        Self { first_share: Share::new(0.25), ghost_share: Share::new(0.5) }
    }
}

impl Policy<dyn Eviction> for TwoQueuesKeys {
    fn build(self, TierSetup { capacity_pages, .. }: TierSetup) -> Result<Box<dyn Eviction>, ConfigError> {
        let first_pages = self.first_share.of(capacity_pages).min(capacity_pages.saturating_sub(1));
        let ghosts = Ghosts::new(self.ghost_share.of(capacity_pages));
        Ok(TwoQueues { lists: Default::default(), ghosts, first_pages }.boxed(capacity_pages))
    }
}

const FIRST: usize = 0;
const MAIN: usize = 1;

struct TwoQueues {
    lists: [List; 2],
    ghosts: Ghosts,
    first_pages: u64,
}

impl TwoQueues {
    fn evict(&mut self, room: &mut Room<'_>, from: usize) {
        if from == FIRST {
            room.remember(&mut self.ghosts, self.lists[FIRST].oldest);
        }
        let oldest = room.nodes.remove_oldest(&mut self.lists[from]);
        room.evict(oldest);
    }
}

impl PagePolicy for TwoQueues {
    fn hit(&mut self, room: &mut Room<'_>, node: u32) {
        if usize::from(room.nodes[node].queue) == MAIN {
            room.nodes.make_newest(&mut self.lists[MAIN], node);
        }
    }

    fn miss(&mut self, room: &mut Room<'_>, page: Page) -> u32 {
        let queue = if self.ghosts.take(room.identity(page)) { MAIN } else { FIRST };
        if room.weight() > self.first_pages.min(room.capacity_pages - self.first_pages).max(1) {
            return END;
        }
        while !room.fits_beside(self.lists[FIRST].len + self.lists[MAIN].len) {
            self.evict(room, if self.lists[FIRST].len > self.first_pages { FIRST } else { MAIN });
        }
        while queue == MAIN && !room.fits_beside(self.lists[MAIN].len + self.first_pages) {
            self.evict(room, MAIN);
        }
        room.nodes.push(&mut self.lists[queue], page.in_queue(queue))
    }

    fn forget(&mut self, nodes: &mut Nodes<Page>, node: u32) {
        nodes.remove(&mut self.lists[usize::from(nodes[node].queue)], node);
    }
}
