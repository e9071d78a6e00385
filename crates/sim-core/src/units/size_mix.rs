//! One size, or several with weights.

use rand::{Rng, RngExt};
use serde::{Deserialize, Serialize, de::Error};
use serde_json::Value;

use super::Bytes;

const MAX_SIZES: usize = 10_000;

/// A size, or a histogram of sizes such as `[[100, 50], ["8 KB", 8]]`.
#[derive(Debug, Clone, PartialEq, schemars::JsonSchema)]
#[schemars(with = "Value", extend("x-unit" = "size or list"))]
pub struct SizeMix {
    weights: Vec<(Bytes, f64)>,
    /// By size, the share of it and of all before it.
    bounds: Vec<f64>,
}

impl SizeMix {
    /// Always the same size.
    pub fn fixed(size: Bytes) -> Self {
        Self { weights: vec![(size, 1.0)], bounds: vec![1.0] }
    }

    /// Whether it has only one size.
    pub fn is_fixed(&self) -> bool {
        self.weights.len() == 1
    }

    /// Each size, with its share.
    pub fn shares(&self) -> impl Iterator<Item = (u64, f64)> {
        let total: f64 = self.weights.iter().map(|entry| entry.1).sum();
        self.weights.iter().map(move |(size, weight)| (size.0, weight / total))
    }

    /// The mean, rounded to whole bytes.
    pub fn mean_bytes(&self) -> u64 {
        self.shares().map(|(bytes, share)| bytes as f64 * share).sum::<f64>().round() as u64
    }

    /// The smallest size and the largest.
    pub fn extremes(&self) -> [Bytes; 2] {
        let sizes = || self.weights.iter().map(|entry| entry.0);
        [sizes().min(), sizes().max()].map(Option::unwrap_or_default)
    }

    /// The size for a number from 0 to 1.
    #[inline]
    pub fn at(&self, draw: f64) -> u64 {
        self.weights[self.bounds.partition_point(|&bound| bound <= draw).min(self.weights.len() - 1)].0.0
    }

    /// A size at random.
    #[inline]
    pub fn draw(&self, random: &mut impl Rng) -> u64 {
        if self.is_fixed() { self.weights[0].0.0 } else { self.at(random.random()) }
    }
}

impl Serialize for SizeMix {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.is_fixed() { self.weights[0].0.serialize(serializer) } else { self.weights.serialize(serializer) }
    }
}

impl<'de> Deserialize<'de> for SizeMix {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let entries = match Value::deserialize(deserializer)? {
            Value::Array(entries) => entries,
            size => return Bytes::deserialize(size).map(Self::fixed).map_err(D::Error::custom),
        };
        let mut weights = Vec::new();
        for entry in &entries {
            let (size, weight) = match entry.as_array().map(Vec::as_slice) {
                Some([size, Value::Number(weight)]) if weight.as_f64() >= Some(0.0) => (size, weight.as_f64()),
                _ => return Err(D::Error::custom(format!("`{entry}` is not a size and its weight, as in [100, 50]"))),
            };
            let size = Bytes::deserialize(size).map_err(D::Error::custom)?;
            weights.extend(weight.filter(|&weight| weight > 0.0).map(|weight| (size, weight)));
        }
        let total: f64 = weights.iter().map(|entry| entry.1).sum();
        if !(1..=MAX_SIZES).contains(&weights.len()) || !total.is_finite() {
            return Err(D::Error::custom(format!("needs from 1 to {MAX_SIZES} sizes with a weight above zero")));
        }
        let bounds = weights.iter().scan(0.0, |sum, entry| {
            *sum += entry.1 / total;
            Some(*sum)
        });
        Ok(Self { bounds: bounds.collect(), weights })
    }
}
