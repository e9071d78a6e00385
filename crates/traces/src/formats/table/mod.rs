//! What the formats with one request a row share: columns found by a header or by their published order.

mod detection;

use std::ops::RangeInclusive;

pub(super) use detection::{Sample, recognise, recognise_if};
use stacksim_core::{Interface, Op, Time};

use super::{
    Parser, keep_if_plain,
    spreading::{self, Spreader},
};
pub(super) use crate::text::meaning;
use crate::{
    record::{Names, Record},
    text::{Cells, Lines, Row, Splitter, column_name, integer, is_number, quote},
};

/// The place of a column that a file does not have. Its cells are empty.
pub(super) const ABSENT: usize = usize::MAX;

#[derive(Clone, Copy)]
pub(super) struct Column {
    /// What a header may call it, as [`column_name`] gives them.
    names: &'static [&'static str],
    /// Where it stands without a header.
    place: usize,
    /// Whether a cell looks right. Only detection asks.
    fits: fn(&[u8]) -> bool,
    is_optional: bool,
}

impl Column {
    pub const fn new(place: usize, names: &'static [&'static str], fits: fn(&[u8]) -> bool) -> Self {
        Self { names, place, fits, is_optional: false }
    }

    pub const fn number(place: usize, names: &'static [&'static str]) -> Self {
        Self::new(place, names, is_number)
    }

    pub const fn text(place: usize, names: &'static [&'static str]) -> Self {
        Self::new(place, names, |cell| !cell.is_empty())
    }

    /// It may be absent or empty.
    pub const fn optional(self) -> Self {
        Self { is_optional: true, ..self }
    }
}

/// What it means when a row is wider than the format.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Surplus {
    Damage,
    ExtraFields,
    /// The name at this place holds the delimiter.
    PartOf(usize),
}

/// A format of which `N` columns are used.
pub(super) trait Table<const N: usize>: Default + 'static {
    const COLUMNS: [Column; N];
    /// The cells in a row of a file without a header. `None` if the format needs one.
    const WIDTHS: Option<RangeInclusive<usize>>;
    const SURPLUS: Surplus = Surplus::Damage;
    const INTERFACE: Interface = Interface::Block;
    const HAS_WHOLE_SECONDS: bool = false;
    /// Whether blanks alone may part its cells.
    const MAY_BE_WORDS: bool = true;

    /// `cells` are in the order of [`Table::COLUMNS`]. An error must leave nothing added.
    fn add(&mut self, cells: [&[u8]; N], names: &mut Names, records: &mut Vec<Record>) -> Result<(), String>;

    /// The name of the last row's last cell, if that seems to lack its end. A file need not end in a line end, so only
    /// the value can tell.
    fn cut_cell(&self) -> Option<&'static str> {
        None
    }

    fn warnings(&self) -> Vec<String>;
}

/// How wide the rows of one file are.
#[derive(Clone, Copy)]
pub(super) struct Width {
    /// A shorter row has been cut off, perhaps inside a number.
    pub least: usize,
    /// A wider one is two rows joined, or has a stray delimiter.
    pub most: usize,
}

impl Width {
    #[inline]
    pub fn check(self, row: Row<'_>) -> Result<(), String> {
        if row.width() < self.least {
            Err(format!("it has {} of {} cells", row.width(), self.least))
        } else if row.width() > self.most && row.filled_width() > self.most {
            Err(format!("it has {} cells, and the other rows {}", row.filled_width(), self.most))
        } else {
            Ok(())
        }
    }
}

/// Where one file has its columns.
#[derive(Clone, Copy)]
struct Layout<const N: usize> {
    places: [usize; N],
    /// The header's, or else the most that the format has.
    width: usize,
}

impl<const N: usize> Layout<N> {
    fn of_header<T: Table<N>>(row: Row<'_>) -> Option<Self> {
        if row.cells().any(is_number) {
            return None;
        }
        // The mark of a commented header may be a word of its own.
        let names: Vec<_> = row.cells().skip(usize::from(row.cell(0) == b"#")).map(column_name).collect();
        let place =
            |column: Column| column.names.iter().find_map(|wanted| names.iter().position(|name| name == wanted));
        let places = T::COLUMNS.map(|column| place(column).unwrap_or(ABSENT));
        let is_complete = T::COLUMNS.iter().zip(places).all(|(column, place)| column.is_optional || place != ABSENT);
        is_complete.then_some(Self { places, width: names.len() })
    }

    #[inline(always)]
    fn cells<'a, T: Table<N>>(&self, row: Row<'a>) -> [&'a [u8]; N] {
        let mut cells = [&[][..]; N];
        for (cell, &place) in cells.iter_mut().zip(&self.places) {
            *cell = match T::SURPLUS {
                Surplus::PartOf(name) if row.width() > self.width && place >= name => {
                    let last = place.saturating_add(row.filled_width().saturating_sub(self.width));
                    if place == name { row.joined(place..last + 1) } else { row.cell(last) }
                }
                _ => row.cell(place),
            };
        }
        cells
    }
}

