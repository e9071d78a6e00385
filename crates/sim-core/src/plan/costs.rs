//! What a stack costs, draws and holds.

use super::{LayerPlan, StackPlan};
use crate::Outcome;

impl StackPlan<'_> {
    /// The price of all its layers and machines.
    pub fn cost_usd(&self) -> f64 {
        self.layers.iter().map(LayerPlan::cost_usd).sum::<f64>() + self.machine.price * f64::from(self.machine_count())
    }

    /// What its rented layers cost in a month.
    pub fn rent_usd_per_month(&self) -> f64 {
        self.layers.iter().map(|layer| layer.common.price_per_month * layer.instances as f64).sum()
    }

    /// What the devices of its main stack hold, less the room for replicas and parity. Nothing if they have no limit.
    pub fn usable_bytes(&self) -> Option<f64> {
        let device = self.main_stack().last()?;
        let share: f64 = self.main_stack().map(|layer| layer.model.usable_share()).product();
        Some(device.model.priced_bytes()? as f64 * device.instances as f64 * share)
    }

    /// The devices that have no price.
    pub fn unpriced_devices(&self) -> Vec<&str> {
        let devices = self.layers.iter().filter(|layer| layer.instances > 0 && layer.below.is_none());
        devices.filter(|layer| !layer.common.is_priced).map(|layer| layer.name.as_str()).collect()
    }

    /// What its layers and machines draw when they are idle.
    pub fn idle_power_w(&self) -> f64 {
        let layers = self.layers.iter().map(|layer| layer.common.idle_power.0 * layer.instances as f64);
        layers.sum::<f64>() + self.machine.idle_power.0 * f64::from(self.machine_count())
    }

    /// Gives its prices to the outcome of a stack that is otherwise the same. `redrawn` names a layer, or else the
    /// machines, whose power is to be multiplied.
    pub fn reprice(&self, outcome: &mut Outcome, redrawn: Option<(&str, f64)>) {
        for (plan, layer) in self.layers.iter().zip(outcome.layers.values_mut()) {
            layer.cost_usd = plan.cost_usd();
        }
        outcome
            .machines
            .iter_mut()
            .for_each(|machines| machines.cost_usd = self.machine.price * f64::from(machines.count));
        outcome.cost_usd = self.cost_usd();
        let Some((name, factor)) = redrawn else { return };
        let layer_w = outcome.layers.get_mut(name).map(|layer| &mut layer.power_w);
        if let Some(power_w) = layer_w.or(outcome.machines.as_mut().map(|machines| &mut machines.power_w)) {
            outcome.power_w += *power_w * (factor - 1.0);
            *power_w *= factor;
        }
    }
}
