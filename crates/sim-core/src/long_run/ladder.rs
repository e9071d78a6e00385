//! Chooses the scales to try, from the smallest miniature up to the largest that the budget allows.

use super::{
    Guess, Nature, OnProgress, Ongoing, Setting, Sizes, Tempo, Terms,
    intervals::{self, Evidence},
    rhythm::add_peak,
    trial::{Allowance, Ending, Setup, Trial},
};
use crate::{Miniature, Outcome, Pace, RunError, Simulation, StackPlan};

/// The work that a long run may take for each layer of its stack. A unit takes about a fifth of a microsecond.
const WORK_PER_LAYER: f64 = 25e6;
/// A cluster that is cut to a few machines may take this many times that.
const CLUSTER_EFFORT: f64 = 2.0;
/// A trace adds this much for each of its requests, so that it can always be played a few times.
const WORK_PER_TRACED_REQUEST: f64 = 30.0;

/// A unit of work gives about this much preloaded data its place, or writes this much. A store that is too large even to
/// place is not tried at full size.
const PLACED_BYTES_PER_WORK: f64 = 2e5;
const WRITTEN_BYTES_PER_WORK: f64 = 100.0;

/// How many times larger a miniature is than the one before.
const SHORTEST_STEP: f64 = 1.5;
const LONGEST_STEP: f64 = 16.0;
const LONGEST_LAST_STEP: f64 = 6.0;

const DEEPEST_DIVISOR: f64 = (1 << 24) as f64;

/// A trial in search of the error of scaling needs no more requests than this, whatever the scenario asks for.
const COMPANION_REQUESTS: u64 = 100_000;

/// A miniature shortens an outage, and must leave about this many requests for the stopped machine within it.
const OUTAGE_REQUESTS: f64 = 50.0;

/// Climbs the ladder, and gives the last trial's outcome with its intervals.
pub(super) fn run(
    plan: &StackPlan<'_>,
    workload: &dyn Ongoing,
    terms: &Terms,
    on_progress: OnProgress<'_>,
) -> Result<Outcome, RunError> {
    let sizes = Sizes::of(plan);
    let mut nature = workload.nature(&sizes, terms.service_life);
    nature.grows &= !plan.drops_old_data();
    let layers = plan.layers.iter().filter(|layer| layer.instances > 0).count() as f64;
    let traced_work = WORK_PER_TRACED_REQUEST * nature.pass_requests.unwrap_or(0) as f64;
    let budget = terms.effort * WORK_PER_LAYER * layers + traced_work;
    let mut ladder = Ladder {
        plan,
        workload,
        terms,
        sizes,
        nature,
        budget,
        spent: 0.0,
        machine_share: 1.0,
        deepest_divisor: DEEPEST_DIVISOR,
        held_peak: None,
        trials: Vec::new(),
        on_progress,
    };
    let others = match ladder.climb().and_then(|()| Ok((ladder.try_other_guesses()?, ladder.try_peaks()?))) {
        Err(RunError::Stopped) if terms.keeps_partial && !ladder.trials.is_empty() => None,
        ending => Some(ending?),
    };
    let mut last = ladder.trials.pop().expect("the ladder ends with a trial");
    last.outcome.partial |= others.is_none();
    let (companion, (guesses, peaks)) =
        (ladder.trials.pop().filter(|_| last.divisor > 1.0), others.unwrap_or_default());
    let mut outcome = intervals::conclude(last, &Evidence { companion, guesses });
    peaks.iter().for_each(|(tempo, peak)| add_peak(&mut outcome, tempo, peak));
    Ok(outcome)
}

struct Ladder<'a> {
    plan: &'a StackPlan<'a>,
    workload: &'a dyn Ongoing,
    terms: &'a Terms,
    sizes: Sizes,
    nature: Nature,
    budget: f64,
    spent: f64,
    machine_share: f64,
    deepest_divisor: f64,
    held_peak: Option<Tempo>,
    /// From the smallest miniature on.
    trials: Vec<Trial>,
    on_progress: OnProgress<'a>,
}

