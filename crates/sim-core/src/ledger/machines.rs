//! How busy the machines' cores and links were.

use indexmap::IndexMap;

use super::{Busy, Ledger, RunFacts};
use crate::{LayerOutcome, MachinesOutcome, Resource, Time};

/// Cores or links that are this busy are named as the bottleneck, unless a device is busier.
const BOTTLENECK_UTILISATION: f64 = 0.9;

fn link_time(busy: &Busy) -> Time {
    busy.link[0].max(busy.link[1])
}

impl Ledger {
    /// The time that the busiest machine's cores, and the busiest link, needed for their work.
    pub(super) fn busiest_machine_s(&self, facts: &RunFacts<'_>) -> [f64; 2] {
        let most = |time: fn(&Busy) -> Time| self.machines.iter().map(time).max().unwrap_or_default().s();
        [most(|busy| busy.cores) / f64::from(facts.machine.cores), most(link_time)]
    }

    pub(super) fn machines_outcome(
        &self,
        facts: &RunFacts<'_>,
        layers: &IndexMap<String, LayerOutcome>,
    ) -> MachinesOutcome {
        let elapsed_s = Some(self.elapsed().s()).filter(|&seconds| seconds > 0.0);
        let [cores, links] = self.busiest_machine_s(facts).map(|busy_s| elapsed_s.map(|seconds| busy_s / seconds));
        let devices = layers.values().filter(|layer| layer.is_device).filter_map(|layer| layer.utilisation);
        let least = devices.fold(BOTTLENECK_UTILISATION, f64::max);
        let (resource, busiest) = if cores >= links { (Resource::Cores, cores) } else { (Resource::Links, links) };
        let busy_cores = |time: Time| elapsed_s.map_or(0.0, |seconds| time.s() / seconds * facts.scale.machines);
        let by_layer = layers.keys().zip(&self.layers).filter(|(_, book)| book.cpu > Time::ZERO);
        let (machine, count) = (facts.machine, f64::from(facts.machine_count));
        let busy_share =
            self.layers.iter().map(|book| busy_cores(book.cpu)).sum::<f64>() / count / f64::from(machine.cores);
        MachinesOutcome {
            count: facts.machine_count,
            cores: facts.machine.cores,
            cost_usd: machine.price * count,
            power_w: machine.idle_power.mean_with(machine.active_power, busy_share.min(1.0)) * count,
            core_utilisation: cores.map(|share| share.min(1.0)),
            link_utilisation: links.map(|share| share.min(1.0)),
            bottleneck: (busiest >= Some(least)).then_some(resource),
            busy_cores_by_layer: by_layer.map(|(name, book)| (name.clone(), busy_cores(book.cpu))).collect(),
        }
    }
}
