//! What a sweep's results say: each design's figures, the front of cost against latency, and the best design.

use std::cmp::Ordering;

use indexmap::{IndexMap, IndexSet};
use stacksim_core::{Outcome, Status};

use super::{
    estimate::Estimate,
    fields::{Fields, is_lifetime},
    folder::{Folder, NOT_RUN},
    points::Manifest,
    study::unknown_field,
};

const MEAN_LATENCY: &str = "workload.latency.all.mean_s";
const TAIL_LATENCY: &str = "workload.latency.all.p99_s";
const MAX_WARNINGS: usize = 12;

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
    /// A study that has a requirement on failures `tolerates_failures` as far as that says.
    fn of(outcome: &Outcome, tolerates_failures: bool) -> Option<Self> {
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
    /// The index of its first point.
    pub point: usize,
    pub runs: usize,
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
    pub warnings: Vec<String>,
}

/// What is kept of one result.
struct Run {
    figures: Vec<Option<f64>>,
    intervals: Vec<Option<[f64; 2]>>,
    flaw: Option<Flaw>,
}

/// A warning of several points, in the words of the first.
struct SharedWarning {
    text: String,
    point: usize,
    count: usize,
    varies: bool,
}

impl SharedWarning {
    fn text_among(&self, points: usize) -> String {
        let Self { text, point, count, varies } = self;
        let example = if *varies || *count < points { format!(", as in point {}", point + 1) } else { String::new() };
        format!("In {count} of {points} points{example}: {text}")
    }
}

