//! The cache of metadata blocks, and the reads that fill it.

use std::ops::Range;

use hashlink::LruCache;
use rustc_hash::{FxBuildHasher, FxHashMap};
use slab::Slab;
use smallvec::SmallVec;
use stacksim_core::{Chain, Context, Op};

use super::{
    disk::{Disk, Topic, request},
    effects::Need,
    journal::Journal,
};

/// Blocks that are neighbours both by number and where they lie.
struct Fetch {
    blocks: Range<u64>,
    jobs: SmallVec<[usize; 2]>,
}

pub(super) struct Buffers {
    recent: LruCache<u64, (), FxBuildHasher>,
    is_lazy: bool,
    fetches: Slab<Fetch>,
    fetch_of: FxHashMap<u64, usize>,
    pub hits: u64,
    pub misses: u64,
}

impl Buffers {
    pub fn new(capacity_blocks: u64, is_lazy: bool) -> Self {
        let recent = LruCache::with_hasher(capacity_blocks as usize, FxBuildHasher);
        Self { recent, is_lazy, fetches: Slab::new(), fetch_of: FxHashMap::default(), hits: 0, misses: 0 }
    }

    /// Dirty blocks stay in memory, however old.
    pub fn holds(&self, journal: &Journal, block: u64) -> bool {
        self.recent.contains_key(&block)
            || journal.holds(block)
            || !self.is_lazy && journal.logged.copies.contains_key(&block)
    }

    pub fn insert(&mut self, block: u64) {
        self.recent.insert(block, ());
    }

    pub fn remove(&mut self, block: u64) {
        self.recent.remove(&block);
    }

    pub fn clear(&mut self) {
        self.recent.clear();
    }

    /// Returns whether the block is there. If not, `job` comes back from [`Buffers::on_completion`].
    pub fn get(
        &mut self,
        ctx: &mut Context<'_>,
        disk: &Disk,
        journal: &Journal,
        need: &Need,
        job: usize,
        chain: Chain,
    ) -> bool {
        if self.recent.get(&need.block).is_some() || self.holds(journal, need.block) {
            self.hits += u64::from(ctx.counts(chain));
            return true;
        }
        self.misses += u64::from(ctx.counts(chain));
        if !self.fetch_of.contains_key(&need.block) {
            let chain = ctx.because(chain, disk.metadata_cause);
            self.fetch(ctx, disk, journal, need.window.clone(), chain);
        }
        self.fetches[self.fetch_of[&need.block]].jobs.push(job);
        false
    }

    fn fetch(&mut self, ctx: &mut Context<'_>, disk: &Disk, journal: &Journal, window: Range<u64>, chain: Chain) {
        let mut runs = SmallVec::<[(Range<u64>, Option<u64>); 2]>::new();
        for block in window.filter(|block| !self.holds(journal, *block) && !self.fetch_of.contains_key(block)) {
            let position = journal.logged.copies.get(&block).map(|copy| copy.position);
            match runs.last_mut() {
                Some((run, first)) if run.end == block && first.map(|first| first + block - run.start) == position => {
                    run.end += 1
                }
                _ => runs.push((block..block + 1, position)),
            }
        }
        for (blocks, position) in runs {
            let index = self.fetches.insert(Fetch { blocks: blocks.clone(), jobs: SmallVec::new() });
            self.fetch_of.extend(blocks.clone().map(|block| (block, index)));
            match position {
                Some(first) => {
                    disk.read_log(ctx, Some(first..first + blocks.end - blocks.start), chain, Topic::Fetch(index))
                }
                None => ctx.send(disk.port, request(Op::Read, &blocks, chain), Topic::Fetch(index).reply()),
            }
        }
    }

    /// Returns the jobs that now have their block.
    pub fn on_completion(&mut self, index: usize) -> SmallVec<[usize; 2]> {
        let fetch = self.fetches.remove(index);
        for block in fetch.blocks {
            self.fetch_of.remove(&block);
            self.insert(block);
        }
        fetch.jobs
    }
}
