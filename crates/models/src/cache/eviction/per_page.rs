//! Lets a policy deal with one page at a time.

use super::{
    Directory, Eviction, Pages,
    lists::{END, Nodes},
};

/// A held page. `queue` and `uses` are the policy's own.
#[derive(Clone, Copy, Default)]
pub(super) struct Page {
    chunk: u32,
    place: u8,
    pub queue: u8,
    pub uses: u32,
}

impl Page {
    #[inline]
    pub fn in_queue(self, queue: usize) -> Self {
        Self { queue: queue as u8, ..self }
    }
}

/// What a policy works on. A page's word in the directory is the number of its node.
pub(super) struct Room<'a> {
    pub nodes: &'a mut Nodes<Page>,
    pub capacity_pages: u64,
    directory: &'a Directory,
    victims: &'a mut Vec<Pages>,
}

impl Room<'_> {
    #[inline]
    pub fn identity(&self, page: Page) -> (u64, u64) {
        self.directory.identity(page.chunk, page.place.into())
    }

    /// Gives up a page that has been removed from its list.
    #[inline]
    pub fn evict(&mut self, page: Page) {
        match self.victims.last_mut() {
            Some(last) if last.chunk == page.chunk => last.mask |= 1 << page.place,
            _ => self.victims.push(Pages { chunk: page.chunk, mask: 1 << page.place }),
        }
    }
}

pub(super) trait PagePolicy: Sized + 'static {
    fn hit(&mut self, room: &mut Room<'_>, node: u32);

    /// Makes room if there is none, and then adds `page`. Returns its node.
    fn miss(&mut self, room: &mut Room<'_>, page: Page) -> u32;

    fn forget(&mut self, nodes: &mut Nodes<Page>, node: u32);

    /// The oldest node of the list that most victims come from, if there is such a list.
    fn likely_victim(&self) -> u32 {
        END
    }

    fn boxed(self, capacity_pages: u64) -> Box<dyn Eviction> {
        Box::new(PerPage { policy: self, nodes: Nodes::default(), capacity_pages })
    }
}

struct PerPage<P> {
    policy: P,
    nodes: Nodes<Page>,
    capacity_pages: u64,
}

impl<P: PagePolicy> Eviction for PerPage<P> {
    fn touch(&mut self, pages: Pages, directory: &mut Directory) {
        for place in pages.places() {
            let (node, victims) = (directory.words(pages.chunk)[place], &mut Vec::new());
            self.policy.hit(
                &mut Room { nodes: &mut self.nodes, capacity_pages: self.capacity_pages, directory, victims },
                node,
            );
        }
    }

    fn insert(&mut self, pages: Pages, directory: &mut Directory, victims: &mut Vec<Pages>) {
        if self.capacity_pages == 0 {
            return victims.push(pages);
        }
        for place in pages.places() {
            let room = &mut Room { nodes: &mut self.nodes, capacity_pages: self.capacity_pages, directory, victims };
            directory.words(pages.chunk)[place] =
                self.policy.miss(room, Page { chunk: pages.chunk, place: place as u8, queue: 0, uses: 0 });
        }
    }

    fn remove(&mut self, pages: Pages, directory: &mut Directory) {
        pages.places().for_each(|place| self.policy.forget(&mut self.nodes, directory.words(pages.chunk)[place]));
    }

    fn prefetch(&self, [node, _]: [u32; 2]) {
        self.nodes.prefetch(node);
    }

    fn likely_victims(&self) -> Option<[u32; 6]> {
        let mut node = Some(self.policy.likely_victim()).filter(|&node| node != END)?;
        let chunks = std::array::from_fn(|_| {
            let chunk = self.nodes[node].chunk;
            node = self.nodes.newer(node);
            chunk
        });
        self.nodes.prefetch(node);
        Some(chunks)
    }
}
