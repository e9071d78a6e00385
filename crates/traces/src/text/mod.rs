//! The pieces that all text formats are read with, so that each takes files as people save them.

mod cells;
mod lines;
mod table;

pub(crate) use cells::{integer, quote, seconds};
pub(crate) use lines::Lines;
pub(crate) use table::{Row, Splitter, column_name};

/// Whether a line holds nothing but a comment, blanks, or the separators of an empty spreadsheet row.
#[inline]
pub(crate) fn is_blank_or_comment(line: &[u8]) -> bool {
    let is_filler = |byte: &&u8| matches!(byte, b' ' | b'\t' | b',' | b';' | b'|' | b'"' | b'\x1a');
    line.iter().find(|byte| !is_filler(byte)).is_none_or(|&byte| byte == b'#')
}
