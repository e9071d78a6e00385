//! The contents of one sorted file: its totals, and all or a sample of its keys.

mod rewriting;

use std::ops::RangeInclusive;

use super::{
    Cell, Kind, Preloaded, Totals,
    cells::{Odds, is_sampled},
    search::Search,
};
use crate::shared::prefetch;

/// A smaller sample would say nothing about its file, and saves next to nothing.
pub(crate) const MIN_SAMPLE_KEYS: usize = 64;

/// A key, and how many of one run's sampled cells come before it.
#[derive(Clone, Copy)]
pub(crate) struct Located {
    key: u64,
    index: usize,
}

pub(crate) struct Run {
    /// In order of key, and each key's from the newest on. They take the place of the preloaded row with that key.
    sample: Vec<Cell>,
    search: Search,
    halvings: u32,
    /// All the cells that the sample stands for.
    written: Totals,
    preloaded: Option<Preloaded>,
    /// The preloaded rows that no cell has replaced.
    untouched: Totals,
    keys: RangeInclusive<u64>,
    odds: Odds,
}

impl Run {
    pub(super) fn new(sample: Vec<Cell>, halvings: u32, written: Totals, keys: RangeInclusive<u64>) -> Self {
        let search = Search::new(&sample);
        Self {
            sample,
            search,
            halvings,
            written,
            preloaded: None,
            untouched: Totals::default(),
            keys,
            odds: Odds::default(),
        }
    }

    pub fn preloaded(rows: Preloaded) -> Self {
        Self::new(Vec::new(), 0, Totals::default(), rows.keys()).over(Some(rows))
    }

    fn over(mut self, preloaded: Option<Preloaded>) -> Self {
        let Some(rows) = preloaded else { return self };
        let gaps = self.sample.iter().filter(|cell| cell.kind == Kind::Gap).count() as u64;
        let newest = self.sample.chunk_by(|a, b| a.key == b.key).map(|cells| &cells[0]);
        let replacing = Totals::sum(newest.filter(|cell| rows.holds(cell.key)));
        let replaced = self.written.in_proportion(replacing, Totals::sum(&self.sample)).cells;
        let cells = rows.rows().saturating_sub(replaced + (gaps << self.halvings)) * rows.versions;
        self.untouched = Totals { cells, bytes: cells * rows.cell_bytes };
        Self { preloaded: Some(rows), ..self }
    }

    /// The part of it among `keys`, unless it lies wholly outside them.
    pub fn within(&self, keys: &RangeInclusive<u64>) -> Option<Self> {
        let keys = *keys.start().max(self.keys.start())..=*keys.end().min(self.keys.end());
        if keys.is_empty() {
            return None;
        }
        let from = &self.sample[self.search.count_below(&self.sample, *keys.start())..];
        let sample = from[..from.partition_point(|cell| cell.key <= *keys.end())].to_vec();
        let part = Totals::sum(&sample);
        let span = |keys: &RangeInclusive<u64>| {
            let width = (keys.end() - keys.start()).saturating_add(1);
            Totals { cells: width, bytes: width }
        };
        let written = match Totals::sum(&self.sample) {
            _ if self.halvings == 0 => part,
            // Nothing says where its rows lie, and no part may get all of them.
            Totals { cells: 0, .. } => self.written.in_proportion(span(&keys), span(&self.keys)),
            sampled => self.written.in_proportion(part, sampled),
        };
        let preloaded = self.preloaded.as_ref().and_then(|rows| rows.within(&keys));
        Some(Self::new(sample, self.halvings, written, keys).over(preloaded))
    }

    /// Narrows its range to its first and last key, if it knows them.
    pub fn tightened(self) -> Self {
        let known =
            self.sample.first().zip(self.sample.last()).filter(|_| self.halvings == 0 && self.preloaded.is_none());
        Self { keys: known.map_or(self.keys.clone(), |(first, last)| first.key..=last.key), ..self }
    }

    pub fn totals(&self) -> Totals {
        self.written + self.untouched
    }

    /// No key of it lies outside these.
    pub fn keys(&self) -> &RangeInclusive<u64> {
        &self.keys
    }

    #[inline]
    pub fn prefetch_itself(&self) {
        prefetch(&self.sample);
        prefetch(&self.search);
        prefetch(&self.keys);
        prefetch(&self.written);
    }

    /// Says that `key` will be looked for a few requests from now.
    #[inline]
    pub fn prefetch_early(&self, key: u64) {
        self.search.prefetch_early(&self.sample, key);
    }

    /// Says that `key` is about to be looked for.
    #[inline]
    pub fn prefetch(&self, key: u64) {
        self.search.prefetch(&self.sample, key);
    }

    /// Whether it has a value or a tombstone for `key`. `salt` tells this run's guesses from another's.
    pub fn holds(&mut self, key: u64, salt: u64) -> bool {
        self.holds_at(self.locate(key), salt)
    }

    #[inline]
    pub fn locate(&self, key: u64) -> Located {
        Located { key, index: self.search.count_below(&self.sample, key) }
    }

    pub fn holds_at(&mut self, located @ Located { key, .. }: Located, salt: u64) -> bool {
        if !is_sampled(key, self.halvings) {
            return self.preloaded.as_ref().is_some_and(|rows| rows.holds(key)) || self.odds.guess(key, salt);
        }
        let is_found = self.find(located).is_some_and(|cell| cell.kind != Kind::Gap);
        if !self.preloaded.as_ref().is_some_and(|rows| rows.holds(key)) {
            self.odds.note(is_found);
        }
        is_found
    }

