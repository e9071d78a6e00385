//! Small objects on flash. A key's hash chooses its bucket, so that memory needs no index of them.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use stacksim_core::random::mix;

use super::memory::Object;

/// What CacheLib keeps with each bucket, and with each object in one.
const BUCKET_HEADER_BYTES: u64 = 24;
const ENTRY_HEADER_BYTES: u64 = 16;

pub(super) struct Buckets {
    pub count: u64,
    pub bucket_bytes: u64,
    /// Oldest first.
    contents: FxHashMap<u64, VecDeque<Object>>,
    pub written_bytes: u64,
}

impl Buckets {
    pub fn new(count: u64, bucket_bytes: u64) -> Self {
        Self { count, bucket_bytes, contents: FxHashMap::default(), written_bytes: 0 }
    }

    /// Where its bucket begins.
    pub fn offset_of(&self, key: u64) -> u64 {
        mix(key) % self.count.max(1) * self.bucket_bytes
    }

    pub fn can_hold(&self, object: &Object) -> bool {
        self.count > 0 && BUCKET_HEADER_BYTES + ENTRY_HEADER_BYTES + object.bytes <= self.bucket_bytes
    }

    pub fn find(&self, key: u64) -> Option<Object> {
        self.contents.get(&self.offset_of(key))?.iter().find(|object| object.key == key).copied()
    }

    /// Says whether it was there.
    pub fn remove(&mut self, key: u64) -> bool {
        let bucket = self.contents.get_mut(&self.offset_of(key));
        bucket.and_then(|bucket| bucket.remove(bucket.iter().position(|object| object.key == key)?)).is_some()
    }

    pub fn insert(&mut self, object: Object) {
        let bucket = self.contents.entry(self.offset_of(object.key)).or_default();
        bucket.push_back(object);
        while BUCKET_HEADER_BYTES + bucket.iter().map(|own| ENTRY_HEADER_BYTES + own.bytes).sum::<u64>()
            > self.bucket_bytes
        {
            bucket.pop_front();
        }
        self.written_bytes += ENTRY_HEADER_BYTES + object.bytes;
    }
}
