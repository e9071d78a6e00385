//! The newest cells, which are in memory only.

use rustc_hash::FxHashSet;

use super::{
    Cell, Keeping, Run, Totals,
    cells::{Odds, is_sampled},
    keeping::Sieve,
};

#[derive(Default)]
pub(crate) struct Memtable {
    /// Of one key, later cells are newer. Appending waits for memory far less than a table of keys would.
    sample: Vec<Cell>,
    /// The keys of the first `indexed` of those. It is brought up to date only for a lookup.
    index: FxHashSet<u64>,
    indexed: usize,
    halvings: u32,
    /// Everything inserted, overwritten or not.
    inserted: Totals,
    has_dropped_any: bool,
    first_and_last_key: Option<(u64, u64)>,
    odds: Odds,
}

impl Memtable {
    #[inline]
    pub fn insert(&mut self, cell: Cell) {
        self.inserted = self.inserted + Totals::of(&cell);
        let (first, last) = self.first_and_last_key.unwrap_or((cell.key, cell.key));
        self.first_and_last_key = Some((first.min(cell.key), last.max(cell.key)));
        if is_sampled(cell.key, self.halvings) {
            self.sample.push(cell);
        }
    }

    /// Whether it has a value or a tombstone for `key`.
    pub fn holds(&mut self, key: u64, salt: u64) -> bool {
        if !is_sampled(key, self.halvings) {
            return self.odds.guess(key, salt);
        }
        self.index.extend(self.sample[self.indexed..].iter().map(|cell| cell.key));
        self.indexed = self.sample.len();
        let is_found = self.index.contains(&key);
        self.odds.note(is_found);
        is_found
    }

    pub fn tracked_keys(&self) -> usize {
        self.sample.len()
    }

    /// Takes the cells that are kept, in order.
    fn sift(&mut self, keeping: Keeping) -> Vec<Cell> {
        let mut cells = std::mem::take(&mut self.sample);
        cells.reverse();
        cells.sort_by_key(|cell| cell.key);
        let mut sieve = Sieve::new(keeping, cells.len());
        cells.iter().for_each(|&cell| _ = sieve.offer(cell));
        self.has_dropped_any |= sieve.kept.len() < cells.len();
        sieve.kept.shrink_to_fit();
        sieve.kept
    }

    /// Drops what a flush would, and then halves the sample until it has at most `limit` cells.
    pub fn thin_to(&mut self, limit: usize, keeping: Keeping) {
        if self.sample.len() <= limit {
            return;
        }
        self.sample = self.sift(keeping);
        self.sample.reverse();
        (self.index, self.indexed) = Default::default();
        while self.sample.len() > limit {
            self.halvings += 1;
            self.sample.retain(|cell| is_sampled(cell.key, self.halvings));
            self.sample.shrink_to_fit();
        }
    }

    pub fn into_run(mut self, keeping: Keeping) -> Run {
        let cells = self.sift(keeping);
        let (totals, (first, last)) = (self.distinct(Totals::sum(&cells)), self.first_and_last_key.unwrap_or((0, 0)));
        Run::new(cells, self.halvings, totals, first..=last)
    }

    /// What is kept is scaled up, and not what is dropped: a few hot keys, in the sample or out of it, make most of that.
    fn distinct(&self, sample: Totals) -> Totals {
        let scaled = Totals { cells: sample.cells << self.halvings, bytes: sample.bytes << self.halvings };
        let deviation = ((self.inserted.cells << self.halvings) as f64).sqrt();
        let looks_unique = !self.has_dropped_any && scaled.cells as f64 + 4.0 * deviation >= self.inserted.cells as f64;
        if looks_unique || scaled.cells > self.inserted.cells { self.inserted } else { scaled }
    }
}
