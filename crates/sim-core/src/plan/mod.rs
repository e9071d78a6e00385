//! Checks a stack's layers against each other and against the workload.

mod common_keys;
mod costs;
mod machines;
mod miniature;
mod warnings;

use std::sync::Arc;

use common_keys::COMMON_KEYS;
pub(crate) use common_keys::CommonKeys;
pub(crate) use machines::Spread;
use serde_json::Value;

use crate::{
    Demand, Interface, Machine, Miniature,
    config::{
        AnyModel, ConfigError, KeyHelp, Keys, ModelEntry, Registry, describe_keys, require, to_keys, unknown_name,
    },
};

const MAX_LAYERS: usize = 32;
const MAX_INSTANCES: u64 = 1_000_000;

/// One checked layer.
#[derive(Clone)]
pub(crate) struct LayerPlan {
    pub name: String,
    pub model_name: &'static str,
    pub model: Arc<dyn AnyModel>,
    /// What is built in its place, for a sample of the workload or a miniature.
    scaled: Option<Arc<dyn AnyModel>>,
    /// How it has been shrunk, in a long run.
    pub miniature: Option<Miniature>,
    pub takes: Interface,
    /// The layer below; a device has none.
    pub below: Option<usize>,
    /// The top layer of each side stack, by the key that names it.
    pub sides: Vec<(&'static str, usize)>,
    /// 0 for the layers of an absent side stack.
    pub instances: u64,
    pub common: CommonKeys,
    /// What its model was made from.
    keys: Keys,
    pub demand: Demand,
}

impl LayerPlan {
    /// The model that is simulated.
    pub fn built(&self) -> &dyn AnyModel {
        self.scaled.as_ref().unwrap_or(&self.model).as_ref()
    }

    /// Of all its instances.
    pub fn cost_usd(&self) -> f64 {
        let price_usd =
            self.common.price + self.common.price_per_gb * self.model.priced_bytes().unwrap_or(0) as f64 / 1e9;
        price_usd * self.instances as f64
    }
}

/// Large sizes stay whole numbers of pages.
fn scaled_model(
    entry: &ModelEntry,
    full: &dyn AnyModel,
    keys: &Keys,
    demand: &Demand,
) -> Result<Option<Box<dyn AnyModel>>, ConfigError> {
    let share = demand.sample.get();
    if share == 1.0 || entry.scaled_keys.is_empty() {
        return Ok(None);
    }
    let scale = |full: u64| {
        Some((full as f64 * share).ceil() as u64)
            .map(|scaled| if scaled < 1 << 20 { scaled } else { scaled.next_multiple_of(4096) })
    };
    let (resolved, mut keys, mut demand) = (full.keys(), keys.clone(), demand.clone());
    keys.extend(
        entry.scaled_keys.iter().filter_map(|&key| Some((key.to_owned(), scale(resolved.get(key)?.as_u64()?).into()))),
    );
    demand.footprint_bytes = demand.footprint_bytes.and_then(scale);
    let explain = |error: ConfigError| ConfigError {
        message: format!("once it is scaled by `workload.sample`: {}", error.message),
        ..error
    };
    (entry.resolve)(&keys, &COMMON_KEYS, &demand).map(Some).map_err(explain)
}

/// A stack whose layers fit together. The first layer is the top.
#[derive(Clone)]
pub struct StackPlan<'r> {
    pub(crate) registry: &'r Registry,
    pub(crate) layers: Vec<LayerPlan>,
    pub(crate) warnings: Vec<String>,
    pub(crate) machine: Machine,
    workload: Demand,
    /// Whether failures and the like, which happen only once, are left out.
    pub(crate) is_uneventful: bool,
    pub(crate) new_latency_log: Option<Arc<dyn Fn() -> crate::LatencyLog + Send + Sync>>,
}

