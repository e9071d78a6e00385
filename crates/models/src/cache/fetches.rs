//! Reads on their way into the cache, so that requests for the same pages share them.

use std::{collections::BTreeMap, ops::Range};

use smallvec::SmallVec;
use stacksim_core::{Context, RequestId, Status};

use crate::shared::overlap;

struct Fetch {
    first_page: u64,
    waiters: SmallVec<[RequestId; 2]>,
}

/// By object and end page. No two overlap.
#[derive(Default)]
pub(super) struct Fetches {
    /// One that is under way alone, which spares the tree. While it is set, `many` is empty.
    only: Option<((u64, u64), Fetch)>,
    many: BTreeMap<(u64, u64), Fetch>,
}

impl Fetches {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.only.is_none() && self.many.is_empty()
    }

    /// Makes `waiter` wait for every fetch that brings some of `pages`.
    #[inline]
    pub fn join(&mut self, ctx: &mut Context<'_>, waiter: RequestId, object: u64, pages: &Range<u64>) {
        if let Some(((fetched, end_page), fetch)) = &mut self.only {
            if *fetched == object && !overlap(&(fetch.first_page..*end_page), pages).is_empty() {
                ctx.hold(waiter);
                fetch.waiters.push(waiter);
            }
        } else if !self.many.is_empty() && !pages.is_empty() {
            self.join_any(ctx, waiter, object, pages);
        }
    }

    #[inline(never)]
    fn join_any(&mut self, ctx: &mut Context<'_>, waiter: RequestId, object: u64, pages: &Range<u64>) {
        let later = self.many.range_mut((object, pages.start + 1)..=(object, u64::MAX));
        for (_, fetch) in later.take_while(|(_, fetch)| fetch.first_page < pages.end) {
            ctx.hold(waiter);
            fetch.waiters.push(waiter);
        }
    }

    /// Registers a fetch of the first stretch of `pages` that none brings yet, and moves `pages` past it.
    #[inline]
    pub fn begin(&mut self, object: u64, pages: &mut Range<u64>) -> Option<Range<u64>> {
        if pages.is_empty() {
            return None;
        } else if self.is_empty() {
            self.only = Some(((object, pages.end), Fetch { first_page: pages.start, waiters: SmallVec::new() }));
            return Some(std::mem::replace(&mut pages.start, pages.end)..pages.end);
        }
        self.begin_among_others(object, pages)
    }

    #[inline(never)]
    fn begin_among_others(&mut self, object: u64, pages: &mut Range<u64>) -> Option<Range<u64>> {
        self.many.extend(self.only.take());
        let mut gap_end = pages.end;
        for (&(_, end_page), fetch) in self.many.range((object, pages.start + 1)..=(object, u64::MAX)) {
            if fetch.first_page > pages.start || pages.start >= pages.end {
                gap_end = gap_end.min(fetch.first_page);
                break;
            }
            pages.start = end_page;
        }
        let gap = Some(pages.start..gap_end).filter(|gap| !gap.is_empty())?;
        self.many.insert((object, gap.end), Fetch { first_page: gap.start, waiters: SmallVec::new() });
        pages.start = gap.end;
        Some(gap)
    }

    #[inline]
    pub fn end(&mut self, ctx: &mut Context<'_>, object: u64, end_page: u64, status: Status) {
        let only = self.only.take_if(|only| only.0 == (object, end_page)).map(|only| only.1);
        if let Some(fetch) = only.or_else(|| self.many.remove(&(object, end_page))) {
            fetch.waiters.iter().for_each(|&waiter| ctx.release(waiter, status));
        }
    }
}
