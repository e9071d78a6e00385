//! Reads a binary trace's bytes, record by record.

use std::io::{BufRead, BufReader, ErrorKind, Read};

use crate::{TraceError, input::Input};

/// Its errors name the byte at which the record in hand begins.
pub(super) struct ByteReader {
    input: Input,
    stream: BufReader<Box<dyn Read>>,
    position: u64,
    record_start: u64,
}

impl ByteReader {
    pub fn open(input: &Input) -> Result<Self, TraceError> {
        let stream = BufReader::with_capacity(1 << 16, input.open().map_err(|error| input.unreadable(error))?.1);
        Ok(Self { input: input.clone(), stream, position: 0, record_start: 0 })
    }

    #[cold]
    pub fn refuse(&self, cause: impl std::fmt::Display) -> TraceError {
        self.input.refuse(format!("at byte {}: {cause}", self.record_start))
    }

    /// Returns false at the file's end.
    #[inline]
    pub fn begin_record(&mut self) -> Result<bool, TraceError> {
        self.record_start = self.position;
        self.stream.fill_buf().map(|rest| !rest.is_empty()).map_err(|error| self.input.unreadable(error))
    }

    #[inline]
    pub fn fill(&mut self, buffer: &mut [u8]) -> Result<(), TraceError> {
        self.position += buffer.len() as u64;
        self.stream.read_exact(buffer).map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => self.refuse("the file ends inside a record, so it has been cut short"),
            _ => self.refuse(format!("cannot be read: {error}")),
        })
    }

    #[inline]
    pub fn take<const N: usize>(&mut self) -> Result<[u8; N], TraceError> {
        let mut bytes = [0; N];
        self.fill(&mut bytes).map(|()| bytes)
    }
}
