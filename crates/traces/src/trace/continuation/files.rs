//! What becomes of a file trace's files from one pass to the next. Those that it makes are made anew, under fresh names.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use stacksim_core::{
    ObjectId, Op, Request,
    long_run::{Guess, Setting},
};

use crate::trace::{namespace::Namespace, recurrence::Recurrence};

/// The copies of old files must not take more memory than this many files do, or more than this share of the disks.
const MAX_COPIED_FILES: usize = 1 << 20;
const MAX_COPIED_SHARE: f64 = 0.1;

pub(super) struct FilePasses {
    /// The files from before the trace that each recent pass has left, oldest first.
    left: VecDeque<Vec<Option<ObjectId>>>,
    /// An old file that the trace uses only for a while comes back after this many passes, when no cache holds it.
    copies: usize,
    /// By file, where the trace begins to append to it, and how much the earlier passes have.
    appended: FxHashMap<u64, (u64, u64)>,
}

impl FilePasses {
    pub fn new(recurrence: &Recurrence, setting: &Setting) -> Self {
        let (bytes, count) = setting.stack.devices.unwrap_or((u64::MAX, 1));
        let room_bytes = MAX_COPIED_SHARE * bytes as f64 * count as f64 / setting.miniature.divisor;
        let cached_bytes = setting.stack.caches.iter().map(|cache| cache.bytes).sum::<u64>() + setting.stack.side_bytes;
        let copied_bytes = room_bytes.min(2.0 * cached_bytes as f64 * count as f64);
        let copies = match setting.guess {
            Guess::Likely | Guess::NoReuse => 1 + (copied_bytes / recurrence.footprint_bytes.max(1) as f64) as usize,
            Guess::MoreReuse | Guess::Repeated => 1,
        };
        Self { left: VecDeque::new(), copies, appended: FxHashMap::default() }
    }

    /// The objects that stand for the old files in the pass after `ended`. Where there is none, a fresh one does.
    pub fn hand_over(&mut self, ended: &Namespace, recurrence: &Recurrence) -> Vec<Option<ObjectId>> {
        let (survivors, mut latest) = (ended.survivors(), vec![None; ended.prior_ids.len()]);
        let mut appended = FxHashMap::default();
        for (index, (&id, &initial_bytes)) in ended.prior_ids.iter().zip(ended.prior.sizes()).enumerate() {
            let Some(&written_bytes) = survivors.get(&id) else { continue };
            latest[index] = Some(id);
            if written_bytes > initial_bytes {
                let earlier_bytes = self.appended.get(&id.into()).map_or(0, |appended| appended.1);
                appended.insert(id.into(), (initial_bytes, earlier_bytes + written_bytes - initial_bytes));
            }
        }
        self.appended = appended;
        self.left.push_back(latest.clone());
        let is_due = self.left.len() >= self.copies.min(MAX_COPIED_FILES / latest.len().max(1));
        let oldest = if is_due { self.left.pop_front() } else { None };
        for (index, file) in latest.iter_mut().enumerate() {
            let is_appended = file.is_some_and(|id| self.appended.contains_key(&id.into()));
            let uses = recurrence.uses_of(index as u64);
            if uses.count > 0 && !uses.recurs() && !is_appended {
                *file = oldest.as_ref().and_then(|oldest| oldest[index]);
            }
        }
        latest
    }

    /// A log that the trace appends to goes on growing.
    #[inline]
    pub fn keep_appending(&self, request: &mut Request) {
        if let Some(&(from, earlier_bytes)) = self.appended.get(&request.target)
            && matches!(request.op, Op::Read | Op::Write)
            && request.offset >= from
        {
            request.offset += earlier_bytes;
        }
    }
}
