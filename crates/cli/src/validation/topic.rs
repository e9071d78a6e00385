//! The files in `validation/`: a scenario, its variants, and the figures that are expected of them.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use stacksim_core::config::Keys;

use crate::{Error, Scenario};

macro_rules! files {
    ($folder:literal: $($name:literal),*) => {
        [$(($name, include_str!(concat!($folder, $name, ".toml")))),*]
    };
}

pub(super) fn built_in() -> Vec<Topic> {
    let topics = files!("../../validation/": "formulae", "drives", "cachelib", "hbase", "hbase-production", "rocksdb", "rocksdb-production", "whole-stack", "ext4", "ext4-lazy", "messages",
        "optane", "nova", "clones", "aging", "ceph", "giraffa", "faults", "pfs");
    topics.map(|(name, text)| Topic { name, ..toml::from_str(text).expect("a test loads every topic") }).into()
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Topic {
    #[serde(skip)]
    pub name: &'static str,
    pub source: String,
    /// Other sources, by the names that figures use.
    #[serde(default)]
    pub sources: IndexMap<String, String>,
    /// The error that a figure may have, unless it says otherwise.
    pub within: f64,
    /// The example that every run starts from, if any.
    example: Option<String>,
    /// Settings by dotted path: for every run, and by the names that figures use.
    #[serde(default)]
    set: Keys,
    #[serde(default)]
    variants: IndexMap<String, Keys>,
    /// Short names for the results' fields.
    #[serde(default)]
    fields: IndexMap<String, String>,
    /// Explanations, by the names that figures use.
    #[serde(default)]
    pub misses: IndexMap<String, String>,
    pub figure: Vec<Figure>,
}

impl Topic {
    pub fn scenario(&self, variants: &[&str]) -> Result<Scenario, Error> {
        let examples = files!("../../../../examples/": "ext4-lazy", "facebook-messages", "optane", "nova", "clones",
            "aging", "ceph", "cachelib-fdp", "bad-client", "faults", "guard");
        let text = examples
            .into_iter()
            .find(|example| Some(example.0) == self.example.as_deref())
            .map_or("", |example| example.1);
        let mut scenario = Scenario::parse(text, self.name.as_ref())?;
        for (key, value) in self.set.iter().chain(variants.iter().flat_map(|&name| &self.variants[name])) {
            scenario.vary(key, value.clone()).map_err(Error::Failed)?;
        }
        // A comparison repeats an experiment, which begins when its workload does unless it sets a warm-up.
        Ok(if scenario.written("workload.warmup").is_some() { scenario } else { scenario.played_once() })
    }

    pub fn path_of<'a>(&'a self, field: &'a str) -> &'a str {
        self.fields.get(field).map_or(field, String::as_str)
    }
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Role {
    /// Only this kind is evidence.
    #[default]
    Predicted,
    /// It was used to choose a parameter.
    Fitted,
    /// It follows from how the model was built, or its bound is our own. It shows only that nothing has broken.
    Check,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Predicted => "predicted",
            Self::Fitted => "fitted",
            Self::Check => "check",
        }
    }
}

/// A figure that is known not to hold.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Miss {
    /// The name of its explanation.
    pub why: String,
    /// What the simulator gives.
    pub value: f64,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(untagged)]
pub(super) enum Expected {
    Value(f64),
    Range([f64; 2]),
    Bound { at_least: f64 },
}

impl Expected {
    pub fn range(self) -> [f64; 2] {
        match self {
            Self::Value(value) => [value; 2],
            Self::Range(range) => range,
            Self::Bound { at_least } => [at_least, f64::INFINITY],
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Figure {
    pub id: String,
    pub what: String,
    pub expected: Expected,
    /// Arithmetic on terms such as `{lazy smr: elapsed_s}`: a field of the run with those variants.
    value: String,
    #[serde(default)]
    pub role: Role,
    pub within: Option<f64>,
    pub source: Option<String>,
    #[serde(default)]
    pub quick: bool,
    pub miss: Option<Miss>,
}

pub(super) struct Term<'a> {
    pub variants: Vec<&'a str>,
    pub field: &'a str,
}

impl Figure {
    /// Each term, and the text after it.
    fn parts(&self) -> impl Iterator<Item = (Term<'_>, &str)> {
        self.value.split('{').skip(1).map(|part| {
            let (term, after) = part.split_once('}').unwrap_or((part, ""));
            let (variants, field) = term.split_once(':').unwrap_or(("", term));
            (Term { variants: variants.split_whitespace().collect(), field: field.trim() }, after)
        })
    }

    pub fn terms(&self) -> impl Iterator<Item = Term<'_>> {
        self.parts().map(|part| part.0)
    }

    pub fn evaluate(&self, number_of: impl Fn(&Term<'_>) -> Option<f64>) -> Result<f64, String> {
        let mut arithmetic = self.value.split('{').next().unwrap_or_default().to_owned();
        for (term, after) in self.parts() {
            arithmetic +=
                &format!("{}{after}", number_of(&term).ok_or_else(|| format!("the result has no `{}`", term.field))?);
        }
        let value = exmex::eval_str::<f64>(&arithmetic.replace('\n', " ")).map_err(|error| error.to_string())?;
        if value.is_finite() { Ok(value) } else { Err(format!("{arithmetic} is no number")) }
    }
}
