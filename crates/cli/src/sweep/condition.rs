//! Comparisons such as `workload.latency.read.p99_s < 50 ms`.

use std::cmp::Ordering;

use serde_json::Value;

use super::quantity::{self, Unit};

/// Longer ones first, so that `<=` is not taken for `<`.
const OPERATORS: [(&str, &[Ordering]); 7] = [
    ("<=", &[Ordering::Less, Ordering::Equal]),
    (">=", &[Ordering::Greater, Ordering::Equal]),
    ("==", &[Ordering::Equal]),
    ("!=", &[Ordering::Less, Ordering::Greater]),
    ("<", &[Ordering::Less]),
    (">", &[Ordering::Greater]),
    ("=", &[Ordering::Equal]),
];

pub(crate) struct Condition<'a> {
    pub left: &'a str,
    pub right: &'a str,
    accepted: &'static [Ordering],
}

impl<'a> Condition<'a> {
    /// Comparisons joined by `and`.
    pub fn parse_all(text: &'a str) -> Result<Vec<Self>, String> {
        let parse = |part: &'a str| {
            let found = OPERATORS.iter().find_map(|&(symbol, accepted)| Some((part.split_once(symbol)?, accepted)));
            let condition = found.map(|((left, right), accepted)| Self {
                left: left.trim(),
                right: right.trim().trim_matches(['\'', '"']),
                accepted,
            });
            let is_whole = |condition: &Self| {
                [condition.left, condition.right].iter().all(|side| !side.is_empty() && !side.contains(['<', '>', '=']))
            };
            condition.filter(is_whole).ok_or_else(|| {
                format!("`{part}` is not one comparison, such as `cost_usd < 5000`. Join several with `and`")
            })
        };
        text.split(" and ").map(parse).collect()
    }

    pub fn holds_for(&self, left: f64, right: f64) -> bool {
        left.partial_cmp(&right).is_some_and(|order| self.accepted.contains(&order))
    }

    /// Whether it sets a most, and not a least.
    pub fn is_ceiling(&self) -> bool {
        !self.accepted.contains(&Ordering::Greater)
    }

    pub fn is_equality(&self) -> bool {
        self.accepted.contains(&Ordering::Less) == self.accepted.contains(&Ordering::Greater)
    }

    pub fn holds_for_values(&self, left: &Value, right: &Value) -> bool {
        match quantity::of(left).zip(quantity::of(right)) {
            Some((left, right)) => self.holds_for(left.0, right.0),
            None => self.is_equality() && quantity::are_equal(left, right) == self.accepted.contains(&Ordering::Equal),
        }
    }

    /// The right side, in the unit of the result's field on the left.
    pub fn limit(&self) -> Result<f64, String> {
        match (quantity::of_text(self.right.trim_start_matches('$')), Unit::of_field(self.left)) {
            (Some((seconds, Unit::Seconds)), Unit::Years) => Ok(seconds / stacksim_core::Time::YEAR.s()),
            (Some((number, unit)), wanted) if unit == Unit::None || unit == wanted => Ok(number),
            _ => Err(format!("`{}` is not a number in the unit of {}", self.right, self.left)),
        }
    }
}
