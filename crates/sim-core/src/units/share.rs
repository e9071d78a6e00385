//! Fractions of a whole.

use std::str::FromStr;

use super::quantity;

/// A share from 0 to 1. Text may give it as a percentage.
#[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd, serde::Serialize)]
pub struct Share(f64);

quantity!(Share, "share");

impl Share {
    /// A constant share. Panics outside 0 to 1.
    pub const fn new(share: f64) -> Self {
        assert!(share >= 0.0 && share <= 1.0);
        Self(share)
    }

    /// As a number.
    pub const fn get(self) -> f64 {
        self.0
    }

    /// This share of `whole`, rounded down.
    pub fn of(self, whole: u64) -> u64 {
        (whole as f64 * self.0) as u64
    }
}

impl FromStr for Share {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (number, whole) = text.trim().strip_suffix('%').map_or((text, 1.0), |number| (number, 100.0));
        match number.trim().parse::<f64>().map(|number| number / whole) {
            Ok(share) if (0.0..=1.0).contains(&share) => Ok(Self(share)),
            _ => Err(format!("`{text}` is not a share from 0 to 1")),
        }
    }
}
