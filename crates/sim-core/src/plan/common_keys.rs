//! The keys that every layer takes, whatever its model.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Watts,
    config::{ConfigError, Keys, PRICE_KEYS, Registry, parse_keys, require, unknown_name},
};

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct CommonKeys {
    /// The layer's model. Left out, it is the preset's model, or else the layer's name.
    pub model: Option<String>,
    /// A real product's keys, by its name or from a `.toml` file. Keys given beside it override it.
    pub preset: Option<String>,
    /// Dollars for each instance.
    pub price: f64,
    /// Dollars for each 10^9 bytes of its size or capacity.
    pub price_per_gb: f64,
    /// Dollars a month for each instance, if it is rented.
    pub price_per_month: f64,
    /// What each instance draws when it is idle.
    pub idle_power: Watts,
    /// What it draws when it is fully busy. Left out it is `idle_power`.
    pub active_power: Option<Watts>,
    /// A price of 0 says that it is owned already.
    #[serde(skip)]
    pub is_priced: bool,
}

pub(super) const COMMON_KEYS: [&str; 7] =
    ["model", "preset", "price", "price_per_gb", "price_per_month", "idle_power", "active_power"];

/// A layer's common keys and its model's, each laid over its preset's.
pub(super) fn read_table(registry: &Registry, name: &str, tables: &Keys) -> Result<(CommonKeys, Keys), ConfigError> {
    let table = match tables.get(name) {
        None => Keys::new(),
        Some(Value::Object(table)) => table.clone(),
        Some(_) => return Err(ConfigError::new(name, format!("must be a table: [layers.{name}]")).within(&["layers"])),
    };
    with_preset(registry, table).and_then(split).map_err(|error| error.within(&["layers", name]))
}

fn with_preset(registry: &Registry, table: Keys) -> Result<Keys, ConfigError> {
    let Some(name) = table.get("preset").and_then(Value::as_str) else { return Ok(table) };
    let unknown =
        || ConfigError::new("preset", unknown_name("preset", name, registry.presets().map(|preset| preset.0)));
    Ok(registry.preset_for(name, &table).ok_or_else(unknown)?.1.under(&table, registry))
}

fn split(table: Keys) -> Result<(CommonKeys, Keys), ConfigError> {
    let is_priced = PRICE_KEYS.iter().any(|&key| table.contains_key(key));
    let (common, own): (Keys, Keys) = table.into_iter().partition(|(key, _)| COMMON_KEYS.contains(&key.as_str()));
    let common = CommonKeys { is_priced, ..parse_keys(&common, &[])? };
    for (key, dollars) in PRICE_KEYS.into_iter().zip([common.price, common.price_per_gb, common.price_per_month]) {
        require(dollars >= 0.0, key, "cannot be negative")?;
    }
    check_power(common.idle_power, common.active_power)?;
    Ok((common, own))
}

pub(super) fn check_power(idle: Watts, active: Option<Watts>) -> Result<(), ConfigError> {
    let active = active.unwrap_or(idle);
    require(active >= idle, "active_power", format!("{active} is less than `idle_power` ({idle}): set both"))
}
