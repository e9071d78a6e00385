//! Warms the processor's caches for lookups in both tiers, so that they wait for memory together and not in turn.

use std::ops::Range;

use stacksim_core::{Context, Request};

use super::{CacheLayer, Span};

const MAX_PREFETCHED_CHUNKS: usize = 16;

/// The lists of a cache this small stay in the processor's own caches.
const MOST_UNPREFETCHED_PAGES: u64 = 1 << 12;

impl CacheLayer {
    /// Lets a file reach to the end of a read. That lookup fills the wait between the two steps of the others.
    #[inline(never)]
    pub(super) fn prefetch_while_extending(&mut self, ctx: &mut Context<'_>, read: &Request, pages: &Range<u64>) {
        let keys = || Span::cover(read.target, pages.clone()).take(MAX_PREFETCHED_CHUNKS).map(|span| span.key);
        for key in keys() {
            self.dram.prefetch_bucket(key);
            self.flash.iter().for_each(|flash| flash.tier.prefetch_bucket(key));
        }
        self.lower.extend(ctx, read);
        for key in keys() {
            self.dram.prefetch_chunk(key);
            self.flash.iter().for_each(|flash| flash.prefetch_chunk(key));
        }
    }

    /// Memory's victims are offered to flash.
    #[inline]
    pub(super) fn prefetch_victims(&self) {
        if self.flash.is_none() && self.dram.capacity_pages <= MOST_UNPREFETCHED_PAGES {
            return;
        }
        if let (Some((_, [later, sooner])), Some(flash)) = (self.dram.prefetch_victims(), &self.flash) {
            flash.tier.prefetch_bucket(later);
            flash.tier.prefetch_chunk(sooner);
        }
    }
}
