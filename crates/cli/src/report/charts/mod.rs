//! Charts as SVG. The kinds are in `bars` and `plot`; `run` and `sweep` choose what to draw.

mod bars;
mod plot;
pub(crate) mod run;
mod scale;
pub(crate) mod sweep;
pub(crate) mod trace;

use plotters::{
    coord::Shift,
    prelude::*,
    style::text_anchor::{HPos, Pos, VPos},
};

use super::text::printable;

const WIDTH: u32 = 900;
const LEGEND_WIDTH: u32 = 230;
const TITLE_HEIGHT: u32 = 40;
const FONT: &str = "sans-serif";
const INK: RGBColor = RGBColor(0x22, 0x22, 0x22);
const GRID: RGBColor = RGBColor(0xe2, 0xe2, 0xe2);

/// Okabe and Ito's, which colour-blind readers can tell apart. Grey is for the rest.
const COLOURS: [RGBColor; 8] = [
    RGBColor(0x00, 0x72, 0xb2),
    RGBColor(0xe6, 0x9f, 0x00),
    RGBColor(0x00, 0x9e, 0x73),
    RGBColor(0xd5, 0x5e, 0x00),
    RGBColor(0x56, 0xb4, 0xe9),
    RGBColor(0xcc, 0x79, 0xa7),
    RGBColor(0x00, 0x00, 0x00),
    RGBColor(0x99, 0x99, 0x99),
];
const GREY: usize = COLOURS.len() - 1;

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Look {
    Bar,
    Line,
    Points,
    LineWithPoints,
    /// Each value holds until the next point.
    Stairs,
    Ring,
}

pub(crate) struct Chart {
    /// Its file's name, without the extension.
    pub name: String,
    pub svg: String,
}

/// Draws a title, and lets `draw` fill the plot's area and the legend's.
fn canvas(name: &str, title: &str, height: u32, draw: impl FnOnce(&Area<'_>, &Area<'_>) -> Drawn) -> Chart {
    let mut svg = String::new();
    let paint = |root: Area<'_>| {
        root.fill(&WHITE)?;
        root.draw_text(&shortened(title, 95), &text_style(20, HPos::Left), (12, 20))?;
        let (plot, legend) = root.margin(TITLE_HEIGHT, 4, 4, 4).split_horizontally(WIDTH - LEGEND_WIDTH);
        draw(&plot, &legend)?;
        root.present()
    };
    paint(SVGBackend::with_string(&mut svg, (WIDTH, height)).into_drawing_area()).expect("a string takes every write");
    let name = name.replace(|letter: char| !letter.is_ascii_alphanumeric() && !"._-".contains(letter), "_");
    Chart { name: name.chars().take(200).collect(), svg }
}

fn text_style(size: u32, anchor: HPos) -> TextStyle<'static> {
    (FONT, size).into_font().color(&INK).pos(Pos::new(anchor, VPos::Center))
}

/// Long names lose their middle, since both ends tell them apart.
fn shortened(text: &str, most: usize) -> String {
    let letters: Vec<_> = printable(text).chars().collect();
    if letters.len() <= most {
        return letters.into_iter().collect();
    }
    letters[..most / 2].iter().chain(&['…']).chain(&letters[letters.len() + 1 - most.div_ceil(2)..]).collect()
}

fn draw_legend(area: &Area<'_>, heading: &str, entries: &[(String, usize, Look)]) -> Drawn {
    area.draw_text(&shortened(heading, 32), &text_style(15, HPos::Left), (14, 14))?;
    for (row, (name, colour, look)) in (i32::from(!heading.is_empty())..).zip(entries) {
        let y = 14 + 22 * row;
        let outline = match look {
            Look::Bar => vec![(-6, -6), (6, -6), (6, 6), (-6, 6)],
            Look::Line | Look::Stairs => vec![(-8, -2), (8, -2), (8, 1), (-8, 1)],
            Look::Points | Look::LineWithPoints | Look::Ring => marker(*colour),
        };
        if *look == Look::Ring {
            area.draw(&Circle::new((20, y), 8, INK.stroke_width(2)))?;
        }
        area.draw(&(EmptyElement::at((20, y)) + Polygon::new(outline, COLOURS[*colour].filled())))?;
        area.draw_text(&shortened(name, 29), &text_style(15, HPos::Left), (33, y))?;
    }
    Ok(())
}

/// Each colour comes with a shape, so that a chart also works in grey.
fn marker(colour: usize) -> Vec<(i32, i32)> {
    match colour % 5 {
        0 => vec![(-2, -5), (2, -5), (5, -2), (5, 2), (2, 5), (-2, 5), (-5, 2), (-5, -2)],
        1 => vec![(-4, -4), (4, -4), (4, 4), (-4, 4)],
        2 => vec![(0, -6), (6, 4), (-6, 4)],
        3 => vec![(0, -6), (6, 0), (0, 6), (-6, 0)],
        _ => vec![(0, 6), (6, -4), (-6, -4)],
    }
}
