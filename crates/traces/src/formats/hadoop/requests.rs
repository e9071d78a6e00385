//! Lays blocks out in files, and turns their transfers into requests in order of time.

use std::path::Path;

use stacksim_core::{Flags, Op, RecordedNodes, Time};

use super::{
    blocks::{Block, Replica, Write, push_tightly, time_at},
    files::{self, File},
    hbase_paths::{self, Kind, last_part},
    line::minus,
    logs::Logs,
    nodes::Numbering,
    reads::Read,
    region_server::Maker,
    warnings::{Gaps, NO_TRANSFERS},
};
use crate::{
    TraceError,
    record::{Names, Paths, Record, Sorted, Sorter},
};

/// HDFS's packet.
const WRITE_PIECE_BYTES: u64 = 64 << 10;
/// Linux's default read-ahead. A get's block of 64 KiB and a little more stays one request.
const READ_PIECE_BYTES: u64 = 128 << 10;
/// A longer read is a stream. A get fetches one HFile block.
const MAX_GET_BYTES: u64 = 256 << 10;
/// Changes of the namespace further than this from all transfers are left out, so that a NameNode log that covers
/// more time than the DataNodes' does not dilute the rates. Two clocks should agree far better than this, too.
const MARGIN: Time = Time::from_s(60);
/// As many as [`RecordedNodes`] holds.
const MAX_REPLICAS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Activity {
    Unknown,
    Wal,
    Flush,
    Compaction,
    FlushOrCompaction,
    Get,
}

const ACTIVITY_NAMES: [&str; 6] = ["", "wal", "flush", "compaction", "flush-or-compaction", "get"];

/// The sorted requests. On disk their `key` is a file's index, and a rename's `argument` the index of the move.
pub(crate) struct Requests {
    sorted: Sorted,
    files: Vec<LiveFile>,
}

struct LiveFile {
    path: Box<str>,
    moves: Vec<(Time, Box<str>)>,
    group: Option<u32>,
    /// Whether a request has named it. Until then its moves and its deletion concern nobody.
    is_known: bool,
}

struct Builder {
    logs: Logs,
    files: Vec<File>,
    sorter: Sorter,
    span: (Time, Time),
    /// By server: its node, and that node's number as a client.
    nodes: Vec<(u16, u32)>,
    /// By [`Activity`].
    activities: Vec<u32>,
}

impl Requests {
    /// `first_log` is named in errors about the logs as a whole.
    pub(super) fn of(mut logs: Logs, names: &mut Names, first_log: &Path) -> Result<(Self, Gaps), TraceError> {
        let refuse = |cause: String| TraceError::new(first_log, None, cause);
        let span = logs.span.ok_or_else(|| refuse(NO_TRANSFERS.into()))?;
        let nodes = logs.nodes.node_numbers();
        // Every node is named as a client, so that one that asks for nothing is counted all the same.
        let clients = (0..nodes.len()).map(|node| names.clients.number(node.to_string().as_bytes()));
        let clients = clients.collect::<Result<Vec<_>, _>>().map_err(refuse)?;
        let nodes = nodes.into_iter().map(|node| (node, clients[node as usize])).collect();
        let activities = ACTIVITY_NAMES.iter().map(|name| names.activities.number(name.as_bytes()));
        let activities = activities.collect::<Result<_, _>>().map_err(refuse)?;
        let (changes, reads) = (std::mem::take(&mut logs.changes), std::mem::take(&mut logs.reads));
        let files = files::follow(changes, &mut logs.gaps);
        // Without allocations every file would seem empty.
        let files = if logs.gaps.has_name_node_log { files } else { Vec::new() };

        let mut builder = Builder { logs, files, sorter: Sorter::default(), span, nodes, activities };
        (0..builder.files.len()).try_for_each(|index| builder.add_file(index))?;
        builder.add_blocks_without_path()?;
        builder.logs.gaps.repeated_reads = reads.for_each(|read| builder.add_read(&read))?;

        let mut regions = Numbering::default();
        let files = builder.files.into_iter().map(|File { path, moves, .. }| {
            let group = hbase_paths::region(&path).map(|region| regions.number(region));
            LiveFile { path, moves, group, is_known: false }
        });
        Ok((Self { files: files.collect(), sorted: builder.sorter.finish()? }, builder.logs.gaps))
    }

