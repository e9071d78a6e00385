//! The keys of real products.

use serde::{Deserialize, Serialize};

use super::{Keys, Registry};
use crate::Bytes;

/// A layer that gives one of these is priced by its own keys alone.
pub(crate) const PRICE_KEYS: [&str; 3] = ["price", "price_per_gb", "price_per_month"];

/// The keys of one real product, and where each came from.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Preset {
    /// The model that it sets up.
    pub model: String,
    /// What it is, in a line.
    pub summary: String,
    /// The kind of product, by which users can filter.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// The name that it shares with the other capacities of the same product.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub family: Option<String>,
    /// Where the figures that are not estimates come from.
    pub source: String,
    /// The month of its price.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub price_date: Option<String>,
    /// The keys that were turned until the model gave one of the source's figures.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fitted: Vec<String>,
    /// The keys whose values are estimates.
    #[serde(default)]
    pub estimates: Vec<String>,
    /// The maker's figures, if the keys were fitted to them.
    #[serde(default, skip_serializing_if = "Keys::is_empty")]
    pub datasheet: Keys,
    /// The values.
    pub keys: Keys,
}

pub(super) fn size_of(keys: &Keys, key: &str) -> Option<f64> {
    Some(Bytes::deserialize(keys.get(key)?).ok()?.0 as f64)
}

impl Preset {
    /// A layer's own `table`, laid over its keys. Its prices, and the sizes that makers give in proportion, follow a
    /// `capacity` in that table.
    pub fn under(&self, table: &Keys, registry: &Registry) -> Keys {
        let mut keys = self.keys.clone();
        keys.retain(|key, _| !self.is_overridden(key, table) || !PRICE_KEYS.contains(&key.as_str()));
        keys.insert("model".into(), self.model.as_str().into());
        let capacities = size_of(table, "capacity").zip(size_of(&keys, "capacity").filter(|&bytes| bytes > 0.0));
        if let Some(ratio) = capacities.map(|(own, preset)| own / preset) {
            let model = table.get("model").and_then(|model| model.as_str()).unwrap_or(&self.model);
            for &key in registry.model(model).map_or(&[][..], |entry| entry.keys_by_capacity) {
                keys.extend(size_of(&keys, key).map(|bytes| (key.into(), ((bytes * ratio).round() as u64).into())));
            }
            for key in ["price", "price_per_month"] {
                keys.extend(keys.get(key).and_then(|usd| usd.as_f64()).map(|usd| (key.into(), (usd * ratio).into())));
            }
        }
        keys.extend(table.clone());
        keys
    }

    fn is_overridden(&self, key: &str, table: &Keys) -> bool {
        table.contains_key(key) || PRICE_KEYS.contains(&key) && PRICE_KEYS.iter().any(|&key| table.contains_key(key))
    }

    /// The estimates that a layer's own `table` does not override.
    pub fn kept_estimates(&self, table: &Keys) -> Vec<&str> {
        self.estimates.iter().map(String::as_str).filter(|key| !self.is_overridden(key, table)).collect()
    }

    /// Names those, if there are any.
    pub fn estimates_warning(&self, name: &str, layer: &str, table: &Keys) -> Option<String> {
        let kept = self.kept_estimates(table).join(", ");
        (!kept.is_empty()).then(|| {
            format!(
                "The preset {name} rests on estimates of {kept}. Set them in [layers.{layer}] if you have measurements."
            )
        })
    }
}
