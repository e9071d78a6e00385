//! One run of a stack at one scale: a warm-up that ends by itself, and then whole cycles of measuring.

use super::{
    Guess, Nature, OnProgress, Ongoing, Phase, Setting, Terms,
    arrival::{BYTES_TOLERANCE, History, LATENCY_TOLERANCE, MOST_SLACK, Reading, Turning, Unsettled, trending},
    batches::{Batches, MIN_BATCHES},
    estimates::{AMPLIFICATION, Estimates, MEAN_LATENCY, TAIL_LATENCY, estimate},
};
use crate::{
    LongRun, Method, Outcome, RunError, Scale, Simulation, StackPlan, Time, config::Notes, ledger::Totals,
    simulation::Steps,
};

/// The clock, the work and the caller's wish to stop are looked at after this many requests.
const STEP_REQUESTS: u64 = 64;

/// Queues need this many requests to settle, and rare kinds of request to show. Costly requests may be fewer.
const LEAST_REQUESTS: u64 = 16_384;

/// Measuring may stop once amplification, mean latency and p99 have margins of these shares.
const TIGHT_MARGINS: [(&str, f64); 3] = [(AMPLIFICATION, 0.015), (MEAN_LATENCY, 0.02), (TAIL_LATENCY, 0.04)];

/// At full size, margins beyond this many times those may take this many times the work that tightening is allowed.
const FAIR_TIMES_TIGHT: f64 = 2.5;
const ROUGH_EFFORT: f64 = 2.5;

/// Measuring goes on beyond its allowance for tightening while amplification has a margin of more than this share.
const LOOSE_MARGIN: f64 = 0.08;

/// A drift that the warm-up's test let pass is at most its tolerance, and shows as at least this share of the margin.
const DRIFT_IN_MARGIN: f64 = 0.25;

/// Measuring that drifts by this many times a warm-up's limits shows that the warm-up ended on a plateau.
const MEASURED_DRIFT_SLACK: f64 = 3.0;

/// Latency alone needs no whole cycle, and is measured for this share of the warm-up.
const GLANCE_SHARE: f64 = 0.25;

/// The clock runs out after 584 years.
const LAST_WARM_UP_TIME: Time = Time::from_s(200 * 31_557_600);
const LAST_MEASURED_TIME: Time = Time::from_s(450 * 31_557_600);

/// What a trial may spend, in units of work.
#[derive(Debug, Clone, Copy)]
pub(super) struct Allowance {
    /// What the whole long run may.
    pub budget: f64,
    /// For warming up, and for measuring one cycle.
    pub limit: f64,
    /// Whether to give up as soon as that looks too little.
    pub gives_up: bool,
    /// The least for the warm-up.
    pub least_warm_up: f64,
    /// For measuring on until the figures are tight.
    pub tightening: f64,
}

/// A trial that has measured something.
#[derive(Clone)]
pub(super) struct Trial {
    pub outcome: Outcome,
    pub long_run: LongRun,
    pub divisor: f64,
    pub estimates: Estimates,
    /// The work for the warm-up and one cycle, which grows in step with the size of the miniature.
    pub needed_work: f64,
    /// Whether the figures were still moving after a warm-up that had seemed enough.
    pub has_drifted: bool,
    /// Whether the stack has any state that depends on which data it has seen.
    pub remembers: bool,
    /// The requests of the warm-up, and of the whole.
    schedule: (u64, u64),
}

pub(super) enum Ending {
    Measured(Box<Trial>),
    /// It would have taken about this much work.
    GaveUp {
        work: f64,
        requests_per_s: f64,
    },
}

/// Everything that a trial is made from.
pub(super) struct Setup<'a> {
    pub plan: &'a StackPlan<'a>,
    pub workload: &'a dyn Ongoing,
    pub setting: Setting,
    pub nature: Nature,
    pub terms: &'a Terms,
    pub allowance: Allowance,
}

