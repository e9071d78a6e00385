//! Electrical power.

use std::{fmt, str::FromStr};

use super::{in_largest_unit, quantity, split_unit};

const UNITS: [(&str, f64); 3] = [("mW", 1e-3), ("W", 1.0), ("kW", 1e3)];

/// A draw of power. A bare number is in watts.
#[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd, serde::Serialize)]
pub struct Watts(pub f64);

quantity!(Watts, "power");

impl Watts {
    /// The mean draw of something that idles at this, and draws `active` for the `busy_share` of its time.
    pub fn mean_with(self, active: Option<Self>, busy_share: f64) -> f64 {
        self.0 + (active.unwrap_or(self).0 - self.0) * busy_share
    }
}

impl FromStr for Watts {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (number, unit) = split_unit(text);
        let scale = UNITS.iter().chain(&[("", 1.0), ("w", 1.0)]).find(|(name, _)| *name == unit).map(|unit| unit.1);
        let watts = number.parse::<f64>().ok().zip(scale).map(|(number, scale)| number * scale);
        let watts = watts.filter(|watts| (0.0..1e9).contains(watts));
        watts.map(Self).ok_or_else(|| format!("`{text}` is not a power: write it as \"5 W\""))
    }
}

impl fmt::Display for Watts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&if self.0 == 0.0 { "0 W".into() } else { in_largest_unit(self.0, &UNITS) })
    }
}
