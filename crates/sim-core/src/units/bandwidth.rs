//! Transfer rates.

use std::{fmt, str::FromStr};

use super::{Bytes, Time, bytes::prefix_scale, quantity, scale_decimal, split_unit};

/// A rate above zero, in bytes a second. In text, `B` is bytes and `b` is bits.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd, serde::Serialize)]
pub struct Bandwidth(f64);

quantity!(Bandwidth, "bandwidth");

impl Bandwidth {
    /// `count` times 10^6 bytes a second.
    pub const fn mb_per_s(count: u64) -> Self {
        assert!(count > 0);
        Self(count as f64 * 1e6)
    }

    /// In bytes a second.
    pub fn bytes_per_s(self) -> f64 {
        self.0
    }

    /// A `share` of it, which must be above zero.
    pub fn times(self, share: f64) -> Self {
        Self(self.0 * share)
    }

    /// How long `bytes` take to move.
    pub fn time_for(self, bytes: u64) -> Time {
        Time::from_s_f64(bytes as f64 / self.0)
    }
}

impl FromStr for Bandwidth {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let not_a_bandwidth =
            || format!("`{text}` is not a bandwidth: write it as \"100 MB/s\", or in bits as \"10 Gb/s\"");
        let (number, unit) = split_unit(text);
        let amount =
            ["/s", "/S", "/sec", "ps"].iter().find_map(|per| unit.strip_suffix(per)).ok_or_else(not_a_bandwidth)?;
        let (prefix, per_byte) = [("B", 1.0), ("b", 8.0), ("bit", 8.0)]
            .iter()
            .find_map(|(ending, per_byte)| Some((amount.strip_suffix(ending)?, per_byte)))
            .ok_or_else(not_a_bandwidth)?;
        let scale = prefix_scale(&prefix.to_lowercase()).ok_or_else(not_a_bandwidth)?;
        match scale_decimal(number.as_bytes(), scale) {
            Ok(0) => Err(format!("`{text}` must be above zero")),
            Ok(per_s) => Ok(Self(per_s as f64 / per_byte)),
            Err(error) => Err(format!("`{text}` {error}")),
        }
    }
}

impl fmt::Display for Bandwidth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/s", Bytes(self.0 as u64).in_decimal_units())
    }
}
