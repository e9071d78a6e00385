//! Sizes.

use std::{fmt, str::FromStr};

use super::{DecimalError, in_largest_unit, quantity, scale_decimal, split_unit};

/// A size. KB is 1000 bytes and KiB is 1024.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct Bytes(pub u64);

quantity!(Bytes, "size");

const DECIMAL_UNITS: [(&str, f64); 6] = [("B", 1.0), ("KB", 1e3), ("MB", 1e6), ("GB", 1e9), ("TB", 1e12), ("PB", 1e15)];

impl Bytes {
    /// `count` times 2^10 bytes.
    pub const fn kib(count: u64) -> Self {
        Self(count << 10)
    }

    /// `count` times 2^20 bytes.
    pub const fn mib(count: u64) -> Self {
        Self(count << 20)
    }

    /// `count` times 2^30 bytes.
    pub const fn gib(count: u64) -> Self {
        Self(count << 30)
    }

    /// `count` times 10^9 bytes.
    pub const fn gb(count: u64) -> Self {
        Self(count * 1_000_000_000)
    }

    /// One part in `divisor` of it, rounded up.
    pub fn divided(self, divisor: f64) -> Self {
        if divisor == 1.0 { self } else { Self((self.0 as f64 / divisor).ceil() as u64) }
    }

    /// In powers of 1000 whatever the value, so that a column of figures can be compared.
    pub fn in_decimal_units(self) -> String {
        in_largest_unit(self.0 as f64, &DECIMAL_UNITS)
    }
}

/// What a prefix such as `k` or `gi` multiplies by.
pub(super) fn prefix_scale(lower_case_prefix: &str) -> Option<u64> {
    let (letter, base) = lower_case_prefix.strip_suffix('i').map_or((lower_case_prefix, 1000u64), |rest| (rest, 1024));
    let power = ["", "k", "m", "g", "t", "p"].iter().position(|known| *known == letter)?;
    (power > 0 || base == 1000).then(|| base.pow(power as u32))
}

impl FromStr for Bytes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let not_a_size =
            || format!("`{text}` is not a size: write bytes, or a number and a unit as in \"4 KiB\" or \"60 GB\"");
        let (number, unit) = split_unit(text);
        let unit = unit.to_lowercase();
        let prefix = ["bytes", "byte", "b"].iter().find_map(|ending| unit.strip_suffix(ending));
        if prefix.is_none() && unit.len() == 1 && prefix_scale(&unit).is_some() {
            let letter = unit.to_uppercase();
            return Err(format!(
                "`{text}` could be {letter}B (powers of 1000) or {letter}iB (powers of 1024): write one"
            ));
        }
        let scale = prefix_scale(prefix.unwrap_or(&unit)).ok_or_else(not_a_size)?;
        scale_decimal(number.as_bytes(), scale).map(Self).map_err(|error| match error {
            DecimalError::Malformed => not_a_size(),
            other => format!("`{text}` {other}"),
        })
    }
}

impl fmt::Display for Bytes {
    /// In the binary unit that the size is a small whole number of, or one and a half of, else in decimal units.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, shift) in [("KiB", 10), ("MiB", 20), ("GiB", 30), ("TiB", 40)] {
            if self.0.trailing_zeros() >= shift && (1..1024).contains(&(self.0 >> shift)) {
                return write!(f, "{} {name}", self.0 >> shift);
            } else if self.0 == 3 << (shift - 1) {
                return write!(f, "1.5 {name}");
            }
        }
        f.write_str(&self.in_decimal_units())
    }
}
