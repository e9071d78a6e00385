//! Splits runs of plain rows straight from the read buffer, 64 bytes at a time.
//!
//! A plain row is short, has the expected number of cells, and holds no quotes, padding or letters beyond ASCII. That is
//! nearly every row of a published trace. All others are left to [`Splitter`](super::Splitter), so both must agree.

use wide::i8x16;

use super::{
    Cells,
    window::{WINDOW_BYTES, places},
};

const MAX_CELLS: usize = 15;

#[derive(Clone, Copy)]
pub(crate) struct PlainRow<'a> {
    window: &'a [u8; WINDOW_BYTES],
    /// Where each cell starts, then where one after the last would.
    starts: &'a [u8; MAX_CELLS + 1],
    width: usize,
}

impl<'a> Cells<'a> for PlainRow<'a> {
    #[inline(always)]
    fn cell(self, index: usize) -> &'a [u8] {
        if index >= self.width.min(MAX_CELLS) {
            return &[];
        }
        let end = usize::from(self.starts[index + 1].wrapping_sub(1)) % WINDOW_BYTES;
        &self.window[usize::from(self.starts[index]).min(end)..end]
    }
}

/// Gives `take` the row at the start of `window`, if it is plain. Returns the bytes to the next line if it was taken.
#[inline(always)]
pub(super) fn take_row(
    window: &[u8; WINDOW_BYTES],
    delimiter: u8,
    width: usize,
    take: impl FnOnce(PlainRow<'_>) -> bool,
) -> Option<usize> {
    let delimiters = places(window, |bytes| bytes.simd_eq(i8x16::splat(delimiter.cast_signed())));
    // Below `$` lie line ends, blanks, quotes, the mark of a comment and, with a sign, all that is not ASCII.
    let unusual = places(window, |bytes| bytes.simd_lt(i8x16::splat(b'$'.cast_signed())));
    let length = (unusual & !delimiters).trailing_zeros() as usize;
    let next_line = match window.get(length..)? {
        [b'\n', ..] => length + 1,
        [b'\r', b'\n', ..] => length + 2,
        _ => return None,
    };
    let mut ends = delimiters & ((1 << length) - 1) | 1 << length;
    if width > MAX_CELLS || delimiter == b' ' && ends & (ends << 1 | 1) != 0 {
        return None;
    }
    let mut starts = [0; MAX_CELLS + 1];
    for start in &mut starts[1..=width] {
        *start = ends.trailing_zeros() as u8 + 1;
        ends &= ends.wrapping_sub(1);
    }
    (usize::from(starts[width]) == length + 1 && take(PlainRow { window, starts: &starts, width })).then_some(next_line)
}

#[cfg(test)]
mod tests {
    use super::{super::Splitter, *};

    proptest::proptest! {
        #[test]
        fn a_plain_row_has_the_cells_that_the_splitter_finds(
            line in "[0-9a-c,,,; ]{0,12}[\"#\té]?[0-9,;]{0,50}\r?\n",
            width in 1..8usize,
        ) {
            let padded = [line.as_bytes(), &[b'7'; WINDOW_BYTES]].concat();
            for mut splitter in Splitter::candidates_and_words() {
                let mut plain = Vec::new();
                let take = |row: PlainRow<'_>| {
                    plain = (0..width).map(|index| row.cell(index).to_vec()).collect();
                    true
                };
                if let Some(length) = take_row(padded.first_chunk().unwrap(), splitter.delimiter, width, take) {
                    let row = splitter.split(line.trim_end_matches(['\r', '\n']).as_bytes()).unwrap();
                    proptest::prop_assert_eq!((length, plain), (line.len(), row.cells().map(<[u8]>::to_vec).collect()));
                }
            }
        }
    }
}
