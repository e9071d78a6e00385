//! The block traces of Microsoft Research Cambridge.

use stacksim_core::{Interface, Op, Time};

use super::{Format, Head, HeadError, Parser, Recognised};
use crate::{
    source::Timing,
    text::{Row, Splitter, column_name, integer, quote},
    trace::{Names, Record},
};

pub(super) const FORMAT: Format =
    Format { name: "msr", layout: "Timestamp,Hostname,DiskNumber,Type,Offset,Size,ResponseTime", recognise };

const COLUMNS: [&str; 6] = ["timestamp", "hostname", "disknumber", "type", "offset", "size"];
const IN_PUBLISHED_ORDER: [usize; 6] = [0, 1, 2, 3, 4, 5];
const PUBLISHED_WIDTH: usize = 7;
const TICK_NS: u64 = 100;

struct Msr {
    splitter: Splitter,
    /// Where each of [`COLUMNS`] stands.
    places: [usize; 6],
    /// A shorter row has been cut off, perhaps inside a number.
    width: usize,
    volume: Vec<u8>,
}

fn recognise(head: &Head<'_>) -> Option<Result<Recognised, HeadError>> {
    head.lines.iter().enumerate().find_map(|(first_line, line)| {
        Splitter::candidates().find_map(|mut splitter| {
            let row = splitter.split(line).ok()?;
            let places = header_places(row).or(looks_like_record(row).then_some(IN_PUBLISHED_ORDER))?;
            let width = row.width().min(PUBLISHED_WIDTH);
            let parser = Box::new(Msr { splitter, places, width, volume: Vec::new() });
            Some(Ok(Recognised {
                parser,
                interface: Interface::Block,
                timing: Timing::Arrivals,
                first_line,
                warnings: Vec::new(),
            }))
        })
    })
}

fn header_places(row: Row<'_>) -> Option<[usize; 6]> {
    let names: Vec<_> = row.cells().map(column_name).collect();
    let places = COLUMNS.iter().map(|column| names.iter().position(|name| name == column));
    places.collect::<Option<Vec<_>>>()?.try_into().ok()
}

fn looks_like_record(row: Row<'_>) -> bool {
    let is_number = |index| row.cell(index).first().is_some_and(u8::is_ascii_digit);
    row.width() >= COLUMNS.len() && op(row.cell(3)).is_some() && [0, 2, 4, 5].into_iter().all(is_number)
}

#[inline]
fn op(cell: &[u8]) -> Option<Op> {
    if cell.eq_ignore_ascii_case(b"read") {
        Some(Op::Read)
    } else {
        cell.eq_ignore_ascii_case(b"write").then_some(Op::Write)
    }
}

impl Parser for Msr {
    fn parse(&mut self, line: &[u8], names: &mut Names, records: &mut Vec<Record>) -> Result<(), String> {
        let row = self.splitter.split(line)?;
        let [ticks, host, disk, kind, offset, size] = self.places.map(|place| row.cell(place));
        if row.width() < self.width {
            return Err(format!("it has {} of {} cells", row.width(), self.width));
        }
        let Some(op) = op(kind) else {
            let is_header = header_places(row) == Some(self.places);
            return if is_header { Ok(()) } else { Err(format!("the type {} is not Read or Write", quote(kind))) };
        };
        let time_ns = integer(ticks, "timestamp")?
            .checked_mul(TICK_NS)
            .ok_or("the timestamp is too large for ticks of 100 ns")?;
        self.volume.clear();
        self.volume.extend(host.iter().map(u8::to_ascii_lowercase).chain(*b"_").chain(disk.iter().copied()));
        let mut record = Record::new(op, integer(offset, "offset")?, integer(size, "size")?, Time::from_ns(time_ns));
        record.volume = names.volumes.number(&self.volume)?;
        records.push(record);
        Ok(())
    }
}
