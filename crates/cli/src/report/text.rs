//! Lays out text for a terminal.

use comfy_table::{CellAlignment, Table, presets};
use stacksim_core::{Bytes, Time, units::three_digits};

use crate::sweep::quantity::Unit;

const WIDTH: usize = 110;
const NO_VALUE: &str = "-";

/// Text from a trace or scenario must not move the cursor, change colours or break XML.
pub(crate) fn printable(text: &str) -> String {
    text.replace(|letter: char| letter.is_control() || ['\u{fffe}', '\u{ffff}'].contains(&letter), "\u{fffd}")
}

/// `text` wrapped to the right of `label`.
pub(crate) fn paragraph(label: &str, text: &str) -> String {
    let indent = " ".repeat(label.chars().count());
    let options = textwrap::Options::new(WIDTH).initial_indent(label).subsequent_indent(&indent);
    textwrap::fill(&printable(text), options.word_splitter(textwrap::WordSplitter::NoHyphenation))
}

/// Names in a column, each with its description beside it.
pub(crate) fn described_list(items: impl IntoIterator<Item = (String, String)>) -> String {
    let items: Vec<_> = items.into_iter().collect();
    let width = items.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
    items.iter().map(|(name, text)| paragraph(&format!("  {name:width$}  "), text) + "\n").collect()
}

/// The first `text_columns` are aligned left, and the figures after them right.
pub(crate) fn table(
    header: &[impl AsRef<str>],
    text_columns: usize,
    rows: impl IntoIterator<Item = Vec<String>>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header.iter().map(|cell| printable(cell.as_ref())));
    table.add_rows(rows.into_iter().map(|row| row.iter().map(|cell| printable(cell)).collect::<Vec<_>>()));
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((2, 0));
        column.set_cell_alignment(if index < text_columns { CellAlignment::Left } else { CellAlignment::Right });
    }
    table.trim_fmt() + "\n"
}

pub(crate) fn bytes(bytes: u64) -> String {
    Bytes(bytes).in_decimal_units()
}

pub(crate) fn duration(seconds: impl Into<Option<f64>>) -> String {
    seconds.into().map_or(NO_VALUE.into(), |seconds| Time::from_s_f64(seconds).to_string())
}

pub(crate) fn factor(factor: Option<f64>) -> String {
    factor.map_or(NO_VALUE.into(), |factor| format!("{factor:.2}x"))
}

pub(crate) fn percent(share: Option<f64>) -> String {
    share.filter(|share| share.is_finite()).map_or(NO_VALUE.into(), |share| format!("{:.1}%", 100.0 * share))
}

pub(crate) fn years(years: f64) -> String {
    if years < 0.25 { duration(years * Time::YEAR.s()) } else { format!("{} years", three_digits(years)) }
}

pub(crate) fn figure(unit: Unit, number: Option<f64>) -> String {
    let Some(number) = number.filter(|number| number.is_finite()) else { return NO_VALUE.into() };
    match unit {
        Unit::None if number.fract() == 0.0 && number >= 0.0 => count(number as u64),
        Unit::None => three_digits(number),
        Unit::Bytes => bytes(number as u64),
        Unit::BytesPerSecond => bytes(number as u64) + "/s",
        Unit::Seconds => duration(number),
        Unit::Years => years(number),
        Unit::Watts => stacksim_core::Watts(number).to_string(),
        Unit::Dollars if number < 1000.0 => format!("${number:.2}"),
        Unit::Dollars => format!("${}", count(number.round() as u64)),
    }
}

/// A figure, and after it its interval if that shows at this precision.
pub(crate) fn with_interval(text: impl Fn(f64) -> String, value: f64, interval: Option<[f64; 2]>) -> String {
    match interval.map(|bounds| bounds.map(&text)).filter(|[low, high]| low != high) {
        Some([low, high]) => format!("{} ({low} to {high})", text(value)),
        None => text(value),
    }
}

pub(crate) fn count(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}

pub(crate) fn causes(chain: &[String]) -> String {
    if chain.is_empty() { "user".into() } else { chain.join(" > ") }
}
