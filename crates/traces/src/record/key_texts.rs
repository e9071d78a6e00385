//! The texts of a trace's keys. A record holds only a hash, which has lost their order.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64;

#[derive(Clone, Default)]
pub(crate) struct KeyTexts(Arc<FxHashMap<u64, Box<[u8]>>>);

impl KeyTexts {
    /// Each takes about 150 bytes of memory, while a trace is read. Later keys are left in the order of their hashes.
    pub const MAX_KEYS: usize = 8_000_000;

    #[inline]
    pub fn hash(&mut self, text: &[u8]) -> u64 {
        let hash = xxh3_64(text);
        if self.0.len() < Self::MAX_KEYS && !self.0.contains_key(&hash) {
            Arc::make_mut(&mut self.0).insert(hash, text.into());
        }
        hash
    }

    /// What keys are sorted by. Whole numbers go by their value, and other texts byte by byte.
    pub fn rank(&self, key: u64) -> (usize, &[u8], u64) {
        let text = self.0.get(&key).map_or(&[][..], |text| text);
        (if text.iter().all(u8::is_ascii_digit) { text.len() } else { usize::MAX }, text, key)
    }
}
