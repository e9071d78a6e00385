//! The block traces of Microsoft Research Cambridge.

use std::ops::RangeInclusive;

use stacksim_core::Time;

use super::{
    Format, no_flushes_warning,
    table::{self, Column, READ_OR_WRITE, Table, meaning, word},
};
use crate::{
    record::{Names, Record},
    text::{integer, scaled},
};

pub(super) const FORMAT: Format = Format {
    name: "msr",
    layout: "Timestamp,Hostname,DiskNumber,Type,Offset,Size,ResponseTime",
    recognise: table::recognise::<Msr, 6>,
};

const TICK_NS: u64 = 100;

#[derive(Default)]
struct Msr {
    volume: Vec<u8>,
}

impl Table<6> for Msr {
    const COLUMNS: [Column; 6] = [
        Column::number(0, &["timestamp"]),
        Column::new(1, &["hostname"], |_| true),
        Column::number(2, &["disknumber"]),
        Column::new(3, &["type"], |cell| meaning(cell, READ_OR_WRITE).is_some()),
        Column::number(4, &["offset"]),
        Column::number(5, &["size"]),
    ];
    /// One more than published, for a column of notes.
    const WIDTHS: Option<RangeInclusive<usize>> = Some(6..=8);

    #[inline(always)]
    fn add(&mut self, cells: [&[u8]; 6], names: &mut Names, records: &mut Vec<Record>) -> Result<(), String> {
        let [ticks, host, disk, kind, offset, size] = cells;
        let (op, time) = (word(kind, READ_OR_WRITE, "type")?, Time::from_ns(scaled(ticks, TICK_NS, "timestamp")?));
        let record = Record::new(op, integer(offset, "offset")?, integer(size, "size")?, time);
        integer(disk, "disk number")?;
        self.volume.clear();
        self.volume.extend(host.iter().map(u8::to_ascii_lowercase).chain(*b"_").chain(disk.iter().copied()));
        records.push(Record { volume: names.volumes.number(&self.volume)?, ..record });
        Ok(())
    }

    fn warnings(&self) -> Vec<String> {
        vec![no_flushes_warning("MSR")]
    }
}