impl<'a> Ladder<'a> {
    fn climb(&mut self) -> Result<(), RunError> {
        if let Some(divisor) = self.terms.proven_divisor {
            self.take_slice();
            // That lies between the two scales that were compared.
            return self.measure(self.deepest_up_to((SHORTEST_STEP * divisor).floor()), 1.5 * self.budget);
        }
        let mut needed_work = self.budget;
        if self.terms.divisor.is_none() {
            let stored_bytes = self.plan.preloaded_bytes();
            if stored_bytes / PLACED_BYTES_PER_WORK > self.budget / 6.0 && self.plan.shortest_outage().is_none() {
                needed_work = stored_bytes / WRITTEN_BYTES_PER_WORK;
            } else {
                match self.try_scale(1.0, self.budget / 6.0, true)? {
                    Ending::Measured(trial) => return self.keep(*trial),
                    Ending::GaveUp { work, requests_per_s } => {
                        needed_work = work;
                        self.keep_outage_visible(requests_per_s);
                    }
                }
            }
            self.take_slice();
        }
        if let Some(divisor) = self.terms.divisor.map(|divisor| self.deepest_up_to(divisor.round())) {
            let companion = self.deepest_up_to(4.0 * divisor);
            (divisor > 1.0 && companion > divisor).then(|| self.measure(companion, self.budget)).transpose()?;
            self.measure(divisor, f64::INFINITY)?;
        } else {
            self.find_first_rung(needed_work * self.machine_share)?;
            while let Some(divisor) = self.next_divisor() {
                // A second scale that is cut short would waste the first as well.
                let first = self.trials.first().filter(|_| self.trials.len() == 1);
                let likely_work = first.map_or(0.0, |first| first.needed_work * first.divisor / divisor);
                self.measure(divisor, 1.5 * self.budget.max(likely_work))?;
            }
        }
        let last = self.trials.last().map_or((1.0, 0), |last| (last.divisor, last.long_run.simulated_requests));
        if last.1 < self.nature.least_requests && self.is_open_ended() {
            let Ending::Measured(trial) =
                self.try_with(last.0, Guess::Likely, self.allowance(last.0, f64::INFINITY), self.nature)?
            else {
                return Ok(());
            };
            self.trials.pop();
            self.keep(*trial)?;
        }
        Ok(())
    }

    /// Whether the length of measuring is the program's to choose, beyond the least that is asked for.
    fn is_open_ended(&self) -> bool {
        !self.nature.grows && self.plan.last_event().is_none()
    }

    fn keep_outage_visible(&mut self, requests_per_s: f64) {
        if let Some(outage) = self.plan.shortest_outage() {
            let requests = requests_per_s * outage.s() / f64::from(self.plan.machine_count());
            self.deepest_divisor = (requests / OUTAGE_REQUESTS).floor().clamp(1.0, DEEPEST_DIVISOR);
        }
    }

    /// Lets a few of a cluster's machines stand for all. A closed loop cannot be divided, and a failure is not alike.
    fn take_slice(&mut self) {
        let is_divisible = self.nature.is_divisible && self.nature.pace == Pace::Timed;
        let machines = self.plan.machines().filter(|machines| is_divisible && machines.count >= 2 * machines.fewest);
        self.machine_share = machines.map_or(1.0, |machines| f64::from(machines.fewest) / f64::from(machines.count));
        if self.shrunk(1.0).is_none() {
            self.machine_share = 1.0;
        }
        self.budget *= if self.machine_share < 1.0 { CLUSTER_EFFORT } else { 1.0 };
    }

    /// Goes down until a trial is cheap, or the miniature can be no smaller. `needed_work` is a guess for full size.
    fn find_first_rung(&mut self, mut needed_work: f64) -> Result<(), RunError> {
        let mut divisor = 1.0;
        loop {
            let least = divisor * needed_work / self.budget;
            let wanted = (24.0 * least).max(4.0 * divisor).min(self.deepest_divisor).ceil();
            divisor = self.deepest_up_to(wanted);
            if divisor < wanted || divisor == self.deepest_divisor {
                return self.measure_deepest(divisor);
            }
            match self.try_scale(divisor, self.budget / 8.0, true) {
                Ok(Ending::Measured(trial)) => return self.keep(*trial),
                Ok(Ending::GaveUp { work, .. }) => needed_work = work,
                Err(error) => return self.retreat(divisor, error),
            }
        }
    }

