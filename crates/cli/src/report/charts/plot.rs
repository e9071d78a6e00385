//! Lines and points.

use plotters::prelude::*;

use super::{Area, COLOURS, Chart, FONT, GRID, INK, Look, canvas, draw_legend, marker, scale::Scale, shortened};

const HEIGHT: u32 = 400;

pub(super) struct Series {
    pub name: String,
    pub colour: usize,
    pub look: Look,
    /// With half the height of an error bar.
    pub points: Vec<(f64, f64, Option<f64>)>,
}

pub(super) struct Plot {
    pub title: String,
    pub x: Scale,
    pub y: Scale,
    pub legend: String,
    pub series: Vec<Series>,
    /// A place to ring, and what to say of it.
    pub highlight: Option<(f64, f64, String)>,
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
            let mut entries = Vec::new();
            for series in self.series.iter().filter(|series| !series.points.is_empty()) {
                let (colour, places) = (COLOURS[series.colour], || series.points.iter().map(|&(x, y, _)| (x, y)));
                let line: Vec<_> = match series.look {
                    Look::Points | Look::Bar => Vec::new(),
                    Look::Stairs => {
                        places().zip(places().skip(1)).flat_map(|(from, to)| [from, (to.0, from.1), to]).collect()
                    }
                    _ => places().collect(),
                };
                axes.draw_series([PathElement::new(line, colour.stroke_width(2))])?;
                let bar = |&(x, y, margin): &(f64, f64, Option<f64>)| {
                    Some(ErrorBar::new_vertical(x, y - margin?, y, y + margin?, colour, 7))
                };
                axes.draw_series(series.points.iter().filter_map(bar))?;
                let marked = places()
                    .filter(|_| matches!(series.look, Look::Points | Look::LineWithPoints) || series.points.len() == 1);
                axes.draw_series(
                    marked.map(|place| EmptyElement::at(place) + Polygon::new(marker(series.colour), colour.filled())),
                )?;
                let entry = (series.name.clone(), series.colour, series.look);
                entries.extend((!entries.contains(&entry) && !series.name.is_empty()).then_some(entry));
            }
            if let Some((x, y, text)) = &self.highlight {
                axes.draw_series([Circle::new((*x, *y), 11, INK.stroke_width(2))])?;
                entries.push((text.clone(), 0, Look::Ring));
            }
            draw_legend(legend, &self.legend, &entries)
        })
    }
}
