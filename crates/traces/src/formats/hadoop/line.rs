//! What the lines of all the logs share: a time somewhere in a prefix of the site's choosing, and block names.

use stacksim_core::Time;

use crate::text::quote;

const LEVELS: [&str; 6] = ["TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL"];
/// `0` is any digit, `-` also a slash, and the blank also a `T`. The century may stand before it.
const TIME_PATTERN: &[u8] = b"00-00-00 00:00:00";
const EPOCH: jiff::civil::DateTime = jiff::civil::datetime(1970, 1, 1, 0, 0, 0, 0);
/// Leaves room to add to any time.
const LAST_YEAR: i16 = 2200;

pub(super) fn has_level(line: &str) -> bool {
    line.split(|c: char| !c.is_ascii_alphabetic()).any(|word| LEVELS.contains(&word))
}

/// The first date and time in a line. Its zone is unknown, and taken to be that of all other lines.
pub(super) fn time(line: &str) -> Result<Time, String> {
    let fits = |(&byte, &wanted): (&u8, &u8)| match wanted {
        b'0' => byte.is_ascii_digit(),
        b'-' => matches!(byte, b'-' | b'/'),
        b' ' => matches!(byte, b' ' | b'T'),
        _ => byte == wanted,
    };
    let bytes = line.as_bytes();
    let start = bytes
        .windows(TIME_PATTERN.len())
        .position(|text| text.iter().zip(TIME_PATTERN).all(fits))
        .ok_or("it has no time such as `2025-01-31 12:00:00,000`: put `%d{ISO8601}` in the log's layout")?;
    let two_digits = |at: usize| ((bytes[at] - b'0') * 10 + (bytes[at + 1] - b'0')) as i8;
    let has_century = start >= 2 && bytes[start - 2..start].iter().all(u8::is_ascii_digit);
    let [year, month, day, hour, minute, second] = std::array::from_fn(|field| two_digits(start + 3 * field));
    let year = 100 * i16::from(if has_century { two_digits(start - 2) } else { 20 }) + i16::from(year);
    let end = start + TIME_PATTERN.len();
    let fraction = line[end..].strip_prefix([',', '.']).unwrap_or_default().bytes().take_while(u8::is_ascii_digit);
    let ns = fraction.chain(std::iter::repeat(b'0')).take(9).fold(0, |ns, digit| 10 * ns + i32::from(digit - b'0'));
    let date =
        jiff::civil::DateTime::new(year, month, day, hour, minute, second, ns).ok().filter(|_| year <= LAST_YEAR);
    date.and_then(|date| u64::try_from(date.duration_since(EPOCH).as_nanos()).ok())
        .map(Time::from_ns)
        .ok_or_else(|| format!("the time {} does not exist", quote(&bytes[start - 2 * usize::from(has_century)..end])))
}

/// The id and generation of the first `blk_<id>_<generation>` in `text`.
pub(super) fn block(text: &str) -> Result<(i64, u64), String> {
    let parse = || {
        let name = text.split_once("blk_")?.1.split(|c: char| !c.is_alphanumeric() && !"-_".contains(c)).next()?;
        let (id, generation) = name.split_once('_').unwrap_or((name, "0"));
        Some((id.parse().ok()?, generation.parse().ok()?))
    };
    parse().ok_or_else(|| format!("{} names no block such as `blk_1073741825_1001`", quote(text.as_bytes())))
}

/// The text between the first `before` and the next `after`.
pub(super) fn between<'a>(text: &'a str, before: &str, after: &str) -> Option<&'a str> {
    Some(text.split_once(before)?.1.split_once(after)?.0)
}

/// `later - earlier`, or zero where the clocks of two machines disagree.
pub(super) fn minus(later: Time, earlier: Time) -> Time {
    Time::from_ns(later.ns().saturating_sub(earlier.ns()))
}
