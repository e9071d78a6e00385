//! The block traces of Alibaba's cloud disks.

use std::ops::RangeInclusive;

use stacksim_core::Time;

use super::{
    Format, no_flushes_warning,
    table::{self, Column, R_OR_W, Table, UNIX_TIMES_FROM, changed_times_warning, is_r_or_w, numbered_volume, word},
};
use crate::{
    record::{Names, Record},
    text::{integer, quote, scaled},
};

pub(super) const FORMAT: Format = Format {
    name: "alibaba",
    layout: "device_id,opcode,offset,length,timestamp",
    recognise: table::recognise::<Alibaba, 5>,
};

#[derive(Default)]
struct Alibaba {
    latest: Time,
}

impl Table<5> for Alibaba {
    const COLUMNS: [Column; 5] = [
        Column::number(0, &["deviceid"]),
        Column::new(1, &["opcode"], is_r_or_w),
        Column::number(2, &["offset"]),
        Column::number(3, &["length"]),
        Column::number(4, &["timestamp"]),
    ];
    const WIDTHS: Option<RangeInclusive<usize>> = Some(5..=5);

    #[inline(always)]
    fn add(&mut self, cells: [&[u8]; 5], names: &mut Names, records: &mut Vec<Record>) -> Result<(), String> {
        let [device, opcode, offset, length, timestamp] = cells;
        let (op, time) = (word(opcode, R_OR_W, "opcode")?, Time::from_ns(scaled(timestamp, 1000, "timestamp")?));
        if time < UNIX_TIMES_FROM && self.latest >= UNIX_TIMES_FROM {
            return Err(format!(
                "the timestamp {} has fewer digits than those before: it has been cut off",
                quote(timestamp)
            ));
        }
        let record = Record::new(op, integer(offset, "offset")?, integer(length, "length")?, time);
        records.push(Record { volume: numbered_volume(device, "device", names)?, ..record });
        self.latest = time;
        Ok(())
    }

    fn warnings(&self) -> Vec<String> {
        changed_times_warning(self.latest, "Alibaba", "microseconds")
            .into_iter()
            .chain([no_flushes_warning("Alibaba")])
            .collect()
    }
}
