//! Splits a line into cells.

use std::ops::Range;

use csv_core::ReadFieldResult;

/// The cells of one line, without their quotes and padding.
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
    #[inline]
    pub fn cell(self, index: usize) -> &'a [u8] {
        self.cells.get(index).map_or(&[], |cell| self.text[cell.clone()].trim_ascii())
    }

    pub fn cells(self) -> impl Iterator<Item = &'a [u8]> {
        (0..self.width()).map(move |index| self.cell(index))
    }
}

pub(crate) struct Splitter {
    delimiter: u8,
    cells: Vec<Range<usize>>,
    unquoted: Vec<u8>,
    reader: csv_core::Reader,
}

impl Splitter {
    /// One for each delimiter that people use.
    pub fn candidates() -> impl Iterator<Item = Self> {
        [b',', b';', b'\t', b'|'].into_iter().map(|delimiter| Self {
            delimiter,
            cells: Vec::new(),
            unquoted: Vec::new(),
            reader: csv_core::ReaderBuilder::new().delimiter(delimiter).build(),
        })
    }

    #[inline]
    pub fn split<'a>(&'a mut self, line: &'a [u8]) -> Result<Row<'a>, String> {
        self.cells.clear();
        let mut start = 0;
        for at in memchr::memchr2_iter(self.delimiter, b'"', line) {
            if line[at] == b'"' {
                return self.split_quoted(line);
            }
            self.cells.push(start..at);
            start = at + 1;
        }
        self.cells.push(start..line.len());
        Ok(Row { text: line, cells: &self.cells })
    }

    #[cold]
    fn split_quoted(&mut self, mut rest: &[u8]) -> Result<Row<'_>, String> {
        self.cells.clear();
        self.unquoted.resize(rest.len() + 1, 0);
        self.reader.reset();
        let mut start = 0;
        loop {
            // A quote opens a cell only as its first byte, so padding before it must go.
            rest = &rest[rest.iter().take_while(|&&byte| byte == b' ').count()..];
            let (result, read, written) = if rest.is_empty() {
                (ReadFieldResult::InputEmpty, 0, 0)
            } else {
                self.reader.read_field(rest, &mut self.unquoted[start..])
            };
            self.cells.push(start..start + written);
            (start, rest) = (start + written, &rest[read..]);
            if result == ReadFieldResult::InputEmpty {
                break;
            }
        }
        match self.reader.read_field(b"\n", &mut self.unquoted[start..]) {
            (ReadFieldResult::Field { .. }, ..) => Ok(Row { text: &self.unquoted, cells: &self.cells }),
            _ => Err("a quote is not closed on its line".into()),
        }
    }
}

/// A header cell in lower case, without blanks and marks, so that `Disk Number` and `disk_number` are one name.
pub(crate) fn column_name(cell: &[u8]) -> String {
    String::from_utf8_lossy(cell).chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
