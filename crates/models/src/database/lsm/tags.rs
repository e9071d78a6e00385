//! The tag of a request or timer: its topic in the lowest byte, and above that the index of the one that is meant.

#[inline]
pub(crate) fn join(topic: u8, index: usize) -> u64 {
    (index as u64) << u8::BITS | u64::from(topic)
}

#[inline]
pub(crate) fn split(tag: u64) -> (u8, usize) {
    (tag as u8, (tag >> u8::BITS) as usize)
}
