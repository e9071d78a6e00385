//! stacksim's own text trace: CSV with a header, for blocks, files or keys.

use stacksim_core::{Control, Interface, Op, Time, config::unknown_name, random::mix};

use super::{Format, Head, HeadError, Parser, Recognised};
use crate::{
    source::Timing,
    text::{Row, Splitter, column_name, integer, quote, seconds},
    trace::{Names, Paths, Record},
};

pub(super) const FORMAT: Format =
    Format { name: "native", layout: "a header with op, and with time, offset, size or others", recognise };

const COLUMNS: [&str; 11] =
    ["op", "time", "think", "offset", "size", "volume", "client", "activity", "path", "to", "key"];

const CONTROL_OPS: [(&str, Op); 2] =
    [("sync", Op::Control(Control::Sync)), ("drop-caches", Op::Control(Control::DropCaches))];
const BLOCK_OPS: &[(&str, Op)] =
    &[("read", Op::Read), ("write", Op::Write), ("discard", Op::Discard), ("flush", Op::Flush)];
const KEY_VALUE_OPS: &[(&str, Op)] = &[("get", Op::Get), ("put", Op::Put), ("delete", Op::Delete), ("scan", Op::Scan)];
const FILE_OPS: &[(&str, Op)] = &[
    ("read", Op::Read),
    ("write", Op::Write),
    ("create", Op::Create),
    ("fsync", Op::Fsync),
    ("close", Op::Close),
    ("delete", Op::Delete),
    ("rename", Op::Rename),
    ("clone", Op::Clone),
    ("mkdir", Op::Mkdir),
    ("list", Op::List),
    ("stat", Op::Stat),
];

/// Where each column stands, if the file has it.
struct Columns {
    op: usize,
    time: Option<usize>,
    think: Option<usize>,
    offset: Option<usize>,
    size: Option<usize>,
    volume: Option<usize>,
    client: Option<usize>,
    activity: Option<usize>,
    path: Option<usize>,
    to: Option<usize>,
    key: Option<usize>,
}

struct Native {
    splitter: Splitter,
    header: Vec<String>,
    columns: Columns,
    interface: Interface,
    ops: Vec<(&'static str, Op)>,
}

fn recognise(head: &Head<'_>) -> Option<Result<Recognised, HeadError>> {
    head.lines.iter().enumerate().find_map(|(index, line)| {
        Splitter::candidates().find_map(|mut splitter| {
            let header: Vec<_> = splitter.split(line).ok()?.cells().map(column_name).collect();
            let has = |column: &str| header.iter().any(|name| name == column);
            let is_header = has("op") && COLUMNS[1..].iter().any(|column| has(column));
            is_header.then(|| from_header(splitter, header, index).map_err(|cause| (index, cause)))
        })
    })
}

fn from_header(splitter: Splitter, header: Vec<String>, first_line: usize) -> Result<Recognised, String> {
    let mut warnings = Vec::new();
    for (index, name) in header.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
        if header[..index].contains(name) {
            return Err(format!("the column `{name}` stands twice"));
        }
        if !COLUMNS.contains(&name.as_str()) {
            // Next to a column that is absent, an unknown one is likelier a misspelling than an extra.
            let absent = COLUMNS.into_iter().filter(|column| !header.iter().any(|name| name == column));
            let has_times = header.iter().any(|name| name == "time" || name == "think");
            let absent: Vec<_> = absent
                .filter(|column| column.len() > 3 && !(has_times && ["time", "think"].contains(column)))
                .collect();
            if stacksim_core::config::nearest_name(name, &absent).is_some() {
                return Err(unknown_name("column", name, absent));
            }
            warnings.push(format!("The trace's column `{name}` means nothing to stacksim, and was not used."));
        }
    }
    let place = |column: &str| header.iter().position(|name| name == column);
    let (time, think) = (place("time"), place("think"));
    let timing = match (time, think) {
        (Some(_), Some(_)) => return Err("a trace has a `time` or a `think` column, not both".into()),
        (Some(_), None) => Timing::Arrivals,
        (None, Some(_)) => Timing::ThinkTimes,
        (None, None) => Timing::None,
    };
    let (interface, ops) = match (place("key"), place("path")) {
        (Some(_), Some(_)) => return Err("a trace has a `key` or a `path` column, not both".into()),
        (Some(_), None) => (Interface::KeyValue, KEY_VALUE_OPS),
        (None, Some(_)) => (Interface::File, FILE_OPS),
        (None, None) => (Interface::Block, BLOCK_OPS),
    };
    let [offset, size, volume, client, activity, path, to, key] =
        ["offset", "size", "volume", "client", "activity", "path", "to", "key"].map(place);
    let columns =
        Columns { op: place("op").unwrap_or(0), time, think, offset, size, volume, client, activity, path, to, key };
    let parser = Box::new(Native { splitter, header, columns, interface, ops: [ops, &CONTROL_OPS].concat() });
    Ok(Recognised { parser, interface, timing, first_line, warnings })
}

