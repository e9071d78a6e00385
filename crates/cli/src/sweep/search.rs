//! Finds the cheapest design that will do, without running those that the results so far rule out.
//!
//! A design that will do rules out all that must cost more. One that is too slow rules out those that have no more of
//! anything, where "more" is a higher number on an axis along which the price only rises.

use indexmap::IndexMap;
use indicatif::ProgressBar;

use super::{
    analysis::{Analysis, Design, Flaw},
    folder::NOT_RUN,
    points::{Manifest, Point},
    runner::Runner,
};
use crate::Error;

/// The designs that are tried at once. It is fixed, so that every machine runs the same ones.
const BATCH: usize = 2;
/// Of more candidates than this, only so many are weighed for the next try.
const MAX_WEIGHED: usize = 128;

/// Hardware, under all of the study's loads and seeds.
struct Candidate<'a> {
    first: &'a Point,
    /// Indexes of the analysis's designs.
    designs: Vec<usize>,
}

/// By axis of the hardware, whether it is one of amounts.
struct Amounts(Vec<(usize, bool)>);

impl Amounts {
    fn new(analysis: &Analysis, candidates: &[Candidate<'_>]) -> Self {
        let axes = analysis.hardware_axes();
        let is_amount = |&axis: &usize| {
            let mut lines = IndexMap::<Vec<usize>, Vec<(Option<f64>, f64)>>::new();
            for point in
                candidates.iter().map(|candidate| candidate.first).filter(|point| !point.values[axis].is_null())
            {
                let others = axes.iter().filter(|&&other| other != axis).map(|&other| point.choices[other]);
                lines.entry(others.collect()).or_default().push((point.values[axis].as_f64(), point.least_cost_usd));
            }
            lines.values_mut().for_each(|line| line.sort_by(|a, b| a.0.unwrap_or(0.0).total_cmp(&b.0.unwrap_or(0.0))));
            let rises =
                |step: &[(Option<f64>, f64)]| step[0].0.is_some() && step[1].0.is_some() && step[0].1 < step[1].1;
            // A higher price alone buys nothing, but neither does it make a design slower.
            lines.values().all(|line| line.windows(2).all(rises))
        };
        Self(axes.iter().map(|axis| (*axis, is_amount(axis))).collect())
    }

    fn has_no_more(&self, point: &Point, other: &Point) -> bool {
        self.0.iter().all(|&(axis, is_amount)| {
            point.choices[axis] == other.choices[axis]
                || is_amount && point.values[axis].as_f64() <= other.values[axis].as_f64()
        })
    }
}

/// Whether less hardware would miss too. That does not follow from a failure, or from a requirement on cost or power.
fn is_too_little(design: &Design, manifest: &Manifest) -> bool {
    let is_of_service =
        |field: &str| field.contains("latency") || field.ends_with("lifetime_years") || field.ends_with("utilisation");
    match design.flaw {
        Some(Flaw::Saturated(_) | Flaw::Fills(..)) => true,
        Some(_) => false,
        None => manifest.study.requirement_fields(&design.misses).any(is_of_service),
    }
}

impl Runner<'_> {
    pub fn search(&self, progress: &ProgressBar) -> Result<(), Error> {
        let manifest = &self.sweep.manifest;
        let mut analysis = Analysis::new(self.folder, manifest.clone());
        let candidate = |designs: Vec<usize>| Candidate {
            first: &manifest.points[analysis.designs[designs[0]].points[0]],
            designs,
        };
        let mut open = Vec::from_iter(
            analysis.designs_by_hardware().into_iter().map(candidate).filter(|own| own.first.key.is_some()),
        );
        let amounts = Amounts::new(&analysis, &open);
        loop {
            let designs = |candidate: &Candidate<'_>| {
                Vec::from_iter(candidate.designs.iter().map(|&index| &analysis.designs[index]))
            };
            let too_little =
                open.iter().filter(|own| designs(own).iter().any(|design| is_too_little(design, manifest)));
            let too_little = Vec::from_iter(too_little.map(|own| own.first));
            let best_usd =
                analysis.best.and_then(|best| analysis.designs[best].mean(analysis.goal)).unwrap_or(f64::INFINITY);
            open.retain(|own| {
                designs(own).iter().any(|design| design.failure.as_deref() == Some(NOT_RUN))
                    && own.first.least_cost_usd < best_usd
                    && !too_little.iter().any(|other| amounts.has_no_more(own.first, other))
            });
            if open.is_empty() {
                return Ok(());
            }
            let points = next_batch(&open, &amounts).into_iter().flat_map(designs).flat_map(|design| &design.points);
            self.run(&Vec::from_iter(points.map(|&point| &manifest.points[point])), progress)?;
            analysis = Analysis::new(self.folder, manifest.clone());
        }
    }
}

/// Each try is the one that rules out the most, whichever way it goes, of those that the earlier ones cannot.
fn next_batch<'c, 'p>(open: &'c [Candidate<'p>], amounts: &Amounts) -> Vec<&'c Candidate<'p>> {
    let (mut left, mut batch) = (Vec::from_iter(open), Vec::new());
    while batch.len() < BATCH {
        let gain = |own: &Candidate<'_>| {
            let dearer = left.iter().filter(|other| other.first.least_cost_usd >= own.first.least_cost_usd).count();
            let lesser = left.iter().filter(|other| amounts.has_no_more(other.first, own.first)).count();
            (dearer.min(lesser), dearer + lesser)
        };
        let weighed = left.iter().copied().step_by(left.len().div_ceil(MAX_WEIGHED).max(1));
        let Some(next) = weighed.max_by_key(|own| gain(own)) else { break };
        left.retain(|other| {
            !amounts.has_no_more(other.first, next.first) && !amounts.has_no_more(next.first, other.first)
        });
        batch.push(next);
    }
    batch
}
