//! Decodes a trace before the run, to refuse bad lines early and to learn what a replay cannot know as it goes.

use std::sync::{Arc, OnceLock};

use stacksim_core::{Chain, Interface, Objects, Op, Request, Time};

use super::{
    key_order::{KeyOrder, KeySurvey},
    namespace::{Namespace, PriorFiles},
    recurrence::Recurrence,
    sectors::{SECTORS_ADVICE, Sizes},
    selection::{Records, Selection},
};
use crate::{
    Timing, TraceError, TraceInfo,
    record::{KeyTexts, Names, Reading, Record, Spool, SpoolReader},
};

/// Volumes begin at a multiple of this, so that their requests keep their alignment.
const VOLUME_ALIGNMENT_BYTES: u64 = 1 << 20;

/// Clients that are all whole numbers below this are node numbers. Other clients are numbered as they appear.
const MAX_NODE_NUMBER: u16 = 1024;

/// How far one volume's requests reach, and the request that reaches there.
#[derive(Clone, Copy, Default)]
pub(super) struct Extent {
    pub bytes: u64,
    pub file: u32,
    pub line: u64,
}

pub(crate) struct Survey {
    pub info: TraceInfo,
    pub reading: Reading,
    /// The first and last arrival.
    pub span: (Time, Time),
    pub spool: Spool,
    pub names: Names,
    /// By volume, where it begins when the volumes lie end to end.
    pub volume_starts: Vec<u64>,
    /// The end of the last volume.
    pub(super) reach: Extent,
    pub used_volumes: Vec<u32>,
    pub file_names: Vec<String>,
    pub largest_request_bytes: u64,
    /// By client.
    pub nodes: Vec<u16>,
    pub(super) prior_files: PriorFiles,
    pub key_order: KeyOrder,
    digest: OnceLock<u128>,
    recurrence: OnceLock<Result<Arc<Recurrence>, String>>,
}

impl Survey {
    pub fn of(records: &mut impl Records, selection: &Selection) -> Result<Self, TraceError> {
        Self::observed(records, selection, true, |_, _| {})
    }

    /// `observe` sees each request, with a number that tells its volume, file or key from all others. Without
    /// `is_for_replay`, the spool stays empty.
    pub fn observed(
        records: &mut impl Records,
        selection: &Selection,
        is_for_replay: bool,
        mut observe: impl FnMut(&Record, u64),
    ) -> Result<Self, TraceError> {
        let (mut info, mut spool) = (TraceInfo::new(records.reading().interface), Spool::default());
        let (mut extents, mut span, mut largest_request_bytes) = (Vec::<Option<Extent>>::new(), None, 0);
        let (mut namespace, mut objects) = (Namespace::new(PriorFiles::default()), Objects::default());
        let (mut keys, mut sizes) = (KeySurvey::default(), Sizes::default());
        selection.for_each(records, |batch, names| {
            span.get_or_insert((batch[0].time, Time::ZERO)).1 = batch[batch.len() - 1].time;
            extents.resize(names.volumes.names().len(), None);
            largest_request_bytes = largest_request_bytes.max(info.count(batch, &mut extents));
            if info.interface == Interface::File {
                for record in batch {
                    let mut request = Request::new(record.op, record.offset, record.length, Chain::USER);
                    if let Some(paths) = &record.paths {
                        namespace.resolve(
                            &mut objects,
                            &names.volumes.names()[record.volume as usize],
                            paths,
                            &mut request,
                        );
                        request.removed_object().into_iter().for_each(|removed| objects.remove(removed));
                    }
                    observe(record, request.target);
                }
            } else {
                batch.iter().for_each(|record| observe(record, record.key ^ u64::from(record.volume)));
            }
            let kept = if is_for_replay { batch } else { &[] };
            if info.interface == Interface::KeyValue {
                kept.iter().for_each(|record| keys.add(record));
            } else if info.interface == Interface::Block && !sizes.is_full() {
                batch
                    .iter()
                    .filter(|record| matches!(record.op, Op::Read | Op::Write))
                    .for_each(|record| sizes.add(record.length));
            }
            kept.iter().try_for_each(|record| spool.push(record)).map_err(TraceError::in_temporary_folder)
        })?;

        let (mut reading, names, span) = (records.reading(), records.names(), span.unwrap_or_default());
        if sizes.are_sectors() && reading.has_assumed_sizes {
            return Err(TraceError(format!("{}: {SECTORS_ADVICE}", records.file_names().join(", "))));
        }
        reading.warnings.extend(keys.has_too_many.then(|| {
            format!(
                "Beyond its first {} keys, the trace's are scattered, and are not there beforehand.",
                KeyTexts::MAX_KEYS
            )
        }));
        (info.format, info.non_io_lines) = (reading.format.clone(), reading.non_io_lines);
        (info.skipped_lines, info.events) = (reading.skipped_lines, reading.events.clone());
        info.volumes = extents.iter().flatten().count().max(1) as u64;
        info.duration_s = (reading.timing == Timing::Arrivals).then(|| (span.1 - span.0).s());
        extents.resize(names.volumes.names().len(), None);
        let (volume_starts, reach) = lay_end_to_end(&extents);
        Ok(Self {
            info,
            reading,
            span,
            spool,
            names: names.clone(),
            volume_starts,
            reach,
            used_volumes: (0..).zip(&extents).filter(|(_, extent)| extent.is_some()).map(|entry| entry.0).collect(),
            file_names: records.file_names(),
            largest_request_bytes,
            nodes: number_nodes(names.clients.names()),
            prior_files: namespace.prior,
            key_order: keys.finish(&names.keys),
            digest: OnceLock::new(),
            recurrence: OnceLock::new(),
        })
    }