struct TableParser<T, const N: usize> {
    table: T,
    splitter: Splitter,
    layout: Layout<N>,
    width: Width,
    /// That of the rows which can be split in bulk.
    plain_width: usize,
    spreader: Spreader,
}

impl<T: Table<N>, const N: usize> Parser for TableParser<T, N> {
    fn parse(&mut self, line: &[u8], names: &mut Names, records: &mut Vec<Record>) -> Result<(), String> {
        let (row, first_new) = (self.splitter.split(line)?, records.len());
        let added = self.width.check(row).and_then(|()| self.table.add(self.layout.cells::<T>(row), names, records));
        if let Err(cause) = added {
            // Joined files repeat their header, not always in one order.
            self.layout.places = Layout::of_header::<T>(row).ok_or(cause)?.places;
        } else if T::HAS_WHOLE_SECONDS {
            self.spreader.take_over(records, first_new, T::INTERFACE)?;
        }
        Ok(())
    }

    fn parse_plain(&mut self, lines: &mut Lines, limit: u64, names: &mut Names, records: &mut Vec<Record>) -> u64 {
        let (second, records, limit) = match self.spreader.open_second().filter(|_| T::HAS_WHOLE_SECONDS) {
            Some((second, held)) => {
                let limit = limit.min(spreading::room(held));
                (Some(second), held, limit)
            }
            None => (None, records, limit),
        };
        let (places, mut non_io_lines) = (self.layout.places, 0);
        lines.take_plain_rows(self.splitter.delimiter, self.plain_width, limit, |row, line| {
            let (mut cells, first_new) = ([&[][..]; N], records.len());
            cells.iter_mut().zip(places).for_each(|(cell, place)| *cell = row.cell(place));
            let is_sound = self.table.add(cells, names, records).is_ok();
            non_io_lines += u64::from(is_sound && records.len() == first_new);
            is_sound && keep_if_plain(records, first_new, line, second.filter(|_| T::HAS_WHOLE_SECONDS))
        });
        non_io_lines
    }

    fn finish(&mut self, _: &mut Names, records: &mut Vec<Record>) -> Result<(), String> {
        self.spreader.finish(records);
        let cut = |cell| Err(format!("the file ends in the middle of its last {cell}: it has been cut off"));
        self.table.cut_cell().map_or(Ok(()), cut)
    }

    fn stop_spreading(&mut self) -> bool {
        self.spreader.stop();
        T::HAS_WHOLE_SECONDS
    }

    fn held_lines(&self) -> u64 {
        self.spreader.held_lines
    }

    fn warnings(&self) -> Vec<String> {
        self.table.warnings().into_iter().chain(self.spreader.warning()).collect()
    }
}

/// As [`meaning`], but another word is an error. `what` names the column.
#[inline(always)]
pub(super) fn word<T: Copy>(cell: &[u8], words: &[(impl AsRef<str>, T)], what: &str) -> Result<T, String> {
    meaning(cell, words).ok_or_else(|| {
        let known: Vec<_> = words.iter().map(|(word, _)| word.as_ref()).collect();
        format!("the {what} {} is not one of {}", quote(cell), known.join(", "))
    })
}

pub(super) const R_OR_W: &[(&str, Op)] = &[("R", Op::Read), ("W", Op::Write)];
pub(super) const READ_OR_WRITE: &[(&str, Op)] = &[("Read", Op::Read), ("Write", Op::Write)];

pub(super) fn is_r_or_w(cell: &[u8]) -> bool {
    meaning(cell, R_OR_W).is_some()
}

#[inline]
pub(super) fn required<'a>(cell: &'a [u8], what: &str) -> Result<&'a [u8], String> {
    if cell.is_empty() { Err(format!("the {what} is missing")) } else { Ok(cell) }
}

/// The volume that a whole number names. Anything else there is damage, and must not become a volume of its own.
#[inline(always)]
pub(super) fn numbered_volume(cell: &[u8], what: &str, names: &mut Names) -> Result<u32, String> {
    if let Some(known) = names.volumes.recent(cell).filter(|_| cell.iter().all(u8::is_ascii_digit)) {
        return Ok(known);
    }
    let number = integer(cell, what)?;
    if cell.iter().all(u8::is_ascii_digit) {
        names.volumes.number(cell)
    } else {
        names.volumes.number(number.to_string().as_bytes())
    }
}

/// Any time after 2001 is above this, and no trace that starts from zero reaches it.
pub(super) const UNIX_TIMES_FROM: Time = Time::from_s(1_000_000_000);

/// For a format whose published times are Unix times, when a file's are not: someone has changed them.
pub(super) fn changed_times_warning(latest: Time, format: &str, unit: &str) -> Option<String> {
    (latest < UNIX_TIMES_FROM).then(|| {
        format!(
            "The trace was read as {format}'s, with times in {unit}, but they are not Unix times as published. \
             If its columns or units are others, name them in [workload.csv]."
        )
    })
}
