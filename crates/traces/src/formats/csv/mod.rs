//! Any other table, with its columns, units and op words named by the user.

mod layout;

pub(crate) use layout::CsvLayout;
use layout::{Meanings, Term};
use stacksim_core::{Interface, Op, Time, config::unknown_name};

use super::{
    Format, Head, HeadError, Parser, Recognised,
    file_tree::file_record,
    table::{ABSENT, Width, meaning, required, word},
    twitter::with_key,
};
use crate::{
    Timing,
    record::{Names, Record},
    text::{Row, Splitter, column_name, decimal_time, is_comment, is_number, scaled},
};

pub(super) const FORMAT: Format =
    Format { name: "csv", layout: "any other table, with its columns and units named in [workload.csv]", recognise };

/// Where each of [`CsvLayout::columns`] stands.
type Places = [usize; 8];
const OP: usize = 1;
const SIZE: usize = 3;

struct Csv {
    splitter: Splitter,
    places: Places,
    width: Width,
    /// Empty if the file has none.
    header: Vec<String>,
    meanings: Meanings,
    has_flushes: bool,
}

/// An error is a name that `header` lacks.
fn places<'a>(layout: &'a CsvLayout, header: &[String]) -> Result<Places, &'a str> {
    let mut places = [ABSENT; 8];
    for (place, column) in places.iter_mut().zip(layout.columns()) {
        *place = match column {
            None => ABSENT,
            Some(Term::Number(number)) => *number as usize - 1,
            Some(Term::Name(name)) => {
                header.iter().position(|cell| *cell == column_name(name.as_bytes())).ok_or(name.as_str())?
            }
        };
    }
    Ok(places)
}

fn names_in(row: Row<'_>) -> Vec<String> {
    row.cells().skip(usize::from(row.cell(0) == b"#")).map(column_name).collect()
}

fn recognise(head: &Head<'_>) -> Option<Result<Recognised, HeadError>> {
    let layout = head.csv?;
    let found = Splitter::candidates_and_words().find_map(|mut splitter| {
        let (first_line, header) = match places(layout, &[]) {
            Ok(places) => numbered_start(head, &places, &mut splitter)?,
            Err(_) => head.lines.iter().enumerate().find_map(|(index, line)| {
                let header = names_in(splitter.split(line).ok()?);
                places(layout, &header).is_ok().then_some((index, header))
            })?,
        };
        let (places, meanings) = (places(layout, &header).ok()?, layout.meanings().ok()?);
        let is_transfer = |row: &Row<'_>| is_number(row.cell(places[SIZE]));
        let mut rows = head.content().filter(|(index, _)| *index >= first_line);
        let first_width =
            rows.find_map(|(_, line)| splitter.split(line).ok().filter(is_transfer).map(Row::filled_width));
        let most = header.len().max(first_width.unwrap_or(0));
        let width = Width { least: first_width.unwrap_or(0), most: if header.is_empty() { usize::MAX } else { most } };
        let timing = if meanings.time_unit_ns.is_some() { Timing::Arrivals } else { Timing::None };
        let interface = meanings.interface;
        Some(Recognised::new(
            Csv { splitter, places, width, header, meanings, has_flushes: false },
            interface,
            timing,
            first_line,
        ))
    });
    Some(found.ok_or_else(|| why_not_found(head, layout)))
}

/// The first line and the header, if any, of a file whose columns are given by number.
fn numbered_start(head: &Head<'_>, places: &Places, splitter: &mut Splitter) -> Option<(usize, Vec<String>)> {
    let mut header = None;
    for (index, line) in head.content() {
        let Some(row) = splitter
            .split(line)
            .ok()
            .filter(|row| [OP, SIZE].iter().all(|&column| places[column] == ABSENT || row.width() > places[column]))
        else {
            continue;
        };
        if row.cells().any(is_number) {
            return Some(header.unwrap_or((index, Vec::new())));
        }
        header = Some((index, names_in(row)));
    }
    None
}

