//! The pieces that all text formats are read with, so that each takes files as people save them.

mod cells;
mod lines;
mod plain;
mod table;
mod window;

pub(crate) use cells::{decimal_time, integer, is_number, meaning, quote, scaled, seconds, short_word};
pub(crate) use lines::Lines;
pub(crate) use table::{Cells, Row, Splitter, column_name};

/// What a spreadsheet shows in place of a value that it has lost.
const SPREADSHEET_ERRORS: [&str; 6] = ["#VALUE!", "#REF!", "#N/A", "#NUM!", "#NAME?", "#DIV/0!"];

/// A cause, and the line that it is about.
pub(crate) fn with_line(cause: &str, line: &[u8]) -> String {
    format!("{cause}\n  in {}", quote(line))
}

/// Whether a line holds nothing but blanks, or the separators of an empty spreadsheet row.
#[inline]
pub(crate) fn is_blank(line: &[u8]) -> bool {
    line.iter().all(|byte| matches!(byte, b' ' | b'\t' | b',' | b';' | b'|' | b'"' | b'\x1a'))
}

/// Whether a line begins with a `#` that is not a damaged number.
#[inline]
pub(crate) fn is_comment(line: &[u8]) -> bool {
    let text = &line[line.iter().take_while(|byte| matches!(byte, b' ' | b'\t' | b'"')).count()..];
    let is_too_narrow_cell =
        || text.starts_with(b"###") && text.iter().find(|&&byte| byte != b'#').is_some_and(|next| b",;".contains(next));
    text.first() == Some(&b'#')
        && !is_too_narrow_cell()
        && !SPREADSHEET_ERRORS.iter().any(|error| text.starts_with(error.as_bytes()))
}
