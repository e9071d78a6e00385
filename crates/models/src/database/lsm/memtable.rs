//! The newest cells, which are in memory only.

use rustc_hash::FxHashMap;

use super::{
    Cell, Kind, Run, Totals,
    cells::{Odds, is_sampled},
};

const MOST_ARRIVING: usize = 16;

#[derive(Default)]
pub(crate) struct Memtable {
    sample: FxHashMap<u64, (u32, Kind)>,
    /// Sampled cells on their way into `sample`. Added together, they wait for memory together.
    arriving: Vec<Cell>,
    halvings: u32,
    /// Everything inserted, overwritten or not.
    inserted: Totals,
    has_seen_overwrite: bool,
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
            self.arriving.push(cell);
            if self.arriving.len() == MOST_ARRIVING {
                self.add_arriving();
            }
        }
    }

    fn add_arriving(&mut self) {
        for cell in self.arriving.drain(..) {
            let older = self.sample.insert(cell.key, (cell.bytes, cell.kind));
            self.has_seen_overwrite |= older.is_some();
            if let Some((bytes, kind)) = older.filter(|_| cell.kind == Kind::Patch) {
                let joined = cell.over(Cell { bytes, kind, ..cell });
                self.sample.insert(cell.key, (joined.bytes, joined.kind));
            }
        }
    }

    /// Whether it has a value or a tombstone for `key`.
    pub fn holds(&mut self, key: u64, salt: u64) -> bool {
        if !is_sampled(key, self.halvings) {
            return self.odds.guess(key, salt);
        }
        self.add_arriving();
        let is_found = self.sample.contains_key(&key);
        self.odds.note(is_found);
        is_found
    }

    pub fn tracked_keys(&self) -> usize {
        self.sample.len()
    }

    /// Halves the sample until it has at most `limit` keys.
    pub fn thin_to(&mut self, limit: usize) {
        self.add_arriving();
        while self.sample.len() > limit {
            self.halvings += 1;
            self.sample.retain(|&key, _| is_sampled(key, self.halvings));
            self.sample.shrink_to_fit();
        }
    }

    /// The newest cell of each key, in order.
    pub fn into_run(mut self) -> Run {
        self.add_arriving();
        let mut cells: Vec<_> = self.sample.iter().map(|(&key, &(bytes, kind))| Cell { key, bytes, kind }).collect();
        cells.sort_unstable_by_key(|cell| cell.key);
        let (totals, (first, last)) = (self.distinct(Totals::sum(&cells)), self.first_and_last_key.unwrap_or((0, 0)));
        Run::new(cells, self.halvings, totals, first..=last)
    }

    /// Distinct keys are scaled up, and not overwrites: a few hot keys, in the sample or out of it, make most of those.
    fn distinct(&self, sample: Totals) -> Totals {
        let scaled = Totals { cells: sample.cells << self.halvings, bytes: sample.bytes << self.halvings };
        let deviation = ((self.inserted.cells << self.halvings) as f64).sqrt();
        let looks_unique =
            !self.has_seen_overwrite && scaled.cells as f64 + 4.0 * deviation >= self.inserted.cells as f64;
        if looks_unique || scaled.cells > self.inserted.cells { self.inserted } else { scaled }
    }
}
