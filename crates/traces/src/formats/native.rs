//! stacksim's own text trace: CSV with a header, for blocks, files or keys.

use stacksim_core::{Control, Flags, Interface, Op, RecordedNodes, Time, config::unknown_name};

use super::{
    Format, Head, HeadError, Parser, Recognised, keep_if_plain,
    table::{ABSENT, READ_OR_WRITE},
};
use crate::{
    Timing,
    record::{Names, Paths, Record, codec::FLAGS},
    text::{Cells, Lines, Row, Splitter, column_name, integer, meaning, quote, seconds},
};

pub(super) const FORMAT: Format =
    Format { name: "native", layout: "a header with op, and with time, offset, size or others", recognise };

const COLUMNS: [&str; 17] = [
    "op", "time", "think", "offset", "size", "volume", "client", "activity", "path", "to", "key", "keysize", "flags",
    "group", "nodes", "keptsize", "family",
];

/// A cell that begins with one of these is written after an apostrophe.
pub(crate) const FORMULA_STARTS: &[u8] = b"=+-@";

const FDATASYNC: &str = "fdatasync";

const CONTROL_OPS: [(&str, Op); 3] = [
    ("settle", Op::Control(Control::Settle)),
    ("sync", Op::Control(Control::Sync)),
    ("drop-caches", Op::Control(Control::DropCaches)),
];
const BLOCK_OPS: &[(&str, Op)] = &[
    ("read", Op::Read),
    ("write", Op::Write),
    ("discard", Op::Discard),
    ("flush", Op::Flush),
    ("r", Op::Read),
    ("w", Op::Write),
];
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
    (FDATASYNC, Op::Fsync),
    ("fallocate", Op::Allocate),
    ("truncate", Op::Truncate),
    ("r", Op::Read),
    ("w", Op::Write),
];

fn ops_of(interface: Interface) -> &'static [(&'static str, Op)] {
    match interface {
        Interface::Block => BLOCK_OPS,
        Interface::File => FILE_OPS,
        Interface::KeyValue => KEY_VALUE_OPS,
    }
}

pub(crate) fn op_name(op: Op) -> &'static str {
    [BLOCK_OPS, FILE_OPS, KEY_VALUE_OPS, &CONTROL_OPS]
        .into_iter()
        .flatten()
        .find(|entry| entry.1 == op)
        .map_or("", |entry| entry.0)
}

#[inline]
pub(super) fn allows(interface: Interface, op: Op, has_paths: bool) -> bool {
    let is_control = matches!(op, Op::Control(_));
    (is_control || ops_of(interface).iter().any(|entry| entry.1 == op))
        && has_paths == (interface == Interface::File && !is_control)
}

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
    /// `key_size`, `flags`, `group`, `nodes`, `kept_size` and `family`, if it has any of them.
    rare: Option<[Option<usize>; 6]>,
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
            // A table of nothing but our own columns, and with no op, is one of reads.
            let is_ours = header.iter().all(|name| name.is_empty() || COLUMNS.contains(&name.as_str()));
            let is_of_reads = is_ours && (has("offset") && has("size") || has("key") && header.len() > 1);
            let is_header = is_of_reads || has("op") && COLUMNS[1..11].iter().any(|column| has(column));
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
            let absent = COLUMNS.into_iter().take(11).filter(|column| !header.iter().any(|name| name == column));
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
    let interface = match (place("key"), place("path")) {
        (Some(_), Some(_)) => return Err("a trace has a `key` or a `path` column, not both".into()),
        (Some(_), None) => Interface::KeyValue,
        (None, Some(_)) => Interface::File,
        (None, None) => Interface::Block,
    };
    let [offset, size, volume, client, activity, path, to, key] =
        ["offset", "size", "volume", "client", "activity", "path", "to", "key"].map(place);
    let rare = Some(["keysize", "flags", "group", "nodes", "keptsize", "family"].map(place))
        .filter(|places| places.iter().any(Option::is_some));
    let columns = Columns {
        op: place("op").unwrap_or(ABSENT),
        time,
        think,
        offset,
        size,
        volume,
        client,
        activity,
        path,
        to,
        key,
        rare,
    };
    let mut ops = [ops_of(interface), &CONTROL_OPS].concat();
    if columns.op == ABSENT {
        warnings.push("The trace has no `op` column, so every request is a read.".into());
        ops = vec![("", ops[0].1)];
    }
    let parser = Box::new(Native { splitter, header, columns, interface, ops });
    Ok(Recognised { parser, interface, timing, first_line, warnings })
}

