//! Least recently used, exact to the page, in a list of runs.

use prefetch_index::prefetch_index;
use stacksim_core::config::{ConfigError, Policy};

use super::{Directory, Eviction, ObjectEviction, Pages, TierSetup, fifo::Fifo, per_page::PagePolicy};

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub(super) struct LruKeys {}

impl Policy<dyn Eviction> for LruKeys {
    fn build(self, TierSetup { capacity_pages, .. }: TierSetup) -> Result<Box<dyn Eviction>, ConfigError> {
        let ends = Run { pages: Pages { chunk: u32::MAX, mask: 0 }, older: ENDS, newer: ENDS };
        Ok(Box::new(Lru { runs: vec![ends], vacant: Vec::new(), held_pages: 0, capacity_pages }))
    }
}

/// Pages of one chunk that were last used in ascending order, with no other page between them.
#[derive(Clone, Copy)]
struct Run {
    pages: Pages,
    older: u32,
    newer: u32,
}

/// The entry that joins the list's two ends: `older` leads to the newest run, `newer` to the oldest.
const ENDS: u32 = 0;

/// A page's word in the directory is the number of its run.
struct Lru {
    runs: Vec<Run>,
    vacant: Vec<u32>,
    held_pages: u64,
    capacity_pages: u64,
}

impl Lru {
    #[inline]
    fn append(&mut self, pages: Pages, directory: &mut Directory) {
        let mut newest = self.runs[ENDS as usize].older;
        let last = &mut self.runs[newest as usize].pages;
        if last.chunk == pages.chunk && last.mask >> pages.mask.trailing_zeros() == 0 {
            last.mask |= pages.mask;
        } else {
            let run = Run { pages, older: newest, newer: ENDS };
            newest = self.vacant.pop().unwrap_or_else(|| {
                self.runs.push(run);
                self.runs.len() as u32 - 1
            });
            self.runs[newest as usize] = run;
            self.runs[run.older as usize].newer = newest;
            self.runs[ENDS as usize].older = newest;
        }
        let words = directory.words(pages.chunk);
        pages.places().for_each(|place| words[place] = newest);
    }

    #[inline]
    fn detach(&mut self, pages: Pages, directory: &mut Directory) {
        let (words, mut rest) = (directory.words(pages.chunk), pages.mask);
        while rest != 0 {
            let run = words[rest.trailing_zeros() as usize];
            rest &= !self.take_from(run, pages.mask);
        }
    }

    /// Takes the pages of `mask` out of a run. Returns those that it had.
    #[inline]
    fn take_from(&mut self, run: u32, mask: u16) -> u16 {
        let Run { pages, older, newer } = self.runs[run as usize];
        self.runs[run as usize].pages.mask &= !mask;
        if pages.mask & !mask == 0 {
            self.runs[older as usize].newer = newer;
            self.runs[newer as usize].older = older;
            self.vacant.push(run);
        }
        pages.mask & mask
    }
}

impl Eviction for Lru {
    fn touch(&mut self, pages: Pages, directory: &mut Directory) {
        self.detach(pages, directory);
        self.append(pages, directory);
    }

    fn insert(&mut self, pages: Pages, directory: &mut Directory, victims: &mut Vec<Pages>) {
        self.append(pages, directory);
        self.held_pages += pages.count();
        while self.held_pages > self.capacity_pages {
            let oldest = self.runs[ENDS as usize].newer;
            let mut victim = self.runs[oldest as usize].pages;
            if let Some(first_kept) = victim.places().nth((self.held_pages - self.capacity_pages) as usize) {
                victim.mask &= (1 << first_kept) - 1;
            }
            self.take_from(oldest, victim.mask);
            self.held_pages -= victim.count();
            victims.push(victim);
        }
    }

    fn remove(&mut self, pages: Pages, directory: &mut Directory) {
        self.detach(pages, directory);
        self.held_pages -= pages.count();
    }

    fn for_objects(self: Box<Self>) -> Option<Box<dyn ObjectEviction>> {
        Fifo::renewing().boxed(self.capacity_pages).for_objects()
    }

    fn prefetch(&self, [later, sooner]: [u32; 2]) {
        let Run { older, newer, .. } = self.runs[sooner as usize];
        [later, older, newer].into_iter().for_each(|run| prefetch_index(&self.runs, run as usize));
    }

    fn likely_victims(&self) -> Option<[u32; 6]> {
        let mut run = &self.runs[ENDS as usize];
        let chunks = std::array::from_fn(|_| {
            run = &self.runs[run.newer as usize];
            run.pages.chunk
        });
        prefetch_index(&self.runs, run.newer as usize);
        (!chunks.contains(&u32::MAX)).then_some(chunks)
    }
}