    /// Where an outage sets the limit, a still smaller miniature is the companion. It also shows whether the one that is
    /// allowed can settle. If not, that one's warm-up is kept short.
    fn measure_deepest(&mut self, divisor: f64) -> Result<(), RunError> {
        if self.deepest_divisor == DEEPEST_DIVISOR || divisor != self.deepest_divisor {
            return self.measure(divisor, 1.5 * self.budget);
        }
        let (companion, limit) = (self.deepest_up_to(4.0 * divisor), 1.5 * CLUSTER_EFFORT * self.budget);
        match self.try_scale(companion, limit * divisor / companion, true) {
            Ok(Ending::Measured(trial)) => {
                self.keep(*trial)?;
                return if companion > divisor { self.measure(divisor, 1.5 * limit) } else { Ok(()) };
            }
            Ok(Ending::GaveUp { .. }) | Err(RunError::Failed { .. }) => self.measure(divisor, 0.25 * self.budget)?,
            Err(error) => return Err(error),
        }
        if let Some(shortfall) = self.trials.last_mut().and_then(|trial| trial.long_run.shortfall.as_mut()) {
            shortfall.push_str(", and a smaller miniature would hide the outage");
        }
        Ok(())
    }

    /// The next larger miniature, unless the last two agree or no larger one is affordable.
    fn next_divisor(&self) -> Option<f64> {
        let (last, companion) = (self.trials.last()?, self.trials.iter().nth_back(1));
        if last.divisor == 1.0 || !last.long_run.reached {
            return None;
        }
        let affordable = |work: f64| (last.divisor * last.needed_work / work).ceil().max(1.0);
        let left = self.budget - self.spent;
        match companion {
            // Nothing says how large the error of scaling is without a second scale, so that is run whatever it costs.
            None if affordable(self.budget) == 1.0 => Some(1.0),
            None => Some(
                affordable(self.budget / 6.0).clamp(last.divisor / LONGEST_STEP, last.divisor / SHORTEST_STEP).ceil(),
            ),
            Some(companion) if left <= 0.0 || intervals::agree(last, companion) => None,
            // A far smaller companion would say little about the last miniature's error.
            Some(_) if last.divisor > LONGEST_LAST_STEP * affordable(left) => {
                Some(affordable(left / 4.0).max((last.divisor / LONGEST_STEP).ceil()))
            }
            Some(_) => Some(affordable(left)).filter(|&next| SHORTEST_STEP * next <= last.divisor),
        }
    }

    /// Runs a trial to its end, and keeps it.
    fn measure(&mut self, divisor: f64, limit: f64) -> Result<(), RunError> {
        match self.try_scale(divisor, limit, false) {
            Ok(Ending::Measured(trial)) => self.keep(*trial),
            Ok(Ending::GaveUp { .. }) => unreachable!("it was not to give up"),
            Err(error) => self.retreat(divisor, error),
        }
    }

    /// A first miniature may fail only because it is small, so a larger one has the last word.
    fn retreat(&mut self, divisor: f64, error: RunError) -> Result<(), RunError> {
        let RunError::Failed { path, time, reason, is_full } = error else { return Err(error) };
        if self.spent < self.budget && divisor > 1.0 && self.terms.divisor.or(self.terms.proven_divisor).is_none() {
            return self.measure((divisor / 4.0).ceil(), self.budget);
        }
        let reason = match divisor > 1.0 {
            true => {
                format!("{reason}. That was in a miniature, whose sizes and times are 1/{divisor} of the scenario's")
            }
            false => reason,
        };
        Err(RunError::Failed { path, time, reason, is_full })
    }

    fn keep(&mut self, trial: Trial) -> Result<(), RunError> {
        let is_partial = trial.outcome.partial;
        self.trials.push(trial);
        if is_partial { Err(RunError::Stopped) } else { Ok(()) }
    }

    fn allowance(&self, divisor: f64, limit: f64) -> Allowance {
        let tightening = self.budget
            / if divisor == 1.0 {
                3.0
            } else if self.trials.is_empty() {
                64.0
            } else {
                16.0
            };
        Allowance { budget: self.budget, limit, gives_up: false, least_warm_up: 0.0, tightening }
    }

    fn try_scale(&mut self, divisor: f64, limit: f64, gives_up: bool) -> Result<Ending, RunError> {
        let is_companion = divisor > 1.0 && self.nature.pass_requests.is_none() && self.is_open_ended();
        let least_requests = self.nature.least_requests.min(if is_companion { COMPANION_REQUESTS } else { u64::MAX });
        let nature = Nature { least_requests, ..self.nature };
        self.try_with(divisor, Guess::Likely, Allowance { gives_up, ..self.allowance(divisor, limit) }, nature)
    }

