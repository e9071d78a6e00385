//! Lines and points.

use std::ops::Range;

use plotters::{element::DashedPathElement, prelude::*, style::text_anchor::HPos};

use super::{
    Area, COLOURS, Chart, FONT, GRID, INK, Look, canvas, draw_legend, marker, scale::Scale, shortened, text_style,
};

const HEIGHT: u32 = 400;
const LIMIT_COLOUR: usize = 5;
/// About that of a name, in pixels.
const LETTER_WIDTH: i32 = 6;

/// A place, and the ends of its error bar.
pub(super) type Point = (f64, f64, Option<[f64; 2]>);

pub(super) struct Series {
    pub name: String,
    pub colour: usize,
    pub look: Look,
    pub points: Vec<Point>,
}

pub(super) struct Plot {
    pub title: String,
    pub x: Scale,
    pub y: Scale,
    pub legend: String,
    pub series: Vec<Series>,
    pub marks: Marks,
}

#[derive(Default)]
pub(super) struct Marks {
    /// A place to ring, and what to say of it.
    pub highlight: Option<(f64, f64, String)>,
    /// A height to draw a line at, and what to say of it.
    pub limit: Option<(f64, String)>,
    /// Places to name, the most important first. A name that would cover another is left out.
    pub names: Vec<(f64, f64, String)>,
}

pub(super) type Axes<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<Scale, Scale>>;

pub(super) fn draw_axes<'a, 'b>(
    area: &'a Area<'b>,
    x: &Scale,
    y: &Scale,
    has_rows: bool,
) -> Result<Axes<'a, 'b>, DrawingAreaErrorKind<std::io::Error>> {
    let label_width = 7 * y.longest_label() + if has_rows { 16 } else { 44 };
    let mut builder = ChartBuilder::on(area);
    let mut axes = builder
        .margin(8)
        .margin_right(24)
        .x_label_area_size(46)
        .y_label_area_size(label_width)
        .build_cartesian_2d(x.clone(), y.clone())?;
    let mut mesh = axes.configure_mesh();
    mesh.x_desc(shortened(&x.title, 80)).y_desc(shortened(&y.title, 44)).bold_line_style(GRID).axis_style(INK);
    mesh.label_style((FONT, 15).into_font().color(&INK)).axis_desc_style((FONT, 16).into_font().color(&INK));
    if has_rows {
        mesh.disable_y_mesh();
    }
    mesh.draw()?;
    Ok(axes)
}

impl Plot {
    pub fn draw(&self, name: &str) -> Chart {
        canvas(name, &self.title, HEIGHT, |area, legend| {
            let mut axes = draw_axes(area, &self.x, &self.y, false)?;
            // What a name must not cover, as columns of a row.
            let (mut entries, mut taken) = (Vec::new(), Vec::new());
            for series in self.series.iter().filter(|series| !series.points.is_empty()) {
                let (colour, places) = (COLOURS[series.colour], || series.points.iter().map(|&(x, y, _)| (x, y)));
                let line: Vec<_> = match series.look {
                    Look::Points | Look::Bar => Vec::new(),
                    Look::Stairs => {
                        places().zip(places().skip(1)).flat_map(|(from, to)| [from, (to.0, from.1), to]).collect()
                    }
                    _ => places().collect(),
                };
                let corners = Vec::from_iter(line.iter().map(|place| axes.backend_coord(place)));
                let levels = corners.windows(2).filter(|ends| ends[0].1 == ends[1].1);
                taken.extend(levels.map(|ends| (ends[0].0..ends[1].0, ends[0].1)));
                axes.draw_series([PathElement::new(line, colour.stroke_width(2))])?;
                let bar =
                    |&(x, y, ends): &Point| ends.map(|[low, high]| ErrorBar::new_vertical(x, low, y, high, colour, 7));
                axes.draw_series(series.points.iter().filter_map(bar))?;
                let marked = places()
                    .filter(|_| matches!(series.look, Look::Points | Look::LineWithPoints) || series.points.len() == 1);
                axes.draw_series(
                    marked.map(|place| EmptyElement::at(place) + Polygon::new(marker(series.colour), colour.filled())),
                )?;
                let entry = (series.name.clone(), series.colour, series.look);
                entries.extend((!entries.contains(&entry) && !series.name.is_empty()).then_some(entry));
            }
            let (columns, rows) = axes.plotting_area().get_pixel_range();
            if let Some((y, text)) = &self.marks.limit {
                let row = axes.backend_coord(&(0.0, *y)).1 - area.get_base_pixel().1;
                let ends = [columns.start, columns.end].map(|column| (column - area.get_base_pixel().0, row));
                area.draw(&DashedPathElement::new(ends, 8, 5, COLOURS[LIMIT_COLOUR].stroke_width(2)))?;
                taken.push((columns.clone(), row + area.get_base_pixel().1));
                entries.push((text.clone(), LIMIT_COLOUR, Look::Line));
            }
            let places = self
                .series
                .iter()
                .flat_map(|series| &series.points)
                .map(|point| axes.backend_coord(&(point.0, point.1)));
            taken.extend(places.map(|(column, row)| (column - 5..column + 5, row)));
            for (x, y, name) in &self.marks.names {
                let ((column, row), name) = (axes.backend_coord(&(*x, *y)), shortened(name, 40));
                let width = LETTER_WIDTH * name.chars().count() as i32;
                let sides = [
                    (14, 0),
                    (-14 - width, 0),
                    (-width / 2, -19),
                    (-width / 2, 19),
                    (0, -19),
                    (-width, -19),
                    (0, 19),
                    (-width, 19),
                ];
                let is_free = |(span, own): &(Range<i32>, i32)| {
                    let is_inside = columns.start < span.start
                        && span.end < columns.end + 20
                        && rows.start - 8 < *own
                        && own + 8 < rows.end;
                    is_inside
                        && taken.iter().all(|(other, row)| {
                            (row - own).abs() > 14 || other.end < span.start || span.end < other.start
                        })
                };
                let mut spots =
                    sides.into_iter().map(|(across, down)| (column + across..column + across + width, row + down));
                if let Some((span, row)) = spots.find(is_free) {
                    let (left, top) = area.get_base_pixel();
                    area.draw_text(&name, &text_style(14, HPos::Left), (span.start - left, row - top))?;
                    taken.push((span, row));
                }
            }
            if let Some((x, y, text)) = &self.marks.highlight {
                axes.draw_series([Circle::new((*x, *y), 11, INK.stroke_width(2))])?;
                entries.push((text.clone(), 0, Look::Ring));
            }
            draw_legend(legend, &self.legend, &entries)
        })
    }
}