impl<'r> StackPlan<'r> {
    /// Plans `stack`, top to bottom, from each layer's table in `tables`.
    pub fn new(registry: &'r Registry, stack: &[String], tables: &Keys, demand: &Demand) -> Result<Self, ConfigError> {
        let (machine, workload) = (demand.machine, demand.clone());
        let mut plan = Self {
            registry,
            layers: Vec::new(),
            warnings: Vec::new(),
            machine,
            workload,
            is_uneventful: false,
            new_latency_log: None,
        };
        plan.add_stack(stack, &["stack"], ("the workload", demand.interface), 1, tables, demand)?;
        let hosts = plan.main_stack().filter_map(|layer| layer.model.nodes()).find(|nodes| nodes.hosts_servers);
        let cluster_nodes = hosts.map(|nodes| nodes.count);
        if cluster_nodes != demand.cluster_nodes && demand.cluster_nodes.is_none() {
            return Self::new(registry, stack, tables, &Demand { cluster_nodes, ..demand.clone() });
        }
        plan.check_machine().map_err(|error| error.within(&["machine"]))?;
        plan.add_warnings(tables);
        Ok(plan)
    }

    /// Has each simulation of it hand its latencies to a new log.
    pub fn log_latencies(&mut self, new_log: impl Fn() -> crate::LatencyLog + Send + Sync + 'static) {
        self.new_latency_log = Some(Arc::new(new_log));
    }

    /// Describes the keys that every layer takes.
    pub fn common_keys() -> Vec<KeyHelp> {
        describe_keys::<CommonKeys>()
    }

    /// Each layer's table with every default filled in.
    pub fn resolved_tables(&self) -> Keys {
        let table =
            |layer: &LayerPlan| Value::Object(to_keys(&layer.common).into_iter().chain(layer.model.keys()).collect());
        self.layers.iter().map(|layer| (layer.name.clone(), table(layer))).collect()
    }

    /// What may mislead about it, as far as is known before a run.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// About how much memory its instances take before the first request.
    pub fn idle_memory_bytes(&self) -> u64 {
        let device_bytes = self.devices().map_or(0, |devices| devices.0);
        self.layers
            .iter()
            .map(|layer| layer.instances.saturating_mul(layer.built().idle_memory_bytes(device_bytes)))
            .fold(0, u64::saturating_add)
    }

    /// Adds `names`, which the scenario lists at `listed_at`, below a layer that gives `above`. Returns the top one.
    fn add_stack(
        &mut self,
        names: &[String],
        listed_at: &[&str],
        above: (&str, Interface),
        mut instances: u64,
        tables: &Keys,
        demand: &Demand,
    ) -> Result<usize, ConfigError> {
        let (top, mut demand) = (self.layers.len(), demand.clone());
        let (mut giver, mut given) = (above.0, Some(above.1));
        let refuse =
            |position: usize, message: String| ConfigError::new(&position.to_string(), message).within(listed_at);
        for (position, name) in names.iter().enumerate() {
            let in_table = |error: ConfigError| error.within(&["layers", name]);
            self.check_name(name).map_err(|message| refuse(position, message))?;
            let (common, keys) = common_keys::read_table(self.registry, name, tables)?;
            let entry = self.find_model(name, &common).map_err(|message| match common.model {
                Some(_) => in_table(ConfigError::new("model", message)),
                None => refuse(position, message),
            })?;
            let takes = given
                .ok_or_else(|| refuse(position, format!("{giver} is a device, so {name} cannot stand below it")))?;
            if !entry.takes.contains(&takes) {
                return Err(refuse(position, self.mismatch(giver, takes, name, entry)));
            }
            (demand.interface, demand.sample, demand.footprint_bytes, demand.machine) =
                (takes, self.workload.sample, self.workload.footprint_bytes, self.machine);
            let model = (entry.resolve)(&keys, &COMMON_KEYS, &demand).map_err(in_table)?;
            let scaled = scaled_model(entry, model.as_ref(), &keys, &demand).map_err(in_table)?;
            let own_demand = demand.clone();
            demand = model.demand_below(&demand);
            demand.stored_bytes =
                if takes == Interface::Block { 0 } else { demand.stored_bytes / u64::from(model.fan_out()) };
            let message = format!("{name} has no size or capacity to price: give it one, or use `price`");
            require(common.price_per_gb == 0.0 || model.priced_bytes().is_some(), "price_per_gb", message)
                .map_err(in_table)?;
            (giver, given) = (name, (entry.gives)(takes));
            let fan_out = u64::from(model.fan_out());
            self.layers.push(LayerPlan {
                name: name.clone(),
                model_name: entry.name,
                model: model.into(),
                scaled: scaled.map(Arc::from),
                miniature: None,
                takes,
                below: given.map(|_| self.layers.len() + 1),
                sides: Vec::new(),
                instances,
                common: CommonKeys { model: Some(entry.name.to_owned()), ..common },
                keys,
                demand: own_demand,
            });
            instances *= fan_out;
            if instances > MAX_INSTANCES {
                return Err(refuse(
                    position,
                    format!("{instances} instances would stand below {name}; the limit is {MAX_INSTANCES}"),
                ));
            }
        }
        if let Some(interface) = given {
            let devices =
                self.model_names(|entry| entry.takes.contains(&interface) && (entry.gives)(interface).is_none());
            let message =
                format!("a stack must end in a device, but {giver} gives {interface} to nothing: add {devices}");
            return Err(refuse(names.len().saturating_sub(1), message));
        }
        (top..self.layers.len()).try_for_each(|layer| self.add_side_stacks(layer, tables))?;
        Ok(top)
    }

