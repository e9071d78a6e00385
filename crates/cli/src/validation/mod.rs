//! Compares the simulator with formulae, real systems and published results.

mod topic;

use std::sync::atomic::{AtomicBool, Ordering};

use indexmap::{IndexMap, IndexSet};
use indicatif::ProgressBar;
use rayon::iter::{ParallelBridge, ParallelIterator};
use serde::Serialize;
use stacksim_core::config::Registry;
pub(crate) use topic::Role;
use topic::{Figure, Topic};

use crate::{Error, sweep::fields::Fields};

/// How far a known miss may move from its recorded value.
const DRIFT_SHARE: f64 = 0.02;

/// One figure, and what the simulator makes of it.
#[derive(Serialize)]
pub(crate) struct Comparison {
    pub id: String,
    pub what: String,
    pub source: String,
    /// Of a range, the point that is nearest to `simulated`.
    pub expected: f64,
    pub expected_range: Option<[f64; 2]>,
    pub simulated: f64,
    /// A share of `expected`; null if that is 0.
    pub error: Option<f64>,
    pub within: f64,
    pub role: Role,
    pub holds: bool,
    /// Why it does not hold, as far as we know.
    pub explanation: Option<String>,
    /// Whether it holds, or misses by as much as is on record.
    pub is_as_recorded: bool,
}

pub(crate) struct Suite(Vec<Topic>);

impl Suite {
    /// The figures whose ids contain any of `filters`, or all without any.
    pub fn new(filters: &[String], is_quick: bool) -> Result<Self, Error> {
        let mut topics = topic::built_in();
        let names = Vec::from_iter(topics.iter().map(|topic| topic.name)).join(", ");
        for topic in &mut topics {
            let is_named = |figure: &Figure| {
                filters.is_empty()
                    || filters.iter().any(|filter| format!("{}/{}", topic.name, figure.id).contains(filter))
            };
            topic.figure.retain(|figure| is_named(figure) && (figure.quick || !is_quick));
        }
        topics.retain(|topic| !topic.figure.is_empty());
        if topics.is_empty() {
            Err(Error::Input(format!("no figure's id holds that. The topics are {names}")))
        } else {
            Ok(Self(topics))
        }
    }

    /// Each run once, however many figures use it.
    fn runs(&self) -> IndexSet<(usize, Vec<&str>)> {
        let of_topic =
            |index: usize| self.0[index].figure.iter().flat_map(Figure::terms).map(move |term| (index, term.variants));
        (0..self.0.len()).flat_map(of_topic).collect()
    }

    pub fn compare(&self, registry: &Registry, progress: &ProgressBar) -> Result<Vec<Comparison>, Error> {
        let (runs, has_failed) = (self.runs(), AtomicBool::new(false));
        progress.set_length(runs.len() as u64);
        let run = |key: (usize, Vec<_>)| {
            let result =
                self.0[key.0].scenario(&key.1).and_then(|scenario| crate::run(registry, &scenario, &mut |_, _| {}));
            has_failed.fetch_or(result.is_err(), Ordering::Relaxed);
            progress.inc(1);
            Ok((key, Fields::of(&result?)))
        };
        let wanted = runs.into_iter().take_while(|_| !has_failed.load(Ordering::Relaxed));
        let results: IndexMap<_, _> =
            wanted.par_bridge().map(run).collect::<Result<Vec<_>, Error>>()?.into_iter().collect();
        let figures = self
            .0
            .iter()
            .enumerate()
            .flat_map(|(index, topic)| topic.figure.iter().map(move |figure| (index, topic, figure)));
        let compare = |(index, topic, figure): (usize, &Topic, &Figure)| {
            let id = format!("{}/{}", topic.name, figure.id);
            let simulated =
                figure.evaluate(|term| results[&(index, term.variants.clone())].number(topic.path_of(term.field)));
            Ok(Comparison::new(topic, figure, simulated.map_err(|cause| Error::Failed(format!("{id}: {cause}")))?, id))
        };
        figures.map(compare).collect()
    }
}

impl Comparison {
    pub fn topic(&self) -> &str {
        self.id.split('/').next().unwrap_or_default()
    }

    fn new(topic: &Topic, figure: &Figure, simulated: f64, id: String) -> Self {
        let ([low, high], within) = (figure.expected.range(), figure.within.unwrap_or(topic.within));
        let expected = simulated.clamp(low, high);
        let holds = (simulated - expected).abs() <= within * expected.abs();
        Self {
            id,
            what: figure.what.clone(),
            source: figure.source.as_ref().map_or(&topic.source, |name| &topic.sources[name]).clone(),
            expected,
            expected_range: (low < high).then_some([low, high]),
            simulated,
            error: (expected != 0.0 || holds)
                .then(|| if simulated == expected { 0.0 } else { simulated / expected - 1.0 }),
            within,
            role: figure.role,
            holds,
            explanation: figure.miss.as_ref().filter(|_| !holds).map(|miss| topic.misses[&miss.why].clone()),
            is_as_recorded: (figure.miss.as_ref())
                .map_or(holds, |miss| !holds && (simulated - miss.value).abs() <= DRIFT_SHARE * miss.value.abs()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::Plan;

    #[test]
    fn every_topic_has_a_quick_figure() {
        assert_eq!(Suite::new(&[], true).unwrap().0.len(), topic::built_in().len());
    }

    #[test]
    fn a_miss_that_drifts_or_is_mended_is_not_as_recorded() {
        let text = "source = ''\nwithin = 0.1\nmisses.a = 'why'\n\
            figure = [{ id = '', what = '', expected = 1, value = '', miss = { why = 'a', value = 2 } }]";
        let topic: Topic = toml::from_str(text).unwrap();
        let verdict = |simulated| Comparison::new(&topic, &topic.figure[0], simulated, String::new()).is_as_recorded;
        assert_eq!([2.03, 2.05, 1.0].map(verdict), [true, false, false]);
    }

    #[test]
    fn every_figure_has_valid_scenarios_and_arithmetic() {
        let (suite, registry) = (Suite::new(&[], false).unwrap(), stacksim_models::registry());
        for (topic, variants) in suite.runs() {
            let scenario = suite.0[topic].scenario(&variants).unwrap();
            Plan::new(&registry, &scenario, &Default::default()).map_err(|fault| fault.summary()).unwrap();
        }
        for (topic, figure) in suite.0.iter().flat_map(|topic| topic.figure.iter().map(move |figure| (topic, figure))) {
            figure.evaluate(|term| Some(2.0 + term.variants.concat().len() as f64 + term.field.len() as f64)).unwrap();
            Comparison::new(topic, figure, f64::NAN, String::new());
            assert!(
                figure.terms().next().is_some() && figure.miss.iter().all(|miss| topic.misses.contains_key(&miss.why)),
                "{}",
                figure.id
            );
        }
    }
}
