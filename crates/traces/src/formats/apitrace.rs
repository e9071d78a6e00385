//! The log of the client-side tracer in Facebook's fork of HDFS.

use rustc_hash::FxHashMap;
use stacksim_core::{Interface, Op, Time};

use super::{
    Format, Head, HeadError, Parser, Recognised,
    backdating::Backdating,
    file_tree::{FileTree, renamed},
};
use crate::{
    Timing,
    record::{Names, Record},
    text::{Row, Splitter, column_name, integer, is_number, quote},
};

pub(super) const FORMAT: Format =
    Format { name: "apitrace", layout: "pid,eventId,entry_ns,elapsed_ns,callId,streamId,return,arguments", recognise };

const LAST_CALL_ID: u64 = 49;
/// Where the replay's clock starts, so that calls which began before the first logged one have room.
const START: Time = Time::from_s(24 * 3600);

struct Stream {
    path: Vec<u8>,
    direction: Op,
    position: u64,
    mark: u64,
}

#[derive(Default)]
struct Client {
    tree: FileTree,
    /// By process and stream id.
    streams: FxHashMap<(u64, u64), Stream>,
    unsized_calls: u64,
    calls_on_unknown_streams: u64,
}

struct ApiTrace {
    splitter: Splitter,
    has_event_ids: bool,
    /// What to add to each process's times, which count from its own start.
    clock_shifts_ns: FxHashMap<u64, i128>,
    backdating: Backdating,
    client: Client,
}

/// A line's cells from its entry time on.
#[derive(Clone, Copy)]
struct Call<'a> {
    row: Row<'a>,
    first: usize,
}

impl<'a> Call<'a> {
    fn new(row: Row<'a>, has_event_ids: bool) -> Self {
        Self { row, first: 1 + usize::from(has_event_ids) }
    }

    fn id(self) -> Result<u64, String> {
        let id = integer(self.row.cell(self.first + 2), "call id")?;
        if (1..=LAST_CALL_ID).contains(&id) { Ok(id) } else { Err(format!("no call has the id {id}")) }
    }

    fn entry_ns(self) -> Result<i128, String> {
        match self.row.cell(self.first) {
            [b'-', digits @ ..] => integer(digits, "entry time").map(|ns| -i128::from(ns)),
            digits => integer(digits, "entry time").map(i128::from),
        }
    }

    fn stream(self) -> &'a [u8] {
        self.row.cell(self.first + 3)
    }

    fn result(self) -> &'a [u8] {
        self.row.cell(self.first + 4)
    }

    fn argument(self, index: usize) -> &'a [u8] {
        self.row.cell(self.first + 5 + index)
    }

    /// Without the scheme and host that it may have.
    fn path(self, index: usize) -> Result<Vec<u8>, String> {
        let cell = self.argument(index);
        let path = text(cell).ok_or_else(|| format!("the path {} is not `#` and whole base64", quote(cell)))?;
        let path = path.split_once("://").map_or(&path[..], |(_, rest)| rest.find('/').map_or("", |at| &rest[at..]));
        Ok(path.trim_end_matches('/').into())
    }

    fn has_text_result(self) -> bool {
        self.result().starts_with(b"#") || self.result().eq_ignore_ascii_case(b"null")
    }

    fn is_whole(self) -> bool {
        (self.first..self.first + 4).all(|index| is_number(self.row.cell(index)))
            && self.id().is_ok()
            && (self.has_text_result() || is_number(self.result()))
    }
}

/// Decodes `#` and base64.
fn text(cell: &[u8]) -> Option<String> {
    const DIGITS: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let mut bytes = Vec::new();
    for group in cell.strip_prefix(b"#").filter(|digits| digits.len().is_multiple_of(4))?.chunks(4) {
        let count = group.iter().take_while(|&&digit| digit != b'=').count();
        let add_digit = |bits: u32, &digit| Some(bits << 6 | memchr::memchr(digit, DIGITS)? as u32);
        let bits = group[..count].iter().try_fold(0, add_digit)? << (6 * (4 - count));
        bytes.extend(bits.to_be_bytes().get(1..count)?);
    }
    Some(String::from_utf8_lossy(&bytes).into())
}

/// A site's log layout may put a time and the logger's name first. The tracer itself writes no blanks.
fn without_prefix(line: &[u8]) -> &[u8] {
    let end = line.windows(2).rposition(|pair| pair == b": " || pair == b"- ");
    end.map_or(line, |at| &line[at + 2..])
}

fn is_header(row: Row<'_>) -> bool {
    column_name(row.cell(0)) == "pid" && row.cells().any(|cell| column_name(cell) == "callid")
}

fn recognise(head: &Head<'_>) -> Option<Result<Recognised, HeadError>> {
    [true, false].into_iter().find_map(|has_event_ids| {
        Splitter::candidates().find_map(|mut splitter| {
            // Numbers alone could be any table.
            let mut has_text = false;
            let first_line = head.first_of_most(|line| {
                splitter.split(without_prefix(line)).is_ok_and(|row| {
                    let call = Call::new(row, has_event_ids);
                    has_text |= call.is_whole() && (call.has_text_result() || call.argument(0).starts_with(b"#"));
                    call.is_whole() || is_header(row)
                })
            })?;
            has_text.then(|| {
                let (clock_shifts_ns, backdating, client) = Default::default();
                let parser = ApiTrace { splitter, has_event_ids, clock_shifts_ns, backdating, client };
                Ok(Recognised::new(parser, Interface::File, Timing::Arrivals, first_line))
            })
        })
    })
}

