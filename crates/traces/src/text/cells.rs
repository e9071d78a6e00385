//! Reads the numbers in cells, exactly or not at all.

use stacksim_core::{Time, units::scale_decimal};

const POWERS_OF_TEN: [u64; 9] = [1, 10, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
const SECOND_NS: u64 = 1_000_000_000;
const MAX_QUOTED_CHARS: usize = 100;

/// Text from a file, made safe and short enough for a message.
pub(crate) fn quote(text: &[u8]) -> String {
    let text = String::from_utf8_lossy(text);
    let shown = text.chars().take(MAX_QUOTED_CHARS).map(|c| if c.is_control() { ' ' } else { c });
    format!("`{}{}`", shown.collect::<String>(), if text.chars().count() > MAX_QUOTED_CHARS { "..." } else { "" })
}

const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);

/// Up to eight bytes as a word, with the first lowest. Overlapping loads need no loop, whose end would be mispredicted.
#[inline(always)]
pub(crate) fn short_word(bytes: &[u8]) -> u64 {
    match (bytes.first_chunk(), bytes.last_chunk(), bytes) {
        (Some(&first), Some(&last), _) => {
            u64::from(u32::from_le_bytes(first)) | u64::from(u32::from_le_bytes(last)) << (8 * (bytes.len().min(8) - 4))
        }
        (.., []) => 0,
        _ => [0, bytes.len() / 2, bytes.len() - 1]
            .into_iter()
            .fold(0, |word, at| word | u64::from(bytes[at]) << (8 * at)),
    }
}

/// The number in the `count` low bytes of `word`, from 1 to 8.
#[inline(always)]
fn digits_in(word: u64, count: usize) -> Option<u64> {
    // Each byte must lie from 0 to 9. Then neighbours are joined three times.
    let digits = (word ^ ZEROS) << (8 * (8 - count));
    let pairs = digits.wrapping_mul(10 << 8 | 1) >> 8 & 0x00ff_00ff_00ff_00ff;
    let fours = pairs.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_ffff_0000_ffff;
    ((digits | digits.wrapping_add(0x0606_0606_0606_0606)) & 0xf0f0_f0f0_f0f0_f0f0 == 0)
        .then_some(fours.wrapping_mul(10_000 << 32 | 1) >> 32)
}

/// Up to 19 plain digits, which cannot overflow.
#[inline(always)]
fn plain_digits(cell: &[u8]) -> Option<u64> {
    let eight_from = |at: usize, count| digits_in(u64::from_le_bytes(*cell.get(at..)?.first_chunk()?), count);
    match cell.len() {
        count @ 1..=8 => digits_in(short_word(cell), count),
        count @ 9..=16 => Some(eight_from(0, count - 8)? * POWERS_OF_TEN[8] + eight_from(count - 8, 8)?),
        count @ 17..=19 => Some(
            (eight_from(0, count - 16)? * POWERS_OF_TEN[8] + eight_from(count - 16, 8)?) * POWERS_OF_TEN[8]
                + eight_from(count - 8, 8)?,
        ),
        _ => None,
    }
}

#[inline(always)]
fn is_short_word(cell: &[u8], word: &str) -> bool {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let bytes = short_word(word.as_bytes());
    // Of the bytes that words have, letters alone have bit 6 set, and bit 5 is their case.
    let case_bits = (bytes & ONES << 6) >> 1;
    (word.len() == cell.len()) & (short_word(cell) | case_bits == bytes | case_bits)
}

/// What `cell` means among `words`, in any letter case.
#[inline(always)]
pub(crate) fn meaning<T: Copy>(cell: &[u8], words: &[(impl AsRef<str>, T)]) -> Option<T> {
    // Most rows have one of the first two words, in no order, so a branch between those would be mispredicted.
    if let ([first, second, ..], ..=8) = (words, cell.len()) {
        let (is_first, is_second) = (is_short_word(cell, first.0.as_ref()), is_short_word(cell, second.0.as_ref()));
        if is_first | is_second {
            return Some(std::hint::select_unpredictable(is_first, first.1, second.1));
        }
    }
    words.iter().find(|(word, _)| cell.eq_ignore_ascii_case(word.as_ref().as_bytes())).map(|(_, meaning)| *meaning)
}

/// A whole number. `what` names the column.
#[inline(always)]
pub(crate) fn integer(cell: &[u8], what: &str) -> Result<u64, String> {
    match plain_digits(cell) {
        Some(number) => Ok(number),
        None => unusual_integer(cell).map_err(|cause| complain(cell, what, &cause)),
    }
}

