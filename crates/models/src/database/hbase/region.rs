//! The state of a region: a range of keys, and for each column family a memstore and files.

use std::ops::{Range, RangeInclusive};

use smallvec::SmallVec;
use stacksim_core::{Class, Context, Object, ObjectId, Time};

use super::format::Layout;
use crate::database::lsm::{Keeping, Memtable, Rewrites, Run};

pub(super) struct Region {
    /// Its files' placement group. No other region ever has it.
    pub id: u32,
    pub directory: ObjectId,
    pub keys: RangeInclusive<u64>,
    pub server: usize,
    pub stores: SmallVec<[Store; 1]>,
    /// The heap of all its memstores, and that of their snapshots.
    pub memstore_bytes: u64,
    pub snapshot_bytes: u64,
    pub sequence_id: u64,
    pub is_flush_queued: bool,
    /// When a flush that found too many files goes ahead regardless.
    pub flush_deadline: Option<Time>,
    pub split: Split,
    /// Whether its server has stopped, and no other has opened it yet.
    pub is_offline: bool,
    /// The share of the way to its first flush that it has gone at the start, so that not all regions flush together.
    pub head_start: f64,
    files_made: u64,
}

/// One column family of a region.
#[derive(Default)]
pub(super) struct Store {
    pub memstore: Memstore,
    /// The former memstore, while it is being flushed.
    pub snapshot: Option<Box<Snapshot>>,
    /// Oldest first.
    pub files: Vec<StoreFile>,
    /// Whether the region's next flush takes it in.
    pub is_flush_wanted: bool,
    pub is_compaction_queued: bool,
    pub rewrites: Rewrites,
}

#[derive(Default)]
pub(super) struct Memstore {
    pub cells: Memtable,
    pub heap_bytes: u64,
    /// When its first edit came, and the number of the log that has it.
    pub oldest_edit: Option<(Time, u64)>,
    pub newest_edit: Time,
    pub logged_bytes: u64,
    /// The cells of a flush that its server did not live to finish.
    pub older_cells: Option<Box<Run>>,
}

impl Memstore {
    pub fn into_snapshot(self, keeping: Keeping) -> Snapshot {
        let newer = self.cells.into_run(keeping);
        let run = match self.older_cells {
            Some(older) if newer.totals().cells > 0 => Run::merge(&[&older, &newer], keeping),
            older => older.map_or(newer, |older| *older),
        };
        let Self { heap_bytes, newest_edit, logged_bytes, .. } = self;
        let oldest_log = self.oldest_edit.expect("an empty memstore is not flushed").1;
        Snapshot { run, heap_bytes, oldest_log, newest_edit, logged_bytes }
    }

    /// Takes back what a flush did not finish.
    pub fn restore(&mut self, snapshot: Snapshot, now: Time) {
        (self.older_cells, self.oldest_edit) = (Some(Box::new(snapshot.run)), Some((now, snapshot.oldest_log)));
        self.newest_edit = self.newest_edit.max(snapshot.newest_edit);
        self.heap_bytes += snapshot.heap_bytes;
        self.logged_bytes += snapshot.logged_bytes;
    }
}

pub(super) struct Snapshot {
    pub run: Run,
    pub heap_bytes: u64,
    pub oldest_log: u64,
    pub newest_edit: Time,
    pub logged_bytes: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Split {
    NotDue,
    /// It waits for its compactions, and starts no more.
    Due,
    /// It takes no writes, and waits for its last flush.
    Closing,
}

pub(super) struct StoreFile {
    pub object: ObjectId,
    pub layout: Layout,
    pub run: Run,
    /// After a split, the places in the parent's file that belong to this region.
    pub reference: Option<Range<f64>>,
    /// When that was written.
    pub newest_cell: Time,
    pub major_due: Time,
    /// Whether a major compaction of it alone would change nothing.
    pub is_fully_compacted: bool,
    pub is_compacting: bool,
}

impl StoreFile {
    /// Starts to load what a get needs to know of it.
    #[inline]
    pub fn prefetch(&self) {
        self.run.prefetch_itself();
        self.layout.prefetch();
    }

    pub fn byte_range(&self) -> Range<u64> {
        let (places, bytes) = (self.reference.clone().unwrap_or(0.0..1.0), self.layout.file_bytes() as f64);
        (places.start * bytes) as u64..(places.end * bytes) as u64
    }

    pub fn bytes(&self) -> u64 {
        crate::shared::length(&self.byte_range())
    }

    /// The share of the whole file's cells that come before `key`.
    pub fn place_of(&self, key: u64) -> f64 {
        self.place_at(self.run.share_below(key))
    }

    /// The same, for the point that has `share` of this file's own run before it.
    pub fn place_at(&self, share: f64) -> f64 {
        let places = self.reference.clone().unwrap_or(0.0..1.0);
        places.start + share * (places.end - places.start)
    }

    #[inline]
    pub fn has_expired(&self, ttl: Option<Time>, now: Time) -> bool {
        ttl.is_some_and(|ttl| self.newest_cell + ttl < now)
    }
}

impl Store {
    pub fn bytes(&self) -> u64 {
        self.files.iter().map(StoreFile::bytes).sum()
    }

    /// The oldest log with edits of it that are in no file yet.
    pub fn oldest_log(&self) -> Option<u64> {
        self.snapshot.as_ref().map(|snapshot| snapshot.oldest_log).or(self.memstore.oldest_edit.map(|edit| edit.1))
    }

    pub fn has_references(&self) -> bool {
        self.files.iter().any(|file| file.reference.is_some())
    }

    /// When it is to be compacted whole, if that would change anything.
    pub fn major_due(&self) -> Option<Time> {
        let oldest = self.files.first().filter(|_| self.files.iter().any(|file| !file.is_fully_compacted))?;
        Some(oldest.major_due).filter(|&due| due != Time::MAX)
    }
}

impl Region {
    pub fn new(id: u32, directory: ObjectId, keys: RangeInclusive<u64>, server: usize, families: usize) -> Self {
        Self {
            id,
            directory,
            keys,
            server,
            stores: (0..families).map(|_| Store::default()).collect(),
            memstore_bytes: 0,
            snapshot_bytes: 0,
            sequence_id: 0,
            is_flush_queued: false,
            flush_deadline: None,
            split: Split::NotDue,
            is_offline: false,
            head_start: 0.0,
            files_made: 0,
        }
    }

    pub fn add_object(&mut self, ctx: &mut Context<'_>, class: Class, initial_bytes: Option<u64>) -> ObjectId {
        self.files_made += 1;
        let mut file = Object::file(self.directory, format!("hfile.{}", self.files_made));
        (file.group, file.class, file.initial_bytes) = (Some(self.id), class, initial_bytes);
        ctx.objects().add(file)
    }

    #[inline]
    pub fn heap_bytes(&self) -> u64 {
        self.memstore_bytes + self.snapshot_bytes
    }

    /// What its edits that are in no file yet take in the log.
    pub fn logged_bytes(&self) -> u64 {
        let logged =
            |store: &Store| store.memstore.logged_bytes + store.snapshot.as_ref().map_or(0, |own| own.logged_bytes);
        self.stores.iter().map(logged).sum()
    }

    pub fn files(&self) -> impl Iterator<Item = &StoreFile> {
        self.stores.iter().flat_map(|store| &store.files)
    }

    pub fn store_bytes(&self) -> u64 {
        self.stores.iter().map(Store::bytes).sum()
    }
}
