//! Joins the errors of chance, of scaling and of guessing how a trace goes on into one interval for each figure.

use indexmap::IndexMap;

use super::{
    estimates::{AMPLIFICATION, Estimate, MEAN_LATENCY, QUANTILES, TAIL_LATENCY, intake_path, wear_path},
    trial::Trial,
};
use crate::{Outcome, Stat, Time};

/// Two scales agree if these figures differ by less than these shares. Those less than four times apart must be closer.
const AGREEMENT: [(&str, f64); 3] = [(AMPLIFICATION, 0.025), (MEAN_LATENCY, 0.03), (TAIL_LATENCY, 0.06)];

/// A figure that differs by this factor between two scales, and by more than chance, is taken to go on changing so.
const DIVERGENCE: f64 = 1.25;

/// An overload must be as bad at two scales to within this factor, or it may be one that shrinking has made.
const SAME_THROUGHPUT: f64 = 1.1;

/// The trials beside the last.
pub(super) struct Evidence {
    /// The next smaller miniature.
    pub companion: Option<Trial>,
    /// For a trace, the likely guess and then the others, at one scale.
    pub guesses: Vec<Trial>,
}

pub(super) fn is_lifetime(path: &str) -> bool {
    path.ends_with("lifetime_years")
}

pub(super) fn agree(last: &Trial, companion: &Trial) -> bool {
    let strictness = ((companion.divisor / last.divisor).sqrt() - 1.0).min(1.0);
    let is_close = |path: &str, share: f64| {
        let both = last.estimates.get(path).zip(companion.estimates.get(path));
        both.is_none_or(|(own, other)| (own.value - other.value).abs() <= strictness * share * own.value)
    };
    let wears_alike = (0..last.outcome.layers.len()).all(|layer| is_close(&wear_path(layer), AGREEMENT[0].1));
    let compared = if last.outcome.saturated.is_some() { &AGREEMENT[..1] } else { &AGREEMENT[..] };
    companion.long_run.reached
        && last.outcome.saturated == companion.outcome.saturated
        && wears_alike
        && compared.iter().all(|&(path, share)| is_close(path, share))
}

/// The last trial's outcome, with its intervals. If it did not reach the long run it has no lifetime.
pub(super) fn conclude(last: Trial, evidence: &Evidence) -> Outcome {
    let mut long_run = last.long_run.clone();
    long_run.shortfall = long_run.shortfall.or_else(|| doubt(&last, evidence.companion.as_ref()));
    long_run.reached = long_run.shortfall.is_none();
    let paths = last.estimates.keys().filter(|path| *path == AMPLIFICATION || path.starts_with("workload."));
    long_run.intervals = paths.map(|path| (path.clone(), interval(path, &last, evidence))).collect();
    long_run.intervals.sort_by_key(|path, _| path != AMPLIFICATION);
    keep_percentiles_in_order(&mut long_run.intervals);

    let mut outcome = last.outcome.clone();
    let mut shortest: Option<[f64; 2]> = None;
    for (index, (name, layer)) in outcome.layers.iter_mut().enumerate() {
        if !long_run.reached {
            let lifetimes = layer.stats.iter_mut().filter(|(name, _)| is_lifetime(name));
            lifetimes.for_each(|(_, years)| *years = Stat::Figure(None));
        }
        for (stat, path) in [("lifetime_years", wear_path(index)), ("rated_lifetime_years", intake_path(index))] {
            let Some(years) = layer.stats.get(stat).and_then(|years| years.value()) else { continue };
            let Some(wear) = last.estimates.get(&path) else { continue };
            let [least, most] = wear_interval(&path, &last, evidence);
            let own = [most, least].map(|bound| (years * wear.value / bound).min(f64::MAX));
            long_run.intervals.insert(format!("layers.{name}.stats.{stat}"), own);
            shortest = Some(shortest.map_or(own, |other| [0, 1].map(|end| own[end].min(other[end]))));
        }
    }
    long_run.intervals.extend(shortest.map(|years| ("flash_lifetime_years".to_owned(), years)));
    long_run.intervals.insert("cost_usd".to_owned(), [outcome.cost_usd; 2]);
    outcome.flash_lifetime_years = outcome.flash_lifetime_years.filter(|_| long_run.reached);

    if let Some((layer, seconds)) = long_run.fills.as_ref().zip(long_run.fills_after_s) {
        let after = Time::from_s_f64(seconds);
        let warning =
            format!("The data only grows, and {layer} is full after {after}. The figures are of the time until then.");
        outcome.warnings.insert(0, warning);
    }
    if let Some(shortfall) = &long_run.shortfall {
        let warning = format!(
            "The long run was not reached: {shortfall}. The figures may be far from the lasting ones. A larger \
             `effort` at the top of the scenario lets the run go on for longer."
        );
        outcome.warnings.insert(0, warning);
    }
    outcome.long_run = Some(long_run);
    outcome
}

