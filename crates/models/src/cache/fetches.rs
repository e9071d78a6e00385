//! Reads on their way into the cache, so that requests for the same pages share them.

use std::{collections::BTreeMap, ops::Range};

use smallvec::SmallVec;
use stacksim_core::{Context, RequestId, Status};

struct Fetch {
    first_page: u64,
    waiters: SmallVec<[RequestId; 2]>,
}

/// By object and end page. No two overlap.
#[derive(Default)]
pub(super) struct Fetches(BTreeMap<(u64, u64), Fetch>);

impl Fetches {
    /// Makes `waiter` wait for every fetch that brings some of `pages`.
    #[inline]
    pub fn join(&mut self, ctx: &mut Context<'_>, waiter: RequestId, object: u64, pages: &Range<u64>) {
        if !self.0.is_empty() && !pages.is_empty() {
            self.join_any(ctx, waiter, object, pages);
        }
    }

    #[inline(never)]
    fn join_any(&mut self, ctx: &mut Context<'_>, waiter: RequestId, object: u64, pages: &Range<u64>) {
        let later = self.0.range_mut((object, pages.start + 1)..=(object, u64::MAX));
        for (_, fetch) in later.take_while(|(_, fetch)| fetch.first_page < pages.end) {
            ctx.hold(waiter);
            fetch.waiters.push(waiter);
        }
    }

    /// Registers a fetch of the first stretch of `pages` that none brings yet, and moves `pages` past it.
    #[inline]
    pub fn begin(&mut self, object: u64, pages: &mut Range<u64>) -> Option<Range<u64>> {
        let mut gap_end = pages.end;
        if !self.0.is_empty() {
            for (&(_, end_page), fetch) in self.0.range((object, pages.start + 1)..=(object, u64::MAX)) {
                if fetch.first_page > pages.start || pages.start >= pages.end {
                    gap_end = gap_end.min(fetch.first_page);
                    break;
                }
                pages.start = end_page;
            }
        }
        let gap = Some(pages.start..gap_end).filter(|gap| !gap.is_empty())?;
        self.0.insert((object, gap.end), Fetch { first_page: gap.start, waiters: SmallVec::new() });
        pages.start = gap.end;
        Some(gap)
    }

    #[inline]
    pub fn end(&mut self, ctx: &mut Context<'_>, object: u64, end_page: u64, status: Status) {
        for waiter in self.0.remove(&(object, end_page)).into_iter().flat_map(|fetch| fetch.waiters) {
            ctx.release(waiter, status);
        }
    }
}
