//! Reads the `[sweep]` table.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use stacksim_core::config::{ConfigError, Keys, parse_keys, require, require_within};

use super::quantity::{self, Unit};

const MAX_VALUES: usize = 100_000;

/// A key, and the values that it takes.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Axis {
    pub key: String,
    pub values: Vec<Value>,
    /// The tables that lead to it in the scenario.
    #[serde(skip)]
    pub written_at: Vec<String>,
}

impl Axis {
    pub fn refuse(&self, message: impl Into<String>) -> ConfigError {
        ConfigError { path: self.written_at.clone(), message: message.into() }
    }

    /// The unit that its values are written in, if all are quantities.
    pub fn unit(&self) -> Option<Unit> {
        let units: Option<Vec<_>> = self.values.iter().map(|value| Some(quantity::of(value)?.1)).collect();
        Some(units?.into_iter().find(|&unit| unit != Unit::None).unwrap_or_default())
    }

    pub fn short_name(&self) -> &str {
        self.key.strip_prefix("layers.").unwrap_or(&self.key)
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct RangeKeys {
    from: Value,
    to: Value,
    step: Value,
    factor: Option<f64>,
    count: Option<u32>,
}

/// Keys may be quoted, or not, which makes nested tables of them.
pub(super) fn read(table: &Keys, path: &[String], axes: &mut Vec<Axis>) -> Result<(), ConfigError> {
    for (name, value) in table {
        let written_at = [path, std::slice::from_ref(name)].concat();
        let mut axis = Axis { key: written_at[1..].join("."), values: Vec::new(), written_at };
        let tables: Vec<_> = axis.written_at.iter().map(String::as_str).collect();
        axis.values = match value {
            Value::Array(values) => values.clone(),
            Value::Object(keys) if ["from", "to"].iter().any(|key| keys.contains_key(*key)) => {
                range(keys).map_err(|error| error.within(&tables))?
            }
            Value::Object(keys) if !keys.is_empty() => {
                read(keys, &axis.written_at, axes)?;
                continue;
            }
            _ => {
                return Err(
                    axis.refuse("an axis is a list of values, or a range such as { from = 1, to = 8, factor = 2 }")
                );
            }
        };
        if axis.values.is_empty() {
            return Err(axis.refuse("this axis is empty, so the sweep would have no points"));
        }
        axes.retain(|earlier| earlier.key != axis.key);
        axes.push(axis);
    }
    Ok(())
}

fn range(keys: &Keys) -> Result<Vec<Value>, ConfigError> {
    let keys: RangeKeys = parse_keys(keys, &[])?;
    let mut unit = Unit::None;
    let mut number = |key: &str, value: &Value| {
        let (number, own) = quantity::of(value)
            .ok_or_else(|| ConfigError::new(key, "must be a number, a size, a duration or a bandwidth"))?;
        require(
            own == Unit::None || [Unit::None, own].contains(&std::mem::replace(&mut unit, own)),
            key,
            "is not of the same kind as `from`",
        )?;
        Ok(number)
    };
    let (from, to) = (number("from", &keys.from)?, number("to", &keys.to)?);
    require(from <= to, "to", "is below `from`, so this axis is empty")?;
    let at: Box<dyn Fn(f64) -> f64> = match (keys.step.is_null(), keys.factor, keys.count) {
        (true, Some(factor), None) => {
            require(factor > 1.0 && from > 0.0, "factor", "must be above 1, with `from` above 0")?;
            Box::new(move |index| from * factor.powf(index))
        }
        (true, None, Some(count)) => {
            require_within("count", count, 2..=MAX_VALUES as u32)?;
            require(from < to, "count", "needs `to` above `from`")?;
            Box::new(move |index| from + (to - from) * index / f64::from(count - 1))
        }
        (has_no_step, None, None) => {
            let step = if has_no_step { 1.0 } else { number("step", &keys.step)? };
            require(step > 0.0, "step", "must be above zero")?;
            require(
                !has_no_step || unit == Unit::None,
                "to",
                "a range with units needs a `step`, a `factor` or a `count`",
            )?;
            Box::new(move |index| from + step * index)
        }
        _ => return Err(ConfigError::new("from", "give only one of `step`, `factor` and `count`")),
    };
    let numbers = (0..=MAX_VALUES).map(|index| at(index as f64)).take_while(|&number| number <= to + to.abs() * 1e-12);
    let values: Vec<_> = numbers.map(|number| unit.value(number)).collect();
    require(values.len() <= MAX_VALUES, "to", format!("the range has more than {MAX_VALUES} values"))?;
    Ok(values)
}