impl Setup<'_> {
    /// Adds the work that it does to `spent`.
    pub fn run(&self, spent: &mut f64, on_progress: OnProgress<'_>) -> Result<Ending, RunError> {
        let (ending, notes) = self.run_once(Notes::default(), None, spent, on_progress)?;
        match ending {
            // That was the rehearsal for a layer that must know the future.
            Ending::Measured(trial) if !notes.is_empty() && !trial.outcome.partial => {
                self.run_once(notes, Some(&trial), spent, on_progress).map(|again| again.0)
            }
            ending => Ok(ending),
        }
    }

    fn run_once(
        &self,
        notes: Notes,
        rehearsal: Option<&Trial>,
        spent: &mut f64,
        on_progress: OnProgress<'_>,
    ) -> Result<(Ending, Notes), RunError> {
        let built = Simulation::with_notes(self.plan, self.terms.seed, notes);
        let mut simulation = built.map_err(|error| RunError::Input(error.to_string()))?;
        let (notes, has_slow_state) = (simulation.take_notes(), simulation.has_slow_state());
        let guess = if has_slow_state { self.setting.guess } else { Guess::Repeated };
        let setting = Setting { capacity_bytes: simulation.shape().capacity_bytes, guess, ..self.setting.clone() };
        let requests = self.workload.start(self.terms.seed, &setting);
        let day = self.nature.rhythm.day.map(|day| day.divided(setting.tempo.day_haste));
        let steps = simulation
            .sampling_requests(self.terms.request_samples)
            .by_hour(day)
            .in_steps(requests, self.nature.pace)?;
        let phase = Phase { is_measuring: false, divisor: setting.miniature.divisor, guess };
        let mut run =
            Run { setup: self, steps, phase, on_progress, rehearsal, warm_up_requests: 0, totals: Totals::default() };
        let ending = run.warm_up().and_then(|unsettled| match unsettled {
            Ok(arrival) => run.measure(arrival),
            Err(needed_work) => Ok(Err(needed_work)),
        });
        *spent += run.work();
        let ending = match ending? {
            Ok(measured) => Ending::Measured(Box::new(run.finish(measured))),
            Err(work) => Ending::GaveUp { work, requests_per_s: run.steps.issued() as f64 / run.steps.now().s() },
        };
        Ok((ending, notes))
    }

    fn cycle_requests(&self) -> u64 {
        self.nature.rhythm.cycle_requests(&self.setting.tempo, self.setting.miniature.machine_share)
    }

    /// The service life, in the miniature's own time.
    fn horizon(&self) -> Time {
        self.setting.miniature.period(self.terms.service_life)
    }
}

/// How a warm-up ended.
struct Arrival {
    /// How many times their tolerances the figures were allowed to move.
    slack: f64,
    unsettled: Option<Unsettled>,
    /// The state whose turnover is the longest cycle.
    slowest: Option<(usize, &'static str)>,
    /// See [`History::headroom`].
    headroom: f64,
}

/// How measuring ended.
struct Measured {
    batches: Batches,
    unsettled: Option<Unsettled>,
    has_drifted: bool,
    slack: f64,
    warm_up: Time,
    needed_work: f64,
    /// The layer that ran out of room.
    fills: Option<String>,
    is_partial: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Precision {
    Loose,
    Rough,
    Fair,
    Tight,
}

/// The outcome of a phase, or about the work that the trial would have taken.
type Unless<T> = Result<Result<T, f64>, RunError>;

struct Run<'a, 'p> {
    setup: &'a Setup<'a>,
    steps: Steps<'p>,
    phase: Phase,
    on_progress: OnProgress<'a>,
    /// The trial whose warm-up and length this one must repeat.
    rehearsal: Option<&'a Trial>,
    warm_up_requests: u64,
    /// At the last reading.
    totals: Totals,
}

impl Run<'_, '_> {
    fn work(&self) -> f64 {
        self.steps.work() as f64
    }

    fn issue(&mut self, requests: u64) -> Result<(), RunError> {
        self.steps.issue(requests)?;
        let is_stopped = (self.on_progress)(self.phase, self.steps.issued() - self.warm_up_requests).is_break();
        if is_stopped { Err(RunError::Stopped) } else { Ok(()) }
    }