    /// Adds the next request to `records`, if there is one.
    #[inline(never)]
    pub fn add_next(&mut self, records: &mut Vec<Record>) -> Result<bool, TraceError> {
        while let Some(mut record) = self.sorted.next_record()? {
            let file = &mut self.files[record.key as usize];
            let mut paths = Paths { path: file.path.as_bytes().into(), to: [].into() };
            if record.op == Op::Rename {
                file.path = std::mem::take(&mut file.moves[std::mem::take(&mut record.argument) as usize].1);
                paths.to = file.path.as_bytes().into();
            }
            file.is_known |= !matches!(record.op, Op::Rename | Op::Delete);
            if file.is_known {
                (record.key, record.paths) =
                    (file.group.map_or(0, |group| u64::from(group) + 1), Some(Box::new(paths)));
                records.push(record);
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn packed(nodes: impl IntoIterator<Item = u16>) -> u64 {
    RecordedNodes::from_iter(nodes).to_bits()
}

impl Builder {
    fn add_blocks_without_path(&mut self) -> Result<(), TraceError> {
        let mut ids = Vec::new();
        for (&id, block) in self.logs.blocks.iter().filter(|(_, block)| block.writes.is_empty()) {
            let is_in_span = block.allocated.is_some_and(|time| (self.span.0..=self.span.1 + MARGIN).contains(&time));
            self.logs.gaps.unfinished_blocks += u64::from(block.replicas.is_empty() && (block.is_begun || is_in_span));
            if block.place.is_none() && (block.read_reach_bytes > 0 || !block.replicas.is_empty()) {
                ids.push(id);
            }
        }
        ids.sort_unstable();
        self.logs.gaps.blocks_without_path = ids.len() as u64;
        ids.into_iter().try_for_each(|id| {
            self.files.push(File::of_block(id));
            self.add_file(self.files.len() - 1)
        })
    }

    /// Places a file's blocks, and adds all its requests but the reads.
    fn add_file(&mut self, index: usize) -> Result<(), TraceError> {
        let activity = self.writing_activity(&self.files[index]);
        let mut template =
            Record { key: index as u64, activity: self.activities[activity as usize], ..Record::default() };
        let (mut size_bytes, mut last_end) = (0, None);
        let ids = std::mem::take(&mut self.files[index].blocks);
        for id in &ids {
            let Some(mut block) = self.logs.blocks.get_mut(id).map(std::mem::take) else { continue };
            for (mut write, pipeline) in block.take_writes() {
                self.note_gaps(&block, &write, &pipeline, activity);
                let file = &self.files[index];
                write.start = file.within_life(write.start).max(last_end.unwrap_or_default());
                write.end = file.within_life(write.end).max(write.start);
                template.client = self.client(pipeline[0].sender_host, pipeline[0].server);
                if size_bytes == 0 && last_end.is_none() {
                    let time = if file.born == Time::ZERO { write.start } else { minus(self.span.0, MARGIN) };
                    let time = time.max(file.born).min(write.start);
                    self.sorter.push(Record { op: Op::Create, time, ..template.clone() })?;
                }
                let argument = packed(pipeline.iter().map(|replica| self.nodes[replica.server as usize].0));
                let flags = cache_flags(activity) | if is_fanned_out(&pipeline) { Flags::FAN_OUT } else { Flags::NONE };
                let (offset, length, time) = (size_bytes + write.offset, write.bytes, write.start);
                let whole = Record { op: Op::Write, argument, flags, offset, length, time, ..template.clone() };
                pieces(&whole, write.end, WRITE_PIECE_BYTES).try_for_each(|piece| self.sorter.push(piece))?;
                last_end = Some(write.end);
                push_tightly(&mut block.writes, write);
            }
            // A block that the logs do not show being written can only be part of what the file held before them.
            if !block.writes.is_empty() || last_end.is_none() {
                block.place = Some((index as u32, size_bytes));
                size_bytes += block.written_bytes().unwrap_or(block.read_reach_bytes);
            }
            self.logs.blocks.insert(*id, block);
        }
        let (file, last) = (&self.files[index], self.span.1 + MARGIN);
        if ids.is_empty() && (minus(self.span.0, MARGIN)..=last).contains(&file.born) {
            self.sorter.push(Record { op: Op::Create, time: file.born, ..template.clone() })?;
            last_end = Some(file.born);
        }
        let close = last_end.map(|time| (Op::Close, time, 0));
        let renames = (0..).zip(&file.moves).map(|(number, (time, _))| (Op::Rename, *time, number));
        let delete = file.deleted.map(|time| (Op::Delete, time, 0));
        let changes = renames.chain(delete).filter(|change| change.1 <= last);
        (close.into_iter().chain(changes))
            .try_for_each(|(op, time, argument)| self.sorter.push(Record { op, time, argument, ..template.clone() }))
    }

    fn note_gaps(&mut self, block: &Block, write: &Write, pipeline: &[Replica], activity: Activity) {
        let gaps = &mut self.logs.gaps;
        let is_short =
            if block.pipeline.is_empty() { pipeline.len() == 1 } else { pipeline.len() < block.pipeline.len() };
        gaps.short_pipelines += u64::from(is_short);
        gaps.long_pipelines += u64::from(pipeline.len() > MAX_REPLICAS);
        gaps.unexplained_store_bytes += if activity == Activity::FlushOrCompaction { write.bytes } else { 0 };
        if let Some(allocated) = block.allocated.filter(|_| write.offset == 0 && write.start < write.end) {
            gaps.clock_disagreements += u64::from(allocated.max(write.start) - allocated.min(write.start) > MARGIN);
        }
    }

    fn add_read(&mut self, read: &Read) -> Result<(), TraceError> {
        let Some((block, (index, block_start))) =
            self.logs.blocks.get(&read.block).and_then(|block| Some((block, block.place?)))
        else {
            return Ok(());
        };
        let (file, length) = (&self.files[index as usize], self.logs.clients.data_bytes(read, block.written_bytes()));
        let is_to_block_end = block.written_bytes() == Some(read.offset + length);
        let activity = self.reading_activity(file, read.start, length, is_to_block_end);
        let is_store_file = matches!(hbase_paths::kind(&file.path), Kind::StoreFile);
        let whole = Record {
            flags: cache_flags(activity) | if is_store_file { Flags::OWN_CHECKSUMS } else { Flags::NONE },
            key: index.into(),
            argument: packed([self.nodes[read.server as usize].0]),
            client: self.client(read.client_host, read.server),
            activity: self.activities[activity as usize],
            ..Record::new(Op::Read, block_start + read.offset, length, file.within_life(read.start))
        };
        self.logs.gaps.reads_beyond_end += u64::from(length == 0);
        let written_by = |end| block.written_by(end - block_start);
        pieces(&whole, file.within_life(read.end), READ_PIECE_BYTES).try_for_each(|piece| {
            self.sorter.push(Record { time: piece.time.max(written_by(piece.offset + piece.length)), ..piece })
        })
    }

    /// The number of the client on `host`, or else of the one on `server`.
    fn client(&self, host: u32, server: u32) -> u32 {
        self.nodes[self.logs.nodes.server_on(host).unwrap_or(server) as usize].1
    }

    fn writing_activity(&self, file: &File) -> Activity {
        let maker = || file_names(file).find_map(|name| self.logs.stores.maker(name));
        match (hbase_paths::kind(&file.path), maker()) {
            (Kind::Log, _) => Activity::Wal,
            (_, Some(Maker::Flush)) => Activity::Flush,
            (_, Some(Maker::Compaction)) => Activity::Compaction,
            (Kind::StoreFile, None) => Activity::FlushOrCompaction,
            (Kind::Other, None) => Activity::Unknown,
        }
    }

    /// A compaction streams its inputs to their blocks' ends, while gets go on beside it.
    fn reading_activity(&self, file: &File, start: Time, bytes: u64, is_to_block_end: bool) -> Activity {
        let (stores, is_stream) = (&self.logs.stores, bytes > MAX_GET_BYTES);
        let is_being_compacted = || {
            hbase_paths::region(&file.path).is_some_and(|region| stores.is_compacting(region, start))
                && file_names(file).any(|name| stores.may_be_input(name))
        };
        match hbase_paths::kind(&file.path) {
            Kind::Log => Activity::Wal,
            Kind::StoreFile if (is_stream || is_to_block_end) && is_being_compacted() => Activity::Compaction,
            Kind::StoreFile if !is_stream => Activity::Get,
            Kind::StoreFile | Kind::Other => Activity::Unknown,
        }
    }
}

/// HBase's compactions have the DataNodes drop what they read and write.
fn cache_flags(activity: Activity) -> Flags {
    if activity == Activity::Compaction { Flags::DROP_BEHIND } else { Flags::NONE }
}

/// Cuts a transfer into pieces that are spread evenly from its time to `end`.
fn pieces(whole: &Record, end: Time, piece_bytes: u64) -> impl Iterator<Item = Record> {
    (0..whole.length).step_by(piece_bytes as usize).map(move |position| Record {
        time: time_at(whole.time, end, position, whole.length),
        offset: whole.offset + position,
        length: piece_bytes.min(whole.length - position),
        ..whole.clone()
    })
}

fn file_names(file: &File) -> impl Iterator<Item = &str> {
    [&file.path].into_iter().chain(file.moves.iter().map(|(_, path)| path)).map(|path| last_part(path))
}

/// Whether DataNodes on different hosts all took the block from one sender.
fn is_fanned_out(pipeline: &[Replica]) -> bool {
    let is_beside_first =
        |other: &Replica| other.sender_host == pipeline[0].sender_host && other.host != pipeline[0].host;
    pipeline.len() > 2 && pipeline[1..].iter().all(is_beside_first)
}
