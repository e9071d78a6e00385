//! The models, presets and policies that a scenario can name.

use indexmap::IndexMap;

use super::{
    AnyModel, ConfigError, KeyHelp, Keys, Model, Policy, PolicyFamily, Preset, describe_keys, parse_keys,
    policy::Policies, preset, to_keys,
};
use crate::{Demand, Interface};

type Resolver = fn(&Keys, &[&str], &Demand) -> Result<Box<dyn AnyModel>, ConfigError>;

/// A registered model.
#[non_exhaustive]
pub struct ModelEntry {
    /// Its name in scenarios.
    pub name: &'static str,
    /// The doc comment of its config struct.
    pub summary: String,
    /// The interfaces that it can serve.
    pub takes: &'static [Interface],
    /// What it gives for each of those; nothing if it is a device.
    pub gives: fn(Interface) -> Option<Interface>,
    /// Lists its keys.
    pub keys: fn() -> Vec<KeyHelp>,
    pub(crate) scaled_keys: &'static [&'static str],
    pub(crate) keys_by_capacity: &'static [&'static str],
    pub(crate) defaults: fn() -> Keys,
    pub(crate) resolve: Resolver,
}

/// Everything that a scenario can name. A later entry replaces an earlier one of the same name.
#[derive(Default)]
pub struct Registry {
    models: IndexMap<&'static str, ModelEntry>,
    presets: IndexMap<String, Preset>,
    pub(crate) policies: Policies,
}

impl Registry {
    /// Registers a model.
    pub fn add_model<M: Model>(&mut self, name: &'static str) {
        let schema = schemars::schema_for!(M).to_value();
        let summary = schema["description"].as_str().unwrap_or_default().replace('\n', " ");
        let resolve: Resolver = |keys, read_elsewhere, demand| {
            let mut model: M = parse_keys(keys, read_elsewhere)?;
            model.resolve(demand)?;
            Ok(Box::new(model))
        };
        let entry = ModelEntry {
            name,
            summary,
            takes: M::TAKES,
            gives: M::gives,
            keys: describe_keys::<M>,
            scaled_keys: M::SCALED_KEYS,
            keys_by_capacity: M::KEYS_BY_CAPACITY,
            defaults: || parse_keys::<M>(&Keys::new(), &[]).map(|model| to_keys(&model)).unwrap_or_default(),
            resolve,
        };
        self.models.insert(name, entry);
    }

    /// Registers a preset.
    pub fn add_preset(&mut self, name: &str, preset: Preset) {
        self.presets.insert(name.to_owned(), preset);
    }

    /// Registers a policy of the family `F`, whose parameters are `P`.
    pub fn add_policy<F: PolicyFamily + ?Sized, P: Policy<F>>(&mut self, name: &'static str) {
        self.policies.add::<F, P>(name);
    }

    /// Registers a policy without parameters, which `make` builds from whatever it has captured.
    pub fn add_policy_with<F: PolicyFamily + ?Sized>(
        &mut self,
        name: &'static str,
        make: impl Fn(F::Setup) -> Result<Box<F>, ConfigError> + Send + Sync + 'static,
    ) {
        #[derive(serde::Deserialize, schemars::JsonSchema)]
        struct NoKeys {}
        self.policies.add_made::<F, NoKeys>(name, move |_, setup| make(setup));
    }

    /// The models, in the order of registration.
    pub fn models(&self) -> impl Iterator<Item = &ModelEntry> {
        self.models.values()
    }

    /// The model of this name.
    pub fn model(&self, name: &str) -> Option<&ModelEntry> {
        self.models.get(name)
    }

    /// The presets, in the order of registration.
    pub fn presets(&self) -> impl Iterator<Item = (&str, &Preset)> {
        self.presets.iter().map(|(name, preset)| (name.as_str(), preset))
    }

    /// The preset of this name.
    pub fn preset(&self, name: &str) -> Option<&Preset> {
        self.presets.get(name)
    }

    /// The preset that a layer's `table` gets by this name: of its family, the one nearest to a `capacity` there.
    pub fn preset_for(&self, name: &str, table: &Keys) -> Option<(&str, &Preset)> {
        let (name, named) = self.presets.get_key_value(name)?;
        let wanted_bytes = preset::size_of(table, "capacity").filter(|&bytes| bytes > 0.0);
        let distance = |other: &Preset| Some((preset::size_of(&other.keys, "capacity")? / wanted_bytes?).ln().abs());
        let family = self.presets().filter(|(_, other)| other.family.is_some() && other.family == named.family);
        let nearest = family.filter_map(|other| Some((distance(other.1)?, other))).min_by(|a, b| a.0.total_cmp(&b.0));
        Some(nearest.map_or((name, named), |nearest| nearest.1))
    }

    /// The kinds of decision that have policies.
    pub fn policy_families(&self) -> impl Iterator<Item = &'static str> {
        self.policies.families().into_iter()
    }

    /// The names of a family's policies.
    pub fn policy_names(&self, family: &str) -> Vec<&'static str> {
        self.policies.names(family)
    }

    /// The parameters of each policy of this name, with its family.
    pub fn policy_keys(&self, name: &str) -> Vec<(&'static str, Vec<KeyHelp>)> {
        self.policies.keys(name)
    }
}
