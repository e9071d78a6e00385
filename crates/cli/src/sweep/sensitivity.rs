//! How sure the answer is: each estimate is moved both ways, for the best design and its nearest rivals.

use indexmap::IndexMap;
use indicatif::ProgressBar;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    analysis::{Analysis, Flaw},
    fields::Fields,
    folder::Folder,
    points::Point,
    quantity::{self, Unit},
    runner::Runner,
    study::COSTS,
};
use crate::{Error, Scenario, run::Plan};

/// A design's first point, with one estimate multiplied.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Variation {
    what: String,
    factor: f64,
    of_point: usize,
    point: Point,
}

/// What one measurement or one quote would settle.
#[derive(Default)]
struct Estimate {
    /// Each setting's path, its unit, and whether it falls as the others rise.
    settings: Vec<(String, Unit, bool)>,
    is_speed: bool,
}

fn leaf(key: &str) -> &str {
    key.rsplit('.').next().unwrap_or(key)
}

impl Estimate {
    fn is_of_cost(&self) -> bool {
        self.settings.iter().all(|(key, ..)| {
            key.starts_with("costs.") || leaf(key).starts_with("price") || leaf(key).ends_with("_power")
        })
    }

    /// The layer whose power it is. Any other name stands for the machines.
    fn power_owner(&self) -> Option<&str> {
        self.settings[0].0.strip_suffix("_power")?.rsplit('.').nth(1)
    }

    fn changes(&self, resolved: &Value, factor: f64) -> Vec<(String, Value)> {
        let changed = |(key, unit, is_inverse): &(String, Unit, bool)| {
            let own = resolved.pointer(&format!("/{}", key.replace('.', "/")))?;
            let number =
                own.as_f64().filter(|&number| number > 0.0)? * if *is_inverse { factor.recip() } else { factor };
            let number = if key.ends_with("_share") {
                number.min(1.0)
            } else if key == "costs.pue" {
                number.max(1.0)
            } else {
                number
            };
            Some((key.clone(), unit.value(if own.is_u64() { number.round() } else { number })))
        };
        self.settings.iter().filter_map(changed).collect()
    }
}

/// A preset's estimates of geometry are left alone: its other values were fitted to them, and would make up for a change.
fn estimates_of(plan: &Plan<'_>, scenario: &Scenario) -> IndexMap<String, Estimate> {
    let mut estimates = IndexMap::<String, Estimate>::new();
    let unit_of = |value: Option<&Value>| value.and_then(quantity::of).map(|quantity| quantity.1);
    for key in plan.estimates() {
        let Some(unit) = unit_of(scenario.written(key).as_ref()) else { continue };
        let whole = key.strip_suffix("idle_power").or(key.strip_suffix("active_power"));
        let keys =
            whole.map_or(vec![key.clone()], |owner| vec![format!("{owner}idle_power"), format!("{owner}active_power")]);
        let what = whole.map_or(format!("`{key}`"), |owner| match leaf(owner.trim_end_matches('.')) {
            "machine" => "the machines' power".into(),
            layer => format!("the power of {layer}"),
        });
        estimates.insert(
            what,
            Estimate { settings: keys.into_iter().map(|key| (key, unit, false)).collect(), is_speed: false },
        );
    }
    for used in &plan.presets {
        for key in used.preset.kept_estimates(&used.table) {
            let Some(unit) = unit_of(used.preset.keys.get(key)) else { continue };
            let aspect = match unit {
                _ if key.starts_with("price") => "price",
                _ if key == "pe_cycles" => "endurance",
                Unit::Watts => "power",
                Unit::Seconds | Unit::BytesPerSecond => "speed",
                _ => continue,
            };
            let estimate = estimates.entry(format!("the {aspect} of {}", used.name)).or_default();
            estimate.is_speed = aspect == "speed";
            estimate.settings.push((format!("layers.{}.{key}", used.layer), unit, unit == Unit::Seconds));
        }
    }
    estimates
}