    /// A trial whose warm-up turns out to have ended too soon is run again with a longer one.
    fn try_with(
        &mut self,
        divisor: f64,
        guess: Guess,
        mut allowance: Allowance,
        nature: Nature,
    ) -> Result<Ending, RunError> {
        let unshrunk = || RunError::Input("the stack cannot be prepared for the long run. Set `warmup`".into());
        let (plan, miniature) = self.shrunk(divisor).ok_or_else(unshrunk)?;
        let stack = Sizes { devices: self.sizes.devices, ..Sizes::of(&plan) };
        let tempo = self.held_peak.unwrap_or_else(|| self.nature.rhythm.tempo(self.machine_share));
        loop {
            let (setting, spent_before) =
                (Setting { miniature, stack: stack.clone(), capacity_bytes: None, guess, tempo }, self.spent);
            let setup = Setup { plan: &plan, workload: self.workload, setting, nature, terms: self.terms, allowance };
            match setup.run(&mut self.spent, self.on_progress)? {
                Ending::Measured(trial)
                    if trial.has_drifted && 2.0 * (self.spent - spent_before) < allowance.limit.min(self.budget) =>
                {
                    allowance.least_warm_up = 1.5 * (self.spent - spent_before);
                }
                // A trial on a short allowance that had not settled says only that it needs more.
                Ending::Measured(trial) if allowance.gives_up && !trial.long_run.reached && !trial.outcome.partial => {
                    let requests_per_s = trial.long_run.simulated_requests as f64 * divisor / trial.long_run.measured_s;
                    return Ok(Ending::GaveUp { work: 4.0 * (self.spent - spent_before), requests_per_s });
                }
                ending => return Ok(ending),
            }
        }
    }

    /// For a trace, the same trial with more reuse and with less, and that with the likely amount before them.
    fn try_other_guesses(&mut self) -> Result<Vec<Trial>, RunError> {
        let cheaper = self.trials.iter().rev().take(2).rfind(|trial| trial.long_run.reached);
        let Some(likely) = cheaper.or(self.trials.last()).filter(|trial| self.nature.is_guessed && trial.remembers)
        else {
            return Ok(Vec::new());
        };
        let (divisor, mut trials) = (likely.divisor, vec![likely.clone()]);
        for guess in [Guess::MoreReuse, Guess::NoReuse] {
            match self.try_with(divisor, guess, self.allowance(divisor, self.budget / 2.0), self.nature) {
                Ok(Ending::Measured(trial)) if trial.outcome.partial => return Err(RunError::Stopped),
                Ok(Ending::Measured(trial)) => trials.push(*trial),
                // Data that never comes back can fill a disk that the likely guess does not.
                Ok(Ending::GaveUp { .. }) | Err(RunError::Failed { is_full: true, .. }) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(trials)
    }

    /// The last trial again, with each peak that it cut short held for good.
    fn try_peaks(&mut self) -> Result<Vec<(Tempo, Outcome)>, RunError> {
        let (rhythm, mut peaks) = (self.nature.rhythm, Vec::new());
        let Some(divisor) = self.trials.last().map(|last| last.divisor) else { return Ok(peaks) };
        for tempo in rhythm.peaks(rhythm.tempo(self.machine_share)) {
            self.held_peak = Some(tempo);
            match self.try_scale(divisor, self.budget, false) {
                Ok(Ending::Measured(trial)) if trial.outcome.partial => return Err(RunError::Stopped),
                Ok(Ending::Measured(trial)) => peaks.push((tempo, trial.outcome)),
                // A peak that never ends can fill a disk that the real load does not.
                Ok(Ending::GaveUp { .. }) | Err(RunError::Failed { is_full: true, .. }) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(peaks)
    }

    fn shrunk(&self, divisor: f64) -> Option<(StackPlan<'a>, Miniature)> {
        let mut miniature = Miniature { machine_share: self.machine_share, ..Miniature::new(divisor) };
        let demand = self.workload.shrink(&mut miniature, &self.sizes)?;
        Some((self.plan.shrunk(demand, miniature)?, miniature))
    }

    /// The largest divisor up to `wanted` that leaves a miniature that can be built.
    fn deepest_up_to(&self, wanted: f64) -> f64 {
        let can_be_built = |&divisor: &f64| {
            self.shrunk(divisor).is_some_and(|(plan, _)| Simulation::new(&plan, self.terms.seed).is_ok())
        };
        let divisors =
            std::iter::successors(Some(wanted), |divisor| Some((divisor * 0.8).floor()).filter(|&next| next > 1.0));
        divisors.into_iter().find(can_be_built).unwrap_or(1.0)
    }
}
