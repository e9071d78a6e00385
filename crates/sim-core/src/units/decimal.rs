//! Exact decimal arithmetic: a float would read "8.2 GB" a byte short and lose a timestamp's nanoseconds.

/// Why text is not a usable number.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum DecimalError {
    /// Not digits with an optional point and exponent.
    #[error("is not a number")]
    Malformed,
    /// Below zero.
    #[error("is negative")]
    Negative,
    /// Beyond 64 bits once scaled.
    #[error("is too large")]
    TooLarge,
}

/// Digits beyond this many cannot change a 64-bit result.
const MANTISSA_LIMIT: u128 = 10u128.pow(20);

/// The decimal number in `text` times `scale`, to the nearest integer.
pub fn scale_decimal(text: &[u8], scale: u64) -> Result<u64, DecimalError> {
    let (is_negative, text) = match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    };
    let (mut mantissa, mut exponent, mut has_digits, mut past_point) = (0u128, 0i32, false, false);
    for (at, &byte) in text.iter().enumerate() {
        match byte {
            b'0'..=b'9' => {
                has_digits = true;
                if mantissa < MANTISSA_LIMIT {
                    mantissa = mantissa * 10 + u128::from(byte - b'0');
                    exponent -= i32::from(past_point);
                } else {
                    exponent += i32::from(!past_point);
                }
            }
            b'.' if !past_point => past_point = true,
            b'e' | b'E' => {
                let power = std::str::from_utf8(&text[at + 1..]).ok().and_then(|power| power.parse::<i16>().ok());
                exponent += i32::from(power.ok_or(DecimalError::Malformed)?);
                break;
            }
            _ => return Err(DecimalError::Malformed),
        }
    }
    if !has_digits {
        return Err(DecimalError::Malformed);
    }
    if mantissa == 0 {
        return Ok(0);
    }
    if is_negative {
        return Err(DecimalError::Negative);
    }
    let scaled = mantissa.checked_mul(scale.into()).ok_or(DecimalError::TooLarge)?;
    let power = 10u128.checked_pow(exponent.unsigned_abs());
    let value = if exponent >= 0 {
        power.and_then(|power| scaled.checked_mul(power)).ok_or(DecimalError::TooLarge)?
    } else {
        power.map_or(0, |power| scaled.saturating_add(power / 2) / power)
    };
    value.try_into().map_err(|_| DecimalError::TooLarge)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unix_time_keeps_its_nanoseconds() {
        assert_eq!(scale_decimal(b"1456095145.133076001", 1_000_000_000), Ok(1_456_095_145_133_076_001));
    }

    #[test]
    fn exponents_and_long_fractions_round_to_nearest() {
        assert_eq!(scale_decimal(b"1e-05", 1_000_000_000), Ok(10_000));
        assert_eq!(scale_decimal(b"0.29999999999999998889776975374843", 1_000_000_000), Ok(300_000_000));
        assert_eq!(scale_decimal(b"1e-999", 1), Ok(0));
    }

    #[test]
    fn each_fault_is_told_apart() {
        assert_eq!(scale_decimal(b"18446744073709551616", 1), Err(DecimalError::TooLarge));
        assert_eq!(scale_decimal(b"-1", 1), Err(DecimalError::Negative));
        for text in ["", ".", "nan", "1e", "e5", "1.2.3", "1 2"] {
            assert_eq!(scale_decimal(text.as_bytes(), 1), Err(DecimalError::Malformed), "{text}");
        }
    }
}
