//! Blocks that have been used once, and those that have been used again, each in order of their last use.

use std::collections::BTreeSet;

use prefetch_index::prefetch_index;
use rustc_hash::FxHashMap;
use slab::Slab;
use smallvec::SmallVec;
use stacksim_core::ObjectId;

use super::Block;

/// The first two entries each join the ends of one list, and give it its number. The lists share one table, so that a
/// block is found with one lookup and changes list without another.
pub(super) const USED_ONCE: usize = 0;
pub(super) const USED_AGAIN: usize = 1;

/// HBase's shares for the two lists, and for families that are to stay in memory, of which there are none here.
const SHARES: [f64; 3] = [0.25, 0.5, 0.25];

/// Hears the size and the place of each block that goes.
pub(super) type OnGone<'a> = &'a mut dyn FnMut(u64, u64);

/// In place of the neighbours of a block that is lingering.
const UNLINKED: u32 = u32::MAX;

/// Hits change the order only when this many have gathered, or when the order matters. They then wait for memory together.
const GATHERED_USES: usize = 16;

struct Entry {
    key: (ObjectId, u64),
    /// Where it lies on a device.
    place: u64,
}

/// What a hit changes of an entry.
#[derive(Clone, Copy)]
#[repr(align(32))]
struct Link {
    bytes: u64,
    /// The round of its list in which it goes.
    last_round: u64,
    rounds: u32,
    list: u32,
    older: u32,
    newer: u32,
}

impl Link {
    fn new(bytes: u64, rounds: u32, list: u32) -> Self {
        Self { bytes, last_round: 0, rounds, list, older: list, newer: list }
    }
}

pub(super) struct TwoLists {
    held_bytes: [u64; 2],
    /// How often each list has been replaced.
    round: [u64; 2],
    /// The blocks that have reached a list's end with [rounds](Block::rounds) to go, by their last round.
    lingering: [BTreeSet<(u64, usize)>; 2],
    entries: Slab<Entry>,
    /// By the index of the entry.
    links: Vec<Link>,
    uses: SmallVec<[u32; GATHERED_USES]>,
    by_key: FxHashMap<(ObjectId, u64), usize>,
}

impl TwoLists {
    pub fn new() -> Self {
        let ends = |list| (list, Entry { key: (ObjectId::MISSING, 0), place: 0 });
        Self {
            held_bytes: [0; 2],
            round: [0; 2],
            lingering: Default::default(),
            entries: (0..2).map(ends).collect(),
            links: (0..2).map(|list| Link::new(0, 1, list)).collect(),
            uses: SmallVec::new(),
            by_key: FxHashMap::default(),
        }
    }

    pub fn all_bytes(&self) -> u64 {
        self.held_bytes.iter().sum()
    }

    /// Uses a block, and gives its entry if it is there.
    #[inline]
    pub fn touch(&mut self, block: &Block) -> Option<usize> {
        let &index = self.by_key.get(&(block.file, block.offset))?;
        if self.uses.len() == GATHERED_USES {
            self.apply_uses();
        }
        self.uses.push(index as u32);
        prefetch_index(&self.links, index);
        Some(index)
    }

    pub fn place_of(&self, entry: usize) -> u64 {
        self.entries[entry].place
    }

    fn apply_uses(&mut self) {
        for turn in 0..self.uses.len() {
            let index = self.uses[turn] as usize;
            self.unlink(index);
            self.link(index, USED_AGAIN);
        }
        self.uses.clear();
    }

    /// Adds a block that is not there.
    pub fn insert(&mut self, block: &Block, place: u64, list: usize) {
        let key = (block.file, block.offset);
        if list == USED_AGAIN {
            self.apply_uses();
        }
        let (index, link) = (self.entries.insert(Entry { key, place }), Link::new(block.cached_bytes, block.rounds, 0));
        self.links.resize(self.links.len().max(index + 1), link);
        self.links[index] = link;
        self.by_key.insert(key, index);
        self.link(index, list);
    }

    /// Moves the oldest of the blocks that have been used again to the other list, until at most `kept_bytes` are left.
    pub fn demote_beyond(&mut self, kept_bytes: u64) {
        self.apply_uses();
        while self.held_bytes[USED_AGAIN] > kept_bytes
            && let Some(index) = self.next_to_go(USED_AGAIN)
        {
            self.unlink(index);
            self.link(index, USED_ONCE);
        }
    }

    /// Frees at least `wanted_bytes` of a list, if it has them. Returns how much that was.
    pub fn free(&mut self, list: usize, wanted_bytes: u64, on_gone: OnGone<'_>) -> u64 {
        self.apply_uses();
        let before = self.held_bytes[list];
        while before - self.held_bytes[list] < wanted_bytes
            && let Some(index) = self.next_to_go(list)
        {
            on_gone(self.links[index].bytes, self.take(index));
        }
        before - self.held_bytes[list]
    }

