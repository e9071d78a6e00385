//! What a stack costs over its service life.

use stacksim_core::{Outcome, Time};

/// A drive's life ends with its flash or with its warranty.
pub(crate) const LIFETIMES: [&str; 2] = ["lifetime_years", "rated_lifetime_years"];

/// The purchase price, and that of the flash that is bought again. It also goes among the outcome's intervals.
///
/// There is none if flash was worn and the long run was not reached.
pub(crate) fn estimate(outcome: &mut Outcome, service_life: Time) -> Option<f64> {
    let lifetime_of = |name: &str, stat: &str| outcome.layers[name].stats.get(stat)?.value();
    let likely_usd = cost_usd(outcome, service_life, lifetime_of);
    let Some(long_run) = &outcome.long_run else { return Some(likely_usd) };
    let mut flash = outcome.layers.values().filter(|layer| layer.stats.contains_key("lifetime_years"));
    if !long_run.reached && flash.any(|layer| layer.outgoing.traffic.write_bytes > 0) {
        return None;
    }
    let bounds = [1, 0].map(|end| {
        cost_usd(outcome, service_life, |name, stat| {
            Some(long_run.intervals.get(&format!("layers.{name}.stats.{stat}"))?[end])
        })
    });
    outcome.long_run.as_mut()?.intervals.insert("service_cost_usd".into(), bounds);
    Some(likely_usd)
}

/// A layer that wears out is bought again, whole, each time that its shortest-lived instance does.
fn cost_usd(outcome: &Outcome, service_life: Time, lifetime_years: impl Fn(&str, &str) -> Option<f64>) -> f64 {
    let purchases = |years: f64| (service_life.s() / Time::YEAR.s() / years).ceil().max(1.0);
    let shortest = |name| LIFETIMES.iter().filter_map(|stat| lifetime_years(name, stat)).reduce(f64::min);
    let costs = outcome
        .layers
        .iter()
        .map(|(name, layer)| layer.cost_usd * shortest(name).filter(|&years| years > 0.0).map_or(1.0, purchases));
    costs.sum::<f64>() + outcome.machines.as_ref().map_or(0.0, |machines| machines.cost_usd)
}