    /// What has happened since the last call.
    fn read_totals(&mut self) -> Totals {
        let earlier = std::mem::replace(&mut self.totals, self.steps.totals());
        self.totals.since(&earlier)
    }

    /// Whether `requests` that took `work` are enough to judge by.
    fn is_enough(&self, requests: u64, work: f64) -> bool {
        requests >= LEAST_REQUESTS || work >= self.setup.allowance.budget / 64.0
    }

    fn warm_up(&mut self) -> Unless<Arrival> {
        let Setup { nature, allowance, .. } = *self.setup;
        if nature.grows {
            return Ok(Ok(Arrival { unsettled: None, slowest: None, slack: 1.0, headroom: 1.0 }));
        }
        let stretch_requests = nature.pass_requests.unwrap_or(self.setup.cycle_requests());
        let mut history = History::new(stretch_requests, self.setup.horizon().s());
        loop {
            let end = self.steps.issued() + history.stretch_requests;
            while self.steps.issued() < end {
                self.issue(STEP_REQUESTS.min(end - self.steps.issued()))?;
            }
            let totals = self.read_totals();
            history.push(Reading { totals, gauges: self.steps.gauges(), turnovers: self.steps.turnovers() });
            let work = self.work();
            // A long trace cannot be played often enough to show a trend.
            let can_judge = self.is_enough(self.steps.completed(), work)
                && (history.can_show_drift() || work >= allowance.budget / 8.0);
            let slack = (MOST_SLACK * work / allowance.budget * 2.0).clamp(1.0, MOST_SLACK);
            let unsettled = match can_judge && work >= allowance.least_warm_up {
                true => history.unsettled(self.steps.has_growing_backlog(), slack),
                false => Some(Unsettled::TooFewRequests),
            };
            let needed_work = work * unsettled.map_or(0.0, Unsettled::work_factor);
            let is_hopeless = needed_work > allowance.limit && work >= allowance.budget / 128.0;
            let has_outlived =
                self.steps.now() >= LAST_WARM_UP_TIME || can_judge && self.steps.now() >= self.setup.horizon();
            let is_over = match self.rehearsal {
                Some(rehearsal) => end >= rehearsal.schedule.0,
                None if allowance.gives_up && is_hopeless && can_judge => return Ok(Err(needed_work)),
                None => unsettled.is_none() || has_outlived || can_judge && work >= 0.75 * allowance.limit,
            };
            let least_time_work =
                work * self.setup.setting.miniature.period(nature.least_time).s() / self.steps.now().s();
            if is_over && allowance.gives_up && self.rehearsal.is_none() && least_time_work > allowance.limit {
                return Ok(Err(least_time_work));
            } else if is_over {
                let slowest = history.slowest().map(|state| (state.layer, state.name));
                let unsettled = unsettled.filter(|_| !has_outlived);
                return Ok(Ok(Arrival { unsettled, slowest, slack, headroom: history.headroom() }));
            }
        }
    }

