//! Has a request that fails because a machine has stopped wait until that is noticed, and then try again.

use slab::Slab;
use stacksim_core::{Context, Flags, Reply, Request, RequestId, Status, Time};

pub(crate) struct Retries {
    /// How long a stopped machine goes unnoticed. There is none unless one is to stop.
    notices_after: Option<Time>,
    noticed_at: Option<Time>,
    attempts: Slab<(RequestId, Request)>,
    /// The owner's tag for an attempt's completion, and for its timer.
    tag_of: fn(usize) -> u64,
}

impl Retries {
    pub fn new(notices_after: Option<Time>, tag_of: fn(usize) -> u64) -> Self {
        Self { notices_after, noticed_at: None, attempts: Slab::new(), tag_of }
    }

    pub fn note_failure(&mut self, now: Time) {
        self.noticed_at = self.notices_after.map(|span| now + span);
    }

    pub fn has_noticed(&self, now: Time) -> bool {
        self.noticed_at.is_some_and(|time| time <= now)
    }

    /// What to serve and complete in place of `id`.
    #[inline]
    pub fn begin(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) -> RequestId {
        if self.notices_after.is_none() || self.has_noticed(ctx.now()) {
            return id;
        }
        ctx.step(request, Reply::Tag((self.tag_of)(self.attempts.insert((id, request)))))
    }

    pub fn on_completion(&mut self, ctx: &mut Context<'_>, attempt: usize, status: Status) {
        let Some(noticed_at) = self.noticed_at.filter(|_| status == Status::IoError) else {
            return ctx.complete_with(self.attempts.remove(attempt).0, status);
        };
        ctx.note_wait(self.attempts[attempt].0);
        ctx.note_outage(self.attempts[attempt].0, noticed_at - ctx.now());
        ctx.set_timer(noticed_at, (self.tag_of)(attempt));
    }

    /// The request to serve again, as a call of its own.
    pub fn on_timer(&mut self, attempt: usize) -> (RequestId, Request) {
        let (id, mut request) = self.attempts.remove(attempt);
        request.flags = request.flags.without(Flags::BATCH_CONTINUES);
        (id, request)
    }
}
