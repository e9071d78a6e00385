//! Decodes a trace before the run, to refuse bad lines early and to learn what a replay cannot know as it goes.

use serde::Serialize;
use stacksim_core::{Chain, Interface, Objects, Op, Request, Time};

use super::{
    Record, TraceError, TraceKeys,
    merge::{FileSet, Merged},
    namespace::{Namespace, PriorFiles},
    selection::for_each_chosen,
    spool::Spool,
};
use crate::source::Timing;

/// Volumes begin at a multiple of this, so that their requests keep their alignment.
const VOLUME_ALIGNMENT_BYTES: u64 = 1 << 20;

/// Clients that are all whole numbers below this are node numbers. Other clients are numbered as they appear.
const MAX_NODE_NUMBER: u16 = 1024;

/// What a trace holds.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TraceInfo {
    /// The format that it was read as; several are joined by `+`.
    pub format: String,
    /// The kind of its requests.
    pub interface: Interface,
    /// Requests of every kind.
    pub requests: u64,
    /// Reads, gets and scans.
    pub reads: u64,
    /// Writes and puts.
    pub writes: u64,
    /// Discards.
    pub discards: u64,
    /// Flushes and fsyncs.
    pub flushes: u64,
    /// The bytes of the reads.
    pub read_bytes: u64,
    /// The bytes of the writes.
    pub write_bytes: u64,
    /// The separate address spaces.
    pub volumes: u64,
    /// From the first request to the last, if it has arrival times.
    pub duration_s: Option<f64>,
    /// The lines that hold no request: headers, comments, summaries, and events of other kinds.
    pub non_io_lines: u64,
}

/// How far one volume's requests reach, and the request that reaches there.
#[derive(Clone, Copy, Default)]
pub(super) struct Extent {
    pub bytes: u64,
    pub file: u32,
    pub line: u64,
}

pub(super) struct Survey {
    pub info: TraceInfo,
    pub warnings: Vec<String>,
    pub timing: Timing,
    /// The first and last arrival.
    pub span: (Time, Time),
    pub spool: Spool,
    pub activity_names: Vec<String>,
    pub volume_names: Vec<String>,
    /// By volume, where it begins when the volumes lie end to end.
    pub volume_starts: Vec<u64>,
    /// The end of the last volume.
    pub reach: Extent,
    pub largest_request_bytes: u64,
    /// By client.
    pub nodes: Vec<u16>,
    pub prior_files: PriorFiles,
}

impl Survey {
    /// Without `is_for_replay`, the spool stays empty.
    pub fn of(files: &FileSet, keys: &TraceKeys, is_for_replay: bool) -> Result<Self, TraceError> {
        let (mut merged, mut spool) = (Merged::open(files)?, Spool::default());
        let (interface, timing) = (merged.files[0].interface, merged.files[0].timing);
        let mut info = TraceInfo::new(interface);
        let (mut extents, mut span, mut largest_request_bytes) = (Vec::<Option<Extent>>::new(), None, 0);
        let (mut namespace, mut objects) = (Namespace::new(PriorFiles::default()), Objects::default());
        for_each_chosen(&mut merged, keys, |record, names| {
            info.count(record);
            span.get_or_insert((record.time, record.time)).1 = record.time;
            largest_request_bytes = largest_request_bytes.max(record.length);
            if !matches!(record.op, Op::Control(_) | Op::Flush) {
                if extents.len() <= record.volume as usize {
                    extents.resize(record.volume as usize + 1, None);
                }
                let extent = extents[record.volume as usize].get_or_insert_default();
                if record.offset + record.length > extent.bytes {
                    *extent = Extent { bytes: record.offset + record.length, file: record.file, line: record.line };
                }
            }
            if let Some(paths) = &record.paths {
                let mut request = Request::new(record.op, record.offset, record.length, Chain::USER);
                namespace.resolve(&mut objects, &names.volumes.names()[record.volume as usize], paths, &mut request);
                request.removed_object().into_iter().for_each(|removed| objects.remove(removed));
            }
            if is_for_replay { spool.push(record).map_err(TraceError::in_temporary_folder) } else { Ok(()) }
        })?;

        let (files, names, span) = (&merged.files, &merged.names, span.unwrap_or_default());
        info.format = distinct(files.iter().map(|file| file.format)).join("+");
        info.non_io_lines = files.iter().map(|file| file.non_io_lines).sum();
        info.volumes = extents.iter().flatten().count().max(1) as u64;
        info.duration_s = (timing == Timing::Arrivals).then(|| (span.1 - span.0).s());
        extents.resize(names.volumes.names().len(), None);
        let (volume_starts, reach) = lay_end_to_end(&extents);
        Ok(Self {
            info,
            warnings: distinct(files.iter().flat_map(|file| file.warnings.iter().cloned())),
            timing,
            span,
            spool,
            activity_names: names.activities.names().to_vec(),
            volume_names: names.volumes.names().to_vec(),
            volume_starts,
            reach,
            largest_request_bytes,
            nodes: number_nodes(names.clients.names()),
            prior_files: namespace.prior,
        })
    }
}

impl TraceInfo {
    fn new(interface: Interface) -> Self {
        Self {
            format: String::new(),
            interface,
            requests: 0,
            reads: 0,
            writes: 0,
            discards: 0,
            flushes: 0,
            read_bytes: 0,
            write_bytes: 0,
            volumes: 0,
            duration_s: None,
            non_io_lines: 0,
        }
    }

    #[inline]
    fn count(&mut self, record: &Record) {
        self.requests += 1;
        self.discards += u64::from(record.op == Op::Discard);
        self.flushes += u64::from(matches!(record.op, Op::Flush | Op::Fsync));
        if record.op.is_read() {
            (self.reads, self.read_bytes) = (self.reads + 1, self.read_bytes.saturating_add(record.length));
        } else if record.op.is_write() {
            (self.writes, self.write_bytes) = (self.writes + 1, self.write_bytes.saturating_add(record.length));
        }
    }
}

fn distinct<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    items.fold(Vec::new(), |mut kept, item| {
        kept.extend((!kept.contains(&item)).then_some(item));
        kept
    })
}

fn lay_end_to_end(extents: &[Option<Extent>]) -> (Vec<u64>, Extent) {
    let mut reach = Extent::default();
    let starts = extents.iter().map(|extent| {
        let Some(extent) = extent else { return 0 };
        let start = reach.bytes.div_ceil(VOLUME_ALIGNMENT_BYTES).saturating_mul(VOLUME_ALIGNMENT_BYTES);
        reach = Extent { bytes: start.saturating_add(extent.bytes), ..*extent };
        start
    });
    (starts.collect(), reach)
}

/// The first of `clients` is the empty one, which is node 0.
fn number_nodes(clients: &[String]) -> Vec<u16> {
    let as_given = clients[1..].iter().map(|client| client.parse().ok().filter(|&node| node < MAX_NODE_NUMBER));
    let nodes: Vec<u16> = as_given.collect::<Option<_>>().unwrap_or_else(|| (0..(clients.len() - 1) as u16).collect());
    [0].into_iter().chain(nodes).collect()
}
