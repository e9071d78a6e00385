//! Florida International University's block traces with content hashes.

use std::ops::RangeInclusive;

use stacksim_core::Time;

use super::{
    Format, SECTOR_BYTES, no_flushes_warning,
    table::{self, Column, R_OR_W, Surplus, Table, is_r_or_w, word},
};
use crate::{
    record::{Names, Record},
    text::{integer, scaled},
};

pub(super) const FORMAT: Format = Format {
    name: "fiu",
    layout: "ns pid process lba size R|W major minor md5",
    recognise: table::recognise::<Fiu, 7>,
};

const MD5_DIGITS: usize = 32;

#[derive(Default)]
struct Fiu {
    volume: Vec<u8>,
    /// Of the last row but one, and of the last.
    hash_digits: [usize; 2],
}

impl Table<7> for Fiu {
    const COLUMNS: [Column; 7] = [
        Column::number(0, &["ns", "ts", "tsinns", "timestamp", "time"]),
        Column::number(3, &["lba"]),
        Column::number(4, &["size", "sizein512bytesblocks"]),
        Column::new(5, &["rw", "writeorread", "type"], is_r_or_w),
        Column::number(6, &["major", "majordevicenumber"]),
        Column::number(7, &["minor", "minordevicenumber"]),
        Column::text(8, &["md5", "hash"]).optional(),
    ];
    const WIDTHS: Option<RangeInclusive<usize>> = Some(9..=9);
    const SURPLUS: Surplus = Surplus::PartOf(2);

    #[inline(always)]
    fn add(&mut self, cells: [&[u8]; 7], names: &mut Names, records: &mut Vec<Record>) -> Result<(), String> {
        let [ns, lba, size, kind, major, minor, hash] = cells;
        let (op, time) = (word(kind, R_OR_W, "type")?, Time::from_ns(integer(ns, "time")?));
        let record = Record::new(op, scaled(lba, SECTOR_BYTES, "LBA")?, scaled(size, SECTOR_BYTES, "size")?, time);
        integer(major, "major number").and(integer(minor, "minor number"))?;
        self.volume.clear();
        self.volume.extend(major.iter().chain(b",").chain(minor));
        records.push(Record { volume: names.volumes.number(&self.volume)?, ..record });
        self.hash_digits = [self.hash_digits[1], hash.len()];
        Ok(())
    }

    fn cut_cell(&self) -> Option<&'static str> {
        (self.hash_digits[0] >= MD5_DIGITS && self.hash_digits[1] < MD5_DIGITS).then_some("hash")
    }

    fn warnings(&self) -> Vec<String> {
        let pieces = "FIU's traces give a large request as pieces of 4 KiB or less, and each was replayed as a request. \
                      So there are more and smaller requests than the device saw.";
        vec![pieces.into(), no_flushes_warning("FIU")]
    }
}
