//! Fujitsu's traces of virtual desktops, from SYSTOR '17.

use std::ops::RangeInclusive;

use super::{
    Format, SECTOR_BYTES, no_flushes_warning,
    table::{self, Column, R_OR_W, Table, is_r_or_w, numbered_volume, word},
};
use crate::{
    record::{Names, Record},
    text::{integer, seconds},
};

pub(super) const FORMAT: Format = Format {
    name: "systor",
    layout: "Timestamp,Response,IOType,LUN,Offset,Size",
    recognise: table::recognise::<Systor, 6>,
};

#[derive(Default)]
struct Systor {
    untyped_rows: u64,
    /// The rows whose size is not whole sectors.
    odd_sizes: u64,
    is_last_size_odd: bool,
}

impl Table<6> for Systor {
    const COLUMNS: [Column; 6] = [
        Column::number(0, &["timestamp"]),
        Column::number(1, &["response"]).optional(),
        Column::new(2, &["iotype"], |cell| cell.is_empty() || is_r_or_w(cell)),
        Column::number(3, &["lun"]),
        Column::number(4, &["offset"]),
        Column::number(5, &["size"]),
    ];
    const WIDTHS: Option<RangeInclusive<usize>> = Some(6..=6);

    #[inline(always)]
    fn add(&mut self, cells: [&[u8]; 6], names: &mut Names, records: &mut Vec<Record>) -> Result<(), String> {
        let [timestamp, _, kind, lun, offset, size] = cells;
        let time = seconds(timestamp, "timestamp")?;
        if kind.is_empty() {
            self.untyped_rows += 1;
            return Ok(());
        }
        let record =
            Record::new(word(kind, R_OR_W, "I/O type")?, integer(offset, "offset")?, integer(size, "size")?, time);
        let volume = numbered_volume(lun, "LUN", names)?;
        self.is_last_size_odd = !record.length.is_multiple_of(SECTOR_BYTES);
        self.odd_sizes += u64::from(self.is_last_size_odd);
        records.push(Record { volume, ..record });
        Ok(())
    }

    fn cut_cell(&self) -> Option<&'static str> {
        (self.is_last_size_odd && self.odd_sizes == 1).then_some("size")
    }

    fn warnings(&self) -> Vec<String> {
        let untyped = (self.untyped_rows > 0).then(|| {
            format!("Rows without an IOType are neither reads nor writes, and were left out: {}.", self.untyped_rows)
        });
        untyped.into_iter().chain([no_flushes_warning("SYSTOR")]).collect()
    }
}