    fn find(&self, Located { key, index }: Located) -> Option<Cell> {
        let written = self.sample.get(index).copied().filter(|cell| cell.key == key);
        written.or_else(|| self.preloaded.as_ref().filter(|rows| rows.holds(key)).map(|rows| rows.cell(key)))
    }

    /// The cell with that key, or if the key is not in the sample, one that stands for it.
    pub fn cell_near(&self, Located { index, .. }: Located) -> Option<Cell> {
        self.sample.get(index).or(self.sample.last()).copied()
    }

    /// Its sampled cells.
    pub fn cells(&self) -> impl Iterator<Item = &Cell> + Clone {
        self.sample.iter().filter(|cell| cell.kind != Kind::Gap)
    }

    /// How many cells each of those stands for.
    pub fn cells_per_sampled(&self) -> f64 {
        self.written.cells as f64 / self.cells().count().max(1) as f64
    }

    /// The share of its cells that are preloaded rows.
    pub fn untouched_share(&self) -> f64 {
        self.untouched.cells as f64 / self.totals().cells.max(1) as f64
    }

    fn first_sampled_from(&self, key: u64, halvings: u32) -> Option<u64> {
        let later = &self.sample[self.search.count_below(&self.sample, key)..];
        let written = later.iter().map(|cell| cell.key).find(|&key| is_sampled(key, halvings));
        let preloaded =
            self.preloaded.as_ref().and_then(|rows| rows.keys_from(key).find(|&key| is_sampled(key, halvings)));
        written.into_iter().chain(preloaded).min()
    }

    /// The share of its cells that come before `key`.
    pub fn share_below(&self, key: u64) -> f64 {
        self.share_before(self.locate(key))
    }

    pub fn share_before(&self, Located { key, index }: Located) -> f64 {
        if key <= *self.keys.start() || key > *self.keys.end() {
            return f64::from(key > *self.keys.end());
        }
        let written_share = if self.halvings == 0 {
            index as f64 / self.sample.len().max(1) as f64
        } else {
            // The keys between two sampled ones are taken to be evenly spread.
            let before = index.checked_sub(1).map_or(*self.keys.start(), |index| self.sample[index].key);
            let after = self.sample.get(index).map_or(*self.keys.end(), |cell| cell.key);
            (index as f64 + (key - before) as f64 / (after - before) as f64) / (self.sample.len() + 1) as f64
        };
        let untouched_share =
            self.preloaded.as_ref().map_or(0.0, |rows| rows.rows_below(key) as f64 / rows.rows() as f64);
        let below = written_share * self.written.cells as f64 + untouched_share * self.untouched.cells as f64;
        below / self.totals().cells.max(1) as f64
    }

    /// The first key with `share` of the cells before it, or else the last key.
    pub fn key_after(&self, share: f64) -> u64 {
        let (mut low, mut high) = self.keys.clone().into_inner();
        while low < high {
            let middle = low.midpoint(high);
            (low, high) = if self.share_below(middle) < share { (middle + 1, high) } else { (low, middle) };
        }
        low
    }

    /// A key with half of the cells before it, if there are cells on both sides.
    pub fn middle_key(&self) -> Option<u64> {
        let key = self.key_after(0.5);
        let share = self.share_below(key);
        (share > 0.0 && share < 1.0).then_some(key)
    }

    pub fn tracked_keys(&self) -> usize {
        self.sample.len()
    }

    /// One key in this many is tracked.
    pub fn sampling_interval(&self) -> u64 {
        1 << self.halvings
    }

    /// Halves the sample until it has at most `limit` keys.
    pub fn thin_to(&mut self, limit: usize) {
        while self.sample.len() > limit {
            self.halvings += 1;
            self.sample.retain(|cell| is_sampled(cell.key, self.halvings));
            self.sample.shrink_to_fit();
        }
    }

    pub fn audit(&self) -> Result<(), String> {
        let belongs = |cell: &Cell| self.keys.contains(&cell.key) && is_sampled(cell.key, self.halvings);
        if !self.sample.is_sorted_by(|a, b| a.key <= b.key) || !self.sample.iter().all(belongs) {
            return Err("a run's keys are out of order, out of its range or out of its sample".into());
        }
        if self.halvings == 0 && self.written != Totals::sum(&self.sample) {
            return Err("an exact run's totals are not those of its cells".into());
        }
        Ok(())
    }
}

/// The last key of a scan of `runs`, oldest first, from `start`, or `None` if they end first.
///
/// `wanted_bytes` goes down by the live rows passed, each counted without its `overhead_bytes`.
pub(crate) fn end_of_scan<'a>(
    runs: impl DoubleEndedIterator<Item = &'a Run> + Clone,
    start: u64,
    wanted_bytes: &mut u64,
    overhead_bytes: u64,
) -> Option<u64> {
    let halvings = runs.clone().map(|run| run.halvings).max()?;
    let mut from = start;
    loop {
        let key = runs.clone().filter_map(|run| run.first_sampled_from(from, halvings)).min()?;
        let live = runs
            .clone()
            .rev()
            .find_map(|run| run.find(run.locate(key)))
            .filter(|cell| matches!(cell.kind, Kind::Value | Kind::Patch));
        let bytes = live.map_or(0, |cell| u64::from(cell.bytes).saturating_sub(overhead_bytes).max(1) << halvings);
        if bytes > *wanted_bytes && halvings > 0 {
            // The sampled row stands for those before it too, and only some of them are wanted.
            return Some(from + (u128::from(key - from) * u128::from(*wanted_bytes) / u128::from(bytes)) as u64);
        } else if bytes >= *wanted_bytes {
            return Some(key);
        }
        *wanted_bytes -= bytes;
        from = key.checked_add(1)?;
    }
}
