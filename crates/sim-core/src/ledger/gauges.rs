//! The instances' levels. Most of a large cluster is idle between two samples, and is not asked again.

use std::collections::BTreeMap;

use indexmap::IndexSet;

use super::Reporter;

/// By layer and name, the sum of the instances' levels and their number.
pub(super) type Levels = BTreeMap<(usize, &'static str), (f64, f64)>;

pub(crate) struct Gauges {
    /// By instance, whether it has been called since it was last asked.
    pub is_stale: Vec<bool>,
    layer_of: Vec<u32>,
    names: IndexSet<(usize, &'static str)>,
    /// Each with the index of its name, in order of instance, and where each instance's begin.
    readings: Vec<(usize, f64)>,
    starts: Vec<usize>,
}

impl Gauges {
    pub fn new(layer_of: Vec<u32>) -> Self {
        let (is_stale, starts) = (vec![true; layer_of.len()], vec![0; layer_of.len() + 1]);
        Self { is_stale, layer_of, names: IndexSet::new(), readings: Vec::new(), starts }
    }

    pub(super) fn read(&mut self, instances: &[impl Reporter]) -> Levels {
        let has_same_names = instances
            .iter()
            .enumerate()
            .all(|(index, instance)| !std::mem::take(&mut self.is_stale[index]) || self.renew(index, instance));
        if !has_same_names {
            self.list_all(instances);
        }
        let mut sums = vec![(0.0, 0.0); self.names.len()];
        self.readings.iter().for_each(|&(name, level)| sums[name] = (sums[name].0 + level, sums[name].1 + 1.0));
        self.names.iter().copied().zip(sums).collect()
    }

    /// Returns whether the instance has given the same names as before.
    fn renew(&mut self, index: usize, instance: &impl Reporter) -> bool {
        let (mut readings, mut is_same) = (self.readings[self.starts[index]..self.starts[index + 1]].iter_mut(), true);
        instance.record_gauges(&mut |name, level| match readings.next() {
            Some(reading) if self.names[reading.0].1 == name => reading.1 = level,
            _ => is_same = false,
        });
        is_same && readings.next().is_none()
    }

    fn list_all(&mut self, instances: &[impl Reporter]) {
        (self.names, self.readings) = Default::default();
        for (index, (instance, &layer)) in instances.iter().zip(&self.layer_of).enumerate() {
            instance.record_gauges(&mut |name, level| {
                self.readings.push((self.names.insert_full((layer as usize, name)).0, level));
            });
            self.starts[index + 1] = self.readings.len();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Findings;

    impl Reporter for Vec<(&'static str, f64)> {
        fn record_gauges(&self, record: &mut dyn FnMut(&'static str, f64)) {
            self.iter().for_each(|&(name, level)| record(name, level));
        }

        fn add_findings(&self, _: &mut Findings<'_>) {}
    }

    #[test]
    fn an_instance_that_has_been_called_is_asked_again_whatever_names_it_gives() {
        let (mut gauges, mut instances) = (Gauges::new(vec![0, 0]), [vec![("fill", 1.0)], vec![("fill", 2.0)]]);
        assert_eq!(gauges.read(&instances), [((0, "fill"), (3.0, 2.0))].into());
        (instances[1], gauges.is_stale[1]) = (vec![("fill", 5.0)], true);
        assert_eq!(gauges.read(&instances), [((0, "fill"), (6.0, 2.0))].into());
        (instances[0], gauges.is_stale[0]) = (vec![("wear", 7.0)], true);
        assert_eq!(gauges.read(&instances), [((0, "fill"), (5.0, 1.0)), ((0, "wear"), (7.0, 1.0))].into());
    }
}
