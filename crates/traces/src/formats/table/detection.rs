//! Finds whether a file is a given table, and with which delimiter and columns.

use super::{Layout, Surplus, Table, TableParser, Width};
use crate::{
    Timing,
    formats::{Head, HeadError, Recognised, spreading::Spreader},
    text::{Row, Splitter, column_name, is_comment, is_number},
};

/// The used cells of the head's rows that fit.
pub(in crate::formats) type Sample<const N: usize> = [[Vec<u8>; N]];

pub(in crate::formats) fn recognise<T: Table<N>, const N: usize>(
    head: &Head<'_>,
) -> Option<Result<Recognised, HeadError>> {
    recognise_if::<T, N>(head, |_| true)
}

/// For a format whose rows look like another's, so that only their values tell them apart.
pub(in crate::formats) fn recognise_if<T: Table<N>, const N: usize>(
    head: &Head<'_>,
    is_likely: fn(&Sample<N>) -> bool,
) -> Option<Result<Recognised, HeadError>> {
    Splitter::candidates().chain(T::MAY_BE_WORDS.then(Splitter::of_words)).find_map(|mut splitter| {
        let published = published_layout::<T, N>(head, &mut splitter);
        let before_rows = &head.lines[..published.map_or(head.lines.len(), |(first_row, _)| first_row)];
        let (first_line, layout) = match headed_layout::<T, N>(head, before_rows, &mut splitter) {
            Some(headed) => headed,
            None => published.filter(|_| !has_foreign_header::<T, N>(before_rows, &mut splitter))?,
        };
        let (mut sample, mut first_width) = (Vec::new(), None);
        for (_, line) in head.content().filter(|(index, _)| *index >= first_line) {
            if let Some(row) = splitter.split(line).ok().filter(|&row| fits::<T, N>(row, &layout)) {
                first_width.get_or_insert(row.filled_width());
                sample.push(layout.cells::<T>(row).map(<[u8]>::to_vec));
            }
        }
        is_likely(&sample).then(|| {
            let width = width::<T, N>(&layout, first_width.unwrap_or(0));
            let plain_width = match T::SURPLUS {
                Surplus::PartOf(_) => layout.width,
                _ => first_width.unwrap_or(layout.width).max(width.least).min(width.most),
            };
            let parser = TableParser {
                table: T::default(),
                splitter,
                layout,
                width,
                plain_width,
                spreader: Spreader::default(),
            };
            Ok(Recognised::new(parser, T::INTERFACE, Timing::Arrivals, first_line))
        })
    })
}

fn fits<T: Table<N>, const N: usize>(row: Row<'_>, layout: &Layout<N>) -> bool {
    let mut cells = T::COLUMNS.into_iter().zip(layout.cells::<T>(row));
    cells.all(|(column, cell)| (column.fits)(cell) || column.is_optional && cell.is_empty())
}

/// The first row and the layout, if the rows are in the published order.
fn published_layout<T: Table<N>, const N: usize>(
    head: &Head<'_>,
    splitter: &mut Splitter,
) -> Option<(usize, Layout<N>)> {
    let widths = T::WIDTHS?;
    let layout = Layout { places: T::COLUMNS.map(|column| column.place), width: *widths.end() };
    let is_record = |row: Row<'_>| {
        row.width() >= *widths.start()
            && (row.filled_width() <= layout.width || T::SURPLUS != Surplus::Damage)
            && fits::<T, N>(row, &layout)
    };
    let first_row = head.first_of_most(|line| splitter.split(line).is_ok_and(is_record))?;
    // Rows of another format may fit by chance, but not after many that do not.
    let is_late = 2 * head
        .content()
        .filter(|(index, line)| *index < first_row && splitter.split(line).is_ok_and(has_numbers))
        .count()
        > head.content().count();
    (!is_late).then_some((first_row, layout))
}

fn has_numbers(row: Row<'_>) -> bool {
    row.cells().filter(|cell| is_number(cell)).count() >= 2
}

fn headed_layout<T: Table<N>, const N: usize>(
    head: &Head<'_>,
    before_rows: &[Vec<u8>],
    splitter: &mut Splitter,
) -> Option<(usize, Layout<N>)> {
    before_rows.iter().enumerate().find_map(|(index, line)| {
        let layout = Layout::of_header::<T>(splitter.split(line).ok()?)?;
        // A comment may only mention the columns, so the rows must bear it out.
        let is_borne_out = !is_comment(line)
            || head.first_of_most(|line| splitter.split(line).is_ok_and(|row| fits::<T, N>(row, &layout))).is_some();
        is_borne_out.then_some((index, layout))
    })
}

/// Whether a header says that the columns are not this format's, though their cells look so.
fn has_foreign_header<T: Table<N>, const N: usize>(before_rows: &[Vec<u8>], splitter: &mut Splitter) -> bool {
    let is_foreign = |(place, name): (usize, String)| {
        let is_misplaced = |column: &super::Column| column.place != place && column.names.contains(&name.as_str());
        // `op` marks the native format.
        name == "op" || T::COLUMNS.iter().any(is_misplaced)
    };
    let least_width = T::WIDTHS.map_or(0, |widths| *widths.start());
    before_rows.iter().filter(|line| !is_comment(line)).any(|line| {
        splitter.split(line).is_ok_and(|row| {
            row.filled_width() >= least_width && row.cells().map(column_name).enumerate().any(is_foreign)
        })
    })
}

fn width<T: Table<N>, const N: usize>(layout: &Layout<N>, first_row_width: usize) -> Width {
    let needed = T::COLUMNS.iter().zip(layout.places).filter(|(column, _)| !column.is_optional);
    let needed = needed.map(|(_, place)| place + 1).max().unwrap_or(0);
    match T::SURPLUS {
        Surplus::Damage => Width { least: needed.max(first_row_width), most: layout.width.max(first_row_width) },
        Surplus::ExtraFields => Width { least: needed, most: usize::MAX },
        Surplus::PartOf(_) => Width { least: layout.width, most: usize::MAX },
    }
}
