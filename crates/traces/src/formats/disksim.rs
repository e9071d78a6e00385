//! DiskSim's ASCII traces, and MQSim's, which have the same columns with times in nanoseconds.

use std::ops::RangeInclusive;

use stacksim_core::{Op, Time};

use super::{
    Format, SECTOR_BYTES, no_flushes_warning,
    table::{self, Column, Sample, Table, numbered_volume, word},
};
use crate::{
    record::{MAX_BLOCK_REQUEST, Names, Record},
    text::{decimal_time, integer, quote, scaled},
};

pub(super) const NAMED_MQSIM: Format =
    Format { name: "mqsim", layout: "ns device sector sectors type", recognise: table::recognise::<Mqsim, 5> };
pub(super) const NAMED_DISKSIM: Format =
    Format { name: "disksim", layout: "ms device sector sectors flags", recognise: table::recognise::<Disksim, 5> };
pub(super) const MQSIM: Format = Format {
    recognise: |head| {
        table::recognise_if::<Mqsim, 5>(head, |rows| has_sizes(rows) && has_types(rows) && !has_fractions(rows))
    },
    ..NAMED_MQSIM
};
pub(super) const DISKSIM: Format = Format {
    recognise: |head| {
        table::recognise_if::<Disksim, 5>(head, |rows| {
            has_sizes(rows) && (has_fractions(rows) || has_types(rows) && !is_too_slow_for_ms(rows))
        })
    },
    ..NAMED_DISKSIM
};

const MS_NS: u64 = 1_000_000;
const TYPES: &[(&str, Op)] = &[("0", Op::Write), ("1", Op::Read)];
/// Nobody simulates a disk that mostly waits 2 s for its next request.
const MAX_MEDIAN_GAP_MS: u64 = 2000;

/// Tencent's rows have a type of 0 or 1 in this column, and Baleen's a Unix time.
fn has_sizes(rows: &Sample<5>) -> bool {
    let sectors = || rows.iter().filter_map(|row| integer(&row[3], "size").ok());
    sectors().any(|sectors| (2..=MAX_BLOCK_REQUEST.0 / SECTOR_BYTES).contains(&sectors))
        || sectors().next().is_some() && sectors().all(|sectors| sectors == 1)
}

fn has_types(rows: &Sample<5>) -> bool {
    2 * rows.iter().filter(|row| matches!(row[4][..], [b'0' | b'1'])).count() >= rows.len()
}

fn has_fractions(rows: &Sample<5>) -> bool {
    rows.iter().any(|row| decimal_time(&row[0], MS_NS, "time").is_ok_and(|time| !time.ns().is_multiple_of(MS_NS)))
}

fn is_too_slow_for_ms(rows: &Sample<5>) -> bool {
    let times: Vec<u64> = rows.iter().filter_map(|row| str::from_utf8(&row[0]).ok()?.parse().ok()).collect();
    let mut gaps: Vec<_> = times.windows(2).map(|pair| pair[0].abs_diff(pair[1])).filter(|&gap| gap > 0).collect();
    gaps.sort_unstable();
    gaps.get(gaps.len() / 2).is_some_and(|&median| median > MAX_MEDIAN_GAP_MS)
}

#[derive(Default)]
struct FiveColumns<const IS_DISKSIM: bool>;
type Mqsim = FiveColumns<false>;
type Disksim = FiveColumns<true>;

/// DiskSim's flags are hexadecimal, and their lowest bit is MQSim's type.
#[inline(always)]
fn flagged_op(flags: &[u8]) -> Option<Op> {
    let flags = match *flags {
        [digit @ b'0'..=b'9'] => u16::from(digit - b'0'),
        _ => u16::from_str_radix(str::from_utf8(flags).ok()?.trim_start_matches("0x"), 16).ok()?,
    };
    Some(TYPES[usize::from(flags & 1)].1)
}

impl<const IS_DISKSIM: bool> Table<5> for FiveColumns<IS_DISKSIM> {
    const COLUMNS: [Column; 5] = [
        Column::number(
            0,
            if IS_DISKSIM {
                &["ms", "time", "arrivaltime", "requestarrivaltime"]
            } else {
                &["ns", "time", "arrivaltime", "requestarrivaltime"]
            },
        ),
        Column::number(1, &["device", "devno", "devicenumber"]),
        Column::number(2, &["sector", "blkno", "startingsectoraddress"]),
        Column::number(3, &["sectors", "bcount", "requestsizeinsectors"]),
        Column::new(4, &["type", "flags"], |cell| flagged_op(cell).is_some()),
    ];
    const WIDTHS: Option<RangeInclusive<usize>> = Some(5..=5);

    #[inline(always)]
    fn add(&mut self, cells: [&[u8]; 5], names: &mut Names, records: &mut Vec<Record>) -> Result<(), String> {
        let [time, device, sector, sectors, kind] = cells;
        let (op, time) = if IS_DISKSIM {
            let op = flagged_op(kind).ok_or_else(|| format!("the flags {} are not hexadecimal", quote(kind)))?;
            (op, decimal_time(time, MS_NS, "time")?)
        } else {
            (word(kind, TYPES, "type")?, Time::from_ns(integer(time, "time")?))
        };
        let record =
            Record::new(op, scaled(sector, SECTOR_BYTES, "sector")?, scaled(sectors, SECTOR_BYTES, "size")?, time);
        records.push(Record { volume: numbered_volume(device, "device", names)?, ..record });
        Ok(())
    }

    fn warnings(&self) -> Vec<String> {
        let (name, unit) = if IS_DISKSIM { ("DiskSim", "milliseconds") } else { ("MQSim", "nanoseconds") };
        let unit = format!("The trace does not state its unit of time. It was read as {name}'s, in {unit}.");
        vec![unit, no_flushes_warning(name)]
    }
}
