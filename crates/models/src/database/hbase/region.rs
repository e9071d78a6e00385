//! The state of a region: a range of keys, its memstore and its files.

use std::ops::{Range, RangeInclusive};

use stacksim_core::{Class, Context, Object, ObjectId, Time};

use super::format::Layout;
use crate::database::lsm::{Memtable, Rewrites, Run};

pub(super) struct Region {
    /// Its files' placement group. No other region ever has it.
    pub id: u32,
    pub directory: ObjectId,
    pub keys: RangeInclusive<u64>,
    pub server: usize,
    pub memstore: Memstore,
    /// The former memstore, while it is being flushed.
    pub snapshot: Option<Snapshot>,
    /// Oldest first.
    pub files: Vec<StoreFile>,
    pub sequence_id: u64,
    pub is_flush_queued: bool,
    /// When a flush that found too many files goes ahead regardless.
    pub flush_deadline: Option<Time>,
    pub is_compaction_queued: bool,
    pub split: Split,
    /// Whether its server has stopped, and no other has opened it yet.
    pub is_offline: bool,
    /// The share of the way to its first flush that it has gone at the start, so that not all regions flush together.
    pub head_start: f64,
    pub rewrites: Rewrites,
    files_made: u64,
}

#[derive(Default)]
pub(super) struct Memstore {
    pub cells: Memtable,
    pub heap_bytes: u64,
    /// When its first edit came, and the number of the log that has it.
    pub oldest_edit: Option<(Time, u64)>,
    pub logged_bytes: u64,
    /// The cells of a flush that its server did not live to finish.
    pub older_cells: Option<Run>,
}

impl Memstore {
    pub fn take_run(&mut self) -> Run {
        let newer = std::mem::take(&mut self.cells).into_run();
        match self.older_cells.take() {
            Some(older) if newer.totals().cells > 0 => Run::merge(&[&older, &newer], false),
            older => older.unwrap_or(newer),
        }
    }
}

pub(super) struct Snapshot {
    pub file: StoreFile,
    pub heap_bytes: u64,
    pub oldest_log: u64,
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
    pub major_due: Time,
    /// Whether a major compaction of it alone would change nothing.
    pub is_fully_compacted: bool,
    pub is_compacting: bool,
}

impl StoreFile {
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
}

impl Region {
    pub fn new(id: u32, directory: ObjectId, keys: RangeInclusive<u64>, server: usize) -> Self {
        Self {
            id,
            directory,
            keys,
            server,
            memstore: Memstore::default(),
            snapshot: None,
            files: Vec::new(),
            sequence_id: 0,
            is_flush_queued: false,
            flush_deadline: None,
            is_compaction_queued: false,
            split: Split::NotDue,
            is_offline: false,
            head_start: 0.0,
            rewrites: Rewrites::default(),
            files_made: 0,
        }
    }

    pub fn add_object(&mut self, ctx: &mut Context<'_>, class: Class, initial_bytes: Option<u64>) -> ObjectId {
        self.files_made += 1;
        let mut file = Object::file(self.directory, format!("hfile.{}", self.files_made));
        (file.group, file.class, file.initial_bytes) = (Some(self.id), class, initial_bytes);
        ctx.objects().add(file)
    }

    pub fn heap_bytes(&self) -> u64 {
        self.memstore.heap_bytes + self.snapshot.as_ref().map_or(0, |snapshot| snapshot.heap_bytes)
    }

    /// What its edits that are in no file yet take in the log.
    pub fn logged_bytes(&self) -> u64 {
        self.memstore.logged_bytes + self.snapshot.as_ref().map_or(0, |snapshot| snapshot.logged_bytes)
    }

    pub fn store_bytes(&self) -> u64 {
        self.files.iter().map(StoreFile::bytes).sum()
    }

    /// The oldest log with edits of this region that are in no file yet.
    pub fn oldest_log(&self) -> Option<u64> {
        self.snapshot.as_ref().map(|snapshot| snapshot.oldest_log).or(self.memstore.oldest_edit.map(|edit| edit.1))
    }

    pub fn has_references(&self) -> bool {
        self.files.iter().any(|file| file.reference.is_some())
    }

    /// When it is to be compacted whole, if that would change anything.
    pub fn major_due(&self) -> Option<Time> {
        let oldest = self.files.first().filter(|file| self.files.len() > 1 || !file.is_fully_compacted)?;
        Some(oldest.major_due).filter(|&due| due != Time::MAX)
    }
}
