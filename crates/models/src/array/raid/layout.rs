//! Which disk holds which chunk. A stripe is one chunk of each disk; its columns are its data chunks, then its parity.

use std::ops::Range;

use super::Raid;

#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub disks: usize,
    pub data_columns: usize,
    pub parity_columns: usize,
    pub copies: usize,
    pub disk_bytes: u64,
    pub chunk_bytes: u64,
}

/// The same bytes of the disks, in neighbouring columns of one stripe.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Band {
    pub stripe: u64,
    pub columns: Range<usize>,
    pub bytes: Range<u64>,
}

impl Layout {
    pub fn new(config: &Raid, disk_bytes: u64) -> Self {
        let disks = config.count.unwrap_or(2) as usize;
        let (copies, parity_columns) = match config.level {
            1 => (disks, 0),
            10 => (2, 0),
            5 => (1, 1),
            6 => (1, 2),
            _ => (1, 0),
        };
        // A plain mirror has no chunks.
        let chunk_bytes = if config.level == 1 { disk_bytes } else { config.chunk.0 };
        Self {
            disks,
            data_columns: disks / copies - parity_columns,
            parity_columns,
            copies,
            disk_bytes: disk_bytes - disk_bytes % chunk_bytes,
            chunk_bytes,
        }
    }

    /// The data in a stripe.
    pub fn stripe_bytes(&self) -> u64 {
        self.chunk_bytes * self.data_columns as u64
    }

    pub fn capacity_bytes(&self) -> u64 {
        self.disk_bytes * self.data_columns as u64
    }

    /// The disks with a column's copies. Parity moves one disk to the left in each stripe, and data follows it.
    #[inline]
    pub fn disks_of(&self, stripe: u64, column: usize) -> Range<usize> {
        let turn = if self.parity_columns > 0 {
            self.disks - 1 - (stripe % self.disks as u64) as usize + self.parity_columns
        } else {
            0
        };
        let first = (column * self.copies + turn) % self.disks;
        first..first + self.copies
    }

    /// The disks whose bytes make up those of `lost`.
    pub fn sources_of(&self, lost: usize) -> (Range<usize>, usize) {
        let first = lost - lost % self.copies;
        if self.parity_columns > 0 { (0..self.disks, self.data_columns) } else { (first..first + self.copies, 1) }
    }

    /// A range of the array, cut so that each part of a stripe has the same columns throughout.
    pub fn bands(self, range: Range<u64>) -> impl Iterator<Item = Band> {
        let (chunk, stripe_bytes) = (self.chunk_bytes, self.stripe_bytes());
        (range.start / stripe_bytes..range.end.div_ceil(stripe_bytes)).flat_map(move |stripe| {
            let [start, end] =
                [range.start, range.end].map(|byte| byte.saturating_sub(stripe * stripe_bytes).min(stripe_bytes));
            let edges = [0, (start % chunk).min(end % chunk), (start % chunk).max(end % chunk), chunk];
            let band = move |index: usize| {
                let column = |byte: u64| byte.saturating_sub(edges[index]).div_ceil(chunk) as usize;
                Band {
                    stripe,
                    columns: column(start)..column(end),
                    bytes: stripe * chunk + edges[index]..stripe * chunk + edges[index + 1],
                }
            };
            (0..3).map(band).filter(|band| !band.columns.is_empty() && !band.bytes.is_empty())
        })
    }

    /// As [`Layout::bands`], but a chunk at a time.
    pub fn pieces(self, range: Range<u64>) -> impl Iterator<Item = Band> {
        let (chunk, columns) = (self.chunk_bytes, self.data_columns as u64);
        crate::shared::Unit::new(chunk).touched(range.start, range.end - range.start).map(move |index| {
            let (stripe, column) = (index / columns, (index % columns) as usize);
            let [start, end] =
                [range.start, range.end].map(|byte| stripe * chunk + byte.saturating_sub(index * chunk).min(chunk));
            Band { stripe, columns: column..column + 1, bytes: start..end }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn bands_and_pieces_cover_each_byte_where_a_plain_division_puts_it(start in 0..100u64, length in 0..100u64) {
            let layout = Layout { disks: 4, data_columns: 3, parity_columns: 1, copies: 1, disk_bytes: 1000, chunk_bytes: 8 };
            let mut expected: Vec<_> = (start..start + length).map(|byte| ((byte / 8 % 3) as usize, byte / 24 * 8 + byte % 8)).collect();
            expected.sort_unstable();
            for bands in [Vec::from_iter(layout.bands(start..start + length)), Vec::from_iter(layout.pieces(start..start + length))] {
                let mut cells: Vec<_> = bands.iter().flat_map(|band| band.columns.clone().flat_map(|column| band.bytes.clone().map(move |byte| (column, byte)))).collect();
                cells.sort_unstable();
                proptest::prop_assert_eq!(&cells, &expected);
            }
        }
    }
}