fn why_not_found(head: &Head<'_>, layout: &CsvLayout) -> HeadError {
    // The line that is likeliest to be the header: the first of those that split into the most names.
    let mut best = (0, Vec::new());
    for mut splitter in Splitter::candidates() {
        for (index, line) in head.lines.iter().enumerate().filter(|(_, line)| !is_comment(line)) {
            let cells = splitter
                .split(line)
                .map(|row| row.cells().map(|cell| String::from_utf8_lossy(cell).into_owned()).collect());
            let cells: Vec<String> = cells.unwrap_or_default();
            if cells.len() > best.1.len() {
                best = (index, cells);
            }
        }
    }
    let (index, cells) = best;
    let header: Vec<_> = cells.iter().map(|cell| column_name(cell.as_bytes())).collect();
    match places(layout, &header) {
        Err(name) => (index, unknown_name("column", name, cells.iter().map(String::as_str))),
        Ok(_) => (index, format!("it has {} cells, which do not fit the columns of [workload.csv]", cells.len())),
    }
}

fn request(
    row: Row<'_>,
    places: &Places,
    width: Width,
    meanings: &Meanings,
    names: &mut Names,
) -> Result<Option<Record>, String> {
    let [time, op, offset, size, volume, client, path, key] = places.map(|place| row.cell(place));
    let Some(op) = word(op, &meanings.ops, "op").map_err(|cause| cause + ". Name its meaning in [workload.csv]")?
    else {
        return Ok(None);
    };
    let time = meanings.time_unit_ns.map_or(Ok(Time::ZERO), |unit_ns| decimal_time(time, unit_ns, "time"))?;
    let (has_range, has_size) =
        (matches!(op, Op::Read | Op::Write | Op::Discard), op == Op::Put || op == Op::Get && !size.is_empty());
    if has_range || has_size {
        width.check(row)?;
    }
    let offset = if has_range { scaled(offset, meanings.offset_unit_bytes, "offset")? } else { 0 };
    let length = if has_range || has_size { scaled(size, meanings.size_unit_bytes, "size")? } else { 0 };
    let record = match meanings.interface {
        Interface::Block => Record::new(op, offset, length, time),
        Interface::File => file_record(op, required(path, "path")?, offset, length, time),
        Interface::KeyValue => {
            with_key(Record::new(op, 0, length, time), required(key, "key")?, key.len() as u64, names)
        }
    };
    Ok(Some(Record { volume: names.volumes.number(volume)?, client: names.clients.number(client)?, ..record }))
}

impl Parser for Csv {
    fn parse(&mut self, line: &[u8], names: &mut Names, records: &mut Vec<Record>) -> Result<(), String> {
        let row = self.splitter.split(line)?;
        match request(row, &self.places, self.width, &self.meanings, names) {
            Ok(Some(record)) => {
                self.has_flushes |= matches!(record.op, Op::Flush | Op::Fsync);
                records.push(record);
            }
            Err(cause) if names_in(row) != self.header => return Err(cause),
            _ => {}
        }
        Ok(())
    }

    /// A key or path in the first column may begin with `#`.
    fn is_request(&mut self, line: &[u8]) -> bool {
        let has_op = |row: Row<'_>| meaning(row.cell(self.places[OP]), &self.meanings.ops).is_some();
        self.places[SIZE + 1..].contains(&0) && self.splitter.split(line).is_ok_and(has_op)
    }

    fn warnings(&self) -> Vec<String> {
        let lacks_flushes = !self.has_flushes && self.meanings.interface != Interface::KeyValue;
        if self.places[OP] == ABSENT {
            return vec!["[workload.csv] names no `op` column, so every request is a read.".into()];
        }
        Vec::from_iter(lacks_flushes.then(|| "The trace has no flushes, so writes never wait to be durable.".into()))
    }
}
