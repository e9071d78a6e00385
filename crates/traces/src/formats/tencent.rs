//! The block traces of Tencent's cloud disks.

use std::ops::RangeInclusive;

use stacksim_core::{Op, Time};

use super::{
    Format, SECTOR_BYTES, no_flushes_warning,
    table::{self, Column, Table, changed_times_warning, meaning, numbered_volume, word},
};
use crate::{
    record::{Names, Record},
    text::{scaled, seconds},
};

pub(super) const FORMAT: Format = Format {
    name: "tencent",
    layout: "Timestamp,Offset,Size,IOType,VolumeID",
    recognise: table::recognise::<Tencent, 5>,
};

const TYPES: &[(&str, Op)] = &[("0", Op::Read), ("1", Op::Write)];

#[derive(Default)]
struct Tencent {
    latest: Time,
}

impl Table<5> for Tencent {
    const COLUMNS: [Column; 5] = [
        Column::number(0, &["timestamp"]),
        Column::number(1, &["offset"]),
        Column::number(2, &["size"]),
        Column::new(3, &["iotype"], |cell| meaning(cell, TYPES).is_some()),
        Column::number(4, &["volumeid"]),
    ];
    const WIDTHS: Option<RangeInclusive<usize>> = Some(5..=5);
    const HAS_WHOLE_SECONDS: bool = true;
    /// Such rows are MQSim's.
    const MAY_BE_WORDS: bool = false;

    #[inline(always)]
    fn add(&mut self, cells: [&[u8]; 5], names: &mut Names, records: &mut Vec<Record>) -> Result<(), String> {
        let [timestamp, offset, size, kind, volume] = cells;
        let (op, time) = (word(kind, TYPES, "I/O type")?, seconds(timestamp, "timestamp")?);
        let record =
            Record::new(op, scaled(offset, SECTOR_BYTES, "offset")?, scaled(size, SECTOR_BYTES, "size")?, time);
        records.push(Record { volume: numbered_volume(volume, "volume", names)?, ..record });
        self.latest = time;
        Ok(())
    }

    fn warnings(&self) -> Vec<String> {
        changed_times_warning(self.latest, "Tencent", "seconds")
            .into_iter()
            .chain([no_flushes_warning("Tencent")])
            .collect()
    }
}
