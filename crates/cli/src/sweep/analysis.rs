//! What a sweep's results say: each design's figures, the front of cost against latency, and the best design.

use std::cmp::Ordering;

use indexmap::{IndexMap, IndexSet};
use stacksim_core::{Outcome, Status};

use super::{
    estimate::Estimate,
    fields::{Fields, is_lifetime},
    folder::{Folder, NOT_RUN},
    notes::Warnings,
    points::{DESIGN, Manifest},
    sensitivity::Effect,
    study::{COSTS, Study, unknown_field},
};
use crate::{RunResult, report::notes::Notes};

pub(crate) const MEAN_LATENCY: &str = "workload.latency.all.mean_s";
pub(crate) const TAIL_LATENCY: &str = "workload.latency.all.p99_s";
/// Reads and writes differ too much to be pooled in an answer.
const TAILS: [&str; 2] = ["workload.latency.read.p99_s", "workload.latency.write.p99_s"];

/// Why a design cannot be chosen, whatever its figures say.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Flaw {
    /// This layer could not keep up.
    Saturated(String),
    /// This layer is full after this many seconds.
    Fills(String, f64),
    /// The long run was not reached.
    Inconclusive,
    /// Some requests end in an error, or get wrong data.
    FailsRequests,
}

impl Flaw {
    /// A study that has a requirement on failures tolerates them as far as that says.
    pub fn of(outcome: &Outcome, study: &Study) -> Option<Self> {
        let tolerates_failures =
            study.requirements().any(|(_, condition)| condition.left.starts_with("workload.failed."));
        // A file that a trace finds missing is missing on any hardware.
        if !tolerates_failures && outcome.workload.failed.keys().any(|&status| status != Status::Missing) {
            return Some(Self::FailsRequests);
        }
        let long_run = outcome.long_run.as_ref();
        let fills = long_run.and_then(|run| Some(Self::Fills(run.fills.clone()?, run.fills_after_s?)));
        match long_run.is_some_and(|run| !run.reached) {
            true => Some(Self::Inconclusive),
            false => outcome.saturated.clone().map(Self::Saturated).or(fills),
        }
    }
}

/// The points that differ only in the axes that are averaged over.
pub(crate) struct Design {
    pub points: Vec<usize>,
    /// Whether it ran with several seeds, which all gave the same figures.
    pub has_idle_seeds: bool,
    /// Why it has no figures.
    pub failure: Option<String>,
    /// By metric. A change is from the baseline, run by run.
    pub figures: Vec<Option<Estimate>>,
    pub changes: Vec<Option<Estimate>>,
    /// The requirements that it misses.
    pub misses: Vec<String>,
    pub flaw: Option<Flaw>,
    /// Whether the same hardware will not do under another of the study's loads.
    pub misses_other_load: bool,
    pub is_on_front: bool,
}

impl Design {
    pub fn mean(&self, metric: usize) -> Option<f64> {
        self.figures[metric].map(|figure| figure.mean)
    }

    pub fn is_acceptable(&self) -> bool {
        self.failure.is_none() && self.flaw.is_none() && self.misses.is_empty() && !self.misses_other_load
    }
}

pub(crate) struct Analysis {
    pub manifest: Manifest,
    /// The axes that tell designs apart.
    pub axes: Vec<usize>,
    /// Fields of results. The three below are indexes into it.
    pub metrics: IndexSet<String>,
    pub cost: usize,
    pub latency: usize,
    pub goal: usize,
    pub is_priced: bool,
    pub designs: Vec<Design>,
    pub best: Option<usize>,
    /// The index and status of each point that has no result.
    pub unfinished: Vec<(usize, String)>,
    /// Why the study's question cannot be answered as it is asked.
    pub unknown_field: Option<String>,
    pub notes: Notes,
    /// For each set of hardware that has results, its design under the worst load: first those that will do, by the goal.
    pub ranking: Vec<usize>,
    /// That of the best design's first point.
    pub best_result: Option<RunResult>,
    pub effects: Vec<Effect>,
}