#[cold]
fn complain(cell: &[u8], what: &str, cause: &str) -> String {
    if cell.is_empty() { format!("the {what} is missing") } else { format!("the {what} {} {cause}", quote(cell)) }
}

const ROUNDED: &str =
    "has been rounded, as spreadsheets round long numbers, and its digits are lost: use the original file";

#[cold]
fn unusual_integer(cell: &[u8]) -> Result<u64, String> {
    let text = String::from_utf8_lossy(cell);
    if let Some((mantissa, _)) = text.split_once(['e', 'E'])
        && let Ok(value) = scale_decimal(text.replace(',', ".").as_bytes(), 1)
    {
        let has_every_digit = mantissa.replace(['.', ','], "") == value.to_string();
        return if has_every_digit { Ok(value) } else { Err(ROUNDED.into()) };
    }
    let groups: Vec<_> = text.split([',', '.', ' ', '\'', '_', '\u{a0}', '\u{202f}']).collect();
    let is_grouped = groups[0].len() <= 3 && groups[1..].iter().all(|group| group.len() == 3);
    let digits = match groups[..] {
        [_] => text.to_string(),
        [whole, fraction] if is_grouped && (text.contains('.') || fraction == "000" && text.contains(',')) => {
            return Err(format!("could be {whole}{fraction} or a fraction: write it without the separator"));
        }
        _ if is_grouped => groups.concat(),
        [whole, fraction] if text.contains(['.', ',']) && fraction.bytes().all(|digit| digit == b'0') => {
            whole.to_owned()
        }
        _ => return Err("is not a whole number".into()),
    };
    scale_decimal(digits.as_bytes(), 1).map_err(|error| error.to_string())
}

/// A whole number of `unit`s, such as sectors or ticks, in bytes or nanoseconds.
#[inline(always)]
pub(crate) fn scaled(cell: &[u8], unit: u64, what: &str) -> Result<u64, String> {
    integer(cell, what)?.checked_mul(unit).ok_or_else(|| complain(cell, what, "is too large for its unit"))
}

/// Whether a cell is meant as a number, though perhaps one that will be refused.
pub(crate) fn is_number(cell: &[u8]) -> bool {
    let is_part = |byte: &u8| byte.is_ascii_digit() || b".,+-eE '_\xc2\xa0\xe2\x80\xaf".contains(byte);
    matches!(cell, [b'0'..=b'9' | b'+' | b'-' | b'.', ..])
        && cell.last().is_some_and(u8::is_ascii_digit)
        && cell.iter().all(is_part)
}

/// Seconds, to the nanosecond. `what` names the column.
#[inline(always)]
pub(crate) fn seconds(cell: &[u8], what: &str) -> Result<Time, String> {
    decimal_time(cell, SECOND_NS, what)
}

/// A time that may have a fraction of its unit.
#[inline(always)]
pub(crate) fn decimal_time(cell: &[u8], unit_ns: u64, what: &str) -> Result<Time, String> {
    match plain_time_ns(cell, unit_ns) {
        Some(ns) => Ok(Time::from_ns(ns)),
        None => unusual_time_ns(cell, unit_ns).map(Time::from_ns).map_err(|cause| complain(cell, what, &cause)),
    }
}

/// Sets the top bit of each byte of `word` that is `byte`.
#[inline(always)]
fn bytes_equal_to(byte: u8, word: u64) -> u64 {
    const LOW_BITS: u64 = u64::from_le_bytes([0x7f; 8]);
    let difference = word ^ u64::from_le_bytes([byte; 8]);
    !(((difference & LOW_BITS) + LOW_BITS) | difference | LOW_BITS)
}

/// The place of a decimal point among the first sixteen bytes.
#[inline(always)]
fn find_point(cell: &[u8]) -> Option<usize> {
    let in_word = |word: u64| {
        Some(bytes_equal_to(b'.', word)).filter(|&found| found != 0).map(|found| found.trailing_zeros() as usize / 8)
    };
    match cell.split_first_chunk() {
        Some((&first, rest)) => {
            in_word(u64::from_le_bytes(first)).or_else(|| Some(8 + in_word(short_word(&rest[..rest.len().min(8)]))?))
        }
        None => in_word(short_word(cell)),
    }
}

#[inline(always)]
fn plain_time_ns(cell: &[u8], unit_ns: u64) -> Option<u64> {
    let Some(point) = find_point(cell) else {
        return plain_digits(cell)?.checked_mul(unit_ns);
    };
    let (whole, fraction) = (&cell[..point], &cell[point + 1..]);
    let billionths = POWERS_OF_TEN.get(9usize.checked_sub(fraction.len())?)? * plain_digits(fraction)?;
    let fraction_ns = if unit_ns == SECOND_NS { billionths } else { billionths.checked_mul(unit_ns)? / SECOND_NS };
    plain_digits(whole)?.checked_mul(unit_ns)?.checked_add(fraction_ns)
}

