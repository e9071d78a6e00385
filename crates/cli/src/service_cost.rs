//! What a stack costs over its service life.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Outcome, Share, StackPlan, Time,
    config::{ConfigError, require_within},
};

/// A drive's life ends with its flash or with its warranty.
pub(crate) const LIFETIMES: [&str; 2] = ["lifetime_years", "rated_lifetime_years"];

/// The `[costs]` table.
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Costs {
    /// Dollars for a kilowatt hour.
    electricity_per_kwh: f64,
    /// The site's power usage effectiveness: what it draws, with cooling, for each watt that the machines draw.
    pue: f64,
    /// The share of the devices that fail in a year and are bought again.
    annual_failure_rate: Share,
}

impl Default for Costs {
    fn default() -> Self {
        Self { electricity_per_kwh: 0.0, pue: 1.0, annual_failure_rate: Share::new(0.0) }
    }
}

/// The parts of the cost over the service life, in dollars.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ServiceCost {
    /// Buying the machines.
    pub machines_usd: f64,
    /// Buying the layers that have a price.
    pub layers_usd: f64,
    /// Buying devices again as they wear out or fail.
    pub replacements_usd: f64,
    /// Renting layers.
    pub rent_usd: f64,
    /// Electricity, with cooling.
    pub power_usd: f64,
    /// What the main stack's devices hold, less the room for replicas and parity.
    pub usable_bytes: Option<f64>,
    /// The whole cost for each 10^12 of those.
    pub per_usable_tb_usd: Option<f64>,
}

impl ServiceCost {
    /// The sum of its parts.
    pub fn total_usd(&self) -> f64 {
        self.layers_usd + self.replacements_usd + self.machines_usd + self.rent_usd + self.power_usd
    }
}

impl Costs {
    pub fn check(&self) -> Result<(), ConfigError> {
        require_within("electricity_per_kwh", self.electricity_per_kwh, 0.0..=100.0)?;
        require_within("pue", self.pue, 1.0..=10.0)
    }

    fn power_usd(&self, power_w: f64, years: f64) -> f64 {
        power_w * self.pue / 1000.0 * years * Time::YEAR.s() / 3600.0 * self.electricity_per_kwh
    }

    /// What a stack costs if it stands idle and nothing wears out.
    pub fn least_usd(&self, stack: &StackPlan<'_>, service_life: Time) -> f64 {
        let years = service_life.s() / Time::YEAR.s();
        stack.cost_usd() + stack.rent_usd_per_month() * 12.0 * years + self.power_usd(stack.idle_power_w(), years)
    }

    /// Its interval goes among the outcome's. There is none if flash was worn and the long run was not reached.
    pub fn estimate(&self, outcome: &mut Outcome, stack: &StackPlan<'_>, service_life: Time) -> Option<ServiceCost> {
        let cost = |lifetime_years: &dyn Fn(&str, &str) -> Option<f64>| {
            self.parts(outcome, stack, service_life.s() / Time::YEAR.s(), lifetime_years)
        };
        let likely = cost(&|name, stat| outcome.layers[name].stats.get(stat)?.value());
        let Some(long_run) = &outcome.long_run else { return Some(likely) };
        let mut flash = outcome.layers.values().filter(|layer| layer.stats.contains_key("lifetime_years"));
        let is_unknown = !long_run.reached && outcome.flash_lifetime_years.is_none();
        if is_unknown && flash.any(|layer| layer.outgoing.traffic.write_bytes > 0) {
            return None;
        }
        let bound = |end: usize, name: &str, stat: &str| {
            Some(long_run.intervals.get(&format!("layers.{name}.stats.{stat}"))?[end])
        };
        let bounds = [1, 0].map(|end| cost(&|name, stat| bound(end, name, stat)).total_usd());
        outcome.long_run.as_mut()?.intervals.insert("service_cost_usd".into(), bounds);
        Some(likely)
    }

    /// A layer that wears out is bought again, whole, each time that its shortest-lived instance does.
    fn parts(
        &self,
        outcome: &Outcome,
        stack: &StackPlan<'_>,
        years: f64,
        lifetime_years: &dyn Fn(&str, &str) -> Option<f64>,
    ) -> ServiceCost {
        let replacements = outcome.layers.iter().map(|(name, layer)| {
            let shortest = LIFETIMES.iter().filter_map(|stat| lifetime_years(name, stat)).reduce(f64::min);
            let worn = shortest.filter(|&own| own > 0.0).map_or(0.0, |own| (years / own).ceil().max(1.0) - 1.0);
            layer.cost_usd * (worn + if layer.is_device { self.annual_failure_rate.get() * years } else { 0.0 })
        });
        let mut cost = ServiceCost {
            machines_usd: outcome.machines.as_ref().map_or(0.0, |machines| machines.cost_usd),
            layers_usd: outcome.layers.values().map(|layer| layer.cost_usd).sum(),
            replacements_usd: replacements.sum(),
            rent_usd: stack.rent_usd_per_month() * 12.0 * years,
            power_usd: self.power_usd(outcome.power_w, years),
            usable_bytes: stack.usable_bytes().filter(|&bytes| bytes > 0.0),
            per_usable_tb_usd: None,
        };
        cost.per_usable_tb_usd = cost.usable_bytes.map(|bytes| cost.total_usd() / bytes * 1e12);
        cost
    }
}
