//! Horizontal bars, each made of parts.

use indexmap::IndexMap;
use plotters::prelude::*;

use super::{COLOURS, Chart, GREY, Look, canvas, draw_legend, plot::draw_axes, scale::Scale};
use crate::sweep::quantity::Unit;

pub(super) struct Bar {
    pub name: String,
    pub parts: Vec<(String, f64)>,
}

/// The largest parts keep their names, and the rest share one colour.
pub(super) fn draw(name: &str, title: &str, (quantity, unit): (&str, Unit), legend: &str, bars: &[Bar]) -> Chart {
    let mut totals = IndexMap::<&str, f64>::new();
    for (part, size) in bars.iter().flat_map(|bar| &bar.parts).filter(|part| part.1 > 0.0) {
        *totals.entry(part).or_default() += size;
    }
    let smallest_named = totals.clone().sorted_by(|_, a, _, b| b.total_cmp(a)).nth(GREY).map_or(0.0, |part| part.1);
    let has_others = totals.len() > GREY;
    totals.retain(|_, total| *total > smallest_named);
    let mut entries: Vec<_> = totals
        .keys()
        .zip(0..)
        .map(|(&part, colour)| (part.to_owned(), colour, Look::Bar))
        .filter(|entry| !entry.0.is_empty())
        .collect();
    entries.extend(has_others.then(|| ("others".into(), GREY, Look::Bar)));

    let names: Vec<_> = bars.iter().rev().map(|bar| bar.name.clone()).collect();
    let lengths = bars.iter().map(|bar| bar.parts.iter().map(|part| part.1).sum());
    let (x, y) = (Scale::of(quantity, unit, lengths, [true, false]), Scale::of_names("", &names, usize::MAX, 28));
    let height = (110 + 34 * bars.len()).max(80 + 22 * entries.len());
    canvas(name, title, height as u32, |area, legend_area| {
        let mut axes = draw_axes(area, &x, &y, true)?;
        for (row, bar) in (0..).map(f64::from).zip(bars.iter().rev()) {
            let mut sizes = [0.0; COLOURS.len()];
            bar.parts.iter().for_each(|(part, size)| sizes[totals.get_index_of(part.as_str()).unwrap_or(GREY)] += size);
            let mut start = 0.0;
            for (colour, size) in COLOURS.iter().zip(sizes).filter(|part| part.1 > 0.0) {
                axes.draw_series([Rectangle::new([(start, row - 0.33), (start + size, row + 0.33)], colour.filled())])?;
                start += size;
            }
        }
        draw_legend(legend_area, legend, &entries)
    })
}
