//! LRU stack distances of pages, in one pass: the footprint, and the miss ratio of every cache size.
//!
//! It is exact up to a limit on the pages that it follows. Each time that is reached, one page of each neighbouring
//! pair is dropped by a hash, and the other counts double.

use rustc_hash::FxHashMap;
use serde::Serialize;
use stacksim_core::random::mix;

pub(crate) const DEFAULT_PAGE_BYTES: u64 = 4096;
/// The usual sizes of a curve are this many to each doubling.
const STEPS_PER_DOUBLING: u64 = 2;

/// The miss ratios of LRU caches that start empty.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct MissRatioCurve {
    /// The unit that is cached.
    pub page_bytes: u64,
    /// The pages that reads and writes touched, each as often as it was.
    pub accesses: u64,
    /// The distinct pages, in bytes.
    pub footprint_bytes: u64,
    /// The share of the pages that was followed to the end. With 1 the curve is exact.
    pub sample: f64,
    /// By rising size.
    pub points: Vec<CurvePoint>,
}

/// One cache size.
#[derive(Debug, Clone, Copy, Serialize)]
#[non_exhaustive]
pub struct CurvePoint {
    /// The cache's size.
    pub size_bytes: u64,
    /// The share of all page accesses that miss.
    pub miss_ratio: f64,
    /// The share of the reads' page accesses that miss, if there are any.
    pub read_miss_ratio: Option<f64>,
}

/// Counts the marked places before one, in logarithmic time (a Fenwick tree).
#[derive(Default)]
struct Marks(Vec<u32>);

impl Marks {
    /// With the first `marked` places marked.
    fn new(places: usize, marked: usize) -> Self {
        Self((0..places).map(|place| ((place + 1).min(marked).saturating_sub(place & (place + 1))) as u32).collect())
    }

    #[inline]
    fn add(&mut self, mut place: usize, change: i32) {
        while let Some(count) = self.0.get_mut(place) {
            *count = count.wrapping_add_signed(change);
            place |= place + 1;
        }
    }

    #[inline]
    fn before(&self, mut end: usize) -> u64 {
        let mut count = 0;
        while end > 0 {
            count += u64::from(self.0[end - 1]);
            end &= end - 1;
        }
        count
    }
}

pub(crate) struct Reuse {
    page_bytes: u64,
    max_pages: usize,
    halvings: u32,
    /// By object and page, the turn of its last use. Those turns are marked.
    last_use: FxHashMap<(u64, u64), u32>,
    marks: Marks,
    turn: usize,
    /// Cache sizes in pages, rising.
    sizes: Vec<u64>,
    /// For reads, then writes: the accesses that first hit at each size, and then those that never do.
    first_hits: [Vec<u64>; 2],
    accesses: [u64; 2],
}

/// Which half of the `group`th stretch of 2^`level` pages stays in the sample.
#[inline]
fn kept_half(object: u64, level: u32, group: u64) -> u64 {
    mix(object.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ group ^ u64::from(level) << 58) & 1
}

#[inline]
fn is_sampled(object: u64, page: u64, halvings: u32) -> bool {
    // Without a branch on each level, whose outcome no processor could predict.
    (1..=halvings).fold(0, |misses, level| misses | (page >> (level - 1) & 1) ^ kept_half(object, level, page >> level))
        == 0
}

impl Reuse {
    /// Without `sizes_bytes`, the sizes rise evenly on a logarithmic scale. `sample` is rounded to a power of two.
    pub fn new(page_bytes: u64, max_pages: usize, sample: f64, sizes_bytes: &[u64]) -> Self {
        let usual = (0..48).flat_map(|power| {
            (0..STEPS_PER_DOUBLING).map(move |step| (1 << power) + (step << power) / STEPS_PER_DOUBLING)
        });
        let mut sizes: Vec<u64> = if sizes_bytes.is_empty() {
            usual.collect()
        } else {
            sizes_bytes.iter().map(|bytes| bytes / page_bytes).collect()
        };
        sizes.sort_unstable();
        sizes.dedup();
        let first_hits = [(); 2].map(|()| vec![0; sizes.len() + 1]);
        let halvings = (-sample.log2()).round().clamp(0.0, 40.0) as u32;
        Self {
            page_bytes,
            max_pages,
            halvings,
            last_use: FxHashMap::default(),
            marks: Marks::default(),
            turn: 0,
            sizes,
            first_hits,
            accesses: [0; 2],
        }
    }

    #[inline]
    pub fn add(&mut self, object: u64, offset: u64, length: u64, is_write: bool) {
        self.add_noting(object, offset, length, is_write, |_, _| {});
    }

    /// The sizes in pages that [`Reuse::add_noting`] numbers.
    pub fn sizes(&self) -> &[u64] {
        &self.sizes
    }

    /// `note` hears, for each page that is followed, the first size at which it hits and the pages that it stands for.
    #[inline]
    pub fn add_noting(
        &mut self,
        object: u64,
        offset: u64,
        length: u64,
        is_write: bool,
        mut note: impl FnMut(usize, u64),
    ) {
        let page_of = |offset: u64| {
            if self.page_bytes == DEFAULT_PAGE_BYTES { offset / DEFAULT_PAGE_BYTES } else { offset / self.page_bytes }
        };
        let Some(last_byte) = length.checked_sub(1).map(|rest| offset + rest) else { return };
        let (mut next, last) = (page_of(offset), page_of(last_byte));
        self.accesses[usize::from(is_write)] = self.accesses[usize::from(is_write)].saturating_add(last - next + 1);
        while next <= last {
            let group = next >> self.halvings;
            let (first, end) = (next, (group + 1) << self.halvings);
            next = end;
            // Most short requests miss the sample at its coarsest choice already.
            let page = (1..=self.halvings).rev().try_fold(group, |group, level| {
                let half = group << 1 | kept_half(object, level, group);
                (first >> (level - 1)..=last >> (level - 1)).contains(&half).then_some(half)
            });
            if let Some(page) = page {
                let pages = 1 << self.halvings;
                note(self.touch(object, page, is_write), pages);
            }
        }
    }

