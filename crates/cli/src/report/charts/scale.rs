//! An axis of a chart: its range, its ticks and its unit.

use std::ops::Range;

use plotters::coord::{
    ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter},
    types::RangedCoordf64,
};

use super::shortened;
use crate::sweep::quantity::{Unit, plain};

/// Values that span more than this factor get a logarithmic axis, where one is allowed.
const LOG_SPAN: f64 = 40.0;

#[derive(Clone)]
pub(super) struct Scale {
    pub title: String,
    range: Range<f64>,
    is_log: bool,
    ticks: Vec<(f64, String)>,
}

/// The multiple of a unit in which `value` reads best, and its symbol.
fn multiple(unit: Unit, value: f64) -> (f64, &'static str) {
    let multiples: &[(f64, &str)] = match unit {
        Unit::None => &[(1.0, ""), (1e3, ""), (1e6, "millions"), (1e9, "billions")][..],
        Unit::Bytes => &[(1.0, "B"), (1e3, "KB"), (1e6, "MB"), (1e9, "GB"), (1e12, "TB"), (1e15, "PB")],
        Unit::BytesPerSecond => &[(1.0, "B/s"), (1e3, "KB/s"), (1e6, "MB/s"), (1e9, "GB/s")],
        Unit::Seconds => &[(1e-9, "ns"), (1e-6, "µs"), (1e-3, "ms"), (1.0, "s")],
        Unit::Watts => &[(1.0, "W"), (1e3, "kW")],
        Unit::Years => &[(1.0, "years")],
        Unit::Dollars => &[(1.0, "$")],
    };
    match multiples.iter().rfind(|multiple| multiple.0 <= value * 1.000_001).unwrap_or(&multiples[0]) {
        (_, "") => (1.0, ""),
        found => *found,
    }
}

impl Scale {
    /// From zero, unless the values are far apart and `may_be_log`, or close together and not `needs_zero`.
    pub fn of(
        name: &str,
        unit: Unit,
        values: impl Iterator<Item = f64> + Clone,
        [needs_zero, may_be_log]: [bool; 2],
    ) -> Self {
        let values = values.filter(|value| value.is_finite());
        let (least, most) =
            values.clone().fold((f64::MAX, f64::MIN), |(least, most), value| (least.min(value), most.max(value)));
        let least_positive = values.filter(|&value| value > 0.0).fold(f64::MAX, f64::min);
        if may_be_log && most / least_positive > LOG_SPAN {
            return Self::logarithmic(name, unit, least_positive..most, least <= 0.0);
        }
        let (least, most) = if least > most || least == 0.0 && most == 0.0 { (0.0, 1.0) } else { (least, most) };
        let start = if needs_zero || least < most / 3.0 || least == most {
            least.min(0.0)
        } else {
            least - (most - least) * 0.06
        };
        let range = start..most + (most - start) * 0.06;
        let (size, symbol) = match (unit, most) {
            (Unit::Seconds, 300_000.0..) => (86_400.0, "days"),
            (Unit::Seconds, 10_000.0..) => (3600.0, "hours"),
            _ => multiple(unit, most),
        };
        let ticks = RangedCoordf64::from(range.start / size..range.end / size).key_points(8);
        let label = |tick: f64| match tick >= 10_000.0 && tick.fract() == 0.0 {
            true => crate::report::text::count(tick as u64),
            false => plain(tick).to_string(),
        };
        let ticks = ticks.into_iter().map(|tick| (tick * size, label(tick))).collect();
        Self {
            title: if symbol.is_empty() { name.into() } else { format!("{name} ({symbol})") },
            range,
            is_log: false,
            ticks,
        }
    }

    /// Zero, which has no place on it, is drawn at the lower end.
    fn logarithmic(name: &str, unit: Unit, range: Range<f64>, has_zero: bool) -> Self {
        let (first, last) = (range.start.log10().floor() as i32, range.end.log10().ceil() as i32);
        let label = |tick: f64| match multiple(unit, tick) {
            (size, symbol) if unit != Unit::None => format!("{} {symbol}", plain(tick / size)),
            _ => plain(tick).to_string(),
        };
        let powers = (first..=last).step_by((last - first) as usize / 9 + 1).map(|power| 10f64.powi(power));
        let start = 10f64.powi(first - i32::from(has_zero));
        let ticks = has_zero.then(|| (start, "0".to_owned())).into_iter().chain(powers.map(|tick| (tick, label(tick))));
        Self {
            title: format!("{name} (log scale)"),
            range: start..10f64.powi(last),
            is_log: true,
            ticks: ticks.collect(),
        }
    }

    /// The places 0, 1, 2 and so on. Of more than `most_labels`, only some are labelled.
    pub fn of_names(title: &str, names: &[String], most_labels: usize, most_letters: usize) -> Self {
        let ticks = (0..).zip(names).step_by(names.len().div_ceil(most_labels).max(1));
        let ticks = ticks.map(|(place, name)| (f64::from(place), shortened(name, most_letters))).collect();
        Self { title: title.into(), range: -0.5..names.len().max(1) as f64 - 0.5, is_log: false, ticks }
    }

    /// How far along the axis a value lies, from 0 to 1.
    pub fn share(&self, value: f64) -> f64 {
        let place = |value: f64| if self.is_log { value.ln() } else { value };
        let Range { start, end } = self.range;
        (place(value.max(start).min(end)) - place(start)) / (place(end) - place(start))
    }

    pub fn longest_label(&self) -> u32 {
        self.ticks.iter().map(|tick| tick.1.chars().count() as u32).max().unwrap_or(0)
    }
}

impl Ranged for Scale {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (from, to): (i32, i32)) -> i32 {
        from + (f64::from(to - from) * self.share(*value)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        self.ticks.iter().filter(|_| !hint.weight().allow_light_points()).map(|tick| tick.0).collect()
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}

impl ValueFormatter<f64> for Scale {
    fn format_ext(&self, value: &f64) -> String {
        self.ticks.iter().find(|tick| tick.0 == *value).map(|tick| tick.1.clone()).unwrap_or_default()
    }
}
