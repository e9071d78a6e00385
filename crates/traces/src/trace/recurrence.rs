//! Which of a trace's data comes back, and which is used for a while and then never again.
//!
//! The trace is cut into quarters. What only one of them touches is *transient*, and stands for all the rare data that
//! the trace happened not to show. What two touch says how fast new data runs out (Good and Turing's estimate).

use std::ops::Range;

use rustc_hash::FxHashMap;
use stacksim_core::{Chains, Interface, Objects, Op, Request, Workload};

use super::{replay::Replay, survey::Survey};

const QUARTERS: u64 = 4;
const MIN_GRAIN_BYTES: u64 = 4096;
/// Beyond this many pieces of addresses, neighbours are joined. Keys beyond it are all taken to be transient.
const MAX_PIECES: usize = 4 << 20;

#[derive(Clone, Copy, Default)]
pub(crate) struct Uses {
    /// A bit for each.
    quarters: u8,
    pub count: u32,
}

impl Uses {
    fn add(&mut self, other: Self) {
        *self = Self { quarters: self.quarters | other.quarters, count: self.count.saturating_add(other.count) };
    }

    pub fn recurs(self) -> bool {
        self.quarters.count_ones() > 1
    }
}

#[derive(Default)]
pub(crate) struct Recurrence {
    /// By piece of addresses, by key, or by the index of a file that existed before.
    uses: FxHashMap<u64, Uses>,
    grain_bytes: u64,
    /// The share by which the rate of new data falls each time that the trace becomes e times as long.
    pub decay: f64,
    pub has_transients: bool,
    /// The addresses that a block trace stays within.
    pub range: Range<u64>,
    /// The distinct data.
    pub footprint_bytes: u64,
    /// The part of a block trace's that recurs.
    pub recurring_bytes: u64,
    /// What a pass leaves behind, in files or under transient keys.
    pub growth_bytes: u64,
    /// The mean size of the files that it writes.
    pub file_bytes: u64,
    /// The recurring keys, by the logarithm of their uses.
    pub keys_by_popularity: [u64; 32],
}

impl Recurrence {
    pub fn of(survey: &Survey) -> Result<Self, String> {
        let (info, mut objects, mut chains) = (&survey.info, Objects::default(), Chains::default());
        let mean_bytes = info.read_bytes.saturating_add(info.write_bytes) / (info.reads + info.writes).max(1);
        let grain_bytes = (1 << mean_bytes.max(1).ilog2()).max(MIN_GRAIN_BYTES);
        let mut own = Self { grain_bytes, range: Range { start: u64::MAX, end: 0 }, ..Self::default() };
        let (mut replay, mut files) = (Replay::new(survey, info.requests, None), FileSizes::default());
        for index in 0..info.requests {
            let Some(request) = replay.next_arrival(&mut objects, &mut chains)?.map(|arrival| arrival.request) else {
                break;
            };
            let uses = Uses { quarters: 1 << (u128::from(index * QUARTERS) / u128::from(info.requests)), count: 1 };
            match info.interface {
                _ if matches!(request.op, Op::Flush | Op::Control(_)) => {}
                Interface::Block => own.add_addresses(&request, uses),
                Interface::KeyValue if own.uses.len() >= MAX_PIECES && !own.uses.contains_key(&request.target) => {}
                Interface::KeyValue => own.uses.entry(request.target).or_default().add(uses),
                Interface::File => {
                    own.uses.entry(request.target).or_default().add(uses);
                    files.follow(&mut objects, &request);
                }
            }
        }
        match info.interface {
            Interface::Block => own.footprint_bytes = own.uses.len() as u64 * own.grain_bytes,
            Interface::KeyValue => own.sum_keys(mean_bytes, info.write_bytes / info.requests),
            Interface::File => own.sum_files(&replay, &files),
        }
        own.recurring_bytes = own.uses.values().filter(|uses| uses.recurs()).count() as u64 * own.grain_bytes;
        own.range.start = own.range.start.min(own.range.end);
        let in_quarters = |count| own.uses.values().filter(|uses| uses.quarters.count_ones() == count).count() as f64;
        (own.has_transients, own.decay) =
            (in_quarters(1) > 0.0, (2.0 * in_quarters(2) / in_quarters(1).max(1.0)).min(1.0));
        Ok(own)
    }