/// However unsure a percentile is, it is no less than a lower one. The requests above each also put a floor under the mean.
fn keep_percentiles_in_order(intervals: &mut IndexMap<String, [f64; 2]>) {
    let kinds = Vec::from_iter(intervals.keys().filter_map(|path| Some(path.strip_suffix("p50_s")?.to_owned())));
    for kind in kinds {
        let (mut least_s, mut least_mean_s) = (0.0, 0.0);
        for (name, quantile) in QUANTILES {
            if let Some([low, _]) = intervals.get_mut(&format!("{kind}{name}_s")) {
                *low = low.max(least_s);
                (least_s, least_mean_s) = (*low, least_mean_s + (1.0 - quantile) * (*low - least_s));
            }
        }
        intervals.entry(format!("{kind}mean_s")).and_modify(|[low, _]| *low = low.max(least_mean_s));
    }
}

/// Why a miniature that has settled may still not stand for the full size.
fn doubt(last: &Trial, companion: Option<&Trial>) -> Option<String> {
    if last.outcome.partial {
        return Some("the run was interrupted".into());
    }
    let layer = last.outcome.saturated.as_ref().filter(|_| last.divisor > 1.0)?;
    let throughput = |trial: &Trial| trial.outcome.workload.requests as f64 / trial.outcome.elapsed_s;
    let is_easing = companion.is_some_and(|companion| throughput(last) > SAME_THROUGHPUT * throughput(companion));
    is_easing.then(|| format!("{layer} is overloaded in a miniature, but less so in a larger one"))
}

fn interval(path: &str, last: &Trial, evidence: &Evidence) -> [f64; 2] {
    let mut own = last.estimates[path];
    if let Some((companion, &other)) =
        evidence.companion.as_ref().and_then(|trial| Some((trial, trial.estimates.get(path)?)))
    {
        own = with_scaling_error(own, last.divisor, other, companion.divisor);
    }
    let mut guessed = evidence.guesses.iter().filter_map(|trial| trial.estimates.get(path)).map(|own| own.value);
    if let Some(likely) = guessed.next() {
        let (least, most) = guessed.fold((likely, likely), |(least, most), value| (value.min(least), value.max(most)));
        own.low *= if likely > 0.0 { least / likely } else { 1.0 };
        own.high += most - likely;
    }
    [own.low, own.high]
}

/// An overloaded drive wears at its top speed whatever it amplifies by, so the wear alone would look surer than it is.
fn wear_interval(path: &str, last: &Trial, evidence: &Evidence) -> [f64; 2] {
    let [least, most] = interval(path, last, evidence);
    let amplification = last.estimates.get(AMPLIFICATION).filter(|_| last.outcome.saturated.is_some());
    let Some(amplification) = amplification.filter(|own| own.value > 0.0) else { return [least, most] };
    let [low, high] =
        interval(AMPLIFICATION, last, evidence).map(|end| last.estimates[path].value * end / amplification.value);
    [least.min(low), most.max(high)]
}

/// `other` is the same figure in a smaller miniature.
fn with_scaling_error(own: Estimate, divisor: f64, other: Estimate, other_divisor: f64) -> Estimate {
    let (difference, step) = ((own.value - other.value).abs(), other_divisor / divisor);
    // Chance grows with the root of the divisor, and so does what policies gain by it. Other errors fall faster.
    let beyond_chance = (difference - own.margin().hypot(other.margin())).max(0.0);
    let mut scaled = own.widened(difference.max(beyond_chance / (step.sqrt() - 1.0)));
    let ratio = own.value / other.value;
    if (own.low > other.high || own.high < other.low) && ratio.is_normal() && ratio.max(ratio.recip()) > DIVERGENCE {
        let at_full_size = own.value * ratio.powf(divisor.ln() / step.ln()).clamp(divisor.recip(), divisor);
        (scaled.low, scaled.high) = (scaled.low.min(at_full_size), scaled.high.max(at_full_size));
    }
    scaled
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_at_least_the_one_below_it() {
        let paths = ["p50", "p90", "p99", "p999"].map(|name| format!("read.{name}_s"));
        let mut intervals =
            IndexMap::from_iter(paths.into_iter().zip([[2.0, 3.0], [4.0, 5.0], [0.1, 90.0], [6.0, 99.0]]));
        keep_percentiles_in_order(&mut intervals);
        assert_eq!(Vec::from_iter(intervals.into_values()), [[2.0, 3.0], [4.0, 5.0], [4.0, 90.0], [6.0, 99.0]]);
    }

    #[test]
    fn the_mean_is_at_least_what_the_percentiles_add_up_to() {
        let paths = ["mean", "p50", "p90"].map(|name| format!("read.{name}_s"));
        let mut intervals = IndexMap::from_iter(paths.into_iter().zip([[0.1, 50.0], [2.0, 3.0], [12.0, 15.0]]));
        keep_percentiles_in_order(&mut intervals);
        // Four tenths of the requests take at least 2 s, and one tenth 12 s.
        assert!((intervals["read.mean_s"][0] - 2.0).abs() < 1e-9);
    }

    #[test]
    fn a_figure_that_grows_with_the_miniature_is_taken_on_to_full_size() {
        let exact = |value| Estimate { value, low: value, high: value };
        // A stall of 4 s at a hundredth and of 1 s at a four-hundredth lasts 400 s.
        assert!((with_scaling_error(exact(4.0), 100.0, exact(1.0), 400.0).high - 400.0).abs() < 1e-6);
        assert_eq!(with_scaling_error(exact(4.0), 100.0, exact(3.5), 400.0).high, 4.5);
    }
}