#[inline]
fn cell(row: Row<'_>, place: Option<usize>) -> &[u8] {
    place.map_or(&[], |place| row.cell(place))
}

fn required<'a>(row: Row<'a>, place: Option<usize>, what: &str) -> Result<&'a [u8], String> {
    Some(cell(row, place)).filter(|cell| !cell.is_empty()).ok_or_else(|| format!("the {what} is missing"))
}

impl Parser for Native {
    fn parse(&mut self, line: &[u8], names: &mut Names, records: &mut Vec<Record>) -> Result<(), String> {
        let (row, columns) = (self.splitter.split(line)?, &self.columns);
        let word = row.cell(columns.op);
        let exact = self.ops.iter().find(|(name, _)| word == name.as_bytes());
        let Some(&(_, op)) =
            exact.or_else(|| self.ops.iter().find(|(name, _)| word.eq_ignore_ascii_case(name.as_bytes())))
        else {
            let is_header = row.cells().map(column_name).eq(self.header.iter().cloned());
            let unknown = || unknown_name("op", quote(word).trim_matches('`'), self.ops.iter().map(|op| op.0));
            return if is_header {
                Ok(())
            } else {
                Err(if word.is_empty() { "the op is missing".into() } else { unknown() })
            };
        };
        if row.width() > self.header.len() && row.cells().skip(self.header.len()).any(|cell| !cell.is_empty()) {
            return Err(format!("it has {} cells, and the header {}", row.width(), self.header.len()));
        }
        let time = match (columns.time, cell(row, columns.think)) {
            (Some(place), _) => seconds(row.cell(place), "time")?,
            (None, []) => Time::ZERO,
            (None, think) => seconds(think, "think time")?,
        };
        let mut record = Record::new(op, 0, 0, time);
        if matches!(op, Op::Read | Op::Write | Op::Discard) {
            (record.offset, record.length) =
                (integer(cell(row, columns.offset), "offset")?, integer(cell(row, columns.size), "size")?);
        }
        match self.interface {
            _ if matches!(op, Op::Control(_)) => {}
            Interface::File => {
                let to =
                    if matches!(op, Op::Rename | Op::Clone) { required(row, columns.to, "`to` path")? } else { &[] };
                record.paths =
                    Some(Box::new(Paths { path: required(row, columns.path, "path")?.into(), to: to.into() }));
            }
            Interface::KeyValue => read_key(&mut record, required(row, columns.key, "key")?, cell(row, columns.size))?,
            Interface::Block => {}
        }
        record.volume = names.volumes.number(cell(row, columns.volume))?;
        record.client = names.clients.number(cell(row, columns.client))?;
        record.activity = names.activities.number(cell(row, columns.activity))?;
        records.push(record);
        Ok(())
    }

    /// A key, path or label in the first column may begin with `#`.
    fn is_request(&mut self, line: &[u8]) -> bool {
        let Columns { op, path, key, volume, client, activity, .. } = self.columns;
        let has_op = |row: Row<'_>| self.ops.iter().any(|(name, _)| row.cell(op).eq_ignore_ascii_case(name.as_bytes()));
        [path, key, volume, client, activity].contains(&Some(0)) && self.splitter.split(line).is_ok_and(has_op)
    }
}

/// `size` is the value's, or for a scan that of all its rows.
fn read_key(record: &mut Record, key: &[u8], size: &[u8]) -> Result<(), String> {
    record.key = key.iter().fold(0, |hash, &byte| mix(hash ^ u64::from(byte)));
    record.argument = key.len() as u64;
    record.length = match record.op {
        Op::Put => integer(size, "size")?.saturating_add(record.argument),
        Op::Delete => 0,
        Op::Get if size.is_empty() => 0,
        _ => integer(size, "size")?,
    };
    Ok(())
}
