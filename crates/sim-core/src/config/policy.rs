//! Policies: the replaceable decisions of a model, chosen by name.

use std::{any::Any, borrow::Cow, fmt, marker::PhantomData};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{ConfigError, KeyHelp, Keys, describe_keys, parse_keys, unknown_name};

/// One kind of decision. Implement it for the decision's `dyn Trait`.
pub trait PolicyFamily: 'static {
    /// What to call it in messages, such as `eviction policy`.
    const NAME: &'static str;
    /// What the model tells a new policy.
    type Setup;
}

/// The parameters of one policy, as a struct with named fields, or none.
pub trait Policy<F: PolicyFamily + ?Sized>: DeserializeOwned + JsonSchema + 'static {
    /// Makes the policy for one layer instance.
    fn build(self, setup: F::Setup) -> Result<Box<F>, ConfigError>;
}

/// A key that chooses a policy: `"name"`, or `{ name = "name", parameter = 1 }`.
pub struct PolicyChoice<F: ?Sized> {
    name: String,
    parameters: Keys,
    family: PhantomData<fn(&F)>,
}

impl<F: ?Sized> PolicyChoice<F> {
    /// A policy with its default parameters.
    pub fn named(name: &str) -> Self {
        Self { name: name.to_lowercase(), parameters: Keys::new(), family: PhantomData }
    }
}

impl<F: ?Sized> PartialEq for PolicyChoice<F> {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.parameters) == (&other.name, &other.parameters)
    }
}

impl<F: ?Sized> Clone for PolicyChoice<F> {
    fn clone(&self) -> Self {
        Self { parameters: self.parameters.clone(), ..Self::named(&self.name) }
    }
}

impl<F: ?Sized> fmt::Debug for PolicyChoice<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.name, self.parameters)
    }
}

impl<F: ?Sized> Serialize for PolicyChoice<F> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.parameters.is_empty() {
            return self.name.serialize(serializer);
        }
        let name = ("name".to_owned(), Value::from(self.name.as_str()));
        serializer.collect_map(std::iter::once(name).chain(self.parameters.clone()))
    }
}

impl<'de, F: ?Sized> Deserialize<'de> for PolicyChoice<F> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (name, parameters) = match Value::deserialize(deserializer)? {
            Value::Object(mut parameters) => (parameters.shift_remove("name").unwrap_or_default(), parameters),
            name => (name, Keys::new()),
        };
        let wrong_form =
            || serde::de::Error::custom("expected a policy's name, or a table with `name` and its parameters");
        Ok(Self { parameters, ..Self::named(name.as_str().ok_or_else(wrong_form)?) })
    }
}

impl<F: PolicyFamily + ?Sized> JsonSchema for PolicyChoice<F> {
    fn schema_name() -> Cow<'static, str> {
        F::NAME.into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "type": ["string", "object"], "x-unit": "policy", "x-policy-family": F::NAME })
    }
}

type Builder<F> = Box<dyn Fn(&Keys, <F as PolicyFamily>::Setup) -> Result<Box<F>, ConfigError> + Send + Sync>;

struct Entry {
    family: &'static str,
    name: &'static str,
    keys: fn() -> Vec<KeyHelp>,
    builder: Box<dyn Any + Send + Sync>,
}

/// Every registered policy of every family.
#[derive(Default)]
pub(crate) struct Policies(Vec<Entry>);

impl Policies {
    pub fn add<F: PolicyFamily + ?Sized, P: Policy<F>>(&mut self, name: &'static str) {
        self.add_made::<F, P>(name, P::build);
    }

    pub fn add_made<F: PolicyFamily + ?Sized, P: DeserializeOwned + JsonSchema>(
        &mut self,
        name: &'static str,
        make: impl Fn(P, F::Setup) -> Result<Box<F>, ConfigError> + Send + Sync + 'static,
    ) {
        let builder: Builder<F> = Box::new(move |keys, setup| make(parse_keys(keys, &[])?, setup));
        self.0.push(Entry { family: F::NAME, name, keys: describe_keys::<P>, builder: Box::new(builder) });
    }

    pub fn names(&self, family: &str) -> Vec<&'static str> {
        self.0.iter().filter(|entry| entry.family == family).map(|entry| entry.name).collect()
    }

    pub fn families(&self) -> indexmap::IndexSet<&'static str> {
        self.0.iter().map(|entry| entry.family).collect()
    }

    pub fn keys(&self, name: &str) -> Vec<(&'static str, Vec<KeyHelp>)> {
        self.0.iter().filter(|entry| entry.name == name).map(|entry| (entry.family, (entry.keys)())).collect()
    }

    pub fn build<F: PolicyFamily + ?Sized>(
        &self,
        choice: &PolicyChoice<F>,
        setup: F::Setup,
    ) -> Result<Box<F>, ConfigError> {
        let named = self.0.iter().filter(|entry| entry.name == choice.name);
        match named.filter_map(|entry| entry.builder.downcast_ref::<Builder<F>>()).next_back() {
            Some(builder) => builder(&choice.parameters, setup),
            None => {
                Err(ConfigError { path: Vec::new(), message: unknown_name(F::NAME, &choice.name, self.names(F::NAME)) })
            }
        }
    }
}
