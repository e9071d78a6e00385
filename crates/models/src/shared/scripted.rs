//! A layer whose state changes as soon as a request arrives, and whose I/O then follows a script.

use stacksim_core::{Abort, Completion, Context, Control, Findings, Flags, Layer, ObjectId, Request, RequestId, Time};

use super::{
    Retries,
    script::{JobId, Script, Scripts},
};

stacksim_core::tags! {
    enum Topic {
        Script(JobId),
        Attempt(usize),
        Upkeep,
    }
}

/// An error ends the run, and says why.
pub(crate) trait Planner {
    fn request(&mut self, ctx: &mut Context<'_>, request: &Request, script: &mut Script) -> Result<(), Abort>;

    /// Its script follows all earlier ones.
    fn control(&mut self, _ctx: &mut Context<'_>, _control: Control, _script: &mut Script) -> Result<(), Abort> {
        Ok(())
    }

    /// See [`Layer::occupy`].
    fn occupy(&mut self, ctx: &mut Context<'_>, file: ObjectId, origin: u16) -> Result<(), Abort> {
        ctx.occupy_below(file, origin);
        Ok(())
    }

    /// When it next has work of its own. That begins once the last such work has ended.
    fn upkeep_due(&self) -> Option<Time> {
        None
    }

    fn upkeep(&mut self, _ctx: &mut Context<'_>, _script: &mut Script) -> Result<(), Abort> {
        Ok(())
    }

    /// From now on it must do without the machine that has stopped.
    fn notice_failure(&mut self) {}

    fn end_workload(&mut self) {}

    fn report(&self, findings: &mut Findings<'_>);

    fn audit(&self) -> Result<(), String> {
        Ok(())
    }
}

pub(crate) struct Scripted<P> {
    planner: P,
    scripts: Scripts,
    retries: Retries,
    upkeep: JobId,
    is_timer_set: bool,
    has_workload_ended: bool,
}

impl<P: Planner> Scripted<P> {
    pub fn new(planner: P) -> Self {
        Self::retrying(planner, None)
    }

    /// For a layer that is to lose a machine, and notices that after this long.
    pub fn retrying(planner: P, notices_after: Option<Time>) -> Self {
        Self {
            planner,
            scripts: Scripts::new(|job| Topic::Script(job).tag()),
            retries: Retries::new(notices_after, |attempt| Topic::Attempt(attempt).tag()),
            upkeep: 0,
            is_timer_set: false,
            has_workload_ended: false,
        }
    }

    fn start(
        &mut self,
        ctx: &mut Context<'_>,
        owner: Option<RequestId>,
        plan: impl FnOnce(&mut P, &mut Context<'_>, &mut Script) -> Result<(), Abort>,
    ) -> JobId {
        if self.retries.has_noticed(ctx.now()) {
            self.planner.notice_failure();
        }
        let mut script = self.scripts.blank();
        let job = script.job;
        match plan(&mut self.planner, ctx, &mut script) {
            Ok(()) => self.scripts.start(ctx, owner, script),
            Err(reason) => ctx.abort(reason),
        }
        owner.inspect(|&owner| ctx.complete(owner));
        job
    }

    fn upkeep_due(&self) -> Option<Time> {
        self.planner.upkeep_due().filter(|_| !self.has_workload_ended && !self.scripts.is_running(self.upkeep))
    }

    fn arm(&mut self, ctx: &mut Context<'_>) {
        if let Some(due) = self.upkeep_due().filter(|_| !self.is_timer_set) {
            self.is_timer_set = true;
            ctx.set_timer(due, Topic::Upkeep.tag());
        }
    }
}

impl<P: Planner> Layer for Scripted<P> {
    fn on_request(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        let id = self.retries.begin(ctx, id, request);
        self.start(ctx, Some(id), |planner, ctx, script| {
            planner.request(ctx, &request, script)?;
            if request.flags.contains(Flags::BACKGROUND) {
                script.steps.iter_mut().for_each(|step| step.mark(Flags::BACKGROUND));
            }
            Ok(())
        });
        self.arm(ctx);
    }

    fn on_completion(&mut self, ctx: &mut Context<'_>, completion: Completion) {
        match Topic::of(completion.tag) {
            Topic::Script(job) => self.scripts.on_completion(ctx, job, &completion),
            Topic::Attempt(attempt) => self.retries.on_completion(ctx, attempt, completion.status),
            Topic::Upkeep => {}
        }
        self.arm(ctx);
    }

    fn on_timer(&mut self, ctx: &mut Context<'_>, tag: u64) {
        if let Topic::Attempt(attempt) = Topic::of(tag) {
            let (id, request) = self.retries.on_timer(attempt);
            self.on_request(ctx, id, request);
        } else {
            self.is_timer_set = false;
            if self.upkeep_due().is_some_and(|due| due <= ctx.now()) {
                self.upkeep = self.start(ctx, None, P::upkeep);
            }
        }
        self.arm(ctx);
    }

    fn on_control(&mut self, ctx: &mut Context<'_>, id: RequestId, control: Control) {
        self.start(ctx, Some(id), |planner, ctx, script| {
            script.follows_all = true;
            planner.control(ctx, control, script)
        });
    }

    fn occupy(&mut self, ctx: &mut Context<'_>, file: ObjectId, origin: u16) {
        self.planner.occupy(ctx, file, origin).unwrap_or_else(|reason| ctx.abort(reason));
    }

    fn on_machine_failure(&mut self, ctx: &mut Context<'_>, _: u16) {
        self.retries.note_failure(ctx.now());
    }

    fn end_workload(&mut self, _: Time) {
        self.has_workload_ended = true;
        self.planner.end_workload();
    }

    fn report(&self, findings: &mut Findings<'_>) {
        self.planner.report(findings);
    }

    fn audit(&self) -> Result<(), String> {
        self.planner.audit()
    }
}
