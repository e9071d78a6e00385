//! A run with something that happens only once, such as a failure.
//!
//! It measures the time around that. The writes of a rebuild would pass for the daily wear there, so the lifetimes come
//! from a second run in which nothing happens.

use super::{OnProgress, Ongoing, Terms, intervals::is_lifetime, ladder};
use crate::{Outcome, RunError, StackPlan, Stat};

/// Runs a workload on a stack that has long been serving it. The outcome has its `long_run`.
pub fn run(
    plan: &StackPlan<'_>,
    workload: &dyn Ongoing,
    terms: &Terms,
    on_progress: OnProgress<'_>,
) -> Result<Outcome, RunError> {
    let mut outcome = ladder::run(plan, workload, terms, on_progress)?;
    let wears = outcome.layers.values().any(|layer| layer.stats.keys().any(|name| is_lifetime(name)));
    if wears && outcome.long_run.as_ref().is_some_and(|long_run| long_run.has_incident) {
        let lasting = match (!outcome.partial).then(|| ladder::run(&plan.uneventful(), workload, terms, on_progress)) {
            Some(Err(RunError::Stopped)) if terms.keeps_partial => None,
            ending => ending.transpose()?,
        };
        take_lifetimes(&mut outcome, lasting.as_ref());
    }
    Ok(outcome)
}

/// Without a `lasting` outcome, the run was interrupted.
fn take_lifetimes(outcome: &mut Outcome, lasting: Option<&Outcome>) {
    outcome.partial |= lasting.is_none_or(|lasting| lasting.partial);
    outcome.flash_lifetime_years = lasting.and_then(|lasting| lasting.flash_lifetime_years);
    for (name, layer) in &mut outcome.layers {
        for (stat, years) in layer.stats.iter_mut().filter(|(stat, _)| is_lifetime(stat)) {
            *years = Stat::Figure(lasting.and_then(|lasting| lasting.layers.get(name)?.stats.get(stat)?.value()));
        }
    }
    let (Some(own), lasting) = (&mut outcome.long_run, lasting.and_then(|lasting| lasting.long_run.as_ref())) else {
        return;
    };
    own.intervals.retain(|path, _| !is_lifetime(path));
    let lifetimes = lasting.into_iter().flat_map(|lasting| &lasting.intervals).filter(|(path, _)| is_lifetime(path));
    own.intervals.extend(lifetimes.map(|(path, &years)| (path.clone(), years)));
    let shortfall = lasting.map_or(Some("the run was interrupted".to_owned()), |lasting| lasting.shortfall.clone());
    own.shortfall = own.shortfall.take().or(shortfall);
    own.reached = own.shortfall.is_none();
}