    fn measure(&mut self, arrival: Arrival) -> Unless<Measured> {
        let Setup { nature, allowance, .. } = *self.setup;
        // A trace's requests are all measured. Under overload those in flight are too many to wait for uncounted.
        let has_event = self.setup.plan.last_event().is_some();
        let by_issue = has_event || nature.pass_requests.is_some() && !self.steps.has_growing_backlog();
        self.steps.begin_measuring(by_issue);
        (self.phase.is_measuring, self.warm_up_requests, self.totals) =
            (true, self.steps.issued(), self.steps.totals());
        let mut measured = Measured {
            batches: Batches::new(nature.pass_requests.filter(|_| !nature.grows), self.setup.cycle_requests()),
            unsettled: arrival.unsettled,
            has_drifted: false,
            slack: arrival.slack,
            warm_up: self.steps.now(),
            needed_work: 0.0,
            fills: None,
            is_partial: false,
        };
        let ending = match nature.grows {
            true => self.measure_life(&mut measured),
            false => self.measure_cycles(&mut measured, arrival.slowest),
        };
        let has_requests = self.steps.totals().requests > 0.0;
        let has_passed = nature.pass_requests.is_none_or(|pass| self.steps.issued() > pass);
        match ending {
            Ok(Err(needed_work)) => return Ok(Err(needed_work)),
            Err(RunError::Failed { path, is_full: true, .. }) if nature.grows && has_requests && has_passed => {
                measured.fills = path.rsplit('/').next().map(String::from);
            }
            Err(RunError::Stopped) if self.setup.terms.keeps_partial && has_requests => measured.is_partial = true,
            Err(error) => return Err(error),
            Ok(Ok(())) => {}
        }
        if by_issue && measured.fills.is_none() {
            self.steps.end_workload()?
        } else {
            self.steps.stop_counting()
        }
        self.close_batch(&mut measured.batches);
        if measured.needed_work == 0.0 {
            measured.needed_work = self.work();
        }
        measured.needed_work /= arrival.headroom;
        if has_event && measured.fills.is_none() {
            self.steps.settle()?;
        } else if !nature.grows
            && nature.pass_requests.is_none()
            && measured.unsettled.is_none()
            && self.setup.terms.proven_divisor.is_none()
            && measured.batches.cycle_ends.len() != 2
        {
            // Within a single cycle, a drift cannot be told from the cycle itself.
            let totals = Vec::from_iter(measured.batches.full().iter().map(|batch| &batch.totals));
            measured.unsettled =
                trending(&totals, self.steps.has_growing_backlog(), MEASURED_DRIFT_SLACK * measured.slack.sqrt());
            measured.has_drifted = measured.unsettled.is_some() && self.work() < allowance.limit;
        }
        Ok(Ok(measured))
    }

    /// Issues a few requests of the present batch.
    fn step(&mut self, batches: &mut Batches) -> Result<(), RunError> {
        let requests = batches.next_stop_requests().min(STEP_REQUESTS);
        batches.left_requests -= requests;
        self.issue(requests)?;
        if batches.left_requests == 0 {
            self.close_batch(batches);
            batches.advance();
            self.steps.swap_latencies(&mut batches.all[batches.current].latencies);
        }
        Ok(())
    }

    fn close_batch(&mut self, batches: &mut Batches) {
        let batch = &mut batches.all[batches.current];
        batch.totals.add(&self.read_totals());
        self.steps.swap_latencies(&mut batch.latencies);
    }

