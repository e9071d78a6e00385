//! The event loop.

mod at_once;
mod backlog;
mod build;
mod delivery;
mod failure;
mod preflush;
mod source;
mod steps;

use std::ops::ControlFlow;

use build::Instances;
use preflush::Preflushes;
use source::Source;
pub(crate) use steps::{Levels, Steps};

use crate::{
    Abort, Chain, Control, Findings, Flags, Interface, Layer, Objects, Op, Outcome, PREFETCH_AHEAD_REQUESTS, Pace,
    Request, Scale, Shape, StackPlan, Status, Time, WarmUp, Workload,
    config::{ConfigError, Notes},
    kernel::{Action, Engine, Events, Flights, Listener, Message, Stage},
    ledger::{LayerFacts, Ledger, Reporter, RunFacts},
    plan::LayerPlan,
};

/// Progress is reported after this many requests.
const PROGRESS_EVERY: u64 = 1 << 10;

/// More than any backlog of completions that are due can hold.
const MAX_IDLE_EVENTS: u64 = 1 << 25;

const READ_BATCH_REQUESTS: usize = 64;

/// A backlog this short is ordinary queueing, however short the device's own queue.
const MIN_QUEUE_PLACES: u64 = 64;

/// Why a run gave no result.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RunError {
    /// The workload could not be read.
    #[error("{0}")]
    Input(String),
    /// No request was left to measure.
    #[error("{}", nothing_measured(*.requests, *.elapsed))]
    NothingMeasured {
        /// The requests that were issued.
        requests: u64,
        /// When the last one finished.
        elapsed: Time,
    },
    /// The caller stopped it.
    #[error("the run was stopped")]
    Stopped,
    /// A layer could not go on.
    #[error("{path} failed after {time}: {reason}")]
    Failed {
        /// The instance.
        path: String,
        /// The simulated time.
        time: Time,
        /// What went wrong.
        reason: String,
        /// Whether that was a lack of room.
        is_full: bool,
    },
}

fn nothing_measured(requests: u64, elapsed: Time) -> String {
    match requests {
        0 => "the workload gave no request. If it has a `sample`, raise that".into(),
        _ => format!(
            "the warm-up covers the whole workload ({requests} requests in {elapsed}), so nothing is left to measure"
        ),
    }
}

/// A built stack, ready to run one workload.
pub struct Simulation<'p> {
    plan: &'p StackPlan<'p>,
    layers: Vec<Box<dyn Layer>>,
    paths: Vec<String>,
    engine: Engine,
    should_audit: bool,
    keeps_partial: bool,
    has_stopped_machine: bool,
    seed: u64,
    preflushes: Preflushes,
    /// The engine's progress when it last changed, and the events that have been waited for since.
    idle_events: (u64, u64),
    /// Empty unless a rehearsal is due.
    blank_notes: Notes,
}

impl<'p> Simulation<'p> {
    /// Builds every instance of the stack.
    pub fn new(plan: &'p StackPlan<'p>, seed: u64) -> Result<Self, ConfigError> {
        Self::with_notes(plan, seed, Notes::default())
    }

    pub(crate) fn with_notes(plan: &'p StackPlan<'p>, seed: u64, notes: Notes) -> Result<Self, ConfigError> {
        let is_rehearsed = !notes.is_empty();
        let instances = Instances::build(plan, seed, notes)?;
        let hardware = instances.hardware(plan);
        let Instances { layers, wiring, paths, chains, notes, .. } = instances;
        let mut engine = Engine {
            now: Time::ZERO,
            events: Events::default(),
            messages: Default::default(),
            flights: Flights::new(plan.layers.len()),
            ledger: Ledger::new(
                plan.layers.iter().map(|layer| layer.below).collect(),
                wiring.iter().map(|wiring| (wiring.layer, wiring.shape.lanes)),
            ),
            wiring,
            hardware,
            chains,
            objects: Objects::default(),
            finishing: None,
            own_work: 0,
            progress: 0,
            occupations: Default::default(),
            abort: None,
        };
        engine.ledger.latency_log = plan.new_latency_log.as_ref().map(|new_log| new_log());
        Ok(Self {
            plan,
            layers,
            paths,
            engine,
            should_audit: false,
            keeps_partial: false,
            has_stopped_machine: false,
            seed,
            preflushes: Preflushes::default(),
            idle_events: (0, 0),
            blank_notes: if is_rehearsed { Notes::default() } else { notes },
        })
    }

