//! ARC (Megiddo and Modha, 2003): two LRU lists, whose ghosts show which deserves more room.

use stacksim_core::config::{ConfigError, Policy};

use super::{
    Eviction, Ghosts, TierSetup,
    lists::{List, Nodes},
    per_page::{Page, PagePolicy, Room},
};

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub(super) struct ArcKeys {}

impl Policy<dyn Eviction> for ArcKeys {
    fn build(self, TierSetup { capacity_pages, .. }: TierSetup) -> Result<Box<dyn Eviction>, ConfigError> {
        let ghosts = [(); 2].map(|()| Ghosts::new(u64::MAX));
        Ok(Arc { lists: Default::default(), ghosts, target_pages: 0.0 }.boxed(capacity_pages))
    }
}

const USED_ONCE: usize = 0;
const USED_AGAIN: usize = 1;

struct Arc {
    lists: [List; 2],
    ghosts: [Ghosts; 2],
    /// For the pages used once.
    target_pages: f64,
}

impl Arc {
    fn is_full(&self, room: &Room<'_>) -> bool {
        !room.fits_beside(self.lists[USED_ONCE].len + self.lists[USED_AGAIN].len)
    }

    fn replace(&mut self, room: &mut Room<'_>, yields_at_target: bool) {
        let (once, again) = (self.lists[USED_ONCE].len as f64, self.lists[USED_AGAIN].len);
        let is_over_target = once > self.target_pages || yields_at_target && once == self.target_pages;
        let from = if once > 0.0 && is_over_target || again == 0 { USED_ONCE } else { USED_AGAIN };
        room.remember(&mut self.ghosts[from], self.lists[from].oldest);
        let oldest = room.nodes.remove_oldest(&mut self.lists[from]);
        room.evict(oldest);
    }

    fn make_room_for_stranger(&mut self, room: &mut Room<'_>) {
        let once = self.lists[USED_ONCE].len + self.ghosts[USED_ONCE].count();
        if !room.fits_beside(once) && self.ghosts[USED_ONCE].count() == 0 {
            let oldest = room.nodes.remove_oldest(&mut self.lists[USED_ONCE]);
            return room.evict(oldest);
        } else if !room.fits_beside(once) {
            self.ghosts[USED_ONCE].forget_oldest();
        } else if once + self.lists[USED_AGAIN].len + self.ghosts[USED_AGAIN].count() >= 2 * room.capacity_pages {
            self.ghosts[USED_AGAIN].forget_oldest();
        }
        self.replace(room, false);
    }
}

impl PagePolicy for Arc {
    fn hit(&mut self, room: &mut Room<'_>, node: u32) {
        let list = std::mem::replace(&mut room.nodes[node].queue, USED_AGAIN as u8);
        room.nodes.unlink(&mut self.lists[usize::from(list)], node);
        room.nodes.link(&mut self.lists[USED_AGAIN], node);
    }

    fn miss(&mut self, room: &mut Room<'_>, page: Page) -> u32 {
        let (identity, once, again) =
            (room.identity(page), self.ghosts[USED_ONCE].count() as f64, self.ghosts[USED_AGAIN].count() as f64);
        let Some(ghost) = self.ghosts.iter_mut().position(|ghosts| ghosts.take(identity)) else {
            while self.is_full(room) {
                self.make_room_for_stranger(room);
            }
            return room.nodes.push(&mut self.lists[USED_ONCE], page);
        };
        let step = if ghost == USED_ONCE { (again / once).max(1.0) } else { -(once / again).max(1.0) };
        self.target_pages = (self.target_pages + step).clamp(0.0, room.capacity_pages as f64);
        while self.is_full(room) {
            self.replace(room, ghost == USED_AGAIN);
        }
        room.nodes.push(&mut self.lists[USED_AGAIN], page.in_queue(USED_AGAIN))
    }

    fn forget(&mut self, nodes: &mut Nodes<Page>, node: u32) {
        nodes.remove(&mut self.lists[usize::from(nodes[node].queue)], node);
    }
}
