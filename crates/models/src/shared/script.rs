//! Carries out lists of waits and I/Os that were worked out beforehand, as the kernel's steps.

use std::{cell::Cell, collections::VecDeque, rc::Rc};

use rustc_hash::FxHashMap;
use stacksim_core::{Chain, Completion, Context, Flags, Op, Peer, Port, Reply, Request, RequestId, Status, Time};

use super::{Barriers, Epoch};

/// The requests that one script has outstanding at most. Linux's nr_requests.
const WINDOW: usize = 256;

/// Names a script that has been started. Later ones have larger numbers, and none has 0.
pub(crate) type JobId = u64;

/// Every step but a `Send` first waits for the requests that have been sent.
pub(crate) enum Step {
    Send(Port, Request),
    Join,
    /// Sends a request in pieces of this many bytes, each after the one before.
    Walk(Port, Request, u64),
    Wait(Time),
    /// Takes this long on a core of this node.
    Compute(u16, Time),
    /// Takes this many bytes over the network.
    Transfer([Peer; 2], u64),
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
    /// It does not finish before the job, and takes on its failures.
    owner: Option<RequestId>,
    /// Whether a request from above hears of those.
    is_reported: bool,
    steps: VecDeque<Step>,
    status: Status,
    /// The steps of other jobs that wait for this one.
    followers: Vec<RequestId>,
    /// A branch of another script has none.
    epoch: Option<Epoch>,
}

pub(crate) struct Scripts {
    jobs: FxHashMap<JobId, Job>,
    last_job: JobId,
    after_all: Barriers<RequestId>,
    /// The layer's tag for the completions of a job.
    tag_of: fn(JobId) -> u64,
}

impl Scripts {
    pub fn new(tag_of: fn(JobId) -> u64) -> Self {
        Self { jobs: FxHashMap::default(), last_job: 0, after_all: Barriers::default(), tag_of }
    }

    pub fn blank(&mut self) -> Script {
        self.last_job += 1;
        Script { job: self.last_job, steps: Vec::new(), follows_all: false }
    }

    pub fn is_running(&self, job: JobId) -> bool {
        self.jobs.contains_key(&job)
    }

    /// `owner` does not finish before the script, and takes on its failures.
    pub fn start(&mut self, ctx: &mut Context<'_>, owner: Option<RequestId>, script: Script) {
        let (job, follows_all) = (script.job, script.follows_all);
        if follows_all {
            self.after_all.wait(self.wait(ctx, job));
        }
        let epoch = self.after_all.begin_work();
        self.add(ctx, owner, owner.is_some(), script, Some(epoch));
        if follows_all { self.release_barriers(ctx) } else { self.advance(ctx, job) }
    }

    fn add(
        &mut self,
        ctx: &mut Context<'_>,
        owner: Option<RequestId>,
        is_reported: bool,
        script: Script,
        epoch: Option<Epoch>,
    ) {
        owner.inspect(|&owner| ctx.hold(owner));
        let (steps, followers) = (script.steps.into(), Vec::new());
        self.jobs.insert(script.job, Job { owner, is_reported, steps, status: Status::Ok, followers, epoch });
    }

    pub fn on_completion(&mut self, ctx: &mut Context<'_>, id: JobId, completion: &Completion) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        job.status = job.status.max(completion.status);
        if !job.is_reported {
            ctx.note_unreported(&completion.request, completion.status);
        }
        job.owner.inspect(|&owner| ctx.note_wait(owner));
        self.advance(ctx, id);
    }

    /// A step that moves no data, and after which `job` goes on.
    fn wait(&self, ctx: &mut Context<'_>, job: JobId) -> RequestId {
        ctx.step(Request::new(Op::Stat, 0, 0, Chain::USER), Reply::Tag((self.tag_of)(job)))
    }

    /// Takes steps until one has to wait.
    fn advance(&mut self, ctx: &mut Context<'_>, id: JobId) {
        while let Some(job) = self.jobs.get_mut(&id) {
            let Some(step) = job.steps.pop_front() else { return self.end(ctx, id) };
            let step = match step {
                Step::Send(port, first) => {
                    let step = ctx.step(first, Reply::Tag((self.tag_of)(id)));
                    ctx.send(port, first, Reply::PartOf(step));
                    for _ in 1..WINDOW {
                        let Some(&Step::Send(port, request)) = job.steps.front() else { break };
                        job.steps.pop_front();
                        ctx.send(port, request, Reply::PartOf(step));
                    }
                    step
                }
                Step::Walk(port, mut rest, piece_bytes) if rest.length > 0 => {
                    let mut piece = rest;
                    piece.length = piece_bytes.min(rest.length);
                    (rest.offset, rest.length) = (piece.end(), rest.length - piece.length);
                    job.steps.push_front(Step::Walk(port, rest, piece_bytes));
                    return ctx.send(port, piece, Reply::Tag((self.tag_of)(id)));
                }
                Step::Wait(span) if span > Time::ZERO => {
                    let step = self.wait(ctx, id);
                    ctx.delay(step, span);
                    step
                }
                Step::Compute(node, span) => {
                    let step = self.wait(ctx, id);
                    ctx.compute_for(step, node, span);
                    step
                }
                Step::Transfer(peers, bytes) => {
                    let (step, arrival) = (self.wait(ctx, id), ctx.transfer(peers, bytes, ctx.now()));
                    ctx.hold_until(step, arrival);
                    step
                }
                Step::After(other) => {
                    if other == id || !self.is_running(other) {
                        continue;
                    }
                    let step = self.wait(ctx, id);
                    return self.jobs.get_mut(&other).into_iter().for_each(|other| other.followers.push(step));
                }
                Step::Together(branches) => {
                    let (is_reported, step) = (job.is_reported, self.wait(ctx, id));
                    for steps in branches {
                        let branch = Script { steps, ..self.blank() };
                        self.add(ctx, Some(step), is_reported, branch, None);
                        self.advance(ctx, self.last_job);
                    }
                    step
                }
                Step::Mark(time) => {
                    time.set(ctx.now());
                    continue;
                }
                Step::Join | Step::Walk(..) | Step::Wait(_) => continue,
            };
            return ctx.complete(step);
        }
    }

    fn end(&mut self, ctx: &mut Context<'_>, id: JobId) {
        let Some(job) = self.jobs.remove(&id) else { return };
        job.owner.inspect(|&owner| ctx.release(owner, job.status));
        job.epoch.inspect(|&epoch| self.after_all.end_work(epoch));
        job.followers.into_iter().for_each(|step| ctx.complete(step));
        self.release_barriers(ctx);
    }

    fn release_barriers(&mut self, ctx: &mut Context<'_>) {
        while let Some(step) = self.after_all.pop_ready() {
            ctx.complete(step);
        }
    }
}
