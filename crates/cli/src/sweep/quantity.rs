//! A scenario's value as a number in the units of results.

use serde_json::Value;
use stacksim_core::{Bandwidth, Bytes, Time, Watts};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Unit {
    #[default]
    None,
    Bytes,
    Seconds,
    BytesPerSecond,
    Years,
    Dollars,
    Watts,
}

impl Unit {
    /// A result's field ends in its unit, or is one of a table whose name does.
    pub fn of_field(path: &str) -> Self {
        let endings = [
            ("_s", Self::Seconds),
            ("_bytes", Self::Bytes),
            ("_years", Self::Years),
            ("_usd", Self::Dollars),
            ("power_w", Self::Watts),
        ];
        let tables = [("time_by_layer.", Self::Seconds), ("_bytes_by_", Self::Bytes)];
        let by_table = tables.into_iter().find(|(name, _)| path.contains(name));
        by_table.or(endings.into_iter().find(|(ending, _)| path.ends_with(ending))).map_or(Self::None, |entry| entry.1)
    }

    /// As a scenario would have it.
    pub fn value(self, number: f64) -> Value {
        match self {
            Self::Bytes => exact_size(number.round() as u64).into(),
            Self::Seconds => {
                let time = Time::from_s_f64(number);
                Some(time.to_string())
                    .filter(|text| text.parse() == Ok(time))
                    .unwrap_or(format!("{} ns", time.ns()))
                    .into()
            }
            Self::BytesPerSecond => format!("{} MB/s", number.round() / 1e6).into(),
            _ => plain(number),
        }
    }
}

/// In a large unit, unless that would round it.
pub(crate) fn exact_size(bytes: u64) -> String {
    let texts = [Bytes(bytes).to_string(), format!("{} TB", bytes as f64 / 1e12)];
    let is_exact = |text: &String| text.len() <= 10 && text.parse() == Ok(Bytes(bytes));
    texts.into_iter().find(is_exact).unwrap_or(format!("{bytes} B"))
}

/// A whole number where it is one, and without the noise that adding up steps leaves.
pub(crate) fn plain(number: f64) -> Value {
    if number.fract() == 0.0 && number.abs() < 9e15 {
        return (number as i64).into();
    }
    let rounded: f64 = format!("{number:.11e}").parse().unwrap_or(number);
    if rounded.fract() == 0.0 && rounded.abs() < 9e15 { (rounded as i64).into() } else { rounded.into() }
}

pub(crate) fn of_text(text: &str) -> Option<(f64, Unit)> {
    let number = text.replace('_', "").parse().ok().filter(|number: &f64| number.is_finite());
    number
        .map(|number| (number, Unit::None))
        .or_else(|| text.parse().ok().map(|bytes: Bytes| (bytes.0 as f64, Unit::Bytes)))
        .or_else(|| text.parse().ok().map(|time: Time| (time.s(), Unit::Seconds)))
        .or_else(|| text.parse().ok().map(|rate: Bandwidth| (rate.bytes_per_s(), Unit::BytesPerSecond)))
        .or_else(|| text.parse().ok().map(|power: Watts| (power.0, Unit::Watts)))
}

pub(crate) fn of(value: &Value) -> Option<(f64, Unit)> {
    value.as_f64().map(|number| (number, Unit::None)).or_else(|| of_text(value.as_str()?))
}

/// A value in a cell or a label.
pub(crate) fn label(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) if items.iter().all(Value::is_string) => {
            items.iter().map(label).collect::<Vec<_>>().join(" ")
        }
        other => other.to_string(),
    }
}

/// Whether two ways of writing a value mean the same.
pub(crate) fn are_equal(a: &Value, b: &Value) -> bool {
    of(a).zip(of(b)).map_or_else(|| label(a).eq_ignore_ascii_case(&label(b)), |(a, b)| a.0 == b.0)
}