impl Analysis {
    pub fn new(folder: &Folder<'_>, manifest: Manifest) -> Self {
        let (study, named) = (&manifest.study, manifest.study.named_fields());
        // `metrics` only add columns, and must not change the answer.
        let deciding = || named.iter().filter(|entry| entry.0 != "metrics").map(|entry| entry.1);
        let cost = deciding().find(|&field| field == "service_cost_usd").unwrap_or("cost_usd");
        let is_latency = |field: &&str| field.contains("latency.") && field.ends_with("_s");
        let latency = study.latency.as_deref().or(deciding().find(is_latency)).unwrap_or(MEAN_LATENCY);
        let usual = [MEAN_LATENCY, TAIL_LATENCY]
            .into_iter()
            .filter(|_| latency == MEAN_LATENCY)
            .chain(["write_amplification", "flash_lifetime_years"]);
        let metrics: IndexSet<_> = [cost, latency]
            .into_iter()
            .chain(named.iter().map(|entry| entry.1))
            .chain(usual)
            .map(String::from)
            .collect();

        let tolerates_failures =
            study.requirements().any(|(_, condition)| condition.left.starts_with("workload.failed."));
        let (mut known, mut warnings) = (IndexSet::new(), IndexMap::<_, SharedWarning>::new());
        let mut read = |point: usize, result: crate::RunResult| {
            let fields = Fields::of(&result);
            let figures = metrics.iter().map(|metric| fields.number(metric)).collect();
            let (intervals, flaw) = (
                metrics.iter().map(|metric| fields.interval(metric)).collect(),
                Flaw::of(&result.outcome, tolerates_failures),
            );
            known.extend(fields.0.into_keys());
            let distinct: IndexMap<_, _> =
                result.outcome.warnings.into_iter().map(|warning| (gist(&warning), warning)).collect();
            for (gist, warning) in distinct {
                let first = || SharedWarning { text: warning.clone(), point, count: 0, varies: false };
                let shared = warnings.entry(gist).or_insert_with(first);
                (shared.count, shared.varies) = (shared.count + 1, shared.varies || shared.text != warning);
            }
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
            warnings: warnings.values().take(MAX_WARNINGS).map(|warning| warning.text_among(runs.len())).collect(),
            metrics,
            manifest,
        };
        analysis
            .warnings
            .extend((warnings.len() > MAX_WARNINGS).then(|| "The column `warnings` of results.csv has more.".into()));
        analysis.group(&runs);
        analysis.warn_of_idle_seeds(&runs);
        analysis.judge();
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
                point: points[0],
                runs: points.len(),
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

    fn warn_of_idle_seeds(&mut self, runs: &[Result<Run, String>]) {
        let Some(seed) = self.manifest.axes.iter().position(|axis| axis.key == "seed") else { return };
        let (mut first_runs, mut comparisons) = (IndexMap::new(), Vec::new());
        for (point, run) in
            self.manifest.points.iter().zip(runs).filter_map(|(point, run)| Some((point, run.as_ref().ok()?)))
        {
            let others = [&point.choices[..seed], &point.choices[seed + 1..]].concat();
            comparisons.extend(first_runs.insert(others, run).map(|earlier| earlier.figures == run.figures));
        }
        if !comparisons.is_empty() && !comparisons.contains(&false) {
            let advice =
                "Nothing in this scenario is random. Average over something that varies, such as `workload.volume`.";
            self.warnings
                .insert(0, format!("The seeds changed nothing, so the intervals show no real certainty. {advice}"));
        }
    }

    /// The designs that differ only in their load, which is a condition and no choice. Each set is as good as its worst.
    fn designs_by_hardware(&self) -> Vec<Vec<usize>> {
        let Manifest { axes, study, points, .. } = &self.manifest;
        let mut sets = IndexMap::<Vec<usize>, Vec<usize>>::new();
        for (index, design) in self.designs.iter().enumerate() {
            let chosen_axes = self.axes.iter().filter(|&&axis| !study.is_condition(&axes[axis]));
            sets.entry(chosen_axes.map(|&axis| points[design.point].choices[axis]).collect()).or_default().push(index);
        }
        sets.into_values().collect()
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
        let ranked = loads.iter().filter_map(|own| worst(own, &badness));
        let ranked = ranked.filter(|(_, design)| design.is_acceptable() && design.mean(goal).is_some());
        let best =
            ranked.min_by(|a, b| badness(a.1).partial_cmp(&badness(b.1)).unwrap_or(Ordering::Equal)).map(|best| best.0);
        let mut placed: Vec<_> =
            sound.filter_map(|(index, design)| Some((design.mean(cost)?, design.mean(latency)?, index))).collect();
        placed.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
        let mut fastest_s = f64::INFINITY;
        for (_, latency_s, index) in placed {
            self.designs[index].is_on_front = latency_s < fastest_s;
            fastest_s = fastest_s.min(latency_s);
        }
        self.best = best;
        for (_, text) in close_calls.into_iter().filter(|call| Some(call.0) == self.best) {
            self.warnings.insert(
                0,
                format!("The best design meets `{text}` by less than its confidence interval, so it may miss it."),
            );
        }
    }

    pub fn failures(&self) -> impl Iterator<Item = &(usize, String)> {
        self.unfinished.iter().filter(|(_, status)| status != NOT_RUN)
    }
}

/// Warnings that differ only in their figures are one.
fn gist(warning: &str) -> String {
    let is_figure = |word: &str| word.starts_with(|first: char| first.is_ascii_digit());
    // The first word is often a layer's name, which may begin with a digit.
    let is_name = |index: usize, word: &str| index == 0 && word.contains(char::is_alphabetic);
    let words =
        warning.split_whitespace().enumerate().skip_while(|&(index, word)| is_figure(word) && !is_name(index, word));
    words.take_while(|&(index, word)| index == 0 || !is_figure(word)).map(|entry| entry.1).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_warning_names_the_point_whose_figures_it_gives() {
        let text = |varies| SharedWarning { text: "2 s late".into(), point: 0, count: 2, varies }.text_among(2);
        assert_eq!(
            [text(true), text(false)],
            ["In 2 of 2 points, as in point 1: 2 s late", "In 2 of 2 points: 2 s late"]
        );
    }

    #[test]
    fn warnings_are_one_only_if_they_differ_in_figures_alone() {
        assert_eq!(gist("3 lines were skipped at 5"), gist("12 lines were skipped at 7"));
        assert_ne!(gist("3 lines were skipped"), gist("3 requests failed"));
        assert_ne!(gist("870evo is worn"), gist("990pro is worn"));
    }
}