impl Runner<'_> {
    /// A change of price or power needs no new run.
    pub fn vary_estimates(&self, analysis: &Analysis, progress: &ProgressBar) -> Result<Vec<Variation>, Error> {
        let (manifest, mut variations) = (&self.sweep.manifest, Vec::new());
        let Some(factor) = manifest.study.uncertainty.map(|share| 1.0 + share.get()) else { return Ok(variations) };
        let cost = COSTS.iter().position(|&cost| manifest.study.minimize.as_deref() == Some(cost));
        // The best comes first, so its figures can spare a rival its runs.
        for design in analysis.contenders() {
            let of_others = variations.len();
            let (of_point, will_do) = (analysis.designs[design].points[0], analysis.designs[design].is_acceptable());
            let base = &manifest.points[of_point];
            let (Ok(scenario), Ok(plan), Ok(result)) =
                (self.sweep.scenario_of(base), self.sweep.plan(base), self.folder.load(base))
            else {
                continue;
            };
            for (what, estimate) in estimates_of(&plan, &scenario) {
                // Only slower drives can unseat the best design, and only faster ones can help one that misses.
                let can_matter = |&factor: &f64| {
                    !estimate.is_speed
                        || if will_do { factor < 1.0 && Some(design) == analysis.best } else { factor > 1.0 }
                };
                for factor in [factor.recip(), factor].into_iter().filter(can_matter) {
                    let mut point = Point { changes: estimate.changes(&result.scenario, factor), ..base.clone() };
                    let varied = self.sweep.plan(&point).ok().map(|varied| (self.sweep.key(&varied), varied));
                    let Some((key, varied)) = varied.filter(|varied| Some(&varied.0) != base.key.as_ref()) else {
                        continue;
                    };
                    if estimate.is_of_cost() {
                        let redrawn = estimate.power_owner().map(|owner| (owner, factor));
                        self.folder.save(&key, Ok(&varied.repriced(result.clone(), redrawn)))?;
                    } else if let Some((best, cost)) = analysis.best.filter(|&best| best != design).zip(cost)
                        && let (true, [Some(best_usd), _]) =
                            analysis.judge_varied(self.folder, &variations, best, &what, factor > 1.0)
                        && best_usd < varied.least_costs_usd()[cost].min(base.least_cost_usd)
                    {
                        continue;
                    }
                    point.key = Some(key);
                    variations.push(Variation { what: what.clone(), factor, of_point, point });
                }
            }
            self.run(&Vec::from_iter(variations[of_others..].iter().map(|variation| &variation.point)), progress)?;
        }
        Ok(variations)
    }
}

/// What moving one estimate does.
pub(crate) struct Effect {
    pub what: String,
    /// When it is lower and when it is higher: the design that is then best, if any will do.
    pub winners: [Option<usize>; 2],
    /// The largest shares by which the best design's goal, and its latency, move.
    pub shifts: [f64; 2],
    /// The largest share that the best design loses of its lead over a rival, or of its room under the limit on latency.
    pub lost_margin_share: f64,
}

impl Analysis {
    /// Whether a design will do with an estimate moved, and its goal and latency. One run stands for all of a design's, so
    /// it moves their mean.
    fn judge_varied(
        &self,
        folder: &Folder<'_>,
        variations: &[Variation],
        index: usize,
        what: &str,
        is_higher: bool,
    ) -> (bool, [Option<f64>; 2]) {
        let (study, design) = (&self.manifest.study, &self.designs[index]);
        let is_wanted =
            |own: &&Variation| (own.of_point, &*own.what, own.factor > 1.0) == (design.points[0], what, is_higher);
        let varied = variations.iter().find(is_wanted).and_then(|own| folder.load(&own.point).ok());
        let Some((varied, base)) = varied.zip(folder.load(&self.manifest.points[design.points[0]]).ok()) else {
            return (design.is_acceptable(), [self.goal, self.latency].map(|metric| design.mean(metric)));
        };
        let (fields, base) = (Fields::comparable(&varied), Fields::comparable(&base));
        let figure = |metric: usize| {
            let (own, before) = (fields.number(&self.metrics[metric])?, base.number(&self.metrics[metric]));
            let moved = before.zip(design.mean(metric)).map(|(before, mean)| own * mean / before);
            Some(moved.filter(|moved| moved.is_finite()).unwrap_or(own))
        };
        let meets = study.requirements().all(|(_, condition)| {
            let own = self.metrics.get_index_of(condition.left).and_then(figure);
            own.zip(condition.limit().ok()).is_some_and(|(own, limit)| condition.holds_for(own, limit))
        });
        (meets && Flaw::of(&varied.outcome, study).is_none(), [self.goal, self.latency].map(figure))
    }

