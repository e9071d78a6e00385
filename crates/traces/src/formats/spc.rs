//! The Storage Performance Council's format, known from the UMass Financial and WebSearch traces.

use std::ops::RangeInclusive;

use super::{
    Format, SECTOR_BYTES, no_flushes_warning,
    table::{self, Column, R_OR_W, Surplus, Table, is_r_or_w, numbered_volume, word},
};
use crate::{
    record::{Names, Record},
    text::{integer, scaled, seconds},
};

pub(super) const FORMAT: Format =
    Format { name: "spc", layout: "ASU,LBA,Size,Opcode,Timestamp", recognise: table::recognise::<Spc, 5> };

const PUBLISHED_DECIMALS: usize = 6;

#[derive(Default)]
struct Spc {
    rows: u64,
    /// The rows whose time has fewer decimals than published.
    short_times: u64,
    is_last_time_short: bool,
}

impl Table<5> for Spc {
    const COLUMNS: [Column; 5] = [
        Column::number(0, &["asu"]),
        Column::number(1, &["lba"]),
        Column::number(2, &["size", "bytes"]),
        Column::new(3, &["opcode", "op", "type"], is_r_or_w),
        Column::number(4, &["timestamp", "time"]),
    ];
    const WIDTHS: Option<RangeInclusive<usize>> = Some(5..=5);
    const SURPLUS: Surplus = Surplus::ExtraFields;

    #[inline(always)]
    fn add(&mut self, cells: [&[u8]; 5], names: &mut Names, records: &mut Vec<Record>) -> Result<(), String> {
        let [asu, lba, size, opcode, time] = cells;
        let (op, offset) = (word(opcode, R_OR_W, "opcode")?, scaled(lba, SECTOR_BYTES, "LBA")?);
        let record = Record::new(op, offset, integer(size, "size")?, seconds(time, "timestamp")?);
        records.push(Record { volume: numbered_volume(asu, "ASU", names)?, ..record });
        self.is_last_time_short =
            time.last_chunk::<PUBLISHED_DECIMALS>().is_none_or(|end| !end.iter().all(u8::is_ascii_digit));
        (self.rows, self.short_times) = (self.rows + 1, self.short_times + u64::from(self.is_last_time_short));
        Ok(())
    }

    /// Spreadsheets drop the zeros at the end of a time, which then happens in one row of ten.
    fn cut_cell(&self) -> Option<&'static str> {
        (self.is_last_time_short && self.short_times == 1 && self.rows > 100).then_some("timestamp")
    }

    fn warnings(&self) -> Vec<String> {
        vec![no_flushes_warning("SPC")]
    }
}
