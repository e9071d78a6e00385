//! Tests 64 bytes of text at once.

use wide::i8x16;

/// A plain row and its line end fit in this.
pub(super) const WINDOW_BYTES: usize = 64;

/// A bit for each byte that passes `test`.
#[inline(always)]
pub(super) fn places(window: &[u8; WINDOW_BYTES], test: impl Fn(i8x16) -> i8x16) -> u64 {
    let quarters = window.as_chunks::<16>().0.iter().map(|bytes| test(bytes.map(u8::cast_signed).into()).to_bitmask());
    quarters.enumerate().fold(0, |all, (index, quarter)| all | u64::from(quarter) << (16 * index))
}
