//! S3-FIFO (Yang et al., 2023): a small queue weeds out the pages that are not used again soon.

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
pub(super) struct S3FifoKeys {
    small_share: Share,
    ghost_share: Share,
}

impl Default for S3FifoKeys {
    fn default() -> Self {
        Self { small_share: Share::new(0.1), ghost_share: Share::new(0.9) }
    }
}

impl Policy<dyn Eviction> for S3FifoKeys {
    fn build(self, TierSetup { capacity_pages, .. }: TierSetup) -> Result<Box<dyn Eviction>, ConfigError> {
        let small_pages = self.small_share.of(capacity_pages).max(1).min(capacity_pages);
        let ghosts = Ghosts::new(self.ghost_share.of(capacity_pages));
        Ok(S3Fifo { lists: Default::default(), ghosts, small_pages, has_evicted: false }.boxed(capacity_pages))
    }
}

const SMALL: usize = 0;
const MAIN: usize = 1;
const PROMOTING_USES: u32 = 2;
const MAX_USES: u32 = 3;

struct S3Fifo {
    lists: [List; 2],
    ghosts: Ghosts,
    small_pages: u64,
    has_evicted: bool,
}

impl S3Fifo {
    fn evict_from_small(&mut self, room: &mut Room<'_>) {
        while self.lists[SMALL].len > 0 {
            let (node, page) = (self.lists[SMALL].oldest, room.nodes[self.lists[SMALL].oldest]);
            if page.uses < PROMOTING_USES {
                room.remember(&mut self.ghosts, node);
                room.nodes.remove(&mut self.lists[SMALL], node);
                return room.evict(page);
            }
            (room.nodes[node].queue, room.nodes[node].uses) = (MAIN as u8, 0);
            room.nodes.unlink(&mut self.lists[SMALL], node);
            room.nodes.link(&mut self.lists[MAIN], node);
        }
    }

    fn evict_from_main(&mut self, room: &mut Room<'_>) {
        let main = &mut self.lists[MAIN];
        while room.nodes[main.oldest].uses > 0 {
            room.nodes[main.oldest].uses -= 1;
            room.nodes.make_newest(main, main.oldest);
        }
        let unused = room.nodes.remove_oldest(main);
        room.evict(unused);
    }
}

impl PagePolicy for S3Fifo {
    fn hit(&mut self, room: &mut Room<'_>, node: u32) {
        room.nodes[node].uses = MAX_USES.min(room.nodes[node].uses + 1);
    }

    fn miss(&mut self, room: &mut Room<'_>, page: Page) -> u32 {
        let has_returned = self.ghosts.take(room.identity(page));
        if room.weight() > self.small_pages {
            return END;
        }
        while !room.fits_beside(self.lists[SMALL].len + self.lists[MAIN].len) {
            self.has_evicted = true;
            if self.lists[MAIN].len > room.capacity_pages - self.small_pages || self.lists[SMALL].len == 0 {
                self.evict_from_main(room);
            } else {
                self.evict_from_small(room);
            }
        }
        let is_warming_up = !self.has_evicted && self.lists[SMALL].len >= self.small_pages;
        let queue = if has_returned || is_warming_up { MAIN } else { SMALL };
        room.nodes.push(&mut self.lists[queue], page.in_queue(queue))
    }

    fn likely_victim(&self) -> u32 {
        self.lists[SMALL].oldest
    }

    fn forget(&mut self, nodes: &mut Nodes<Page>, node: u32) {
        nodes.remove(&mut self.lists[usize::from(nodes[node].queue)], node);
    }
}