    fn touch(&mut self, object: u64, page: u64, is_write: bool) -> usize {
        if self.turn == self.marks.0.len() {
            self.renumber();
        }
        let first_hit = match self.last_use.insert((object, page), self.turn as u32) {
            Some(before) => {
                let used_since = self.last_use.len() as u64 - self.marks.before(before as usize + 1);
                self.marks.add(before as usize, -1);
                // In a sample, the page itself stands for half of a stretch.
                let distance = (used_since << self.halvings) + (1 << self.halvings) / 2;
                self.sizes.partition_point(|&size| size <= distance)
            }
            None => self.sizes.len(),
        };
        let hits = &mut self.first_hits[usize::from(is_write)][first_hit];
        *hits = hits.saturating_add(1 << self.halvings);
        self.marks.add(self.turn, 1);
        self.turn += 1;
        if self.last_use.len() > self.max_pages {
            self.halvings += 1;
            self.last_use.retain(|&(object, page), _| is_sampled(object, page, self.halvings));
            self.renumber();
        }
        first_hit
    }

    /// Closes the gaps between the turns.
    fn renumber(&mut self) {
        let mut turns: Vec<_> = self.last_use.values_mut().collect();
        turns.sort_unstable();
        self.turn = turns.len();
        (0..).zip(turns).for_each(|(new, turn)| *turn = new);
        self.marks = Marks::new((3 * self.turn).max(1 << 12), self.turn);
    }

    pub fn footprint_bytes(&self) -> u64 {
        (self.last_use.len() as u64).saturating_mul(1 << self.halvings).saturating_mul(self.page_bytes)
    }

    /// With `trims`, the sizes too small for the sample to resolve and those beyond the footprint are left out.
    pub fn curve(&self, trims: bool) -> MissRatioCurve {
        // Misses are scaled up, and not hits: a few hot pages, in the sample or out of it, make most of those.
        let misses = |kind: usize, index: usize| {
            self.first_hits[kind][index + 1..].iter().map(|&count| count as f64).sum::<f64>()
        };
        let [reads, writes] = self.accesses.map(|count| count as f64);
        let points = self.sizes.iter().enumerate().map(|(index, &pages)| CurvePoint {
            size_bytes: pages.saturating_mul(self.page_bytes),
            miss_ratio: ((misses(0, index) + misses(1, index)) / (reads + writes).max(1.0)).min(1.0),
            read_miss_ratio: (reads > 0.0).then(|| (misses(0, index) / reads).min(1.0)),
        });
        let mut points: Vec<_> = points.collect();
        if trims {
            let least_bytes = if self.halvings == 0 { 0 } else { self.page_bytes.saturating_mul(64 << self.halvings) };
            points.truncate(points.partition_point(|point| point.size_bytes < self.footprint_bytes()) + 1);
            points.drain(..points.partition_point(|point| point.size_bytes < least_bytes).min(points.len() - 1));
        }
        let accesses = self.accesses[0].saturating_add(self.accesses[1]);
        MissRatioCurve {
            page_bytes: self.page_bytes,
            accesses,
            footprint_bytes: self.footprint_bytes(),
            sample: 0.5f64.powi(self.halvings as i32),
            points,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn requests(count: u64, pages: u64) -> impl Iterator<Item = (u64, u64)> {
        (0..count).map(move |index| {
            (
                ((mix(index) % 10_000) as f64 / 1e4).powi(3).mul_add(pages as f64, (mix(!index) % 50) as f64) as u64,
                1 + index % 5,
            )
        })
    }

    fn miss_ratios(mut reuse: Reuse, requests: impl Iterator<Item = (u64, u64)>) -> Vec<f64> {
        requests.for_each(|(page, count)| reuse.add(7, page, count, false));
        reuse.curve(false).points.iter().map(|point| point.miss_ratio).collect()
    }

    #[test]
    fn the_exact_curve_is_that_of_plain_lists() {
        let plain = [1, 30, 200].map(|size| {
            let (mut list, mut misses) = (Vec::new(), 0);
            for page in requests(5000, 400).flat_map(|(page, count)| page..page + count) {
                misses +=
                    u32::from(list.iter().position(|&held| held == page).map(|place| list.remove(place)).is_none());
                list.insert(0, page);
                list.truncate(size);
            }
            f64::from(misses) / 15_000.0
        });
        assert_eq!(miss_ratios(Reuse::new(1, 1000, 1.0, &[1, 30, 200]), requests(5000, 400)), plain);
    }

    #[test]
    fn a_sample_is_within_a_point_of_the_exact_curve() {
        let curve = |max_pages| {
            miss_ratios(Reuse::new(1, max_pages, 1.0, &[10_000, 50_000, 150_000]), requests(200_000, 400_000))
        };
        let (exact, sampled) = (curve(1 << 20), curve(1 << 14));
        assert!(
            exact != sampled && exact.iter().zip(&sampled).all(|(a, b)| (a - b).abs() < 0.01),
            "{exact:?} {sampled:?}"
        );
    }
}
