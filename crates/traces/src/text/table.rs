//! Splits a line into cells.

use std::ops::Range;

use csv_core::ReadFieldResult;
use wide::i8x16;

use super::window::{WINDOW_BYTES, places};

/// The cells of one line, without their quotes and padding.
pub(crate) trait Cells<'a>: Copy {
    /// A cell; one beyond the row's end is empty.
    fn cell(self, index: usize) -> &'a [u8];
}

impl<'a> Cells<'a> for Row<'a> {
    fn cell(self, index: usize) -> &'a [u8] {
        Row::cell(self, index)
    }
}

/// Any line, split.
#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    text: &'a [u8],
    cells: &'a [Range<usize>],
}

impl<'a> Row<'a> {
    /// The number of cells, empty ones included.
    pub fn width(self) -> usize {
        self.cells.len()
    }

    /// A cell; one beyond the row's end is empty.
    #[inline(always)]
    pub fn cell(self, index: usize) -> &'a [u8] {
        match self.cells.get(index).and_then(|cell| self.text.get(cell.clone())) {
            Some(cell @ [first, ..]) if *first > b' ' && cell[cell.len() - 1] > b' ' => cell,
            cell => cell.unwrap_or_default().trim_ascii(),
        }
    }

    pub fn cells(self) -> impl Iterator<Item = &'a [u8]> {
        (0..self.width()).map(move |index| self.cell(index))
    }

    /// The number of cells without the empty ones at the end.
    pub fn filled_width(self) -> usize {
        (0..self.width()).rfind(|&index| !self.cell(index).is_empty()).map_or(0, |last| last + 1)
    }

    /// Several cells as one: a name that holds the delimiter.
    pub fn joined(self, cells: Range<usize>) -> &'a [u8] {
        match self.cells.get(cells).unwrap_or_default() {
            [] => &[],
            cells => self.text[cells[0].start..cells[cells.len() - 1].end].trim_ascii(),
        }
    }
}

pub(crate) struct Splitter {
    pub delimiter: u8,
    cells: Vec<Range<usize>>,
    unquoted: Vec<u8>,
    /// Built at the first quote, since that takes a while.
    reader: Option<Box<csv_core::Reader>>,
}

impl Splitter {
    /// One for each delimiter that people use.
    pub fn candidates() -> impl Iterator<Item = Self> {
        [b',', b';', b'\t', b'|'].into_iter().map(Self::new)
    }

    /// Splits at runs of blanks, tabs and quotes, so no cell is empty.
    pub fn of_words() -> Self {
        Self::new(b' ')
    }

    pub fn candidates_and_words() -> impl Iterator<Item = Self> {
        Self::candidates().chain([Self::of_words()])
    }

    fn new(delimiter: u8) -> Self {
        Self { delimiter, cells: Vec::new(), unquoted: Vec::new(), reader: None }
    }

    #[inline]
    pub fn split<'a>(&'a mut self, line: &'a [u8]) -> Result<Row<'a>, String> {
        if self.delimiter == b' ' { self.split_into::<true>(line) } else { self.split_into::<false>(line) }
    }

    #[inline]
    fn split_into<'a, const WORDS: bool>(&'a mut self, line: &'a [u8]) -> Result<Row<'a>, String> {
        self.cells.clear();
        let mut start = 0;
        // A bit for each of 64 bytes: a call to memchr for each short cell costs more than the cell.
        for (index, block) in line.chunks(WINDOW_BYTES).enumerate() {
            let mut window = [0; WINDOW_BYTES];
            window[..block.len()].copy_from_slice(block);
            let places_of = |byte: u8| places(&window, |bytes| bytes.simd_eq(i8x16::splat(byte.cast_signed())));
            let quotes = places_of(b'"');
            let mut delimiters = places_of(self.delimiter) | if WORDS { quotes | places_of(b'\t') } else { 0 };
            if !WORDS && quotes != 0 {
                return self.split_quoted(line);
            }
            while delimiters != 0 {
                let at = 64 * index + delimiters.trailing_zeros() as usize;
                if !WORDS || start < at {
                    self.cells.push(start..at);
                }
                // A run of blanks is passed at once.
                let count = if WORDS { (delimiters >> (at % 64)).trailing_ones() } else { 1 };
                start = at + count as usize;
                delimiters &= if WORDS { delimiters.wrapping_add(1 << (at % 64)) } else { delimiters - 1 };
            }
        }
        if !WORDS || start < line.len() {
            self.cells.push(start..line.len());
        }
        Ok(Row { text: line, cells: &self.cells })
    }

    #[cold]
    fn split_quoted(&mut self, mut rest: &[u8]) -> Result<Row<'_>, String> {
        self.cells.clear();
        self.unquoted.resize(rest.len() + 1, 0);
        let reader =
            self.reader.get_or_insert_with(|| csv_core::ReaderBuilder::new().delimiter(self.delimiter).build().into());
        reader.reset();
        let mut start = 0;
        loop {
            // A quote opens a cell only as its first byte, so padding before it must go.
            rest = &rest[rest.iter().take_while(|&&byte| byte == b' ').count()..];
            let (result, read, written) = if rest.is_empty() {
                (ReadFieldResult::InputEmpty, 0, 0)
            } else {
                reader.read_field(rest, &mut self.unquoted[start..])
            };
            self.cells.push(start..start + written);
            (start, rest) = (start + written, &rest[read..]);
            if result == ReadFieldResult::InputEmpty {
                break;
            }
        }
        match reader.read_field(b"\n", &mut self.unquoted[start..]) {
            (ReadFieldResult::Field { .. }, ..) => Ok(Row { text: &self.unquoted, cells: &self.cells }),
            _ => Err("a quote is not closed on its line".into()),
        }
    }
}

/// A header cell in lower case, without blanks and marks, so that `Disk Number` and `disk_number` are one name.
pub(crate) fn column_name(cell: &[u8]) -> String {
    String::from_utf8_lossy(cell).chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