    /// What the top layer shows to the workload.
    pub fn shape(&self) -> Shape {
        self.engine.wiring[self.top() as usize].shape
    }

    /// The name of the highest layer that has the top layer's capacity from nothing below it.
    pub fn capacity_owner(&self) -> &str {
        let wiring = &self.engine.wiring;
        let chain =
            std::iter::successors(wiring.last(), |above| above.below.first().map(|&below| &wiring[below as usize]));
        let owner = chain.take_while(|wiring| wiring.shape.capacity_bytes == self.shape().capacity_bytes).last();
        &self.plan.layers[owner.map_or(0, |wiring| wiring.layer as usize)].name
    }

    /// Has every layer check its invariants from time to time. It is slow, and meant for tests.
    pub fn audited(self) -> Self {
        Self { should_audit: true, ..self }
    }

    /// If the run is stopped after its warm-up, its workload ends there, and the outcome is marked as partial.
    pub fn keeping_partial(self) -> Self {
        Self { keeps_partial: true, ..self }
    }

    /// Keeps an even sample of up to `limit` of the requests that devices receive.
    pub fn sampling_requests(mut self, limit: usize) -> Self {
        self.engine.ledger.request_samples.limit = limit;
        self
    }

    /// Also finds the worst hour, if the workload's rate follows a `day` of that length.
    pub fn by_hour(mut self, day: Option<Time>) -> Self {
        day.inspect(|&day| self.engine.ledger.count_by_hour(day));
        self
    }

