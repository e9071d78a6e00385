//! Google's Thesios traces: the file requests that reach one disk of a storage server.

use std::ops::RangeInclusive;

use stacksim_core::Interface;

use super::{
    Format,
    file_tree::file_record,
    table::{self, ABSENT, Column, READ_OR_WRITE, Table, required, word},
};
use crate::{
    record::{Names, Record},
    text::{integer, seconds},
};

pub(super) const FORMAT: Format = Format {
    name: "thesios",
    layout: "a header with filename, file_offset, op_type, request_io_size_bytes and start_time",
    recognise: table::recognise::<Thesios, 5>,
};

#[derive(Default)]
struct Thesios;

impl Table<5> for Thesios {
    const COLUMNS: [Column; 5] = [
        Column::text(ABSENT, &["filename"]),
        Column::number(ABSENT, &["fileoffset"]),
        Column::text(ABSENT, &["optype"]),
        Column::number(ABSENT, &["requestiosizebytes"]),
        Column::number(ABSENT, &["starttime"]),
    ];
    const WIDTHS: Option<RangeInclusive<usize>> = None;
    const INTERFACE: Interface = Interface::File;

    fn add(&mut self, cells: [&[u8]; 5], _: &mut Names, records: &mut Vec<Record>) -> Result<(), String> {
        let [file, offset, kind, size, time] = cells;
        let (op, time) = (word(kind, READ_OR_WRITE, "op_type")?, seconds(time, "start_time")?);
        let (offset, length) = (integer(offset, "file_offset")?, integer(size, "request_io_size_bytes")?);
        records.push(file_record(op, required(file, "filename")?, offset, length, time));
        Ok(())
    }

    fn warnings(&self) -> Vec<String> {
        let warning = "The Thesios format records no creates, syncs or deletes, so files only grow and no write waits to \
                       be durable. Reads that hit the recorded server's cache were replayed too.";
        vec![warning.into()]
    }
}