impl Client {
    fn follow_file_system(&mut self, pid: u64, call: Call<'_>) -> Result<(), String> {
        let tree = &mut self.tree;
        match call.id()? {
            _ if text(call.result()).is_some_and(|result| result == "false") => {}
            id @ 4..=9 => {
                let (path, stream) = (call.path(0)?, integer(call.result(), "stream id")?);
                tree.add(if id <= 5 { Op::Stat } else { Op::Create }, &path);
                let (direction, position) = if id == 4 { (Op::Read, 0) } else { (Op::Write, tree.size_bytes(&path)) };
                self.streams.insert((pid, stream), Stream { path, direction, position, mark: 0 });
            }
            12 => {
                let from = call.path(0)?;
                let to = tree.hdfs_destination(&from, &call.path(1)?);
                tree.rename(&from, &to);
                for stream in self.streams.values_mut() {
                    renamed(&stream.path, &from, &to).into_iter().for_each(|path| stream.path = path);
                }
            }
            13 | 14 => tree.delete(&call.path(0)?),
            15 if is_number(call.result()) => tree.add(Op::List, &call.path(0)?),
            16 => tree.add(Op::Mkdir, &call.path(0)?),
            22 => {
                let (path, status) = (call.path(0)?, text(call.result()).unwrap_or_default());
                tree.add(Op::Stat, &path);
                if let Some(size_bytes) = status.split_once("len=").and_then(|(_, size)| size.parse().ok()) {
                    tree.set_size(&path, tree.size_bytes(&path).max(size_bytes));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn follow_stream(&mut self, pid: u64, call: Call<'_>) -> Result<(), String> {
        let (id, key) = (call.id()?, (pid, integer(call.stream(), "stream id")?));
        if (2..=28).contains(&id) {
            return Err(format!("call {id} takes no stream, so this tracer numbers its calls in another way"));
        }
        let Some(stream) = self.streams.get_mut(&key) else {
            self.calls_on_unknown_streams += 1;
            return Ok(());
        };
        let (tree, is_at_end) = (&mut self.tree, call.result() == b"-1");
        match id {
            1 => {
                let length = integer(call.argument(1), "byte count")?;
                tree.transfer(stream.direction, &stream.path, stream.position, length);
                stream.position = stream.position.saturating_add(length);
            }
            29 => stream.position = integer(call.argument(0), "position")?,
            38 if !is_at_end => {
                let skipped = if is_number(call.result()) { call.result() } else { call.argument(0) };
                stream.position = stream.position.saturating_add(integer(skipped, "distance")?);
            }
            32 | 33 if !is_at_end => {
                let asked = integer(call.argument(2), "length")?;
                let length = if id == 32 { integer(call.result(), "byte count")? } else { asked };
                tree.transfer(Op::Read, &stream.path, integer(call.argument(0), "position")?, length);
            }
            34 => self.unsized_calls += 1,
            41 => stream.mark = stream.position,
            42 => stream.position = stream.mark,
            // A flush only empties the client's buffer.
            43 => tree.add(Op::Fsync, &stream.path),
            40 | 48 => {
                tree.add(Op::Close, &stream.path);
                self.streams.remove(&key);
            }
            _ => {}
        }
        Ok(())
    }
}

impl Parser for ApiTrace {
    fn parse(&mut self, line: &[u8], _: &mut Names, records: &mut Vec<Record>) -> Result<(), String> {
        let row = self.splitter.split(without_prefix(line))?;
        let call = Call::new(row, self.has_event_ids);
        if !call.is_whole() {
            return if is_header(row) { Ok(()) } else { Err(format!("it is not a whole call: {}", FORMAT.layout)) };
        }
        let (pid, entry_ns) = (integer(row.cell(0), "pid")?, call.entry_ns()?);
        let now_ns = i128::from(self.backdating.latest().max(START).ns());
        let time_ns = entry_ns + *self.clock_shifts_ns.entry(pid).or_insert(now_ns - entry_ns);
        self.client.tree.now = Time::from_ns(time_ns.clamp(0, u64::MAX.into()) as u64);
        if call.stream() == b"-1" {
            self.client.follow_file_system(pid, call)?
        } else {
            self.client.follow_stream(pid, call)?
        }
        self.backdating.limit(&mut self.client.tree.added);
        records.append(&mut self.client.tree.added);
        Ok(())
    }

    fn warnings(&self) -> Vec<String> {
        let Client { unsized_calls, calls_on_unknown_streams: unknown, .. } = self.client;
        let warnings = [
            (true, "The API tracer merges small sequential calls into one line of about 4 KiB, and each line is one request.".into()),
            (self.clock_shifts_ns.len() > 1, "The log's processes each have their own clock, so each was started where it first appears.".into()),
            (unknown > 0, format!("Calls on streams that were opened before the log began were left out: {unknown}.")),
            (unsized_calls > 0, format!("Calls of readFully that were logged without a length were left out: {unsized_calls}.")),
        ];
        warnings.into_iter().filter_map(|(applies, warning)| applies.then_some(warning)).collect()
    }
}
