//! What a layer has to say at the end of a run.

use indexmap::{IndexMap, IndexSet};

use crate::{Stat, Time, Traffic};

/// Gathers one layer's `stats` and warnings from each of its instances in turn.
#[non_exhaustive]
pub struct Findings<'a> {
    /// The layer's name.
    pub layer: &'a str,
    /// How many instances it has.
    pub instances: u64,
    /// When the first measured request was issued.
    pub measured_from: Time,
    /// From then to the last completion.
    pub elapsed: Time,
    /// Whether the stack set the pace, so that rates say nothing about real use.
    pub is_closed_loop: bool,
    /// Whether the run had a warm-up.
    pub had_warm_up: bool,
    /// What this instance received.
    pub incoming: Traffic,
    /// What this instance sent down, or did to its media.
    pub outgoing: Traffic,
    pub(crate) stats: &'a mut IndexMap<String, Stat>,
    pub(crate) warnings: &'a mut IndexSet<String>,
    /// By layer and topic, a severity and its sentence.
    pub(crate) worst: &'a mut IndexMap<(String, &'static str), (f64, String)>,
    pub(crate) flash_lifetime_years: &'a mut Option<f64>,
}

impl Findings<'_> {
    /// A count that adds up over instances.
    pub fn add(&mut self, name: &str, count: u64) {
        if let Stat::Count(total) = self.stats.entry(name.to_owned()).or_insert(Stat::Count(0)) {
            *total += count;
        }
    }

    /// A figure of which the largest instance's stands. It is null if no instance has one, or it is infinite.
    pub fn largest(&mut self, name: &str, value: impl Into<Option<f64>>) {
        self.merge(name, value.into(), f64::max);
    }

    /// A figure of which the smallest instance's stands. It is null if no instance has one.
    pub fn smallest(&mut self, name: &str, value: impl Into<Option<f64>>) {
        self.merge(name, value.into(), f64::min);
    }

    /// A flash device's `lifetime_years`, which also counts towards the run's shortest.
    pub fn flash_lifetime(&mut self, years: Option<f64>) {
        self.smallest("lifetime_years", years);
        *self.flash_lifetime_years = self.flash_lifetime_years.iter().copied().chain(years).reduce(f64::min);
    }

    /// A sentence on a figure that may mislead, and what to do. Instances that say the same are heard once.
    pub fn warn(&mut self, sentence: impl Into<String>) {
        self.warnings.insert(sentence.into());
    }

    /// As [`Findings::warn`], but on each `topic` only the instance with the greatest `severity` is heard.
    pub fn warn_of_worst(&mut self, topic: &'static str, severity: f64, sentence: impl Into<String>) {
        let worst = self.worst.entry((self.layer.to_owned(), topic)).or_insert((f64::MIN, String::new()));
        if severity > worst.0 {
            *worst = (severity, sentence.into());
        }
    }

    fn merge(&mut self, name: &str, value: Option<f64>, choose: fn(f64, f64) -> f64) {
        if let Stat::Figure(figure) = self.stats.entry(name.to_owned()).or_insert(Stat::Figure(None)) {
            *figure = figure.iter().copied().chain(value).reduce(choose);
        }
    }
}