/// What is kept of one result.
struct Run {
    figures: Vec<Option<f64>>,
    intervals: Vec<Option<[f64; 2]>>,
    flaw: Option<Flaw>,
}

impl Analysis {
    pub fn new(folder: &Folder<'_>, manifest: Manifest) -> Self {
        let (study, named) = (&manifest.study, manifest.study.named_fields());
        // `metrics` only add columns, and must not change the answer.
        let deciding = || named.iter().filter(|entry| entry.0 != "metrics").map(|entry| entry.1);
        let is_rented = || {
            let mut results = manifest.points.iter().filter_map(|point| folder.load(point).ok()?.service_cost);
            study.minimize.is_none() && results.any(|cost| cost.rent_usd > 0.0)
        };
        let cost = COSTS[usize::from(deciding().any(|field| field == COSTS[1]) || is_rented())];
        let is_latency = |field: &&str| field.contains("latency.") && field.ends_with("_s");
        let latency = study.latency.as_deref().or(deciding().find(is_latency)).unwrap_or(MEAN_LATENCY);
        let usual = [MEAN_LATENCY, TAIL_LATENCY]
            .into_iter()
            .filter(|_| latency == MEAN_LATENCY)
            .chain(TAILS)
            .chain(["write_amplification", "flash_lifetime_years"]);
        let metrics: IndexSet<_> = [cost, latency]
            .into_iter()
            .chain(named.iter().map(|entry| entry.1))
            .chain(usual)
            .map(String::from)
            .collect();

        let (mut known, mut warnings) = (IndexSet::new(), Warnings::default());
        let mut read = |point: usize, result: RunResult| {
            let fields = Fields::comparable(&result);
            let is_known = |metric: &str| !(manifest.points[point].lacks_price && COSTS.contains(&metric));
            let figures = metrics.iter().map(|metric| fields.number(metric).filter(|_| is_known(metric))).collect();
            let (intervals, flaw) =
                (metrics.iter().map(|metric| fields.interval(metric)).collect(), Flaw::of(&result.outcome, study));
            known.extend(fields.0.into_keys());
            warnings.add(point, &result.outcome.warnings);
            Run { figures, intervals, flaw }
        };
        let runs: Vec<Result<_, String>> =
            (0..).zip(&manifest.points).map(|(index, point)| Ok(read(index, folder.load(point)?))).collect();
        let is_priced = runs.iter().flatten().any(|run| run.figures[0] > Some(0.0));
        let goal =
            study.minimize.as_deref().or(study.maximize.as_deref()).unwrap_or(if is_priced { cost } else { latency });
        let is_unknown =
            |field: &str| !known.is_empty() && !known.contains(field) && !field.starts_with("workload.failed.");
        let unknown = named.iter().find(|entry| is_unknown(entry.1));
        let averaged = study.averaged(&manifest.axes);
        let index_of = |metric: &str| metrics.get_index_of(metric).unwrap_or(0);

        let mut analysis = Self {
            axes: (0..averaged.len()).filter(|&axis| !averaged[axis]).collect(),
            cost: index_of(cost),
            latency: index_of(latency),
            goal: index_of(goal),
            is_priced,
            designs: Vec::new(),
            best: None,
            unfinished: runs
                .iter()
                .enumerate()
                .filter_map(|(index, run)| Some((index, run.as_ref().err()?.clone())))
                .collect(),
            unknown_field: unknown
                .map(|(key, field)| format!("study.{key}: {}", unknown_field(field, known.iter().map(String::as_str)))),
            notes: Notes::default(),
            ranking: Vec::new(),
            best_result: None,
            effects: Vec::new(),
            metrics,
            manifest,
        };
        analysis.group(&runs);
        analysis.warn_of_idle_seeds();
        analysis.judge();
        let best = analysis.best.map(|best| &analysis.designs[best]);
        let is_asked = analysis.is_priced || !analysis.manifest.study.require.0.is_empty();
        let ranked =
            warnings.ranked(runs.len(), |point| best.is_none_or(|best| !is_asked || best.points.contains(&point)));
        analysis.best_result = best.and_then(|best| folder.load(&analysis.manifest.points[best.points[0]]).ok());
        analysis.notes.major.extend(ranked.major);
        analysis.notes.minor.extend(ranked.minor);
        analysis.effects = analysis.effects(folder);
        analysis
    }

