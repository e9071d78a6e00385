//! Makes a planned stack smaller, layer by layer.

use std::sync::Arc;

use super::{COMMON_KEYS, LayerPlan, StackPlan, scaled_model};
use crate::{AlikeNodes, Bytes, CacheSize, Demand, Interface, Miniature, Share, Shrinking, Time};

impl StackPlan<'_> {
    /// The stack for a workload that has been shrunk to `demand`, unless a layer would be too small.
    pub(crate) fn shrunk(&self, demand: Demand, miniature: Miniature) -> Option<Self> {
        let mut plan = self.clone();
        plan.machine.fail_at = plan.machine.fail_at.map(|time| miniature.period(time));
        plan.shrink_from(0, demand, miniature).map(|()| plan)
    }

    fn shrink_from(&mut self, index: usize, demand: Demand, mut miniature: Miniature) -> Option<()> {
        let (layer, received) = (&mut self.layers[index], miniature);
        let entry = self.registry.model(layer.model_name)?;
        let mut model = (entry.resolve)(&layer.keys, &COMMON_KEYS, &layer.demand).ok()?;
        match model.shrink(&demand, &mut miniature) {
            Shrinking::TooSmall => return None,
            Shrinking::Done => {}
            Shrinking::ByScaledKeys => {
                let sampled = Demand { sample: Share::new(miniature.divisor.recip()), ..layer.demand.clone() };
                model = scaled_model(entry, model.as_ref(), &layer.keys, &sampled).ok()?.unwrap_or(model);
            }
        }
        let (demand_below, fan_out) = (model.demand_below(&demand), model.fan_out());
        (layer.scaled, layer.miniature) = (Some(Arc::from(model)), Some(received));
        let (below, sides) = (layer.below, layer.sides.clone());
        for (_, top) in sides {
            let beside = self.miniature_beside(index, top, miniature);
            self.shrink_from(top, Demand::new(self.layers[top].takes), beside)?;
        }
        let Some(below) = below else { return Some(()) };
        miniature.stays_in_place &= self.layers[below].takes == Interface::Block;
        if !miniature.stays_in_place {
            miniature.data_bytes = miniature.data_bytes.map(|bytes| bytes / u64::from(fan_out));
        }
        self.shrink_from(below, demand_below, miniature)
    }

    /// A cache's side stack is a tier of that cache, whose pages lie anywhere on its device.
    fn miniature_beside(&self, owner: usize, top: usize, miniature: Miniature) -> Miniature {
        let is_tier = self.layers[owner].model.cache_size().is_some();
        let device = self.layers[top..].iter().find(|layer| layer.below.is_none());
        let Some(bytes) = device.and_then(|device| device.model.priced_bytes()).filter(|_| is_tier) else {
            let data_bytes = miniature.data_bytes.filter(|_| self.layers[top].takes == Interface::Block);
            return Miniature { stays_in_place: false, data_bytes, ..miniature };
        };
        let held_bytes = miniature.cache(Bytes(bytes)).0;
        let divisor = miniature.divisor.min(bytes as f64 / held_bytes as f64);
        Miniature { data_bytes: Some(held_bytes), life_divisor: miniature.life_divisor, ..Miniature::new(divisor) }
    }

    /// The cluster's machines, if every layer from the top to the one that fans out lets a few stand for all.
    /// One that fails is not like the others.
    pub(crate) fn machines(&self) -> Option<AlikeNodes> {
        let last = self.main_stack().position(|layer| layer.model.fan_out() > 1 && self.machine.fail_at.is_none())?;
        let mut each = self.layers[..=last].iter().map(|layer| layer.model.alike_nodes());
        let first = each.next()??;
        each.try_fold(first, |all, own| {
            own.filter(|own| own.count == all.count).map(|own| AlikeNodes { fewest: all.fewest.max(own.fewest), ..all })
        })
    }

    pub(crate) fn caches(&self) -> Vec<CacheSize> {
        self.layers.iter().filter(|layer| layer.instances > 0).filter_map(|layer| layer.built().cache_size()).collect()
    }

    pub(crate) fn preloaded_bytes(&self) -> f64 {
        self.workload.preload.map_or(0.0, |old| old.rows as f64 * (old.key_bytes + old.value_bytes) as f64)
    }

    pub(crate) fn drops_old_data(&self) -> bool {
        self.main_stack().any(|layer| layer.model.drops_old_data())
    }

    /// The capacity of one of the devices that hold the data, and their number.
    pub(crate) fn devices(&self) -> Option<(u64, u64)> {
        let device = self.main_stack().last()?;
        Some((device.model.priced_bytes()?, device.instances))
    }

    /// The capacity of the largest device in a side stack.
    pub(crate) fn largest_side_bytes(&self) -> u64 {
        let beside = self.layers[self.main_stack().count()..].iter().filter(|layer| layer.below.is_none());
        beside.filter_map(|layer| layer.built().priced_bytes()).max().unwrap_or(0)
    }

    /// When the last thing happens that happens only once.
    pub(crate) fn last_event(&self) -> Option<Time> {
        let present = self.layers.iter().filter(|layer| layer.instances > 0);
        present
            .filter_map(|layer| layer.built().event_time())
            .chain(self.failure_noticed_at())
            .max()
            .filter(|_| !self.is_uneventful)
    }

    /// The same stack, in which none of that happens. It logs no latencies.
    pub(crate) fn uneventful(&self) -> Self {
        let mut plan = Self { is_uneventful: true, new_latency_log: None, ..self.clone() };
        (plan.machine.fail_at, plan.machine.fail_machine) = (None, 0);
        plan
    }

    pub(super) fn main_stack(&self) -> impl Iterator<Item = &LayerPlan> {
        std::iter::successors(self.layers.first(), |layer| Some(&self.layers[layer.below?]))
    }
}
