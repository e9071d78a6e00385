//! A database's own caches of file blocks.

mod buckets;
mod lists;

pub(crate) use buckets::{BucketCache, Lookup};
use lists::{TwoLists, USED_AGAIN, USED_ONCE};
use stacksim_core::{
    Context, ObjectId,
    config::{ConfigError, PolicyChoice, Site},
};

use crate::cache::{BlockTier, Eviction};

/// A policy for pages counts a block of the usual size as this many.
const PAGES_PER_BLOCK: u64 = 4;

/// HBase's hbase.lru.blockcache.acceptable.factor and min.factor.
const FULL_SHARE: f64 = 0.99;
const FREED_TO_SHARE: f64 = 0.95;

/// RocksDB's high_pri_pool_ratio.
const HIGH_PRIORITY_SHARE: f64 = 0.5;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum BlockKind {
    Data,
    /// Of an index or a filter.
    Meta,
    /// A value in a file of its own, which no cache keeps.
    Blob,
}

/// The unit in which a sorted file is read.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Block {
    pub file: ObjectId,
    pub offset: u64,
    pub stored_bytes: u64,
    /// Its size once it is decompressed.
    pub cached_bytes: u64,
    pub kind: BlockKind,
    /// How many times its list must be replaced before it goes unused. It is 1 but in a miniature. There a filter or an
    /// index is smaller where it would be one of fewer, so it must last as many times longer to be found as often.
    pub rounds: u32,
}

/// How a store's own cache makes room. Either way, blocks used once cannot push out all of those used again.
#[derive(Clone, Copy)]
pub(crate) enum Freeing {
    /// Its LRUCache. Filters and indexes start among the blocks that have been used again, and the oldest of those join
    /// the others before they go.
    AsRocksDb,
    /// Many blocks at once, from the lists that are above their shares.
    AsHBase,
}

#[expect(clippy::large_enum_variant, reason = "the large one is the usual one")]
enum Contents {
    Lists(TwoLists, Freeing),
    ByPolicy(Box<BlockTier>),
}

pub(crate) struct BlockCache {
    contents: Contents,
    capacity_bytes: u64,
    inserted_bytes: u64,
}

impl BlockCache {
    /// One for each of `count` servers. Without a `policy` they are the store's own.
    pub fn several(
        site: &mut Site<'_>,
        (policy, freeing): (Option<&PolicyChoice<dyn Eviction>>, Freeing),
        [capacity_bytes, block_bytes]: [u64; 2],
        count: u32,
    ) -> Result<Vec<Self>, ConfigError> {
        let cache = |contents| Self { contents, capacity_bytes, inserted_bytes: 0 };
        let Some(policy) = policy else {
            return Ok((0..count).map(|_| cache(Contents::Lists(TwoLists::new(), freeing))).collect());
        };
        let sizes = [capacity_bytes, block_bytes / PAGES_PER_BLOCK];
        let tiers = BlockTier::several(site, ("block_cache_policy", policy), sizes, count)?;
        Ok(tiers.into_iter().map(|tier| cache(Contents::ByPolicy(Box::new(tier)))).collect())
    }

    pub fn held_bytes(&self) -> u64 {
        match &self.contents {
            Contents::Lists(lists, _) => lists.all_bytes(),
            Contents::ByPolicy(tier) => tier.held_bytes(),
        }
    }

    pub fn turnovers(&self) -> f64 {
        if self.capacity_bytes == 0 { 0.0 } else { self.inserted_bytes as f64 / self.capacity_bytes as f64 }
    }

    /// Uses the block, and says whether it was there.
    #[inline]
    pub fn touch(&mut self, ctx: &mut Context<'_>, block: &Block) -> bool {
        match &mut self.contents {
            Contents::Lists(lists, _) => lists.touch(block).is_some(),
            Contents::ByPolicy(tier) => tier.touch(ctx, block.file.into(), block.offset, block.cached_bytes),
        }
    }

    /// Adds a block that is not there.
    pub fn insert(&mut self, block: &Block) {
        self.inserted_bytes += block.cached_bytes;
        let (lists, freeing) = match &mut self.contents {
            Contents::Lists(lists, freeing) => (lists, *freeing),
            Contents::ByPolicy(tier) => return tier.insert(block.file.into(), block.offset, block.cached_bytes),
        };
        let has_priority = matches!((freeing, block.kind), (Freeing::AsRocksDb, BlockKind::Meta));
        lists.insert(block, 0, if has_priority { USED_AGAIN } else { USED_ONCE });
        let share_bytes = |share: f64| (self.capacity_bytes as f64 * share) as u64;
        match freeing {
            Freeing::AsRocksDb => {
                lists.demote_beyond(share_bytes(HIGH_PRIORITY_SHARE));
                lists.free(USED_ONCE, lists.all_bytes().saturating_sub(self.capacity_bytes), &mut |_, _| {});
            }
            Freeing::AsHBase if lists.all_bytes() > share_bytes(FULL_SHARE) => {
                let kept_bytes = share_bytes(FREED_TO_SHARE);
                lists.free_above_shares(lists.all_bytes() - kept_bytes, kept_bytes, &mut |_, _| {});
            }
            Freeing::AsHBase => {}
        }
    }

    pub fn remove(&mut self, block: &Block) {
        match &mut self.contents {
            Contents::Lists(lists, _) => _ = lists.remove(block),
            Contents::ByPolicy(tier) => tier.remove(block.file.into(), block.offset, block.cached_bytes),
        }
    }

    pub fn evict_files(&mut self, should_go: impl Fn(ObjectId) -> bool) {
        match &mut self.contents {
            Contents::Lists(lists, _) => lists.evict_files(should_go, &mut |_, _| {}),
            Contents::ByPolicy(tier) => tier.evict_files(|file| should_go(file.into())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of ten places, five are for filters and indexes. A sixth filter leaves the first among the data blocks.
    #[test]
    fn rocksdb_keeps_filters_from_a_scan_while_they_fit_in_half_of_its_cache() {
        let block =
            |offset, kind| Block { file: ObjectId::ROOT, offset, stored_bytes: 1, cached_bytes: 1, kind, rounds: 1 };
        let contents = Contents::Lists(TwoLists::new(), Freeing::AsRocksDb);
        let mut cache = BlockCache { contents, capacity_bytes: 10, inserted_bytes: 0 };
        (0..6).for_each(|offset| cache.insert(&block(offset, BlockKind::Meta)));
        (6..100).for_each(|offset| cache.insert(&block(offset, BlockKind::Data)));
        let Contents::Lists(mut lists, _) = cache.contents else { unreachable!() };
        let held = (0..100).filter(|&offset| lists.touch(&block(offset, BlockKind::Data)).is_some());
        assert_eq!(Vec::from_iter(held), [1, 2, 3, 4, 5, 95, 96, 97, 98, 99]);
    }
}