    /// A point's choices on the axes that tell designs apart, and on the others.
    fn split(&self, point: usize) -> (Vec<usize>, Vec<usize>) {
        let choices = self.manifest.points[point].choices.iter().enumerate();
        let (own, averaged): (Vec<_>, Vec<_>) = choices.partition(|(axis, _)| self.axes.contains(axis));
        [own, averaged].map(|choices| choices.into_iter().map(|entry| *entry.1).collect()).into()
    }

    fn group(&mut self, runs: &[Result<Run, String>]) {
        let mut groups = IndexMap::<_, IndexMap<_, _>>::new();
        for point in 0..runs.len() {
            let (design, repeat) = self.split(point);
            groups.entry(design).or_default().insert(repeat, point);
        }
        let baseline = self.manifest.study.baseline_choices(&self.manifest.axes).unwrap_or_default();
        let figure = |point: usize, metric: usize| runs[point].as_ref().ok()?.figures[metric];
        let design = |(choices, points): (&Vec<usize>, &IndexMap<Vec<usize>, usize>)| {
            // On the axes that the baseline leaves open, each design is compared with its own like.
            let reference: Vec<_> = self
                .axes
                .iter()
                .zip(choices)
                .map(|(&axis, &own)| baseline.get(axis).copied().flatten().unwrap_or(own))
                .collect();
            let reference = groups.get(&reference).filter(|_| reference != *choices);
            let change =
                |metric| {
                    Estimate::of(points.iter().map(|(repeat, &point)| {
                        Some(figure(point, metric)? - figure(*reference?.get(repeat)?, metric)?)
                    }))
                };
            let estimate = |metric: usize| {
                let samples = points.values().map(|&point| figure(point, metric));
                let estimate = if is_lifetime(&self.metrics[metric]) {
                    Estimate::of_lifetimes(samples)
                } else {
                    Estimate::of(samples)
                };
                Some(estimate?.within(points.values().map(|&point| runs[point].as_ref().ok()?.intervals[metric])))
            };
            Design {
                points: points.values().copied().collect(),
                has_idle_seeds: self.are_seeds_idle(points.values().copied(), runs),
                failure: points.values().find_map(|&point| runs[point].as_ref().err().cloned()),
                figures: (0..self.metrics.len()).map(estimate).collect(),
                changes: (0..self.metrics.len())
                    .map(|metric| change(metric).filter(|change| change.mean.is_finite()))
                    .collect(),
                misses: Vec::new(),
                flaw: points.values().find_map(|&point| runs[point].as_ref().ok()?.flaw.clone()),
                misses_other_load: false,
                is_on_front: false,
            }
        };
        self.designs = groups.iter().map(design).collect();
    }

    fn are_seeds_idle(&self, points: impl Iterator<Item = usize>, runs: &[Result<Run, String>]) -> bool {
        let Some(seed) = self.manifest.axes.iter().position(|axis| axis.key == "seed") else { return false };
        let (mut first_runs, mut comparisons) = (IndexMap::new(), Vec::new());
        for (choices, run) in
            points.filter_map(|point| Some((&self.manifest.points[point].choices, runs[point].as_ref().ok()?)))
        {
            let others = [&choices[..seed], &choices[seed + 1..]].concat();
            comparisons.extend(first_runs.insert(others, run).map(|earlier| earlier.figures == run.figures));
        }
        !comparisons.is_empty() && !comparisons.contains(&false)
    }