    fn add_addresses(&mut self, request: &Request, uses: Uses) {
        self.range = self.range.start.min(request.offset)..self.range.end.max(request.end());
        if request.op == Op::Discard {
            return;
        }
        // A piece belongs to the request that holds its start, or else requests that only border on it would share it.
        let first = request.offset / self.grain_bytes;
        for piece in first..(request.end() / self.grain_bytes).max(first + 1) {
            self.uses.entry(piece).or_default().add(uses);
        }
        while self.uses.len() > MAX_PIECES {
            self.grain_bytes *= 2;
            std::mem::take(&mut self.uses)
                .into_iter()
                .for_each(|(piece, uses)| self.uses.entry(piece / 2).or_default().add(uses));
        }
    }

    fn sum_keys(&mut self, row_bytes: u64, put_bytes_per_request: u64) {
        self.footprint_bytes = self.uses.len() as u64 * row_bytes;
        for uses in self.uses.values() {
            match uses.recurs() {
                true => self.keys_by_popularity[uses.count.ilog2() as usize] += 1,
                false => self.growth_bytes += put_bytes_per_request,
            }
        }
    }

    fn sum_files(&mut self, replay: &Replay<'_>, files: &FileSizes) {
        let uses_of = |id: &stacksim_core::ObjectId| self.uses.get(&u64::from(*id)).copied().unwrap_or_default();
        let priors = (0..).zip(replay.namespace.prior_ids.iter().map(uses_of)).zip(replay.namespace.prior.sizes());
        self.uses = priors.filter(|(_, bytes)| **bytes > 0).map(|(entry, _)| entry).collect();
        let initial_bytes: u64 = replay.namespace.prior.sizes().iter().sum();
        self.footprint_bytes = initial_bytes.saturating_add(files.added_bytes);
        self.growth_bytes = files.added_bytes.saturating_sub(files.removed_bytes);
        self.file_bytes = files.added_bytes / files.written_files.max(1);
    }

    pub fn uses_of(&self, piece: u64) -> Uses {
        self.uses.get(&piece).copied().unwrap_or_default()
    }

    #[inline]
    pub fn address_recurs(&self, offset: u64) -> bool {
        self.uses_of(offset / self.grain_bytes).recurs()
    }
}

/// The bytes that a pass adds to its files, and those that it deletes of them.
#[derive(Default)]
struct FileSizes {
    /// By file, its size before the trace and now.
    bytes: FxHashMap<u64, (u64, u64)>,
    added_bytes: u64,
    removed_bytes: u64,
    written_files: u64,
}

impl FileSizes {
    fn follow(&mut self, objects: &mut Objects, request: &Request) {
        let initial_of = |id: u64| objects.get(id.into()).and_then(|file| file.initial_bytes).unwrap_or(0);
        let emptied = request.removed_object().or((request.op == Op::Create).then(|| request.object()));
        if let Some((initial_bytes, bytes)) = emptied.and_then(|id| self.bytes.remove(&id.into())) {
            // What was there before is put back for the next pass, so deleting it frees nothing in the long run.
            self.removed_bytes += bytes - initial_bytes;
        } else if request.op == Op::Write {
            let sizes = self.bytes.entry(request.target).or_insert_with(|| {
                self.written_files += 1;
                (initial_of(request.target), initial_of(request.target))
            });
            self.added_bytes = self.added_bytes.saturating_add(request.end().saturating_sub(sizes.1));
            sizes.1 = sizes.1.max(request.end());
        }
        request.removed_object().into_iter().for_each(|removed| objects.remove(removed));
    }
}