    /// This is Young's GreedyDual, which is the order of last use as long as every block has one round.
    fn next_to_go(&mut self, list: usize) -> Option<usize> {
        loop {
            let oldest = self.links[list].newer as usize;
            let Link { last_round, rounds, .. } = self.links[oldest];
            let end_round = if oldest == list { u64::MAX } else { last_round + 1 - u64::from(rounds) };
            if let Some(&(round, index)) = self.lingering[list].first().filter(|first| first.0 <= end_round) {
                self.round[list] = round;
                return Some(index);
            } else if oldest == list {
                return None;
            }
            self.round[list] = end_round;
            if rounds == 1 {
                return Some(oldest);
            }
            self.join_neighbours(oldest);
            self.links[oldest].older = UNLINKED;
            self.lingering[list].insert((last_round, oldest));
        }
    }

    /// HBase's way: the lists that are above their shares of `whole_bytes` give equal parts, as far as they are.
    pub fn free_above_shares(&mut self, wanted_bytes: u64, whole_bytes: u64, on_gone: OnGone<'_>) -> u64 {
        self.free_in_turn(wanted_bytes, whole_bytes, true, on_gone)
    }

    /// Each list in turn, from the one that is least above its share, gives an equal part of what is still wanted.
    pub fn free_in_turn(
        &mut self,
        wanted_bytes: u64,
        whole_bytes: u64,
        spares_shares: bool,
        on_gone: OnGone<'_>,
    ) -> u64 {
        self.apply_uses();
        let excess =
            |list: usize| *self.held_bytes.get(list).unwrap_or(&0) as i64 - (whole_bytes as f64 * SHARES[list]) as i64;
        let (mut turns, mut freed_bytes) = ([0, 1, 2].map(|list| (excess(list), list)), 0);
        turns.sort_unstable();
        for (turn, (excess_bytes, list)) in (0..).zip(turns).filter(|turn| turn.1.1 <= USED_AGAIN) {
            let part_bytes = wanted_bytes.saturating_sub(freed_bytes) / (3 - turn);
            let most_bytes = if spares_shares { excess_bytes.max(0) as u64 } else { u64::MAX };
            freed_bytes += self.free(list, part_bytes.min(most_bytes), on_gone);
        }
        freed_bytes
    }

    /// Returns its place, if it was there.
    pub fn remove(&mut self, block: &Block) -> Option<u64> {
        self.apply_uses();
        self.by_key.get(&(block.file, block.offset)).copied().map(|index| self.take(index))
    }

    pub fn evict_files(&mut self, should_go: impl Fn(ObjectId) -> bool, on_gone: OnGone<'_>) {
        self.apply_uses();
        let blocks = self.entries.iter().skip(2);
        let leaving: Vec<_> = blocks.filter(|(_, entry)| should_go(entry.key.0)).map(|(index, _)| index).collect();
        leaving.into_iter().for_each(|index| on_gone(self.links[index].bytes, self.take(index)));
    }

    /// Returns its place.
    fn take(&mut self, index: usize) -> u64 {
        self.unlink(index);
        let entry = self.entries.remove(index);
        self.by_key.remove(&entry.key);
        entry.place
    }

    #[inline]
    fn unlink(&mut self, index: usize) {
        let Link { bytes, list, older, last_round, .. } = self.links[index];
        self.held_bytes[list as usize] -= bytes;
        if older == UNLINKED {
            self.lingering[list as usize].remove(&(last_round, index));
        } else {
            self.join_neighbours(index);
        }
    }

    #[inline]
    fn join_neighbours(&mut self, index: usize) {
        let Link { older, newer, .. } = self.links[index];
        self.links[older as usize].newer = newer;
        self.links[newer as usize].older = older;
    }

    #[inline]
    fn link(&mut self, index: usize, list: usize) {
        let older = std::mem::replace(&mut self.links[list].older, index as u32);
        self.links[older as usize].newer = index as u32;
        let link = &mut self.links[index];
        (link.list, link.older, link.newer) = (list as u32, older, list as u32);
        link.last_round = self.round[list] + u64::from(link.rounds);
        self.held_bytes[list] += link.bytes;
    }
}

#[cfg(test)]
mod tests {
    use super::{super::BlockKind, *};

    #[test]
    fn a_block_lasts_as_many_replacements_of_its_list_as_it_has_rounds() {
        let block = |offset, rounds| Block {
            file: ObjectId::ROOT,
            offset,
            stored_bytes: 1,
            cached_bytes: 1,
            kind: BlockKind::Meta,
            rounds,
        };
        let insertions_outlasted = |rounds| {
            let mut lists = TwoLists::new();
            lists.insert(&block(0, rounds), 7, USED_ONCE);
            (1..).find(|&offset| {
                let mut has_gone = false;
                lists.insert(&block(offset, 1), 0, USED_ONCE);
                lists.free(USED_ONCE, lists.all_bytes().saturating_sub(100), &mut |_, place| has_gone |= place == 7);
                has_gone
            })
        };
        // While it lingers, the list has room for 99 others.
        assert_eq!([1, 2, 10].map(insertions_outlasted), [Some(100), Some(200), Some(1000)]);
    }
}
