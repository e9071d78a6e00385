//! Notices sizes that count sectors, where bytes are expected.

pub(super) const SECTORS_ADVICE: &str = "Its sizes look like sectors of 512 bytes, and not like bytes. Name its columns in \
    [workload.csv], with `size_unit` and `offset_unit` as \"sectors\" or \"bytes\".";

/// Only the first sizes are looked at.
const MOST_SIZES: u32 = 1000;

#[derive(Default)]
pub(super) struct Sizes {
    all: u32,
    /// Whole pages, if they are sectors, and less than a cache line if they are bytes.
    few_pages: u32,
    /// Beyond what a kernel sends at once, if they are sectors.
    large: u32,
}

impl Sizes {
    pub fn is_full(&self) -> bool {
        self.all >= MOST_SIZES
    }

    pub fn add(&mut self, size: u64) {
        self.all += 1;
        self.few_pages += u32::from((8..64).contains(&size) && size.is_multiple_of(8));
        self.large += u32::from(size >= 4096);
    }

    pub fn are_sectors(&self) -> bool {
        self.few_pages >= 2 && 4 * self.few_pages >= self.all && self.large == 0
    }
}
