//! How many files use each block of the device.

use std::ops::Range;

use rangemap::RangeMap;

use crate::{filesystem::space::Space, shared::overlap};

/// For each shared block, its users besides the first.
#[derive(Default)]
pub(super) struct Sharing(RangeMap<u64, u32>);

impl Sharing {
    pub fn is_shared(&self, blocks: &Range<u64>) -> bool {
        self.0.overlaps(blocks)
    }

    fn counts(&self, blocks: &Range<u64>) -> Vec<(Range<u64>, u32)> {
        let shared = self.0.overlapping(blocks).map(|(shared, &others)| (overlap(shared, blocks), others));
        shared.chain(self.0.gaps(blocks).map(|unshared| (unshared, 0))).collect()
    }

    pub fn add_user(&mut self, blocks: &Range<u64>) {
        self.counts(blocks).into_iter().for_each(|(part, others)| self.0.insert(part, others + 1));
    }

    /// Frees those of `blocks` that have no other user.
    pub fn remove_user(&mut self, blocks: &Range<u64>, space: &mut Space) {
        for (part, others) in self.counts(blocks) {
            match others {
                0 => space.give_back(part),
                1 => self.0.remove(part),
                _ => self.0.insert(part, others - 1),
            }
        }
    }

    /// Returns the blocks that `used` holds, unless it holds some more or less often than they are counted.
    pub fn audit(&self, used: impl Iterator<Item = Range<u64>>) -> Result<Vec<Range<u64>>, String> {
        let mut users = Self::default();
        used.for_each(|blocks| users.add_user(&blocks));
        let shared = users.0.iter().filter(|entry| *entry.1 > 1).map(|(blocks, count)| (blocks.clone(), count - 1));
        if RangeMap::from_iter(shared) != self.0 {
            return Err("the counts of shared blocks are wrong".into());
        }
        Ok(users.0.into_iter().map(|entry| entry.0).collect())
    }
}
