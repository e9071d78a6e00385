//! Carries out lists of waits and I/Os in simulated time.

use std::{cell::Cell, collections::VecDeque, rc::Rc};

use rustc_hash::FxHashMap;
use stacksim_core::{Completion, Context, Flags, Port, Reply, Request, RequestId, Status, Time};

use super::{Barriers, Epoch, Link};

/// The requests that one script has outstanding at most. Linux's nr_requests.
const WINDOW: u32 = 256;

/// Names a script that has been started. Later ones have larger numbers, and none has 0.
pub(crate) type JobId = u64;

/// Every step but a `Send` first waits for the requests that have been sent.
pub(crate) enum Step {
    Send(Port, Request),
    Join,
    /// Sends a request in pieces of this many bytes, each after the one before.
    Walk(Port, Request, u64),
    Wait(Time),
    /// Takes this many bytes over the link with this index.
    Carry(usize, u64),
    /// Waits for an earlier script, unless that has ended.
    After(JobId),
    /// Runs lists of steps side by side, and waits for all of them.
    Together(Vec<Vec<Step>>),
    /// Notes the time.
    Mark(Rc<Cell<Time>>),
}

impl Step {
    pub(super) fn mark(&mut self, flags: Flags) {
        match self {
            Self::Send(_, request) | Self::Walk(_, request, _) => *request = request.with(flags),
            Self::Together(branches) => branches.iter_mut().flatten().for_each(|step| step.mark(flags)),
            _ => {}
        }
    }
}

pub(crate) struct Script {
    pub job: JobId,
    pub steps: Vec<Step>,
    /// Whether it begins only once every earlier script has ended.
    pub follows_all: bool,
}

struct Job {
    owner: Option<RequestId>,
    steps: VecDeque<Step>,
    outstanding: u32,
    status: Status,
    followers: Vec<JobId>,
    /// A branch of another script has none.
    epoch: Option<Epoch>,
}

/// The tags of its timers and completions are those of its jobs.
#[derive(Default)]
pub(super) struct Scripts {
    pub links: Vec<Link>,
    jobs: FxHashMap<JobId, Job>,
    last_job: JobId,
    after_all: Barriers<JobId>,
    ready: VecDeque<JobId>,
}

impl Scripts {
    pub fn blank(&mut self) -> Script {
        self.last_job += 1;
        Script { job: self.last_job, steps: Vec::new(), follows_all: false }
    }

    pub fn is_running(&self, job: JobId) -> bool {
        self.jobs.contains_key(&job)
    }

    /// `owner` does not finish before the script, and takes on its failures.
    pub fn start(&mut self, ctx: &mut Context<'_>, owner: Option<RequestId>, script: Script) {
        if script.follows_all {
            self.after_all.wait(script.job);
        } else {
            self.ready.push_back(script.job);
        }
        let epoch = self.after_all.begin_work();
        self.add(ctx, owner, script, Some(epoch));
        self.run(ctx);
    }

    fn add(&mut self, ctx: &mut Context<'_>, owner: Option<RequestId>, script: Script, epoch: Option<Epoch>) {
        owner.inspect(|&owner| ctx.hold(owner));
        let (steps, followers) = (script.steps.into(), Vec::new());
        self.jobs.insert(script.job, Job { owner, steps, outstanding: 0, status: Status::Ok, followers, epoch });
    }

    pub fn on_timer(&mut self, ctx: &mut Context<'_>, job: JobId) {
        self.ready.push_back(job);
        self.run(ctx);
    }

    pub fn on_completion(&mut self, ctx: &mut Context<'_>, completion: Completion) {
        let Some(job) = self.jobs.get_mut(&completion.tag) else { return };
        (job.outstanding, job.status) = (job.outstanding - 1, job.status.max(completion.status));
        if job.owner.is_none() {
            ctx.note_unreported(&completion.request, completion.status);
        }
        job.owner.filter(|_| job.outstanding == 0).inspect(|&owner| ctx.note_wait(owner));
        self.on_timer(ctx, completion.tag);
    }

    fn run(&mut self, ctx: &mut Context<'_>) {
        while let Some(id) = self.ready.pop_front().or_else(|| self.after_all.pop_ready()) {
            while self.take_step(ctx, id) {}
        }
    }

    /// Returns whether the next step can follow at once.
    fn take_step(&mut self, ctx: &mut Context<'_>, id: JobId) -> bool {
        let Some(job) = self.jobs.get_mut(&id) else { return false };
        if job.outstanding >= if matches!(job.steps.front(), Some(Step::Send(..))) { WINDOW } else { 1 } {
            return false;
        }
        let until = |ctx: &mut Context<'_>, time: Time| {
            if time > ctx.now() {
                ctx.set_timer(time, id);
            }
            time <= ctx.now()
        };
        match job.steps.pop_front() {
            Some(Step::Send(port, request)) => {
                job.outstanding += 1;
                ctx.send(port, request, Reply::Tag(id));
            }
            Some(Step::Walk(port, mut rest, piece_bytes)) if rest.length > 0 => {
                let mut piece = rest;
                piece.length = piece_bytes.min(rest.length);
                (rest.offset, rest.length) = (piece.end(), rest.length - piece.length);
                job.steps.push_front(Step::Walk(port, rest, piece_bytes));
                job.steps.push_front(Step::Send(port, piece));
            }
            Some(Step::Join | Step::Walk(..)) => {}
            Some(Step::Wait(span)) => return until(ctx, ctx.now() + span),
            Some(Step::Carry(link, bytes)) => return until(ctx, self.links[link].carry(ctx.now(), bytes)),
            Some(Step::After(other)) => {
                return self
                    .jobs
                    .get_mut(&other)
                    .filter(|_| other != id)
                    .map(|other| other.followers.push(id))
                    .is_none();
            }
            Some(Step::Together(branches)) => {
                (1..=branches.len() as u64).for_each(|place| job.steps.push_front(Step::After(self.last_job + place)));
                let owner = job.owner;
                for steps in branches {
                    let branch = Script { steps, ..self.blank() };
                    self.ready.push_back(branch.job);
                    self.add(ctx, owner, branch, None);
                }
            }
            Some(Step::Mark(time)) => time.set(ctx.now()),
            None => self.end(ctx, id),
        }
        true
    }

    fn end(&mut self, ctx: &mut Context<'_>, id: JobId) {
        let Some(job) = self.jobs.remove(&id) else { return };
        job.owner.inspect(|&owner| ctx.release(owner, job.status));
        job.epoch.inspect(|&epoch| self.after_all.end_work(epoch));
        self.ready.extend(job.followers);
    }
}
