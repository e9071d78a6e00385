//! Simulated time.

use std::{
    fmt,
    ops::{Add, AddAssign, Mul, Sub},
    str::FromStr,
};

use super::{in_largest_unit, quantity, scale_decimal, split_unit};

/// A duration, or an instant counted from the start of the run, in whole nanoseconds.
///
/// Arithmetic saturates: a difference is never below zero, and a sum stops at [`Time::MAX`] (584 years).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(u64);

quantity!(Time, "duration");

const SECOND_NS: u64 = 1_000_000_000;

impl Time {
    /// No time, and the start of the run.
    pub const ZERO: Self = Self(0);
    /// Later than anything that happens.
    pub const MAX: Self = Self(u64::MAX);
    /// 24 hours.
    pub const DAY: Self = Self::from_s(86_400);
    /// 365.25 days.
    pub const YEAR: Self = Self::from_s(31_557_600);

    /// From nanoseconds.
    pub const fn from_ns(ns: u64) -> Self {
        Self(ns)
    }

    /// From microseconds.
    pub const fn from_us(us: u64) -> Self {
        Self(us * 1000)
    }

    /// From milliseconds.
    pub const fn from_ms(ms: u64) -> Self {
        Self(ms * 1_000_000)
    }

    /// From seconds.
    pub const fn from_s(s: u64) -> Self {
        Self(s * SECOND_NS)
    }

    /// From nanoseconds, rounded to the nearest.
    #[inline]
    pub fn from_ns_f64(ns: f64) -> Self {
        // Converting to a signed number is several times as fast.
        Self(if (0.0..9e18).contains(&ns) { (ns + 0.5) as i64 as u64 } else { (ns + 0.5) as u64 })
    }

    /// From seconds, rounded to the nearest nanosecond.
    pub fn from_s_f64(s: f64) -> Self {
        Self::from_ns_f64(s * 1e9)
    }

    /// In nanoseconds.
    pub const fn ns(self) -> u64 {
        self.0
    }

    /// In seconds.
    pub fn s(self) -> f64 {
        self.0 as f64 / 1e9
    }

    /// One part in `divisor` of it, rounded up.
    pub fn divided(self, divisor: f64) -> Self {
        if divisor == 1.0 { self } else { Self((self.0 as f64 / divisor).ceil() as u64) }
    }
}

impl Add for Time {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Time {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Time {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Mul<u64> for Time {
    type Output = Self;

    fn mul(self, factor: u64) -> Self {
        Self(self.0.saturating_mul(factor))
    }
}

impl FromStr for Time {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (number, unit) = split_unit(text);
        let scale_ns = match unit.to_lowercase().as_str() {
            "" if scale_decimal(number.as_bytes(), SECOND_NS) == Ok(0) => 0,
            "" => return Err(format!("`{text}` needs a unit, as in \"{text} ms\" or \"{text} s\"")),
            "ns" => 1,
            "us" | "µs" | "μs" => 1000,
            "ms" => 1_000_000,
            "s" | "sec" | "secs" | "second" | "seconds" => SECOND_NS,
            "min" | "mins" | "minute" | "minutes" => 60 * SECOND_NS,
            "h" | "hr" | "hour" | "hours" => 3600 * SECOND_NS,
            "d" | "day" | "days" => Self::DAY.0,
            "week" | "weeks" => 7 * Self::DAY.0,
            "y" | "year" | "years" => Self::YEAR.0,
            _ => {
                return Err(format!(
                    "`{text}` is not a duration: write a number and ns, us, ms, s, min, h, days or years"
                ));
            }
        };
        scale_decimal(number.as_bytes(), scale_ns).map(Self).map_err(|error| format!("`{text}` {error}"))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units =
            [("ns", 1.0), ("us", 1e3), ("ms", 1e6), ("s", 1e9), ("min", 6e10), ("h", 3.6e12), ("days", 8.64e13)];
        if self.0 == 0 { f.write_str("0 s") } else { f.write_str(&in_largest_unit(self.0 as f64, &units)) }
    }
}

impl serde::Serialize for Time {
    /// As seconds.
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.s())
    }
}
