//! The choice of which pages to evict.

mod arc;
mod belady;
mod by_key;
mod clock;
mod fifo;
mod gdsf;
mod ghosts;
mod lfu;
mod lists;
mod lru;
mod per_page;
mod s3_fifo;
mod sieve;
mod tiny_lfu;
mod two_queues;

pub use by_key::KeyEviction;
pub(super) use ghosts::Ghosts;
use stacksim_core::config::{PolicyFamily, Registry};

use super::{Directory, Foresight, Pages};

/// Orders the pages of one tier. A request reaches it as runs of neighbouring pages, in ascending order.
/// [`KeyEviction`] is far simpler to write.
pub trait Eviction {
    /// Pages that the tier holds have been used.
    fn touch(&mut self, pages: Pages, directory: &mut Directory);

    /// Pages have come in. Adds to `victims`, and forgets, as many as must go for the tier to fit.
    fn insert(&mut self, pages: Pages, directory: &mut Directory, victims: &mut Vec<Pages>);

    /// Pages leave for another reason than eviction.
    fn remove(&mut self, pages: Pages, directory: &mut Directory);

    /// The same policy for a cache of objects, if it can weigh them. Its capacity is then in bytes.
    fn for_objects(self: Box<Self>) -> Option<Box<dyn ObjectEviction>> {
        None
    }

    /// Only warms the processor's caches, for a page that is about to be used. Its word, which may be stale, comes
    /// first in one call and second in a later one.
    fn prefetch(&self, _words: [u32; 2]) {}

    /// Only for warming the processor's caches: the chunks of the pages that are likely to go next, in that order.
    fn likely_victims(&self) -> Option<[u32; 6]> {
        None
    }
}

/// Orders the objects of a cache. Each has a slot, whose key `key_of` gives, and a word that is the policy's own.
pub trait ObjectEviction {
    /// An object that the cache holds has been used.
    fn touch(&mut self, word: u32, key_of: &dyn Fn(u32) -> u64);

    /// Makes room for an object, and adds the slots of the `victims` as their chunks. Returns its word, unless it is refused.
    fn insert(&mut self, slot: u32, bytes: u64, key_of: &dyn Fn(u32) -> u64, victims: &mut Vec<Pages>) -> Option<u32>;

    /// An object leaves for another reason than eviction.
    fn remove(&mut self, word: u32);
}

impl PolicyFamily for dyn Eviction {
    const NAME: &'static str = "eviction policy";
    type Setup = TierSetup;
}

/// What a new policy is told.
#[non_exhaustive]
pub struct TierSetup {
    /// The pages that the tier can hold, or for a cache of objects the bytes.
    pub capacity_pages: u64,
    /// A policy that keeps this can ask when a page is next used. The workload is then run twice.
    pub foresight: Foresight,
}

pub(super) fn register(registry: &mut Registry) {
    registry.add_policy::<dyn Eviction, lru::LruKeys>("lru");
    registry.add_policy::<dyn Eviction, fifo::FifoKeys>("fifo");
    registry.add_policy::<dyn Eviction, clock::ClockKeys>("clock");
    registry.add_policy::<dyn Eviction, sieve::SieveKeys>("sieve");
    registry.add_policy::<dyn Eviction, arc::ArcKeys>("arc");
    registry.add_policy::<dyn Eviction, two_queues::TwoQueuesKeys>("2q");
    registry.add_policy::<dyn Eviction, s3_fifo::S3FifoKeys>("s3-fifo");
    registry.add_policy::<dyn Eviction, lfu::LfuKeys>("lfu");
    registry.add_policy::<dyn Eviction, tiny_lfu::TinyLfuKeys>("tinylfu");
    registry.add_policy::<dyn Eviction, gdsf::GdsfKeys>("gdsf");
    registry.add_policy::<dyn Eviction, belady::BeladyKeys>("belady");
}
