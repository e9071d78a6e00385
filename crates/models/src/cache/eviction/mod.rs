//! The choice of which pages to evict.

mod lru;

use stacksim_core::config::{PolicyFamily, Registry};

use super::{Directory, Pages};

/// Orders the pages of one tier. A request reaches it as runs of neighbouring pages, in ascending order.
pub trait Eviction {
    /// Pages that the tier holds have been used.
    fn touch(&mut self, pages: Pages, directory: &mut Directory);

    /// Pages have come in. Adds to `victims`, and forgets, as many as must go for the tier to fit.
    fn insert(&mut self, pages: Pages, directory: &mut Directory, victims: &mut Vec<Pages>);

    /// Pages leave for another reason than eviction.
    fn remove(&mut self, pages: Pages, directory: &mut Directory);

    /// Reads, only to warm the processor's caches, what using pages with these words will need. A word may be stale.
    fn prefetch(&self, _words: &[u32], _directory: &Directory) {}
}

impl PolicyFamily for dyn Eviction {
    const NAME: &'static str = "eviction policy";
    /// The pages that the tier can hold.
    type Setup = u64;
}

pub(super) fn register(registry: &mut Registry) {
    registry.add_policy::<dyn Eviction, lru::LruKeys>("lru");
}
