//! What the BPF tool biosnoop prints: a row for each block request, as it completes.

use std::ops::RangeInclusive;

use stacksim_core::Op;

use super::{
    Format, SECTOR_BYTES,
    table::{self, Column, Surplus, Table, meaning, word},
};
use crate::{
    record::{Names, Record},
    text::{integer, scaled, seconds},
};

pub(super) const FORMAT: Format = Format {
    name: "biosnoop",
    layout: "a header with TIME(s) COMM PID DISK T SECTOR BYTES LAT(ms)",
    recognise: table::recognise::<Biosnoop, 6>,
};

/// The tool's two versions mark a request by R and W, or as blktrace does.
const OPS: &[(&str, Op)] = &[("R", Op::Read), ("W", Op::Write), ("D", Op::Discard), ("F", Op::Flush)];

#[derive(Default)]
struct Biosnoop;

impl Table<6> for Biosnoop {
    const COLUMNS: [Column; 6] = [
        Column::number(0, &["times"]),
        Column::text(1, &["comm"]),
        Column::text(3, &["disk"]).optional(),
        Column::new(4, &["t"], |cell| cell.get(..1).is_some_and(|letter| meaning(letter, OPS).is_some())),
        Column::number(5, &["sector"]),
        Column::number(6, &["bytes"]),
    ];
    const WIDTHS: Option<RangeInclusive<usize>> = None;
    const SURPLUS: Surplus = Surplus::PartOf(1);

    fn add(&mut self, cells: [&[u8]; 6], names: &mut Names, records: &mut Vec<Record>) -> Result<(), String> {
        let [time, _, disk, kind, sector, bytes] = cells;
        let (time, length) = (seconds(time, "time")?, integer(bytes, "size")?);
        let kind = kind.strip_prefix(b"F").filter(|_| length > 0).unwrap_or(kind);
        let op = word(kind.get(..1).unwrap_or_default(), OPS, "type")?;
        // A flush has no sector, and shows as an empty read or write.
        let record = match length {
            0 => Record::new(Op::Flush, 0, 0, time),
            _ => Record::new(op, scaled(sector, SECTOR_BYTES, "sector")?, length, time),
        };
        records.push(Record { volume: names.volumes.number(disk)?, ..record });
        Ok(())
    }

    fn warnings(&self) -> Vec<String> {
        vec![
            "biosnoop's times are those at which the recorded device completed each request, which smooths bursts."
                .into(),
        ]
    }
}
