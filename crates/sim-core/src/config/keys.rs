//! Reads a table into its config struct, and describes that struct's keys.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{ConfigError, Keys};
use crate::{Bytes, Time};

/// One key of a config struct, for people.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct KeyHelp {
    /// The key.
    pub name: String,
    /// Such as `size` or `duration`.
    pub unit: String,
    /// The words that it takes, if it is a choice.
    pub choices: Vec<String>,
    /// The family of policies that it chooses from, if it does.
    pub policy_family: Option<String>,
    /// Its value when left out, if that is a fixed one.
    pub default: Option<String>,
    /// Its doc comment.
    pub meaning: String,
}

/// The one of `known` that `name` is most likely a slip for, if any is near.
pub fn nearest_name<'a>(name: &str, known: &[&'a str]) -> Option<&'a str> {
    let typed = name.to_lowercase();
    let distance = |candidate: &str| {
        // Of equally near names, the one with the same letters is the likelier: `sdd` is `ssd`, not `hdd`.
        let foreign_letters = candidate.chars().filter(|letter| !typed.contains(*letter)).count();
        (strsim::damerau_levenshtein(&typed, candidate), foreign_letters)
    };
    let is_near = |candidate: &&str| {
        distance(candidate).0 <= typed.len().div_ceil(4)
            || typed.len().min(candidate.len()) > 2 && (candidate.contains(&typed) || typed.contains(candidate))
    };
    known.iter().copied().filter(is_near).min_by_key(|candidate| distance(candidate))
}

/// Says that `name` is no `kind`, and offers the nearest of `known`, or else all of them.
pub fn unknown_name<'a>(kind: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    match nearest_name(name, &known) {
        Some(nearest) => format!("unknown {kind} `{name}`; did you mean `{nearest}`?"),
        None if known.is_empty() => format!("unknown {kind} `{name}`; none is defined here"),
        None => format!("unknown {kind} `{name}`; the choices are {}", known.join(", ")),
    }
}

/// Reads `keys` into `T`. `read_elsewhere` are keys of the same table that the caller handles.
pub fn parse_keys<T: DeserializeOwned + JsonSchema>(keys: &Keys, read_elsewhere: &[&str]) -> Result<T, ConfigError> {
    let known = describe_keys::<T>();
    let mut own = Keys::new();
    for (key, value) in keys.iter().filter(|(key, _)| !read_elsewhere.contains(&key.as_str())) {
        let Some(help) = known.iter().find(|help| help.name == *key) else {
            let names = known.iter().map(|help| help.name.as_str()).chain(read_elsewhere.iter().copied());
            return Err(ConfigError::new(key, unknown_name("key", key, names)));
        };
        own.insert(key.clone(), as_meant(help, value).map_err(|message| ConfigError::new(key, message))?);
    }
    serde_path_to_error::deserialize(Value::Object(own)).map_err(|error| ConfigError {
        path: error.path().iter().map(|segment| segment.to_string().replace(['[', ']'], "")).collect(),
        message: in_plain_words(&error.inner().to_string()),
    })
}

/// Accepts `1e6` for a count and `"LRU"` for `"lru"`.
fn as_meant(help: &KeyHelp, value: &Value) -> Result<Value, String> {
    match value {
        Value::String(word) if !help.choices.is_empty() => {
            let choice = help.choices.iter().find(|choice| choice.eq_ignore_ascii_case(word));
            let unknown = || unknown_name("value", word, help.choices.iter().map(String::as_str));
            choice.map(|choice| choice.as_str().into()).ok_or_else(unknown)
        }
        _ if !help.choices.is_empty() => Err(format!("`{value}` is not one of {}", help.choices.join(", "))),
        Value::Number(number) if help.unit == "count" && number.is_f64() => {
            let whole = number.as_f64().filter(|number| number.fract() == 0.0 && (0.0..9e15).contains(number));
            Ok(whole.map_or(value.clone(), |number| (number as u64).into()))
        }
        _ => Ok(value.clone()),
    }
}

fn in_plain_words(serde_message: &str) -> String {
    let whole_number = "a whole number that is not negative or huge";
    [
        ("u64", whole_number),
        ("u32", whole_number),
        ("u16", whole_number),
        ("f64", "a number"),
        ("a boolean", "true or false"),
    ]
    .iter()
    .fold(serde_message.to_owned(), |text, (rust, plain)| {
        text.replace(&format!("expected {rust}"), &format!("expected {plain}"))
    })
    .replace("invalid type: ", "found ")
    .replace("invalid value: ", "found ")
}

/// The keys of `T`, in the order of its fields.
pub fn describe_keys<T: JsonSchema>() -> Vec<KeyHelp> {
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    let schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    schema["properties"].as_object().into_iter().flatten().map(|(name, key)| describe_key(name, key)).collect()
}

fn describe_key(name: &str, key: &Value) -> KeyHelp {
    let forms = alternatives(key);
    let text = |field: &str| forms.iter().find_map(|form| form[field].as_str());
    let has_type = |wanted: &str| forms.iter().any(|form| one_or_many(&form["type"]).any(|kind| kind == wanted));
    let choices: Vec<_> =
        forms.iter().flat_map(|form| one_or_many(&form["const"]).chain(one_or_many(&form["enum"]))).collect();
    let plain_types = [("integer", "count"), ("number", "number"), ("boolean", "true or false")];
    let unit =
        text("x-unit").or(plain_types.iter().find(|(kind, _)| has_type(kind)).map(|(_, unit)| *unit)).unwrap_or("text");
    let default = match (&key["default"], unit) {
        (Value::Null, _) => None,
        (Value::Number(bytes), "size" | "size or list") => bytes.as_u64().map(|bytes| Bytes(bytes).to_string()),
        (Value::Number(s), "duration") => s.as_f64().map(|s| Time::from_s_f64(s).to_string()),
        (Value::Number(per_s), "bandwidth") => {
            per_s.as_f64().map(|per_s| Bytes(per_s as u64).in_decimal_units() + "/s")
        }
        (Value::Number(number), _) => number.as_f64().map(|number| number.to_string()),
        (Value::String(word), _) => Some(word.clone()),
        (Value::Array(list), _) if list.is_empty() => None,
        (other, _) => Some(other.to_string()),
    };
    KeyHelp {
        name: name.to_owned(),
        unit: unit.to_owned(),
        choices: choices.into_iter().map(str::to_owned).collect(),
        policy_family: text("x-policy-family").map(str::to_owned),
        default,
        meaning: key["description"].as_str().unwrap_or_default().replace('\n', " "),
    }
}

/// A schema and all those that it offers as alternatives.
fn alternatives(schema: &Value) -> Vec<&Value> {
    let nested = ["anyOf", "oneOf"].into_iter().filter_map(|keyword| schema[keyword].as_array()).flatten();
    std::iter::once(schema).chain(nested.flat_map(alternatives)).collect()
}

fn one_or_many(value: &Value) -> impl Iterator<Item = &str> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter_map(Value::as_str)
}
