//! Which machines each layer runs on.

use super::{LayerPlan, StackPlan};
use crate::{
    Machine, Time,
    config::{AnyModel, ConfigError, require, require_within},
    kernel::Place,
};

/// How one instance of a layer and all below it lie on the machines, counted from the first of those.
#[derive(Clone, Copy)]
pub(crate) struct Spread {
    place: Place,
    /// Where the layer above runs.
    front: Place,
    /// How many of its branches share a node.
    branches_per_node: u32,
    pub machines: u32,
    clients: u32,
}

impl Spread {
    fn over(nodes: u32) -> Self {
        let place = Place { first: 0, nodes, stride: 1, client: None };
        Self { place, front: place, branches_per_node: u32::MAX, machines: nodes, clients: 0 }
    }

    pub fn place(&self, first: u32) -> Place {
        Place { first: first + self.place.first, client: self.place.client.map(|client| first + client), ..self.place }
    }

    pub fn first_of_branch(&self, first: u32, branch: u32) -> u32 {
        first + branch / self.branches_per_node * self.place.stride
    }
}

impl StackPlan<'_> {
    /// By layer, for the models that `model_of` chooses. A side stack lies on one of its owner's machines.
    pub(crate) fn spreads(&self, model_of: fn(&LayerPlan) -> &dyn AnyModel) -> Vec<Spread> {
        let mut spreads = vec![Spread::over(1); self.layers.len()];
        self.spread_from(0, 1, model_of, &mut spreads);
        spreads
    }

    /// What stands once below several `servers` is shared by them, and so lies on all their machines.
    fn spread_from(&self, index: usize, servers: u32, model_of: fn(&LayerPlan) -> &dyn AnyModel, all: &mut [Spread]) {
        let (layer, model) = (&self.layers[index], model_of(&self.layers[index]));
        let cluster = model.nodes().filter(|nodes| model.fan_out() > 1 || nodes.has_client);
        let servers = if cluster.is_some() { 1 } else { model.nodes().map_or(servers, |nodes| nodes.count) };
        let below = layer.below.map_or(Spread::over(servers), |below| {
            self.spread_from(below, servers, model_of, all);
            all[below]
        });
        all[index] = match cluster {
            None => Spread { place: below.front, branches_per_node: u32::MAX, ..below },
            Some(nodes) => {
                let (end, has_client) = (nodes.count * below.machines, u32::from(nodes.has_client));
                let client = nodes.has_client.then_some(end);
                let place = Place { first: below.front.first, nodes: nodes.count, stride: below.machines, client };
                Spread {
                    place,
                    front: client.map_or(place, |first| Place { first, ..Spread::over(1).place }),
                    branches_per_node: model.fan_out().div_ceil(nodes.count),
                    machines: end + has_client,
                    clients: nodes.count * below.clients + has_client,
                }
            }
        };
        for &(_, top) in &layer.sides {
            self.spread_from(top, 1, model_of, all);
        }
    }

    /// The machines of the full system, without those that only stand for a client.
    pub(crate) fn machine_count(&self) -> u32 {
        let top = self.spreads(|layer| layer.model.as_ref())[0];
        top.machines - top.clients
    }

    pub(super) fn check_machine(&self) -> Result<(), ConfigError> {
        let Machine { cores, link_latency, price, fail_at, fail_machine, .. } = self.machine;
        require_within("cores", cores, 1..=100_000)?;
        require_within("link_latency", link_latency, Time::ZERO..=Time::DAY)?;
        super::common_keys::check_power(self.machine.idle_power, self.machine.active_power)?;
        require(price >= 0.0, "price", "cannot be negative")?;
        require(fail_at.is_some() || fail_machine == 0, "fail_machine", "needs `fail_at`, the time at which it stops")?;
        require_within("fail_machine", fail_machine, 0..=self.machine_count() - 1)
    }

    fn times_to_notice(&self) -> impl Iterator<Item = Time> {
        self.layers.iter().filter_map(|layer| layer.built().nodes()).map(|nodes| nodes.notices_after)
    }

    /// When every layer has noticed the machine that stops.
    pub(super) fn failure_noticed_at(&self) -> Option<Time> {
        Some(self.machine.fail_at? + self.times_to_notice().max().unwrap_or_default())
    }

    /// How long the quickest layer leaves a stopped machine unnoticed.
    pub(crate) fn shortest_outage(&self) -> Option<Time> {
        self.machine.fail_at.and(self.times_to_notice().filter(|&span| span > Time::ZERO).min())
    }
}
