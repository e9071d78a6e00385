//! One file's dirty pages, as runs that each have the chain of their last write.

use std::ops::Range;

use rangemap::RangeMap;
use stacksim_core::Chain;

use crate::shared::{length, overlap};

#[derive(Default)]
pub(super) struct Extents {
    earlier: RangeMap<u64, Chain>,
    /// It is kept out of the tree, so that an append needs no search. Without it, there are no others.
    last: Option<(Range<u64>, Chain)>,
}

impl Extents {
    pub fn is_empty(&self) -> bool {
        self.last.is_none()
    }

    pub fn end(&self) -> Option<u64> {
        self.last.as_ref().map(|last| last.0.end)
    }

    /// In ascending order.
    pub fn overlapping(&self, pages: Range<u64>) -> impl Iterator<Item = (&Range<u64>, &Chain)> {
        let last = self.last.as_ref().filter(|last| !overlap(&last.0, &pages).is_empty());
        let earlier = (!self.earlier.is_empty()).then(|| self.earlier.overlapping(pages));
        earlier.into_iter().flatten().chain(last.map(|last| (&last.0, &last.1)))
    }

    pub fn overlaps(&self, pages: &Range<u64>) -> bool {
        self.overlapping(pages.clone()).next().is_some()
    }

    pub fn count_within(&self, pages: &Range<u64>) -> u64 {
        self.overlapping(pages.clone()).map(|(dirty, _)| length(&overlap(dirty, pages))).sum()
    }

    /// Returns how many of the pages are new.
    #[inline]
    pub fn insert(&mut self, pages: Range<u64>, chain: Chain) -> u64 {
        if let Some((last, _)) =
            self.last.as_mut().filter(|(last, owner)| *owner == chain && (last.start..=last.end).contains(&pages.start))
        {
            let added = pages.end.saturating_sub(last.end);
            last.end += added;
            return added;
        }
        let added = length(&pages) - self.count_within(&pages);
        if self.is_empty() {
            self.last = Some((pages, chain));
        } else {
            self.edit(pages, |all, pages| all.insert(pages, chain));
        }
        added
    }

    pub fn remove(&mut self, pages: Range<u64>) {
        match &mut self.last {
            Some((last, _)) if self.earlier.is_empty() && pages.start <= last.start => {
                last.start = last.start.max(pages.end);
                self.last.take_if(|last| last.0.is_empty());
            }
            _ => self.edit(pages, RangeMap::remove),
        }
    }

    /// Makes a change to `pages` in the tree, with the last run in it if that can be affected.
    fn edit(&mut self, pages: Range<u64>, change: impl FnOnce(&mut RangeMap<u64, Chain>, Range<u64>)) {
        self.earlier.extend(self.last.take_if(|last| pages.end >= last.0.start));
        change(&mut self.earlier, pages);
        if self.last.is_none() {
            self.last = self.earlier.last_range_value().map(|(last, &chain)| (last.clone(), chain));
            self.last.iter().for_each(|last| self.earlier.remove(last.0.clone()));
        }
    }
}

#[cfg(test)]
mod tests {
    use stacksim_core::random::mix;

    use super::*;

    #[test]
    fn it_agrees_with_a_plain_tree() {
        let (mut fast, mut plain) = (Extents::default(), RangeMap::new());
        for bits in (0..20_000).map(mix) {
            let pages = bits % 24..bits % 24 + 1 + (bits >> 8) % 12;
            if (bits >> 16).is_multiple_of(2) {
                fast.remove(pages.clone());
                plain.remove(pages);
            } else {
                let chain = Chain::USER.in_phase((bits >> 24).is_multiple_of(3));
                assert_eq!(fast.insert(pages.clone(), chain), plain.gaps(&pages).map(|gap| length(&gap)).sum::<u64>());
                plain.insert(pages, chain);
            }
            assert!(fast.overlapping(0..u64::MAX).eq(plain.iter()) && fast.is_empty() == plain.is_empty());
        }
    }
}
