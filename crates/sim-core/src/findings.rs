//! What a layer has to say at the end of a run.

use indexmap::{IndexMap, IndexSet};

use crate::{Miniature, Stat, Time, Traffic};

/// What turns a miniature's figures into those of the whole system. In any other run, each factor is 1.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Scale {
    /// The reported time for each second that was measured.
    pub time: f64,
    /// The machines for each one that was simulated.
    pub machines: f64,
}

impl Scale {
    pub(crate) const ONE: Self = Self { time: 1.0, machines: 1.0 };

    pub(crate) fn counts(&self) -> f64 {
        self.time * self.machines
    }

    pub(crate) fn times(count: u64, factor: f64) -> u64 {
        if factor == 1.0 { count } else { (count as f64 * factor).round() as u64 }
    }
}

#[derive(Default)]
pub(crate) struct Stats {
    /// Each count has the factor that takes it to full size.
    by_name: IndexMap<String, (Stat, f64)>,
    totals: IndexSet<String>,
}

impl Stats {
    /// The names of those that grow with the measured time.
    pub fn totals(&self) -> Vec<String> {
        self.totals.iter().cloned().collect()
    }

    pub fn at_full_size(self) -> IndexMap<String, Stat> {
        let scaled = |(stat, factor)| match stat {
            Stat::Count(count) => Stat::Count(Scale::times(count, factor)),
            figure => figure,
        };
        self.by_name.into_iter().map(|(name, entry)| (name, scaled(entry))).collect()
    }
}

/// Gathers one layer's `stats` and warnings from each of its instances in turn.
///
/// Its times and traffic are those that were simulated. If that was a miniature, it takes counts and lifetimes to full
/// size by itself.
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
    /// Whether the program chose the warm-up and the run's length, so that advice on either is needless.
    pub is_long_run: bool,
    /// How the layer was made smaller.
    pub miniature: Miniature,
    /// How the run's figures are scaled.
    pub scale: Scale,
    /// What this instance received.
    pub incoming: Traffic,
    /// What this instance sent down, or did to its media.
    pub outgoing: Traffic,
    pub(crate) stats: &'a mut Stats,
    pub(crate) warnings: &'a mut IndexSet<String>,
    /// By layer and topic, a severity and its sentence.
    pub(crate) worst: &'a mut IndexMap<(String, &'static str), (f64, String)>,
    pub(crate) flash_lifetime_years: &'a mut Option<f64>,
}

impl Findings<'_> {
    /// A count of what happened while measuring. It adds up over instances.
    pub fn add(&mut self, name: &str, count: u64) {
        self.add_shrunk(name, count, 1.0);
    }

    /// As [`Findings::add`], for events that a miniature makes `divisor` times smaller and more frequent.
    pub fn add_shrunk(&mut self, name: &str, count: u64, divisor: f64) {
        self.stats.totals.insert(name.to_owned());
        self.add_times(name, count, self.scale.counts() / divisor);
    }

    /// A count of what the layer holds at the end. It adds up over instances.
    pub fn add_held(&mut self, name: &str, count: u64) {
        self.add_held_shrunk(name, count, 1.0);
    }

    /// As [`Findings::add_held`], for things that a miniature makes `divisor` times smaller in place of fewer.
    pub fn add_held_shrunk(&mut self, name: &str, count: u64, divisor: f64) {
        self.add_times(name, count, self.miniature.divisor * self.scale.machines / divisor);
    }

    /// A count that is the same at any size, such as that of faults. It adds up over instances.
    pub fn add_unscaled(&mut self, name: &str, count: u64) {
        self.add_times(name, count, 1.0);
    }

    /// Time that has added up while measuring, of which the largest instance's stands.
    pub fn largest_total(&mut self, name: &str, time: Time) {
        self.stats.totals.insert(name.to_owned());
        self.largest(name, time.s() * self.scale.time);
    }

    /// What a size of the miniature, or the time taken to go through its data, is at full size.
    pub fn at_full_size(&self, figure: f64) -> f64 {
        figure * self.miniature.divisor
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
        self.add_lifetime("lifetime_years", years);
    }

    /// As [`Findings::flash_lifetime`], for the time until its warranty's writes are used up.
    pub fn rated_lifetime(&mut self, years: Option<f64>) {
        self.add_lifetime("rated_lifetime_years", years);
    }

    fn add_lifetime(&mut self, name: &str, years: Option<f64>) {
        let years = years.map(|years| self.at_full_size(years));
        self.smallest(name, years);
        *self.flash_lifetime_years = self.flash_lifetime_years.iter().copied().chain(years).reduce(f64::min);
    }

    /// A sentence on a figure that may mislead, and what to do. Instances that say the same are heard once.
    pub fn warn(&mut self, sentence: impl Into<String>) {
        self.warnings.insert(sentence.into());
    }

    /// As [`Findings::warn`], of a run that was too short or started cold. A long run is neither.
    pub fn warn_of_short_run(&mut self, sentence: impl std::fmt::Display) {
        if !self.is_long_run {
            self.warn(format!("{sentence} If the scenario sets a `warmup`, leave it out for the long run."));
        }
    }

    /// As [`Findings::warn`], but on each `topic` only the instance with the greatest `severity` is heard.
    pub fn warn_of_worst(&mut self, topic: &'static str, severity: f64, sentence: impl Into<String>) {
        let worst = self.worst.entry((self.layer.to_owned(), topic)).or_insert((f64::MIN, String::new()));
        if severity > worst.0 {
            *worst = (severity, sentence.into());
        }
    }

    fn add_times(&mut self, name: &str, count: u64, factor: f64) {
        if let (Stat::Count(total), _) = self.stats.by_name.entry(name.to_owned()).or_insert((Stat::Count(0), factor)) {
            *total += count;
        }
    }

    fn merge(&mut self, name: &str, value: Option<f64>, choose: fn(f64, f64) -> f64) {
        if let (Stat::Figure(figure), _) =
            self.stats.by_name.entry(name.to_owned()).or_insert((Stat::Figure(None), 1.0))
        {
            *figure = figure.iter().copied().chain(value).reduce(choose);
        }
    }
}
