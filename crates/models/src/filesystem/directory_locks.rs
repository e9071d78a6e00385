//! Linux locks a directory while a name in it is made or removed, so more cores do not speed that up.

use rustc_hash::FxHashMap;
use stacksim_core::{Context, ObjectId, Objects, Op, Request, Time};

use crate::shared::Step;

/// The directory that a request locks.
#[inline]
pub(super) fn locked_by(objects: &Objects, request: &Request) -> Option<ObjectId> {
    let changes_a_name = matches!(request.op, Op::Create | Op::Mkdir | Op::Clone | Op::Delete | Op::Rename);
    changes_a_name.then(|| objects.get(request.object())).flatten().map(|object| object.parent)
}

/// A request holds the lock for its processor time.
#[derive(Default)]
pub(super) struct DirectoryLocks {
    free_at: FxHashMap<ObjectId, Time>,
}

impl DirectoryLocks {
    /// Returns when a request that takes `span` may begin.
    #[inline]
    pub fn take_turn(&mut self, ctx: &mut Context<'_>, request: &Request, span: Time) -> Time {
        let now = ctx.now();
        let Some(directory) = locked_by(ctx.objects(), request) else { return now };
        if self.free_at.len() == self.free_at.capacity() {
            self.free_at.retain(|_, free_at| *free_at > now);
            self.free_at.reserve(self.free_at.len());
        }
        let free_at = self.free_at.entry(directory).or_default();
        let start = now.max(*free_at);
        *free_at = start + span;
        start
    }

    /// The steps of a request's wait for its turn, and of its work.
    #[inline]
    pub fn steps(&mut self, ctx: &mut Context<'_>, request: &Request, span: Time) -> [Step; 2] {
        [Step::Wait(self.take_turn(ctx, request, span) - ctx.now()), Step::Compute(request.origin, span)]
    }
}
