//! Collects the block with the fewest valid pages.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use stacksim_core::config::{ConfigError, Policy};

use super::{Candidate, VictimChoice};

/// About one candidate in this many is kept in order.
const SHORTLIST_ONE_IN: usize = 32;

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub(super) struct GreedyKeys {}

impl Policy<dyn VictimChoice> for GreedyKeys {
    fn build(self, _: u32) -> Result<Box<dyn VictimChoice>, ConfigError> {
        Ok(Box::new(Greedy::default()))
    }
}

/// Every overwrite changes a candidate, and most are far from being chosen. So only the emptiest are sorted.
#[derive(Default)]
struct Greedy {
    all: FxHashMap<u32, Candidate>,
    /// Those that come before `bound`.
    shortlist: BTreeSet<Candidate>,
    bound: Candidate,
}

impl Greedy {
    fn draw_shortlist(&mut self, length: usize) {
        let mut all: Vec<_> = self.all.values().copied().collect();
        self.bound = match all.len() > length {
            true => *all.select_nth_unstable(length).1,
            false => Candidate { valid_pages: u32::MAX, ..Candidate::default() },
        };
        self.shortlist = all.into_iter().take(length).collect();
    }
}

impl VictimChoice for Greedy {
    fn moves_cold_data(&self) -> bool {
        false
    }

    fn insert(&mut self, candidate: Candidate) {
        self.all.insert(candidate.block, candidate);
        if candidate < self.bound {
            self.shortlist.insert(candidate);
        }
    }

    fn remove(&mut self, candidate: Candidate) {
        self.all.remove(&candidate.block);
        self.shortlist.remove(&candidate);
    }

    fn update(&mut self, old: Candidate, new: Candidate) {
        if old < self.bound {
            self.shortlist.remove(&old);
        }
        self.insert(new);
    }

    fn choose(&mut self, _: u64) -> Option<u32> {
        let length = self.all.len() / SHORTLIST_ONE_IN + 4;
        if !(1..=2 * length).contains(&self.shortlist.len()) {
            self.draw_shortlist(length);
        }
        self.shortlist.first().map(|candidate| candidate.block)
    }
}

#[cfg(test)]
mod tests {
    use stacksim_core::random::mix;

    use super::*;

    #[test]
    fn it_chooses_as_a_search_of_all_blocks_does() {
        let mut all =
            Vec::from_iter((0..300).map(|block| Candidate { valid_pages: 64, filled_at: block.into(), block }));
        let mut greedy = Greedy::default();
        all.iter().for_each(|&candidate| greedy.insert(candidate));
        for step in 300..50_000 {
            let changed = &mut all[mix(step) as usize % 300];
            let old = *changed;
            changed.valid_pages = changed.valid_pages.saturating_sub(1);
            greedy.update(old, *changed);
            if step % 40 == 0 {
                let emptiest = all.iter_mut().min().unwrap();
                assert_eq!(greedy.choose(step), Some(emptiest.block));
                greedy.remove(*emptiest);
                (emptiest.valid_pages, emptiest.filled_at) = (64, step);
                greedy.insert(*emptiest);
            }
        }
    }
}
