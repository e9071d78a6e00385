//! Finds a key among sorted cells.

use prefetch_index::prefetch_index;

use super::Cell;

/// The cells on each side of a guess that are searched first, and how many of them a line of the processor's cache holds.
const FIRST_REACH: usize = 8;
const CELLS_PER_LINE: usize = 4;

/// Keys are usually spread evenly, so two guesses land close. That waits for memory far less often than halving does.
#[inline]
fn guess(cells: &[Cell], key: u64, guesses: usize) -> usize {
    let [first, .., last] = cells else { return 0 };
    let cells_per_key = cells.len() as f64 / (last.key - first.key) as f64;
    (0..guesses).fold(0, |index, _| {
        ((index as f64 + (key as f64 - cells[index].key as f64) * cells_per_key) as usize).min(cells.len() - 1)
    })
}

/// Starts to load the cell that [`prefetch`] will need.
#[inline]
pub(super) fn prefetch_early(cells: &[Cell], key: u64) {
    prefetch_index(cells, guess(cells, key, 1));
}

/// Starts to load what [`count_below`] will need, so that the searches of several files wait for memory together.
#[inline]
pub(super) fn prefetch(cells: &[Cell], key: u64) {
    let first = guess(cells, key, 2).saturating_sub(FIRST_REACH);
    (first..=first + 2 * FIRST_REACH).step_by(CELLS_PER_LINE).for_each(|index| prefetch_index(cells, index));
}

/// How many of `cells` come before `key`.
pub(super) fn count_below(cells: &[Cell], key: u64) -> usize {
    let guess = guess(cells, key, 2);
    let mut reach = FIRST_REACH;
    loop {
        let (low, high) = (guess.saturating_sub(reach), cells.len().min(guess + reach));
        if (low == 0 || cells[low].key < key) && (high == cells.len() || cells[high].key >= key) {
            return low + cells[low..high].partition_point(|cell| cell.key < key);
        }
        reach *= 8;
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
                assert_eq!(count_below(&cells, key), cells.partition_point(|cell| cell.key < key));
            }
        }
    }
}