/// From this many units on, a time with an exponent and too few digits has lost its last ones.
const ROUNDED_FROM: u64 = 1_000_000;

/// A date and a time of day, as ISO 8601 writes them. Without a zone, all of a trace's are taken to have the same one.
fn calendar_time(cell: &[u8]) -> Option<Time> {
    let text = str::from_utf8(cell).ok().filter(|text| text.contains(':'))?;
    let in_utc =
        || text.parse::<jiff::civil::DateTime>().ok().and_then(|time| jiff::tz::Offset::UTC.to_timestamp(time).ok());
    text.parse::<jiff::Timestamp>().ok().or_else(in_utc)?.as_nanosecond().try_into().ok().map(Time::from_ns)
}

/// Unix times from 2001 to 2286. As seconds, the same numbers would lie thousands of years ahead.
fn finer_unix_time_ns(cell: &[u8]) -> Option<u64> {
    let is_unix_time = |ns: &u64| (SECOND_NS * SECOND_NS..10 * SECOND_NS * SECOND_NS).contains(ns);
    [1_000_000, 1000, 1].into_iter().find_map(|unit_ns| plain_time_ns(cell, unit_ns).filter(is_unix_time))
}

#[cold]
fn unusual_time_ns(cell: &[u8], unit_ns: u64) -> Result<u64, String> {
    let as_unix_time = || finer_unix_time_ns(cell).filter(|_| unit_ns == SECOND_NS);
    if let Some(ns) = calendar_time(cell).map(Time::ns).or_else(as_unix_time) {
        return Ok(ns);
    }
    let with_point: Vec<_> = cell.iter().map(|&byte| if byte == b',' { b'.' } else { byte }).collect();
    let mantissa = cell.iter().position(|byte| matches!(byte, b'e' | b'E')).map(|end| &cell[..end]);
    let mantissa_digits = mantissa.map(|mantissa| mantissa.iter().filter(|byte| byte.is_ascii_digit()).count());
    match scale_decimal(&with_point, unit_ns) {
        Ok(ns)
            if ns / unit_ns >= ROUNDED_FROM
                && mantissa_digits.is_some_and(|digits| digits <= (ns / unit_ns).ilog10() as usize) =>
        {
            Err(ROUNDED.into())
        }
        Ok(ns) => Ok(ns),
        Err(error) if unit_ns == SECOND_NS => Err(format!("{error}; times are in seconds")),
        Err(error) => Err(format!("{error}; times are in units of {}", Time::from_ns(unit_ns))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_numbers_are_read_as_spreadsheets_write_them() {
        for text in ["4096", "4096.0", "4096,00", "4,096", "4 096", "+4096", "4.096E+03", "00000000000000000000004096"]
        {
            assert_eq!(integer(text.as_bytes(), "size"), Ok(4096), "{text}");
        }
        assert_eq!(integer(b"1.048.576", "size"), Ok(1_048_576));
    }

    #[test]
    fn doubtful_numbers_are_refused_with_the_reason() {
        for (text, cause) in [
            ("1.28E+17", "spreadsheets"),
            ("1,28E+17", "spreadsheets"),
            ("4.096", "could be 4096"),
            ("1,000", "could be 1000"),
            ("4.5", "not a whole number"),
            ("-1", "negative"),
            ("", "missing"),
            ("18446744073709551616", "too large"),
        ] {
            assert!(integer(text.as_bytes(), "size").unwrap_err().contains(cause), "{text}");
        }
    }

    proptest::proptest! {
        #[test]
        fn plain_digits_agree_with_the_standard_library(text in "[0-9]{0,8}[0-9/:a ]{0,3}[0-9]{0,8}") {
            proptest::prop_assert_eq!(plain_digits(text.as_bytes()), text.parse().ok());
        }
    }

    #[test]
    fn seconds_keep_every_digit() {
        assert_eq!(seconds(b"1456095145.133076001", "time"), Ok(Time::from_ns(1_456_095_145_133_076_001)));
        for text in ["0.00025", "0,00025", "2.5e-04", ".00025"] {
            assert_eq!(seconds(text.as_bytes(), "time"), Ok(Time::from_us(250)), "{text}");
        }
        assert_eq!(seconds(b"1.4560951455e+09", "time"), Ok(Time::from_ms(1_456_095_145_500)));
        assert!(seconds(b"1.4561E+09", "time").unwrap_err().contains("spreadsheets"));
    }
}
