//! Lets a policy deal with one page at a time, or with one object, whose node then weighs its bytes.

use super::{
    Directory, Eviction, Ghosts, ObjectEviction, Pages,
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
    names: Names<'a>,
    victims: &'a mut Vec<Pages>,
}

#[derive(Clone, Copy)]
enum Names<'a> {
    Pages(&'a Directory),
    /// An object's page has its slot as the chunk.
    Objects(&'a dyn Fn(u32) -> u64),
}

impl Room<'_> {
    /// That of the page that is coming in.
    #[inline]
    pub fn weight(&self) -> u64 {
        self.nodes.next_weight.unwrap_or(1)
    }

    /// Whether that page fits beside so many.
    #[inline]
    pub fn fits_beside(&self, held: u64) -> bool {
        held + self.weight() <= self.capacity_pages
    }

    /// Has `ghosts` remember a page that is still held.
    #[inline]
    pub fn remember(&self, ghosts: &mut Ghosts, node: u32) {
        ghosts.add_weighing(self.identity(self.nodes[node]), self.nodes.next_weight.map(|_| self.nodes.weight(node)));
    }

    #[inline]
    pub fn identity(&self, page: Page) -> (u64, u64) {
        match self.names {
            Names::Pages(directory) => directory.identity(page.chunk, page.place.into()),
            Names::Objects(key_of) => (0, key_of(page.chunk)),
        }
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

    /// Makes room if there is none, and then adds `page`. Returns its node, or `END` for an object that it turns away.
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
                &mut Room {
                    nodes: &mut self.nodes,
                    capacity_pages: self.capacity_pages,
                    names: Names::Pages(directory),
                    victims,
                },
                node,
            );
        }
    }

    fn insert(&mut self, pages: Pages, directory: &mut Directory, victims: &mut Vec<Pages>) {
        if self.capacity_pages == 0 {
            return victims.push(pages);
        }
        for place in pages.places() {
            let room = &mut Room {
                nodes: &mut self.nodes,
                capacity_pages: self.capacity_pages,
                names: Names::Pages(directory),
                victims,
            };
            let node = self.policy.miss(room, Page { chunk: pages.chunk, place: place as u8, queue: 0, uses: 0 });
            directory.words(pages.chunk)[place] = node;
        }
    }

    fn remove(&mut self, pages: Pages, directory: &mut Directory) {
        pages.places().for_each(|place| self.policy.forget(&mut self.nodes, directory.words(pages.chunk)[place]));
    }

    fn for_objects(self: Box<Self>) -> Option<Box<dyn ObjectEviction>> {
        Some(self)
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

impl<P: PagePolicy> ObjectEviction for PerPage<P> {
    fn touch(&mut self, word: u32, key_of: &dyn Fn(u32) -> u64) {
        self.nodes.next_weight = Some(self.nodes.weight(word));
        let (names, victims) = (Names::Objects(key_of), &mut Vec::new());
        self.policy
            .hit(&mut Room { nodes: &mut self.nodes, capacity_pages: self.capacity_pages, names, victims }, word);
    }

    fn insert(&mut self, slot: u32, bytes: u64, key_of: &dyn Fn(u32) -> u64, victims: &mut Vec<Pages>) -> Option<u32> {
        self.nodes.next_weight = Some(bytes);
        let room = &mut Room {
            nodes: &mut self.nodes,
            capacity_pages: self.capacity_pages,
            names: Names::Objects(key_of),
            victims,
        };
        room.fits_beside(0)
            .then(|| self.policy.miss(room, Page { chunk: slot, ..Page::default() }))
            .filter(|&node| node != END)
    }

    fn remove(&mut self, word: u32) {
        self.policy.forget(&mut self.nodes, word);
    }
}