#[inline(always)]
fn cell<'a>(row: impl Cells<'a>, place: Option<usize>) -> &'a [u8] {
    place.map_or(&[], |place| row.cell(place))
}

#[inline(always)]
fn text<'a>(row: impl Cells<'a>, place: Option<usize>) -> &'a [u8] {
    let is_formula =
        |rest: &&[u8]| rest.iter().find(|&&byte| byte != b'\'').is_some_and(|first| FORMULA_STARTS.contains(first));
    cell(row, place).strip_prefix(b"'").filter(is_formula).unwrap_or(cell(row, place))
}

fn required<'a>(row: impl Cells<'a>, place: Option<usize>, what: &str) -> Result<&'a [u8], String> {
    Some(text(row, place)).filter(|cell| !cell.is_empty()).ok_or_else(|| format!("the {what} is missing"))
}

impl Parser for Native {
    fn parse(&mut self, line: &[u8], names: &mut Names, records: &mut Vec<Record>) -> Result<(), String> {
        let (row, columns) = (self.splitter.split(line)?, &self.columns);
        let word = row.cell(columns.op);
        let is_header = || row.cells().map(column_name).eq(self.header.iter().cloned());
        let Some(op) = meaning(word, &self.ops) else {
            let unknown = || {
                unknown_name(
                    "op",
                    quote(word).trim_matches('`'),
                    self.ops.iter().map(|op| op.0).filter(|name| name.len() > 1),
                )
            };
            return if is_header() {
                Ok(())
            } else {
                Err(if word.is_empty() { "the op is missing".into() } else { unknown() })
            };
        };
        if row.width() > self.header.len() && row.cells().skip(self.header.len()).any(|cell| !cell.is_empty()) {
            return Err(format!("it has {} cells, and the header {}", row.width(), self.header.len()));
        }
        match read_row(row, op, columns, self.interface, names) {
            Ok(record) => records.push(record),
            Err(cause) if !is_header() => return Err(cause),
            Err(_) => {}
        }
        Ok(())
    }

    fn parse_plain(&mut self, lines: &mut Lines, limit: u64, names: &mut Names, records: &mut Vec<Record>) -> u64 {
        let (columns, ops) = (&self.columns, &self.ops[..]);
        let has_labels = [columns.volume, columns.client, columns.activity].iter().any(Option::is_some);
        let is_bare = self.interface == Interface::Block && !has_labels && columns.rare.is_none();
        let (delimiter, width) = (self.splitter.delimiter, self.header.len());
        match (columns.time, columns.offset, columns.size) {
            (Some(time), Some(offset), Some(size)) if is_bare => {
                lines.take_plain_rows(delimiter, width, limit, |row, line| {
                    let read = || {
                        let (op, time) =
                            (meaning(row.cell(columns.op), READ_OR_WRITE)?, seconds(row.cell(time), "").ok()?);
                        Some(Record::new(
                            op,
                            integer(row.cell(offset), "").ok()?,
                            integer(row.cell(size), "").ok()?,
                            time,
                        ))
                    };
                    read().filter(Record::is_ordinary).map(|record| records.push(Record { line, ..record })).is_some()
                })
            }
            _ => lines.take_plain_rows(delimiter, width, limit, |row, line| {
                let first_new = records.len();
                let op = meaning(row.cell(columns.op), ops);
                records.extend(op.and_then(|op| read_row(row, op, columns, self.interface, names).ok()));
                records.len() > first_new && keep_if_plain(records, first_new, line, None)
            }),
        }
        0
    }

    /// A key, path or label in the first column may begin with `#`.
    fn is_request(&mut self, line: &[u8]) -> bool {
        let Columns { op, path, key, volume, client, activity, .. } = self.columns;
        let has_op = |row: Row<'_>| self.ops.iter().any(|(name, _)| row.cell(op).eq_ignore_ascii_case(name.as_bytes()));
        [path, key, volume, client, activity].contains(&Some(0)) && self.splitter.split(line).is_ok_and(has_op)
    }
}

