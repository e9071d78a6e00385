//! When each page will next be used, learnt by running the workload once before.

use std::{cell::RefCell, ops::Range, rc::Rc};

use rustc_hash::FxHashMap;
use stacksim_core::{Context, Findings, config::Site};

const NEVER: u32 = u32::MAX;

/// Knows a cache's future page accesses.
#[derive(Clone, Default)]
pub struct Foresight(Rc<RefCell<Future>>);

#[derive(Default)]
struct Future {
    /// For each access of the rehearsal, the next to the same page.
    following: Vec<u32>,
    /// Each page's next access in the real run, and its last in the rehearsal.
    pages: FxHashMap<(u64, u64), (u32, u32)>,
    is_known: bool,
    accesses: u64,
    surprises: u64,
}

impl Foresight {
    /// The number of the next access to a page, which [`Directory::identity`](super::Directory::identity) names. It is
    /// `u32::MAX` if there is none.
    pub fn next_use(&self, identity: (u64, u64)) -> u32 {
        let future = self.0.borrow();
        future.pages.get(&identity).filter(|_| future.is_known).map_or(NEVER, |page| page.0)
    }

    /// Nothing, unless a policy has kept a copy.
    pub(super) fn if_wanted(self, site: &mut Site<'_>) -> Option<Self> {
        let kept = (Rc::strong_count(&self.0) > 1).then(|| site.rehearsal_notes(self.0.clone()))?;
        if !Rc::ptr_eq(&kept, &self.0) {
            self.0.replace(Future { is_known: true, ..kept.take() });
        }
        Some(self)
    }

    pub(super) fn note_use(&self, ctx: &mut Context<'_>, object: u64, pages: Range<u64>) {
        let future = &mut *self.0.borrow_mut();
        for page in pages {
            if future.is_known {
                // Following each page's own accesses keeps it right even if timing changes the order among pages.
                let next = future.pages.get_mut(&(object, page)).map(|page| &mut page.0).filter(|next| **next != NEVER);
                future.surprises += u64::from(next.as_ref().is_none_or(|next| u64::from(**next) != future.accesses));
                next.into_iter().for_each(|next| *next = future.following[*next as usize]);
                future.accesses += 1;
            } else if future.following.len() < NEVER as usize {
                let access = future.following.len() as u32;
                let last =
                    std::mem::replace(&mut future.pages.entry((object, page)).or_insert((access, access)).1, access);
                future.following.push(NEVER);
                future.following[last as usize] = if last == access { NEVER } else { access };
            } else {
                return ctx
                    .abort("its policy can foresee at most 4 billion page accesses: use a larger `page`, or `sample`");
            }
        }
    }

    pub(super) fn report(&self, findings: &mut Findings<'_>) {
        let Future { surprises, accesses, .. } = *self.0.borrow();
        if surprises > 0 {
            findings.warn(format!(
                "The order of {}'s accesses depends on its own timing, so {:.1}% were not where its policy foresaw \
                 them, and it misses more than the optimum. For the exact bound, replay a trace straight into it.",
                findings.layer,
                100.0 * surprises as f64 / accesses as f64
            ));
        }
    }
}