    /// From its start to that of a repeat, which comes a mean gap after its end, if it has arrival times.
    pub fn period(&self) -> Option<Time> {
        let span = self.span.1 - self.span.0;
        (self.reading.timing == Timing::Arrivals)
            .then(|| span + Time::from_ns(span.ns() / self.info.requests.saturating_sub(1).max(1)))
    }

    pub fn recurrence(&self) -> Result<Arc<Recurrence>, TraceError> {
        self.recurrence.get_or_init(|| Recurrence::of(self).map(Arc::new)).clone().map_err(TraceError)
    }

    pub fn records(&self) -> Decoded<'_> {
        Decoded { survey: self, reader: SpoolReader::default(), left: self.info.requests }
    }

    /// A hash of everything that a replay or its result can show.
    pub fn digest(&self) -> u128 {
        *self.digest.get_or_init(|| {
            let names = [&self.names.volumes, &self.names.clients, &self.names.activities].map(|table| table.names());
            let facts = format!(
                "{:?} {:?} {:?} {names:?} {}",
                self.info,
                self.reading.timing,
                self.reading.warnings,
                self.spool.digest()
            );
            xxhash_rust::xxh3::xxh3_128(facts.as_bytes())
        })
    }
}

pub(crate) struct Decoded<'a> {
    survey: &'a Survey,
    reader: SpoolReader,
    left: u64,
}

impl Decoded<'_> {
    #[inline]
    pub fn next_record(&mut self) -> Result<Option<&Record>, TraceError> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        self.reader.next_record(&self.survey.spool).map(Some).map_err(TraceError::in_temporary_folder)
    }
}

impl Records for Decoded<'_> {
    fn next_records(&mut self) -> Result<Option<(&[Record], &Names)>, TraceError> {
        let names = &self.survey.names;
        Ok(self.next_record()?.map(|record| (std::slice::from_ref(record), names)))
    }

    fn reading(&self) -> Reading {
        self.survey.reading.clone()
    }

    fn names(&self) -> &Names {
        &self.survey.names
    }
}

impl TraceInfo {
    /// Also stretches each volume's extent. Returns the size of the largest request.
    #[inline(never)]
    fn count(&mut self, batch: &[Record], extents: &mut [Option<Extent>]) -> u64 {
        let (mut transfers, mut writes, mut largest_bytes) = (0, 0, 0);
        let (mut read_bytes, mut write_bytes) = (self.read_bytes, self.write_bytes);
        for record in batch {
            largest_bytes = record.length.max(largest_bytes);
            if record.op.is_read() | record.op.is_write() {
                // Without a branch, since reads and writes alternate at random.
                let is_write = u64::from(record.op.is_write());
                (transfers, writes) = (transfers + 1, writes + is_write);
                read_bytes = read_bytes.saturating_add((1 - is_write) * record.length);
                write_bytes = write_bytes.saturating_add(is_write * record.length);
            } else {
                self.discards += u64::from(record.op == Op::Discard);
                self.flushes += u64::from(matches!(record.op, Op::Flush | Op::Fsync));
                if matches!(record.op, Op::Control(_) | Op::Flush) {
                    continue;
                }
            }
            let (extent, end) = (&mut extents[record.volume as usize], record.offset + record.length);
            if extent.is_none_or(|extent| end > extent.bytes) {
                *extent = Some(Extent { bytes: end, file: record.file, line: record.line });
            }
        }
        self.requests += batch.len() as u64;
        (self.reads, self.read_bytes) = (self.reads + transfers - writes, read_bytes);
        (self.writes, self.write_bytes) = (self.writes + writes, write_bytes);
        largest_bytes
    }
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
