//! Streams a file's lines, whatever its encoding and line ends.

use std::io::{self, Read};

use super::plain::{self, PlainRow};
use crate::input::Input;

const BUFFER_BYTES: usize = 1 << 17;
const MAX_LINE_BYTES: usize = 1 << 16;
/// Without a limit, a file that is one endless line would be read whole before it is refused.
const MAX_CUT_LINE_BYTES: usize = 1 << 24;

pub(crate) struct Lines {
    input: Box<dyn Read>,
    buffer: Box<[u8]>,
    start: usize,
    end: usize,
    is_at_end: bool,
    /// Whether the last line ended in a carriage return, to which a line feed would belong.
    is_after_return: bool,
    cuts_long_lines: bool,
    /// What has been dropped of the line in hand.
    cut_bytes: usize,
    /// The number of the last line given, from 1.
    pub number: u64,
}

#[cold]
fn too_long(limit_bytes: usize) -> io::Error {
    io::Error::other(format!("the line is longer than {limit_bytes} bytes, so this is no text trace"))
}

impl Lines {
    pub fn open(input: &Input) -> io::Result<Self> {
        let bytes = input.open()?.1;
        let input = encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        let buffer = vec![0; BUFFER_BYTES].into();
        Ok(Self {
            input: Box::new(input),
            buffer,
            start: 0,
            end: 0,
            is_at_end: false,
            is_after_return: false,
            cuts_long_lines: false,
            cut_bytes: 0,
            number: 0,
        })
    }

    /// Drops the middle of a line that is too long, in place of failing. Java programs log their whole class path.
    pub fn cutting_long_lines(self) -> Self {
        Self { cuts_long_lines: true, ..self }
    }

    /// The next line, without its end.
    #[inline]
    pub fn next_line(&mut self) -> io::Result<Option<&[u8]>> {
        let line = loop {
            if self.is_after_return && self.start < self.end {
                self.start += usize::from(self.buffer[self.start] == b'\n');
                self.is_after_return = false;
            }
            if let Some(length) = memchr::memchr2(b'\n', b'\r', &self.buffer[self.start..self.end]) {
                let line = self.start..self.start + length;
                (self.start, self.is_after_return) = (line.end + 1, self.buffer[line.end] == b'\r');
                break line;
            }
            if !self.is_at_end {
                self.refill()?;
            } else if self.start < self.end {
                break std::mem::replace(&mut self.start, self.end)..self.end;
            } else {
                return Ok(None);
            }
        };
        if line.len() >= MAX_LINE_BYTES {
            self.check_length(line.len())?;
            self.cut_bytes = 0;
        }
        self.number += 1;
        Ok(Some(&self.buffer[line]))
    }

    /// Offers `take` up to `limit` plain rows of `width` cells, each with its number, and passes those that it takes.
    #[inline(always)]
    pub fn take_plain_rows(
        &mut self,
        delimiter: u8,
        width: usize,
        limit: u64,
        mut take: impl FnMut(PlainRow<'_>, u64) -> bool,
    ) {
        let (mut rest, mut number) = (&self.buffer[self.start..self.end], self.number);
        if self.is_after_return {
            let Some(after) = rest.strip_prefix(b"\n") else { return };
            (rest, self.is_after_return) = (after, false);
        }
        while number < self.number + limit
            && let Some(window) = rest.first_chunk()
            && let Some(length) = plain::take_row(window, delimiter, width, |row| take(row, number + 1))
        {
            (rest, number) = (&rest[length..], number + 1);
        }
        (self.start, self.number) = (self.end - rest.len(), number);
    }

    #[cold]
    fn check_length(&self, kept_bytes: usize) -> io::Result<()> {
        let limit_bytes = if self.cuts_long_lines { MAX_CUT_LINE_BYTES } else { MAX_LINE_BYTES };
        if kept_bytes + self.cut_bytes > limit_bytes { Err(too_long(limit_bytes)) } else { Ok(()) }
    }

    #[cold]
    fn refill(&mut self) -> io::Result<()> {
        self.check_length(self.end - self.start)?;
        let excess_bytes = (self.end - self.start).saturating_sub(MAX_LINE_BYTES);
        (self.end, self.cut_bytes) = (self.end - excess_bytes, self.cut_bytes + excess_bytes);
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        let read = self.input.read(&mut self.buffer[self.end..])?;
        self.end += read;
        self.is_at_end = read == 0;
        Ok(())
    }
}