    fn warn_of_idle_seeds(&mut self) {
        let (idle, all) = (self.designs.iter().filter(|design| design.has_idle_seeds).count(), self.designs.len());
        self.notes.major.extend((idle > 0).then(|| {
            format!(
                "The seeds changed nothing in {idle} of {all} designs, so their intervals show no real certainty. Nothing \
                 in those is random. Average over something that varies, such as `workload.volume`."
            )
        }));
    }

    /// The axes that are choices, and not loads or repeats.
    pub fn hardware_axes(&self) -> Vec<usize> {
        self.axes.iter().copied().filter(|&axis| !self.manifest.study.is_condition(&self.manifest.axes[axis])).collect()
    }

    /// The designs that differ only in their load, which is a condition and no choice. Each set is as good as its worst.
    pub(super) fn designs_by_hardware(&self) -> Vec<Vec<usize>> {
        let (axes, mut sets) = (self.hardware_axes(), IndexMap::<Vec<usize>, Vec<usize>>::new());
        for (index, design) in self.designs.iter().enumerate() {
            let choices = &self.manifest.points[design.points[0]].choices;
            sets.entry(axes.iter().map(|&axis| choices[axis]).collect()).or_default().push(index);
        }
        sets.into_values().collect()
    }

    /// Lower is better.
    pub fn badness(&self, design: usize) -> Option<f64> {
        Some(self.designs[design].mean(self.goal)? * if self.manifest.study.maximize.is_some() { -1.0 } else { 1.0 })
    }

    /// The designs worth naming beside the best. The first is the next that will do. With named designs, the best try of each
    /// other name follows. Otherwise another that will do follows, and those that would have beaten the best by least.
    pub fn runners_up(&self) -> Vec<usize> {
        let best = self.best.and_then(|best| self.badness(best));
        let (fit, mut unfit): (Vec<_>, Vec<_>) =
            self.ranking.iter().partition(|&&design| self.designs[design].is_acceptable());
        unfit.reverse();
        let Some(axis) = self.manifest.axes.iter().position(|axis| axis.key == DESIGN) else {
            let nearest = unfit.into_iter().filter(|&design| best.is_none() || self.badness(design) < best);
            return fit.into_iter().skip(1).take(2).chain(nearest.take(3)).collect();
        };
        let (next, mut by_name) = (fit.get(1).copied(), IndexMap::new());
        for design in fit.into_iter().chain(unfit) {
            by_name.entry(self.manifest.points[self.designs[design].points[0]].choices[axis]).or_insert(design);
        }
        let others = by_name.into_values().filter(|&design| Some(design) != self.best && Some(design) != next);
        next.into_iter().chain(others).collect()
    }

    /// The best design, the next that will do, and the nearest that would have beaten it.
    pub fn contenders(&self) -> Vec<usize> {
        let Some(best) = self.best else { return Vec::new() };
        let (next, beats) = (
            |&design: &usize| self.designs[design].is_acceptable(),
            |&design: &usize| self.badness(design) < self.badness(best),
        );
        let rivals = self.runners_up().into_iter().filter(|&design| self.designs[design].flaw.is_none());
        [Some(best), rivals.clone().find(next), rivals.clone().find(beats)].into_iter().flatten().collect()
    }