#[inline(always)]
fn read_row<'a>(
    row: impl Cells<'a>,
    op: Op,
    columns: &Columns,
    interface: Interface,
    names: &mut Names,
) -> Result<Record, String> {
    let time = match (columns.time, cell(row, columns.think)) {
        (Some(place), _) => seconds(row.cell(place), "time")?,
        (None, []) => Time::ZERO,
        (None, think) => seconds(think, "think time")?,
    };
    let mut record = Record::new(op, 0, 0, time);
    if op == Op::Fsync && row.cell(columns.op).eq_ignore_ascii_case(FDATASYNC.as_bytes()) {
        record.flags = Flags::DATA_ONLY;
    }
    if matches!(op, Op::Read | Op::Write | Op::Discard | Op::Allocate) {
        (record.offset, record.length) =
            (integer(cell(row, columns.offset), "offset")?, integer(cell(row, columns.size), "size")?);
    } else if op == Op::Truncate {
        record.length = integer(cell(row, columns.size), "size")?;
    }
    match interface {
        _ if matches!(op, Op::Control(_)) => {}
        Interface::File => {
            let to = if matches!(op, Op::Rename | Op::Clone) { required(row, columns.to, "`to` path")? } else { &[] };
            record.paths = Some(Box::new(Paths { path: required(row, columns.path, "path")?.into(), to: to.into() }));
        }
        Interface::KeyValue => {
            read_key(&mut record, required(row, columns.key, "key")?, cell(row, columns.size), names)?
        }
        Interface::Block => {}
    }
    record.volume = names.volumes.number(text(row, columns.volume))?;
    record.client = names.clients.number(text(row, columns.client))?;
    record.activity = names.activities.number(text(row, columns.activity))?;
    if let Some(places) = columns.rare {
        read_rare(&mut record, interface, places.map(|place| cell(row, place)))?;
    }
    Ok(record)
}

/// The columns that let a converted trace keep everything.
fn read_rare(
    record: &mut Record,
    interface: Interface,
    [key_size, flags, group, nodes, kept_size, family]: [&[u8]; 6],
) -> Result<(), String> {
    let words = |cell| <[u8]>::split(cell, u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    for word in words(flags) {
        let flag = FLAGS.iter().find(|flag| word.eq_ignore_ascii_case(flag.0.as_bytes()));
        record.flags = record.flags
            | flag.ok_or_else(|| unknown_name("flag", quote(word).trim_matches('`'), FLAGS.map(|flag| flag.0)))?.1;
    }
    if interface != Interface::KeyValue && record.flags.contains(Flags::BATCH_CONTINUES) {
        return Err("only keys and values come in batches".into());
    }
    let small = |cell, what, limit: u64| {
        integer(cell, what).and_then(|number| {
            if number < limit { Ok(number) } else { Err(format!("the {what} {number} is too large")) }
        })
    };
    if record.op == Op::Put && !kept_size.is_empty() {
        record.offset = small(kept_size, "kept size", 1 << 32)?;
    }
    match interface {
        Interface::KeyValue if !key_size.is_empty() && !matches!(record.op, Op::Control(_)) => {
            let value_bytes = record
                .length
                .saturating_sub(std::mem::replace(&mut record.argument, small(key_size, "key size", 1 << 31)?));
            record.length =
                if record.op == Op::Put { value_bytes.saturating_add(record.argument) } else { record.length };
        }
        Interface::File => {
            record.key = if group.is_empty() { 0 } else { small(group, "group", u32::MAX.into())? + 1 };
            let nodes = words(nodes)
                .map(|node| small(node, "node", u16::MAX.into()).map(|node| node as u16))
                .collect::<Result<Vec<_>, _>>()?;
            record.argument = RecordedNodes::from_iter(nodes).to_bits();
        }
        _ => {}
    }
    if interface == Interface::KeyValue && !family.is_empty() && !matches!(record.op, Op::Control(_)) {
        record.set_family(small(family, "family", u32::MAX.into())? as u32);
    }
    Ok(())
}

/// `size` is the value's, or for a scan that of all its rows.
fn read_key(record: &mut Record, key: &[u8], size: &[u8], names: &mut Names) -> Result<(), String> {
    record.key = names.keys.hash(key);
    record.argument = key.len() as u64;
    record.length = match record.op {
        Op::Put => integer(size, "size")?.saturating_add(record.argument),
        Op::Delete => 0,
        Op::Get if size.is_empty() => 0,
        _ => integer(size, "size")?,
    };
    Ok(())
}