    /// Runs a copy of the workload for the layers that must know the future, if there are any. It must come before
    /// [`Simulation::run`].
    pub fn rehearsed<'w>(
        mut self,
        workload: impl FnOnce() -> Box<dyn Workload + 'w>,
        pace: Pace,
        on_progress: &mut dyn FnMut(u64) -> ControlFlow<()>,
    ) -> Result<Self, RunError> {
        if self.blank_notes.is_empty() {
            return Ok(self);
        }
        let (plan, seed, notes) = (self.plan, self.seed, std::mem::take(&mut self.blank_notes));
        let (should_audit, sample_limit) = (self.should_audit, self.engine.ledger.request_samples.limit);
        self.run(workload().as_mut(), pace, WarmUp::Requests(0), on_progress)?;
        let again = Self::with_notes(plan, seed, notes).map_err(|error| RunError::Input(error.to_string()))?;
        Ok(Self { should_audit, ..again.sampling_requests(sample_limit) })
    }

    /// Replays the workload and lets the stack settle. `on_progress` hears how many requests have been issued,
    /// and can stop the run.
    pub fn run(
        mut self,
        workload: &mut dyn Workload,
        pace: Pace,
        warm_up: WarmUp,
        on_progress: &mut dyn FnMut(u64) -> ControlFlow<()>,
    ) -> Result<Outcome, RunError> {
        if !self.blank_notes.is_empty() {
            return Err(self.failure(self.top(), "a layer needs a rehearsal, and none was run"));
        }
        let mut source = self.source(pace, warm_up);
        let (mut is_stopping, mut partial) = (false, false);
        self.schedule_failure(Time::ZERO);
        self.read_next(&mut source, workload)?;
        while source.has_next() {
            self.await_next(&mut source)?;
            self.issue(&mut source)?;
            is_stopping |= source.issued.is_multiple_of(PROGRESS_EVERY) && on_progress(source.issued).is_break();
            if is_stopping && !(self.keeps_partial && self.engine.ledger.is_measuring()) {
                return Err(RunError::Stopped);
            }
            partial = is_stopping && source.cut_short();
            if !partial {
                self.read_next(&mut source, workload)?;
            }
            if self.should_audit && source.issued.is_power_of_two() {
                self.audit()?;
            }
        }
        self.await_completions(&mut source)?;
        if !self.engine.ledger.is_measuring() {
            return Err(RunError::NothingMeasured { requests: source.issued, elapsed: self.engine.now });
        }
        self.engine.ledger.end_workload(self.engine.now, self.engine.hardware.take_busy());
        self.settle(&mut source)?;
        let has_growing_backlog = source.troughs.keeps_growing() || source.troughs.has_begun_to_grow();
        let mut outcome = self.into_outcome(&source, has_growing_backlog, Scale::ONE);
        if partial {
            let requests = outcome.workload.requests;
            outcome.partial = true;
            outcome.warnings.insert(
                0,
                format!("The run was interrupted, and every figure is of its first {requests} requests alone."),
            );
        }
        Ok(outcome)
    }

    fn source(&self, pace: Pace, warm_up: WarmUp) -> Source {
        let devices = self.engine.wiring.iter().filter(|wiring| wiring.below.is_empty());
        let queue_places =
            devices.fold(0, |sum, device| device.shape.queue_depth.max(MIN_QUEUE_PLACES).saturating_add(sum));
        Source::new(pace, warm_up, queue_places)
    }

    /// Handles events until the next request is due.
    #[inline(always)]
    fn await_next(&mut self, source: &mut Source) -> Result<(), RunError> {
        while source.has_next() {
            let due = source.due(self.engine.now);
            if !self.handle_event_until(due.unwrap_or(Time::MAX), source) {
                self.advance(due.ok_or_else(|| self.stuck())?);
                break;
            }
            self.drain(source)?;
        }
        Ok(())
    }

    fn await_completions(&mut self, source: &mut Source) -> Result<(), RunError> {
        while source.outstanding > 0 {
            self.handle_next_event(source)?;
        }
        Ok(())
    }

    fn handle_next_event(&mut self, source: &mut Source) -> Result<(), RunError> {
        if self.handle_event_until(Time::MAX, source) { self.drain(source) } else { Err(self.stuck()) }
    }

    fn into_outcome(mut self, source: &Source, has_growing_backlog: bool, scale: Scale) -> Outcome {
        for (parent, wiring) in self.engine.wiring.iter().enumerate() {
            for &child in wiring.below.iter().filter(|&&below| !self.engine.wiring[below as usize].is_side_stack) {
                self.engine.ledger.count_as_sent(parent, child as usize);
            }
        }
        let facts = RunFacts {
            layers: self.plan.layers.iter().map(layer_facts).collect(),
            plan_warnings: &self.plan.warnings,
            paths: &self.paths,
            machine: self.plan.machine,
            machine_count: self.plan.machine_count(),
            has_stopped_machine: self.has_stopped_machine,
            pace: source.pace,
            max_lag: source.max_lag(),
            is_closed_loop: source.is_closed_loop(),
            reached_limit: source.reached_limit(),
            has_growing_backlog,
            scale,
            end: self.engine.now,
        };
        self.engine.ledger.into_outcome(&facts, &self.engine.chains, &self.layers)
    }

    fn top(&self) -> u32 {
        self.layers.len() as u32 - 1
    }

    #[inline(always)]
    fn read_next(&mut self, source: &mut Source, workload: &mut dyn Workload) -> Result<(), RunError> {
        // Reading a file request changes the object table, so that must not run ahead.
        let reads_ahead = self.plan.layers[0].takes != Interface::File;
        let (ahead, batch) = if reads_ahead { (PREFETCH_AHEAD_REQUESTS, READ_BATCH_REQUESTS) } else { (0, 1) };
        if source.peek(ahead).is_none() {
            let Engine { objects, chains, .. } = &mut self.engine;
            workload.add_arrivals(objects, chains, batch, source.unissued()).map_err(RunError::Input)?;
        }
        if let Some(upcoming) = source.peek(ahead).filter(|_| reads_ahead) {
            let top = self.top() as usize;
            self.layers[top].prefetch(&upcoming.request);
        }
        Ok(())
    }

    fn settle(&mut self, source: &mut Source) -> Result<(), RunError> {
        self.layers.iter_mut().for_each(|layer| layer.end_workload(self.engine.now));
        self.engine.ledger.gauges.is_stale.fill(true);
        let settle = Request::new(Op::Control(Control::Settle), 0, 0, Chain::USER);
        self.engine.send(self.top(), settle, Listener::Nobody);
        self.drain(source)?;
        while !self.engine.flights.is_empty() {
            self.handle_next_event(source)?;
        }
        if self.should_audit { self.audit() } else { Ok(()) }
    }

    #[inline]
    fn advance(&mut self, time: Time) {
        if time == Time::MAX {
            self.engine.abort.get_or_insert((self.top(), "simulated time ran past its limit of 584 years".into()));
        } else if time >= self.engine.ledger.next_sample() {
            self.engine.ledger.sample_until(time, &self.layers);
        }
        self.engine.now = time;
    }

    #[inline(always)]
    fn handle_event_until(&mut self, limit: Time, source: &mut Source) -> bool {
        if limit == Time::MAX && self.is_going_nowhere() {
            return false;
        }
        let Some((time, action)) = self.engine.events.pop_until(limit) else { return false };
        self.advance(time);
        match action {
            Action::Timer { instance, tag } => {
                let (layer, mut ctx) = self.layer(instance);
                layer.on_timer(&mut ctx, tag);
            }
            Action::Release { slot } => self.engine.release(slot, Status::Ok),
            Action::Finish { slot } => self.work_from(Message::Finish(slot), source),
            Action::Fail => self.stop_machine(),
            Action::ClientReady => source.client_ready(),
        }
        true
    }

    /// Timers that only set more timers would keep a run waiting for ever.
    #[inline]
    fn is_going_nowhere(&mut self) -> bool {
        let (progress, count) = self.idle_events;
        self.idle_events = (self.engine.progress, if progress == self.engine.progress { count + 1 } else { 0 });
        self.idle_events.1 > MAX_IDLE_EVENTS
    }

    #[cold]
    fn begin_measuring(&mut self, source: &mut Source) {
        self.engine.ledger.begin_measuring(self.engine.now, source.issued > 0);
        self.layers.iter_mut().for_each(|layer| layer.begin_measuring());
        self.engine.hardware.take_busy();
        source.begin_measuring();
    }

    #[inline(always)]
    fn issue(&mut self, source: &mut Source) -> Result<(), RunError> {
        let now = self.engine.now;
        if self.engine.ledger.marks_warm_up() {
            if source.is_past_warm_up(now) {
                self.begin_measuring(source);
            } else {
                let request = &mut source.next_mut().request;
                request.chain = request.chain.in_phase(true);
            }
        }
        self.engine.ledger.note_issue(now);
        let arrival = source.take_next();
        let call = source.issue(&arrival, now);
        if let Some(cpu) = self.offer_to_top(&arrival.request) {
            self.end_served(&arrival, call, cpu, source);
            return self.drain(source);
        }
        let slot = self.engine.open(self.top(), arrival.request, Listener::Workload { kept: arrival.time, call });
        if arrival.request.op == Op::Flush || arrival.request.flags.contains(Flags::AFTER_FLUSH) {
            self.engine.messages.push_back(Message::Deliver(slot));
            self.preflushes.note_issue(arrival.request.op, &mut self.engine.messages);
            return self.drain(source);
        }
        self.work_from(Message::Deliver(slot), source);
        self.check_abort()
    }

    /// Nothing is left to happen, but requests are outstanding. The lowest layer that holds one is to blame.
    fn stuck(&self) -> RunError {
        let unfinished = || self.engine.flights.iter().filter(|flight| flight.stage != Stage::PassedOn);
        let instance = unfinished().map(|flight| flight.instance).min().unwrap_or(self.top());
        let count = unfinished().filter(|flight| flight.instance == instance).count();
        self.failure(instance, format!("it never completed {count} of its requests, which is a fault in the model"))
    }

    fn audit(&self) -> Result<(), RunError> {
        (0..)
            .zip(&self.layers)
            .filter(|&(instance, _)| !self.engine.wiring[instance as usize].has_stopped)
            .try_for_each(|(instance, layer)| layer.audit().map_err(|reason| self.failure(instance, reason)))
    }

    fn failure(&self, instance: u32, abort: impl Into<Abort>) -> RunError {
        let Abort { reason, is_full } = abort.into();
        RunError::Failed { path: self.paths[instance as usize].clone(), time: self.engine.now, reason, is_full }
    }
}

fn layer_facts(plan: &LayerPlan) -> LayerFacts<'_> {
    LayerFacts {
        name: &plan.name,
        model: plan.model_name,
        instances: plan.instances,
        cost_usd: plan.cost_usd(),
        idle_power: plan.common.idle_power,
        active_power: plan.common.active_power,
        is_device: plan.below.is_none(),
        miniature: plan.miniature.unwrap_or_default(),
    }
}

impl Reporter for Box<dyn Layer> {
    fn record_gauges(&self, record: &mut dyn FnMut(&'static str, f64)) {
        self.gauges(record);
    }

    fn add_findings(&self, findings: &mut Findings<'_>) {
        self.report(findings);
    }
}