    fn judge(&mut self) {
        let (cost, latency, goal) = (self.cost, self.latency, self.goal);
        let mut close_calls = Vec::new();
        for (text, condition) in self.manifest.study.requirements() {
            let (metric, limit) =
                (self.metrics.get_index_of(condition.left).unwrap_or(0), condition.limit().unwrap_or(f64::NAN));
            for (index, design) in self.designs.iter_mut().enumerate().filter(|(_, design)| design.failure.is_none()) {
                match design.figures[metric].filter(|figure| condition.holds_for(figure.mean, limit)) {
                    Some(figure) if figure.interval().is_some_and(|[low, high]| low < limit && limit < high) => {
                        close_calls.push((index, text))
                    }
                    Some(_) => {}
                    None => design.misses.push(text.clone()),
                }
            }
        }
        let loads = self.designs_by_hardware();
        for own in &loads {
            let has_miss = own.iter().any(|&index| !self.designs[index].is_acceptable());
            own.iter().for_each(|&index| {
                self.designs[index].misses_other_load = has_miss && self.designs[index].is_acceptable()
            });
        }
        let worst = |own: &Vec<usize>, badness: &dyn Fn(&Design) -> [f64; 2]| {
            let each = own.iter().map(|&index| (index, &self.designs[index]));
            each.max_by(|a, b| badness(a.1).partial_cmp(&badness(b.1)).unwrap_or(Ordering::Equal))
        };
        let slowness = |design: &Design| design.mean(latency).unwrap_or(0.0);
        // The latency of a saturated design says only how long the run was.
        let sound =
            loads.iter().filter(|own| self.is_priced && own.iter().all(|&index| self.designs[index].flaw.is_none()));
        let sound = sound.filter_map(|own| worst(own, &|design| [slowness(design), 0.0]));
        let sign = if self.manifest.study.maximize.is_some() { -1.0 } else { 1.0 };
        let badness = |design: &Design| [sign * design.mean(goal).unwrap_or(f64::NAN), slowness(design)];
        let has_missed =
            |&index: &usize| !self.designs[index].is_acceptable() && !self.designs[index].misses_other_load;
        let worst_load =
            |own: &Vec<usize>| own.iter().copied().find(has_missed).or(worst(own, &badness).map(|worst| worst.0));
        let mut ranking =
            Vec::from_iter(loads.iter().filter_map(worst_load).filter(|&index| self.designs[index].failure.is_none()));
        ranking.sort_by(|&a, &b| {
            let ([a, b], [of_a, of_b]) =
                ([a, b].map(|index| &self.designs[index]), [a, b].map(|index| badness(&self.designs[index])));
            let order = |place: usize| {
                of_a[place].is_nan().cmp(&of_b[place].is_nan()).then(of_a[place].total_cmp(&of_b[place]))
            };
            b.is_acceptable().cmp(&a.is_acceptable()).then(order(0)).then(order(1))
        });
        let best = ranking
            .first()
            .copied()
            .filter(|&index| self.designs[index].is_acceptable() && self.designs[index].mean(goal).is_some());
        let mut placed: Vec<_> =
            sound.filter_map(|(index, design)| Some((design.mean(cost)?, design.mean(latency)?, index))).collect();
        placed.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
        let mut fastest_s = f64::INFINITY;
        for (_, latency_s, index) in placed {
            self.designs[index].is_on_front = latency_s < fastest_s;
            fastest_s = fastest_s.min(latency_s);
        }
        (self.best, self.ranking) = (best, ranking);
        for (_, text) in close_calls.into_iter().filter(|call| Some(call.0) == self.best) {
            self.notes.major.push(format!(
                "The best design meets `{text}` by less than its confidence interval, so it may miss it."
            ));
        }
        let best_usd = self.best.and_then(|best| self.designs[best].mean(cost)).filter(|_| goal == cost);
        let is_cheaper = |design: &&Design| Some(self.manifest.points[design.points[0]].least_cost_usd) < best_usd;
        let open =
            self.designs.iter().filter(|design| design.flaw == Some(Flaw::Inconclusive)).filter(is_cheaper).count();
        self.notes.major.extend((open > 0).then(|| {
            format!(
                "Of the designs that may be cheaper, {open} did not reach the long run. A larger `effort` would settle that."
            )
        }));
    }

    pub fn failures(&self) -> impl Iterator<Item = &(usize, String)> {
        self.unfinished.iter().filter(|(_, status)| status != NOT_RUN)
    }
}
