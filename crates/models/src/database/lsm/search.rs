//! Finds a key among sorted cells.

use prefetch_index::prefetch_index_nta;

use super::Cell;

/// The cells on each side of a guess that are prefetched, and that are searched first.
const PREFETCHED_REACH: usize = 12;
const FIRST_REACH: usize = 4;
/// How many a line of the processor's cache holds.
const CELLS_PER_LINE: usize = 4;

/// Keys are usually spread evenly, so a few guesses land close. That waits for memory far less often than halving does.
/// It stays right if the cells change, and only gets slower.
#[derive(Clone, Copy)]
pub(super) struct Search {
    first_key: f64,
    share_per_key: f64,
}

impl Search {
    pub fn new(cells: &[Cell]) -> Self {
        let [first, last] = [cells.first(), cells.last()].map(|cell| cell.map_or(0, |cell| cell.key));
        Self { first_key: first as f64, share_per_key: ((last - first).max(1) as f64).recip() }
    }

    /// Each of the `corrections` looks at one cell.
    #[inline]
    fn guess(self, cells: &[Cell], key: u64, corrections: usize) -> usize {
        let Some(last) = cells.len().checked_sub(1) else { return 0 };
        let cells_per_key = last as f64 * self.share_per_key;
        let from =
            |index: usize, its_key: f64| ((index as f64 + (key as f64 - its_key) * cells_per_key) as usize).min(last);
        (0..corrections).fold(from(0, self.first_key), |index, _| from(index, cells[index].key as f64))
    }

    /// Starts to load the cell that [`Search::prefetch`] will need.
    #[inline]
    pub fn prefetch_early(self, cells: &[Cell], key: u64) {
        prefetch_index_nta(cells, self.guess(cells, key, 0));
    }

    /// Starts to load what [`Search::count_below`] will need.
    #[inline]
    pub fn prefetch(self, cells: &[Cell], key: u64) {
        let first = self.guess(cells, key, 1).saturating_sub(PREFETCHED_REACH);
        (0..=2 * PREFETCHED_REACH / CELLS_PER_LINE)
            .for_each(|line| prefetch_index_nta(cells, first + line * CELLS_PER_LINE));
    }

    /// How many of `cells` come before `key`.
    pub fn count_below(self, cells: &[Cell], key: u64) -> usize {
        let guess = self.guess(cells, key, 2);
        let mut reach = FIRST_REACH;
        loop {
            let (low, high) = (guess.saturating_sub(reach), cells.len().min(guess + reach));
            if (low == 0 || cells[low].key < key) && (high == cells.len() || cells[high].key >= key) {
                return low + cells[low..high].partition_point(|cell| cell.key < key);
            }
            reach *= 4;
        }
    }
}

#[cfg(test)]
mod tests {
    use stacksim_core::random::mix;

    use super::{super::Kind, *};

    #[test]
    fn it_agrees_with_halving_on_even_and_on_skewed_keys() {
        for (count, most_shift) in [(0, 1), (1, 1), (2, 1), (5000, 1), (5000, 64)] {
            let keys = std::collections::BTreeSet::from_iter((0..count).map(|at| mix(at) >> (at % most_shift)));
            let cells = Vec::from_iter(keys.iter().map(|&key| Cell::new(key, 1, Kind::Value, 0)));
            for key in keys.iter().flat_map(|&key| [key, key + 1]).chain([0, u64::MAX]) {
                assert_eq!(Search::new(&cells).count_below(&cells, key), cells.partition_point(|cell| cell.key < key));
            }
        }
    }
}