    fn effect(&self, folder: &Folder<'_>, best: usize, what: &str) -> Effect {
        let (study, contenders) = (&self.manifest.study, self.contenders());
        let sign = if study.maximize.is_some() { -1.0 } else { 1.0 };
        let judge = |design, is_higher| self.judge_varied(folder, &self.manifest.variations, design, what, is_higher);
        let winner = |is_higher| {
            let judged = contenders.iter().map(|&design| (design, judge(design, is_higher)));
            let fit = judged
                .filter_map(|(design, (will_do, figures))| Some((design, sign * figures[0].filter(|_| will_do)?)));
            fit.min_by(|a, b| a.1.total_cmp(&b.1)).map(|winner| winner.0)
        };
        let before = [self.goal, self.latency].map(|metric| self.designs[best].mean(metric));
        let moved = [false, true].map(|is_higher| judge(best, is_higher).1);
        let largest = |shares: &mut dyn Iterator<Item = Option<f64>>| {
            shares.flatten().filter(|share| share.is_finite()).fold(0.0, f64::max)
        };
        let shift =
            |place: usize| largest(&mut moved.iter().map(|own| Some((own[place]? / before[place]? - 1.0).abs())));
        let rival = contenders.iter().copied().find(|&design| design != best && self.designs[design].is_acceptable());
        let lost_lead = |is_higher: bool| {
            let lead = judge(rival?, is_higher).1[0]? - moved[usize::from(is_higher)][0]?;
            Some(1.0 - lead / (self.designs[rival?].mean(self.goal)? - before[0]?))
        };
        let requirement = study.requirements().find(|own| own.1.left == self.metrics[self.latency]);
        let limit = requirement.and_then(|own| own.1.limit().ok());
        let lost_room = |own: &[Option<f64>; 2]| Some((own[1]? - before[1]?) / (limit? - before[1]?));
        let winners = [false, true].map(winner);
        let lost = largest(&mut [false, true].map(lost_lead).into_iter().chain(moved.iter().map(lost_room)));
        // A design that no longer holds its data has lost all, however fast it is.
        let lost_margin_share = if winners == [Some(best); 2] { lost } else { lost.max(1.0) };
        Effect { what: what.into(), winners, shifts: [shift(0), shift(1)], lost_margin_share }
    }

    /// Those that change the winner come first, and then those that come nearest to it. One that moves all designs alike
    /// decides nothing, however far it moves them.
    pub(super) fn effects(&self, folder: &Folder<'_>) -> Vec<Effect> {
        let Some(best) = self.best else { return Vec::new() };
        let estimates = indexmap::IndexSet::<_>::from_iter(self.manifest.variations.iter().map(|own| &*own.what));
        let mut effects = Vec::from_iter(estimates.into_iter().map(|what| self.effect(folder, best, what)));
        let weight = |effect: &Effect| {
            let lost_percent = (100.0 * effect.lost_margin_share).round();
            (effect.winners != [self.best; 2], lost_percent, effect.shifts[0].max(effect.shifts[1]))
        };
        effects.sort_by(|a, b| weight(b).partial_cmp(&weight(a)).unwrap_or(std::cmp::Ordering::Equal));
        effects
    }
}
