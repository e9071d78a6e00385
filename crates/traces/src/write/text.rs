//! Writes the native text trace.

use std::io::{self, Write};

use stacksim_core::{Flags, Interface, Op, RecordedNodes};

use crate::{
    Timing, TraceError,
    formats::native::{self, FORMULA_STARTS},
    record::{Record, codec::FLAGS},
    trace::Survey,
};

/// The columns that some request of the trace needs.
pub(super) fn columns(survey: &Survey) -> Result<Vec<&'static str>, TraceError> {
    let (mut records, mut used) = (survey.records(), [false; 9]);
    let (interface, timing) = (survey.reading.interface, survey.reading.timing);
    let (is_file, is_keyed) = (interface == Interface::File, interface == Interface::KeyValue);
    while let Some(record) = records.next_record()? {
        let has_target = matches!(record.op, Op::Rename | Op::Clone);
        let has = [
            has_target,
            record.volume != 0,
            record.client != 0,
            record.activity != 0,
            record.flags != Flags::NONE,
            is_file && record.key != 0,
            is_file && record.argument != 0,
            is_keyed && record.offset != 0,
            is_keyed && record.family().is_some(),
        ];
        used = std::array::from_fn(|index| used[index] || has[index]);
    }
    let fixed = [
        ("time", timing == Timing::Arrivals),
        ("op", true),
        ("path", is_file),
        ("key", is_keyed),
        ("key_size", is_keyed),
        ("offset", !is_keyed),
        ("size", true),
        ("think", timing == Timing::ThinkTimes),
    ];
    let optional =
        ["to", "volume", "client", "activity", "flags", "group", "nodes", "kept_size", "family"].into_iter().zip(used);
    Ok(fixed.into_iter().chain(optional).filter(|column| column.1).map(|column| column.0).collect())
}

pub(super) struct Writer<W: Write> {
    csv: csv::Writer<W>,
    columns: Vec<&'static str>,
    cell: Vec<u8>,
}

impl<W: Write> Writer<W> {
    pub fn new(out: W, columns: &[&'static str]) -> io::Result<Self> {
        let mut csv = csv::Writer::from_writer(out);
        csv.write_record(columns)?;
        Ok(Self { csv, columns: columns.into(), cell: Vec::new() })
    }

    pub fn push(&mut self, record: &Record, survey: &Survey) -> io::Result<()> {
        let (names, cell) = (&survey.names, &mut self.cell);
        let (has_range, has_key) = (
            matches!(record.op, Op::Read | Op::Write | Op::Discard | Op::Allocate | Op::Truncate),
            !matches!(record.op, Op::Control(_)),
        );
        let seconds = |cell: &mut Vec<u8>, ns: u64| write!(cell, "{}.{:09}", ns / 1_000_000_000, ns % 1_000_000_000);
        for &column in &self.columns {
            cell.clear();
            match column {
                "time" => seconds(cell, (record.time - survey.span.0).ns())?,
                "think" => seconds(cell, record.time.ns())?,
                "op" => cell.extend(native::op_name(record.op).as_bytes()),
                "offset" if has_range => write!(cell, "{}", record.offset)?,
                "size" if record.op == Op::Put => write!(cell, "{}", record.length.saturating_sub(record.key_bytes()))?,
                "size" if has_range || record.length > 0 || record.op == Op::Scan => write!(cell, "{}", record.length)?,
                "kept_size" if record.offset > 0 => write!(cell, "{}", record.offset)?,
                "key" if has_key => write!(cell, "{:#018x}", record.key)?,
                "key_size" if has_key => write!(cell, "{}", record.key_bytes())?,
                "family" => record.family().iter().try_for_each(|family| write!(cell, "{family}"))?,
                "path" => record
                    .paths
                    .iter()
                    .for_each(|paths| text(cell, if paths.path.is_empty() { b"/" } else { &paths.path })),
                "to" => record.paths.iter().for_each(|paths| text(cell, &paths.to)),
                "volume" => text(cell, names.volumes.names()[record.volume as usize].as_bytes()),
                "client" => text(cell, names.clients.names()[record.client as usize].as_bytes()),
                "activity" => text(cell, names.activities.names()[record.activity as usize].as_bytes()),
                "flags" => FLAGS
                    .iter()
                    .filter(|flag| record.flags.contains(flag.1))
                    .try_for_each(|flag| write!(cell, "{} ", flag.0))?,
                "group" if record.key > 0 => write!(cell, "{}", record.key - 1)?,
                "nodes" => {
                    RecordedNodes::from_bits(record.argument).iter().try_for_each(|node| write!(cell, "{node} "))?
                }
                _ => {}
            }
            self.csv.write_field(cell.trim_ascii_end())?;
        }
        Ok(self.csv.write_record(None::<&[u8]>)?)
    }

    pub fn finish(self) -> io::Result<W> {
        self.csv.into_inner().map_err(|error| error.into_error())
    }
}

/// A spreadsheet must not run it as a formula, and a request must stay on one line.
fn text(cell: &mut Vec<u8>, text: &[u8]) {
    cell.extend(text.iter().find(|&&byte| byte != b'\'').filter(|first| FORMULA_STARTS.contains(first)).map(|_| b'\''));
    cell.extend(text.iter().map(|&byte| if byte.is_ascii_control() { b'?' } else { byte }));
}
