//! Makes new runs from old ones.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, binary_heap::PeekMut},
};

use super::{Cell, Kind, Preloaded, Run, Totals, is_sampled};
use crate::database::lsm::{Keeping, keeping::Sieve};

impl Run {
    /// `runs` go from oldest to newest.
    pub fn merge(runs: &[&Self], keeping: Keeping) -> Self {
        let halvings = runs.iter().map(|run| run.halvings).max().unwrap_or(0);
        let preloaded = runs.iter().filter_map(|run| run.preloaded.clone()).reduce(Preloaded::joined);
        let preloaded = preloaded.filter(|_| keeping.expiry.is_none());
        let mut cursors: Vec<_> =
            runs.iter().map(|run| run.sample.iter().filter(|cell| is_sampled(cell.key, halvings)).peekable()).collect();
        let mut seen_and_kept = vec![(Totals::default(), Totals::default()); runs.len()];
        let mut sieve = Sieve::new(keeping, runs.iter().map(|run| run.sample.len()).sum());
        let mut heads: BinaryHeap<_> =
            cursors.iter_mut().enumerate().filter_map(|(age, at)| Some((Reverse(at.peek()?.key), age))).collect();
        while let Some(&(Reverse(key), age)) = heads.peek() {
            let (cell, (seen, kept)) = (*cursors[age].next().expect("it has a head"), &mut seen_and_kept[age]);
            match (heads.peek_mut(), cursors[age].peek()) {
                (Some(mut head), Some(next)) => head.0 = Reverse(next.key),
                (head, _) => _ = head.map(PeekMut::pop),
            }
            (*seen, *kept) = (*seen + Totals::of(&cell), *kept + sieve.offer(cell));
            if let Some(rows) = preloaded.as_ref().filter(|_| heads.peek().is_none_or(|next| next.0.0 != key)) {
                *kept = *kept + sieve.end_over(key, rows, runs[age].preloaded.is_some());
            }
        }
        sieve.kept.shrink_to_fit();
        // Each input keeps the share that its sample keeps. Subtracting scaled-up losses would let errors pile up.
        let survivors = runs.iter().zip(seen_and_kept).map(|(run, (seen, kept))| run.written.in_proportion(kept, seen));
        let written = survivors.fold(Totals::default(), |sum, totals| sum + totals);
        let first = runs.iter().map(|run| *run.keys.start()).min().unwrap_or(0);
        let last = runs.iter().map(|run| *run.keys.end()).max().unwrap_or(0);
        Self::new(sieve.kept, halvings, written, first..=last).over(preloaded)
    }

    /// Changes each sampled cell, and the totals with them.
    pub fn rewrite(&mut self, change: impl FnMut(&mut Cell)) {
        let before = Totals::sum(&self.sample);
        self.sample.iter_mut().for_each(change);
        self.written = self.written.in_proportion(Totals::sum(&self.sample), before);
    }

    /// If it has nothing but preloaded rows, the same rows as cells, in a sample that has been halved this often.
    pub fn spelled_out(&self, halvings: u32, cell_of: impl Fn(u64) -> Cell) -> Option<Self> {
        let rows = self.preloaded.as_ref().filter(|_| self.sample.is_empty())?;
        let sample = Vec::from_iter(rows.keys_from(0).filter(|&key| is_sampled(key, halvings)).map(cell_of));
        let written = if halvings == 0 { Totals::sum(&sample) } else { self.untouched };
        Some(Self::new(sample, halvings, written, self.keys.clone()))
    }

    /// Deals its cells out to `count` runs. Preloaded rows stay in the first.
    pub fn dealt_out(self, count: usize, part_of: impl Fn(&Cell) -> usize) -> Vec<Self> {
        let (mut samples, all) = (vec![Vec::<Cell>::new(); count], Totals::sum(&self.sample));
        for cells in self.sample.chunk_by(|a, b| a.key == b.key) {
            cells.iter().for_each(|cell| samples[if cell.kind == Kind::Gap { 0 } else { part_of(cell) }].push(*cell));
            let (key, has_left) = (cells[0].key, samples[0].last().is_none_or(|last| last.key != cells[0].key));
            if has_left && self.preloaded.as_ref().is_some_and(|rows| rows.holds(key)) {
                samples[0].push(Cell::new(key, 0, Kind::Gap, 0));
            }
        }
        let part = |(index, sample): (usize, Vec<Cell>)| {
            let has_all = index + 1 == count || all.cells > 0;
            let written =
                if has_all { self.written.in_proportion(Totals::sum(&sample), all) } else { Totals::default() };
            Self::new(sample, self.halvings, written, self.keys.clone())
                .over(self.preloaded.clone().filter(|_| index == 0))
        };
        samples.into_iter().enumerate().map(part).collect()
    }
}