    fn add_side_stacks(&mut self, layer: usize, tables: &Keys) -> Result<(), ConfigError> {
        let (name, instances) = (self.layers[layer].name.clone(), self.layers[layer].instances);
        let (takes, copies) = self.layers[layer].model.side_layout();
        for side in self.layers[layer].model.side_stacks() {
            let (listed_at, instances) = (["layers", &name, side.key], instances * u64::from(copies));
            let top =
                self.add_stack(&side.layers, &listed_at, (&name, takes), instances, tables, &Demand::new(takes))?;
            if self.layers[top + side.layers.len() - 1].model.priced_bytes() == Some(0) {
                self.layers[top..].iter_mut().for_each(|absent| absent.instances = 0);
            } else {
                self.layers[layer].sides.push((side.key, top));
            }
        }
        Ok(())
    }

    fn check_name(&self, name: &str) -> Result<(), String> {
        if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || c == '-' || c == '_') {
            Err(format!("`{name}` cannot name a layer: use letters, digits, `-` and `_`"))
        } else if self.layers.iter().any(|layer| layer.name == name) {
            Err(format!("`{name}` is used twice: give the second layer its own name, and a table with `model = ...`"))
        } else if self.layers.len() == MAX_LAYERS {
            Err(format!("there are more than {MAX_LAYERS} layers"))
        } else {
            Ok(())
        }
    }

    fn find_model(&self, name: &str, common: &CommonKeys) -> Result<&'r ModelEntry, String> {
        let model = common.model.as_deref().unwrap_or(name);
        self.registry.model(model).ok_or_else(|| match self.registry.preset(model) {
            Some(_) => format!("`{model}` is a preset, not a model: put `preset = \"{model}\"` in the layer's table"),
            None => unknown_name("model", model, self.registry.models().map(|entry| entry.name)),
        })
    }

    fn mismatch(&self, giver: &str, given: Interface, name: &str, entry: &ModelEntry) -> String {
        let takes = entry.takes.iter().map(Interface::to_string).collect::<Vec<_>>().join(" or ");
        let gives_one_of = |bridge: &ModelEntry, wanted: &dyn Fn(Interface) -> bool| {
            bridge.takes.contains(&given) && (bridge.gives)(given).is_some_and(wanted)
        };
        let direct = self.model_names(|bridge| gives_one_of(bridge, &|gives| entry.takes.contains(&gives)));
        let first_step = self.model_names(|bridge| gives_one_of(bridge, &|gives| gives != given));
        let advice = match [direct, first_step].into_iter().find(|names| !names.is_empty()) {
            Some(names) => format!("put {names} between them, or replace one of the two"),
            None => format!("use {} in its place", self.model_names(|other| other.takes.contains(&given))),
        };
        format!("{giver} gives {given}, {name} takes {takes}: {advice}")
    }

    fn model_names(&self, is_wanted: impl Fn(&ModelEntry) -> bool) -> String {
        self.registry.models().filter(|entry| is_wanted(entry)).map(|entry| entry.name).collect::<Vec<_>>().join(" or ")
    }
}