    /// Measures whole turnovers of the `slowest` state, until the figures are tight or the allowance is spent.
    fn measure_cycles(&mut self, measured: &mut Measured, slowest: Option<(usize, &'static str)>) -> Unless<()> {
        let Setup { nature, allowance, .. } = *self.setup;
        let (miniature, event) = (self.setup.setting.miniature, self.setup.plan.last_event());
        let least_end = measured.warm_up + miniature.period(nature.least_time).max(event.unwrap_or(Time::ZERO) * 2);
        let least_requests = match event.filter(|_| nature.pass_requests.is_none()) {
            Some(_) => (nature.least_requests as f64 / miniature.divisor) as u64,
            None => nature.least_requests,
        };
        let turnovers = |steps: &Steps<'_>| slowest.and_then(|key| steps.turnovers().get(&key).copied());
        let (warm_up_work, first_turnovers) = (self.work(), turnovers(&self.steps));
        let first_completed = self.steps.completed();
        measured.batches.cycle_ends.extend(slowest.map(|_| self.totals.clone()));
        let (mut whole_cycles, mut next_look, mut next_estimate) = (0.0, 0, 0);
        loop {
            self.step(&mut measured.batches)?;
            let requests = self.steps.issued() - self.warm_up_requests;
            if let Some(rehearsal) = self.rehearsal {
                measured.needed_work = rehearsal.needed_work;
                if self.steps.issued() >= rehearsal.schedule.1 { break } else { continue }
            } else if requests < next_look || !measured.batches.is_between_passes() {
                continue;
            }
            next_look = requests + requests / 256;
            let cycles = turnovers(&self.steps).zip(first_turnovers).map(|(now, first)| (now - first).floor());
            let has_ended_cycle = cycles.is_none_or(|cycles| cycles > whole_cycles);
            if let Some(cycles) = cycles.filter(|_| has_ended_cycle) {
                whole_cycles = cycles;
                measured.batches.cycle_ends.push(self.steps.totals());
            }
            let has_batches = nature.pass_requests.is_some() || measured.batches.full().len() >= MIN_BATCHES;
            if self.steps.now() >= LAST_MEASURED_TIME {
                break;
            } else if !has_batches || self.steps.now() < least_end {
                continue;
            }
            let (work, completed) = (self.work() - warm_up_work, self.steps.completed() - first_completed);
            let has_least =
                least_requests <= if event.is_some() || nature.pass_requests.is_some() { requests } else { completed };
            // The limit is for finding out whether this scale will do. Once it will, the whole budget is its own.
            let most_work =
                if measured.needed_work > 0.0 { allowance.budget } else { allowance.limit.min(allowance.budget) };
            let is_overdue = work > 1.5 * allowance.tightening.max(warm_up_work) && whole_cycles == 0.0
                || work > most_work - warm_up_work && work > warm_up_work;
            let has_glanced = self.setup.terms.proven_divisor.is_some() && work > GLANCE_SHARE * warm_up_work;
            // More requests would only thin out what a failure does to the figures.
            if has_least && (is_overdue || has_glanced || event.is_some()) {
                break;
            } else if !has_ended_cycle || !self.is_enough(completed, work) || requests < next_estimate {
                continue;
            }
            next_estimate = requests + requests / 8;
            let precision = self.precision(&mut measured.batches, requests);
            let next_work = work * if cycles.is_some() { 1.0 + whole_cycles.recip() } else { 1.0 };
            if precision == Precision::Loose && allowance.gives_up && warm_up_work + next_work > allowance.limit {
                return Ok(Err(warm_up_work + 2.0 * next_work));
            } else if precision != Precision::Loose && measured.needed_work == 0.0 {
                measured.needed_work = self.work();
            }
            let is_done = match precision {
                Precision::Loose => false,
                Precision::Rough => {
                    next_work > allowance.tightening * if miniature.divisor == 1.0 { ROUGH_EFFORT } else { 1.0 }
                }
                Precision::Fair => next_work > allowance.tightening,
                Precision::Tight => true,
            };
            if has_least && is_done {
                break;
            }
        }
        Ok(Ok(()))
    }

    fn precision(&mut self, batches: &mut Batches, requests: u64) -> Precision {
        // A trace's margins are its own, and more passes only average out the stack's.
        if self.setup.nature.pass_requests.is_some() {
            let is_tight = self.phase.guess == Guess::Repeated || requests >= 16 * LEAST_REQUESTS;
            return if is_tight { Precision::Tight } else { Precision::Fair };
        }
        self.close_batch(batches);
        let estimates = estimate(batches, &self.steps, false);
        self.steps.swap_latencies(&mut batches.all[batches.current].latencies);
        let is_within =
            |path: &str, share: f64| estimates.get(path).is_none_or(|own| own.margin() <= share * own.value);
        let wanted = if self.steps.has_growing_backlog() { &TIGHT_MARGINS[..1] } else { &TIGHT_MARGINS[..] };
        match wanted.iter().all(|&(path, share)| is_within(path, share)) {
            true => Precision::Tight,
            false if wanted.iter().all(|&(path, share)| is_within(path, FAIR_TIMES_TIGHT * share)) => Precision::Fair,
            false if is_within(AMPLIFICATION, LOOSE_MARGIN) || batches.cycle_ends.is_empty() => Precision::Rough,
            false => Precision::Loose,
        }
    }

    /// Measures a store that only grows, to the end of its service life.
    fn measure_life(&mut self, measured: &mut Measured) -> Unless<()> {
        let (allowance, horizon) = (self.setup.allowance, self.setup.horizon().min(LAST_MEASURED_TIME));
        let least_requests = self.setup.nature.pass_requests.unwrap_or(1);
        while self.steps.now() < horizon || self.steps.issued() < least_requests {
            self.step(&mut measured.batches)?;
            let work = self.work();
            let needed_work = work * horizon.s() / self.steps.now().s();
            if let Some(rehearsal) = self.rehearsal {
                if self.steps.issued() >= rehearsal.schedule.1 {
                    break;
                }
            } else if self.steps.issued() < least_requests {
                continue;
            } else if allowance.gives_up && needed_work > allowance.limit && work >= allowance.budget / 32.0 {
                return Ok(Err(needed_work));
            } else if work > allowance.limit {
                break;
            }
        }
        Ok(Ok(()))
    }

    fn finish(mut self, measured: Measured) -> Trial {
        let Setup { nature, plan, .. } = *self.setup;
        let (miniature, requests) = (self.setup.setting.miniature, self.totals.requests);
        let mut estimates = estimate(&measured.batches, &self.steps, nature.grows || plan.last_event().is_some());
        for (path, own) in estimates.iter_mut().filter(|_| !measured.batches.cycle_ends.is_empty()) {
            let tolerance = if path.starts_with("workload.latency") { LATENCY_TOLERANCE } else { BYTES_TOLERANCE };
            *own = own.widened(measured.slack * (tolerance * own.value).min(own.margin() / DRIFT_IN_MARGIN));
        }
        self.steps.swap_latencies(&mut measured.batches.whole().latencies);
        let machines = miniature.machine_share.recip();
        let scale =
            Scale { time: nature.pass_requests.map_or(miniature.divisor, |pass| pass as f64 / requests), machines };
        let (schedule, end) = ((self.warm_up_requests, self.steps.issued()), self.totals.elapsed_s);
        let mut outcome = self.steps.into_outcome(scale);
        outcome.timeline.scale_up(miniature.divisor, machines);
        outcome.partial = measured.is_partial;
        for request in &mut outcome.device_requests {
            request.time_s *= miniature.divisor;
            request.weight *= miniature.divisor as u64;
        }
        let measured_s = (end - measured.warm_up.s()) * miniature.divisor;
        let is_life_cut_short = nature.grows && measured.fills.is_none() && end < self.setup.horizon().s();
        let shortfall = match measured.unsettled {
            _ if measured.is_partial => Some("the run was interrupted".to_owned()),
            _ if is_life_cut_short => Some(format!(
                "the data only grows, and only {} of its service life could be simulated",
                Time::from_s_f64(measured_s)
            )),
            unsettled => unsettled.map(|unsettled| explain(unsettled, plan)),
        };
        let long_run = LongRun {
            reached: shortfall.is_none(),
            shortfall,
            method: if nature.grows { Method::ServiceLife } else { Method::SteadyState },
            has_incident: !nature.grows && plan.last_event().is_some(),
            scale: miniature.divisor.recip(),
            machine_share: miniature.machine_share,
            warmup_s: measured.warm_up.s() * miniature.divisor,
            measured_s,
            simulated_requests: requests as u64,
            fills_after_s: measured.fills.as_ref().map(|_| measured_s),
            fills: measured.fills,
            intervals: Default::default(),
        };
        let Measured { needed_work, has_drifted, .. } = measured;
        let (divisor, remembers) = (miniature.divisor, self.phase.guess != Guess::Repeated);
        Trial { outcome, long_run, divisor, estimates, needed_work, has_drifted, remembers, schedule }
    }
}

fn explain(unsettled: Unsettled, plan: &StackPlan<'_>) -> String {
    let name_of = |layer: usize| &plan.layers[layer].name;
    match unsettled {
        Unsettled::TooFewRequests => "too few requests could be simulated".to_owned(),
        Unsettled::Turnover(Turning { layer, name, turnovers, .. }) => {
            format!("the {name} of {} had been replaced only {turnovers:.2} times", name_of(layer))
        }
        Unsettled::Bytes { layer } => format!("the traffic on the media of {} was still changing", name_of(layer)),
        Unsettled::Latency => "latency was still changing".to_owned(),
        Unsettled::Gauge { layer, name } => format!("`{name}` of {} was still changing", name_of(layer)),
    }
}
