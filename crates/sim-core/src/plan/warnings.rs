//! What may mislead about a stack that is valid.

use super::StackPlan;
use crate::config::{IdleKeys, Keys};

impl StackPlan<'_> {
    pub(super) fn add_warnings(&mut self, tables: &Keys) {
        self.warn_of_unused_tables(tables);
        self.warn_of_idle_keys(tables);
        self.warn_of_presets(tables);
        self.warn_of_missing_prices();
    }

    fn warn_of_unused_tables(&mut self, tables: &Keys) {
        for name in tables.keys().filter(|name| self.layers.iter().all(|layer| layer.name != **name)) {
            self.warnings.push(format!(
                "No stack uses [layers.{name}], so its keys change nothing. Add `{name}` to `stack`, or remove the table."
            ));
        }
    }

    /// A preset's keys, and defaults that are written out, are no choice of the user's.
    fn warn_of_idle_keys(&mut self, tables: &Keys) {
        for layer in self.layers.iter().filter(|layer| layer.instances > 0) {
            let Some((table, entry)) = tables.get(&layer.name).zip(self.registry.model(layer.model_name)) else {
                continue;
            };
            let groups = layer.model.idle_keys();
            for key in table.as_object().into_iter().flat_map(Keys::keys) {
                if let Some(IdleKeys { reason, .. }) = groups.iter().find(|group| group.keys.contains(&key.as_str()))
                    && layer.model.keys().get(key) != (entry.defaults)().get(key)
                {
                    self.warnings.push(format!("`{key}` of {} changes nothing, since {reason}.", layer.name));
                }
            }
        }
    }

    fn warn_of_presets(&mut self, tables: &Keys) {
        for layer in self.layers.iter().filter(|layer| layer.instances > 0) {
            let Some(table) = tables.get(&layer.name).and_then(|table| table.as_object()) else { continue };
            let found = layer.common.preset.as_ref().and_then(|name| self.registry.preset_for(name, table));
            let Some((name, preset)) = found else { continue };
            self.warnings.extend(preset.estimates_warning(name, &layer.name, table));
            let sizes = self
                .registry
                .model(layer.model_name)
                .into_iter()
                .flat_map(|entry| entry.scaled_keys.iter().filter(|key| !entry.keys_by_capacity.contains(key)))
                .copied();
            let kept = Vec::from_iter(sizes.filter(|&key| preset.keys.contains_key(key) && !table.contains_key(key)));
            self.warnings.extend((table.contains_key("capacity") && !kept.is_empty()).then(|| {
                let (layer, kept) = (&layer.name, kept.join(" and "));
                format!(
                    "You changed the `capacity` of {layer}, but kept the preset's {kept}. Set that in [layers.{layer}]."
                )
            }));
        }
    }

    fn warn_of_missing_prices(&mut self) {
        let unpriced = self.unpriced_devices().join(" and ");
        if !unpriced.is_empty() && self.cost_usd() + self.rent_usd_per_month() > 0.0 {
            self.warnings
                .push(format!("The cost leaves out {unpriced}. Give every device a `price` or a `price_per_gb`."));
        }
    }
}
