//! Quantities that scenarios write with a unit, parsed exactly and shown readably.

mod bandwidth;
mod bytes;
mod decimal;
mod power;
mod share;
mod size_mix;
mod time;

pub use bandwidth::Bandwidth;
pub use bytes::Bytes;
pub use decimal::{DecimalError, scale_decimal};
pub use power::Watts;
pub use share::Share;
pub use size_mix::SizeMix;
pub use time::Time;

/// Splits `"1.5 GiB"` into its number and its unit.
fn split_unit(text: &str) -> (String, &str) {
    let text = text.trim();
    let unit_start = text.rfind(|c: char| c.is_ascii_digit() || c == '.').map_or(0, |last| last + 1);
    (text[..unit_start].replace('_', ""), text[unit_start..].trim_start())
}

/// Reads a quantity from a scenario, where it is text or a bare number.
fn deserialize_quantity<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: std::str::FromStr<Err = String>,
{
    let text = match serde::Deserialize::deserialize(deserializer)? {
        serde_json::Value::String(text) => text,
        other => other.to_string(),
    };
    text.parse().map_err(serde::de::Error::custom)
}

/// Gives a quantity its scenario form. `$unit` is what `stacksim models` prints for it.
macro_rules! quantity {
    ($name:ident, $unit:literal) => {
        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                $crate::units::deserialize_quantity(deserializer)
            }
        }

        impl schemars::JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({ "type": ["string", "number"], "x-unit": $unit })
            }
        }
    };
}
use quantity;

/// Three significant digits, or all the whole ones, without trailing zeros.
pub fn three_digits(value: f64) -> String {
    if value == 0.0 || !value.is_finite() {
        return value.to_string();
    }
    let decimals = (2 - value.abs().log10().floor() as i32).clamp(0, 12) as usize;
    let text = format!("{value:.decimals$}");
    if decimals > 0 { text.trim_end_matches('0').trim_end_matches('.').to_owned() } else { text }
}

/// Shows `value` in the largest of `units`, given smallest first, that it fills.
fn in_largest_unit(value: f64, units: &[(&str, f64)]) -> String {
    let (name, scale) = units.iter().rev().find(|(_, scale)| value >= *scale * 0.9995).unwrap_or(&units[0]);
    format!("{} {name}", three_digits(value / scale))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_exact() {
        for (text, bytes) in [
            ("8.2 GB", 8_200_000_000),
            ("60gb", 60_000_000_000),
            ("1.5 TiB", 3 << 39),
            (" 4KiB ", 4096),
            ("1_000", 1000),
            ("1e9", 1_000_000_000),
            ("512 bytes", 512),
        ] {
            assert_eq!(text.parse(), Ok(Bytes(bytes)), "{text}");
        }
    }

    #[test]
    fn doubtful_sizes_are_refused() {
        for (text, cause) in [
            ("lots", "not a size"),
            ("4k", "KiB"),
            ("-1 GB", "negative"),
            ("99999999 PB", "large"),
            ("1,5 GB", "not a"),
        ] {
            assert!(text.parse::<Bytes>().unwrap_err().contains(cause), "{text}");
        }
    }

    #[test]
    fn durations_need_a_unit_unless_zero() {
        assert_eq!("0.5 ms".parse(), Ok(Time::from_us(500)));
        assert_eq!("2 Days".parse(), Ok(Time::from_s(172_800)));
        assert_eq!("75µs".parse(), Ok(Time::from_us(75)));
        assert_eq!("0".parse(), Ok(Time::ZERO));
        assert!("8".parse::<Time>().unwrap_err().contains("\"8 ms\""));
    }

    #[test]
    fn a_small_b_in_a_bandwidth_is_bits() {
        let per_s = |text: &str| text.parse::<Bandwidth>().map(Bandwidth::bytes_per_s);
        assert_eq!(per_s("10 Gb/s"), Ok(1.25e9));
        assert_eq!(per_s("10 Gbps"), Ok(1.25e9));
        assert_eq!(per_s("100 MB/s"), Ok(1e8));
        assert_eq!(per_s("1 MiB/s"), Ok(1_048_576.0));
        assert!(per_s("100").is_err() && per_s("0 MB/s").is_err());
    }

    #[test]
    fn power_is_in_watts() {
        assert_eq!(["5 W", "0.25kW", "7"].map(str::parse), [Ok(Watts(5.0)), Ok(Watts(250.0)), Ok(Watts(7.0))]);
        assert!(["-1 W", "5 MW", "5 V"].iter().all(|text| text.parse::<Watts>().is_err()));
    }

    #[test]
    fn shares_run_from_zero_to_one() {
        assert_eq!("7%".parse::<Share>().map(Share::get), Ok(0.07));
        assert!("1.5".parse::<Share>().is_err() && "nan".parse::<Share>().is_err());
    }

    #[test]
    fn quantities_are_shown_in_a_fitting_unit() {
        assert_eq!(Bytes(4096).to_string(), "4 KiB");
        assert_eq!(Bytes(3 << 19).to_string(), "1.5 MiB");
        assert_eq!(Bytes(960_000_000_000).to_string(), "960 GB");
        assert_eq!(Bytes(2_408_565_760).to_string(), "2.41 GB");
        assert_eq!(Bytes(999_999).to_string(), "1 MB");
        assert_eq!(Time::from_us(1250).to_string(), "1.25 ms");
    }
}
